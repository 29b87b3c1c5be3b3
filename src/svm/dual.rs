//! The five SVM problems, posed to the one [solver](super::solver).
//!
//! The formulations and their scaling are those of Chang and Lin, "LIBSVM: a library for support
//! vector machines", ACM TIST 2(3), 2011. `bounds` holds each point's C times its weight.

use std::ops::Range;

use foldhash::HashMap;

use super::solver::{Kkt, Variable};
use crate::Result;
use crate::error::ensure;
use crate::matrix::scramble;

/// A dual problem. Until the solver initialises it, each variable's `gradient` holds p.
pub(super) struct Dual {
    pub variables: Vec<Variable>,
    pub epsilon: f64,
    /// What each group's multipliers add up to.
    sums: Vec<f64>,
    /// Whether the solution is divided by its margin, to put the margin at one.
    normalised: bool,
    /// Whether a guess solves the same problem with more rows, and so is at the right scale.
    pub is_fold: bool,
}

/// Variables whose multipliers lie between `signs.0` and `signs.1` times their bounds.
fn side(
    points: Range<u32>,
    bounds: &[f64],
    signs: (f64, f64),
    group: u8,
    p: impl Fn(u32) -> f64,
) -> impl Iterator<Item = Variable> {
    points.map(move |row| {
        let limit = |sign: f64| if sign == 0.0 { 0.0 } else { sign * bounds[row as usize] };
        Variable {
            row,
            group,
            beta: 0.0,
            lower: limit(signs.0),
            upper: limit(signs.1),
            gradient: p(row),
        }
    })
}

const POSITIVE: (f64, f64) = (0.0, 1.0);
const NEGATIVE: (f64, f64) = (-1.0, 0.0);
const EITHER: (f64, f64) = (-1.0, 1.0);

fn total(points: &Range<u32>, bounds: &[f64]) -> f64 {
    bounds[points.start as usize..points.end as usize].iter().sum()
}

impl Dual {
    /// C-SVC: p = y, and Σβ = 0.
    pub fn classification(positive: Range<u32>, negative: Range<u32>, bounds: &[f64]) -> Self {
        let variables = side(positive, bounds, POSITIVE, 0, |_| 1.0).chain(side(
            negative,
            bounds,
            NEGATIVE,
            0,
            |_| -1.0,
        ));
        Self {
            variables: variables.collect(),
            epsilon: 0.0,
            sums: vec![0.0],
            normalised: false,
            is_fold: false,
        }
    }

    /// ν-SVC: p = 0, and each class holds half of ν times the total weight.
    pub fn nu_classification(
        positive: Range<u32>,
        negative: Range<u32>,
        bounds: &[f64],
        nu: f64,
    ) -> Result<Self> {
        if positive.is_empty() || negative.is_empty() {
            return Ok(Self::classification(positive, negative, bounds));
        }
        let weights = (total(&positive, bounds), total(&negative, bounds));
        let largest = 2.0 * weights.0.min(weights.1) / (weights.0 + weights.1);
        ensure!(
            nu <= largest * (1.0 + 1e-12),
            "specified nu is infeasible: two of the classes are so uneven that nu can be at most {largest:.6}"
        );
        let half = nu * (weights.0 + weights.1) / 2.0;
        let variables = side(positive, bounds, POSITIVE, 0, |_| 0.0).chain(side(
            negative,
            bounds,
            NEGATIVE,
            1,
            |_| 0.0,
        ));
        Ok(Self {
            variables: variables.collect(),
            epsilon: 0.0,
            sums: vec![half, -half],
            normalised: true,
            is_fold: false,
        })
    }

    /// ε-SVR: p = y, and Σβ = 0. One variable serves for both α and α*.
    pub fn regression(
        points: Range<u32>,
        bounds: &[f64],
        target: impl Fn(u32) -> f64,
        epsilon: f64,
    ) -> Self {
        Self {
            variables: side(points, bounds, EITHER, 0, target).collect(),
            epsilon,
            sums: vec![0.0],
            normalised: false,
            is_fold: false,
        }
    }

