//! An approximate inverse of K + N that suits wide kernels and narrow ones.
//!
//! `K + N ≈ FFᵀ + (GᵀG)⁻¹`. F is Nyström's factor over random landmarks, which holds the large
//! eigenvalues (Williams and Seeger, NIPS 2000), and G is [Vecchia's](super::vecchia) factor for the
//! rest, which ties near rows together. The sum is a full-scale approximation, as in Sang and Huang,
//! JRSS B 74(1), 2012. With H = GF, Woodbury's identity gives its inverse:
//!
//! ```text
//! Gᵀ (I − H (I + HᵀH)⁻¹ Hᵀ) G
//! ```

use std::sync::Arc;

use ndarray::{ArrayViewMut2, LinalgScalar};
use rayon::prelude::*;

use super::Gram;
use super::gram::{FIRST_SAMPLE, in_order};
use super::vecchia::Regression;
use crate::error::ensure;
use crate::linalg::cholesky::{Cholesky, add_outer};
use crate::matrix::scramble;
use crate::memory::{filled, zeros};
use crate::pairwise::Panels;
use crate::simd::{Aligned, Isa, Real, vectorize};
use crate::{Control, Error, Result};

/// The rank is a multiple of this, which is whole panels on any CPU.
const RANK_STEP: usize = 64;
/// rank² over the multiply-adds in a row of K, at which more landmarks cost as much as they save.
const RANK_BALANCE: f64 = 2.0;
/// The multiply-adds that an exponential and its sums are worth.
const FINISHING_COST: f64 = 30.0;
/// About the share of K that is computed if distant pairs are skipped.
const WITHIN_CUTOFF: f64 = 0.1;
/// Roundings of K's diagonal that are added to it among the landmarks, and at least in the noise.
const JITTER: f64 = 1000.0;
/// Roundings of its diagonal that are added to `I + HᵀH`, for the inverse to stay definite.
const EXCESS: f64 = 16.0;
/// The rows of one task, and those of H that are found together.
const TASK: usize = 256;
const BATCH: usize = 2048;
/// Partial sums over the rows. They are added in order, whichever thread made them.
const PARTS: usize = 64;

/// It works in float64 on an H that is stored in `T`.
#[derive(Debug)]
pub struct Preconditioner<T> {
    order: Arc<[u32]>,
    regressions: Vec<Regression>,
    /// H, row after row.
    factor: Aligned<T>,
    rank: usize,
    /// Of `I + HᵀH`.
    inner: Cholesky,
}

impl<T: Real + LinalgScalar> Preconditioner<T> {
    /// `noise` is N's diagonal. H takes at most `bytes`, unless that leaves very few landmarks.
    pub fn new(gram: &Gram<T>, noise: &[f64], bytes: usize, control: &Control) -> Result<Self> {
        let (len, encoding) = (gram.order.len(), gram.points.encoding());
        ensure!(noise.len() == len && len >= 2 * RANK_STEP, "the noise does not fit enough rows");
        let computed = len as f64 * if encoding.has_cutoff() { WITHIN_CUTOFF } else { 1.0 };
        let worthwhile = (RANK_BALANCE * computed * (encoding.cost() + FINISHING_COST)).sqrt();
        let affordable = FIRST_SAMPLE.max(bytes / size_of::<T>() / len);
        let rank = (worthwhile as usize).max(RANK_STEP).min(affordable).min(len / 2) / RANK_STEP
            * RANK_STEP;
        let jitter = |point: u32| {
            let diagonal = encoding.kernel().on_diagonal(gram.points.norm(point));
            (JITTER * T::ROUNDING * diagonal).max(1e-100)
        };
        let noise: Vec<f64> = (0..)
            .zip(&*gram.order)
            .map(|(point, &row)| noise[row as usize].max(jitter(point)))
            .collect();

        let mut factor = nystrom(gram, rank, jitter, &control.part(0.3))?;
        let mut regressions = filled(Regression::default(), len)?;
        regressions.par_chunks_mut(TASK).enumerate().with_max_len(1).try_for_each(
            |(task, out)| {
                control.advance(0.1 * out.len() as f64 / len as f64);
                Regression::choose(gram, task * TASK, out, control)
            },
        )?;

        // From the last row back, H can take F's place: no earlier row needs a later one.
        let (mut inner, mut rows) = (zeros((rank, rank))?, Aligned::filled(T::ZERO, BATCH * rank)?);
        for (batch, own) in regressions.chunks_mut(BATCH).enumerate().rev() {
            let rows = &mut rows[..own.len() * rank];
            own.par_iter_mut().zip(rows.par_chunks_mut(rank)).try_for_each(
                |(regression, out)| {
                    control.check()?;
                    regression.fit(gram, &noise, &factor, out)
                },
            )?;
            factor[batch * BATCH * rank..][..rows.len()].copy_from_slice(rows);
            let mut outer = filled(T::ZERO, rank * rank)?;
            let mut outer = as_rows(&mut outer, rank)?;
            add_outer(outer.view_mut(), T::of(1.0), as_rows(rows, rank)?.t(), control)?;
            inner.zip_mut_with(&outer, |sum, value| *sum += value.wide());
            control.advance(0.6 * own.len() as f64 / len as f64);
        }
        inner.diag_mut().mapv_inplace(|entry| 1.0 + entry * (1.0 + EXCESS * T::ROUNDING));
        let inner = Cholesky::new(inner, control)?;
        Ok(Self { order: Arc::clone(&gram.order), regressions, factor, rank, inner })
    }

