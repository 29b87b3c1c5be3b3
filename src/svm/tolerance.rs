//! The unit of `tol`, where the solution is much smaller than one.
//!
//! `tol` bounds a difference between decision values. If those can only vary by less than `tol`,
//! any feasible point would pass for the optimum. So the solver first aims for that share of their
//! range, within a limit on its steps. Only missing `tol` itself is reported.

use std::sync::Arc;

use crate::matrix::{Matrix, spread_sample};
use crate::pairwise::{Encoding, Kernel, Panels, Points};
use crate::{Control, Result, Task};

/// Enough rows and targets to find a range's order of magnitude.
const SAMPLED_ROWS: usize = 16;
const SAMPLED_TARGETS: usize = 255;
/// Ranges below this share of the values themselves are rounding errors.
const LEAST_RELATIVE_RANGE: f64 = 1e-9;

/// What `tol` is a share of, at most 1: the margin, the targets' range or the largest weight.
pub(super) fn unit(task: Task, rows: &[u32], bounds: &[f64]) -> f64 {
    match task {
        Task::Classify { .. } => 1.0,
        // A violation that is a hundredth of the tube's width is small whatever the targets.
        Task::Regress { targets, epsilon } => {
            target_range(targets, rows).max(10.0 * epsilon).min(1.0)
        }
        Task::NuRegress { targets, .. } => target_range(targets, rows).min(1.0),
        Task::OneClass { .. } => bounds.iter().copied().fold(0.0, f64::max).min(1.0),
    }
}

/// The range of the targets of some `rows`, less the twentieth at either end, which may be outliers.
/// It is never under a hundredth of the whole range.
fn target_range(targets: &[f64], rows: &[u32]) -> f64 {
    let target = |&row: &u32| targets[row as usize];
    let mut sample: Vec<f64> = spread_sample(rows, SAMPLED_TARGETS).iter().map(target).collect();
    sample.sort_unstable_by(f64::total_cmp);
    let tail = sample.len() / 20;
    let inner = range(sample[tail..sample.len() - tail].iter().copied());
    let whole = range(rows.iter().map(target));
    if inner.is_finite() { inner.max(whole / 100.0) } else { whole }
}

/// The range of the kernel's values among some `rows`. Without a `kernel`, `matrix` holds them.
pub(super) fn kernel_range(
    kernel: Option<Kernel>,
    matrix: Matrix,
    rows: &[u32],
    control: &Control,
) -> Result<f64> {
    let sample = spread_sample(rows, SAMPLED_ROWS);
    let Some(kernel) = kernel else {
        let values = |&row: &u32| sample.iter().map(move |&column| matrix.row(row).get(column));
        return Ok(range(sample.iter().flat_map(values)));
    };
    let points =
        Points::<f64>::encode(&Arc::new(Encoding::fit(kernel, matrix, &sample)), matrix, &sample)?;
    let all = points.all_rows();
    let panels = Panels::pack(&points, &all)?;
    let block = panels.par_block(&points, &all, control)?;
    Ok(range(block.chunks(panels.padded_len()).flat_map(|row| &row[..all.len()]).copied()))
}

/// The largest value less the least. Values that do not vary set no unit, and get an infinite one.
fn range(values: impl Iterator<Item = f64>) -> f64 {
    let (least, largest) = values.fold((f64::INFINITY, f64::NEG_INFINITY), |(low, high), value| {
        (low.min(value), high.max(value))
    });
    let range = largest - least;
    if range > LEAST_RELATIVE_RANGE * largest.abs() { range } else { f64::INFINITY }
}
