//! One problem's way through the solver, in one precision and within its budgets.

use std::collections::BTreeMap;

use foldhash::HashMap;

use super::dual::{Dual, rescale};
use super::gram::Gram;
use super::precision::{Gradient, GradientCheck};
use super::solver::{Solver, Variable};
use crate::matrix::spread_sample;
use crate::simd::Real;
use crate::{Control, Error, Result, Status};

/// Without `max_steps`, a problem gets the larger of these: some seconds' worth, or this many a row.
const LEAST_STEP_LIMIT: u64 = 20_000_000;
const STEP_LIMIT_PER_VARIABLE: u64 = 1000;
/// The most steps for coming closer than `tol` itself. Tiny targets under an ordinary C pose the
/// problem of a huge C, which would take very long to solve closely.
const RELATIVE_STEPS_PER_VARIABLE: u64 = 50;
/// Those steps go by stages, each of which divides the violation by this.
const STAGE_SHRINK: f64 = 1.5;
/// If they do not suffice, this many points along the way are averaged.
const AVERAGED_POINTS: u64 = 50;
/// Smaller problems are allowed the steps of one of this size, which take no time.
const LEAST_VARIABLES: usize = 1000;
/// Steps times variables that take well under a millisecond.
const LEAST_WORK: usize = 300_000;
/// Steps that are taken even past the deadline, so that there is a model to return.
const LEAST_STEPS: u64 = 64;
/// A warm start's support is solved only this far, since the other rows will move it again.
const GUESS_TOL: f64 = 0.05;
/// If float32's gradient needs correcting more often than this, float64 takes over.
const MAX_CORRECTIONS: usize = 3;
/// Variables of each kind from which the intercept of an unfinished solution is estimated.
const INTERCEPT_SAMPLE: usize = 256;
/// Solving a ν-SVC to `tol` of its margin may take this many times the steps that `tol` took: the
/// first while the margin is lost in the violation, and may be none at all, and then the second.
const MARGIN_STEPS_FACTORS: (u64, u64) = (6, 200);
/// Rows that are rounded to bytes are solved this far before their gradient is first corrected.
const ROUNDED_TOL: f64 = 0.05;
/// A ν-SVC's margin below this is no margin: ν is less than the share of unavoidable errors.
pub(super) const LEAST_MARGIN: f64 = 1e-6;

/// A multiplier that is within this share of a known one is the same.
const ROUNDING: f64 = 1e-12;

/// One step for each variable, and more where those are so few that steps take no time.
fn least_steps(variables: usize) -> u64 {
    variables.max(LEAST_VARIABLES).max(LEAST_WORK / variables.max(1)) as u64
}

/// How far and with what means to solve.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The KKT violation at which to stop.
    pub tol: f64,
    /// The most steps for one problem. Without it, a limit far above any sound problem's need.
    pub max_steps: Option<u64>,
    /// The memory for cached kernel values.
    pub cache_bytes: usize,
}

/// What is known of one problem's solution.
#[derive(Clone, Debug, Default)]
pub(super) struct Solution {
    /// The non-zero multipliers, by point.
    pub multipliers: HashMap<u32, f64>,
    /// Their products with the kernel matrix at each variable, if those are known.
    pub sums: Option<Vec<f64>>,
    pub intercept: f64,
    /// What the multipliers and the intercept are to be divided by.
    pub margin: f64,
    pub steps: u64,
    /// None while there is work to do.
    pub status: Option<Status>,
    /// How much of this problem has been reported as done, from 0 to 1.
    pub progress: f64,
}

impl Solution {
    /// Turns each variable's `gradient` from p into p − Kβ, where β is near `scale` times the
    /// multipliers. With their sums known, only the difference takes a product.
    pub fn initialize<T: Real>(
        &mut self,
        solver: &Solver<T>,
        variables: &mut [Variable],
        scale: f64,
    ) -> Result<()> {
        let Some(sums) = self.sums.take() else {
            return solver.initialize(variables);
        };
        let mut excess: BTreeMap<u32, f64> =
            self.multipliers.iter().map(|(&point, beta)| (point, -scale * beta)).collect();
        for (variable, sum) in variables.iter_mut().zip(sums) {
            variable.gradient -= scale * sum;
            if variable.beta != 0.0 {
                *excess.entry(variable.row).or_default() += variable.beta;
            }
        }
        let known = |point| scale * self.multipliers.get(point).copied().unwrap_or(0.0);
        let excess =
            excess.iter().filter(|(point, excess)| excess.abs() > ROUNDING * known(*point).abs());
        solver.subtract_sums(excess.map(|(&point, &excess)| (point, excess)), variables)
    }
}

