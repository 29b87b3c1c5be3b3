//! The ways in which a call into the core can fail.

/// Why a call returned without its result.
#[derive(Debug, thiserror::Error, PartialEq, Eq)]
pub enum Error {
    /// The input cannot be worked on. The message names the cause.
    #[error("{0}")]
    Invalid(String),
    /// The system refused an allocation.
    #[error("cannot allocate {} MB", .0 >> 20)]
    OutOfMemory(usize),
    /// The caller asked the work to stop.
    #[error("cancelled")]
    Cancelled,
    /// The deadline passed. Work that has a usable partial result catches this.
    #[error("out of time")]
    OutOfTime,
}

/// The result of a call into the core.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! ensure {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use ensure;
