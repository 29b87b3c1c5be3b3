//! The gradient of the leave-one-out squared error of small blocks of rows, to learn a metric by.
//!
//! Rows are left out a cluster g at a time. With P and β as in [`crate::linalg::kriging`], its errors
//! are r = P(g, g)⁻¹ β(g). For L = Σ wᵢ rᵢ², and u = P(g, g)⁻¹ (w r)(g),
//!
//! ∂L/∂(K + N) = P·D·P − vβᵀ − βvᵀ, where v = P·u, and D has a block urᵀ + ruᵀ for each cluster.
//!
//! For clusters of one row, see Sundararajan and Keerthi, "Predictive approaches for choosing
//! hyperparameters in Gaussian processes", Neural Computation 13(5), 2001.

use std::f32::consts::LN_2;
use std::ops::Range;

use fearless_simd::prelude::*;
use ndarray::{Array2, ArrayView2, s};

use super::block::{are_constant, check_kernel, check_size};
use crate::error::ensure;
use crate::linalg::cholesky::solve_definite;
use crate::linalg::kriging::Kriging;
use crate::linalg::square::Square;
use crate::pairwise::Kernel;
use crate::pairwise::bare::{Streamed, distances, pack, products};
use crate::pairwise::strip::{VECTORS, store_strip};
use crate::simd::{Aligned, Isa, lanes, splat, unroll, vectorize};
use crate::{Control, Result};

/// The exponential kernel has a cusp at 0. Rows that are nearer than this count as equal.
const LEAST_DISTANCE: f32 = 1e-4;

/// A few rows that are near one another.
#[derive(Clone, Copy, Debug)]
pub struct Neighbourhood<'a> {
    /// A row for each row.
    pub rows: ArrayView2<'a, f32>,
    /// A row for each output.
    pub targets: &'a Array2<f32>,
    /// The diagonal of N.
    pub noise: &'a [f32],
    /// Of each row's error.
    pub weights: &'a [f32],
    /// Adjacent rows with the same number are left out together.
    pub clusters: &'a [u32],
}

/// A loss, and its gradient.
#[derive(Debug)]
pub struct LeaveOneOutGradient {
    /// Summed over all rows and outputs.
    pub loss: f64,
    /// By each value of each row, with a row for each column.
    pub columns: Array2<f32>,
    /// By the logarithm of a factor on all noise.
    pub log_noise: f64,
}

/// None if no row could tell anything of another.
pub fn leave_one_out_gradient(
    isa: Isa,
    kernel: Kernel,
    Neighbourhood { rows, targets, noise, weights, clusters }: Neighbourhood,
    control: &Control,
) -> Result<Option<LeaveOneOutGradient>> {
    check_kernel(kernel, rows)?;
    let lengths = [targets.ncols(), noise.len(), weights.len(), clusters.len()];
    ensure!(lengths == [rows.nrows(); 4], "the neighbourhood's parts do not fit its rows");
    let clusters = runs(clusters);
    if clusters.len() < 2 || are_constant(targets) {
        return Ok(None);
    }
    let points = Points::new(isa, kernel, rows)?;
    let (values, factors) = points.kernel_matrices()?;
    let mut kriging = Kriging::with_room(isa, rows.nrows())?;
    kriging.factor(noise.iter().copied(), control, |columns, panel| {
        let len = columns.end * values.width;
        panel[..len].copy_from_slice(&values.panel(columns.start)[..len]);
    })?;
    let ((betas, _), p) = (kriging.solve(targets.clone()), kriging.precision(control)?);

    let errors = by_cluster(&p, &clusters, betas.clone(), control)?;
    let weighted_errors = &errors * &ndarray::aview1(weights);
    let loss = f64::from((&errors * &weighted_errors).sum());
    let u = by_cluster(&p, &clusters, weighted_errors, control)?;
    let mut d_p = Square::zeros(isa, p.size)?;
    vectorize!(isa, _simd => for cluster in &clusters {
        for row in cluster.clone() {
            for other in cluster.clone() {
                let d = u.column(row).dot(&errors.column(other)) + errors.column(row).dot(&u.column(other));
                d_p.add_row(row, d, &p, other);
            }
        }
    });
    let mut slopes = p.transposed_times(&d_p, false)?;
    let v = times(isa, Streamed::rows(u.as_slice().unwrap_or_default(), p.size), &p);
    for (v, beta) in v.outer_iter().zip(betas.outer_iter()) {
        let (v, beta) = (v.to_vec(), beta.to_vec());
        slopes.subtract_outer(&v, &beta);
        slopes.subtract_outer(&beta, &v);
    }
    let log_noise =
        slopes.diagonal().zip(noise).map(|(slope, noise)| f64::from(slope * noise)).sum();
    Ok(Some(LeaveOneOutGradient { loss, columns: points.gradient(slopes, &factors), log_noise }))
}

/// The rows about the first, where less is lost to rounding, and scaled for the kernel.
struct Points {
    isa: Isa,
    kernel: Kernel,
    values: Array2<f32>,
}

