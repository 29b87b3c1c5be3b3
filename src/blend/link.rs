//! From a member's outputs to estimates of the targets, and the scale on which those are added.

/// Farther from 0 than this, softplus(x) is exp(x) or x.
const SOFTPLUS_RANGE: f64 = 30.0;

/// What makes estimates of outputs. Python fits each, and documents it.
#[derive(Clone, Copy, Debug)]
#[expect(missing_docs, reason = "the fields are the formulas' letters")]
pub enum Link {
    /// They are estimates already.
    Identity,
    /// origin + factor · exp(the output, up to highest).
    Logarithm { origin: f64, factor: f64, highest: f64 },
    /// Probabilities that go as softplus((the output − floor) / softness) to the power. Of two
    /// classes, the second's log odds have the offset too.
    Sharpening { floor: f64, softness: f64, power: f64, offset: f64 },
}

impl Link {
    /// `out` has a place for each output or, if one output stands for two classes, for both.
    pub(super) fn estimates(self, outputs: &[f64], out: &mut [f64]) {
        match (self, outputs) {
            (Self::Logarithm { origin, factor, highest }, _) => {
                out[0] = origin + factor * outputs[0].min(highest).exp();
            }
            (Self::Identity, &[second]) if out.len() == 2 => {
                out.copy_from_slice(&[1.0 - second, second]);
            }
            (Self::Identity, _) => out.copy_from_slice(outputs),
            (Self::Sharpening { floor, softness, power, offset }, _) => {
                let sharpened = |output: f64| power * log_softplus((output - floor) / softness);
                if let &[second] = outputs {
                    let mut both = [sharpened(1.0 - second), sharpened(second) + offset];
                    softmax(&mut both);
                    out.copy_from_slice(&both[2 - out.len()..]);
                } else {
                    out.iter_mut().zip(outputs).for_each(|(out, &output)| *out = sharpened(output));
                    softmax(out);
                }
            }
        }
    }
}

/// The scale on which estimates are added: values as they are, and probabilities as logarithms.
#[derive(Debug)]
pub struct Scale {
    /// The means, on this scale.
    pub origin: Vec<f64>,
    /// What is added to each class's probability before its logarithm. Empty for values.
    pub floors: Vec<f64>,
}

impl Scale {
    /// Whether a member may have this many outputs.
    pub(super) fn takes(&self, outputs: usize) -> bool {
        outputs == self.origin.len() || (outputs, self.floors.len()) == (1, 2)
    }

    /// Replaces `estimates` with their departures from the means.
    pub(super) fn depart(&self, estimates: &mut [f64]) {
        estimates
            .iter_mut()
            .zip(&self.floors)
            .for_each(|(value, floor)| *value = (*value + floor).ln());
        estimates.iter_mut().zip(&self.origin).for_each(|(value, origin)| *value -= origin);
    }
}

fn log_softplus(x: f64) -> f64 {
    if x < -SOFTPLUS_RANGE {
        x
    } else if x > SOFTPLUS_RANGE {
        x.ln()
    } else {
        x.exp().ln_1p().ln()
    }
}

/// In place. Returns the logarithm of the sum of the exponentials.
#[inline]
pub(crate) fn softmax(logs: &mut [f64]) -> f64 {
    let largest = logs.iter().copied().fold(f64::MIN, f64::max);
    for log in &mut *logs {
        *log = (*log - largest).exp();
    }
    let total: f64 = logs.iter().sum();
    for value in &mut *logs {
        *value /= total;
    }
    largest + total.ln()
}
