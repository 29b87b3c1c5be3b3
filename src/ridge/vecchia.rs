//! Vecchia's approximation of a covariance S: each row is regressed on a few earlier rows, which
//! gives a sparse triangular G with `GᵀG ≈ S⁻¹`.
//!
//! Vecchia, "Estimation and model identification for continuous spatial processes", JRSS B 50(2),
//! 1988. Here `S = K + N − FFᵀ` is what a factor F of low rank leaves.

use fearless_simd::prelude::*;

use super::Gram;
use crate::linalg::cholesky::last_inverse_row;
use crate::simd::{Isa, Real, lanes, load, splat, unroll, vectorize};
use crate::{Control, Result};

/// The entries of a row of G.
const ENTRIES: usize = 32;

/// A row of G. Its own point comes last.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct Regression {
    len: usize,
    points: [u32; ENTRIES],
    weights: [f64; ENTRIES],
}

impl Regression {
    pub fn entries(&self) -> impl Iterator<Item = (usize, f64)> {
        self.points[..self.len].iter().map(|&point| point as usize).zip(self.weights)
    }

    /// Gives the points from `first` on the earlier ones with the largest kernel values.
    pub fn choose<T: Real>(
        gram: &Gram<T>,
        first: usize,
        out: &mut [Self],
        control: &Control,
    ) -> Result<()> {
        let end = first + out.len();
        // Until `fit`, the weights hold those values, in descending order.
        let mut visit = |slot: usize, point: usize, value: T| {
            let Self { len, points, weights } = &mut out[slot];
            if point < first + slot {
                let place = weights[..*len].partition_point(|&other| other >= value.wide());
                points.copy_within(place..*len, place + 1);
                weights.copy_within(place..*len, place + 1);
                (points[place], weights[place]) = (point as u32, value.wide());
                *len = (*len + 1).min(ENTRIES - 1);
            }
            let least = if *len < ENTRIES - 1 { -f64::MAX } else { weights[*len - 1] };
            // A little more, or equal values would all be visited.
            T::of(least + 1e-5 * least.abs() + 1e-20)
        };
        let rows: Vec<u32> = (first as u32..end as u32).collect();
        gram.panels.screen(&gram.points, &rows, end, &mut visit, control)?;
        for (regression, point) in out.iter_mut().zip(rows) {
            regression.points[regression.len] = point;
            regression.len += 1;
        }
        Ok(())
    }

    /// Finds the weights, and writes this row of GF into `out`. F's rows are whole vectors long.
    pub fn fit<T: Real>(
        &mut self,
        gram: &Gram<T>,
        noise: &[f64],
        factor: &[T],
        out: &mut [T],
    ) -> Result<()> {
        let (len, rank) = (self.len, out.len());
        let (kernel, stride) = gram.block(&self.points[..len])?;
        // The last row fills up whole tiles.
        let rows: [&[T]; ENTRIES] = std::array::from_fn(|at| {
            &factor[self.points[at.min(len - 1)] as usize * rank..][..rank]
        });
        let mut matrix = [0.0; ENTRIES * ENTRIES];
        vectorize!(Isa::current(), simd => {
            let explained = lower_products(simd, &rows, len);
            for (row, &point) in self.points[..len].iter().enumerate() {
                for column in 0..=row {
                    matrix[row * len + column] = kernel[row * stride + column].wide() - explained[row][column].wide();
                }
                matrix[row * len + row] += noise[point as usize];
            }
            last_inverse_row(&mut matrix[..len * len], &mut self.weights[..len]);
            out.fill(T::ZERO);
            for (row, &weight) in rows.iter().zip(&self.weights[..len]) {
                let weight = T::of(weight).flushed();
                out.iter_mut().zip(*row).for_each(|(out, &value)| *out += weight * value);
            }
            for value in &mut *out {
                *value = value.flushed();
            }
        });
        Ok(())
    }
}

/// The products among the first `len` of `rows`, on and below the diagonal.
#[inline(always)]
fn lower_products<T: Real, S: Simd>(
    simd: S,
    rows: &[&[T]; ENTRIES],
    len: usize,
) -> [[T; ENTRIES]; ENTRIES] {
    let (mut products, rank) = ([[T::ZERO; ENTRIES]; ENTRIES], rows[0].len());
    for top in (0..len).step_by(4) {
        for left in (0..top + 4).step_by(2) {
            let mut sums = [[splat(simd, T::ZERO); 2]; 4];
            let (mut down, mut across) = ([rows[0]; 4], [rows[0]; 2]);
            unroll!(r in 0..4 => { down[r] = &rows[top + r][..rank]; });
            unroll!(c in 0..2 => { across[c] = &rows[left + c][..rank]; });
            for at in (0..rank).step_by(lanes::<T, S>(simd)) {
                unroll!(r in 0..4 => { unroll!(c in 0..2 => {
                    sums[r][c] = load(simd, &down[r][at..]).mul_add(load(simd, &across[c][at..]), sums[r][c]);
                }); });
            }
            unroll!(r in 0..4 => { unroll!(c in 0..2 => { products[top + r][left + c] = sums[r][c].reduce_sum(); }); });
        }
    }
    products
}
