//! A problem's rows made ready for the solver: merged, encoded, and in the precision that they need.

use std::sync::Arc;

use foldhash::HashMap;

use super::distinct::Distinct;
use super::dual::Dual;
use super::gram::{Cached, Gram, Linear, Precomputed, Stored};
use super::precision::{GradientCheck, is_promising, kernel_size, may_cancel};
use super::problem::{Multipliers, Problem};
use super::run::{Run, Solution};
use super::solver::WORKING_SET;
use super::tolerance::{kernel_range, unit};
use crate::error::ensure;
use crate::memory::filled;
use crate::pairwise::{Encoding, Kernel, Points};
use crate::simd::Real;
use crate::task::{Pair, Task, opponent};
use crate::{Control, Result};

/// All skipped kernel values together move a gradient by at most this share of `tol`.
const SKIPPED_SHARE_OF_TOL: f64 = 0.01;
/// Smaller problems are solved in no time in float64, and more exactly.
const LEAST_FLOAT32_ROWS: usize = 512;
/// The whole matrix of this many rows takes 25 MB in float32.
const MOST_STORED_ROWS: usize = 2500;
/// Rounding rows to integers repays its corrections from this many on, at this share of the cost.
const LEAST_ROUNDED_ROWS: usize = 4096;
const ROUNDED_SHARE: f64 = 0.6;

/// What is done with the kernel matrix, in whichever precision it comes.
pub(super) trait Work {
    fn run<T: Real>(&mut self, training: &Training, run: Run<T>) -> Result<()>;
}

pub(super) struct Training<'a> {
    pub problem: Problem<'a>,
    pub distinct: Distinct,
    /// None for a precomputed kernel.
    encoding: Option<Arc<Encoding>>,
    /// The same for float32, unless the rows are too few for that.
    single: Option<Arc<Encoding>>,
    /// See [`tolerance`](super::tolerance).
    unit: f64,
    kernel_range: f64,
    control: &'a Control,
}

impl<'a> Training<'a> {
    pub fn new(problem: Problem<'a>, control: &'a Control) -> Result<Self> {
        let Problem { matrix, kernel, task, bounds, .. } = problem;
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
        let unit = unit(task, &distinct.rows, bounds);
        let kernel_range = kernel_range(kernel, matrix, &distinct.rows, &untimed)?;
        let mut training =
            Self { problem, distinct, encoding: None, single: None, unit, kernel_range, control };
        training.encoding = kernel.map(|kernel| Arc::new(training.encode(kernel)));
        if let Some(encoding) = training.encoding.as_ref().filter(|encoding| encoding.has_cutoff())
        {
            training.distinct.sort_spatially(encoding, matrix, &untimed)?;
        }
        let rows = &training.distinct.rows;
        let single = training.encoding.as_deref().filter(|_| rows.len() >= LEAST_FLOAT32_ROWS);
        training.single = single.map(|own| Arc::new(own.clone().packing_integers(matrix, rows)));
        Ok(training)
    }

    /// The mean number of points in a problem.
    fn typical_size(&self) -> usize {
        2 * self.distinct.rows.len() / self.problem.task.classes().max(2)
    }

    fn relative_tol(&self) -> f64 {
        self.problem.settings.tol * self.unit
    }

    fn encode(&self, kernel: Kernel) -> Encoding {
        let negligible =
            SKIPPED_SHARE_OF_TOL * self.relative_tol() / self.problem.bounds.iter().sum::<f64>();
        let rows = &self.distinct.rows;
        Encoding::fit(kernel, self.problem.matrix, rows)
            .packing_bits(self.problem.matrix, rows)
            .with_cutoff(negligible.min(f32::ROUNDING))
    }

