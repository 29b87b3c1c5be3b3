//! Whether float32 can solve a problem, and mending the gradient that it leaves.
//!
//! Float32's error grows with the size of the steps, so the small steps that follow a correction add
//! next to none. This is iterative refinement (Wilkinson, "Rounding errors in algebraic processes", 1963).

use super::dual::Dual;
use super::solver::{Kkt, Variable};
use crate::matrix::{Matrix, spread_sample};
use crate::pairwise::{Encoding, Panels, Points};
use crate::simd::Real;
use crate::{Control, Result};

/// The KKT violation may be off by twice the gradient's largest error, and a sample sees half of it.
const ERROR_SHARE_OF_TOL: f64 = 0.5;
/// With a larger error, corrections would cost more than products save.
const CANCELLED_SHARE_OF_TOL: f64 = 0.125;
/// Rows of each kind whose gradient is computed again.
const SAMPLE: usize = 64;
/// A variable is corrected if it is within this many times the sample's largest error of violating.
const SAFETY_FACTOR: f64 = 8.0;
/// A sample speaks for the rows that rounding moves up to this many times as far as most.
const USUAL_RESIDUALS: f32 = 2.0;
/// An error of this share of the margin is not corrected.
const USELESS_ERROR: f64 = 0.1;

/// The largest kernel value, roughly, near rows of squared length `norm`.
pub(super) fn kernel_size(encoding: &Encoding, norm: f64) -> f64 {
    encoding.kernel().on_diagonal(norm).abs().max(encoding.kernel().on_diagonal(-norm).abs())
}

/// The error that float32 makes in a kernel value, near rows of squared length `norm`.
fn value_error(encoding: &Encoding, norm: f64) -> f64 {
    let roundings = if encoding.kernel().is_bounded() { encoding.roundings(norm) } else { 4.0 };
    f32::ROUNDING * roundings * kernel_size(encoding, norm)
}

/// Whether float32 is worth trying: one multiplier at `bound` must leave an error of about `tol` at most.
pub(super) fn is_promising(points: &Points<f32>, bound: f64, tol: f64) -> bool {
    let encoding = points.encoding();
    let in_range =
        points.max_norm() < f32::LARGEST && kernel_size(encoding, points.max_norm()) < f32::LARGEST;
    let typical = kernel_size(encoding, encoding.mean_norm());
    in_range
        && !encoding.has_cancelled::<f32>(points.max_norm(), 0.1)
        && typical > 1.0 / f32::LARGEST
        && value_error(encoding, encoding.mean_norm()) * bound.max(1.0) < 2.0 * tol
}

/// Whether products may stand in for differences: on rows up to this `norm`, one multiplier at
/// `bound` must leave an error well under `tol`.
pub(super) fn may_cancel(encoding: &Encoding, norm: f64, bound: f64, tol: f64) -> bool {
    value_error(encoding, norm) * bound.max(1.0) < CANCELLED_SHARE_OF_TOL * tol
}

/// What a check makes of the gradient at which the solver stopped.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Gradient {
    /// The KKT conditions hold.
    Optimal,
    /// They do not, now that it is right.
    Corrected,
    /// It is so far off that more precision is the quicker way.
    Useless,
}

/// The input, from which gradients can be computed again in float64.
pub(super) struct GradientCheck<'a> {
    pub matrix: Matrix<'a>,
    /// The input row of each point.
    pub rows: &'a [u32],
    pub encoding: &'a std::sync::Arc<Encoding>,
    /// The encoding that float32 worked in, which may pack integers.
    pub rough: &'a Encoding,
    /// How far `rough` moves each point, if the points do not lie on its grid.
    pub residuals: Option<Vec<f32>>,
    /// The squared length of each encoded point.
    pub norms: Vec<f64>,
}

