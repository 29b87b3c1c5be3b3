//! Prediction by a tree of granules: a row descends to its leaf, and that leaf's SVM scores it.

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::{Leaves, Router, Tree};
use crate::matrix::{Matrix, OwnedMatrix};
use crate::pairwise::Kernel;
use crate::svm::{Expansion, pair_number};
use crate::{Control, Error, Result};

/// The output of a pair of which the leaf has seen one class, in its favour: twice the margin.
const UNOPPOSED: f64 = 2.0;

/// A tree and its leaves' SVMs, ready to score rows.
#[derive(Debug)]
pub struct LocalExpansion {
    router: Router,
    /// The number of classes, or 0 for regression.
    classes: usize,
    leaves: Vec<Leaf>,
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
        let router = Router::new(tree, vectors.columns(), control)?;
        let slices = slice(leaves, classes, vectors.rows())
            .filter(|slices| slices.len() == router.leaves())
            .ok_or_else(|| Error::Invalid("the leaves' arrays do not fit one another".into()))?;
        let leaves = slices.par_iter().map(|own| own.pack(kernel, vectors, control));
        Ok(Self { router, classes, leaves: leaves.collect::<Result<_>>()? })
    }

    /// About how many multiply-adds the costliest leaf takes for one row.
    pub fn cost(&self) -> f64 {
        self.leaves.iter().flat_map(|leaf| &leaf.svm).map(Expansion::cost).fold(0.0, f64::max)
    }

    /// What takes a row to its leaf.
    pub fn router(&self) -> &Router {
        &self.router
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
        let batch = |leaf: usize| {
            self.leaves[leaf].svm.as_ref().map_or(usize::MAX, Expansion::rows_per_task)
        };
        self.router.answer(matrix, outputs, batch, control, |leaf, rows, outs| {
            let own = self.leaves[leaf].score(matrix, rows, signs_only, control)?;
            let (constants, places) = self.leaves[leaf].layout(self.classes, outputs);
            for (at, out) in outs.iter_mut().enumerate() {
                out.copy_from_slice(&constants);
                for (&place, &value) in places.iter().zip(&own[at * places.len()..]) {
                    out[place] = value;
                }
            }
            Ok(())
        })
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
