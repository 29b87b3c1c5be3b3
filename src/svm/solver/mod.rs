//! The one solver behind every exact SVM. Over signed multipliers β it finds
//!
//! ```text
//! max  pᵀβ − ε‖β‖₁ − ½ βᵀKβ    with  lowerᵢ ≤ βᵢ ≤ upperᵢ  and the sum of each group fixed.
//! ```
//!
//! It works on nested active sets. A level hands its most violating variables to a smaller level,
//! which shrinks their KKT violation; then it updates its own gradient from the multipliers that
//! changed, in one product. The smallest level is a working set, solved by `smo` on its dense block.
//! This is the decomposition method of Joachims, "Making large-scale SVM learning practical" (1999),
//! applied recursively.

mod granules;
mod ranks;
mod select;
mod slopes;
mod smo;
mod variable;

pub use slopes::Kkt;
pub use variable::Variable;

use super::gram::Gram;
use crate::pairwise::Panels;
use crate::simd::{Aligned, Isa, Real, vectorize};
use crate::{Control, Result};
use select::{Plan, Selection, Selector};
use slopes::Slopes;
use smo::WorkingSet;

/// The most variables that SMO works on at once. Their float32 block fills a second-level cache.
pub const WORKING_SET: usize = 512;
/// A working set that takes more steps than this is better chosen again.
const STEPS_PER_WORKING_SET: u64 = 4 * WORKING_SET as u64;
/// An inner level stops at this share of the outer one's violation: the first if it has all the
/// violators, and the second if others remain.
const CLOSE_SHRINK: f64 = 0.025;
const LOOSE_SHRINK: f64 = 0.1;
/// An inner level aims this far under the outer one's target, so that the outer one meets it.
const UNDERSHOOT: f64 = 0.7;
/// The same for the near variables, whose levels nest more deeply.
const NEAR_UNDERSHOOT: f64 = 0.85;
/// The steps that they get for each variable of the outer level, before the far ones are checked.
/// Under a large C those come back, and the work on the near ones alone is then lost.
const NEAR_STEPS_PER_VARIABLE: u64 = 10;
/// Packing a row for a product takes as long as this many of its kernel values.
const PACKING_COST: usize = 50;
/// Steps between two looks at the `Control`: a few milliseconds.
const STEPS_BETWEEN_CHECKS: u64 = 20_000;
/// Changes of this relative size are rounding. A round with no larger ones has stalled.
const STALL: f64 = 64.0 * f64::EPSILON;

/// One run of the solver.
pub struct Solver<'a, T> {
    gram: &'a dyn Gram<T>,
    epsilon: f64,
    control: &'a Control,
    /// The steps taken.
    pub steps: u64,
    /// The most steps to take.
    pub step_limit: u64,
    /// Room for a working set's kernel values.
    block: Aligned<T>,
}

impl<'a, T: Real> Solver<'a, T> {
    /// A solver that takes at most `step_limit` steps in all.
    pub fn new(gram: &'a dyn Gram<T>, epsilon: f64, step_limit: u64, control: &'a Control) -> Self {
        Self { gram, epsilon, control, steps: 0, step_limit, block: Aligned::default() }
    }

    /// Turns each variable's `gradient` from p into p − Kβ.
    pub fn initialize(&self, variables: &mut [Variable]) -> Result<()> {
        let support = variables.iter().filter(|variable| variable.beta != 0.0);
        let support: Vec<(u32, f64)> =
            support.map(|variable| (variable.row, variable.beta)).collect();
        self.subtract_sums(support, variables)
    }

