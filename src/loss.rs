//! The Huberised hinge and ε-insensitive losses, which have a gradient everywhere.
//!
//! Chapelle, "Training a support vector machine in the primal", Neural Computation 19(5), 2007.
//! For more classes: Weston and Watkins, "Support vector machines for multi-class pattern
//! recognition", ESANN 1999.

use crate::blend::softmax;

/// What each row should score.
#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    /// Each row's class. One output is to be at least 1 for the class 1, and at most −1 for the
    /// class 0. With an output for each class, the row's own is to lead each other one by 1.
    Classes(&'a [u32]),
    /// Within `epsilon` of the row's value.
    Values {
        /// Each row's value.
        values: &'a [f64],
        /// The error that costs nothing.
        epsilon: f64,
    },
    /// Another model's probabilities, row after row, under the cross-entropy. One output is the log
    /// odds of the second of two classes. Hinton, Vinyals and Dean, "Distilling the knowledge in a
    /// neural network", 2015.
    Probabilities(&'a [f64]),
}

/// The hinge or the ε-insensitive loss, quadratic within `width` of each hinge.
#[derive(Clone, Copy, Debug)]
pub struct Loss<'a> {
    /// What each row should score.
    pub targets: Targets<'a>,
    /// Each row's C times its weight.
    pub bounds: &'a [f64],
    /// Half the width of the quadratic part.
    pub width: f64,
}

impl Loss<'_> {
    /// Whether there is a target and a bound for each of `rows`, which suit the number of `outputs`.
    pub(crate) fn fits(&self, rows: usize, outputs: usize) -> bool {
        self.bounds.len() == rows
            && outputs > 0
            && match self.targets {
                Targets::Classes(labels) => {
                    labels.len() == rows
                        && labels.iter().all(|&label| (label as usize) < outputs.max(2))
                }
                Targets::Values { values, .. } => values.len() == rows && outputs == 1,
                Targets::Probabilities(values) => values.len() == rows * outputs,
            }
    }

    /// The loss of `row` for these `outputs`, which are replaced with its derivatives by them.
    #[inline(always)]
    pub(crate) fn at(&self, row: usize, outputs: &mut [f64]) -> f64 {
        let bound = self.bounds[row];
        match (self.targets, outputs) {
            (Targets::Classes(labels), [f]) => {
                let sign = 2.0 * f64::from(labels[row]) - 1.0;
                let (loss, slope) = self.hinge(1.0 - sign * *f);
                *f = -sign * bound * slope;
                bound * loss
            }
            (Targets::Classes(labels), outputs) => {
                let own = labels[row] as usize;
                let to_beat = std::mem::replace(&mut outputs[own], f64::NEG_INFINITY) - 1.0;
                let (mut losses, mut slopes) = (0.0, 0.0);
                for f in &mut *outputs {
                    let (loss, slope) = self.hinge(*f - to_beat);
                    (losses, slopes, *f) = (losses + loss, slopes + slope, bound * slope);
                }
                outputs[own] = -bound * slopes;
                bound * losses
            }
            (Targets::Values { values, epsilon }, outputs) => {
                let residual = outputs[0] - values[row];
                let (over, under) =
                    (self.hinge(residual - epsilon), self.hinge(-residual - epsilon));
                outputs[0] = bound * (over.1 - under.1);
                bound * (over.0 + under.0)
            }
            (Targets::Probabilities(values), [f]) => {
                let mut both = [0.0, *f];
                let loss = cross_entropy(&[1.0 - values[row], values[row]], &mut both, bound);
                *f = both[1];
                loss
            }
            (Targets::Probabilities(values), outputs) => {
                cross_entropy(&values[row * outputs.len()..], outputs, bound)
            }
        }
    }

    /// max(0, `excess`), Huberised, and its derivative.
    #[inline(always)]
    fn hinge(&self, excess: f64) -> (f64, f64) {
        let slope = (0.5 + excess * (0.5 / self.width)).clamp(0.0, 1.0);
        (self.width * slope * slope + (excess - self.width).max(0.0), slope)
    }
}

/// Times `bound`. The `logits` are replaced with its derivatives by them.
#[inline(always)]
fn cross_entropy(wanted: &[f64], logits: &mut [f64], bound: f64) -> f64 {
    let mean: f64 = logits.iter().zip(wanted).map(|(logit, share)| logit * share).sum();
    let normaliser = softmax(logits);
    logits.iter_mut().zip(wanted).for_each(|(found, share)| *found = bound * (*found - share));
    bound * (normaliser - mean)
}
