//! The Cholesky factor A = Uᵀ·U of a matrix small enough for one core, in float32.
//!
//! Thousands of these are made at once, so unlike [`crate::linalg::cholesky`] it is serial, and it runs on
//! the tile kernel. U lies in panels of columns, each as deep as its last column. A panel is found by
//! forward substitution through the earlier ones: the up-looking form, in Davis, "Direct Methods for
//! Sparse Linear Systems", section 4.7.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::Result;
use crate::pairwise::Panels;
use crate::pairwise::bare::{Streamed, products};
use crate::pairwise::strip::{Strip, VECTORS, load_strip, store_strip};
use crate::simd::{Aligned, Isa, lanes, load, splat, unroll};

/// This many values of each of two panels stay in the first-level cache together.
const CACHED_VALUES: usize = 3072;
/// Adding and subtracting this rounds to 0 all values whose products could be subnormal.
const FLUSH: f32 = 1e-8;

#[derive(Debug)]
pub(crate) struct Triangle {
    /// The columns in a panel.
    pub width: usize,
    values: Aligned<f32>,
    /// One over each entry of U's diagonal, for the columns that are done.
    reciprocals: Vec<f32>,
}

impl Triangle {
    pub fn with_room(isa: Isa, columns: usize) -> Result<Self> {
        let width = Panels::<f32>::width(isa);
        let values = Aligned::filled(0.0, start(columns.div_ceil(width), width))?;
        Ok(Self { width, values, reciprocals: Vec::with_capacity(columns) })
    }

    pub fn clear(&mut self) {
        self.reciprocals.clear();
    }

    /// Where the caller writes the next columns of A, a strip for each row, before `extend`.
    pub fn next_panel(&mut self) -> &mut [f32] {
        let panel = self.reciprocals.len() / self.width;
        &mut self.values[start(panel, self.width)..start(panel + 1, self.width)]
    }

    /// Factors one more column for each of `noise`, which is added to the diagonal.
    ///
    /// Returns false if rounding has taken a pivot far below its noise, which is its true bound.
    #[inline(always)]
    pub fn extend<S: Simd>(&mut self, simd: S, noise: &[f32]) -> bool {
        let (width, done) = (VECTORS * lanes::<f32, S>(simd), self.reciprocals.len());
        let (earlier, panel) = self.values.split_at_mut(start(done / width, width));
        substitute(simd, earlier, &self.reciprocals, 0, panel);
        let (above, corner) = panel.split_at_mut(done * width);
        subtract(simd, above, above, corner);
        for (row, &noise) in noise.iter().enumerate() {
            let (above, own) = corner.split_at_mut(row * width);
            let strip = eliminated(simd, above, row, above, own);
            store_strip(simd, strip, own);
            let pivot = own[row] + noise;
            if pivot.is_nan() || pivot < 0.25 * noise {
                return false;
            }
            let reciprocal = pivot.sqrt().recip();
            store_scaled(simd, strip, reciprocal, own);
            self.reciprocals.push(reciprocal);
        }
        true
    }

    /// Writes the columns of U⁻ᵀ from `first`, which starts a panel, as one panel. Returns its rows
    /// from `first` on, since those above are 0.
    #[inline(always)]
    pub fn inverse_panel<'a, S: Simd>(
        &self,
        simd: S,
        first: usize,
        out: &'a mut [f32],
    ) -> &'a [f32] {
        let (width, size) = (self.width, self.reciprocals.len());
        let rows = &mut out[first * width..size.next_multiple_of(width) * width];
        rows.fill(0.0);
        rows.iter_mut().step_by(width + 1).take(width).for_each(|one| *one = 1.0);
        substitute(simd, &self.values, &self.reciprocals, first, out);
        &out[first * width..size * width]
    }

    /// Replaces `vector`, which is padded to whole panels, with A⁻¹ times it.
    #[inline(always)]
    pub fn solve<S: Simd>(&self, simd: S, vector: &mut [f32]) {
        let (width, size) = (VECTORS * lanes::<f32, S>(simd), self.reciprocals.len());
        for first in (0..size).step_by(width) {
            let (found, own) = vector.split_at_mut(first);
            let (above, corner) =
                self.values[start(first / width, width)..].split_at(first * width);
            if first > 0 {
                subtract_products(simd, Streamed::rows(found, first), above, own);
            }
            for (at, row) in self.rows(first).zip(corner.chunks_exact(width)) {
                let value = own[at] * self.reciprocals[first + at];
                own[at] = value;
                let later = own[at + 1..width].iter_mut().zip(&row[at + 1..]);
                later.for_each(|(later, entry)| *later -= value * entry);
            }
        }
        vector[size..].fill(0.0);
        for first in (0..size).step_by(width).rev() {
            let (pending, own) = vector.split_at_mut(first);
            let (above, corner) =
                self.values[start(first / width, width)..].split_at(first * width);
            let mut found = [0.0; VECTORS * crate::simd::MAX_LANES];
            for at in self.rows(first).rev() {
                let known = dot(simd, &corner[at * width..], &found);
                found[at] = (own[at] - known) * self.reciprocals[first + at];
            }
            own[..width].copy_from_slice(&found[..width]);
            for (value, row) in pending.iter_mut().zip(above.chunks_exact(width)) {
                *value -= dot(simd, row, &found);
            }
        }
    }

    /// The rows of the corner that starts at `first`, counted from there.
    fn rows(&self, first: usize) -> Range<usize> {
        0..self.width.min(self.reciprocals.len() - first)
    }
}