    /// Subtracts from each of `targets`' gradient its row of K times some (row, multiplier) `sources`.
    pub fn subtract_sums(
        &self,
        sources: impl IntoIterator<Item = (u32, f64)>,
        targets: &mut [Variable],
    ) -> Result<()> {
        let (sources, weights): (Vec<u32>, Vec<f64>) = sources
            .into_iter()
            .filter(|source| source.1 != 0.0)
            .map(|(row, beta)| (row, -beta))
            .unzip();
        if !sources.is_empty() {
            let mut gradient: Vec<f64> = targets.iter().map(|target| target.gradient).collect();
            self.gram.onto(&rows_of(targets), self.control)?(&sources, &weights, &mut gradient)?;
            set_gradient(targets, &gradient);
        }
        Ok(())
    }

    /// Improves `variables`, group 0 before group 1, until the KKT violation is at most `tol` or no
    /// step is left or possible. Tells `report` the violation after each round; returns the last.
    ///
    /// After an error the multipliers are feasible and the best so far, but the gradient is stale.
    pub fn solve(
        &mut self,
        variables: &mut [Variable],
        tol: f64,
        report: &mut dyn FnMut(f64),
    ) -> Result<f64> {
        let rows = rows_of(variables);
        // A level that is one working set has all its kernel values in the block.
        let mut product =
            (rows.len() > WORKING_SET).then(|| self.gram.onto(&rows, self.control)).transpose()?;
        let mut selector = Selector::new(variables.len(), self.gram.locality());
        let mut slopes = Slopes::of(variables, self.epsilon);
        let violation = loop {
            let kkt = slopes.kkt();
            let violation = Kkt::violation(&kkt);
            report(violation);
            if violation <= tol || self.steps == self.step_limit {
                break violation;
            }
            let Selection { places, plan } = match &mut product {
                Some(product) => selector.select(variables, &slopes, &kkt, product)?,
                None => Selection { places: (0..rows.len() as u32).collect(), plan: Plan::Whole },
            };
            let at = |&place: &u32| Variable {
                gradient: slopes.gradient[place as usize],
                ..variables[place as usize]
            };
            let mut inner: Vec<Variable> = places.iter().map(at).collect();
            let before: Vec<f64> = inner.iter().map(|variable| variable.beta).collect();
            let outcome = self.follow(plan, &mut inner, rows.len(), (tol, violation), report);
            selector.record(&places, &before, &inner);

            let (mut sources, mut changes, mut stalled) = (Vec::new(), Vec::new(), true);
            for ((&place, solved), before) in places.iter().zip(&inner).zip(&before) {
                if solved.beta != *before {
                    variables[place as usize].beta = solved.beta;
                    slopes.assign(place as usize, solved);
                    sources.push(if product.is_some() { solved.row } else { place });
                    changes.push(before - solved.beta);
                    stalled &= (before - solved.beta).abs() <= STALL * solved.beta.abs();
                }
            }
            outcome?;
            if stalled && plan != Plan::Granules {
                break violation;
            }
            let gradient = (plan == Plan::Granules).then(|| slopes.gradient.clone());
            let saved = if plan.is_level() { sources.len() * inner.len() } else { 0 };
            let is_cached = self.gram.keeps_columns_of(rows.len());
            match &mut product {
                Some(_) if saved > PACKING_COST * rows.len() && !is_cached => {
                    self.update_others(
                        &rows,
                        (&places, &inner),
                        (&sources, &changes),
                        &mut slopes.gradient,
                    )?;
                }
                Some(product) => product(&sources, &changes, &mut slopes.gradient)?,
                None => self.add_block_rows(&sources, &changes, &mut slopes.gradient),
            }
            if let Some(gradient) = gradient {
                self.search_line(&places, (&before, &gradient), variables, &mut slopes);
            }
        };
        set_gradient(variables, &slopes.gradient);
        Ok(violation)
    }

