//! A buffer that starts on a cache line, so that no vector load straddles two.

use std::ops::{Deref, DerefMut};

use crate::Result;
use crate::memory::filled;

const CACHE_LINE: usize = 64;

/// A fixed number of values, aligned to a cache line.
#[derive(Debug, Default)]
pub struct Aligned<T> {
    storage: Vec<T>,
    start: usize,
}

impl<T: Copy> Aligned<T> {
    /// `len` copies of `value`.
    pub fn filled(value: T, len: usize) -> Result<Self> {
        let slack = CACHE_LINE / size_of::<T>();
        let mut storage = filled(value, len.saturating_add(slack))?;
        let start = storage.as_ptr().align_offset(CACHE_LINE).min(slack);
        storage.truncate(start + len);
        Ok(Self { storage, start })
    }
}

impl<T> Deref for Aligned<T> {
    type Target = [T];

    #[inline(always)]
    fn deref(&self) -> &[T] {
        &self.storage[self.start..]
    }
}

impl<T> DerefMut for Aligned<T> {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut [T] {
        &mut self.storage[self.start..]
    }
}
