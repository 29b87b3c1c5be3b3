//! The Huberised hinge and ε-insensitive losses, which have a gradient everywhere.
//!
//! Chapelle, "Training a support vector machine in the primal", Neural Computation 19(5), 2007.

/// What each row should score.
#[derive(Clone, Copy, Debug)]
pub enum Targets<'a> {
    /// At least 1 where the row's class has the sign 1, at most −1 where −1, and anything where 0.
    Classes {
        /// Each row's class.
        labels: &'a [u32],
        /// For each output, a sign for each class.
        signs: &'a [Vec<f64>],
    },
    /// Within `epsilon` of the row's value.
    Values {
        /// Each row's value.
        values: &'a [f64],
        /// The error that costs nothing.
        epsilon: f64,
    },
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
    /// Whether there is a target and a bound for each of `rows`, on each of `outputs`.
    pub(super) fn fits(&self, rows: usize, outputs: usize) -> bool {
        self.bounds.len() == rows
            && match self.targets {
                Targets::Classes { labels, signs } => {
                    let classes = signs.iter().map(Vec::len).min().unwrap_or(0);
                    labels.len() == rows
                        && signs.len() == outputs
                        && labels.iter().all(|&label| (label as usize) < classes)
                }
                Targets::Values { values, .. } => values.len() == rows,
            }
    }

    /// Whether `row` counts for `output`.
    #[inline(always)]
    pub(super) fn counts(&self, row: usize, output: usize) -> bool {
        match self.targets {
            Targets::Classes { labels, signs } => signs[output][labels[row] as usize] != 0.0,
            Targets::Values { .. } => true,
        }
    }

    /// The loss of `row` for the value `f` on an `output` in which it counts, and its derivative.
    #[inline(always)]
    pub(super) fn at(&self, row: usize, output: usize, f: f64) -> (f64, f64) {
        let (loss, slope) = match self.targets {
            Targets::Classes { labels, signs } => {
                let sign = signs[output][labels[row] as usize];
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

    /// max(0, `excess`), Huberised, and its derivative.
    #[inline(always)]
    fn hinge(&self, excess: f64) -> (f64, f64) {
        let slope = (0.5 + 0.5 * excess / self.width).clamp(0.0, 1.0);
        (self.width * slope * slope + (excess - self.width).max(0.0), slope)
    }
}
