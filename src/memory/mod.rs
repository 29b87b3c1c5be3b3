//! Running out of memory as an error, and not as an abort.
//!
//! Whatever is large or grows faster than the rows is allocated here, and may be refused. Ordinary
//! vectors cannot be, so a refusal also comes as soon as the room that they need is no longer free.

mod cgroup;

use std::hint::black_box;
use std::path::Path;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use ndarray::Array2;

use crate::{Error, Result};

/// The room for all that does not grow with the rows.
const LEAST_HEADROOM: usize = 48 << 20;
/// The room is tested again after this many bytes have been handed out.
const BYTES_BETWEEN_TESTS: usize = 4 << 20;

/// From this size on, a request is also held against a container's limit, which takes reading files.
const LARGE_REQUEST: usize = 16 << 20;

/// The sum over the [`Headroom`]s that are alive.
static HEADROOM: AtomicUsize = AtomicUsize::new(0);
static HANDED_OUT: AtomicUsize = AtomicUsize::new(0);

/// Room for one job's ordinary vectors, kept free on top of other jobs' until it is dropped.
#[derive(Debug)]
pub struct Headroom(usize);

impl Headroom {
    /// Fails unless `bytes` more are free.
    pub fn keep(bytes: usize) -> Result<Self> {
        HEADROOM.fetch_add(bytes, Relaxed);
        let headroom = Self(bytes);
        test_headroom().map(|()| headroom)
    }
}

impl Drop for Headroom {
    fn drop(&mut self) {
        HEADROOM.fetch_sub(self.0, Relaxed);
    }
}

/// The pages are never touched, so this costs only microseconds.
fn test_headroom() -> Result<()> {
    let bytes = HEADROOM.load(Relaxed).saturating_add(LEAST_HEADROOM);
    black_box(&mut Vec::<u8>::new()).try_reserve_exact(bytes).map_err(|_| Error::OutOfMemory(bytes))
}

/// The bytes that a container's limit leaves, if there is one.
///
/// Linux grants more than that, and then kills the process that uses it.
pub fn left_in_container() -> Option<usize> {
    cgroup::bytes_left(Path::new("/"))
}

/// The cores that a container's CPU quota keeps busy, if it has one.
pub fn cores_in_container() -> Option<usize> {
    cgroup::cores(Path::new("/"))
}

/// Makes room for `more` values.
#[inline]
pub(crate) fn reserve<T>(values: &mut Vec<T>, more: usize) -> Result<()> {
    if values.capacity() - values.len() >= more {
        return Ok(());
    }
    let bytes = values.len().saturating_add(more).saturating_mul(size_of::<T>());
    let added = more.saturating_mul(size_of::<T>());
    if added >= LARGE_REQUEST && left_in_container().is_some_and(|left| left < added) {
        return Err(Error::OutOfMemory(bytes));
    }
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_job_that_starts_or_ends_leaves_the_headroom_of_another() {
        let large = Headroom::keep(5000).unwrap();
        let small = Headroom::keep(7).unwrap();
        assert_eq!(HEADROOM.load(Relaxed), 5007);
        assert!(Headroom::keep(usize::MAX / 2).is_err());
        drop(small);
        assert_eq!(HEADROOM.load(Relaxed), 5000);
        drop(large);
        assert_eq!(HEADROOM.load(Relaxed), 0);
    }
}
