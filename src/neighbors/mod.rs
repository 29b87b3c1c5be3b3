//! Exact Euclidean neighbour search, and the graph that affinity propagation runs on.

mod brute;
mod collector;
mod kd_tree;

pub use brute::brute_force;
pub use collector::Neighbor;
pub use kd_tree::KdTree;

use crate::matrix::Matrix;
use crate::{Control, Result};

/// A tree prunes well only with many more rows than 2^columns. This is that margin, in bits.
const TREE_MARGIN: u32 = 4;

/// For each of `rows`, the `k` nearest among them, itself included, as places in `rows`.
///
/// The result has `k` neighbours for each row in turn, ordered by (distance, place).
pub fn nearest_within(
    matrix: Matrix,
    rows: &[u32],
    k: usize,
    control: &Control,
) -> Result<Vec<Neighbor>> {
    if matrix.columns() + TREE_MARGIN as usize <= rows.len().max(1).ilog2() as usize {
        KdTree::build(matrix, rows, control)?.search(matrix, rows, k, control)
    } else {
        brute_force((matrix, rows), (matrix, rows), k, control)
    }
}
