//! From a problem to a fitted SVM, by way of a solution for each pair of classes.

use ndarray::Array2;

use super::problem::{Multipliers, Problem};
use super::run::{Run, Solution};
use super::training::{Training, Work};
use super::turns::in_turns;
use crate::error::ensure;
use crate::memory::zeros;
use crate::simd::Real;
use crate::task::opponent;
use crate::{Control, Result, Status};

/// A fitted SVM.
#[derive(Debug)]
pub struct Fit {
    /// The support vectors' rows, by class and then by number.
    pub support: Vec<u32>,
    /// As in [`Multipliers`].
    pub coefficients: Array2<f64>,
    /// As in [`Multipliers`], if they were asked for.
    pub sums: Option<Array2<f64>>,
    /// One intercept for each problem.
    pub intercepts: Vec<f64>,
    /// The steps taken for each problem.
    pub steps: Vec<u64>,
    /// The worst of the problems' outcomes.
    pub status: Status,
}

impl Problem<'_> {
    /// Trains, from `start` if there is one. At the deadline of `control`, the result is the best so far.
    pub fn solve(
        self,
        start: Option<Multipliers>,
        keeps_sums: bool,
        control: &Control,
    ) -> Result<Fit> {
        let training = Training::new(self, control)?;
        let mut solving = Solving { solutions: training.first_guesses(start)?, keeps_sums };
        training.in_integers(&mut solving)?;
        if solving.is_open() {
            training.in_float32(&mut solving)?;
        }
        let mut is_imprecise = false;
        if solving.is_open() {
            // Nothing in float64 would notice that they were summed in float32.
            for solution in solving.solutions.iter_mut().filter(|own| own.status.is_none()) {
                solution.sums.take_if(|_| self.kernel.is_some());
            }
            is_imprecise = training.in_float64(&mut solving)?;
        }
        let mut fit = training.assemble(&solving.solutions)?;
        fit.sums = keeps_sums.then(|| training.gather_sums(&solving.solutions)).transpose()?;
        if is_imprecise {
            fit.status = fit.status.max(Status::Imprecise);
        }
        Ok(fit)
    }
}

struct Solving {
    solutions: Vec<Solution>,
    keeps_sums: bool,
}

impl Solving {
    fn is_open(&self) -> bool {
        self.solutions.iter().any(|solution| solution.status.is_none())
    }
}

impl Work for Solving {
    /// Works on each problem that has no status yet.
    fn run<T: Real>(&mut self, training: &Training, run: Run<T>) -> Result<()> {
        let all = self.solutions.len();
        let pairs = training.problem.task.pairs().into_iter().zip(&mut self.solutions);
        let mut open: Vec<_> = pairs.filter(|(_, solution)| solution.status.is_none()).collect();
        let control = run.control.part(open.len() as f64 / all as f64);
        in_turns(&mut open, run.gram.is_shared(), &control, |(pair, solution), control| {
            Run { control, ..run }.improve(training.dual(*pair)?, solution)?;
            solution.sums.take_if(|_| !self.keeps_sums || solution.status.is_none());
            Ok(())
        })
    }
}

impl Training<'_> {
    fn gather_sums(&self, solutions: &[Solution]) -> Result<Array2<f64>> {
        let mut all = zeros((self.problem.matrix.rows(), self.problem.task.opponents()))?;
        all.fill(f64::NAN);
        for (pair, solution) in self.problem.task.pairs().into_iter().zip(solutions) {
            for (point, sum) in self.points(pair).zip(solution.sums.iter().flatten()) {
                for &row in self.distinct.members(point) {
                    all[(row as usize, opponent(self.problem.task.class_of(row), pair))] =
                        sum / solution.margin;
                }
            }
        }
        Ok(all)
    }

    fn assemble(&self, solutions: &[Solution]) -> Result<Fit> {
        let mut entries = Vec::new();
        for (pair, solution) in self.problem.task.pairs().into_iter().zip(solutions) {
            for (&point, &beta) in &solution.multipliers {
                self.distinct.distribute(point, beta, self.problem.bounds, |row, share| {
                    entries.push((
                        row,
                        opponent(self.problem.task.class_of(row), pair),
                        share / solution.margin,
                    ));
                });
            }
        }
        let mut column_of = vec![None; self.problem.matrix.rows()];
        let mut support: Vec<u32> = entries
            .iter()
            .map(|entry| entry.0)
            .filter(|&row| column_of[row as usize].replace(0).is_none())
            .collect();
        support.sort_unstable_by_key(|&row| (self.problem.task.class_of(row), row));
        for (column, &row) in (0_u32..).zip(&support) {
            column_of[row as usize] = Some(column);
        }
        let opponents = self.problem.task.opponents();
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
            sums: None,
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