impl GradientCheck<'_> {
    pub fn is_coarsely_rounded(&self) -> bool {
        self.residuals.is_some() && self.rough.has_bytes()
    }

    /// The places of the variables whose rounding errs by more than a sample would show.
    fn displaced(&self, variables: &[Variable]) -> Vec<u32> {
        let Some(residuals) = self.residuals.as_ref().filter(|_| !variables.is_empty()) else {
            return Vec::new();
        };
        let own = || variables.iter().map(|variable| residuals[variable.row as usize]);
        let median = *own()
            .collect::<Vec<_>>()
            .select_nth_unstable_by(variables.len() / 2, f32::total_cmp)
            .1;
        (0..)
            .zip(own())
            .filter(|&(_, own)| own > USUAL_RESIDUALS * median)
            .map(|(place, _)| place)
            .collect()
    }

    /// Makes the gradient right to well within `tol` wherever that matters. No bound is trusted
    /// if it `is_doubtful`.
    ///
    /// Where no bound proves it right, some rows are computed again: the longest, which cancel most,
    /// those that rounding moved furthest, and a sample of the support vectors and of all. If those
    /// are off, so is every variable that such an error could keep from violating.
    pub fn correct(
        &self,
        problem: &mut Dual,
        p: &[f64],
        tol: f64,
        is_doubtful: bool,
        control: &Control,
    ) -> Result<Gradient> {
        let (variables, epsilon) = (&mut problem.variables, problem.epsilon);
        let all: Vec<u32> = (0..variables.len() as u32).collect();
        let at = |place: u32| &variables[place as usize];
        let norm = |place: u32| self.norms[at(place).row as usize];
        let mut support: Vec<u32> =
            all.iter().copied().filter(|&place| at(place).beta != 0.0).collect();
        let weights: Vec<f64> = support.iter().map(|&place| -at(place).beta).collect();
        let longest = all.iter().map(|&place| norm(place)).fold(0.0, f64::max);
        let worst = 4.0
            * value_error(self.rough, longest)
            * weights.iter().map(|beta| beta.abs()).sum::<f64>();
        if !is_doubtful && self.residuals.is_none() && worst <= ERROR_SHARE_OF_TOL * tol {
            return Ok(Gradient::Optimal);
        }

        let encode = |places: &[u32]| {
            let rows: Vec<u32> =
                places.iter().map(|&place| self.rows[at(place).row as usize]).collect();
            Points::<f64>::encode(self.encoding, self.matrix, &rows)
        };
        let sources = encode(&support)?;
        let gradient_at = |places: &[u32]| {
            let targets = encode(places)?;
            let mut gradient: Vec<f64> = places.iter().map(|&place| p[place as usize]).collect();
            Panels::pack_finely(&targets, &targets.all_rows())?
                .accumulate(&sources, &sources.all_rows(), &weights, &mut gradient, control)
                .map(|()| gradient)
        };
        let mut sample = [spread_sample(&all, SAMPLE), spread_sample(&support, SAMPLE)].concat();
        sample.extend(self.displaced(variables));
        if support.len() > SAMPLE {
            support.select_nth_unstable_by(SAMPLE, |&a, &b| norm(b).total_cmp(&norm(a)));
            sample.extend(&support[..SAMPLE]);
        }
        let errors = sample.iter().zip(gradient_at(&sample)?);
        let error =
            errors.map(|(&place, right)| (right - at(place).gradient).abs()).max_by(f64::total_cmp);
        let error = error.unwrap_or(0.0);
        if error <= ERROR_SHARE_OF_TOL * tol {
            return Ok(Gradient::Optimal);
        } else if error.is_nan() || error > USELESS_ERROR {
            return Ok(Gradient::Useless);
        }

        let thresholds = Kkt::of(variables, epsilon).map(|group| group.threshold());
        let is_far = |v: &Variable| {
            v.violation(thresholds[usize::from(v.group)], epsilon) < -SAFETY_FACTOR * error
        };
        let near: Vec<u32> = all.into_iter().filter(|&place| !is_far(at(place))).collect();
        for (&place, right) in near.iter().zip(gradient_at(&near)?) {
            variables[place as usize].gradient = right;
        }
        let is_optimal = Kkt::violation(&Kkt::of(variables, epsilon)) <= tol;
        Ok(if is_optimal { Gradient::Optimal } else { Gradient::Corrected })
    }
}
