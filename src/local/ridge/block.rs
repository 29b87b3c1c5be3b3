//! Kernel ridge regression on one granule's rows, with leave-one-out errors from the same factor.

use fearless_simd::prelude::*;
use ndarray::{Array2, ArrayView2, s};

use crate::Task;
use crate::error::ensure;
use crate::linalg::kriging::Kriging;
use crate::pairwise::bare::{Streamed, distances, pack};
use crate::pairwise::strip::{VECTORS, store_strip};
use crate::pairwise::{Kernel, Panels};
use crate::simd::{Aligned, Isa, lanes, vectorize};
use crate::{Control, Result};

/// Past this, the squares of rows could overflow.
const LARGEST_VALUE: f32 = 1e15;

/// Rows, and what to learn of them: a target, or for each class a target of 0 or 1.
#[derive(Clone, Copy, Debug)]
pub struct Problem<'a> {
    /// The exponential or the RBF kernel.
    pub kernel: Kernel,
    /// A row for each row.
    pub rows: ArrayView2<'a, f32>,
    /// Classes or targets.
    pub task: Task<'a>,
    /// The diagonal of N: the ridge over each row's weight.
    pub noise: &'a [f32],
}

impl Problem<'_> {
    /// Fails unless the parts fit one another, and all `chosen` rows exist.
    pub fn check<'b>(&self, mut chosen: impl Iterator<Item = &'b u32>) -> Result<()> {
        let count = self.rows.nrows();
        self.task.check(count)?;
        check_kernel(self.kernel, self.rows)?;
        ensure!(
            self.noise.len() == count
                && self.noise.iter().all(|&noise| noise.is_normal() && noise > 0.0),
            "each row needs some noise"
        );
        ensure!(chosen.all(|&row| (row as usize) < count), "a granule does not fit the rows");
        Ok(())
    }

    /// The outputs that are not 0 on all `chosen` rows, and a row of targets for each.
    pub(super) fn targets(&self, chosen: &[u32]) -> (Vec<u32>, Array2<f32>) {
        let mut outputs: Vec<u32> = chosen.iter().map(|&row| self.task.class_of(row)).collect();
        outputs.sort_unstable();
        outputs.dedup();
        let target = |(output, at): (usize, usize)| match self.task {
            Task::Regress { targets, .. } => targets[chosen[at] as usize] as f32,
            _ => f32::from(self.task.class_of(chosen[at]) == outputs[output]),
        };
        let targets = Array2::from_shape_fn((outputs.len(), chosen.len()), target);
        (outputs, targets)
    }
}

pub(super) fn are_constant(targets: &Array2<f32>) -> bool {
    targets.outer_iter().all(|own| own.iter().all(|&target| target == own[0]))
}

pub(super) fn check_size(values: &[f32]) -> Result<()> {
    let is_small = |small, value: &f32| small & (value.abs() < LARGEST_VALUE);
    ensure!(values.iter().fold(true, is_small), "the rows hold values that are too large");
    Ok(())
}

pub(super) fn check_kernel(kernel: Kernel, rows: ArrayView2<f32>) -> Result<()> {
    ensure!(
        matches!(kernel, Kernel::Exponential { .. } | Kernel::Rbf { .. }),
        "a granule's ridge takes the exponential or the RBF kernel"
    );
    ensure!(rows.ncols() > 0 && rows.is_standard_layout(), "the rows must be row-major");
    Ok(())
}

/// A ridge on some rows.
#[derive(Debug)]
pub struct Solution {
    /// The classes that the rows have, or 0 for regression.
    pub outputs: Vec<u32>,
    /// A row for each output, and a column for each row. None at all if the targets are equal.
    pub coefficients: Array2<f32>,
    /// One for each output.
    pub intercepts: Vec<f32>,
    /// A row for each output, with its leave-one-out value on each of the last rows.
    pub left_out: Array2<f32>,
}

/// Replaces `points` with the `chosen` of `rows`, scaled for the `kernel`.
pub(super) fn gather(kernel: Kernel, rows: ArrayView2<f32>, chosen: &[u32], points: &mut Vec<f32>) {
    let (values, columns, scale) =
        (rows.to_slice().unwrap_or_default(), rows.ncols(), kernel.scale(1.0) as f32);
    points.clear();
    for &row in chosen {
        points
            .extend(values[row as usize * columns..][..columns].iter().map(|value| scale * value));
    }
}

/// Writes a strip for each of `points`.
#[inline(always)]
fn write_values<S: Simd>(
    simd: S,
    kernel: Kernel,
    points: Streamed<f32>,
    panel: &[f32],
    out: &mut [f32],
) {
    let width = VECTORS * lanes::<f32, S>(simd);
    distances(
        simd,
        points,
        panel,
        #[inline(always)]
        |row, strip| {
            let [values] = kernel.finish::<f32, S, 1>(simd, [strip]);
            store_strip(simd, values, &mut out[row * width..]);
        },
    );
}

/// The memory to solve for one set of rows after another.
#[derive(Debug)]
pub struct Block<'a> {
    problem: Problem<'a>,
    isa: Isa,
    points: Vec<f32>,
    panel: Aligned<f32>,
    kriging: Kriging,
}

impl<'a> Block<'a> {
    /// For up to `size` rows of a `problem` that has been checked.
    pub fn new(isa: Isa, problem: Problem<'a>, size: usize) -> Result<Self> {
        let panel = Aligned::filled(0.0, problem.rows.ncols() * Panels::<f32>::width(isa))?;
        Ok(Self {
            problem,
            isa,
            points: Vec::new(),
            panel,
            kriging: Kriging::with_room(isa, size)?,
        })
    }

    /// Fits to the `chosen` rows, and leaves each of the last `checked` out in turn.
    pub fn fit(&mut self, chosen: &[u32], checked: usize, control: &Control) -> Result<Solution> {
        let (outputs, targets) = self.problem.targets(chosen);
        let first = chosen.len() - checked;
        let mut left_out = targets.slice(s![.., first..]).to_owned();
        if are_constant(&targets) {
            let intercepts = targets.outer_iter().map(|own| own[0]).collect();
            let coefficients = Array2::zeros((outputs.len(), 0));
            return Ok(Solution { outputs, coefficients, intercepts, left_out });
        }
        self.factor(chosen, control)?;
        let (coefficients, intercepts) = self.kriging.solve(targets);
        left_out -=
            &(&coefficients.slice(s![.., first..]) / &self.kriging.diagonal(first, control)?);
        Ok(Solution { outputs, coefficients, intercepts, left_out })
    }

    /// Factors K + N.
    fn factor(&mut self, chosen: &[u32], control: &Control) -> Result<()> {
        let Self { isa, problem, points, panel, kriging } = self;
        gather(problem.kernel, problem.rows, chosen, points);
        check_size(points)?;
        let (noise, width) =
            (chosen.iter().map(|&row| problem.noise[row as usize]), problem.rows.ncols());
        kriging.factor(noise, control, |columns, out| {
            let points = &points[..columns.end * width];
            pack(&points[columns.start * width..], width, panel);
            vectorize!(*isa, simd => write_values(simd, problem.kernel, Streamed::rows(points, width), panel, out));
        })
    }
}
