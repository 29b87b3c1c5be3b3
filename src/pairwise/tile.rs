//! The tile kernel: a few streamed rows against one panel, from the first multiply to the sink.
//!
//! The partial sums of a tile stay in registers: 4 rows × 4 vectors where there are 32 registers,
//! 2 × 4 where there are 16. Each lane adds its columns in order, so a value does not depend on
//! which other rows share its tile.

use fearless_simd::prelude::*;

use super::grid::{EXTRAS, LevelProducts, distances};
use super::kernel::Measure;
use super::panels::Stripe;
use super::points::Source;
use super::strip::{Strip, VECTORS, load_strip, store_strip};
use super::terms::{
    AbsoluteDifference, Difference, DifferingBits, Lesser, Overlap, Product, Term, add_entries,
    tile_sums,
};
use super::{Encoding, Kernel, Layout, Points};
use crate::simd::{MAX_LANES, Real, lanes, splat, unroll};

/// The rows between two calls of [`Sink::settle`]. More would let float32 sums lose digits.
const BATCH: usize = 16;
/// The rows whose products with a stripe's tail are held at once, in the second-level cache.
const TAIL_BATCH: usize = 32;
/// Two rows are near if their squared distance is below this share of their norms.
const NEAR: f64 = 1.0 / 64.0;

/// What becomes of the values. `start` is the place of the panel's first row within its stripe.
pub(super) trait Sink<T: Real, S: Simd> {
    /// Receives the values of the source in `slot`.
    fn take(&mut self, simd: S, slot: usize, start: usize, values: Strip<T, S>);

    /// Moves whatever is held in registers to memory.
    #[inline(always)]
    fn settle(&mut self, _simd: S, _start: usize) {}
}

/// Hands the kernel values between all `sources` and one stripe to `sink`.
#[inline(always)]
pub(super) fn sweep<T: Real, S: Simd>(
    simd: S,
    points: &Points<T>,
    sources: &[Source],
    stripe: &Stripe<T>,
    sink: &mut impl Sink<T, S>,
) {
    let narrowed;
    let (points, sources) = if let (Some(bounds), Some(varying)) = (&stripe.bounds, &stripe.varying)
    {
        narrowed = bounds.narrow(simd, points, sources, varying);
        (&narrowed.0, &narrowed.1[..])
    } else {
        (points, sources)
    };
    if points.encoding.layout == Layout::Sparse {
        sweep_sparse(simd, points, sources, stripe, sink);
    } else {
        sweep_dense(simd, points, sources, stripe, sink);
    }
}

/// One panel of a stripe, and the points that stream past it.
#[derive(Clone, Copy)]
struct Panel<'a, T> {
    points: &'a Points<T>,
    stripe: &'a Stripe<T>,
    kernel: Kernel,
    layout: Layout,
    measure: Measure,
    /// What one differing bit adds to the measure.
    bit: T,
    start: usize,
    values: &'a [T],
    norms: &'a [T],
}

impl<'a, T: Real> Panel<'a, T> {
    #[inline(always)]
    fn at(points: &'a Points<T>, stripe: &'a Stripe<T>, start: usize, width: usize) -> Self {
        let values = &stripe.values[start * points.depth..][..width * points.depth];
        let Encoding { kernel, scale, layout, .. } = *points.encoding;
        let (measure, norms) = (kernel.measure(), &stripe.norms[start..][..width]);
        let bit = T::of(measure.size(scale).min(T::LARGEST));
        Self { points, stripe, kernel, layout, measure, bit, start, values, norms }
    }

    /// The norm of a streamed row plus that of each packed one.
    #[inline(always)]
    fn norms_with<S: Simd>(self, simd: S, row: u32) -> Strip<T, S> {
        let (own, mut norms) =
            (splat(simd, self.points.offsets()[row as usize]), load_strip(simd, self.norms));
        unroll!(v in 0..VECTORS => { norms[v] = own + norms[v]; });
        norms
    }

    /// The measure, from a streamed row's products or overlaps.
    #[inline(always)]
    fn after_products<S: Simd>(self, simd: S, row: u32, mut sums: Strip<T, S>) -> Strip<T, S> {
        if self.measure == Measure::Product {
            return sums;
        }
        let norms = self.norms_with(simd, row);
        if self.measure == Measure::Similarity {
            return similarity::<T, S>(simd, sums, norms);
        }
        unroll!(v in 0..VECTORS => { sums[v] = (sums[v] - norms[v]).min(splat(simd, T::ZERO)); });
        if self.measure == Measure::Euclidean {
            let (near, mut nearest) = (splat(simd, T::of(NEAR)), splat(simd, T::ZERO));
            unroll!(v in 0..VECTORS => { nearest = nearest.max(norms[v].mul_add(near, sums[v])); });
            if nearest.simd_gt(splat(simd, T::ZERO)).any_true() {
                let mut spilled = [T::ZERO; VECTORS * MAX_LANES];
                store_strip(simd, sums, &mut spilled);
                sum_near_pairs(simd, self.points, row, self.stripe, self.start, &mut spilled);
                sums = load_strip(simd, &spilled);
            }
        }
        sums
    }

