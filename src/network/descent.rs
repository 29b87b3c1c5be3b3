//! Moving a network's parameters down the gradient of batches of rows, by Adam.

use rand::SeedableRng;
use rand::seq::IndexedRandom;
use rand_pcg::Pcg64;

use super::{Gradient, Network};
use crate::adam::{Adam, Damping, Schedule};
use crate::error::ensure;
use crate::simd::{Isa, vectorize};
use crate::{Control, Result};

/// How much of the gradient's running mean, and of its square's, each step keeps.
const DECAYS: (f32, f32) = (0.9, 0.99);
/// A gradient below 1e-7 moves next to nothing.
const DAMPING: Damping<f32> = Damping { square: 1e-14, root: 0.0 };
/// The share of the steps over which the rates rise. They then fall linearly to 0.
const WARM_UP: f64 = 0.03;

/// A plan for a descent. Each slice but `row_pool` has a value for each parameter.
#[derive(Clone, Copy, Debug)]
pub struct Descent<'a> {
    /// The largest step. With 0, the parameter stays.
    pub rates: &'a [f32],
    /// A batch's loss gains ½ · precision · (parameter − anchor)².
    pub precisions: &'a [f32],
    /// See `precisions`.
    pub anchors: &'a [f32],
    /// The rows that batches are drawn from. One may be in it many times.
    pub row_pool: &'a [u32],
    /// With a deadline there may be fewer, and the rates then fall with the time that is left.
    pub steps: usize,
    /// For drawing the batches.
    pub seed: u64,
}

/// Moves the parameters of `network`. Returns whether there was time for all steps.
pub fn descend(
    network: &mut Network<f32>,
    gradient: &mut Gradient<f32>,
    plan: Descent,
    control: &Control,
) -> Result<bool> {
    let (len, (rows, batch)) = (network.parameters.len(), gradient.sizes());
    ensure!(
        [plan.rates, plan.precisions, plan.anchors].iter().all(|values| values.len() == len)
            && plan.row_pool.iter().max().is_some_and(|&row| (row as usize) < rows),
        "the plan does not fit the model and the rows"
    );
    let (mut adam, schedule) =
        (Adam::new(len, DECAYS)?, Schedule::new(plan.steps, control.deadline()));
    let (mut rng, mut drawn) = (Pcg64::seed_from_u64(plan.seed), vec![0; batch]);
    let untimed = control.until(None);
    for step in 0..plan.steps {
        untimed.check()?;
        let done = schedule.progress(step as f64 + 0.5);
        if done >= 1.0 {
            return Ok(false);
        }
        let unbiased = |decay: f32| 1.0 - decay.powi(step as i32 + 1);
        let rate = (done / WARM_UP).min(1.0 - done) as f32 * unbiased(DECAYS.1).sqrt()
            / unbiased(DECAYS.0);

        drawn.fill_with(|| plan.row_pool.choose(&mut rng).copied().unwrap_or(0));
        let slopes = gradient.of(network, &drawn);
        vectorize!(Isa::current(), _simd => {
            let (precisions, anchors) = (&plan.precisions[..len], &plan.anchors[..len]);
            let (slopes, values) = (&slopes[..len], &mut network.parameters[..len]);
            let with_prior = |at: usize, value| slopes[at] + precisions[at] * (value - anchors[at]);
            adam.step(values, with_prior, (rate, plan.rates), DAMPING);
            network.refresh();
        });
        control.advance(1.0 / plan.steps as f64);
    }
    Ok(true)
}
