//! A k-d tree with flat nodes and bucket leaves, built and searched in parallel.
//!
//! The search keeps the query's distance to a box as a sum over columns, and changes one term for
//! each step down (Arya and Mount, "Algorithms for fast vector quantization", 1993).

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::collector::{Nearest, Neighbor};
use crate::error::{ensure, filled};
use crate::matrix::Matrix;
use crate::pairwise::partition::{Cell, partition};
use crate::simd::{Isa, MAX_LANES, lanes, load, splat, vectorize};
use crate::{Control, Result};

/// A few vectors' worth: scanning a row costs far less than visiting a node.
const LEAF_SIZE: usize = 48;
/// Queries for each task.
const QUERIES: usize = 64;
/// A box's distance is a running sum, whose rounding must not hide a tie.
const BOX_SLACK: f64 = 1.0 - 1e-12;

/// An index over a copy of some rows.
#[derive(Debug)]
pub struct KdTree {
    width: usize,
    /// In depth-first order, so that a split's first half follows it.
    nodes: Vec<Node>,
    /// Leaf after leaf, and within a leaf column after column. A vector's worth of padding follows.
    values: Vec<f64>,
    ids: Vec<u32>,
}

#[derive(Clone, Copy, Debug)]
enum Node {
    Leaf { start: u32, len: u32, uniform: bool },
    Split { column: u32, gap: (f64, f64), second: u32 },
}

/// One query's state.
struct Search<'a> {
    query: &'a [f64],
    /// For each column, the squared distance from the query to the current box.
    offsets: &'a mut [f64],
    nearest: Nearest,
}

impl KdTree {
    /// Indexes some `rows` of `matrix`.
    pub fn build(matrix: Matrix, rows: &[u32], control: &Control) -> Result<Self> {
        let width = matrix.columns();
        let len = rows.len().saturating_mul(width);
        let mut values = filled(0.0, len.saturating_add(MAX_LANES))?;
        values
            .par_chunks_exact_mut(width)
            .zip(rows)
            .for_each(|(out, &row)| matrix.row(row).write(out));
        let mut ids: Vec<u32> = (0..rows.len() as u32).collect();
        let root = partition(&mut values[..len], &mut ids, width, LEAF_SIZE, control)?;
        let mut tree = Self { width, nodes: Vec::new(), values, ids };
        tree.flatten(&root, &mut 0, &mut Vec::new());
        Ok(tree)
    }

    /// Appends the nodes of `cell`, whose rows begin at `start`, and transposes its leaves.
    fn flatten(&mut self, cell: &Cell, start: &mut usize, scratch: &mut Vec<f64>) {
        match *cell {
            Cell::Leaf { len, uniform } => {
                self.nodes.push(Node::Leaf { start: *start as u32, len: len as u32, uniform });
                let leaf = &mut self.values[*start * self.width..][..len * self.width];
                leaf.clone_into(scratch);
                for (at, row) in scratch.chunks_exact(self.width).enumerate() {
                    for (column, &value) in row.iter().enumerate() {
                        leaf[column * len + at] = value;
                    }
                }
                *start += len;
            }
            Cell::Split { column, gap, ref halves } => {
                let (at, column) = (self.nodes.len(), column as u32);
                self.nodes.push(Node::Split { column, gap, second: 0 });
                self.flatten(&halves.0, start, scratch);
                self.nodes[at] = Node::Split { column, gap, second: self.nodes.len() as u32 };
                self.flatten(&halves.1, start, scratch);
            }
        }
    }

    /// The `k` nearest to each of some `rows` of `queries`, in turn.
    pub fn search(
        &self,
        queries: Matrix,
        rows: &[u32],
        k: usize,
        control: &Control,
    ) -> Result<Vec<Neighbor>> {
        ensure!(
            (1..=self.ids.len()).contains(&k),
            "k is {k}, but there are {} rows",
            self.ids.len()
        );
        ensure!(queries.columns() == self.width, "the queries and the data differ in width");
        let mut found = filled(Neighbor::NONE, rows.len().saturating_mul(k))?;
        let isa = Isa::current();
        found.par_chunks_mut(QUERIES * k).zip(rows.par_chunks(QUERIES)).try_for_each(
            |(found, rows)| {
                let (mut query, mut offsets) = (vec![0.0; self.width], vec![0.0; self.width]);
                for (out, &row) in found.chunks_exact_mut(k).zip(rows) {
                    control.check()?;
                    queries.row(row).write(&mut query);
                    let mut search =
                        Search { query: &query, offsets: &mut offsets, nearest: Nearest::new(k) };
                    self.descend(isa, 0, 0.0, &mut search);
                    search.nearest.finish(out);
                }
                Ok(())
            },
        )?;
        Ok(found)
    }

    /// Searches the box of `node`, which lies `distance` (squared) from the query.
    fn descend(&self, isa: Isa, node: usize, distance: f64, search: &mut Search) {
        match self.nodes[node] {
            Node::Leaf { start, len, uniform } => {
                vectorize!(isa, simd => self.scan(simd, start as usize, len as usize, uniform, search));
            }
            Node::Split { column, gap, second } => {
                let (column, second) = (column as usize, second as usize);
                let (past_first, before_second) =
                    (search.query[column] - gap.0, gap.1 - search.query[column]);
                let (near, far, offset) = if past_first <= before_second {
                    (node + 1, second, before_second)
                } else {
                    (second, node + 1, past_first)
                };
                self.descend(isa, near, distance, search);
                let outer = search.offsets[column];
                let distance = distance + (offset * offset - outer);
                // Overflow makes the distance NaN, and then the box is searched.
                if distance * BOX_SLACK > search.nearest.bound() {
                    return;
                }
                search.offsets[column] = offset * offset;
                self.descend(isa, far, distance, search);
                search.offsets[column] = outer;
            }
        }
    }

    #[inline(always)]
    fn scan<S: Simd>(&self, simd: S, start: usize, len: usize, uniform: bool, search: &mut Search) {
        let lanes = lanes::<f64, S>(simd);
        let leaf = &self.values[start * self.width..];
        for first in (0..len).step_by(lanes) {
            let mut sums = splat(simd, 0.0_f64);
            for (column, &value) in search.query.iter().enumerate() {
                let difference = load(simd, &leaf[column * len + first..]) - splat(simd, value);
                sums += difference * difference;
            }
            let present = (1 << lanes.min(len - first)) - 1;
            let mut close =
                sums.simd_le(splat(simd, search.nearest.bound())).to_bitmask() & present;
            let mut entered = false;
            while close != 0 {
                let lane = close.trailing_zeros() as usize;
                entered |= search.nearest.offer(Neighbor {
                    squared_distance: sums[lane],
                    index: self.ids[start + first + lane],
                });
                close &= close - 1;
            }
            // Equal rows are in order of index, so after a refusal all the rest would be refused.
            if uniform && !entered {
                return;
            }
        }
    }
}
