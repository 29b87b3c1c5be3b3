//! From rows and a task to a fitted SVM: one problem, or one for each pair of classes.

use std::sync::Arc;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::time::Instant;

use foldhash::HashMap;
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::distinct::Distinct;
use super::dual::Dual;
use super::gram::{Cached, Gram, Linear, Precomputed};
use super::precision::{GradientCheck, is_promising, kernel_size};
use super::run::{Run, Settings, Solution};
use super::tolerance::{kernel_range, target_range};
use crate::error::ensure;
use crate::matrix::Matrix;
use crate::memory::{filled, zeros};
use crate::pairwise::{Encoding, Kernel, Points};
use crate::simd::Real;
use crate::{Control, Result, Status};

/// All skipped kernel values together move a gradient by at most this share of `tol`.
const SKIPPED_SHARE_OF_TOL: f64 = 0.01;
/// Smaller problems are solved in no time in float64, and more exactly.
const LEAST_FLOAT32_ROWS: usize = 512;

/// What to learn.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are scikit-learn's parameters")]
pub enum Task<'a> {
    /// C-SVC, or ν-SVC given `nu`, one class against another. Labels are below `classes`.
    Classify { labels: &'a [u32], classes: usize, nu: Option<f64> },
    /// ε-SVR.
    Regress { targets: &'a [f64], epsilon: f64 },
    /// ν-SVR.
    NuRegress { targets: &'a [f64], nu: f64 },
    /// The support of one distribution.
    OneClass { nu: f64 },
}

/// Signed multipliers in LIBSVM's layout. In a pair of classes the first is the positive one.
#[derive(Clone, Copy, Debug)]
pub struct Multipliers<'a> {
    /// The rows that have any.
    pub support: &'a [u32],
    /// A column for each of those rows, and a row for each other class.
    pub coefficients: ArrayView2<'a, f64>,
}

/// A fitted SVM.
#[derive(Debug)]
pub struct Fit {
    /// The support vectors' rows, by class and then by number.
    pub support: Vec<u32>,
    /// As in [`Multipliers`].
    pub coefficients: Array2<f64>,
    /// One intercept for each problem.
    pub intercepts: Vec<f64>,
    /// The steps taken for each problem.
    pub steps: Vec<u64>,
    /// The worst of the problems' outcomes.
    pub status: Status,
}

/// Trains on the rows of `matrix`, or on the kernel values in it if there is no `kernel`.
///
/// `bounds` holds each row's C times its weight. At the deadline of `control`, the result is the
/// best so far.
pub fn train(
    matrix: Matrix,
    kernel: Option<Kernel>,
    task: Task,
    bounds: &[f64],
    start: Option<Multipliers>,
    settings: Settings,
    control: &Control,
) -> Result<Fit> {
    task.check(matrix.rows())?;
    ensure!(
        bounds.len() == matrix.rows(),
        "there are {} rows but {} weights",
        matrix.rows(),
        bounds.len()
    );
    ensure!(bounds.iter().any(|&bound| bound > 0.0), "no row has a positive weight");
    ensure!(
        kernel.is_some() || matrix.rows() == matrix.columns(),
        "a precomputed kernel must be a square matrix"
    );

    let needs_sums = !matches!(task, Task::Classify { nu: None, .. } | Task::Regress { .. });
    ensure!(
        !needs_sums || bounds.iter().sum::<f64>().is_finite(),
        "with nu, C and the weights must have a finite sum"
    );

    let distinct = Distinct::new(
        matrix,
        bounds,
        |row| task.tag(row),
        |row| task.class_of(row),
        task.classes(),
    );
    // Preparation can be cancelled, but has no partial result to return at a deadline.
    let untimed = control.until(None);
    untimed.check()?;
    let unit = task.unit(&distinct.rows, bounds);
    let kernel_range = kernel_range(kernel, matrix, &distinct.rows, &untimed)?;
    let mut training =
        Training { matrix, task, distinct, bounds, settings, unit, kernel_range, control };
    let encoding = kernel.map(|kernel| Arc::new(training.encoding(kernel)));
    if let Some(encoding) = encoding.as_ref().filter(|encoding| encoding.has_cutoff()) {
        training.distinct.sort_spatially(encoding, matrix, &untimed)?;
    }
    let mut solutions = training.first_guesses(start)?;
    match encoding {
        Some(encoding) => training.solve_in_rising_precision(&encoding, &mut solutions)?,
        None => training.solve::<f64>(
            &Precomputed { matrix, rows: &training.distinct.rows },
            None,
            &mut solutions,
        )?,
    }
    training.assemble(&solutions)
}

impl Task<'_> {
    pub(crate) fn check(self, rows: usize) -> Result<()> {
        let len = match self {
            Self::Classify { labels, classes, .. } => {
                ensure!(
                    classes > 1 && labels.iter().all(|&label| (label as usize) < classes),
                    "a label is out of range"
                );
                labels.len()
            }
            Self::Regress { targets, .. } | Self::NuRegress { targets, .. } => targets.len(),
            Self::OneClass { .. } => rows,
        };
        ensure!(len == rows, "there are {rows} rows but {len} targets");
        Ok(())
    }

    /// What `tol` is a share of, at most 1: the margin, the targets' range or the largest weight.
    fn unit(self, rows: &[u32], bounds: &[f64]) -> f64 {
        match self {
            Self::Classify { .. } => 1.0,
            // A violation that is a hundredth of the tube's width is small whatever the targets.
            Self::Regress { targets, epsilon } => {
                target_range(targets, rows).max(10.0 * epsilon).min(1.0)
            }
            Self::NuRegress { targets, .. } => target_range(targets, rows).min(1.0),
            Self::OneClass { .. } => bounds.iter().copied().fold(0.0, f64::max).min(1.0),
        }
    }

    pub(crate) fn classes(self) -> usize {
        if let Self::Classify { classes, .. } = self { classes } else { 1 }
    }

    pub(crate) fn class_of(self, row: u32) -> u32 {
        if let Self::Classify { labels, .. } = self { labels[row as usize] } else { 0 }
    }

    /// Equal for two rows if their labels or targets are.
    fn tag(self, row: u32) -> u64 {
        match self {
            Self::Regress { targets, .. } | Self::NuRegress { targets, .. } => {
                targets[row as usize].to_bits()
            }
            _ => u64::from(self.class_of(row)),
        }
    }

    /// The two classes of each problem. Tasks without classes have the one pair (0, 1).
    fn pairs(self) -> Vec<Pair> {
        let classes = self.classes().max(2);
        (0..classes)
            .flat_map(|first| (first + 1..classes).map(move |second| (first, second)))
            .collect()
    }
}

