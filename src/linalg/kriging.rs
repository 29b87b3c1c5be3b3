//! Kernel ridge regression on a few rows, with what leaving each row out needs.
//!
//! The intercept is free, as in ordinary kriging. With Q = (K + N)⁻¹ and q = Q·1, the coefficients
//! are β = P·y for P = Q − qqᵀ / Σq, and without row i the error on it would be βᵢ / Pᵢᵢ. See Dubrule,
//! "Cross validation of kriging in a unique neighborhood", Mathematical Geology 15(6), 1983.

use std::ops::Range;

use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut1, Axis, Zip, s};

use super::triangle::Triangle;
use crate::error::ensure;
use crate::simd::{Aligned, Isa, Real, vectorize};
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
        let mut diagonal = self.q.mapv(|q| -q * q) / self.q.sum();
        self.invert(first, control, |at, panel| {
            let squares = panel.fold_axis(Axis(0), 0.0, |sum, value| sum + value * value);
            diagonal.iter_mut().skip(at).zip(squares).for_each(|(sum, square)| *sum += square);
        })?;
        Ok(diagonal.slice_move(s![first..]))
    }

    /// All of P.
    pub fn precision(&mut self, control: &Control) -> Result<Array2<f32>> {
        let size = self.q.len();
        let mut inverse = Array2::zeros((size, size));
        self.invert(0, control, |at, panel| {
            let width = panel.ncols().min(size - at);
            inverse.slice_mut(s![at.., at..at + width]).assign(&panel.slice(s![.., ..width]));
        })?;
        let (mut p, q, total) = (inverse.t().dot(&inverse), &self.q, self.q.sum());
        Zip::from(p.rows_mut()).and(q).for_each(|mut row, entry| row.scaled_add(-entry / total, q));
        p.mapv_inplace(f32::flushed);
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
        mut take: impl FnMut(usize, ArrayView2<f32>),
    ) -> Result<()> {
        let Self { isa, triangle, inverse, q } = self;
        let (width, size) = (triangle.width, q.len());
        for at in (0..size).step_by(width).filter(|at| first < size.min(at + width)) {
            control.check()?;
            let panel = vectorize!(*isa, simd => triangle.inverse_panel(simd, at, inverse));
            take(at, as_panel(panel, width));
        }
        Ok(())
    }
}

/// With a row for each strip.
pub(crate) fn as_panel(values: &[f32], width: usize) -> ArrayView2<'_, f32> {
    ArrayView2::from_shape((values.len() / width, width), values).expect("it has whole strips")
}
