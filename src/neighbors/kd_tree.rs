//! A k-d tree with flat nodes and bucket leaves.
//!
//! The search keeps the query's distance to a box as a sum over columns, and changes one term for
//! each step down (Arya and Mount, "Algorithms for fast vector quantization", 1993).

use std::ops::Range;

use rayon::prelude::*;

use super::block::{Block, Probe};
use super::metric::Proxy;
use crate::matrix::Matrix;
use crate::memory::filled;
use crate::pairwise::partition::{Cell, partition};
use crate::simd::Isa;
use crate::{Control, Result};

/// Scanning a row costs far less than visiting a node, and wider rows leave less to prune.
const LEAF_SIZE: usize = 32;
const LEAF_ROWS_PER_COLUMN: usize = 10;
const MAX_LEAF_SIZE: usize = 256;

#[derive(Debug)]
pub(super) struct KdTree {
    isa: Isa,
    /// In depth-first order, so that a split's first half follows it.
    nodes: Vec<Node>,
    leaves: Vec<Block>,
}

#[derive(Clone, Copy, Debug)]
enum Node {
    Leaf(u32),
    Split(Split),
}

#[derive(Clone, Copy, Debug)]
struct Split {
    column: u32,
    /// The first half's highest and the second half's lowest value in that column.
    gap: (f64, f64),
    second: u32,
}

impl Split {
    /// For this split at `node`: the half nearer to `value`, the other, and the way to that one.
    #[inline(always)]
    fn halves(self, node: usize, value: f64) -> (usize, usize, f64) {
        let (past_first, before_second) = (value - self.gap.0, self.gap.1 - value);
        if past_first <= before_second {
            (node + 1, self.second as usize, before_second)
        } else {
            (self.second as usize, node + 1, past_first)
        }
    }
}

impl KdTree {
    pub fn build(data: Matrix, control: &Control) -> Result<Self> {
        let (width, mut ids) = (data.columns(), data.all_rows());
        let mut values = filled(0.0, ids.len().saturating_mul(width))?;
        values.par_chunks_exact_mut(width).zip(&ids).for_each(|(out, &id)| data.row(id).write(out));
        let leaf_size = (LEAF_SIZE + LEAF_ROWS_PER_COLUMN * width).min(MAX_LEAF_SIZE);
        let root = partition(&mut values, &mut ids, width, leaf_size, control)?;
        drop(values);

        let (mut nodes, mut spans) = (Vec::new(), Vec::new());
        flatten(&root, &mut nodes, &mut spans);
        let leaf = |span| control.check().and_then(|()| Block::leaf(data, &ids[span]));
        let leaves = spans.into_par_iter().map(leaf).collect::<Result<_>>()?;
        Ok(Self { isa: Isa::current(), nodes, leaves })
    }

    /// The leaf in which a search begins, given the query's value in any column.
    pub fn home(&self, value: impl Fn(u32) -> f64) -> u32 {
        let mut node = 0;
        loop {
            match self.nodes[node] {
                Node::Leaf(leaf) => return leaf,
                Node::Split(split) => node = split.halves(node, value(split.column)).0,
            }
        }
    }

    /// Offers all rows that could enter the probe's collector.
    pub fn search(&self, probe: &mut Probe, offsets: &mut Vec<f64>) {
        offsets.resize(probe.query.len(), 0.0);
        self.descend(0, 0.0, offsets, probe);
    }

    /// Searches the box of `node`. `offsets` are the terms of the proxy's `sum` from the query to it.
    fn descend(&self, node: usize, sum: f64, offsets: &mut [f64], probe: &mut Probe) {
        let split = match self.nodes[node] {
            Node::Leaf(leaf) => return self.leaves[leaf as usize].scan(self.isa, probe),
            Node::Split(split) => split,
        };
        let (column, proxy) = (split.column as usize, probe.collector.proxy);
        let (near, far, way) = split.halves(node, probe.query[column]);
        self.descend(near, sum, offsets, probe);

        let (outer, offset) = (offsets[column], proxy.sum(way));
        let sum = if proxy == Proxy::Chebyshev { sum.max(offset) } else { sum + (offset - outer) };
        // Overflow makes the sum NaN, and then the box is searched.
        if sum > probe.collector.limit {
            return;
        }
        offsets[column] = offset;
        self.descend(far, sum, offsets, probe);
        offsets[column] = outer;
    }
}

/// Appends the nodes of `cell`, and for each leaf the span of its rows.
fn flatten(cell: &Cell, nodes: &mut Vec<Node>, spans: &mut Vec<Range<usize>>) {
    let at = nodes.len();
    nodes.push(Node::Leaf(spans.len() as u32));
    match *cell {
        Cell::Leaf(len) => {
            let start = spans.last().map_or(0, |span| span.end);
            spans.push(start..start + len);
        }
        Cell::Split { column, gap, ref halves } => {
            flatten(&halves.0, nodes, spans);
            nodes[at] =
                Node::Split(Split { column: column as u32, gap, second: nodes.len() as u32 });
            flatten(&halves.1, nodes, spans);
        }
    }
}
