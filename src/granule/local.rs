//! Prediction by a tree of granules: a row descends to its leaf, and that leaf's SVM scores it.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::Leaves;
use super::walls::Walls;
use crate::error::ensure;
use crate::matrix::{Matrix, OwnedMatrix};
use crate::memory::zeros;
use crate::pairwise::Kernel;
use crate::svm::{Expansion, pair_number};
use crate::{Control, Error, Jagged, Result};

/// The output of a pair of which the leaf has seen one class, in its favour: twice the margin.
const UNOPPOSED: f64 = 2.0;
/// The most rows that descend together.
const DESCENDING_ROWS: usize = 8192;
/// Up to so many rows are scored without a thread pool.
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

/// A tree and its leaves' SVMs, ready to score rows.
#[derive(Debug)]
pub struct LocalExpansion {
    columns: usize,
    /// The number of classes, or 0 for regression.
    classes: usize,
    nodes: Vec<Node>,
    leaves: Vec<Leaf>,
}

#[derive(Debug)]
enum Node {
    Split { walls: Walls, children: Vec<u32> },
    Leaf(u32),
}

#[derive(Debug)]
struct Leaf {
    classes: Vec<u32>,
    /// None where there is nothing to decide.
    svm: Option<Expansion>,
}

/// One leaf's part of each list of [`Leaves`].
struct Slices<'a> {
    classes: &'a [u32],
    class_sizes: &'a [u32],
    support: &'a [u32],
    coefficients: ArrayView2<'a, f64>,
    intercepts: &'a [f64],
}

impl LocalExpansion {
    /// `leaves` are for the nodes without children, in order. Their support is among `vectors`.
    pub fn new(
        kernel: Kernel,
        tree: Tree,
        vectors: Matrix,
        leaves: &Leaves,
        classes: usize,
        control: &Control,
    ) -> Result<Self> {
        let Tree { parents, centres, offsets } = tree;
        ensure!(
            (0..).zip(parents).all(|(place, &parent)| parent <= place)
                && (centres.rows(), offsets.len()) == (parents.len(), parents.len())
                && centres.columns() == vectors.columns(),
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
        let slices = slice(leaves, classes, vectors.rows())
            .filter(|slices| slices.len() == count as usize)
            .ok_or_else(|| Error::Invalid("the leaves' arrays do not fit one another".into()))?;
        let leaves = slices.par_iter().map(|own| own.pack(kernel, vectors, control));
        Ok(Self {
            columns: vectors.columns(),
            classes,
            nodes,
            leaves: leaves.collect::<Result<_>>()?,
        })
    }

    /// About how many multiply-adds the costliest leaf takes for one row.
    pub fn cost(&self) -> f64 {
        self.leaves.iter().flat_map(|leaf| &leaf.svm).map(Expansion::cost).fold(0.0, f64::max)
    }

    /// Whether so many rows are scored without a thread pool.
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

    /// Each row's outputs: one for regression, or else one for each pair of all classes, positive
    /// for the first. With `signs_only`, their signs are exact and their sizes approximate.
    pub fn evaluate(
        &self,
        matrix: Matrix,
        signs_only: bool,
        control: &Control,
    ) -> Result<Array2<f64>> {
        let outputs = (self.classes * self.classes.saturating_sub(1) / 2).max(1);
        let mut values = zeros((matrix.rows(), outputs))?;
        let leaves = self.descend(matrix, control)?;
        let flat = values.as_slice_mut().unwrap_or_default();
        let mut slots: Vec<(u32, u32, &mut [f64])> = (0..)
            .zip(leaves)
            .zip(flat.chunks_exact_mut(outputs))
            .map(|((row, leaf), out)| (leaf, row, out))
            .collect();
        let task = |slots: &mut [(u32, u32, &mut [f64])]| {
            let (leaf, rows) = (&self.leaves[slots[0].0 as usize], slots.iter().map(|slot| slot.1));
            let own = leaf.score(matrix, &rows.collect::<Vec<_>>(), signs_only, control)?;
            let (constants, places) = leaf.layout(self.classes, outputs);
            for (at, (.., out)) in slots.iter_mut().enumerate() {
                out.copy_from_slice(&constants);
                for (&place, &value) in places.iter().zip(&own[at * places.len()..]) {
                    out[place] = value;
                }
            }
            Ok(())
        };
        if Self::is_serial(slots.len()) {
            slots.chunks_mut(1).try_for_each(task)?;
        } else {
            slots.par_sort_by_key(|slot| slot.0);
            let by_leaf = slots.par_chunk_by_mut(|a, b| a.0 == b.0);
            by_leaf.try_for_each(|slots| {
                let svm = self.leaves[slots[0].0 as usize].svm.as_ref();
                slots
                    .par_chunks_mut(svm.map_or(DESCENDING_ROWS, Expansion::rows_per_task))
                    .try_for_each(task)
            })?;
        }
        Ok(values)
    }
}

impl Leaf {
    /// The outputs of its own SVM, row after row.
    fn score(
        &self,
        matrix: Matrix,
        rows: &[u32],
        signs_only: bool,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let Some(svm) = &self.svm else { return Ok(Vec::new()) };
        let mut values = vec![0.0; rows.len() * svm.outputs()];
        svm.score(matrix, rows, signs_only, &mut values, control)?;
        Ok(values)
    }

