//! The local ridge: kernel ridge regression in each leaf, with an output for each class it has seen.
//!
//! Every row of a leaf is a vector of its model, so packed leaves take about twice the table's
//! memory. Each is packed only once a row has reached it.

mod block;
mod descent;
mod gradient;

use std::sync::{Arc, OnceLock};

use ndarray::{Array2, ArrayView2, s};
use rayon::prelude::*;

use super::leaves::{Extent, LeafView};
use super::{Leaves, Router, Tree};
use crate::blend::{Embedding, KernelSums, Order};
use crate::error::ensure;
use crate::matrix::Matrix;
use crate::memory::zeros;
use crate::pairwise::Kernel;

use crate::simd::Isa;
use crate::{Control, Result};
pub use block::{Block, Problem, Solution};
use block::{check_kernel, gather};
pub use descent::{MetricDescent, MetricPriors};
pub use gradient::{LeaveOneOutGradient, Neighbourhood, leave_one_out_gradient};

/// The rows of one task.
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
    isa: Isa,
    kernel: Kernel,
    embedding: Arc<Embedding>,
    router: Router,
    vectors: usize,
    outputs: usize,
    leaves: Vec<Leaf>,
}

#[derive(Debug)]
struct Leaf {
    outputs: Vec<u32>,
    support: Vec<u32>,
    coefficients: Array2<f32>,
    intercepts: Vec<f32>,
    packed: OnceLock<KernelSums>,
}

impl LocalRidge {
    /// `leaves` are for the nodes without children, in order, and refer to this many `vectors`.
    pub fn new(
        isa: Isa,
        (kernel, embedding): (Kernel, Arc<Embedding>),
        tree: Tree,
        leaves: &Leaves<f32>,
        (vectors, outputs): (usize, usize),
        control: &Control,
    ) -> Result<Self> {
        let router = Router::new(tree, embedding.width(), control)?;
        ensure!(outputs > 0, "a ridge needs an output");
        let extent = Extent { leaves: router.leaves(), classes: outputs, vectors };
        let owned = |view: LeafView<f32>| Leaf {
            outputs: view.classes.to_vec(),
            support: view.support.to_vec(),
            coefficients: view.coefficients.to_owned(),
            intercepts: view.intercepts.to_vec(),
            packed: OnceLock::new(),
        };
        let leaves = leaves.views(extent, |count| (count, count))?.into_iter().map(owned).collect();
        Ok(Self { isa, kernel, embedding, router, vectors, outputs, leaves })
    }

    /// Each row's outputs, which depend on that row alone. Neither they nor `vectors` are embedded.
    pub fn evaluate(
        &self,
        vectors: ArrayView2<f32>,
        rows: ArrayView2<f32>,
        order: Order,
        control: &Control,
    ) -> Result<Array2<f64>> {
        ensure!(vectors.nrows() == self.vectors, "the vectors do not fit the leaves");
        let rows = self.embedding.apply(rows)?;
        check_kernel(self.kernel, rows.view())?;
        let order = if self.embedding.mixes() { Order::Any } else { order };
        let fill = |leaf: usize, chosen: &[u32], outs: &mut [&mut [f64]]| {
            control.check()?;
            let (leaf, mut points) = (&self.leaves[leaf], Vec::new());
            gather(self.kernel, rows.view(), chosen, &mut points);
            self.packed(leaf, vectors)?.evaluate(&points, order, self.kernel, |at, own, sum| {
                outs[at][leaf.outputs[own] as usize] = sum + f64::from(leaf.intercepts[own]);
            })
        };
        self.router.answer(
            Matrix::single(rows.view())?,
            self.outputs,
            |_| SCORED_ROWS,
            control,
            fill,
        )
    }

    fn packed<'a>(&self, leaf: &'a Leaf, vectors: ArrayView2<f32>) -> Result<&'a KernelSums> {
        if let Some(packed) = leaf.packed.get() {
            return Ok(packed);
        }
        let mut points =
            self.embedding.of_some(vectors, leaf.support.iter().map(|&row| row as usize))?;
        points *= self.kernel.scale(1.0) as f32;
        let flat = points.as_slice().unwrap_or_default();
        let packed = KernelSums::new(self.isa, flat, points.ncols(), leaf.coefficients.view())?;
        Ok(leaf.packed.get_or_init(|| packed))
    }
}
