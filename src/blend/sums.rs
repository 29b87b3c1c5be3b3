//! Σⱼ βⱼ K(x, vⱼ) with the vectors in panels, so that even one row fills the lanes.
//!
//! An explanation asks about rows along paths, on which each step changes one column. There a distance
//! is summed a few columns at a time, and only the partial sums that a step changes are computed
//! again. Nothing is ever subtracted, so a row's bits still do not depend on the rows before it.

use std::ops::Range;

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::Result;
use crate::pairwise::bare::pack;
use crate::pairwise::strip::{Strip, VECTORS, load_strip, store_strip};
use crate::pairwise::terms::{Difference, has_32_registers, tile_sums};
use crate::pairwise::{Kernel, Panels};
use crate::simd::{Aligned, Isa, Real, lanes, load, unroll, vectorize};

/// The rows that stream past a panel at once. Their sums stay in the first-level cache.
const ROWS_AT_ONCE: usize = 64;
/// The columns in one partial sum.
const GROUP: usize = 8;
/// With fewer columns, whole tiles are quicker even along paths.
const MIN_PATH_COLUMNS: usize = 3 * GROUP;

/// How each row relates to the one before. It changes only the time, and the rounding.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Order {
    /// Not at all.
    Any,
    /// Most differ from it in a column or two.
    Paths,
}

/// A kernel that is a function of a sum, with a term for each column.
pub(crate) trait Separable: Copy {
    /// The terms of those `columns`, between each of `rows` and each row of `panel`.
    fn sums<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        columns: Range<usize>,
        rows: [&[f32]; ROWS],
        panel: &[f32],
    ) -> [Strip<f32, S>; ROWS];

    /// The kernel's values, from the sums over all columns.
    fn of_sums<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        sums: [Strip<f32, S>; ROWS],
    ) -> [Strip<f32, S>; ROWS];
}

/// Only for kernels of the Euclidean distance, on rows that have been scaled for the kernel.
impl Separable for Kernel {
    #[inline(always)]
    fn sums<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        Range { start, end }: Range<usize>,
        mut rows: [&[f32]; ROWS],
        panel: &[f32],
    ) -> [Strip<f32, S>; ROWS] {
        let width = VECTORS * lanes::<f32, S>(simd);
        unroll!(r in 0..ROWS => { rows[r] = &rows[r][start..end]; });
        tile_sums::<f32, S, Difference, ROWS>(
            simd,
            &panel[start * width..end * width],
            #[inline(always)]
            |r, column| rows[r][column],
        )
    }

    #[inline(always)]
    fn of_sums<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        sums: [Strip<f32, S>; ROWS],
    ) -> [Strip<f32, S>; ROWS] {
        self.finish::<f32, S, ROWS>(simd, sums)
    }
}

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

    /// Calls `take(row, output, sum)`.
    pub fn evaluate(
        &self,
        rows: &[f32],
        order: Order,
        kernel: impl Separable,
        mut take: impl FnMut(usize, usize, f64),
    ) -> Result<()> {
        let Self { isa, columns, outputs, .. } = *self;
        let (width, most) = (Panels::<f32>::width(isa), ROWS_AT_ONCE.min(rows.len() / columns));
        let lanes = width / VECTORS;
        let mut kept = Aligned::filled(0.0, columns.div_ceil(GROUP) * width)?;
        let mut sums = Aligned::filled(0.0, most * outputs * lanes)?;
        for (first, rows) in (0..).step_by(ROWS_AT_ONCE).zip(rows.chunks(ROWS_AT_ONCE * columns)) {
            let sums = &mut sums[..rows.len() / columns * outputs * lanes];
            sums.fill(0.0);
            let changes = (order == Order::Paths && columns >= MIN_PATH_COLUMNS)
                .then(|| changes(rows, columns));
            for (values, coefficients) in
                self.panels.chunks(columns * width).zip(self.coefficients.chunks(outputs * width))
            {
                let panel = Panel { kernel, columns, values, coefficients };
                match &changes {
                    Some(changes) => {
                        vectorize!(isa, simd => panel.add_changed(simd, rows, changes, &mut kept, sums));
                    }
                    None => vectorize!(isa, simd => panel.add(simd, rows, sums)),
                }
            }
            for (at, lanes) in sums.chunks(lanes).enumerate() {
                let sum = lanes.iter().map(|&value| f64::from(value)).sum();
                take(first + at / outputs, at % outputs, sum);
            }
        }
        Ok(())
    }
}

