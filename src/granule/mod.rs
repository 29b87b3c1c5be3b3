//! Granules of rows: splitting many at once, and an exact SVM in each leaf of a tree of them.

mod balance;
mod divide;
mod leaves;
mod local;
mod split;
mod walls;

pub use balance::balance;
pub use divide::{Granule, HaloSize, OwnedGranule, divide};
pub use leaves::{Leaves, Trained, train_leaves};
pub use local::{LocalExpansion, Tree};
pub use split::{Parts, split};
