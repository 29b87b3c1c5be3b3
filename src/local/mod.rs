//! Local models: one tree of granules, with an SVM or a ridge in each leaf.

mod balance;
mod divide;
mod leaves;
pub mod ridge;
mod router;
pub mod svm;
mod walls;

pub use balance::balance;
pub use divide::{Granule, HaloSize, OwnedGranule, divide};
pub use leaves::Leaves;
pub use router::{Router, Tree};