impl Points {
    fn new(isa: Isa, kernel: Kernel, rows: ArrayView2<f32>) -> Result<Self> {
        let (mut values, scale) = (&rows - &rows.row(0), kernel.scale(1.0) as f32);
        values *= scale;
        check_size(values.as_slice().unwrap_or_default())?;
        Ok(Self { isa, kernel, values })
    }

    fn flat(&self) -> &[f32] {
        self.values.as_slice().unwrap_or_default()
    }

    /// K, and the factors on the points' differences in twice its derivative by a row.
    fn kernel_matrices(&self) -> Result<(Square, Square)> {
        let (size, columns) = self.values.dim();
        let (mut values, mut factors) =
            (Square::zeros(self.isa, size)?, Square::zeros(self.isa, size)?);
        let mut panel = Aligned::filled(0.0, columns * values.width)?;
        for ((some, values), (_, factors)) in values.panels_mut().zip(factors.panels_mut()) {
            pack(&self.flat()[some.start * columns..some.end * columns], columns, &mut panel);
            vectorize!(self.isa, simd => self.write_panel(simd, &panel, values, factors));
        }
        (0..size).for_each(|row| factors[(row, row)] = 0.0);
        Ok((values, factors))
    }

    /// The kernel is 2^−d or 2^−d², for the points' distance d.
    #[inline(always)]
    fn write_panel<S: Simd>(
        &self,
        simd: S,
        panel: &[f32],
        values: &mut [f32],
        factors: &mut [f32],
    ) {
        let (width, kernel) = (VECTORS * lanes::<f32, S>(simd), self.kernel);
        let slope = splat(simd, -2.0 * LN_2 * kernel.scale(1.0) as f32);
        let (least, zero) = (splat(simd, LEAST_DISTANCE / LN_2), splat(simd, 0.0_f32));
        distances(
            simd,
            Streamed::rows(self.flat(), self.values.ncols()),
            panel,
            #[inline(always)]
            |row, negated_squares| {
                let [mut strip] = kernel.finish::<f32, S, 1>(simd, [negated_squares]);
                store_strip(simd, strip, &mut values[row * width..]);
                unroll!(v in 0..VECTORS => {
                    strip[v] = if matches!(kernel, Kernel::Rbf { .. }) {
                        (slope + slope) * strip[v]
                    } else {
                        let distance = (-negated_squares[v]).sqrt();
                        distance.simd_gt(least).select(slope * strip[v] / distance, zero)
                    };
                });
                store_strip(simd, strip, &mut factors[row * width..]);
            },
        );
    }

    /// By each column of the rows, from the `slopes` by each kernel value.
    fn gradient(&self, mut slopes: Square, factors: &Square) -> Array2<f32> {
        let sums = slopes.multiply_entries(factors);
        let mut gradient =
            times(self.isa, Streamed::columns(self.flat(), self.values.ncols()), &slopes);
        for (mut out, column) in gradient.outer_iter_mut().zip(self.values.columns()) {
            ndarray::azip!((out in &mut out, value in column, sum in &sums[..]) *out = value * sum - *out);
        }
        gradient
    }
}

/// Each of `vectors` times the `matrix`.
fn times(isa: Isa, vectors: Streamed<f32>, matrix: &Square) -> Array2<f32> {
    let padded = matrix.size.next_multiple_of(matrix.width);
    let mut found = Array2::zeros((vectors.len(), padded));
    let flat = found.as_slice_mut().unwrap_or_default();
    for (columns, panel) in matrix.panels() {
        vectorize!(isa, simd => products(
            simd,
            vectors,
            panel,
            #[inline(always)]
            |row, strip| store_strip(simd, strip, &mut flat[row * padded + columns.start..]),
        ));
    }
    found.slice_move(s![.., ..matrix.size])
}

/// The stretches of equal `labels`.
fn runs(labels: &[u32]) -> Vec<Range<usize>> {
    let lengths = labels.chunk_by(PartialEq::eq).map(<[u32]>::len);
    lengths.scan(0, |end, len| Some(std::mem::replace(end, *end + len)..*end)).collect()
}

/// P(g, g)⁻¹ times each cluster's part of each row of `vectors`, or 0 where rounding hides that.
fn by_cluster(
    p: &Square,
    clusters: &[Range<usize>],
    mut vectors: Array2<f32>,
    control: &Control,
) -> Result<Array2<f32>> {
    for cluster in clusters {
        if cluster.len() == 1 {
            let entry = p[(cluster.start, cluster.start)];
            vectors.column_mut(cluster.start).iter_mut().for_each(|value| *value /= entry);
            continue;
        }
        let mut part = vectors.slice_mut(s![.., cluster.clone()]);
        let entry = |(row, column)| f64::from(p[(cluster.start + row, cluster.start + column)]);
        let mut matrix = Array2::from_shape_fn((cluster.len(), cluster.len()), entry);
        let mut solved: Vec<f64> = part.iter().map(|&value| value.into()).collect();
        if !solve_definite(matrix.view_mut(), &mut solved, control)? {
            solved.fill(0.0);
        }
        part.iter_mut().zip(solved).for_each(|(out, value)| *out = value as f32);
    }
    Ok(vectors)
}