    /// The measure, from the bits in which a streamed row differs.
    #[inline(always)]
    fn after_bits<S: Simd>(self, simd: S, row: u32, mut sums: Strip<T, S>) -> Strip<T, S> {
        let origin = splat(simd, DifferingBits::origin::<T>());
        if self.measure == Measure::Similarity {
            let (norms, half) = (self.norms_with(simd, row), splat(simd, T::of(0.5)));
            unroll!(v in 0..VECTORS => { sums[v] = (origin - sums[v] + norms[v]) * half; });
            return similarity::<T, S>(simd, sums, norms);
        }
        unroll!(v in 0..VECTORS => { sums[v] = (origin - sums[v]) * splat(simd, self.bit); });
        sums
    }
}

#[inline(always)]
fn similarity<T: Real, S: Simd>(
    simd: S,
    mut products: Strip<T, S>,
    norms: Strip<T, S>,
) -> Strip<T, S> {
    let (zero, one) = (splat(simd, T::ZERO), splat(simd, T::of(1.0)));
    unroll!(v in 0..VECTORS => {
        products[v] = norms[v].simd_eq(zero).select(one, products[v] / (norms[v] - products[v]));
    });
    products
}

/// Replaces those of a strip's `values` in which the norms have cancelled with sums of differences.
#[cold]
#[inline(never)]
fn sum_near_pairs<T: Real, S: Simd>(
    simd: S,
    points: &Points<T>,
    row: u32,
    stripe: &Stripe<T>,
    start: usize,
    values: &mut [T],
) {
    simd.vectorize(
        #[inline(always)]
        || {
            let panel = Panel::at(points, stripe, start, VECTORS * lanes::<T, S>(simd));
            let zeros = [splat(simd, T::ZERO); VECTORS];
            // The panel carries a factor of 2.
            let sums = if panel.layout == Layout::Sparse {
                let mut entries = points.heads[row as usize].iter().peekable();
                let doubled = (0..points.depth as u32).map(|column| {
                    let entry = entries.next_if(|entry| entry.0 == column);
                    (column, entry.map_or(T::ZERO, |entry| entry.1 + entry.1))
                });
                add_entries::<T, S, Difference>(simd, panel.values, doubled, zeros)
            } else {
                let doubled = (0..).zip(points.dense_row(row).iter().map(|&value| value + value));
                add_entries::<T, S, Difference>(simd, panel.values, doubled, zeros)
            };
            let mut exact = [T::ZERO; VECTORS * MAX_LANES];
            store_strip(simd, sums, &mut exact);
            for (at, norm) in panel.norms.iter().take(stripe.len - start).enumerate() {
                // Narrower than the test that led here, so that no value depends on its neighbours.
                if -values[at].wide() < 0.99 * NEAR * (points.norm(row) + norm.wide()) {
                    values[at] = exact[at] * T::of(0.25);
                    if points.encoding.has_tail {
                        let own = &points.tails[row as usize];
                        values[at] -= T::of(stripe.tail.squared_distance(own, start + at));
                    }
                }
            }
        },
    );
}

#[inline(always)]
fn sweep_dense<T: Real, S: Simd>(
    simd: S,
    points: &Points<T>,
    sources: &[Source],
    stripe: &Stripe<T>,
    sink: &mut impl Sink<T, S>,
) {
    let width = VECTORS * lanes::<T, S>(simd);
    for start in (0..stripe.padded_len).step_by(width) {
        let panel = Panel::at(points, stripe, start, width);
        for batch in sources.chunks(BATCH) {
            let rest = if has_32_registers(simd) {
                dense_tiles::<T, S, 4>(simd, panel, batch, sink)
            } else {
                dense_tiles::<T, S, 2>(simd, panel, batch, sink)
            };
            dense_tiles::<T, S, 1>(simd, panel, rest, sink);
            sink.settle(simd, start);
        }
    }
}

