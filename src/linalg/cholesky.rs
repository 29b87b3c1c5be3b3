//! A blocked Cholesky factorisation that is parallel, can be cancelled, and gives the same bits on
//! any number of threads, which LAPACK's does not.
//!
//! It is the right-looking form: Golub and Van Loan, "Matrix Computations", section 4.2.

use ndarray::linalg::general_mat_mul;
use ndarray::{Array1, Array2, ArrayView2, ArrayViewMut2, Axis, LinalgScalar, s};
use rayon::prelude::*;

use crate::error::ensure;
use crate::matrix::Row;
use crate::simd::Real;
use crate::{Control, Result};

/// Columns that are eliminated together, and rows for each task.
const BLOCK: usize = 64;
/// Columns that a [`Whitener`] finds together.
const WHITENED: usize = 128;
/// No pivot falls below this share of its diagonal entry, so equal centres do no harm.
const LEAST_PIVOT: f64 = 1e-11;

/// The factor L of a positive semi-definite matrix A ≈ L·Lᵀ.
#[derive(Debug)]
pub struct Cholesky(Array2<f64>);

/// Adds `scale` · `factor` · `factor`ᵀ to the lower triangle of `matrix`.
pub(crate) fn add_outer<T: LinalgScalar + Send + Sync>(
    mut matrix: ArrayViewMut2<T>,
    scale: T,
    factor: ArrayView2<T>,
    control: &Control,
) -> Result<()> {
    let blocks: Vec<_> = matrix.axis_chunks_iter_mut(Axis(0), BLOCK).enumerate().collect();
    blocks.into_par_iter().with_max_len(1).try_for_each(|(index, mut block)| {
        control.check()?;
        let (start, end) = (index * BLOCK, index * BLOCK + block.nrows());
        let (own, earlier) = (factor.slice(s![start..end, ..]), factor.slice(s![..end, ..]));
        general_mat_mul(scale, &own, &earlier.t(), T::one(), &mut block.slice_mut(s![.., ..end]));
        Ok(())
    })
}

impl Cholesky {
    /// Factors the row-major matrix whose lower triangle is given.
    pub fn new(mut matrix: Array2<f64>, control: &Control) -> Result<Self> {
        let floors = floors(matrix.view(), LEAST_PIVOT)?;
        matrix.diag_mut().scaled_add(1.0, &floors);
        factor(matrix.view_mut(), &floors, control)?;
        Ok(Self(matrix))
    }

    /// Replaces each of `vectors`, which lie one after another, with A⁻¹ times it.
    pub fn solve(&self, vectors: &mut [f64]) -> Result<()> {
        solve(self.0.view(), vectors)
    }

    /// Prepares for multiplying many rows by L⁻ᵀ.
    pub(crate) fn whitener<T: Real>(&self) -> Whitener<T> {
        let (size, factor) = (self.0.nrows(), self.0.as_slice().unwrap_or_default());
        let step = |start: usize| {
            let end = (start + WHITENED).min(size);
            let mut inverse = Array2::eye(end - start);
            for mut column in inverse.outer_iter_mut() {
                let corner = &factor[start * (size + 1)..];
                substitute(corner, size, column.as_slice_mut().unwrap_or_default());
            }
            let mut step = -self.0.slice(s![start..end, ..end]).to_owned();
            step.slice_mut(s![.., start..]).assign(&Array2::eye(end - start));
            inverse.t().dot(&step).mapv(|value| T::of(value).flushed())
        };
        Whitener((0..size).into_par_iter().step_by(WHITENED).map(step).collect())
    }
}

/// Forward substitution by blocks. Each is one product of the columns found so far and its own.
pub(crate) struct Whitener<T>(Vec<Array2<T>>);

impl<T: Real + LinalgScalar> Whitener<T> {
    /// Replaces each of `rows` with L⁻¹ times it.
    pub fn apply(&self, mut rows: ArrayViewMut2<T>) {
        rows.mapv_inplace(T::flushed);
        for step in &self.0 {
            let (width, end) = step.dim();
            let found = rows.slice(s![.., ..end]).dot(&step.t());
            rows.slice_mut(s![.., end - width..end])
                .zip_mut_with(&found, |out, value| *out = value.flushed());
        }
    }
}

