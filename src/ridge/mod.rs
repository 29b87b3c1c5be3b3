//! The parts of kernel ridge regression, which solves (K + N) β = y for a diagonal noise N.
//!
//! The conjugate gradients are Python's. Here are the products with K, which is never formed, and
//! the preconditioner.

mod gram;
mod preconditioner;
mod vecchia;

pub use gram::{Gram, kernel_matrix};
pub use preconditioner::Preconditioner;
