//! The SVM's losses, with their corners rounded so that they have a gradient.

/// What each row should score.
#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    /// At least 1 on the output whose entry in `positives` is the row's label, at most −1 elsewhere.
    Classes {
        /// Each row's class.
        labels: &'a [u32],
        /// Each output's class.
        positives: &'a [u32],
    },
    /// Within `epsilon` of the row's value.
    Values {
        /// Each row's value.
        values: &'a [f64],
        /// The error that costs nothing.
        epsilon: f64,
    },
}

/// The hinge or the ε-insensitive loss, quadratic within `width` of each corner.
#[derive(Clone, Copy, Debug)]
pub struct Loss<'a> {
    /// What each row should score.
    pub targets: Targets<'a>,
    /// Each row's C times its weight.
    pub bounds: &'a [f64],
    /// Half the width of the rounded corner.
    pub width: f64,
}

impl Loss<'_> {
    /// Whether there is a target and a bound for each of `rows`, on each of `outputs`.
    pub(super) fn fits(&self, rows: usize, outputs: usize) -> bool {
        self.bounds.len() == rows
            && match self.targets {
                Targets::Classes { labels, positives } => {
                    labels.len() == rows && positives.len() == outputs
                }
                Targets::Values { values, .. } => values.len() == rows,
            }
    }

    /// The loss of `row` for the value `f` on `output`, and its derivative.
    #[inline(always)]
    pub(super) fn at(&self, row: usize, output: usize, f: f64) -> (f64, f64) {
        let (loss, slope) = match self.targets {
            Targets::Classes { labels, positives } => {
                let sign = if labels[row] == positives[output] { 1.0 } else { -1.0 };
                let (loss, slope) = self.hinge(1.0 - sign * f);
                (loss, -sign * slope)
            }
            Targets::Values { values, epsilon } => {
                let (over, under) =
                    (self.hinge(f - values[row] - epsilon), self.hinge(values[row] - f - epsilon));
                (over.0 + under.0, over.1 - under.1)
            }
        };
        (self.bounds[row] * loss, self.bounds[row] * slope)
    }

    /// max(0, `excess`), rounded, and its derivative.
    #[inline(always)]
    fn hinge(&self, excess: f64) -> (f64, f64) {
        let slope = (0.5 + 0.5 * excess / self.width).clamp(0.0, 1.0);
        (self.width * slope * slope + (excess - self.width).max(0.0), slope)
    }
}
