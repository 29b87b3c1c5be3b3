//! The gradient of a batch's loss, by backpropagation.
//!
//! With z = a ⊙ Mx and the centres c scaled by a too, let hᵢⱼ = sⱼ Kᵢⱼ βⱼ·∂loss/∂fᵢ. Then
//!
//! ```text
//! ∂/∂cⱼ = 2 Σᵢ hᵢⱼ (zᵢ − cⱼ)     ∂/∂zᵢ = 2 Σⱼ hᵢⱼ (cⱼ − zᵢ)     ∂/∂log sⱼ = −Σᵢ hᵢⱼ ‖zᵢ − cⱼ‖²
//! ```
//!
//! First each panel of rows is a task, and then each block of centres. No sum is split between two
//! tasks, so the threads do not change the result.

use std::hint::black_box;

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::Network;
use super::forward::{Stages, panel, width};
use crate::Loss;
use crate::Result;
use crate::error::ensure;
use crate::matrix::Matrix;
use crate::memory::filled;
use crate::pairwise::bare::{Streamed, products, sums_over_lanes};
use crate::pairwise::strip::{VECTORS, load_strip, store_strip};
use crate::simd::{Aligned, Isa, Real, lanes, splat, unroll, vectorize};

/// The centres of one task, or the rows of M.
const BLOCK: usize = 16;
/// A task of fewer multiply-adds takes less time than handing it to another thread.
const LEAST_TASK: usize = 200_000;

/// The rows to learn from, and room for the gradients of batches of them.
pub struct Gradient<'a, T> {
    matrix: Matrix<'a>,
    loss: Loss<'a>,
    /// Without it, the gradient by a and M is left at 0, which saves a product.
    is_for_metric: bool,
    panels: Vec<Backward<T>>,
    values: Vec<T>,
}

/// One panel's way there and back. The `outputs` of its stages become the loss's slopes, and the
/// spare strips of `mapped` hold ‖z‖² and 1.
struct Backward<T> {
    stages: Stages<T>,
    h: Aligned<T>,
    by_z: Aligned<T>,
    /// The panel's share of the gradient by b, and of that by log a through z.
    by_intercepts: Vec<f64>,
    by_log_scales: Vec<T>,
}

impl<'a, T: Real> Gradient<'a, T> {
    /// For batches of this many rows, which must fill whole panels.
    pub fn new(
        network: &Network<T>,
        matrix: Matrix<'a>,
        loss: Loss<'a>,
        batch: usize,
        is_for_metric: bool,
    ) -> Result<Self> {
        let shape = network.shape;
        network.check(matrix)?;
        ensure!(loss.fits(matrix.rows(), shape.outputs), "the targets do not fit the rows");
        ensure!(batch > 0 && batch.is_multiple_of(width::<T>()), "a batch must fill its panels");
        let backward = |_| {
            Ok(Backward {
                stages: Stages::new(shape)?,
                h: panel(shape.centres)?,
                by_z: panel(shape.columns)?,
                by_intercepts: vec![0.0; shape.outputs],
                by_log_scales: vec![T::ZERO; shape.columns],
            })
        };
        let panels = (0..batch / width::<T>()).map(backward).collect::<Result<_>>()?;
        let values = filled(T::ZERO, network.parameters.len())?;
        Ok(Self { matrix, loss, is_for_metric, panels, values })
    }

    /// The rows that there are, and those in a batch.
    pub(super) fn sizes(&self) -> (usize, usize) {
        (self.matrix.rows(), self.panels.len() * width::<T>())
    }

