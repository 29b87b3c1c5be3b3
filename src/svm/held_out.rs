//! Decision values of rows that a classifier was trained without, for calibrating probabilities.
//!
//! Each fold starts from the solution on all rows (DeCoste and Wagstaff, "Alpha seeding for support
//! vector machines", KDD 2000). Leaving out a row that is no support vector changes nothing, so a
//! fold is solved among the support vectors and the rows nearest to the margin. The rows beyond
//! those keep the whole model's value.

use std::ops::Range;

use ndarray::Array2;

use super::dual::Dual;
use super::gram::Gram;
use super::problem::{Multipliers, Problem};
use super::run::{LEAST_MARGIN, Run, Solution};
use super::solver::{Kkt, Solver, Variable};
use super::training::{Training, Work};
use super::turns::in_turns;
use crate::error::ensure;
use crate::memory::zeros;
use crate::simd::Real;
use crate::task::{Pair, Task, opponent};
use crate::{Control, Result, Status};

/// For each class, a fold keeps this many rows beyond the margin for each support vector, and at least this many.
const NEAR_PER_VECTOR: usize = 2;
const LEAST_NEAR: usize = 128;

/// How to hold rows out.
#[derive(Clone, Copy, Debug)]
pub struct Folds<'a> {
    /// Each row's fold. A row with a number from `count` on is never held out.
    pub of_row: &'a [u32],
    /// The number of folds.
    pub count: usize,
    /// A pair of classes stops taking folds once it has held out this many support vectors of each.
    pub vectors: usize,
}

/// The value of some rows under one pair's problem.
type Scores = Vec<(u32, f64)>;

impl Problem<'_> {
    /// Each row's decision values when its fold is left out of `solution`, and the worst of the folds'
    /// outcomes. There is a column for each other class, with NaN where a fold was not needed.
    pub fn cross_validate(
        self,
        solution: Multipliers,
        folds: Folds,
        control: &Control,
    ) -> Result<(Array2<f64>, Status)> {
        ensure!(matches!(self.task, Task::Classify { .. }), "only classes are cross-validated");
        ensure!(folds.of_row.len() == self.matrix.rows(), "each row needs a fold");
        let training = Training::new(self, control)?;
        let pairs = self.task.pairs().into_iter().zip(training.first_guesses(Some(solution))?);
        let pairs = pairs.map(|(pair, solution)| (pair, solution, Vec::new())).collect();
        let mut validation = CrossValidation { folds, pairs };
        if !training.in_float32(&mut validation)? {
            training.in_float64(&mut validation)?;
        }
        validation.assemble(&training)
    }
}

struct CrossValidation<'a> {
    folds: Folds<'a>,
    /// Each pair, its solution on all rows, and what its folds have found.
    pairs: Vec<(Pair, Solution, Scores)>,
}

impl CrossValidation<'_> {
    /// A row for each input row and a column for each other class, and the worst of the folds' outcomes.
    fn assemble(self, training: &Training) -> Result<(Array2<f64>, Status)> {
        let task = training.problem.task;
        let mut values = zeros((self.folds.of_row.len(), task.opponents()))?;
        values.fill(f64::NAN);
        let mut worst = Status::Converged;
        for (pair, solution, scores) in self.pairs {
            worst = worst.max(solution.status.unwrap_or(worst));
            for (row, value) in scores {
                values[(row as usize, opponent(task.class_of(row), pair))] = value;
            }
        }
        Ok((values, worst))
    }
}

impl Work for CrossValidation<'_> {
    fn run<T: Real>(&mut self, training: &Training, run: Run<T>) -> Result<()> {
        in_turns(
            &mut self.pairs,
            run.gram.is_shared(),
            run.control,
            |(pair, solution, scores), control| {
                let whole = Whole::new(training, *pair, solution, &Run { control, ..run })?;
                let mut folds: Vec<_> = (0..whole.folds_needed(self.folds))
                    .map(|fold| (fold as u32, Solution::default(), Scores::new()))
                    .collect();
                in_turns(&mut folds, false, control, |(fold, solution, scores), control| {
                    let is_held_out = |row: u32| self.folds.of_row[row as usize] == *fold;
                    (*solution, *scores) =
                        whole.without(is_held_out, Run { check: None, control, ..run })?;
                    Ok(())
                })?;
                solution.status = folds.iter().filter_map(|fold| fold.1.status).max();
                *scores = folds.into_iter().flat_map(|fold| fold.2).collect();
                Ok(())
            },
        )
    }
}

/// One pair's problem on all of its rows, solved.
struct Whole<'a> {
    training: &'a Training<'a>,
    problem: Dual,
    /// Kβ at each variable.
    sums: Vec<f64>,
    intercept: f64,
    margin: f64,
    /// Whether each variable takes part in the folds.
    is_near: Vec<bool>,
}

