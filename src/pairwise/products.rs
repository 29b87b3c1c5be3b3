//! What the tile kernel is used for: each product, and the sink that makes it.
//!
//! Below, K is the matrix whose rows are the streamed ones and whose columns are the packed ones.
//! Sums run in an order that the number of threads does not change.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::cutoff::Stream;
use super::points::Source;
use super::strip::{Strip, VECTORS, load_strip, store_strip};
use super::tile::{BATCH, Sink, sweep};
use super::{Panels, Points};
use crate::simd::{Aligned, MAX_LANES, Real, Vector, lanes, load, splat, unroll, vectorize};
use crate::{Control, Result};

/// Multiply-adds for each packed row between two looks at the `Control`: about a millisecond.
const WORK_BETWEEN_CHECKS: f64 = 2e5;
/// Kernel values for each task: some microseconds.
const VALUES_PER_TASK: usize = 1 << 14;
/// `project` moves its sums to float64 after this many stripes.
const STRIPES_PER_SUM: usize = 4;

impl<T: Real> Panels<T> {
    /// Writes K into `out`, one row every [`padded_len`](Self::padded_len) values. Serial.
    pub fn block(&self, points: &Points<T>, rows: &[u32], out: &mut [T]) {
        let (sources, stride) = (Source::list(rows), self.padded_len());
        if rows.is_empty() {
            return;
        }
        vectorize!(self.encoding.isa, simd => {
            for (index, stripe) in self.stripes.iter().enumerate() {
                sweep(simd, points, &sources, stripe, &mut Store { out: &mut out[index * self.stripe_len..], stride });
            }
        });
    }

    /// Adds Kᵀ·`weights` to `out`, which has a place for each packed row. Parallel.
    pub fn accumulate(
        &self,
        points: &Points<T>,
        rows: &[u32],
        weights: &[f64],
        out: &mut [f64],
        control: &Control,
    ) -> Result<()> {
        let stream = Stream::new(points, rows);
        let stripes_per_task = VALUES_PER_TASK.div_ceil((rows.len() * self.stripe_len).max(1));
        let weights: Vec<T> = weights.iter().map(|&weight| T::of(weight)).collect();
        let between_checks = self.rows_between_checks();
        self.stripes.par_iter().zip(out.par_chunks_mut(self.stripe_len)).with_min_len(stripes_per_task).with_max_len(stripes_per_task).try_for_each_init(Vec::new, |kept, (stripe, out)| {
            let mut totals = vec![0.0; stripe.padded_len];
            vectorize!(self.encoding.isa, simd => {
                let mut sink = Accumulate { weights: &weights, sums: [splat(simd, T::ZERO); VECTORS], totals: &mut totals };
                for sources in stream.near(simd, stripe.bounds.as_ref(), kept).chunks(between_checks) {
                    control.check()?;
                    control.count(sources.len() * stripe.len);
                    sweep(simd, &stream.points, sources, stripe, &mut sink);
                }
                Ok(())
            })?;
            for (out, total) in out.iter_mut().zip(totals) {
                *out += total;
            }
            Ok(())
        })
    }

    /// K·Wᵀ, where `weights` holds the rows of W, each padded with zeros as in `block`. Serial.
    pub fn project(
        &self,
        points: &Points<T>,
        rows: &[u32],
        weights: &[T],
        control: &Control,
    ) -> Result<Vec<f64>> {
        let stride = self.padded_len();
        let outputs = weights.len() / stride;
        let stream = Stream::new(points, rows);
        let mut totals = vec![0.0; rows.len() * outputs];
        let mut kept = Vec::new();
        vectorize!(self.encoding.isa, simd => {
            let mut sums = vec![splat(simd, T::ZERO); totals.len()];
            for (group, stripes) in self.stripes.chunks(STRIPES_PER_SUM).enumerate() {
                control.check()?;
                let mut touched = false;
                for (index, stripe) in (group * STRIPES_PER_SUM..).zip(stripes) {
                    let sources = stream.near(simd, stripe.bounds.as_ref(), &mut kept);
                    touched |= !sources.is_empty();
                    let mut sink = Project { weights: &weights[index * self.stripe_len..], stride, outputs, sums: &mut sums };
                    sweep(simd, &stream.points, sources, stripe, &mut sink);
                }
                if touched {
                    for (total, sum) in totals.iter_mut().zip(&mut sums) {
                        *total += sum.reduce_sum().wide();
                        *sum = splat(simd, T::ZERO);
                    }
                }
            }
            Ok(())
        })?;
        Ok(totals)
    }