    /// ν-SVR: p = y, and α and α* each hold half of ν times the total bound.
    pub fn nu_regression(
        points: Range<u32>,
        bounds: &[f64],
        target: impl Fn(u32) -> f64,
        nu: f64,
    ) -> Self {
        let half = nu * total(&points, bounds) / 2.0;
        let variables = side(points.clone(), bounds, POSITIVE, 0, &target)
            .chain(side(points, bounds, NEGATIVE, 1, &target));
        Self {
            variables: variables.collect(),
            epsilon: 0.0,
            sums: vec![half, -half],
            normalised: false,
            is_fold: false,
        }
    }

    /// One class: p = 0, and Σβ is ν times the total weight.
    pub fn one_class(points: Range<u32>, bounds: &[f64], nu: f64) -> Self {
        let sums = vec![nu * total(&points, bounds)];
        Self {
            variables: side(points, bounds, POSITIVE, 0, |_| 0.0).collect(),
            epsilon: 0.0,
            sums,
            normalised: false,
            is_fold: false,
        }
    }

    /// The most that Σ|β| can be. Infinite if that does not bound the solution, or nothing can move.
    pub fn capacity(&self) -> f64 {
        let capacity = if self.is_homogeneous() {
            let total = |bound: fn(&Variable) -> f64| self.variables.iter().map(bound).sum::<f64>();
            2.0 * total(|variable| variable.upper).min(total(|variable| -variable.lower))
        } else {
            self.sums.iter().map(|sum| sum.abs()).sum()
        };
        if self.normalised || capacity == 0.0 { f64::INFINITY } else { capacity }
    }

    /// Whether every multiple of a feasible β keeps the sums.
    pub fn is_homogeneous(&self) -> bool {
        self.sums == [0.0]
    }

    /// The same problem among other `variables`, from rows that have this `share` of the weight.
    pub fn among(&self, variables: Vec<Variable>, share: f64) -> Self {
        let mut fold = Self { variables, sums: self.sums.clone(), is_fold: true, ..*self };
        if self.normalised {
            // Leaving rows out can make a class too small for ν, which is then lowered.
            let room =
                |class: Range<usize>| fold.variables[class].iter().map(|v| v.upper - v.lower).sum();
            let half = fold.classes().map(room).into_iter().fold(share * self.sums[0], f64::min);
            fold.sums = vec![half, -half];
        }
        fold
    }

    /// The places of a classifier's positive variables, and of its negative ones.
    pub fn classes(&self) -> [Range<usize>; 2] {
        let split = self.variables.partition_point(|variable| variable.upper > 0.0);
        [0..split, split..self.variables.len()]
    }

    pub fn gradient(&self) -> Vec<f64> {
        self.variables.iter().map(|variable| variable.gradient).collect()
    }

    /// Kβ, given `p`.
    pub fn sums_from(&self, p: &[f64]) -> Vec<f64> {
        self.variables.iter().zip(p).map(|(variable, p)| p - variable.gradient).collect()
    }

    /// Sets β to a feasible point near a multiple of `guess`, which has the points' non-zero
    /// multipliers. Returns the multiple.
    pub fn start_from(&mut self, guess: &HashMap<u32, f64>) -> f64 {
        if guess.is_empty() && self.is_homogeneous() {
            return 0.0;
        }
        for variable in &mut self.variables {
            let beta = guess.get(&variable.row).copied().unwrap_or(0.0);
            let has_room = if beta > 0.0 { variable.upper > 0.0 } else { variable.lower < 0.0 };
            variable.beta = if has_room { beta } else { 0.0 };
        }
        let largest = largest_scale(&self.variables);
        let mut scale = largest.min(1.0);
        if self.is_fold {
            scale = 1.0;
        } else if self.normalised {
            // The guess comes divided by its margin. If it can, what was at a bound returns there.
            let held: f64 = self.variables.iter().map(|variable| variable.beta.abs()).sum();
            scale = if held > 0.0 { largest.min(3.0 * self.sums[0] / held) } else { 0.0 };
        }
        scale_multipliers(&mut self.variables, scale);
        let split = self.variables.partition_point(|variable| variable.group == 0);
        let groups = self.variables.split_at_mut(split);
        for (group, &sum) in [groups.0, groups.1].into_iter().zip(&self.sums) {
            restore_sum(group, sum);
        }
        scale
    }

