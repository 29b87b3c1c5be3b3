//! Clustering: affinity propagation to find granules, and k-means to split them.

pub mod affinity;
pub mod kmeans;
mod space;

pub use space::Space;
