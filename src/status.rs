//! How an iteration ended. Not converging is no error: there is still a result.

/// How a stage ended, from best to worst.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// It met its test, such as a KKT violation within `tol`.
    Converged,
    /// Rounding in float64 leaves no step that would come closer.
    Imprecise,
    /// The classes of a ν-SVC overlap so much that its solution is w = 0.
    NoMargin,
    /// The limit on steps or sweeps was reached.
    OutOfSteps,
    /// The deadline passed.
    OutOfTime,
}

impl Status {
    /// The name of the same member of Python's `Status`.
    pub fn name(self) -> &'static str {
        match self {
            Self::Converged => "CONVERGED",
            Self::Imprecise => "IMPRECISE",
            Self::NoMargin => "NO_MARGIN",
            Self::OutOfSteps => "OUT_OF_STEPS",
            Self::OutOfTime => "OUT_OF_TIME",
        }
    }
}
