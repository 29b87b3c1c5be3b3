//! Cholesky factorisations: a parallel one for large matrices, and a serial one for the many small.
//! `kriging` solves with the latter, and `square` holds such a small matrix whole.

pub mod cholesky;
pub(crate) mod kriging;
pub(crate) mod square;
pub(crate) mod triangle;
