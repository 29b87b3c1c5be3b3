//! What is asked of the exact solver.

use ndarray::ArrayView2;

use super::run::Settings;
use crate::Task;
use crate::matrix::Matrix;
use crate::pairwise::Kernel;

/// Rows, and what to learn of them.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// The rows, or their kernel values if there is no `kernel`.
    pub matrix: Matrix<'a>,
    /// The kernel.
    pub kernel: Option<Kernel>,
    /// The task.
    pub task: Task<'a>,
    /// Each row's C times its weight.
    pub bounds: &'a [f64],
    /// How far to solve.
    pub settings: Settings,
}

/// Signed multipliers in LIBSVM's layout. In a pair of classes the first is the positive one.
#[derive(Clone, Copy, Debug)]
pub struct Multipliers<'a> {
    /// The rows that have any.
    pub support: &'a [u32],
    /// A column for each of those rows, and a row for each other class.
    pub coefficients: ArrayView2<'a, f64>,
    /// Their decision values without the intercepts, if those are known for the same rows, labels
    /// and kernel: a row for each row, and a column for each other class. NaN is unknown.
    pub sums: Option<ArrayView2<'a, f64>>,
}
