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

/// `vec![value; len]` for sizes that the input decides: a refusal is an error, not an abort.
pub(crate) fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    values
        .try_reserve_exact(len)
        .map_err(|_| Error::OutOfMemory(len.saturating_mul(size_of::<T>())))?;
    values.resize(len, value);
    Ok(values)
}

/// A row-major array of zeros, for shapes that the input decides.
pub(crate) fn zeros(shape: (usize, usize)) -> Result<ndarray::Array2<f64>> {
    let len = shape.0.saturating_mul(shape.1);
    ndarray::Array2::from_shape_vec(shape, filled(0.0, len)?).map_err(|_| Error::OutOfMemory(len))
}
