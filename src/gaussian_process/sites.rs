//! Labels under the logistic loss, as the normal observations that stand in for them.
//!
//! The logistic function's mean under a normal belief is as in Bishop, "Pattern Recognition and
//! Machine Learning", 2006, section 4.5.2.

use std::f32::consts::FRAC_PI_8;

/// A label that is surer than this teaches no less.
const LEAST_CURVATURE: f32 = 1e-4;

/// A row's target and the variance of its noise, or what stands in for its label.
#[derive(Clone, Copy)]
pub(super) struct Site {
    pub target: f32,
    pub noise: f32,
}

impl Site {
    /// What the other rows say of this one, from its β and its entry of P at an amplitude of 1.
    pub fn left_out(self, beta: f32, precision: f32, amplitude: f32) -> Belief {
        let precision = precision.max(f32::EPSILON);
        let mean = self.target - amplitude.sqrt() * beta / precision;
        Belief { mean, variance: (amplitude / precision - self.noise).max(0.0) }
    }
}

/// A normal distribution of a row's log odds.
#[derive(Clone, Copy)]
pub(super) struct Belief {
    pub mean: f32,
    pub variance: f32,
}

impl Belief {
    /// The site that moves this belief as `label` does.
    pub fn site(self, label: f32, weight: f32) -> Site {
        let (flattening, proba) = (self.flattening(), self.proba());
        let curvature = flattening.powi(2) * (proba * (1.0 - proba)).max(LEAST_CURVATURE);
        let target = self.mean + flattening * (label - proba) / curvature;
        Site { target, noise: (curvature.recip() - self.variance) / weight }
    }

    fn proba(self) -> f32 {
        (1.0 + (-self.flattening() * self.mean).exp()).recip()
    }

    fn flattening(self) -> f32 {
        (1.0 + FRAC_PI_8 * self.variance).sqrt().recip()
    }
}