/// Computes as many tiles of `ROWS` sources as there are, and returns the sources left over.
#[inline(always)]
fn dense_tiles<'a, T: Real, S: Simd, const ROWS: usize>(
    simd: S,
    panel: Panel<T>,
    sources: &'a [Source],
    sink: &mut impl Sink<T, S>,
) -> &'a [Source] {
    let width = VECTORS * lanes::<T, S>(simd);
    let depth = panel.values.len() / width;
    let (tiles, rest) = sources.as_chunks::<ROWS>();
    for tile in tiles {
        let mut rows = [&panel.values[..0]; ROWS];
        for r in 0..ROWS {
            rows[r] = &panel.points.dense_row(tile[r].row)[..depth];
        }
        let mut sums;
        match panel.layout {
            Layout::Differences if panel.measure == Measure::Manhattan => {
                sums = dense_sums::<T, S, AbsoluteDifference, ROWS>(simd, panel.values, rows);
            }
            Layout::Differences => {
                sums = dense_sums::<T, S, Difference, ROWS>(simd, panel.values, rows);
            }
            Layout::Products if panel.measure == Measure::Manhattan => {
                sums = dense_sums::<T, S, Lesser, ROWS>(simd, panel.values, rows);
                unroll!(r in 0..ROWS => {
                    unroll!(v in 0..VECTORS => { sums[r][v] = sums[r][v] + sums[r][v]; });
                    sums[r] = panel.after_products(simd, tile[r].row, sums[r]);
                });
            }
            Layout::Products | Layout::Sparse => {
                sums = dense_sums::<T, S, Product, ROWS>(simd, panel.values, rows);
                unroll!(r in 0..ROWS => { sums[r] = panel.after_products(simd, tile[r].row, sums[r]); });
            }
            Layout::Integers if T::BITS == 32 => {
                let (words, extras) = panel.values.split_at((depth - EXTRAS) * width);
                sums = dense_sums::<T, S, LevelProducts, ROWS>(simd, words, rows);
                unroll!(r in 0..ROWS => { sums[r] = distances(simd, sums[r], &rows[r][depth - EXTRAS..], extras); });
            }
            Layout::Bits | Layout::Words | Layout::Integers => {
                sums = dense_sums::<T, S, DifferingBits, ROWS>(simd, panel.values, rows);
                unroll!(r in 0..ROWS => { sums[r] = panel.after_bits(simd, tile[r].row, sums[r]); });
            }
        }
        let values = panel.kernel.finish::<T, S, ROWS>(simd, sums);
        unroll!(r in 0..ROWS => { sink.take(simd, tile[r].slot as usize, panel.start, values[r]); });
    }
    rest
}

#[inline(always)]
fn dense_sums<T: Real, S: Simd, F: Term, const ROWS: usize>(
    simd: S,
    panel: &[T],
    rows: [&[T]; ROWS],
) -> [Strip<T, S>; ROWS] {
    tile_sums::<T, S, F, ROWS>(
        simd,
        panel,
        #[inline(always)]
        |r, column| rows[r][column],
    )
}

#[inline(always)]
pub(crate) fn has_32_registers<S: Simd>(simd: S) -> bool {
    cfg!(target_arch = "aarch64") || lanes::<f32, S>(simd) == 16
}

#[inline(always)]
fn sweep_sparse<T: Real, S: Simd>(
    simd: S,
    points: &Points<T>,
    sources: &[Source],
    stripe: &Stripe<T>,
    sink: &mut impl Sink<T, S>,
) {
    let width = VECTORS * lanes::<T, S>(simd);
    let has_tail = points.encoding.has_tail;
    let overlaps = points.encoding.kernel.measure() == Measure::Manhattan;
    let mut tail_sums =
        vec![T::ZERO; if has_tail { TAIL_BATCH.min(sources.len()) * stripe.padded_len } else { 0 }];
    for sources in sources.chunks(if has_tail { TAIL_BATCH } else { usize::MAX }) {
        for (source, sums) in sources.iter().zip(tail_sums.chunks_exact_mut(stripe.padded_len)) {
            sums.fill(T::ZERO);
            let entries = &points.tails[source.row as usize];
            if overlaps {
                stripe.tail.add_terms(entries, sums, Overlap::of);
            } else {
                stripe.tail.add_terms(entries, sums, |x, y| x * y);
            }
        }
        for start in (0..stripe.padded_len).step_by(width) {
            let panel = Panel::at(points, stripe, start, width);
            for (at, source) in sources.iter().enumerate() {
                let mut sums = [splat(simd, T::ZERO); VECTORS];
                if has_tail {
                    sums = load_strip(simd, &tail_sums[at * stripe.padded_len + start..]);
                }
                let entries = points.heads[source.row as usize].iter().copied();
                sums = if overlaps {
                    add_entries::<T, S, Overlap>(simd, panel.values, entries, sums)
                } else {
                    add_entries::<T, S, Product>(simd, panel.values, entries, sums)
                };
                let sums = panel.after_products(simd, source.row, sums);
                let [values] = panel.kernel.finish::<T, S, 1>(simd, [sums]);
                sink.take(simd, source.slot as usize, start, values);
                if at % BATCH == BATCH - 1 {
                    sink.settle(simd, start);
                }
            }
            sink.settle(simd, start);
        }
    }
}
