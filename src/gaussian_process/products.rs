//! The kernel matrix of two sets of rows: whole, or stored for many products.

use ndarray::{Array2, ArrayView2, Axis, s};
use rayon::prelude::*;

use super::WarpedRows;
use crate::error::ensure;
use crate::linalg::kriging::as_panel;
use crate::memory::{filled, zeros};
use crate::pairwise::Panels;
use crate::pairwise::bare::{Streamed, products, sums_over_lanes};
use crate::pairwise::strip::VECTORS;
use crate::simd::{Aligned, Isa, Real, lanes, unroll, vectorize};
use crate::{Control, Error, Result};

/// The rows that stream past a panel at once. Their values stay in the first-level cache, and
/// their sums are short enough for float32.
const CHUNK: usize = 96;
/// The panels of one partial sum over the rows. Those are added in order, whichever thread made them.
const PANELS_PER_SUM: usize = 8;

/// The kernel's value for each of `rows` and each of `others`.
pub fn matrix(rows: WarpedRows, others: WarpedRows, control: &Control) -> Result<Array2<f32>> {
    rows.check_like(others)?;
    let (width, shape) = (rows.width(), (rows.len(), others.len()));
    let values = filled(0.0, shape.0.saturating_mul(shape.1))?;
    let mut matrix =
        Array2::from_shape_vec(shape, values).map_err(|_| Error::OutOfMemory(shape.0))?;
    let blocks: Vec<_> = matrix.axis_chunks_iter_mut(Axis(1), width).enumerate().collect();
    blocks.into_par_iter().try_for_each(|(index, mut block)| {
        let (panel, mut values) =
            (others.panel(index * width)?, Aligned::filled(0.0, CHUNK * width)?);
        for (chunk, mut out) in block.axis_chunks_iter_mut(Axis(0), CHUNK).enumerate() {
            rows.part(chunk * CHUNK, CHUNK).values(&panel, &mut values);
            let (down, across) = out.dim();
            out.assign(&as_panel(&values, width).slice(s![..down, ..across]));
        }
        control.check()
    })?;
    Ok(matrix)
}

/// K of some rows and others, as a panel for each few rows, with a strip for each of the others.
#[derive(Debug)]
pub struct Stored {
    isa: Isa,
    shape: (usize, usize),
    panels: Vec<Aligned<f32>>,
}

impl Stored {
    /// It takes four bytes for each pair.
    pub fn new(rows: WarpedRows, others: WarpedRows, control: &Control) -> Result<Self> {
        rows.check_like(others)?;
        let panel = |first| {
            let mut values = Aligned::filled(0.0, others.len() * rows.width())?;
            let panel = rows.panel(first)?;
            for (chunk, out) in values.chunks_mut(CHUNK * rows.width()).enumerate() {
                others.part(chunk * CHUNK, CHUNK).values(&panel, out);
            }
            control.check().map(|()| values)
        };
        let panels = (0..rows.len())
            .into_par_iter()
            .step_by(rows.width())
            .map(panel)
            .collect::<Result<_>>()?;
        Ok(Self { isa: rows.isa, shape: (rows.len(), others.len()), panels })
    }

    /// K times each row of `vectors`.
    pub fn times(&self, vectors: ArrayView2<f64>, control: &Control) -> Result<Array2<f64>> {
        let (width, chunks) = (Panels::<f32>::width(self.isa), in_chunks(vectors, self.shape.1)?);
        by_panel(self.isa, (vectors.nrows(), self.shape.0), control, |index, totals| {
            for (betas, values) in chunks.iter().zip(self.panels[index].chunks(CHUNK * width)) {
                add_products(self.isa, betas, values, totals);
            }
            Ok(())
        })
    }

    /// Kᵀ times each row of `vectors`.
    pub fn transposed_times(
        &self,
        vectors: ArrayView2<f64>,
        control: &Control,
    ) -> Result<Array2<f64>> {
        let (width, outputs) = (Panels::<f32>::width(self.isa), vectors.nrows());
        ensure!(vectors.ncols() == self.shape.0 && outputs > 0, "the vectors do not fit the rows");
        let strips = |part: ArrayView2<f64>| {
            let mut strips = vec![0.0; outputs * width];
            for (strip, row) in strips.chunks_mut(width).zip(part.outer_iter()) {
                strip.iter_mut().zip(row).for_each(|(out, &value)| *out = (value as f32).flushed());
            }
            strips
        };
        let strips: Vec<Vec<f32>> = vectors.axis_chunks_iter(Axis(1), width).map(strips).collect();
        let groups = self.panels.par_chunks(PANELS_PER_SUM).zip(strips.par_chunks(PANELS_PER_SUM));
        let parts = groups.map(|(panels, strips)| {
            let pairs: Vec<_> = panels.iter().zip(strips).map(|(a, b)| (&a[..], &b[..])).collect();
            let mut sums = filled(0.0, self.shape.1 * outputs)?;
            vectorize!(self.isa, simd => sums_over_lanes(simd, &pairs, &mut sums));
            control.check().map(|()| sums)
        });
        let mut totals = zeros((self.shape.1, outputs))?;
        for sums in parts.collect::<Result<Vec<_>>>()? {
            let flat = totals.as_slice_mut().unwrap_or_default();
            flat.iter_mut().zip(sums).for_each(|(total, sum)| *total += f64::from(sum));
        }
        Ok(totals.reversed_axes())
    }
}

/// For each chunk of the `len` columns of `vectors`, its values in float32, row after row.
fn in_chunks(vectors: ArrayView2<f64>, len: usize) -> Result<Vec<Vec<f32>>> {
    ensure!(vectors.ncols() == len && vectors.nrows() > 0, "the vectors do not fit the rows");
    let single =
        |chunk: ArrayView2<f64>| chunk.iter().map(|&beta| (beta as f32).flushed()).collect();
    Ok(vectors.axis_chunks_iter(Axis(1), CHUNK).map(single).collect())
}

/// Sums of this `shape`. `add(panel, totals)` adds a panel's to a strip for each output.
fn by_panel(
    isa: Isa,
    shape: (usize, usize),
    control: &Control,
    add: impl Fn(usize, &mut [f64]) -> Result<()> + Sync,
) -> Result<Array2<f64>> {
    let (width, mut sums) = (Panels::<f32>::width(isa), zeros(shape)?);
    let blocks: Vec<_> = sums.axis_chunks_iter_mut(Axis(1), width).enumerate().collect();
    blocks.into_par_iter().try_for_each(|(index, mut out)| {
        let (mut totals, len) = (Array2::zeros((shape.0, width)), out.ncols());
        add(index, totals.as_slice_mut().unwrap_or_default())?;
        out.assign(&totals.slice(s![.., ..len]));
        control.check()
    })?;
    Ok(sums)
}

/// Adds the strips of `values`, times each row of `betas`, to that row's strip of `totals`.
fn add_products(isa: Isa, betas: &[f32], values: &[f32], totals: &mut [f64]) {
    let width = Panels::<f32>::width(isa);
    vectorize!(isa, simd => products(
        simd,
        Streamed::rows(betas, values.len() / width),
        values,
        #[inline(always)]
        |output, strip| unroll!(v in 0..VECTORS => {
            f32::add_wide(simd, strip[v], &mut totals[output * width + v * lanes::<f32, _>(simd)..]);
        }),
    ));
}