    /// The constant for each pair of all `classes`, and the pairs that this leaf's SVM fills in.
    fn layout(&self, classes: usize, outputs: usize) -> (Vec<f64>, Vec<usize>) {
        let (mut constants, mut places) = (vec![0.0; outputs], Vec::new());
        if classes == 0 {
            places.extend(self.svm.as_ref().map(|_| 0));
        }
        for &seen in &self.classes {
            for other in 0..classes as u32 {
                let place = || pair_number(seen as usize, other as usize, classes);
                if self.classes.binary_search(&other).is_err() {
                    constants[place()] = if seen < other { UNOPPOSED } else { -UNOPPOSED };
                } else if seen < other {
                    places.push(place());
                }
            }
        }
        (constants, places)
    }
}

/// Cuts the lists into leaves, unless they do not fit one another.
fn slice(leaves: &Leaves, all_classes: usize, vectors: usize) -> Option<Vec<Slices<'_>>> {
    let (mut classes, mut class_sizes) = (&leaves.classes[..], &leaves.class_sizes[..]);
    let (mut support, mut coefficients) = (&leaves.support[..], &leaves.coefficients[..]);
    let mut intercepts = &leaves.intercepts[..];
    let next = |&count: &u32| {
        let count = count as usize;
        let (classes, class_sizes) = (classes.split_off(..count)?, class_sizes.split_off(..count)?);
        let (height, outputs) = match (all_classes, count) {
            (0, _) | (_, 0) => (count, count),
            _ => (count - 1, count * (count - 1) / 2),
        };
        let support = support.split_off(..class_sizes.iter().map(|&size| size as usize).sum())?;
        let coefficients = coefficients.split_off(..height.checked_mul(support.len())?)?;
        let is_valid = classes.is_sorted_by(|a, b| a < b)
            && classes.iter().all(|&class| (class as usize) < all_classes.max(1))
            && support.iter().all(|&row| (row as usize) < vectors);
        is_valid.then_some(Slices {
            classes,
            class_sizes,
            support,
            coefficients: ArrayView2::from_shape((height, support.len()), coefficients).ok()?,
            intercepts: intercepts.split_off(..outputs)?,
        })
    };
    let slices = leaves.class_counts.iter().map(next).collect::<Option<_>>()?;
    let left =
        classes.len() + class_sizes.len() + support.len() + coefficients.len() + intercepts.len();
    (left == 0).then_some(slices)
}

impl Slices<'_> {
    fn pack(&self, kernel: Kernel, vectors: Matrix, control: &Control) -> Result<Leaf> {
        control.check()?;
        let sizes: Vec<usize> = self.class_sizes.iter().map(|&size| size as usize).collect();
        let sizes = (sizes.len() > 2).then_some(&sizes[..]);
        let pack = || {
            let own = OwnedMatrix::select(vectors, self.support);
            Expansion::new(kernel, own.view(), self.coefficients, self.intercepts, sizes, control)
        };
        let svm = (!self.intercepts.is_empty()).then(pack).transpose()?;
        Ok(Leaf { classes: self.classes.to_vec(), svm })
    }
}
