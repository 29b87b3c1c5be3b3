//! Kernel ridge regression on a few rows, with what leaving each row out needs.
//!
//! The intercept is free, as in ordinary kriging. With Q = (K + N)⁻¹ and q = Q·1, the coefficients
//! are β = P·y for P = Q − qqᵀ / Σq, and without row i the error on it would be βᵢ / Pᵢᵢ. See Dubrule,
//! "Cross validation of kriging in a unique neighborhood", Mathematical Geology 15(6), 1983.

use std::ops::Range;

use fearless_simd::prelude::*;
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut1, s};

use super::square::Square;
use super::triangle::Triangle;
use crate::error::ensure;
use crate::pairwise::strip::{Strip, VECTORS, load_strip, store_strip};
use crate::simd::{Aligned, Isa, lanes, splat, unroll, vectorize};
use crate::{Control, Result};

/// With less noise, a factor could exist but be mostly rounding.
const LEAST_NOISE: f32 = 1e-4;
/// Where float32 still cannot factor the matrix, the noise grows by this until it can.
const NOISE_GROWTH: f32 = 4.0;
const LARGEST_NOISE: f32 = 1e15;

/// The memory to solve one system after another, and the factor of the last.
#[derive(Debug)]
pub(crate) struct Kriging {
    isa: Isa,
    triangle: Triangle,
    /// One panel of U⁻ᵀ.
    inverse: Aligned<f32>,
    q: Array1<f32>,
}

impl Kriging {
    /// For up to `size` rows.
    pub fn with_room(isa: Isa, size: usize) -> Result<Self> {
        let triangle = Triangle::with_room(isa, size)?;
        let inverse = Aligned::filled(0.0, size.next_multiple_of(triangle.width) * triangle.width)?;
        Ok(Self { isa, triangle, inverse, q: Array1::zeros(0) })
    }

    /// Factors K + N, where K's diagonal is 1 and `noise` is N's.
    ///
    /// `fill(columns, panel)` writes those columns of K, as a strip for each row up to their end.
    pub fn factor(
        &mut self,
        noise: impl Iterator<Item = f32>,
        control: &Control,
        mut fill: impl FnMut(Range<usize>, &mut [f32]),
    ) -> Result<()> {
        let mut noise: Vec<f32> = noise.map(|noise| noise.max(LEAST_NOISE)).collect();
        let (triangle, mut first) = (&mut self.triangle, 0);
        triangle.clear();
        while first < noise.len() {
            control.check()?;
            let end = noise.len().min(first + triangle.width);
            fill(first..end, triangle.next_panel());
            if vectorize!(self.isa, simd => triangle.extend(simd, &noise[first..end])) {
                first = end;
            } else {
                ensure!(noise[first] < LARGEST_NOISE, "a granule's matrix cannot be factored");
                for noise in &mut noise {
                    *noise *= NOISE_GROWTH;
                }
                triangle.clear();
                first = 0;
            }
        }
        self.q = self.solved(vec![1.0; noise.len()]);
        Ok(())
    }

    /// For each row of `targets`, the coefficients and the intercept.
    pub fn solve(&self, mut targets: Array2<f32>) -> (Array2<f32>, Vec<f32>) {
        let intercept = |mut row: ArrayViewMut1<f32>| {
            // The mean goes first, since less is then lost to rounding.
            let mean = row.mean().unwrap_or(0.0);
            let centred = row.iter().map(|target| target - mean).collect();
            row.assign(&self.solved(centred));
            let rest = row.sum() / self.q.sum();
            row.scaled_add(-rest, &self.q);
            mean + rest
        };
        let intercepts = targets.outer_iter_mut().map(intercept).collect();
        (targets, intercepts)
    }

    /// P's diagonal, from row `first` on.
    pub fn diagonal(&mut self, first: usize, control: &Control) -> Result<Array1<f32>> {
        let (isa, width) = (self.isa, self.triangle.width);
        let (mut diagonal, mut sums) = (self.q.mapv(|q| -q * q) / self.q.sum(), vec![0.0; width]);
        self.invert(first, control, |at, panel| {
            vectorize!(isa, simd => store_strip(simd, sum_of_squares(simd, panel), &mut sums));
            diagonal.iter_mut().skip(at).zip(&sums).for_each(|(sum, square)| *sum += square);
        })?;
        Ok(diagonal.slice_move(s![first..]))
    }

    /// All of P.
    pub fn precision(&mut self, control: &Control) -> Result<Square> {
        let mut inverse = Square::zeros(self.isa, self.q.len())?;
        let (width, mut panels) = (inverse.width, inverse.panels_mut());
        self.invert(0, control, move |at, found| {
            if let Some((_, panel)) = panels.next() {
                panel[at * width..].copy_from_slice(found);
            }
        })?;
        let mut p = inverse.transposed_times(&inverse, true)?;
        p.subtract_outer(&(&self.q / self.q.sum()).to_vec(), &self.q.to_vec());
        Ok(p)
    }

    /// Q times `vector`.
    fn solved(&self, mut vector: Vec<f32>) -> Array1<f32> {
        let size = vector.len();
        vector.resize(size.next_multiple_of(self.triangle.width), 0.0);
        vectorize!(self.isa, simd => self.triangle.solve(simd, &mut vector));
        vector.truncate(size);
        Array1::from(vector)
    }

    /// Calls `take(at, panel)` for each panel of U⁻ᵀ that has any column from `first` on. The panel
    /// starts at row and column `at`.
    fn invert(
        &mut self,
        first: usize,
        control: &Control,
        mut take: impl FnMut(usize, &[f32]),
    ) -> Result<()> {
        let Self { isa, triangle, inverse, q } = self;
        let (width, size) = (triangle.width, q.len());
        for at in (0..size).step_by(width).filter(|at| first < size.min(at + width)) {
            control.check()?;
            let panel = vectorize!(*isa, simd => triangle.inverse_panel(simd, at, inverse));
            take(at, panel);
        }
        Ok(())
    }
}

#[inline(always)]
fn sum_of_squares<S: Simd>(simd: S, panel: &[f32]) -> Strip<f32, S> {
    let mut sums = [splat(simd, 0.0_f32); VECTORS];
    for strip in panel.chunks_exact(VECTORS * lanes::<f32, S>(simd)) {
        let strip = load_strip(simd, strip);
        unroll!(v in 0..VECTORS => { sums[v] = strip[v].mul_add(strip[v], sums[v]); });
    }
    sums
}

/// With a row for each strip.
pub(crate) fn as_panel(values: &[f32], width: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((values.len() / width, width), values).expect("it has whole strips")
}
