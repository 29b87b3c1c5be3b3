//! The local SVM: a row descends to its leaf, and that leaf's SVM scores it.

mod train;

use ndarray::Array2;
use rayon::prelude::*;

use super::leaves::{Extent, LeafView};
use super::{Leaves, Router, Tree};
use crate::matrix::{Matrix, OwnedMatrix};
use crate::pairwise::Kernel;
use crate::svm::{Expansion, pair_number};
use crate::{Control, Result};
pub use train::{Trained, train_leaves};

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

impl LocalExpansion {
    /// `leaves` are for the nodes without children, in order. Their support is among `vectors`.
    pub fn new(
        kernel: Kernel,
        tree: Tree,
        vectors: Matrix,
        leaves: &Leaves<f64>,
        classes: usize,
        control: &Control,
    ) -> Result<Self> {
        let router = Router::new(tree, vectors.columns(), control)?;
        let extent =
            Extent { leaves: router.leaves(), classes: classes.max(1), vectors: vectors.rows() };
        let views = leaves.views(extent, |count| match (classes, count) {
            (0, _) | (_, 0) => (count, count),
            _ => (count - 1, count * (count - 1) / 2),
        })?;
        let leaves = views.par_iter().map(|view| view.pack(kernel, vectors, control));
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

impl LeafView<'_, f64> {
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
