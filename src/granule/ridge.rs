//! Kernel ridge regression in each leaf of a tree of granules: fitting, and scoring.
//!
//! Every row of a leaf is a vector of its model, so packed leaves would take several times the
//! table's memory. Instead the rows to score are packed, and a leaf's vectors stream past them.

use ndarray::{Array2, ArrayView2, s};
use rayon::prelude::*;

use super::{Router, Tree};
use crate::error::ensure;
use crate::matrix::Matrix;
use crate::memory::zeros;
use crate::pairwise::Kernel;
use crate::ridge::{Block, Problem, Scorer};
use crate::simd::Isa;
use crate::{Control, Error, Result};

/// The rows that are scored after one gathering of a leaf's vectors.
const SCORED_ROWS: usize = 256;
/// Each task takes the memory for the largest leaf, so there are at most about this many.
const TASKS: usize = 64;

/// The leaves' ridges, one after another in each list.
#[derive(Clone, Debug, Default)]
pub struct RidgeLeaves {
    /// How many outputs each leaf has. The others are 0 there.
    pub output_counts: Vec<u32>,
    /// How many vectors each leaf has.
    pub sizes: Vec<u32>,
    /// Those outputs.
    pub outputs: Vec<u32>,
    /// The rows of those vectors.
    pub support: Vec<u32>,
    /// A row for each output, with a column for each vector.
    pub coefficients: Vec<f32>,
    /// One for each output.
    pub intercepts: Vec<f32>,
}

/// Fits a ridge to each list of rows, of which so many of the last are each left out in turn.
///
/// Also returns the outputs on those rows, list after list.
pub fn fit_ridges(
    isa: Isa,
    problem: Problem,
    lists: &[(&[u32], usize)],
    control: &Control,
) -> Result<(RidgeLeaves, Array2<f64>)> {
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
    let (mut leaves, mut first) = (RidgeLeaves::default(), 0);
    for (solution, &(rows, checked)) in solutions.into_iter().flatten().zip(lists) {
        for (&output, values) in solution.outputs.iter().zip(solution.left_out.outer_iter()) {
            let mut out = left_out.slice_mut(s![first..first + checked, output as usize]);
            out.zip_mut_with(&values, |out, &value| *out = f64::from(value));
        }
        first += checked;
        leaves.output_counts.push(solution.outputs.len() as u32);
        leaves.sizes.push(solution.coefficients.ncols() as u32);
        leaves.outputs.extend(solution.outputs);
        leaves.support.extend(&rows[..solution.coefficients.ncols()]);
        leaves.coefficients.extend(solution.coefficients);
        leaves.intercepts.extend(solution.intercepts);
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
        leaves: &RidgeLeaves,
        outputs: usize,
        control: &Control,
    ) -> Result<Self> {
        let router = Router::new(tree, shape.1, control)?;
        let leaves = cut(leaves, shape.0, outputs)
            .filter(|leaves| leaves.len() == router.leaves() && outputs > 0)
            .ok_or_else(|| Error::Invalid("the leaves' arrays do not fit one another".into()))?;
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

/// Cuts the lists into leaves, unless they do not fit one another.
fn cut(leaves: &RidgeLeaves, vectors: usize, all_outputs: usize) -> Option<Vec<Leaf>> {
    let (mut outputs, mut support) = (&leaves.outputs[..], &leaves.support[..]);
    let (mut coefficients, mut intercepts) = (&leaves.coefficients[..], &leaves.intercepts[..]);
    let next = |(&count, &size): (&u32, &u32)| {
        let shape = (count as usize, size as usize);
        let coefficients = coefficients.split_off(..shape.0.checked_mul(shape.1)?)?.to_vec();
        let leaf = Leaf {
            outputs: outputs.split_off(..shape.0)?.to_vec(),
            support: support.split_off(..shape.1)?.to_vec(),
            coefficients: Array2::from_shape_vec(shape, coefficients).ok()?,
            intercepts: intercepts.split_off(..shape.0)?.to_vec(),
        };
        let are_below = |list: &[u32], end| list.iter().all(|&each| (each as usize) < end);
        (are_below(&leaf.outputs, all_outputs) && are_below(&leaf.support, vectors)).then_some(leaf)
    };
    let found = leaves.output_counts.iter().zip(&leaves.sizes).map(next).collect::<Option<_>>()?;
    let left = outputs.len() + support.len() + coefficients.len() + intercepts.len();
    (left == 0 && leaves.sizes.len() == leaves.output_counts.len()).then_some(found)
}