    /// The gradient of the summed loss of a batch of `rows`, in the parameters' order.
    pub fn of(&mut self, network: &Network<T>, rows: &[u32]) -> &[T] {
        let Self { matrix, loss, is_for_metric, .. } = *self;
        let shape = network.shape;
        let (isa, width) = (Isa::current(), width::<T>());
        let least_tasks =
            |pairs: usize| LEAST_TASK / (pairs * (shape.columns + shape.outputs + 16));
        let tasks = self.panels.par_iter_mut().zip(rows.par_chunks(width));
        tasks.with_min_len(least_tasks(width * shape.centres)).for_each(|(panel, rows)| {
            // The rows are scattered. Touched in a short loop, their cache misses overlap.
            let touch = |&row: &u32| {
                let ends = [0, shape.columns as u32 - 1].map(|column| matrix.row(row).get(column));
                ends[0] + ends[1] + loss.bounds[row as usize]
            };
            black_box(rows.iter().map(touch).sum::<f64>());
            vectorize!(isa, simd => {
                network.forward(simd, matrix, rows, &mut panel.stages);
                panel.take_slopes(network, loss, rows);
                panel.back_to_centres(simd, network);
                if is_for_metric {
                    panel.back_to_rows(simd, network);
                }
            });
        });

        let (out, panels) = (shape.split_mut(&mut self.values), &self.panels[..]);
        let tasks = (
            out.centres.par_chunks_mut(BLOCK * shape.columns),
            out.log_widths.par_chunks_mut(BLOCK),
            out.coefficients.par_chunks_mut(BLOCK * shape.outputs),
        );
        let tasks = tasks.into_par_iter().enumerate().with_min_len(least_tasks(BLOCK * rows.len()));
        tasks.for_each(|(block, out)| {
            vectorize!(isa, simd => by_centres(simd, network, panels, block * BLOCK, out));
        });
        for (output, out) in out.intercepts.iter_mut().enumerate() {
            *out = T::of(panels.iter().map(|panel| panel.by_intercepts[output]).sum());
        }
        if is_for_metric {
            let tasks = out.mixing.par_chunks_mut(BLOCK * shape.columns).enumerate();
            tasks.with_min_len(least_tasks(BLOCK * rows.len())).for_each(|(block, out)| {
                vectorize!(isa, simd => by_mixing(simd, network, panels, block * BLOCK, out));
            });
            vectorize!(isa, _simd => by_log_scales(network, panels, out.centres, out.log_scales));
        }
        &self.values
    }
}

impl<T: Real> Backward<T> {
    #[inline(always)]
    fn take_slopes(&mut self, network: &Network<T>, loss: Loss, rows: &[u32]) {
        let mut slopes = vec![0.0; network.shape.outputs];
        self.by_intercepts.fill(0.0);
        for (lane, &row) in rows.iter().enumerate() {
            network.read(&self.stages, lane, &mut slopes);
            loss.at(row as usize, &mut slopes);
            let strips = self.stages.outputs.chunks_exact_mut(rows.len());
            for ((strip, sum), &slope) in strips.zip(&mut self.by_intercepts).zip(&slopes) {
                (strip[lane], *sum) = (T::of(slope), *sum + slope);
            }
        }
    }

    /// Fills `h` and the spare strips.
    #[inline(always)]
    fn back_to_centres<S: Simd>(&mut self, simd: S, network: &Network<T>) {
        let (Stages { mapped, kernel, outputs, .. }, h) = (&mut self.stages, &mut self.h[..]);
        let (shape, width) = (network.shape, VECTORS * lanes::<T, S>(simd));
        let betas = Streamed::rows(shape.split(&network.parameters).coefficients, shape.outputs);
        products(
            simd,
            betas,
            outputs,
            #[inline(always)]
            |centre, mut sums| {
                let (values, s) =
                    (load_strip(simd, &kernel[centre * width..]), network.widths[centre]);
                unroll!(v in 0..VECTORS => { sums[v] *= values[v] * splat(simd, s); });
                store_strip(simd, sums, &mut h[centre * width..]);
            },
        );

        let (z, spare) = mapped.split_at_mut(shape.columns * width);
        let mut norms = [splat(simd, T::ZERO); VECTORS];
        for strip in z.chunks_exact(width) {
            let values = load_strip(simd, strip);
            unroll!(v in 0..VECTORS => { norms[v] = values[v].mul_add(values[v], norms[v]); });
        }
        store_strip(simd, norms, spare);
        spare[width..].fill(T::of(1.0));
    }

