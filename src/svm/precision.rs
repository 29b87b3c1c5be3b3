//! Whether float32 can solve a problem, and whether it did.

use super::solver::Variable;
use crate::matrix::{Matrix, spread_sample};
use crate::pairwise::{Encoding, Panels, Points};
use crate::simd::Real;
use crate::{Control, Result};

/// The KKT violation may be off by twice the gradient's largest error, and a sample sees half of it.
const ERROR_SHARE_OF_TOL: f64 = 0.5;
/// Rows of each kind whose gradient is computed again.
const SAMPLE: usize = 64;

/// The largest kernel value, roughly, near rows of squared length `norm`.
pub(super) fn kernel_size(encoding: &Encoding, norm: f64) -> f64 {
    encoding.kernel().on_diagonal(norm).abs().max(encoding.kernel().on_diagonal(-norm).abs())
}

/// The error that float32 makes in a kernel value, near rows of squared length `norm`.
fn value_error(encoding: &Encoding, norm: f64) -> f64 {
    let roundings = if encoding.kernel().is_bounded() { encoding.roundings(norm) } else { 4.0 };
    f32::ROUNDING * roundings * kernel_size(encoding, norm)
}

/// Whether float32 is worth trying: one multiplier at `bound` must leave an error well below `tol`.
pub(super) fn is_promising(points: &Points<f32>, bound: f64, tol: f64) -> bool {
    let encoding = points.encoding();
    let in_range =
        points.max_norm() < f32::LARGEST && kernel_size(encoding, points.max_norm()) < f32::LARGEST;
    let typical = kernel_size(encoding, encoding.mean_norm());
    in_range
        && !encoding.has_cancelled::<f32>(points.max_norm(), 0.1)
        && typical > 1.0 / f32::LARGEST
        && value_error(encoding, encoding.mean_norm()) * bound.max(1.0) < tol / 4.0
}

/// The input, from which gradients can be computed again in float64.
pub(super) struct GradientCheck<'a> {
    pub matrix: Matrix<'a>,
    /// The input row of each point.
    pub rows: &'a [u32],
    pub encoding: &'a std::sync::Arc<Encoding>,
    /// The squared length of each encoded point.
    pub norms: Vec<f64>,
}

impl GradientCheck<'_> {
    /// Whether the gradient that float32 arrived at is right to well within `tol`.
    ///
    /// Where no bound proves it, the longest rows, which cancel most, and a sample of the support
    /// vectors and of all rows are computed again.
    pub fn passes(
        &self,
        variables: &[Variable],
        p: &[f64],
        tol: f64,
        control: &Control,
    ) -> Result<bool> {
        let all: Vec<u32> = (0..variables.len() as u32).collect();
        let at = |place: u32| &variables[place as usize];
        let norm = |place: u32| self.norms[at(place).row as usize];
        let mut support: Vec<u32> =
            all.iter().copied().filter(|&place| at(place).beta != 0.0).collect();
        let weights: Vec<f64> = support.iter().map(|&place| at(place).beta).collect();
        let longest = all.iter().map(|&place| norm(place)).fold(0.0, f64::max);
        let worst = 4.0
            * value_error(self.encoding, longest)
            * weights.iter().map(|beta| beta.abs()).sum::<f64>();
        if worst <= ERROR_SHARE_OF_TOL * tol {
            return Ok(true);
        }

        let encode = |places: &[u32]| {
            let rows: Vec<u32> =
                places.iter().map(|&place| self.rows[at(place).row as usize]).collect();
            Points::<f64>::encode(self.encoding, self.matrix, &rows)
        };
        let sources = encode(&support)?;
        let mut sample = [spread_sample(&all, SAMPLE), spread_sample(&support, SAMPLE)].concat();
        if support.len() > SAMPLE {
            support.select_nth_unstable_by(SAMPLE, |&a, &b| norm(b).total_cmp(&norm(a)));
            sample.extend(&support[..SAMPLE]);
        }
        let targets = encode(&sample)?;
        let mut sums = vec![0.0; sample.len()];
        Panels::pack(&targets, &targets.all_rows())?.accumulate(
            &sources,
            &sources.all_rows(),
            &weights,
            &mut sums,
            control,
        )?;
        let error =
            |(&place, sum): (&u32, f64)| (p[place as usize] - sum - at(place).gradient).abs();
        Ok(sample.iter().zip(sums).map(error).all(|error| error <= ERROR_SHARE_OF_TOL * tol))
    }
}