    /// Replaces each of `vectors`, which lie one after another, with about (K + N)⁻¹ times it.
    pub fn solve(&self, vectors: &mut [f64], control: &Control) -> Result<()> {
        in_order(&self.order, vectors, |mut vectors| {
            let (len, outputs) = (self.order.len(), vectors.len() / self.order.len());
            // This has a row for each point.
            let mut white = filled(0.0, vectors.len())?;
            white.par_chunks_mut(outputs).zip(&self.regressions).with_min_len(TASK).for_each(
                |(out, row)| {
                    for (out, vector) in out.iter_mut().zip(vectors.chunks(len)) {
                        *out = row.entries().map(|(point, weight)| weight * vector[point]).sum();
                    }
                },
            );
            self.deflate(&mut white, outputs, control)?;
            vectors.par_chunks_mut(len).enumerate().for_each(|(output, out)| {
                out.fill(0.0);
                for (row, own) in self.regressions.iter().zip(white.chunks(outputs)) {
                    row.entries().for_each(|(point, weight)| out[point] += weight * own[output]);
                }
            });
            Ok(vectors)
        })
    }

    /// Subtracts H (I + HᵀH)⁻¹ Hᵀ times each column of `values` from it.
    fn deflate(&self, values: &mut [f64], outputs: usize, control: &Control) -> Result<()> {
        let (rank, part) = (self.rank, self.order.len().div_ceil(PARTS));
        let parts = || self.factor.par_chunks(part * rank);
        let sums = parts().zip(values.par_chunks(part * outputs)).map(|(rows, values)| {
            let mut sums = filled(0.0, outputs * rank)?;
            vectorize!(Isa::current(), _simd => {
                for (row, values) in rows.chunks(rank).zip(values.chunks(outputs)) {
                    for (sums, value) in sums.chunks_mut(rank).zip(values) {
                        sums.iter_mut().zip(row).for_each(|(sum, entry)| *sum += value * entry.wide());
                    }
                }
            });
            control.check().map(|()| sums)
        });
        let mut total = filled(0.0, outputs * rank)?;
        for sums in sums.collect::<Result<Vec<_>>>()? {
            total.iter_mut().zip(sums).for_each(|(total, sum)| *total += sum);
        }
        self.inner.solve(&mut total)?;
        parts().zip(values.par_chunks_mut(part * outputs)).try_for_each(|(rows, values)| {
            vectorize!(Isa::current(), _simd => {
                for (row, values) in rows.chunks(rank).zip(values.chunks_mut(outputs)) {
                    for (weights, value) in total.chunks(rank).zip(values) {
                        *value -= dot(row, weights);
                    }
                }
            });
            control.check()
        })
    }
}

/// F, row after row: each point's kernel values with the landmarks, whitened.
fn nystrom<T: Real + LinalgScalar>(
    gram: &Gram<T>,
    rank: usize,
    jitter: impl Fn(u32) -> f64,
    control: &Control,
) -> Result<Aligned<T>> {
    let all = gram.points.all_rows();
    // Part of a run of the order may be one region's, so they are drawn from whole runs.
    let mut landmarks = all[..rank.next_power_of_two().min(all.len())].to_vec();
    landmarks.sort_unstable_by_key(|&point| scramble(point));
    landmarks.truncate(rank);
    let panels = Panels::pack(&gram.points, &landmarks)?;
    let mut factor = panels.par_block(&gram.points, &all, control)?;
    let mut corner = zeros((rank, rank))?;
    for (at, &point) in landmarks.iter().enumerate() {
        let values = &factor[point as usize * rank..][..rank];
        corner.row_mut(at).iter_mut().zip(values).for_each(|(out, value)| *out = value.wide());
        corner[(at, at)] += jitter(point);
    }
    let whitener = Cholesky::new(corner, control)?.whitener();
    factor.par_chunks_mut(TASK * rank).try_for_each(|rows| {
        control.advance((rows.len() / rank) as f64 / all.len() as f64);
        whitener.apply(as_rows(rows, rank)?);
        control.check()
    })?;
    Ok(factor)
}

fn as_rows<T>(values: &mut [T], width: usize) -> Result<ArrayViewMut2<'_, T>> {
    let shape = (values.len() / width, width);
    ArrayViewMut2::from_shape(shape, values).map_err(|error| Error::Invalid(error.to_string()))
}

/// Separate sums let the compiler use vectors.
#[inline(always)]
fn dot<T: Real>(row: &[T], weights: &[f64]) -> f64 {
    let mut sums = [0.0; 16];
    for (entries, weights) in row.as_chunks::<16>().0.iter().zip(weights.as_chunks::<16>().0) {
        for lane in 0..16 {
            sums[lane] += entries[lane].wide() * weights[lane];
        }
    }
    sums.iter().sum()
}
