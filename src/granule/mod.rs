//! Granules of rows: splitting many at once, and a model in each leaf of a tree of them.

mod balance;
mod divide;
mod leaves;
mod local;
mod ridge;
mod router;
mod split;
mod walls;

pub use balance::balance;
pub use divide::{Granule, HaloSize, OwnedGranule, divide};
pub use leaves::{Leaves, Trained, train_leaves};
pub use local::LocalExpansion;
pub use ridge::{LocalRidge, RidgeLeaves, fit_ridges};
pub use router::{Router, Tree};
pub use split::{Parts, split};