    /// Improves the `inner` variables of a level of `len` that has this `violation`, and aims for `tol`.
    fn follow(
        &mut self,
        plan: Plan,
        inner: &mut [Variable],
        len: usize,
        (tol, violation): (f64, f64),
        report: &mut dyn FnMut(f64),
    ) -> Result<()> {
        let target = |shrink: f64| (UNDERSHOOT * tol).max(shrink * violation);
        match plan {
            Plan::Whole => self.solve_working_set(inner, target(1e3 * T::ROUNDING), u64::MAX),
            Plan::WorkingSet => {
                self.solve_working_set(inner, target(LOOSE_SHRINK), STEPS_PER_WORKING_SET)
            }
            Plan::AllViolators => self.solve(inner, target(CLOSE_SHRINK), &mut |_| {}).map(drop),
            Plan::SomeViolators => self.solve(inner, target(LOOSE_SHRINK), &mut |_| {}).map(drop),
            Plan::Near => {
                let limit = self.step_limit;
                self.step_limit = limit.min(self.steps + NEAR_STEPS_PER_VARIABLE * len as u64);
                let outcome = self.solve(inner, NEAR_UNDERSHOOT * tol, report);
                self.step_limit = limit;
                outcome.map(drop)
            }
            Plan::Granules => self.solve_granules(inner, target(LOOSE_SHRINK)),
        }
    }

    /// Takes the `gradient` at `places` from the `inner` level, which has kept it up to date, and
    /// adds the product of some sources and their weights at all other `rows`.
    fn update_others(
        &self,
        rows: &[u32],
        (places, inner): (&[u32], &[Variable]),
        (sources, weights): (&[u32], &[f64]),
        gradient: &mut [f64],
    ) -> Result<()> {
        let mut is_other = vec![true; rows.len()];
        for (&place, solved) in places.iter().zip(inner) {
            (gradient[place as usize], is_other[place as usize]) = (solved.gradient, false);
        }
        let others = || (0..rows.len()).filter(|&place| is_other[place]);
        let (targets, mut sums): (Vec<u32>, Vec<f64>) =
            others().map(|place| (rows[place], gradient[place])).unzip();
        self.gram.onto(&targets, self.control)?(sources, weights, &mut sums)?;
        others().zip(sums).for_each(|(place, sum)| gradient[place] = sum);
        Ok(())
    }

    /// How far apart the rows of the block of `len` variables are.
    fn stride(len: usize) -> usize {
        len.next_multiple_of(Panels::<T>::width(Isa::current()))
    }

    /// Adds to `sums` the last block's rows at `places`, times their `weights`.
    fn add_block_rows(&self, places: &[u32], weights: &[f64], sums: &mut [f64]) {
        let stride = Self::stride(sums.len());
        vectorize!(Isa::current(), _simd => {
            for (&place, weight) in places.iter().zip(weights) {
                for (sum, value) in sums.iter_mut().zip(&self.block[place as usize * stride..]) {
                    *sum += weight * value.wide();
                }
            }
        });
    }

    fn solve_working_set(
        &mut self,
        variables: &mut [Variable],
        target: f64,
        limit: u64,
    ) -> Result<()> {
        let stride = Self::stride(variables.len());
        if self.block.len() < variables.len() * stride {
            self.block = Aligned::filled(T::ZERO, variables.len() * stride)?;
        }
        let block = &mut self.block[..variables.len() * stride];
        self.gram.block(&rows_of(variables), block, self.control)?;
        let mut set = WorkingSet::new(variables, self.epsilon, block, stride)?;
        let mut left = limit.min(self.step_limit - self.steps);
        loop {
            let burst = left.min(STEPS_BETWEEN_CHECKS);
            let steps = set.run(target, burst);
            left -= steps;
            self.steps += steps;
            if steps < burst || left == 0 {
                return Ok(());
            }
            self.control.check()?;
        }
    }
}

fn rows_of(variables: &[Variable]) -> Vec<u32> {
    variables.iter().map(|variable| variable.row).collect()
}

fn set_gradient(variables: &mut [Variable], gradient: &[f64]) {
    for (variable, &gradient) in variables.iter_mut().zip(gradient) {
        variable.gradient = gradient;
    }
}
