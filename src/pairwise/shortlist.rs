//! A few near rows for each packed row, kept in order across the lanes without a branch for each.

use fearless_simd::prelude::*;

use super::points::Source;
use super::strip::{Strip, VECTORS};
use super::tile::{Sink, sweep};
use super::{Panels, Points};
use crate::simd::{Real, lanes, splat, unroll, vectorize};

impl Panels<f32> {
    /// For each packed row in turn, the `k` indices in `rows` with the values nearest to zero, and the
    /// sizes of those values, the least first. `k` is at most the number of rows. Serial.
    ///
    /// An index is kept in the last bits of its value, so values that close count as equal.
    pub fn shortlist(&self, points: &Points<f32>, rows: &[u32], k: usize) -> Vec<(u32, f32)> {
        let (sources, mask) = (Source::list(rows), rows.len().next_power_of_two() as u32 - 1);
        let mut found = Vec::with_capacity(self.len() * k);
        vectorize!(self.encoding.isa, simd => {
            let lanes = lanes::<f32, _>(simd);
            for stripe in &self.stripes {
                let nothing = [splat(simd, f32::with_bits(u64::MAX)); VECTORS];
                let mut sink = Shortlist { keys: vec![nothing; stripe.padded_len / (VECTORS * lanes) * k], k, mask };
                sweep(simd, points, &sources, stripe, &mut sink);
                for row in 0..stripe.len {
                    let (vector, lane) = (row / lanes, row % lanes);
                    let strips = sink.keys[vector / VECTORS * k..][..k].iter();
                    let keys = strips.map(|strip| strip[vector % VECTORS][lane].to_bits());
                    found.extend(keys.map(|key| (key & mask, f32::from_bits(key & !mask))));
                }
            }
        });
        found
    }
}

struct Shortlist<S: Simd> {
    /// For each panel, `k` strips that ascend as integers.
    keys: Vec<Strip<f32, S>>,
    k: usize,
    mask: u32,
}

impl<S: Simd> Sink<f32, S> for Shortlist<S> {
    #[inline(always)]
    fn take(&mut self, simd: S, slot: usize, start: usize, values: Strip<f32, S>) {
        let size = S::u32s::splat(simd, !self.mask & (u32::MAX >> 1));
        let mut new = [S::u32s::splat(simd, slot as u32); VECTORS];
        unroll!(v in 0..VECTORS => { new[v] |= values[v].to_bits() & size; });
        let panel = start / (VECTORS * lanes::<f32, S>(simd));
        // An insertion sort in each lane, which carries the larger of two keys on.
        for kept in &mut self.keys[panel * self.k..][..self.k] {
            unroll!(v in 0..VECTORS => {
                let old = kept[v].to_bits();
                (kept[v], new[v]) = (SimdFloat::from_bits(old.min(new[v])), old.max(new[v]));
            });
        }
    }
}
