//! Clustering: affinity propagation to find granules, and k-means to split them.

pub mod affinity;
mod assign;
pub mod kmeans;
mod split;

pub use assign::assign;
pub use split::{Parts, split};
