//! The kernel's values, on the tile kernel.

use std::f32::consts::LOG2_E;

use fearless_simd::prelude::*;
use ndarray::ArrayView2;

use crate::Result;
use crate::error::ensure;
use crate::pairwise::Panels;
use crate::pairwise::bare::{Streamed, manhattan_distances, pack};
use crate::pairwise::strip::{VECTORS, load_strip, store_strip};
use crate::simd::{Aligned, Isa, Real, lanes, splat, unroll, vectorize};

/// Values are at least 2 to this power, so that their products are not the slow subnormal numbers.
const LEAST_EXPONENT: f32 = -30.0;

/// Rows of warped numbers, followed by a code for each column of categories.
#[derive(Clone, Copy, Debug)]
pub struct WarpedRows<'a> {
    pub(super) isa: Isa,
    pub(super) values: &'a [f32],
    pub(super) columns: usize,
    /// The distance between two different codes, for each column of those.
    pub(super) mismatches: &'a [f32],
}

impl<'a> WarpedRows<'a> {
    /// The last columns of `values` are codes, one for each of `mismatches`.
    pub fn new(isa: Isa, values: ArrayView2<'a, f32>, mismatches: &'a [f32]) -> Result<Self> {
        let columns = values.ncols();
        ensure!(
            values.is_standard_layout() && columns >= mismatches.len().max(1),
            "the rows must be row-major, with a column for each category"
        );
        Ok(Self { isa, values: values.to_slice().unwrap_or_default(), columns, mismatches })
    }

    pub(super) fn len(self) -> usize {
        self.values.len() / self.columns
    }

    pub(super) fn numbers(self) -> usize {
        self.columns - self.mismatches.len()
    }

    /// The rows in one panel.
    pub(super) fn width(self) -> usize {
        Panels::<f32>::width(self.isa)
    }

    pub(super) fn row(self, row: usize) -> &'a [f32] {
        &self.values[row * self.columns..][..self.columns]
    }

    /// Up to `count` rows from `first` on.
    pub(super) fn part(self, first: usize, count: usize) -> Self {
        let end = self.len().min(first + count);
        self.with_values(&self.values[first * self.columns..end * self.columns])
    }

    /// Other rows of the same columns.
    pub(super) fn with_values(self, values: &'a [f32]) -> Self {
        Self { values, ..self }
    }

    pub(super) fn check_like(self, others: Self) -> Result<()> {
        ensure!(
            self.columns == others.columns && others.len() > 0,
            "the rows do not fit one another"
        );
        Ok(())
    }

    /// The rows from `first` on that fill a panel: a strip for each column.
    pub(super) fn panel(self, first: usize) -> Result<Aligned<f32>> {
        let width = self.width();
        let mut panel = Aligned::filled(0.0, self.columns * width)?;
        pack(self.part(first, width).values, self.columns, &mut panel);
        Ok(panel)
    }

    /// Writes a strip for each row, of its kernel values with the rows of `panel`.
    pub(super) fn values(self, panel: &[f32], out: &mut [f32]) {
        vectorize!(self.isa, simd => self.write::<_, true>(simd, panel, out));
    }

    /// The same for their logarithms.
    pub(super) fn logarithms(self, panel: &[f32], out: &mut [f32]) {
        vectorize!(self.isa, simd => self.write::<_, false>(simd, panel, out));
    }

    #[inline(always)]
    fn write<S: Simd, const EXP: bool>(self, simd: S, panel: &[f32], out: &mut [f32]) {
        let (width, numbers) = (VECTORS * lanes::<f32, S>(simd), self.numbers());
        let (of_numbers, of_codes) = panel.split_at(numbers * width);
        manhattan_distances(
            simd,
            Streamed::rows(self.values, self.columns),
            of_numbers,
            #[inline(always)]
            |row, sums| store_strip(simd, sums, &mut out[row * width..]),
        );
        let (factor, least) = (splat(simd, LOG2_E), splat(simd, LEAST_EXPONENT));
        for (row, out) in self.values.chunks_exact(self.columns).zip(out.chunks_exact_mut(width)) {
            let mut sums = load_strip(simd, out);
            let codes = row[numbers..].iter().zip(self.mismatches);
            for ((&code, &mismatch), others) in codes.zip(of_codes.chunks_exact(width)) {
                let (code, mismatch) = (splat(simd, code), splat(simd, mismatch));
                let others = load_strip(simd, others);
                unroll!(v in 0..VECTORS => {
                    sums[v] = others[v].simd_eq(code).select(sums[v], sums[v] - mismatch);
                });
            }
            if EXP {
                unroll!(v in 0..VECTORS => { sums[v] = (sums[v] * factor).max(least); });
                sums = <f32 as Real>::exp2::<S, VECTORS>(simd, sums);
            }
            store_strip(simd, sums, out);
        }
    }
}