/// The groups of `columns` in which each row differs from the one before.
fn changes(rows: &[f32], columns: usize) -> Vec<Change> {
    let mut changes: Vec<_> =
        (0..columns.div_ceil(GROUP)).map(|group| Change { row: 0, group }).collect();
    for (row, (before, own)) in (1..).zip(rows.chunks(columns).zip(rows.chunks(columns).skip(1))) {
        let pairs = before.chunks(GROUP).zip(own.chunks(GROUP)).enumerate();
        changes.extend(
            pairs.filter(|(_, (old, new))| old != new).map(|(group, _)| Change { row, group }),
        );
    }
    changes
}

#[derive(Clone, Copy)]
struct Change {
    row: usize,
    group: usize,
}

/// Some vectors. Its methods add their terms to a vector of `sums` for each row and output.
#[derive(Clone, Copy)]
struct Panel<'a, K> {
    kernel: K,
    columns: usize,
    values: &'a [f32],
    /// A strip for each output.
    coefficients: &'a [f32],
}

impl<K: Separable> Panel<'_, K> {
    #[inline(always)]
    fn add<S: Simd>(self, simd: S, rows: &[f32], sums: &mut [f32]) {
        let done = if has_32_registers(simd) {
            self.add_tiles::<S, 4>(simd, 0, rows, sums)
        } else {
            self.add_tiles::<S, 2>(simd, 0, rows, sums)
        };
        self.add_tiles::<S, 1>(simd, done, rows, sums);
    }

    /// Whole tiles from the row `first` on. Returns the first row that is left over.
    #[inline(always)]
    fn add_tiles<S: Simd, const ROWS: usize>(
        self,
        simd: S,
        mut first: usize,
        rows: &[f32],
        sums: &mut [f32],
    ) -> usize {
        while (first + ROWS) * self.columns <= rows.len() {
            let mut own = [&rows[..0]; ROWS];
            unroll!(r in 0..ROWS => { own[r] = &rows[(first + r) * self.columns..][..self.columns]; });
            let totals = self.kernel.sums(simd, 0..self.columns, own, self.values);
            let values = self.kernel.of_sums(simd, totals);
            unroll!(r in 0..ROWS => { self.add_products(simd, first + r, values[r], sums); });
            first += ROWS;
        }
        first
    }

    /// `kept` has room for a strip for each group.
    #[inline(always)]
    fn add_changed<S: Simd>(
        self,
        simd: S,
        rows: &[f32],
        mut changes: &[Change],
        kept: &mut [f32],
        sums: &mut [f32],
    ) {
        let width = VECTORS * lanes::<f32, S>(simd);
        for (row, own) in rows.chunks_exact(self.columns).enumerate() {
            while let [change, later @ ..] = changes
                && change.row == row
            {
                let columns = change.group * GROUP..self.columns.min((change.group + 1) * GROUP);
                let [strip] = self.kernel.sums(simd, columns, [own], self.values);
                store_strip(simd, strip, &mut kept[change.group * width..]);
                changes = later;
            }
            let mut total = load_strip(simd, kept);
            for strip in kept[width..].chunks_exact(width) {
                let strip = load_strip(simd, strip);
                unroll!(v in 0..VECTORS => { total[v] += strip[v]; });
            }
            let [values] = self.kernel.of_sums(simd, [total]);
            self.add_products(simd, row, values, sums);
        }
    }

    #[inline(always)]
    fn add_products<S: Simd>(self, simd: S, row: usize, values: Strip<f32, S>, sums: &mut [f32]) {
        let (lanes, width) = (lanes::<f32, S>(simd), VECTORS * lanes::<f32, S>(simd));
        let outs = sums[row * self.coefficients.len() / VECTORS..].chunks_exact_mut(lanes);
        for (betas, out) in self.coefficients.chunks_exact(width).zip(outs) {
            let (betas, mut sum) = (load_strip(simd, betas), load::<f32, S>(simd, out));
            unroll!(v in 0..VECTORS => { sum = values[v].mul_add(betas[v], sum); });
            sum.store_slice(out);
        }
    }
}