    /// For each packed row, the index in `rows` with the largest value, the first of any ties,
    /// and that value. Parallel.
    pub fn nearest(
        &self,
        points: &Points<T>,
        rows: &[u32],
        control: &Control,
    ) -> Result<Vec<(u32, T)>> {
        let sources = Source::list(rows);
        let between_checks = self.rows_between_checks();
        let mut out = vec![(0, T::ZERO); self.len()];
        self.stripes.par_iter().zip(out.par_chunks_mut(self.stripe_len)).try_for_each(|(stripe, out)| {
            let (mut values, mut slots) = (vec![-T::INFINITY; stripe.padded_len], vec![T::ZERO; stripe.padded_len]);
            vectorize!(self.encoding.isa, simd => {
                let nothing = [splat(simd, -T::INFINITY); VECTORS];
                let mut sink = Nearest { best: nothing, best_slots: nothing, values: &mut values, slots: &mut slots };
                for sources in sources.chunks(between_checks) {
                    control.check()?;
                    sweep(simd, points, sources, stripe, &mut sink);
                }
                Ok(())
            })?;
            for (out, (slot, value)) in out.iter_mut().zip(slots.into_iter().zip(values)) {
                *out = (slot.wide() as u32, value);
            }
            Ok(())
        })?;
        Ok(out)
    }

    /// Calls `visit(index in rows, packed row, value)` for each value at or above the streamed
    /// row's threshold, which starts at −∞ and becomes what `visit` returns. Serial.
    ///
    /// It ends with the stripe that has the first `packed` rows.
    pub fn screen(
        &self,
        points: &Points<T>,
        rows: &[u32],
        packed: usize,
        visit: &mut dyn FnMut(usize, usize, T) -> T,
        control: &Control,
    ) -> Result<()> {
        let (stream, mut kept) = (Stream::new(points, rows), Vec::new());
        let mut thresholds = vec![-T::INFINITY; rows.len()];
        vectorize!(self.encoding.isa, simd => {
            for (index, stripe) in self.stripes.iter().take(packed.div_ceil(self.stripe_len)).enumerate() {
                control.check()?;
                let mut sink = Screen { offset: index * self.stripe_len, len: stripe.len, thresholds: &mut thresholds, visit };
                sweep(simd, &stream.points, stream.near(simd, stripe.bounds.as_ref(), &mut kept), stripe, &mut sink);
            }
            Ok(())
        })
    }

    /// Computes `block` in parallel.
    pub fn par_block(
        &self,
        points: &Points<T>,
        rows: &[u32],
        control: &Control,
    ) -> Result<Aligned<T>> {
        let mut out = Aligned::filled(T::ZERO, rows.len().saturating_mul(self.padded_len()))?;
        self.par_block_into(points, rows, &mut out, control)?;
        Ok(out)
    }

    /// Computes `block` in parallel, into a buffer of the caller's.
    pub fn par_block_into(
        &self,
        points: &Points<T>,
        rows: &[u32],
        out: &mut [T],
        control: &Control,
    ) -> Result<()> {
        control.count(rows.len() * self.len());
        let blocks = out.par_chunks_mut((BATCH * self.padded_len()).max(1));
        blocks
            .zip(rows.par_chunks(BATCH))
            .try_for_each(|(out, rows)| control.check().map(|()| self.block(points, rows, out)))
    }

    fn rows_between_checks(&self) -> usize {
        ((WORK_BETWEEN_CHECKS / (self.encoding.cost() + 16.0)) as usize)
            .max(1)
            .next_multiple_of(BATCH)
    }
}

struct Store<'a, T> {
    out: &'a mut [T],
    stride: usize,
}

impl<T: Real, S: Simd> Sink<T, S> for Store<'_, T> {
    #[inline(always)]
    fn take(&mut self, simd: S, slot: usize, start: usize, values: Strip<T, S>) {
        store_strip(simd, values, &mut self.out[slot * self.stride + start..]);
    }
}

struct Accumulate<'a, T: Real, S: Simd> {
    weights: &'a [T],
    sums: Strip<T, S>,
    totals: &'a mut [f64],
}