/// Replaces each of `vectors` with A⁻¹ times it, where `matrix` has A's lower triangle, and is lost.
///
/// Returns false, and leaves `vectors`, unless A is positive definite by more than its rounding.
pub fn solve_definite(
    mut matrix: ArrayViewMut2<f64>,
    vectors: &mut [f64],
    control: &Control,
) -> Result<bool> {
    let floors = floors(matrix.view(), 4.0 * matrix.nrows() as f64 * f64::EPSILON)?;
    let is_definite = factor(matrix.view_mut(), &floors, control)?;
    if is_definite {
        solve(matrix.view(), vectors)?;
    }
    Ok(is_definite)
}

/// Writes the last row of L⁻¹ for a small `matrix` of that row's size, and loses the matrix.
pub(crate) fn last_inverse_row(matrix: &mut [f64], row: &mut [f64]) {
    let size = row.len();
    for (floor, entry) in row.iter_mut().zip(matrix.iter().step_by(size + 1)) {
        *floor = (LEAST_PIVOT * entry).max(f64::MIN_POSITIVE);
    }
    factor_corner(matrix, row);
    row.fill(0.0);
    row[size - 1] = 1.0;
    substitute_back(matrix, row);
}

/// The least pivots: a `share` of the diagonal.
fn floors(matrix: ArrayView2<f64>, share: f64) -> Result<Array1<f64>> {
    ensure!(
        matrix.is_square() && matrix.is_standard_layout(),
        "the matrix must be square and row-major"
    );
    ensure!(
        matrix.diag().iter().all(|entry| entry.is_finite()),
        "the data contains large values and needs to be scaled"
    );
    Ok(matrix.diag().mapv(|entry| (share * entry).max(f64::MIN_POSITIVE)))
}

/// Writes L over the lower triangle. Returns whether every pivot was above its floor.
fn factor(mut matrix: ArrayViewMut2<f64>, floors: &Array1<f64>, control: &Control) -> Result<bool> {
    let (size, floors, mut is_definite) =
        (matrix.nrows(), floors.as_slice().unwrap_or_default(), true);
    for start in (0..size).step_by(BLOCK) {
        let width = BLOCK.min(size - start);
        let mut panel =
            matrix.slice(s![start.., start..start + width]).as_standard_layout().into_owned();
        let (corner, below) = panel.as_slice_mut().unwrap_or_default().split_at_mut(width * width);
        is_definite &= factor_corner(corner, &floors[start..][..width]);
        below.par_chunks_mut(width).with_min_len(BLOCK).for_each(|row| {
            substitute(corner, width, row);
            for value in row {
                *value = value.flushed();
            }
        });
        matrix.slice_mut(s![start.., start..start + width]).assign(&panel);
        let rest = matrix.slice_mut(s![start + width.., start + width..]);
        add_outer(rest, -1.0, panel.slice(s![width.., ..]), control)?;
    }
    Ok(is_definite)
}

/// The same without blocks.
fn factor_corner(corner: &mut [f64], floors: &[f64]) -> bool {
    let (width, mut is_definite) = (floors.len(), true);
    for (row, &floor) in floors.iter().enumerate() {
        let (done, own) = corner.split_at_mut(row * width);
        substitute(done, width, &mut own[..row]);
        let pivot = own[row] - Row::Double(&own[..row]).dot(&own[..row]);
        is_definite &= pivot > floor;
        own[row] = pivot.max(floor).sqrt();
    }
    is_definite
}

fn solve(factor: ArrayView2<f64>, vectors: &mut [f64]) -> Result<()> {
    let (size, factor) = (factor.nrows(), factor.to_slice().unwrap_or_default());
    ensure!(size > 0 && vectors.len().is_multiple_of(size), "the vectors do not fit the matrix");
    vectors.par_chunks_mut(size).for_each(|vector| {
        substitute(factor, size, vector);
        substitute_back(factor, vector);
    });
    Ok(())
}

/// Replaces `vector` with L⁻ᵀ · `vector`.
fn substitute_back(factor: &[f64], vector: &mut [f64]) {
    for (row, entries) in factor.chunks_exact(vector.len()).enumerate().rev() {
        vector[row] /= entries[row];
        let value = vector[row];
        for (earlier, entry) in vector[..row].iter_mut().zip(entries) {
            *earlier -= value * entry;
        }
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