type Pair = (usize, usize);

/// The row of the coefficients in which a vector of `class` keeps its multiplier for `pair`.
fn opponent(class: u32, (first, second): Pair) -> usize {
    if class as usize == first { second - 1 } else { first }
}

struct Training<'a> {
    matrix: Matrix<'a>,
    task: Task<'a>,
    distinct: Distinct,
    bounds: &'a [f64],
    settings: Settings,
    /// See [`tolerance`](super::tolerance).
    unit: f64,
    kernel_range: f64,
    control: &'a Control,
}

impl Training<'_> {
    fn relative_tol(&self) -> f64 {
        self.settings.tol * self.unit
    }

    fn encoding(&self, kernel: Kernel) -> Encoding {
        let negligible =
            SKIPPED_SHARE_OF_TOL * self.relative_tol() / self.bounds.iter().sum::<f64>();
        let rows = &self.distinct.rows;
        Encoding::fit(kernel, self.matrix, rows)
            .packing_bits(self.matrix, rows)
            .with_cutoff(negligible.min(f32::ROUNDING))
    }

    fn dual(&self, (first, second): Pair) -> Result<Dual> {
        let Distinct { rows, bounds, classes, .. } = &self.distinct;
        let class = |class: usize| classes[class].clone();
        let row = |point: u32| rows[point as usize] as usize;
        Ok(match self.task {
            Task::Classify { nu: None, .. } => {
                Dual::classification(class(first), class(second), bounds)
            }
            Task::Classify { nu: Some(nu), .. } => {
                Dual::nu_classification(class(first), class(second), bounds, nu)?
            }
            Task::Regress { targets, epsilon } => {
                Dual::regression(class(0), bounds, |point| targets[row(point)], epsilon)
            }
            Task::NuRegress { targets, nu } => {
                Dual::nu_regression(class(0), bounds, |point| targets[row(point)], nu)
            }
            Task::OneClass { nu } => Dual::one_class(class(0), bounds, nu),
        })
    }

    /// Each problem's share of the multipliers to start from.
    fn first_guesses(&self, start: Option<Multipliers>) -> Result<Vec<Solution>> {
        let pairs = self.task.pairs();
        let Some(Multipliers { support, coefficients }) = start else {
            return filled(Solution::default(), pairs.len());
        };
        let fits = coefficients.dim() == (self.task.classes().max(2) - 1, support.len());
        ensure!(
            fits && support.iter().all(|&row| (row as usize) < self.matrix.rows()),
            "the warm start does not fit the data"
        );
        let mut point_of = vec![None; self.matrix.rows()];
        for point in 0..self.distinct.rows.len() as u32 {
            for &row in self.distinct.members(point) {
                point_of[row as usize] = Some(point);
            }
        }
        let mut by_class = vec![Vec::new(); self.task.classes().max(2)];
        for (column, &row) in support.iter().enumerate() {
            by_class[self.task.class_of(row) as usize]
                .extend(point_of[row as usize].map(|point| (column, point)));
        }
        let guess = |pair: Pair| {
            let mut multipliers = HashMap::default();
            for class in [pair.0, pair.1] {
                for &(column, point) in &by_class[class] {
                    *multipliers.entry(point).or_default() +=
                        coefficients[(opponent(class as u32, pair), column)];
                }
            }
            Solution { multipliers, ..Solution::default() }
        };
        Ok(pairs.into_iter().map(guess).collect())
    }

    /// Solves in float32 where that may be enough, and in float64 whatever is then left.
    fn solve_in_rising_precision(
        &self,
        encoding: &Arc<Encoding>,
        solutions: &mut [Solution],
    ) -> Result<()> {
        let rows = &self.distinct.rows;
        if rows.len() >= LEAST_FLOAT32_ROWS {
            let points = Points::<f32>::encode(encoding, self.matrix, rows)?;
            let typical_bound =
                self.distinct.bounds.iter().sum::<f64>() / self.matrix.rows() as f64;
            if is_promising(&points, typical_bound, self.relative_tol()) {
                let norms = (0..rows.len() as u32).map(|point| points.norm(point)).collect();
                let check = GradientCheck { matrix: self.matrix, rows, encoding, norms };
                self.solve(&*self.gram(points)?, Some(&check), solutions)?;
            }
        }
        if solutions.iter().any(|solution| solution.status.is_none()) {
            let points = Points::encode_exactly(encoding, self.matrix, rows)?;
            let norm = points.max_norm();
            let cancels = points.encoding().has_cancelled::<f64>(norm, self.settings.tol);
            let in_range =
                norm.sqrt() < f64::LARGEST && kernel_size(encoding, norm).sqrt() < f64::LARGEST;
            ensure!(
                in_range,
                "the kernel's values are not finite: the data contains large values and needs to be scaled"
            );
            self.solve(&*self.gram(points)?, None, solutions)?;
            if cancels {
                solutions[0].status = solutions[0].status.max(Some(Status::Imprecise));
            }
        }
        Ok(())
    }

    fn gram<T: Real>(&self, points: Points<T>) -> Result<Box<dyn Gram<T> + '_>> {
        let encoding = points.encoding();
        Ok(if encoding.kernel().is_linear() {
            Box::new(Linear::new(points, self.matrix, &self.distinct.rows))
        } else if encoding.is_wide() && !encoding.has_cutoff() {
            Box::new(Cached::new(points, &self.distinct.classes, self.settings.cache_bytes)?)
        } else {
            Box::new(points)
        })
    }

    /// Works on each problem that has no status yet.
    fn solve<T: Real>(
        &self,
        gram: &dyn Gram<T>,
        check: Option<&GradientCheck>,
        solutions: &mut [Solution],
    ) -> Result<()> {
        let share = 1.0 / solutions.len() as f64;
        let mut open: Vec<_> = self
            .task
            .pairs()
            .into_iter()
            .zip(solutions)
            .filter(|(_, solution)| solution.status.is_none())
            .collect();
        let waiting = AtomicUsize::new(open.len());
        let at_once = if gram.is_shared() { 1 } else { rayon::current_num_threads() };
        let solve = |(pair, solution): &mut (Pair, &mut Solution)| {
            // The time that is left is shared evenly among the problems that are left.
            let turns = waiting.fetch_sub(1, Relaxed).div_ceil(at_once) as u32;
            let now = Instant::now();
            let deadline =
                self.control.deadline().map(|end| now + end.saturating_duration_since(now) / turns);
            let problem = self.dual(*pair)?;
            let unit = self.unit.min(problem.capacity() * self.kernel_range);
            let run = Run {
                gram,
                check,
                settings: self.settings,
                unit,
                control: &self.control.until(deadline).part(share),
            };
            run.improve(problem, solution)
        };
        if at_once == 1 {
            open.iter_mut().try_for_each(solve)
        } else {
            open.par_iter_mut().with_max_len(1).try_for_each(solve)
        }
    }

    fn assemble(&self, solutions: &[Solution]) -> Result<Fit> {
        let mut entries = Vec::new();
        for (pair, solution) in self.task.pairs().into_iter().zip(solutions) {
            for (&point, &beta) in &solution.multipliers {
                self.distinct.distribute(point, beta, self.bounds, |row, share| {
                    entries.push((
                        row,
                        opponent(self.task.class_of(row), pair),
                        share / solution.margin,
                    ));
                });
            }
        }
        let mut column_of = vec![None; self.matrix.rows()];
        let mut support: Vec<u32> = entries
            .iter()
            .map(|entry| entry.0)
            .filter(|&row| column_of[row as usize].replace(0).is_none())
            .collect();
        support.sort_unstable_by_key(|&row| (self.task.class_of(row), row));
        for (column, &row) in (0_u32..).zip(&support) {
            column_of[row as usize] = Some(column);
        }
        let opponents = self.task.classes().max(2) - 1;
        let mut coefficients = zeros((opponents, support.len()))?;
        for (row, other, value) in entries {
            coefficients[(other, column_of[row as usize].unwrap_or(0) as usize)] = value;
        }
        let intercepts: Vec<f64> =
            solutions.iter().map(|solution| solution.intercept / solution.margin).collect();
        let finite = coefficients.iter().chain(&intercepts).all(|value| value.is_finite());
        ensure!(
            finite,
            "the dual coefficients or intercepts are not finite: the data contains large values and needs to be scaled"
        );
        Ok(Fit {
            support,
            coefficients,
            intercepts,
            steps: solutions.iter().map(|solution| solution.steps).collect(),
            status: solutions
                .iter()
                .filter_map(|solution| solution.status)
                .max()
                .unwrap_or(Status::Converged),
        })
    }
}
