//! The local ridge: kernel ridge regression in each leaf, with an output for each class it has seen.
//!
//! Every row of a leaf is a vector of its model, so packed leaves would take several times the
//! table's memory. Instead the rows to score are packed, and a leaf's vectors stream past them.

mod block;
mod descent;
mod gradient;

use ndarray::{Array2, ArrayView2, s};
use rayon::prelude::*;

use super::leaves::{Extent, LeafView};
use super::{Leaves, Router, Tree};
use crate::error::ensure;
use crate::matrix::Matrix;
use crate::memory::zeros;
use crate::pairwise::Kernel;
use crate::simd::Isa;
use crate::{Control, Result};
pub use block::{Block, Problem, Scorer, Solution};
pub use descent::{MetricDescent, MetricPriors};
pub use gradient::{LeaveOneOutGradient, Neighbourhood, leave_one_out_gradient};

/// The rows that are scored after one gathering of a leaf's vectors.
const SCORED_ROWS: usize = 256;
/// Each task takes the memory for the largest leaf, so there are at most about this many.
const TASKS: usize = 64;

/// Fits a ridge to each list of rows, of which this many of the last are each left out in turn.
///
/// Also returns the outputs on those rows, list after list.
pub fn fit_ridges(
    isa: Isa,
    problem: Problem,
    lists: &[(&[u32], usize)],
    control: &Control,
) -> Result<(Leaves<f32>, Array2<f64>)> {
    problem.check(lists.iter().flat_map(|(rows, _)| *rows))?;
    ensure!(
        lists.iter().all(|&(rows, checked)| checked <= rows.len()),
        "more rows are to be left out than there are"
    );
    let task = |own: &[(&[u32], usize)]| {
        let largest = own.iter().map(|(rows, _)| rows.len()).max().unwrap_or(0);
        let mut block = Block::new(isa, problem, largest)?;
        let fit = |&(rows, checked): &(&[u32], usize)| {
            control.advance(1.0 / lists.len() as f64);
            block.fit(rows, checked, control)
        };
        own.iter().map(fit).collect::<Result<Vec<_>>>()
    };
    let tasks = lists.par_chunks(lists.len().div_ceil(TASKS).max(1)).with_max_len(1);
    let solutions: Vec<_> = tasks.map(task).collect::<Result<_>>()?;

    let checked = lists.iter().map(|(_, checked)| checked).sum();
    let mut left_out = zeros((checked, problem.task.classes()))?;
    let (mut leaves, mut first) = (Leaves::default(), 0);
    for (solution, &(rows, checked)) in solutions.into_iter().flatten().zip(lists) {
        for (&output, values) in solution.outputs.iter().zip(solution.left_out.outer_iter()) {
            let mut out = left_out.slice_mut(s![first..first + checked, output as usize]);
            out.zip_mut_with(&values, |out, &value| *out = f64::from(value));
        }
        first += checked;
        let vectors = solution.coefficients.ncols();
        let size_of_class = |class| if class == 0 { vectors as u32 } else { 0 };
        leaves.append(Leaves {
            class_counts: vec![solution.outputs.len() as u32],
            class_sizes: (0..solution.outputs.len()).map(size_of_class).collect(),
            classes: solution.outputs,
            support: rows[..vectors].to_vec(),
            coefficients: solution.coefficients.into_iter().collect(),
            intercepts: solution.intercepts,
        });
    }
    Ok((leaves, left_out))
}

/// A tree and its leaves' ridges, ready to score rows. The caller keeps the vectors.
#[derive(Debug)]
pub struct LocalRidge {
    kernel: Kernel,
    router: Router,
    /// The vectors' rows and columns.
    shape: (usize, usize),
    outputs: usize,
    leaves: Vec<Leaf>,
}

#[derive(Debug)]
struct Leaf {
    outputs: Vec<u32>,
    support: Vec<u32>,
    coefficients: Array2<f32>,
    intercepts: Vec<f32>,
}

impl LocalRidge {
    /// `leaves` are for the nodes without children, in order, and the vectors have this `shape`.
    pub fn new(
        kernel: Kernel,
        tree: Tree,
        shape: (usize, usize),
        leaves: &Leaves<f32>,
        outputs: usize,
        control: &Control,
    ) -> Result<Self> {
        let router = Router::new(tree, shape.1, control)?;
        ensure!(outputs > 0, "a ridge needs an output");
        let extent = Extent { leaves: router.leaves(), classes: outputs, vectors: shape.0 };
        let owned = |view: LeafView<f32>| Leaf {
            outputs: view.classes.to_vec(),
            support: view.support.to_vec(),
            coefficients: view.coefficients.to_owned(),
            intercepts: view.intercepts.to_vec(),
        };
        let leaves = leaves.views(extent, |count| (count, count))?.into_iter().map(owned).collect();
        Ok(Self { kernel, router, shape, outputs, leaves })
    }

    /// Each row's outputs, which depend on that row alone.
    pub fn evaluate(
        &self,
        isa: Isa,
        vectors: ArrayView2<f32>,
        rows: ArrayView2<f32>,
        control: &Control,
    ) -> Result<Array2<f64>> {
        ensure!(vectors.dim() == self.shape, "the vectors do not fit the leaves");
        let fill = |leaf: usize, chosen: &[u32], outs: &mut [&mut [f64]]| {
            control.check()?;
            let Leaf { outputs, support, coefficients, intercepts } = &self.leaves[leaf];
            let mut scorer = Scorer::new(isa, self.kernel, vectors)?;
            scorer.gather(vectors, support);
            scorer.score(rows, chosen, coefficients.view(), |at, own, sum| {
                outs[at][outputs[own] as usize] = f64::from(sum + intercepts[own]);
            });
            Ok(())
        };
        self.router.answer(Matrix::single(rows)?, self.outputs, |_| SCORED_ROWS, control, fill)
    }
}
