//! An exact SVM for each leaf of a tree of granules, all in one parallel call.
//!
//! Meister and Steinwart, "Optimal learning rates for localized SVMs", JMLR 17, 2016; Hsieh, Si and
//! Dhillon, "A divide-and-conquer solver for kernel support vector machines", ICML 2014.

use std::cmp::Reverse;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use rayon::prelude::*;

use crate::Task;
use crate::error::ensure;
use crate::local::{Granule, Leaves};
use crate::matrix::{Matrix, OwnedMatrix};
use crate::pairwise::Kernel;
use crate::svm::{Problem, Settings};
use crate::{Control, Result, Status};

/// Under a deadline, a leaf may take this many times its rows' share of the time that is left.
const TIME_SLACK: f64 = 2.0;

/// Some leaves' SVMs, and how training them went.
#[derive(Debug)]
pub struct Trained {
    /// The SVMs, each in LIBSVM's layout.
    pub leaves: Leaves<f64>,
    /// The solver's steps in all of them together.
    pub steps: u64,
    /// The worst of their outcomes.
    pub status: Status,
}

impl Trained {
    fn without_steps(leaves: Leaves<f64>) -> Self {
        Self { leaves, steps: 0, status: Status::Converged }
    }

    fn followed_by(mut self, Self { leaves, steps, status }: Self) -> Self {
        self.leaves.append(leaves);
        Self { steps: self.steps + steps, status: self.status.max(status), ..self }
    }
}

/// Trains on each granule's members and halo. A granule of one class gets no vectors.
///
/// `task` is C-SVC or ε-SVR, and `bounds` holds each row's C times its weight.
pub fn train_leaves(
    matrix: Matrix,
    kernel: Kernel,
    task: Task,
    bounds: &[f64],
    granules: &[Granule],
    settings: Settings,
    control: &Control,
) -> Result<Trained> {
    task.check(matrix.rows())?;
    ensure!(bounds.len() == matrix.rows(), "each row needs a weight");
    let size = |granule: &Granule| granule.members.len() + granule.halo.len();
    let total: usize = granules.iter().map(size).sum();
    let (waiting, threads) = (AtomicUsize::new(total), rayon::current_num_threads());
    let cache_bytes = settings.cache_bytes / threads.min(granules.len().max(1));
    let settings = Settings { cache_bytes, ..settings };
    let weighted_rows = bounds.iter().filter(|&&bound| bound > 0.0).count();
    let training = Training { matrix, kernel, task, bounds, weighted_rows, settings };
    let train_one = |(at, granule): (usize, &Granule)| {
        granule.check(matrix.rows())?;
        let left = waiting.fetch_sub(size(granule), Relaxed).max(1);
        let share = (TIME_SLACK * (threads * size(granule)) as f64 / left as f64).min(1.0);
        let now = Instant::now();
        let deadline =
            control.deadline().map(|end| now + end.saturating_duration_since(now).mul_f64(share));
        let control = control.until(deadline).part(size(granule) as f64 / total.max(1) as f64);
        Ok((at, training.leaf(granule, &control)?))
    };
    // The largest go first, so that no thread is left with a long one at the end.
    let mut queue: Vec<_> = granules.iter().enumerate().collect();
    queue.sort_by_key(|(_, granule)| Reverse(size(granule)));
    let mut trained: Vec<_> =
        queue.into_iter().par_bridge().map(train_one).collect::<Result<_>>()?;
    trained.sort_unstable_by_key(|&(at, _)| at);
    let none = Trained::without_steps(Leaves::default());
    Ok(trained.into_iter().map(|(_, leaf)| leaf).fold(none, Trained::followed_by))
}

struct Training<'a> {
    matrix: Matrix<'a>,
    kernel: Kernel,
    task: Task<'a>,
    bounds: &'a [f64],
    weighted_rows: usize,
    settings: Settings,
}

impl Training<'_> {
    fn leaf(&self, granule: &Granule, control: &Control) -> Result<Trained> {
        let has_weight = |row: &u32| self.bounds[*row as usize] > 0.0;
        let mut rows: Vec<u32> =
            granule.members.iter().chain(granule.halo).copied().filter(has_weight).collect();
        let mut is_seen = vec![false; self.task.classes()];
        for &row in &rows {
            is_seen[self.task.class_of(row) as usize] = true;
        }
        let classes: Vec<u32> =
            (0..).zip(is_seen).filter_map(|(class, is_seen)| is_seen.then_some(class)).collect();
        let mut leaf = Leaves {
            class_counts: vec![classes.len() as u32],
            class_sizes: vec![0; classes.len()],
            classes,
            ..Leaves::default()
        };
        let is_regression = matches!(self.task, Task::Regress { .. });
        if leaf.classes.len() < if is_regression { 1 } else { 2 } {
            control.advance(1.0);
            return Ok(Trained::without_steps(leaf));
        }

        // The solver takes time for every row of its matrix, so a small granule gets a copy.
        let is_whole = rows.len() == self.weighted_rows;
        let copy = (!is_whole).then(|| OwnedMatrix::select(self.matrix, &rows));
        if is_whole {
            rows = self.matrix.all_rows();
        }
        let place = |row: u32| leaf.classes.binary_search(&self.task.class_of(row)).unwrap_or(0);
        let (labels, values): (Vec<u32>, Vec<f64>);
        let task = match self.task {
            Task::Classify { nu: None, .. } => {
                labels = rows.iter().map(|&row| place(row) as u32).collect();
                Task::Classify { labels: &labels, classes: leaf.classes.len(), nu: None }
            }
            Task::Regress { targets, epsilon } => {
                values = rows.iter().map(|&row| targets[row as usize]).collect();
                Task::Regress { targets: &values, epsilon }
            }
            _ => return Err(crate::Error::Invalid("a granule's SVM takes no nu".into())),
        };
        let bounds: Vec<f64> = rows.iter().map(|&row| self.bounds[row as usize]).collect();
        let matrix = copy.as_ref().map_or(self.matrix, OwnedMatrix::view);
        let fit = Problem {
            matrix,
            kernel: Some(self.kernel),
            task,
            bounds: &bounds,
            settings: self.settings,
        }
        .solve(None, false, control)?;

        leaf.support = fit.support.iter().map(|&at| rows[at as usize]).collect();
        for &at in &fit.support {
            leaf.class_sizes[task.class_of(at) as usize] += 1;
        }
        leaf.coefficients = fit.coefficients.iter().copied().collect();
        leaf.intercepts = fit.intercepts;
        Ok(Trained { leaves: leaf, steps: fit.steps.iter().sum(), status: fit.status })
    }
}