impl<T: Real, S: Simd> Sink<T, S> for Accumulate<'_, T, S> {
    #[inline(always)]
    fn take(&mut self, simd: S, slot: usize, _: usize, values: Strip<T, S>) {
        let weight = splat(simd, self.weights[slot]);
        unroll!(v in 0..VECTORS => { self.sums[v] = values[v].mul_add(weight, self.sums[v]); });
    }

    #[inline(always)]
    fn settle(&mut self, simd: S, start: usize) {
        let lanes = lanes::<T, S>(simd);
        let totals = &mut self.totals[start..][..VECTORS * lanes];
        unroll!(v in 0..VECTORS => { T::add_wide(simd, self.sums[v], &mut totals[v * lanes..]); });
        self.sums = [splat(simd, T::ZERO); VECTORS];
    }
}

pub(super) struct Project<'a, T: Real, S: Simd> {
    pub weights: &'a [T],
    pub stride: usize,
    pub outputs: usize,
    pub sums: &'a mut [Vector<T, S>],
}

impl<T: Real, S: Simd> Sink<T, S> for Project<'_, T, S> {
    #[inline(always)]
    fn take(&mut self, simd: S, slot: usize, start: usize, values: Strip<T, S>) {
        if self.outputs == 1 {
            return add_weighted(simd, values, &self.weights[start..], &mut self.sums[slot]);
        }
        for (output, sum) in self.sums[slot * self.outputs..][..self.outputs].iter_mut().enumerate()
        {
            add_weighted(simd, values, &self.weights[output * self.stride + start..], sum);
        }
    }
}

#[inline(always)]
fn add_weighted<T: Real, S: Simd>(
    simd: S,
    values: Strip<T, S>,
    weights: &[T],
    sum: &mut Vector<T, S>,
) {
    let weights = load_strip(simd, weights);
    let even = values[0].mul_add(weights[0], values[2] * weights[2]);
    *sum = even + values[1].mul_add(weights[1], values[3].mul_add(weights[3], *sum));
}

/// Slots are carried as floats, which count exactly to 16 million.
struct Nearest<'a, T: Real, S: Simd> {
    best: Strip<T, S>,
    best_slots: Strip<T, S>,
    values: &'a mut [T],
    slots: &'a mut [T],
}

impl<T: Real, S: Simd> Sink<T, S> for Nearest<'_, T, S> {
    #[inline(always)]
    fn take(&mut self, simd: S, slot: usize, _: usize, values: Strip<T, S>) {
        let slot = splat(simd, T::of(f64::from(slot as u32)));
        unroll!(v in 0..VECTORS => {
            self.best_slots[v] = values[v].simd_gt(self.best[v]).select(slot, self.best_slots[v]);
            self.best[v] = self.best[v].max(values[v]);
        });
    }

    #[inline(always)]
    fn settle(&mut self, simd: S, start: usize) {
        let lanes = lanes::<T, S>(simd);
        unroll!(v in 0..VECTORS => {
            let values = &mut self.values[start + v * lanes..][..lanes];
            let slots = &mut self.slots[start + v * lanes..][..lanes];
            let earlier = load(simd, values);
            self.best[v].simd_gt(earlier).select(self.best_slots[v], load(simd, slots)).store_slice(slots);
            earlier.max(self.best[v]).store_slice(values);
            self.best[v] = splat(simd, -T::INFINITY);
        });
    }
}

struct Screen<'a, T> {
    offset: usize,
    len: usize,
    thresholds: &'a mut [T],
    visit: &'a mut dyn FnMut(usize, usize, T) -> T,
}

impl<T: Real> Screen<'_, T> {
    /// Visits the `values` whose bits are set in `passed`.
    #[cold]
    fn inspect(&mut self, slot: usize, start: usize, values: &[T], mut passed: u64) {
        while passed != 0 {
            let at = passed.trailing_zeros() as usize;
            if start + at < self.len && values[at] >= self.thresholds[slot] {
                self.thresholds[slot] = (self.visit)(slot, self.offset + start + at, values[at]);
            }
            passed &= passed - 1;
        }
    }
}

impl<T: Real, S: Simd> Sink<T, S> for Screen<'_, T> {
    #[inline(always)]
    fn take(&mut self, simd: S, slot: usize, start: usize, values: Strip<T, S>) {
        let threshold = splat(simd, self.thresholds[slot]);
        let largest = values[0].max(values[1]).max(values[2].max(values[3]));
        if largest.simd_ge(threshold).any_true() {
            let (mut spilled, mut passed) = ([T::ZERO; VECTORS * MAX_LANES], 0);
            store_strip(simd, values, &mut spilled);
            unroll!(v in 0..VECTORS => {
                passed |= values[v].simd_ge(threshold).to_bitmask() << (v * lanes::<T, S>(simd));
            });
            self.inspect(slot, start, &spilled, passed);
        }
    }
}