impl<'a> Whole<'a> {
    fn new<T: Real>(
        training: &'a Training<'a>,
        pair: Pair,
        solution: &mut Solution,
        run: &Run<T>,
    ) -> Result<Self> {
        let mut problem = training.dual(pair)?;
        let (p, untimed) = (problem.gradient(), run.control.until(None));
        let scale = problem.start_from(&solution.multipliers);
        solution.initialize(
            &Solver::new(run.gram, 0.0, 0, &untimed),
            &mut problem.variables,
            scale,
        )?;
        let (intercept, margin) = problem.intercept_and_margin(&problem.variables);
        let margin = if margin < LEAST_MARGIN { 1.0 } else { margin };

        let thresholds = Kkt::of(&problem.variables, 0.0).map(|group| group.threshold());
        let violation = |place: &usize| {
            let variable: &Variable = &problem.variables[*place];
            variable.violation(thresholds[usize::from(variable.group)], 0.0)
        };
        let mut is_near: Vec<bool> = problem.variables.iter().map(|v| v.beta != 0.0).collect();
        for class in problem.classes() {
            let mut others: Vec<usize> = class.clone().filter(|&place| !is_near[place]).collect();
            let count = LEAST_NEAR.max(NEAR_PER_VECTOR * (class.len() - others.len()));
            if count < others.len() {
                others.select_nth_unstable_by(count, |a, b| violation(b).total_cmp(&violation(a)));
            }
            others.iter().take(count).for_each(|&place| is_near[place] = true);
        }
        let sums = problem.sums_from(&p);
        Ok(Self { training, problem, sums, intercept, margin, is_near })
    }

    fn folds_needed(&self, folds: Folds) -> usize {
        let vectors = |class: Range<usize>| {
            self.problem.variables[class].iter().filter(|v| v.beta != 0.0).count()
        };
        let least = self.problem.classes().map(vectors).into_iter().min().unwrap_or(0);
        (folds.count * folds.vectors).div_ceil(least.max(1)).min(folds.count)
    }

    /// The solution without some rows, and their values under it.
    fn without<T: Real>(
        &self,
        is_held_out: impl Fn(u32) -> bool,
        run: Run<T>,
    ) -> Result<(Solution, Scores)> {
        let Training { distinct, problem, .. } = self.training;
        let held_out =
            |point: u32| distinct.members(point).iter().copied().filter(|&row| is_held_out(row));
        let (mut solution, mut scores, mut targets) =
            (Solution::default(), Scores::new(), Vec::new());
        let (mut kept, mut sums, mut weights) = (Vec::new(), Vec::new(), (0.0, 0.0));
        for ((variable, &sum), &is_near) in
            self.problem.variables.iter().zip(&self.sums).zip(&self.is_near)
        {
            let (point, members) = (variable.row, distinct.members(variable.row));
            let left = members.iter().filter(|&&row| !is_held_out(row));
            let bound = left.fold(0.0, |bound, &row| bound + problem.bounds[row as usize]);
            weights = (weights.0 + bound, weights.1 + distinct.bounds[point as usize]);
            if !is_near {
                scores
                    .extend(held_out(point).map(|row| (row, (sum + self.intercept) / self.margin)));
                continue;
            }
            targets.extend(held_out(point).next().map(|_| point));
            solution.multipliers.extend((variable.beta != 0.0).then_some((point, variable.beta)));
            if bound > 0.0 {
                let (lower, upper) = (variable.lower.max(-bound), variable.upper.min(bound));
                kept.push(Variable {
                    lower,
                    upper,
                    gradient: variable.gradient + sum,
                    ..*variable
                });
                sums.push(sum);
            }
        }
        solution.sums = Some(sums);
        run.improve(self.problem.among(kept, weights.0 / weights.1), &mut solution)?;

        let mut multipliers: Vec<(u32, f64)> = solution.multipliers.drain().collect();
        multipliers.sort_unstable_by_key(|multiplier| multiplier.0);
        let values = values_at(run.gram, &targets, multipliers, &run.control.until(None))?;
        for (&point, sum) in targets.iter().zip(values) {
            scores.extend(
                held_out(point).map(|row| (row, (sum + solution.intercept) / solution.margin)),
            );
        }
        Ok((solution, scores))
    }
}

fn values_at<T>(
    gram: &dyn Gram<T>,
    targets: &[u32],
    multipliers: Vec<(u32, f64)>,
    control: &Control,
) -> Result<Vec<f64>> {
    let (sources, weights): (Vec<u32>, Vec<f64>) = multipliers.into_iter().unzip();
    let mut sums = vec![0.0; targets.len()];
    gram.onto(targets, control)?(&sources, &weights, &mut sums)?;
    Ok(sums)
}
