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

mod select;
mod smo;
mod variable;

pub use variable::{Kkt, Variable};

use super::gram::Gram;
use crate::pairwise::Panels;
use crate::simd::{Aligned, Isa, Real};
use crate::{Control, Result};
use select::{Selection, Selector};
use smo::WorkingSet;

/// The most variables that SMO works on at once. Their float32 block fills a second-level cache.
const WORKING_SET: usize = 512;
/// A working set that takes more steps than this is better chosen again.
const STEPS_PER_WORKING_SET: u64 = 4 * WORKING_SET as u64;
/// An inner level stops at this share of the outer one's violation. The first holds if it has all
/// the violators or its block is computed already, and the second if other violators remain.
const CLOSE_SHRINK: f64 = 0.025;
const LOOSE_SHRINK: f64 = 0.1;
/// An inner level aims this far under the outer one's target, so that the outer one meets it.
const UNDERSHOOT: f64 = 0.7;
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
        let support: Vec<Variable> =
            variables.iter().filter(|variable| variable.beta != 0.0).copied().collect();
        self.subtract_sums(&support, variables)
    }

    /// Subtracts from each of `targets`' gradient its row of K times the multipliers of `sources`.
    pub fn subtract_sums(&self, sources: &[Variable], targets: &mut [Variable]) -> Result<()> {
        let (sources, weights): (Vec<u32>, Vec<f64>) =
            sources.iter().filter(|v| v.beta != 0.0).map(|v| (v.row, v.beta)).unzip();
        if !sources.is_empty() {
            let sums = self.gram.onto(&rows_of(targets), self.control)?(&sources, &weights)?;
            subtract(targets, &sums);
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
        let mut product = self.gram.onto(&rows, self.control)?;
        let mut selector = Selector::new(self.epsilon, self.gram.is_local());
        loop {
            let kkt = Kkt::of(variables, self.epsilon);
            let violation = Kkt::violation(&kkt);
            report(violation);
            if violation <= tol || self.steps == self.step_limit {
                return Ok(violation);
            }
            let Selection { places, is_ample } = selector.select(variables, &kkt, &mut product)?;
            let mut inner: Vec<Variable> =
                places.iter().map(|&place| variables[place as usize]).collect();
            let target = |shrink: f64| (UNDERSHOOT * tol).max(shrink * violation);
            let outcome = if inner.len() == variables.len() {
                self.solve_working_set(&mut inner, target(1e3 * T::ROUNDING), u64::MAX)
            } else if inner.len() <= WORKING_SET {
                self.solve_working_set(&mut inner, target(CLOSE_SHRINK), STEPS_PER_WORKING_SET)
            } else {
                self.solve(
                    &mut inner,
                    target(if is_ample { CLOSE_SHRINK } else { LOOSE_SHRINK }),
                    &mut |_| {},
                )
                .map(drop)
            };
            selector.record(&places, variables, &inner);

            let (mut sources, mut changes, mut stalled) = (Vec::new(), Vec::new(), true);
            for (&place, solved) in places.iter().zip(&inner) {
                let change = solved.beta
                    - std::mem::replace(&mut variables[place as usize].beta, solved.beta);
                if change != 0.0 {
                    sources.push(solved.row);
                    changes.push(change);
                    stalled &= change.abs() <= STALL * solved.beta.abs();
                }
            }
            outcome?;
            if stalled {
                return Ok(violation);
            }
            subtract(variables, &product(&sources, &changes)?);
        }
    }

    fn solve_working_set(
        &mut self,
        variables: &mut [Variable],
        target: f64,
        limit: u64,
    ) -> Result<()> {
        let stride = variables.len().next_multiple_of(Panels::<T>::width(Isa::current()));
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

fn subtract(variables: &mut [Variable], sums: &[f64]) {
    for (variable, sum) in variables.iter_mut().zip(sums) {
        variable.gradient -= sum;
    }
}