    /// Moves β this `share` of the way to `other`. The gradient is linear in β, and moves alike.
    pub fn move_towards(&mut self, other: &[Variable], share: f64) {
        for (variable, other) in self.variables.iter_mut().zip(other) {
            let beta = variable.beta + share * (other.beta - variable.beta);
            variable.beta = beta.clamp(variable.lower, variable.upper);
            variable.gradient += share * (other.gradient - variable.gradient);
        }
    }

    /// The largest violation of the KKT conditions.
    pub fn violation(&self) -> f64 {
        Kkt::violation(&Kkt::of(&self.variables, self.epsilon))
    }

    /// The intercept, and the margin by which it and β are to be divided, as `variables` show them.
    pub fn intercept_and_margin(&self, variables: &[Variable]) -> (f64, f64) {
        let [first, second] = Kkt::of(variables, self.epsilon).map(|group| group.threshold());
        let intercept = if self.sums.len() == 2 { f64::midpoint(first, second) } else { first };
        (intercept, if self.normalised { (second - first) / 2.0 } else { 1.0 })
    }
}

/// Moves β to the best point on its ray, given the gradient at β and each variable's `p`.
///
/// After C has grown, this lifts the multipliers that were at the old bound towards the new.
pub(super) fn rescale(variables: &mut [Variable], p: &[f64], epsilon: f64) {
    let (mut linear, mut quadratic) = (0.0, 0.0);
    for (variable, p) in variables.iter().zip(p) {
        linear += p * variable.beta - epsilon * variable.beta.abs();
        quadratic += (p - variable.gradient) * variable.beta;
    }
    if quadratic > 0.0 {
        let scale = (linear / quadratic).clamp(0.0, largest_scale(variables));
        scale_multipliers(variables, scale);
        for (variable, p) in variables.iter_mut().zip(p) {
            variable.gradient = p - scale * (p - variable.gradient);
        }
    }
}

fn largest_scale(variables: &[Variable]) -> f64 {
    let moved = variables.iter().filter(|variable| variable.beta != 0.0);
    moved
        .map(|v| if v.beta > 0.0 { v.upper / v.beta } else { v.lower / v.beta })
        .fold(f64::INFINITY, f64::min)
}

fn scale_multipliers(variables: &mut [Variable], scale: f64) {
    for variable in variables {
        // A multiplier that is within rounding of its bound belongs on it.
        let reach = variable.beta * scale * (1.0 + 1e-14);
        let bounded = reach.clamp(variable.lower, variable.upper);
        variable.beta = if bounded == reach { variable.beta * scale } else { bounded };
    }
}

/// Moves multipliers, in a scattered order, until they add up to `sum`: first towards zero, then
/// out to their bounds.
fn restore_sum(variables: &mut [Variable], sum: f64) {
    let mut missing = sum - variables.iter().map(|variable| variable.beta).sum::<f64>();
    let slack =
        1e-14 * variables.iter().map(|variable| variable.beta.abs()).sum::<f64>().max(sum.abs());
    if missing.abs() <= slack {
        return;
    }
    let mut order: Vec<u32> = (0..variables.len() as u32).collect();
    order.sort_unstable_by_key(|&place| scramble(place));
    for outwards in [false, true] {
        for &place in &order {
            let variable = &mut variables[place as usize];
            let (lower, upper) = if outwards {
                (variable.lower, variable.upper)
            } else {
                (variable.beta.min(0.0), variable.beta.max(0.0))
            };
            let moved = (variable.beta + missing).clamp(lower, upper);
            missing -= moved - variable.beta;
            variable.beta = moved;
            if missing.abs() <= slack {
                return;
            }
        }
    }
}