/// Where a panel starts.
fn start(panel: usize, width: usize) -> usize {
    panel * (panel + 1) / 2 * width * width
}

/// Replaces `panel`, whose rows above `first` count as 0, with U⁻ᵀ times it.
#[inline(always)]
fn substitute<S: Simd>(
    simd: S,
    factor: &[f32],
    reciprocals: &[f32],
    first: usize,
    panel: &mut [f32],
) {
    let width = VECTORS * lanes::<f32, S>(simd);
    for (top, reciprocals) in (first..).step_by(width).zip(reciprocals[first..].chunks(width)) {
        let (above, corner) = factor[start(top / width, width)..].split_at(top * width);
        let (found, block) = panel.split_at_mut(top * width);
        subtract(simd, &above[first * width..], &found[first * width..], block);
        for (row, &reciprocal) in reciprocals.iter().enumerate() {
            let (found, own) = block.split_at_mut(row * width);
            store_scaled(simd, eliminated(simd, corner, row, found, own), reciprocal, own);
        }
    }
}

/// Subtracts `left`ᵀ · `right`, which are panels of one depth, from a square `block`.
#[inline(always)]
fn subtract<S: Simd>(simd: S, left: &[f32], right: &[f32], block: &mut [f32]) {
    let width = VECTORS * lanes::<f32, S>(simd);
    for (left, right) in left.chunks(CACHED_VALUES).zip(right.chunks(CACHED_VALUES)) {
        subtract_products(simd, Streamed::columns(left, width), right, block);
    }
}

#[inline(always)]
fn subtract_products<S: Simd>(simd: S, streamed: Streamed<f32>, panel: &[f32], out: &mut [f32]) {
    let width = VECTORS * lanes::<f32, S>(simd);
    products(
        simd,
        streamed,
        panel,
        #[inline(always)]
        |row, sums| {
            let mut strip = load_strip(simd, &out[row * width..]);
            unroll!(v in 0..VECTORS => { strip[v] -= sums[v]; });
            store_strip(simd, strip, &mut out[row * width..]);
        },
    );
}

/// The strip `own`, less each strip of `found` times its entry in a `column` of `corner`.
#[inline(always)]
fn eliminated<S: Simd>(
    simd: S,
    corner: &[f32],
    column: usize,
    found: &[f32],
    own: &[f32],
) -> Strip<f32, S> {
    let (width, mut strip) = (VECTORS * lanes::<f32, S>(simd), load_strip(simd, own));
    for (entries, other) in corner.chunks_exact(width).zip(found.chunks_exact(width)) {
        let (entry, other) = (splat(simd, -entries[column]), load_strip(simd, other));
        unroll!(v in 0..VECTORS => { strip[v] = entry.mul_add(other[v], strip[v]); });
    }
    strip
}

#[inline(always)]
fn store_scaled<S: Simd>(simd: S, mut strip: Strip<f32, S>, factor: f32, out: &mut [f32]) {
    let (factor, flush) = (splat(simd, factor), splat(simd, FLUSH));
    unroll!(v in 0..VECTORS => { strip[v] = strip[v].mul_add(factor, flush) - flush; });
    store_strip(simd, strip, out);
}

/// Of the first strip of each.
#[inline(always)]
fn dot<S: Simd>(simd: S, left: &[f32], right: &[f32]) -> f32 {
    let (left, mut sum) = (load_strip(simd, left), splat(simd, 0.0_f32));
    unroll!(v in 0..VECTORS => { sum = left[v].mul_add(load(simd, &right[v * lanes::<f32, S>(simd)..]), sum); });
    sum.reduce_sum()
}
