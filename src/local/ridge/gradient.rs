//! The gradient of the leave-one-out squared error of small blocks of rows, to learn a metric by.
//!
//! Rows are left out a cluster g at a time. With P and β as in [`crate::linalg::kriging`], its errors
//! are r = (P_gg)⁻¹ β_g. For L = Σ wᵢ rᵢ², and u = (P_gg)⁻¹ (w r)_g,
//!
//! ∂L/∂(K + N) = P·D·P − vβᵀ − βvᵀ, where v = P·u, and D has a block urᵀ + ruᵀ for each cluster.
//!
//! For clusters of one row, see Sundararajan and Keerthi, "Predictive approaches for choosing
//! hyperparameters in Gaussian processes", Neural Computation 13(5), 2001.

use std::ops::Range;

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use super::block::{Block, Problem, are_constant};
use crate::error::ensure;
use crate::linalg::cholesky::solve_definite;
use crate::pairwise::Kernel;
use crate::simd::{Isa, Real};
use crate::{Control, Result};

/// The exponential kernel has a cusp at 0. Rows that are nearer than this count as equal.
const LEAST_DISTANCE: f32 = 1e-4;

/// A loss, and its gradient.
#[derive(Debug)]
pub struct LeaveOneOutGradient {
    /// Summed over all rows and outputs.
    pub loss: f64,
    /// By each value of each row.
    pub rows: Array2<f32>,
    /// By the logarithm of a factor on all noise.
    pub log_noise: f64,
}

/// The rows of `problem` are blocks of `size`, one after another. Each row's error has its weight.
/// Adjacent rows with the same number in `clusters` are left out together.
pub fn leave_one_out_gradient(
    isa: Isa,
    problem: Problem,
    weights: &[f32],
    clusters: &[u32],
    size: usize,
    control: &Control,
) -> Result<LeaveOneOutGradient> {
    problem.check([].iter())?;
    let count = problem.rows.nrows();
    ensure!(
        size > 1 && count.is_multiple_of(size) && weights.len() == count && clusters.len() == count,
        "the blocks do not fit the rows"
    );
    let mut rows = Array2::zeros(problem.rows.dim());
    let blocks: Vec<_> = rows.axis_chunks_iter_mut(Axis(0), size).enumerate().collect();
    let one = |(index, out): (usize, ArrayViewMut2<f32>)| {
        let chosen: Vec<u32> = (index * size..).take(size).map(|row| row as u32).collect();
        let weights = Array1::from(weights[index * size..][..size].to_vec());
        let clusters = runs(&clusters[index * size..][..size]);
        of_block(&mut Block::new(isa, problem, size)?, &chosen, &weights, &clusters, out, control)
    };
    let sums: Vec<(f64, f64)> = blocks.into_par_iter().map(one).collect::<Result<_>>()?;
    let (loss, log_noise) = sums.iter().fold((0.0, 0.0), |a, b| (a.0 + b.0, a.1 + b.1));
    Ok(LeaveOneOutGradient { loss, rows, log_noise })
}

/// Writes the gradient by the rows into `out`, and returns the loss and its slope by the noise.
fn of_block(
    block: &mut Block,
    chosen: &[u32],
    weights: &Array1<f32>,
    clusters: &[Range<usize>],
    mut out: ArrayViewMut2<f32>,
    control: &Control,
) -> Result<(f64, f64)> {
    let (problem, size, first) = (block.problem, chosen.len(), chosen[0] as usize);
    let (_, targets) = problem.targets(chosen);
    if are_constant(&targets) || clusters.len() < 2 {
        return Ok((0.0, 0.0));
    }
    let mut kernel = Array2::zeros((size, size));
    block.factor(chosen, Some(&mut kernel), control)?;
    let ((betas, _), p) = (block.kriging.solve(targets), block.kriging.precision(control)?);

    let errors = by_cluster(&p, clusters, betas.clone(), control)?;
    let weighted = by_cluster(&p, clusters, &errors * weights, control)?;
    let mut d_p = Array2::zeros((size, size));
    for cluster in clusters {
        for (row, other) in
            cluster.clone().flat_map(|row| cluster.clone().map(move |other| (row, other)))
        {
            let d = weighted.column(row).dot(&errors.column(other))
                + errors.column(row).dot(&weighted.column(other));
            d_p.row_mut(row).scaled_add(d, &p.row(other));
        }
    }
    let (v, mut by_kernel) = (weighted.dot(&p), p.dot(&d_p));
    general_mat_mul(-1.0, &v.t(), &betas, 1.0, &mut by_kernel);
    general_mat_mul(-1.0, &betas.t(), &v, 1.0, &mut by_kernel);
    let noise = by_kernel.diag().into_iter().zip(&problem.noise[first..]);
    let by_noise = noise.map(|(slope, noise)| f64::from(slope * noise)).sum();

    // Differences do not depend on the origin, and near it less is lost to rounding.
    let own = problem.rows.slice(s![first..first + size, ..]);
    let own = &own - &own.row(0);
    by_differences(problem.kernel, &kernel, &mut by_kernel);
    out.assign(&(&own * &by_kernel.sum_axis(Axis(1)).insert_axis(Axis(1))));
    general_mat_mul(-1.0, &by_kernel, &own, 1.0, &mut out);
    Ok((f64::from((&errors * &errors * weights).sum()), by_noise))
}

/// The stretches of equal `labels`.
fn runs(labels: &[u32]) -> Vec<Range<usize>> {
    let lengths = labels.chunk_by(PartialEq::eq).map(<[u32]>::len);
    lengths.scan(0, |end, len| Some(std::mem::replace(end, *end + len)..*end)).collect()
}

/// (P_gg)⁻¹ times each cluster's part of each row of `vectors`, or 0 where rounding hides that.
fn by_cluster(
    p: &Array2<f32>,
    clusters: &[Range<usize>],
    mut vectors: Array2<f32>,
    control: &Control,
) -> Result<Array2<f32>> {
    for cluster in clusters {
        let mut part = vectors.slice_mut(s![.., cluster.clone()]);
        if cluster.len() == 1 {
            part /= p[(cluster.start, cluster.start)];
            continue;
        }
        let mut matrix = p.slice(s![cluster.clone(), cluster.clone()]).mapv(f64::from);
        let mut solved: Vec<f64> = part.iter().map(|&value| value.into()).collect();
        if !solve_definite(matrix.view_mut(), &mut solved, control)? {
            solved.fill(0.0);
        }
        part.iter_mut().zip(solved).for_each(|(out, value)| *out = value as f32);
    }
    Ok(vectors)
}

/// Turns the `slopes` by each kernel value into the factors on xᵢ − xⱼ in the gradient by xᵢ.
/// `values` has the kernel's above the diagonal.
fn by_differences(kernel: Kernel, values: &Array2<f32>, slopes: &mut Array2<f32>) {
    let factor = |value: f32| match kernel {
        Kernel::Rbf { gamma } => -4.0 * gamma as f32 * value,
        Kernel::Exponential { gamma } if value < 1.0 - LEAST_DISTANCE => {
            2.0 * (gamma * gamma) as f32 * value / value.ln()
        }
        _ => 0.0,
    };
    for row in 0..values.nrows() {
        slopes[(row, row)] = 0.0;
        for column in row + 1..values.nrows() {
            let slope = (slopes[(row, column)] * factor(values[(row, column)])).flushed();
            (slopes[(row, column)], slopes[(column, row)]) = (slope, slope);
        }
    }
}