    pub fn dual(&self, (first, second): Pair) -> Result<Dual> {
        let Distinct { rows, bounds, classes, .. } = &self.distinct;
        let class = |class: usize| classes[class].clone();
        let row = |point: u32| rows[point as usize] as usize;
        Ok(match self.problem.task {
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
    pub fn first_guesses(&self, start: Option<Multipliers>) -> Result<Vec<Solution>> {
        let pairs = self.problem.task.pairs();
        let Some(Multipliers { support, coefficients, sums }) = start else {
            return filled(Solution::default(), pairs.len());
        };
        let fits = coefficients.dim() == (self.problem.task.opponents(), support.len())
            && sums.is_none_or(|sums| {
                sums.dim() == (self.problem.matrix.rows(), coefficients.nrows())
            });
        ensure!(
            fits && support.iter().all(|&row| (row as usize) < self.problem.matrix.rows()),
            "the warm start does not fit the data"
        );
        let mut point_of = vec![None; self.problem.matrix.rows()];
        for point in 0..self.distinct.rows.len() as u32 {
            for &row in self.distinct.members(point) {
                point_of[row as usize] = Some(point);
            }
        }
        let mut by_class = vec![Vec::new(); self.problem.task.classes().max(2)];
        for (column, &row) in support.iter().enumerate() {
            by_class[self.problem.task.class_of(row) as usize]
                .extend(point_of[row as usize].map(|point| (column, point)));
        }
        // The sums include any support vector that has since lost its weight.
        let sums = sums.filter(|_| support.iter().all(|&row| point_of[row as usize].is_some()));
        let guess = |pair: Pair| {
            let mut multipliers = HashMap::default();
            for class in [pair.0, pair.1] {
                for &(column, point) in &by_class[class] {
                    *multipliers.entry(point).or_default() +=
                        coefficients[(opponent(class as u32, pair), column)];
                }
            }
            let sums = sums.and_then(|sums| {
                let rows = self.points(pair).map(|point| self.distinct.rows[point as usize]);
                let sum =
                    |row| sums[(row as usize, opponent(self.problem.task.class_of(row), pair))];
                rows.map(|row| Some(sum(row)).filter(|sum| sum.is_finite())).collect()
            });
            Solution { multipliers, sums, ..Solution::default() }
        };
        Ok(pairs.into_iter().map(guess).collect())
    }

    /// The points of a problem's variables, in order.
    pub fn points(&self, (first, second): Pair) -> impl Iterator<Item = u32> {
        let classes = &self.distinct.classes;
        let again =
            if matches!(self.problem.task, Task::NuRegress { .. }) { first } else { second };
        classes[first].clone().chain(classes.get(again).cloned().unwrap_or_default())
    }

    /// Does `work` on rows that are rounded to integers, if that is much faster than float32.
    pub fn in_integers(&self, work: &mut impl Work) -> Result<()> {
        let (matrix, rows) = (self.problem.matrix, &self.distinct.rows);
        let is_large = self.typical_size() >= LEAST_ROUNDED_ROWS;
        let Some(encoding) = self.single.as_ref().filter(|encoding| is_large && encoding.is_wide())
        else {
            return Ok(());
        };
        let rounded = encoding.rounding_to_integers(matrix, rows);
        match rounded.filter(|rounded| rounded.cost() < ROUNDED_SHARE * encoding.cost()) {
            Some(rounded) => self.in_single(&Arc::new(rounded), true, work).map(drop),
            None => Ok(()),
        }
    }

    /// Does `work` in float32, if that may be enough. Returns whether it did.
    pub fn in_float32(&self, work: &mut impl Work) -> Result<bool> {
        self.single.as_ref().map_or(Ok(false), |encoding| self.in_single(encoding, false, work))
    }

    fn in_single(
        &self,
        rough: &Arc<Encoding>,
        is_rounded: bool,
        work: &mut impl Work,
    ) -> Result<bool> {
        let (matrix, rows) = (self.problem.matrix, &self.distinct.rows);
        let encoding = self.encoding.as_ref().unwrap_or(rough);
        let points = Points::<f32>::encode(rough, matrix, rows)?;
        let typical_bound = self.distinct.bounds.iter().sum::<f64>() / matrix.rows() as f64;
        if !is_promising(&points, typical_bound, self.relative_tol()) {
            return Ok(false);
        }
        let points = points
            .expanding_norms(|own, norm| may_cancel(own, norm, typical_bound, self.relative_tol()));
        let rough = &Arc::clone(points.encoding());
        let norms = (0..rows.len() as u32).map(|point| points.norm(point)).collect();
        let residuals = is_rounded.then(|| rough.residuals(matrix, rows));
        let check = GradientCheck { matrix, rows, encoding, rough, residuals, norms };
        self.run(work, &*self.gram(points)?, Some(&check)).map(|()| true)
    }

    /// Does `work` in float64. Returns whether even that is too coarse for the kernel's values.
    pub fn in_float64(&self, work: &mut impl Work) -> Result<bool> {
        let (matrix, rows) = (self.problem.matrix, &self.distinct.rows);
        let Some(encoding) = &self.encoding else {
            return self.run::<f64>(work, &Precomputed { matrix, rows }, None).map(|()| false);
        };
        let points = Points::encode_exactly(encoding, matrix, rows)?;
        let norm = points.max_norm();
        let cancels = points.encoding().has_cancelled::<f64>(norm, self.problem.settings.tol);
        let in_range =
            norm.sqrt() < f64::LARGEST && kernel_size(encoding, norm).sqrt() < f64::LARGEST;
        ensure!(
            in_range,
            "the kernel's values are not finite: the data contains large values and needs to be scaled"
        );
        self.run(work, &*self.gram(points)?, None).map(|()| cancels)
    }

    fn run<T: Real>(
        &self,
        work: &mut impl Work,
        gram: &dyn Gram<T>,
        check: Option<&GradientCheck>,
    ) -> Result<()> {
        let Self { unit, kernel_range, control, .. } = *self;
        work.run(
            self,
            Run { gram, check, settings: self.problem.settings, unit, kernel_range, control },
        )
    }

    fn gram<T: Real>(&self, points: Points<T>) -> Result<Box<dyn Gram<T> + '_>> {
        let encoding = points.encoding();
        let (rows, is_large) = (self.distinct.rows.len(), self.typical_size() > WORKING_SET);
        // Pairs that are one working set each need every value, and few rows need most.
        let is_stored = rows <= if is_large { 2 * WORKING_SET } else { MOST_STORED_ROWS };
        Ok(if encoding.is_wide() && is_stored {
            Box::new(Stored::new(&points, &self.control.until(None))?)
        } else if encoding.kernel().is_linear() {
            Box::new(Linear::new(points, self.problem.matrix, &self.distinct.rows))
        } else if is_large && encoding.is_wide() && !encoding.has_cutoff() {
            Box::new(Cached::new(
                points,
                &self.distinct.classes,
                self.problem.settings.cache_bytes,
            )?)
        } else {
            Box::new(points)
        })
    }
}
