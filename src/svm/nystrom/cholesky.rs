//! A blocked Cholesky factorisation that is parallel, can be cancelled, and gives the same bits on
//! any number of threads, which LAPACK's does not.
//!
//! It is the right-looking form: Golub and Van Loan, "Matrix Computations", section 4.2.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis, s};
use rayon::prelude::*;

use crate::error::ensure;
use crate::matrix::Row;
use crate::{Control, Result};

/// Columns that are eliminated together, and rows for each task.
const BLOCK: usize = 64;
/// No pivot falls below this share of its diagonal entry, so equal centres do no harm.
const LEAST_PIVOT: f64 = 1e-11;

/// The factor L of a positive semi-definite matrix A ≈ L·Lᵀ.
#[derive(Debug)]
pub struct Cholesky(Array2<f64>);

/// Adds `scale` · `factor` · `factor`ᵀ to the lower triangle of `matrix`.
pub(super) fn add_outer(
    mut matrix: ArrayViewMut2<f64>,
    scale: f64,
    factor: ArrayView2<f64>,
    control: &Control,
) -> Result<()> {
    let blocks: Vec<_> = matrix.axis_chunks_iter_mut(Axis(0), BLOCK).enumerate().collect();
    blocks.into_par_iter().with_max_len(1).try_for_each(|(index, mut block)| {
        control.check()?;
        let (start, end) = (index * BLOCK, index * BLOCK + block.nrows());
        let (own, earlier) = (factor.slice(s![start..end, ..]), factor.slice(s![..end, ..]));
        general_mat_mul(scale, &own, &earlier.t(), 1.0, &mut block.slice_mut(s![.., ..end]));
        Ok(())
    })
}

impl Cholesky {
    /// Factors the row-major matrix whose lower triangle is given.
    pub fn new(mut matrix: Array2<f64>, control: &Control) -> Result<Self> {
        ensure!(
            matrix.is_square() && matrix.is_standard_layout(),
            "the matrix must be square and row-major"
        );
        ensure!(
            matrix.diag().iter().all(|entry| entry.is_finite()),
            "the data contains large values and needs to be scaled"
        );
        let size = matrix.nrows();
        let floors = matrix.diag().mapv(|entry| (LEAST_PIVOT * entry).max(f64::MIN_POSITIVE));
        matrix.diag_mut().scaled_add(1.0, &floors);
        for start in (0..size).step_by(BLOCK) {
            let width = BLOCK.min(size - start);
            let mut panel: Vec<f64> =
                matrix.slice(s![start.., start..start + width]).iter().copied().collect();
            let (corner, below) = panel.split_at_mut(width * width);
            for row in 0..width {
                let (done, own) = corner.split_at_mut(row * width);
                substitute(done, width, &mut own[..row]);
                own[row] = (own[row] - Row::Double(&own[..row]).dot(&own[..row]))
                    .max(floors[start + row])
                    .sqrt();
            }
            below
                .par_chunks_mut(width)
                .with_min_len(BLOCK)
                .for_each(|row| substitute(corner, width, row));
            let panel = Array2::from_shape_fn((size - start, width), |(row, column)| {
                panel[row * width + column]
            });
            matrix.slice_mut(s![start.., start..start + width]).assign(&panel);
            add_outer(
                matrix.slice_mut(s![start + width.., start + width..]),
                -1.0,
                panel.slice(s![width.., ..]),
                control,
            )?;
        }
        Ok(Self(matrix))
    }

    /// Replaces each of `vectors`, which lie one after another, with A⁻¹ times it.
    pub fn solve(&self, vectors: &mut [f64]) -> Result<()> {
        let (size, factor) = (self.0.nrows(), self.0.as_slice().unwrap_or_default());
        ensure!(
            size > 0 && vectors.len().is_multiple_of(size),
            "the vectors do not fit the matrix"
        );
        vectors.par_chunks_mut(size).for_each(|vector| {
            substitute(factor, size, vector);
            for (row, entries) in factor.chunks_exact(size).enumerate().rev() {
                vector[row] /= entries[row];
                let value = vector[row];
                for (earlier, entry) in vector[..row].iter_mut().zip(entries) {
                    *earlier -= value * entry;
                }
            }
        });
        Ok(())
    }
}

/// Replaces `vector` with L⁻¹ · `vector`, where L has a row every `stride` values of `factor`.
fn substitute(factor: &[f64], stride: usize, vector: &mut [f64]) {
    for row in 0..vector.len() {
        let entries = &factor[row * stride..];
        vector[row] =
            (vector[row] - Row::Double(&entries[..row]).dot(&vector[..row])) / entries[row];
    }
}
