//! Σⱼ βⱼ K(x, vⱼ) with the vectors in panels, so that even one row fills the lanes.

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::Result;
use crate::pairwise::Panels;
use crate::pairwise::bare::pack;
use crate::pairwise::strip::{VECTORS, load_strip};
use crate::simd::{Aligned, Isa, Real, lanes, load, unroll, vectorize};

/// The rows that stream past a panel at once. Their values stay in the first-level cache.
const ROWS_AT_ONCE: usize = 32;

#[derive(Debug)]
pub(crate) struct KernelSums {
    isa: Isa,
    columns: usize,
    outputs: usize,
    panels: Aligned<f32>,
    /// For each panel, a strip for each output.
    coefficients: Aligned<f32>,
}

impl KernelSums {
    /// `vectors` are one after another, and `coefficients` has a row for each output.
    pub fn new(
        isa: Isa,
        vectors: &[f32],
        columns: usize,
        coefficients: ArrayView2<f32>,
    ) -> Result<Self> {
        let ((outputs, count), width) = (coefficients.dim(), Panels::<f32>::width(isa));
        let mut panels = Aligned::filled(0.0, count.next_multiple_of(width) * columns)?;
        for (panel, rows) in panels.chunks_mut(width * columns).zip(vectors.chunks(width * columns))
        {
            pack(rows, columns, panel);
        }
        let mut strips = Aligned::filled(0.0, count.next_multiple_of(width) * outputs)?;
        for ((output, vector), beta) in coefficients.indexed_iter() {
            strips[(vector / width * outputs + output) * width + vector % width] = beta.flushed();
        }
        Ok(Self { isa, columns, outputs, panels, coefficients: strips })
    }

    /// Calls `take(row, output, sum)`. `kernel(rows, panel, out)` writes a strip for each row.
    pub fn evaluate(
        &self,
        rows: &[f32],
        kernel: impl Fn(&[f32], &[f32], &mut [f32]),
        mut take: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let (width, most) =
            (Panels::<f32>::width(self.isa), ROWS_AT_ONCE.min(rows.len() / self.columns));
        let lanes = width / VECTORS;
        let mut values = Aligned::filled(0.0, most * width)?;
        let mut sums = Aligned::filled(0.0, most * self.outputs * lanes)?;
        for (first, rows) in
            (0..).step_by(ROWS_AT_ONCE).zip(rows.chunks(ROWS_AT_ONCE * self.columns))
        {
            let count = rows.len() / self.columns;
            let (values, sums) =
                (&mut values[..count * width], &mut sums[..count * self.outputs * lanes]);
            sums.fill(0.0);
            let strips = self.coefficients.chunks(self.outputs * width);
            for (panel, strips) in self.panels.chunks(self.columns * width).zip(strips) {
                kernel(rows, panel, values);
                vectorize!(self.isa, simd => add_products(simd, values, strips, sums));
            }
            for (at, lanes) in sums.chunks(lanes).enumerate() {
                let sum = lanes.iter().map(|&value| f64::from(value)).sum();
                take(first + at / self.outputs, at % self.outputs, sum);
            }
        }
        Ok(())
    }
}

/// Adds each strip of `values` times each of `coefficients` to a vector of `sums`.
#[inline(always)]
fn add_products<S: Simd>(simd: S, values: &[f32], coefficients: &[f32], sums: &mut [f32]) {
    let (lanes, width) = (lanes::<f32, S>(simd), VECTORS * lanes::<f32, S>(simd));
    let of_rows = sums.chunks_exact_mut(coefficients.len() / VECTORS);
    for (values, sums) in values.chunks_exact(width).zip(of_rows) {
        let values = load_strip(simd, values);
        for (betas, out) in coefficients.chunks_exact(width).zip(sums.chunks_exact_mut(lanes)) {
            let (betas, mut sum) = (load_strip(simd, betas), load::<f32, S>(simd, out));
            unroll!(v in 0..VECTORS => { sum = values[v].mul_add(betas[v], sum); });
            sum.store_slice(out);
        }
    }
}
