//! The two largest of many values.

use fearless_simd::prelude::*;

use super::{Vector, splat};

/// The largest and the second largest value so far, in each lane.
pub(crate) struct TopTwo<S: Simd> {
    simd: S,
    firsts: Vector<f32, S>,
    seconds: Vector<f32, S>,
}

impl<S: Simd> TopTwo<S> {
    /// Begins as if `floor` had been seen twice.
    #[inline(always)]
    pub fn above(simd: S, floor: f32) -> Self {
        Self { simd, firsts: splat(simd, floor), seconds: splat(simd, floor) }
    }

    #[inline(always)]
    pub fn push(&mut self, values: Vector<f32, S>) {
        self.seconds = self.seconds.max(self.firsts.min(values));
        self.firsts = self.firsts.max(values);
    }

    /// The largest of all lanes, and the next, which is the same if it came twice.
    #[inline(always)]
    pub fn finish(self) -> (f32, f32) {
        let first = self.firsts.reduce_max();
        let is_first = self.firsts.simd_eq(splat(self.simd, first));
        if is_first.to_bitmask().count_ones() > 1 {
            return (first, first);
        }
        (first, is_first.select(self.seconds, self.firsts).reduce_max())
    }
}
