//! Running out of memory as an error, and not as an abort.
//!
//! Whatever is large or grows faster than the rows is allocated here, and may be refused. Ordinary
//! vectors cannot be, so a refusal also comes as soon as the room that they need is no longer free.

use std::hint::black_box;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::Array2;

use crate::{Error, Result};

/// The room for all that does not grow with the rows.
const LEAST_HEADROOM: usize = 48 << 20;
/// The room is tested again after this many bytes have been handed out.
const BYTES_BETWEEN_TESTS: usize = 4 << 20;

static HEADROOM: AtomicUsize = AtomicUsize::new(LEAST_HEADROOM);
static HANDED_OUT: AtomicUsize = AtomicUsize::new(0);

/// Begins work whose ordinary vectors take up to `bytes`.
pub fn keep_free(bytes: usize) -> Result<()> {
    HEADROOM.store(bytes.saturating_add(LEAST_HEADROOM), Relaxed);
    test_headroom()
}

/// The pages are never touched, so this costs only microseconds.
fn test_headroom() -> Result<()> {
    let bytes = HEADROOM.load(Relaxed);
    black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory(bytes))
}

/// Makes room for `more` values.
#[inline]
pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    if values.capacity() - values.len() >= more {
        return Ok(());
    }
    let bytes = values.len().saturating_add(more).saturating_mul(size_of::<T>());
    values.try_reserve(more).map_err(|_| Error::OutOfMemory(bytes))?;
    let before = HANDED_OUT.fetch_add(bytes, Relaxed) % BYTES_BETWEEN_TESTS;
    if before + bytes >= BYTES_BETWEEN_TESTS { test_headroom() } else { Ok(()) }
}

/// `vec![value; len]`.
pub(crate) fn filled<T: Clone>(value: T, len: usize) -> Result<Vec<T>> {
    let mut values = Vec::new();
    reserve(&mut values, len)?;
    values.resize(len, value);
    Ok(values)
}

/// A row-major array of zeros.
pub(crate) fn zeros(shape: (usize, usize)) -> Result<Array2<f64>> {
    let len = shape.0.saturating_mul(shape.1);
    Array2::from_shape_vec(shape, filled(0.0, len)?).map_err(|_| Error::OutOfMemory(len))
}