#[derive(Clone, Copy)]
pub(super) struct Run<'a, T> {
    pub gram: &'a dyn Gram<T>,
    /// Present in float32, whose result must be checked.
    pub check: Option<&'a GradientCheck<'a>>,
    pub settings: Settings,
    /// At most 1. See [`tolerance`](super::tolerance).
    pub unit: f64,
    pub kernel_range: f64,
    pub control: &'a Control,
}

impl<T: Real> Run<'_, T> {
    /// Goes on from `solution`. It is left without a status if it needs more precision.
    pub fn improve(&self, mut problem: Dual, solution: &mut Solution) -> Result<()> {
        let p = problem.gradient();
        let default_limit = LEAST_STEP_LIMIT.max(STEP_LIMIT_PER_VARIABLE * p.len() as u64);
        let limit = self.settings.max_steps.unwrap_or(default_limit).saturating_sub(solution.steps);
        let mut solver = Solver::new(self.gram, problem.epsilon, limit, self.control);
        let is_inherited = solution.sums.is_some();
        let outcome = self.start(&mut solver, &mut problem, &p, solution).and_then(|()| {
            self.converge(&mut solver, &mut problem, &p, is_inherited, &mut solution.progress)
        });
        solution.steps += solver.steps;

        let estimate = match outcome {
            Err(Error::OutOfTime) => {
                solution.status = Some(Status::OutOfTime);
                self.finish_early(&mut problem, &p)?
            }
            status => {
                solution.status = status?;
                solution.sums = Some(problem.sums_from(&p));
                problem.intercept_and_margin(&problem.variables)
            }
        };
        (solution.intercept, solution.margin) = estimate;
        if solution.margin < LEAST_MARGIN {
            solution.margin = 1.0;
            solution.status = solution.status.map(|status| status.max(Status::NoMargin));
        }
        solution.multipliers.clear();
        for variable in problem.variables.iter().filter(|variable| variable.beta != 0.0) {
            *solution.multipliers.entry(variable.row).or_default() += variable.beta;
        }
        solution.multipliers.retain(|_, beta| *beta != 0.0);
        Ok(())
    }

    /// Moves to a feasible point near `solution`, and finds the gradient there.
    fn start(
        &self,
        solver: &mut Solver<T>,
        problem: &mut Dual,
        p: &[f64],
        solution: &mut Solution,
    ) -> Result<()> {
        let scale = problem.start_from(&solution.multipliers);
        let (may_scale, has_sums) = (
            problem.is_homogeneous() && !problem.is_fold && solution.steps == 0,
            solution.sums.is_some(),
        );
        if may_scale && !has_sums && !solution.multipliers.is_empty() {
            Self::adapt_guess(solver, problem, self.settings.tol)?;
        }
        solution.initialize(solver, &mut problem.variables, scale)?;
        if may_scale && has_sums {
            rescale(&mut problem.variables, p, problem.epsilon);
        }
        Ok(())
    }

    /// `is_inherited` says that the gradient comes from an earlier fit.
    fn converge(
        &self,
        solver: &mut Solver<T>,
        problem: &mut Dual,
        p: &[f64],
        is_inherited: bool,
        progress: &mut f64,
    ) -> Result<Option<Status>> {
        let mut first_violation = 0.0_f64;
        let mut report = |violation: f64| {
            first_violation = first_violation.max(violation);
            let left = if violation > self.settings.tol {
                (violation / self.settings.tol).ln() / (first_violation / self.settings.tol).ln()
            } else {
                0.0
            };
            self.control.advance((1.0 - left - *progress).max(0.0));
            *progress = progress.max(1.0 - left);
        };
        let mut tol = self.settings.tol;
        if let Some(check) = self.check.filter(|check| check.is_coarsely_rounded()) {
            solver.solve(&mut problem.variables, tol.max(ROUNDED_TOL), &mut report)?;
            if check.correct(problem, p, tol, true, self.control)? == Gradient::Useless {
                return Ok(None);
            }
        }
        let mut reached = self.approach_relative_tol(solver, problem)?;
        let (limit, mut effort, mut corrections) = (solver.step_limit, None, 0);
        loop {
            let violation = solver.solve(&mut problem.variables, tol, &mut report)?;
            if violation > tol && solver.steps >= solver.step_limit {
                return Ok(Some(if solver.steps < limit {
                    Status::NoMargin
                } else {
                    Status::OutOfSteps
                }));
            }
            if violation > tol {
                return Ok(self.check.is_none().then_some(Status::Imprecise));
            }
            let gradient = self.check.map_or(Ok(Gradient::Optimal), |check| {
                check.correct(problem, p, tol.min(reached), is_inherited, self.control)
            })?;
            if gradient != Gradient::Optimal {
                corrections += 1;
                if gradient == Gradient::Useless || corrections > MAX_CORRECTIONS {
                    return Ok(None);
                }
                reached = self.approach_relative_tol(solver, problem)?;
                continue;
            }
            // The tolerance must hold after the division by the margin too.
            let margin = problem.intercept_and_margin(&problem.variables).1;
            let needed = self.settings.tol * margin.clamp(LEAST_MARGIN, 1.0);
            if tol <= needed {
                return Ok(Some(Status::Converged));
            }
            let factor = if margin < tol { MARGIN_STEPS_FACTORS.0 } else { MARGIN_STEPS_FACTORS.1 };
            let effort = *effort.get_or_insert(solver.steps + least_steps(p.len()));
            solver.step_limit = limit.min(factor * effort).max(solver.steps);
            tol = (0.8 * needed).max(0.1 * tol);
        }
    }

    /// Works towards `tol` times the unit, if that is less. Returns the violation that now holds.
    ///
    /// If the steps run out first, the last point can be a poor model: the dual objective rises
    /// steadily, but the decision function swings about the solution. So the result is then a mean
    /// of points along the way, in which later ones weigh more. See Lacoste-Julien and others,
    /// "Block-coordinate Frank-Wolfe optimization for structural SVMs", ICML 2013.
    fn approach_relative_tol(&self, solver: &mut Solver<T>, problem: &mut Dual) -> Result<f64> {
        let unit = self.unit.min(problem.capacity() * self.kernel_range);
        if unit >= 1.0 {
            return Ok(f64::INFINITY);
        }
        let (target, limit) = (self.settings.tol * unit, solver.step_limit);
        let mut reached = solver.solve(&mut problem.variables, self.settings.tol, &mut |_| {})?;
        if reached > self.settings.tol {
            return Ok(reached);
        }
        let allowed =
            RELATIVE_STEPS_PER_VARIABLE * problem.variables.len().max(LEAST_VARIABLES) as u64;
        let mut latest = problem.variables.clone();
        for count in 1..=AVERAGED_POINTS {
            solver.step_limit = limit.min(solver.steps + allowed / AVERAGED_POINTS);
            while reached > target {
                let tol = target.max(reached / STAGE_SHRINK);
                let violation = solver.solve(&mut latest, tol, &mut |_| {})?;
                if violation > tol {
                    break;
                }
                reached = violation;
            }
            let has_ended = solver.steps < solver.step_limit || reached <= target;
            solver.step_limit = limit;
            if has_ended {
                problem.variables = latest;
                break;
            }
            problem.move_towards(&latest, 2.0 / (count + 1) as f64);
            if solver.steps == limit {
                break;
            }
        }
        Ok(problem.violation().max(target))
    }

    /// Solves among the support vectors of a warm start, which takes no pass over the other rows.
    fn adapt_guess(solver: &mut Solver<T>, problem: &mut Dual, tol: f64) -> Result<()> {
        let mut support: Vec<Variable> =
            problem.variables.iter().filter(|variable| variable.beta != 0.0).copied().collect();
        let p: Vec<f64> = support.iter().map(|variable| variable.gradient).collect();
        solver.initialize(&mut support)?;
        rescale(&mut support, &p, problem.epsilon);
        let outcome = solver.solve(&mut support, tol.max(GUESS_TOL), &mut |_| {});
        for (variable, adapted) in
            problem.variables.iter_mut().filter(|variable| variable.beta != 0.0).zip(support)
        {
            variable.beta = adapted.beta;
        }
        outcome.map(drop)
    }

    /// Makes a model of multipliers whose gradient is stale: their intercept and margin.
    fn finish_early(&self, problem: &mut Dual, p: &[f64]) -> Result<(f64, f64)> {
        let control = self.control.until(None);
        let all: Vec<usize> = (0..p.len()).collect();
        let support: Vec<usize> =
            all.iter().copied().filter(|&place| problem.variables[place].beta != 0.0).collect();
        let mut places =
            [spread_sample(&all, INTERCEPT_SAMPLE), spread_sample(&support, INTERCEPT_SAMPLE)]
                .concat();
        // Both ends, so that neither class is missed.
        places.extend(all.first().into_iter().chain(all.last()));
        places.sort_unstable();
        places.dedup();
        let mut sample: Vec<Variable> = places
            .iter()
            .map(|&place| Variable { gradient: p[place], ..problem.variables[place] })
            .collect();

        let mut solver = Solver::new(self.gram, problem.epsilon, LEAST_STEPS, &control);
        solver.subtract_sums(problem.variables.iter().map(|v| (v.row, v.beta)), &mut sample)?;
        if support.is_empty() {
            solver.solve(&mut sample, self.settings.tol, &mut |_| {})?;
            for (&place, variable) in places.iter().zip(&sample) {
                problem.variables[place].beta = variable.beta;
            }
        }
        Ok(problem.intercept_and_margin(&sample))
    }
}
