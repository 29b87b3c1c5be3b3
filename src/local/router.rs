//! Taking rows down a tree of granules, to the leaves that answer for them.

use ndarray::Array2;
use rayon::prelude::*;

use super::walls::Walls;
use crate::error::ensure;
use crate::matrix::Matrix;
use crate::memory::zeros;
use crate::{Control, Jagged, Result};

/// The most rows that descend together.
const DESCENDING_ROWS: usize = 8192;
/// Up to this many rows are scored without a thread pool.
const FEW_ROWS: usize = 16;

/// The nodes under the root, which is node 0. Place i in each list is for node i + 1.
#[derive(Clone, Copy, Debug)]
pub struct Tree<'a> {
    /// Each is below its child's own number.
    pub parents: &'a [u32],
    /// A row descends to the child with the least squared distance from this, plus its offset.
    pub centres: Matrix<'a>,
    /// See `centres`.
    pub offsets: &'a [f64],
}

/// A [`Tree`], ready for rows. Its leaves are numbered in the order of their nodes.
#[derive(Debug)]
pub struct Router {
    columns: usize,
    nodes: Vec<Node>,
    leaves: usize,
}

#[derive(Debug)]
enum Node {
    Split { walls: Walls, children: Vec<u32> },
    Leaf(u32),
}

impl Router {
    /// For rows of the width `columns`.
    pub fn new(tree: Tree, columns: usize, control: &Control) -> Result<Self> {
        let Tree { parents, centres, offsets } = tree;
        ensure!(
            (0..).zip(parents).all(|(place, &parent)| parent <= place)
                && (centres.rows(), offsets.len()) == (parents.len(), parents.len())
                && centres.columns() == columns,
            "the tree's arrays do not fit one another"
        );
        let children = Jagged::group(parents, parents.len() + 1);
        let node = |node: usize| {
            let places = &children[node];
            control.check()?;
            Ok(if places.is_empty() {
                Node::Leaf(0)
            } else {
                let walls = Walls::new(centres, offsets, places)?;
                Node::Split { walls, children: places.iter().map(|place| place + 1).collect() }
            })
        };
        let mut nodes: Vec<Node> =
            (0..children.len()).into_par_iter().map(node).collect::<Result<_>>()?;
        let mut count = 0;
        for node in &mut nodes {
            if let Node::Leaf(number) = node {
                (*number, count) = (count, count + 1);
            }
        }
        Ok(Self { columns, nodes, leaves: count as usize })
    }

    /// The number of leaves.
    pub fn leaves(&self) -> usize {
        self.leaves
    }

    /// Whether this many rows are scored without a thread pool.
    pub fn is_serial(rows: usize) -> bool {
        rows <= FEW_ROWS
    }

    /// Each row's leaf.
    pub fn descend(&self, matrix: Matrix, control: &Control) -> Result<Vec<u32>> {
        ensure!(
            matrix.columns() == self.columns,
            "the rows have {} columns, but the model has {}",
            matrix.columns(),
            self.columns
        );
        let task = |(rows, leaves): (&[u32], &mut [u32])| {
            ensure!(matrix.all(rows, f64::is_finite), "Input X contains NaN or infinity.");
            let mut pending = vec![(0, rows.to_vec())];
            while let Some((node, own)) = pending.pop() {
                control.check()?;
                match &self.nodes[node as usize] {
                    Node::Leaf(leaf) => {
                        for row in own {
                            leaves[(row - rows[0]) as usize] = *leaf;
                        }
                    }
                    Node::Split { walls, children } => {
                        let mut parts = vec![Vec::new(); children.len()];
                        walls.place(matrix, &own, |place, part, _| parts[part].push(own[place]))?;
                        let parts = children.iter().copied().zip(parts);
                        pending.extend(parts.filter(|(_, rows)| !rows.is_empty()));
                    }
                }
            }
            Ok(())
        };
        let (rows, mut leaves) = (matrix.all_rows(), vec![0; matrix.rows()]);
        if Self::is_serial(rows.len()) {
            task((&rows, &mut leaves))?;
        } else {
            let size = (rows.len() / 16).clamp(FEW_ROWS, DESCENDING_ROWS);
            rows.par_chunks(size).zip(leaves.par_chunks_mut(size)).try_for_each(task)?;
        }
        Ok(leaves)
    }

    /// Each row's `outputs`, which start at 0. `fill(leaf, rows, their outputs)` gets at most
    /// `batch(leaf)` rows at once.
    pub(super) fn answer(
        &self,
        matrix: Matrix,
        outputs: usize,
        batch: impl Fn(usize) -> usize + Sync,
        control: &Control,
        fill: impl Fn(usize, &[u32], &mut [&mut [f64]]) -> Result<()> + Sync,
    ) -> Result<Array2<f64>> {
        let mut values = zeros((matrix.rows(), outputs))?;
        let flat = values.as_slice_mut().unwrap_or_default();
        let mut slots: Vec<(u32, u32, &mut [f64])> = (0..)
            .zip(self.descend(matrix, control)?)
            .zip(flat.chunks_exact_mut(outputs))
            .map(|((row, leaf), out)| (leaf, row, out))
            .collect();
        let task = |slots: &mut [(u32, u32, &mut [f64])]| {
            let leaf = slots[0].0 as usize;
            let (rows, mut outs): (Vec<_>, Vec<_>) =
                slots.iter_mut().map(|(_, row, out)| (*row, &mut **out)).unzip();
            fill(leaf, &rows, &mut outs)
        };
        if Self::is_serial(slots.len()) {
            slots.chunks_mut(1).try_for_each(task)?;
        } else {
            slots.par_sort_by_key(|slot| slot.0);
            slots.par_chunk_by_mut(|a, b| a.0 == b.0).try_for_each(|slots| {
                let size = batch(slots[0].0 as usize).min(DESCENDING_ROWS);
                slots.par_chunks_mut(size).try_for_each(task)
            })?;
        }
        Ok(values)
    }
}
