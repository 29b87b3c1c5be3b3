//! A small square matrix in float32, laid out for the tile kernel.

use std::ops::{Index, IndexMut, Range};

use fearless_simd::prelude::*;

use crate::Result;
use crate::pairwise::Panels;
use crate::pairwise::bare::{Streamed, products};
use crate::pairwise::strip::{VECTORS, load_strip, store_strip};
use crate::simd::{Aligned, Isa, lanes, splat, unroll, vectorize};

/// Adding and subtracting this rounds to 0 all values whose products could be subnormal.
const FLUSH: f32 = 1e-10;

/// Panels of columns, each with a strip for every row. The columns past the last are padding.
#[derive(Debug)]
pub(crate) struct Square {
    pub isa: Isa,
    pub size: usize,
    /// The columns in a panel.
    pub width: usize,
    values: Aligned<f32>,
}

impl Square {
    pub fn zeros(isa: Isa, size: usize) -> Result<Self> {
        let width = Panels::<f32>::width(isa);
        let values = Aligned::filled(0.0, size * size.next_multiple_of(width))?;
        Ok(Self { isa, size, width, values })
    }

    /// Each panel's columns, and its strips.
    pub fn panels(&self) -> impl Iterator<Item = (Range<usize>, &[f32])> {
        spans(self.size, self.width).zip(self.values.chunks(self.size * self.width))
    }

    pub fn panels_mut(&mut self) -> impl Iterator<Item = (Range<usize>, &mut [f32])> {
        spans(self.size, self.width).zip(self.values.chunks_mut(self.size * self.width))
    }

    /// The strips of the panel that starts at this `column`.
    pub fn panel(&self, column: usize) -> &[f32] {
        &self.values[column * self.size..][..self.size * self.width]
    }

    pub fn diagonal(&self) -> impl Iterator<Item = f32> {
        (0..self.size).map(|row| self[(row, row)])
    }

    /// `self`ᵀ · `other`. If `are_lower`, both are 0 above the corners of their panels.
    pub fn transposed_times(&self, other: &Self, are_lower: bool) -> Result<Self> {
        let (mut product, width) = (Self::zeros(self.isa, self.size)?, self.width);
        for ((across, out), (_, right)) in product.panels_mut().zip(other.panels()) {
            for (down, left) in self.panels() {
                let top = if are_lower { down.start.max(across.start) * width } else { 0 };
                let out = &mut out[down.start * width..];
                let left = Streamed::columns(&left[top..], width).first(down.len());
                vectorize!(self.isa, simd => products(
                    simd,
                    left,
                    &right[top..],
                    #[inline(always)]
                    |row, strip| store_strip(simd, strip, &mut out[row * width..]),
                ));
            }
        }
        Ok(product)
    }

    /// Subtracts `left` · `right`ᵀ.
    pub fn subtract_outer(&mut self, left: &[f32], right: &[f32]) {
        let (isa, mut padded) = (self.isa, vec![0.0; self.width]);
        for (columns, panel) in self.panels_mut() {
            padded.fill(0.0);
            padded[..columns.len()].copy_from_slice(&right[columns]);
            vectorize!(isa, simd => subtract_multiples(simd, left, &padded, panel));
        }
    }

    /// Multiplies each entry by that of `other`, and returns the sum of each column.
    pub fn multiply_entries(&mut self, other: &Self) -> Vec<f32> {
        let (isa, width) = (self.isa, self.width);
        let mut sums = vec![0.0; self.size.next_multiple_of(width)];
        for ((columns, panel), (_, factors)) in self.panels_mut().zip(other.panels()) {
            vectorize!(isa, simd => multiply_strips(simd, factors, panel, &mut sums[columns.start..]));
        }
        sums.truncate(self.size);
        sums
    }

    /// Adds `factor` times the row `from` of `other` to a `row`.
    #[inline(always)]
    pub fn add_row(&mut self, row: usize, factor: f32, other: &Self, from: usize) {
        let width = self.width;
        for ((_, panel), (_, source)) in self.panels_mut().zip(other.panels()) {
            let pairs = panel[row * width..][..width].iter_mut().zip(&source[from * width..]);
            pairs.for_each(|(sum, value)| *sum += factor * value);
        }
    }

    fn place(&self, (row, column): (usize, usize)) -> usize {
        let lane = column % self.width;
        (column - lane) * self.size + row * self.width + lane
    }
}

impl Index<(usize, usize)> for Square {
    type Output = f32;

    fn index(&self, entry: (usize, usize)) -> &f32 {
        &self.values[self.place(entry)]
    }
}

impl IndexMut<(usize, usize)> for Square {
    fn index_mut(&mut self, entry: (usize, usize)) -> &mut f32 {
        let place = self.place(entry);
        &mut self.values[place]
    }
}

fn spans(size: usize, width: usize) -> impl Iterator<Item = Range<usize>> {
    (0..size).step_by(width).map(move |first| first..size.min(first + width))
}

#[inline(always)]
fn subtract_multiples<S: Simd>(simd: S, factors: &[f32], strip: &[f32], panel: &mut [f32]) {
    let (strip, flush) = (load_strip(simd, strip), splat(simd, FLUSH));
    for (out, &factor) in panel.chunks_exact_mut(VECTORS * lanes::<f32, S>(simd)).zip(factors) {
        let (mut values, factor) = (load_strip(simd, out), splat(simd, -factor));
        unroll!(v in 0..VECTORS => { values[v] = factor.mul_add(strip[v], values[v]) + flush - flush; });
        store_strip(simd, values, out);
    }
}

#[inline(always)]
fn multiply_strips<S: Simd>(simd: S, factors: &[f32], panel: &mut [f32], sums: &mut [f32]) {
    let (width, flush) = (VECTORS * lanes::<f32, S>(simd), splat(simd, FLUSH));
    let mut totals = [splat(simd, 0.0_f32); VECTORS];
    for (out, factors) in panel.chunks_exact_mut(width).zip(factors.chunks_exact(width)) {
        let (mut values, factors) = (load_strip(simd, out), load_strip(simd, factors));
        unroll!(v in 0..VECTORS => {
            values[v] = values[v].mul_add(factors[v], flush) - flush;
            totals[v] += values[v];
        });
        store_strip(simd, values, out);
    }
    store_strip(simd, totals, sums);
}
