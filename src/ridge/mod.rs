//! The parts of kernel ridge regression, which solves (K + N) β = y for a diagonal noise N.
//!
//! The conjugate gradients are Python's. Here are the products with K, which is never formed, and
//! the preconditioner. A [`Block`] solves for a granule's few rows directly.

mod block;
mod gradient;
mod gram;
mod preconditioner;
mod triangle;
mod vecchia;

pub use block::{Block, Problem, Scorer, Solution};
pub use gradient::{Slopes, leave_one_out_gradient};
pub use gram::{Gram, kernel_matrix};
pub use preconditioner::Preconditioner;
