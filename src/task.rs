//! What a model is to learn, and an SVM's problems: one, or one for each pair of classes.

use crate::Result;
use crate::error::ensure;

/// What to learn.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are scikit-learn's parameters")]
pub enum Task<'a> {
    /// C-SVC, or ν-SVC given `nu`, one class against another. Labels are below `classes`.
    Classify { labels: &'a [u32], classes: usize, nu: Option<f64> },
    /// ε-SVR.
    Regress { targets: &'a [f64], epsilon: f64 },
    /// ν-SVR.
    NuRegress { targets: &'a [f64], nu: f64 },
    /// The support of one distribution.
    OneClass { nu: f64 },
}

impl Task<'_> {
    pub(crate) fn check(self, rows: usize) -> Result<()> {
        let len = match self {
            Self::Classify { labels, classes, .. } => {
                ensure!(
                    classes > 1 && labels.iter().all(|&label| (label as usize) < classes),
                    "a label is out of range"
                );
                labels.len()
            }
            Self::Regress { targets, .. } | Self::NuRegress { targets, .. } => targets.len(),
            Self::OneClass { .. } => rows,
        };
        ensure!(len == rows, "there are {rows} rows but {len} targets");
        Ok(())
    }

    pub(crate) fn classes(self) -> usize {
        if let Self::Classify { classes, .. } = self { classes } else { 1 }
    }

    /// The problems that each row is in.
    pub(crate) fn opponents(self) -> usize {
        self.classes().max(2) - 1
    }

    pub(crate) fn class_of(self, row: u32) -> u32 {
        if let Self::Classify { labels, .. } = self { labels[row as usize] } else { 0 }
    }

    /// Equal for two rows if their labels or targets are.
    pub(crate) fn tag(self, row: u32) -> u64 {
        match self {
            Self::Regress { targets, .. } | Self::NuRegress { targets, .. } => {
                targets[row as usize].to_bits()
            }
            _ => u64::from(self.class_of(row)),
        }
    }

    /// The two classes of each problem. Tasks without classes have the one pair (0, 1).
    pub(crate) fn pairs(self) -> Vec<Pair> {
        let classes = self.classes().max(2);
        (0..classes)
            .flat_map(|first| (first + 1..classes).map(move |second| (first, second)))
            .collect()
    }
}

pub(crate) type Pair = (usize, usize);

/// The row of the coefficients in which a vector of `class` keeps its multiplier for `pair`.
pub(crate) fn opponent(class: u32, (first, second): Pair) -> usize {
    if class as usize == first { second - 1 } else { first }
}