    /// Fills `by_z` and `by_log_scales`.
    #[inline(always)]
    fn back_to_rows<S: Simd>(&mut self, simd: S, network: &Network<T>) {
        let Self { stages, h, by_z, by_log_scales, .. } = self;
        let width = VECTORS * lanes::<T, S>(simd);
        let mut totals = [splat(simd, T::ZERO); VECTORS];
        for strip in h.chunks_exact(width) {
            let values = load_strip(simd, strip);
            unroll!(v in 0..VECTORS => { totals[v] += values[v]; });
        }
        let centres = Streamed::columns(&network.centres, network.shape.columns);
        products(
            simd,
            centres,
            h,
            #[inline(always)]
            |column, mut sums| {
                let z = load_strip(simd, &stages.mapped[column * width..]);
                let mut along = splat(simd, T::ZERO);
                unroll!(v in 0..VECTORS => {
                    sums[v] = (sums[v] - totals[v] * z[v]) * splat(simd, T::of(2.0));
                    along = sums[v].mul_add(z[v], along);
                });
                store_strip(simd, sums, &mut by_z[column * width..]);
                by_log_scales[column] = along.reduce_sum();
            },
        );
    }
}

/// The gradient by c, log s and β, for the centres from `first` on.
#[inline(always)]
fn by_centres<T: Real, S: Simd>(
    simd: S,
    network: &Network<T>,
    panels: &[Backward<T>],
    first: usize,
    (by_centres, by_log_widths, by_coefficients): (&mut [T], &mut [T], &mut [T]),
) {
    let (columns, count) = (network.shape.columns, by_log_widths.len());
    let width = VECTORS * lanes::<T, S>(simd);
    let own = || first * width..(first + count) * width;
    let pairs: Vec<_> =
        panels.iter().map(|each| (&each.stages.kernel[own()], &each.stages.outputs[..])).collect();
    sums_over_lanes(simd, &pairs, by_coefficients);

    let pairs: Vec<_> =
        panels.iter().map(|each| (&each.h[own()], &each.stages.mapped[..])).collect();
    let mut sums = vec![T::ZERO; count * (columns + 2)];
    sums_over_lanes(simd, &pairs, &mut sums);
    let centres = network.centres[first * columns..].chunks_exact(columns);
    let outs = by_centres.chunks_exact_mut(columns).zip(by_log_widths);
    for ((sums, centre), (out, by_log_width)) in
        sums.chunks_exact_mut(columns + 2).zip(centres).zip(outs)
    {
        let (norms, total) = (sums[columns], sums[columns + 1]);
        for (((out, sum), &c), &a) in
            out.iter_mut().zip(&mut *sums).zip(centre).zip(&network.scales)
        {
            let towards = *sum - total * c;
            (*out, *sum) = (T::of(2.0) * a * towards, c * (*sum + towards));
        }
        *by_log_width = sums[..columns].iter().fold(-norms, |total, &term| total + term);
    }
}

/// The gradient by the rows of M from `first` on.
#[inline(always)]
fn by_mixing<T: Real, S: Simd>(
    simd: S,
    network: &Network<T>,
    panels: &[Backward<T>],
    first: usize,
    out: &mut [T],
) {
    let (columns, width) = (network.shape.columns, VECTORS * lanes::<T, S>(simd));
    let own = || first * width..(first + out.len() / columns) * width;
    let pairs: Vec<_> =
        panels.iter().map(|each| (&each.by_z[own()], &each.stages.standard[..])).collect();
    sums_over_lanes(simd, &pairs, out);
    for (row, &scale) in out.chunks_exact_mut(columns).zip(&network.scales[first..]) {
        for value in row {
            *value *= scale;
        }
    }
}

/// A scale moves the rows and the centres alike.
#[inline(always)]
fn by_log_scales<T: Real>(
    network: &Network<T>,
    panels: &[Backward<T>],
    by_centres: &[T],
    out: &mut [T],
) {
    for (column, out) in out.iter_mut().enumerate() {
        *out = panels.iter().fold(T::ZERO, |sum, panel| sum + panel.by_log_scales[column]);
    }
    let centres = network.shape.split(&network.parameters).centres;
    for (centre, slopes) in centres.chunks_exact(out.len()).zip(by_centres.chunks_exact(out.len()))
    {
        for ((out, &value), &slope) in out.iter_mut().zip(centre).zip(slopes) {
            *out += value * slope;
        }
    }
}
