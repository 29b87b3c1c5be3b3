//! The tile kernel: a few streamed rows against one panel, from the first multiply to the sink.
//!
//! The partial sums of a tile stay in registers: 4 rows × 4 vectors where there are 32 registers,
//! 2 × 4 where there are 16. Each lane adds its columns in order, so a value does not depend on
//! which other rows share its tile.

use fearless_simd::prelude::*;

use super::panels::Stripe;
use super::points::Source;
use super::strip::{Strip, VECTORS, load_strip};
use super::{Encoding, Kernel, Layout, Points};
use crate::simd::{Real, Vector, lanes, splat, unroll};

/// The rows between two calls of [`Sink::settle`]. More would let float32 sums lose digits.
const BATCH: usize = 16;
/// The rows whose products with a stripe's tail are held at once, in the second-level cache.
const TAIL_BATCH: usize = 32;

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
    match points.encoding.layout {
        Layout::Differences => sweep_dense::<T, S, Difference>(simd, points, sources, stripe, sink),
        Layout::Products => sweep_dense::<T, S, Product>(simd, points, sources, stripe, sink),
        Layout::Bits | Layout::Words => {
            sweep_dense::<T, S, DifferingBits>(simd, points, sources, stripe, sink);
        }
        Layout::Sparse => sweep_sparse(simd, points, sources, stripe, sink),
    }
}

/// One panel of a stripe, and the points that stream past it.
#[derive(Clone, Copy)]
pub(super) struct Panel<'a, T> {
    points: &'a Points<T>,
    kernel: Kernel,
    squared_scale: T,
    start: usize,
    values: &'a [T],
    norms: &'a [T],
}

impl<'a, T: Real> Panel<'a, T> {
    #[inline(always)]
    fn at(points: &'a Points<T>, stripe: &'a Stripe<T>, start: usize, width: usize) -> Self {
        let values = &stripe.values[start * points.depth..][..width * points.depth];
        let Encoding { kernel, scale, .. } = *points.encoding;
        let squared_scale = T::of((scale * scale).min(T::LARGEST));
        Self {
            points,
            kernel,
            squared_scale,
            start,
            values,
            norms: &stripe.norms[start..][..width],
        }
    }
}

/// How a layout sums up −‖x − y‖² or x·y.
pub(super) trait Term {
    /// The sums before the first column.
    #[inline(always)]
    fn begin<T: Real, S: Simd>(simd: S) -> Strip<T, S> {
        [splat(simd, T::ZERO); VECTORS]
    }

    fn add<T: Real, S: Simd>(sum: Vector<T, S>, x: Vector<T, S>, y: Vector<T, S>) -> Vector<T, S>;

    /// Corrects the sums of `row` after its last column.
    #[inline(always)]
    fn end<T: Real, S: Simd>(
        _simd: S,
        _panel: Panel<T>,
        _row: u32,
        sums: Strip<T, S>,
    ) -> Strip<T, S> {
        sums
    }
}

#[inline(always)]
fn step<T: Real, S: Simd, F: Term>(
    mut sums: Strip<T, S>,
    x: Vector<T, S>,
    others: Strip<T, S>,
) -> Strip<T, S> {
    unroll!(v in 0..VECTORS => { sums[v] = F::add::<T, S>(sums[v], x, others[v]); });
    sums
}

pub(super) struct Difference;

impl Term for Difference {
    #[inline(always)]
    fn add<T: Real, S: Simd>(sum: Vector<T, S>, x: Vector<T, S>, y: Vector<T, S>) -> Vector<T, S> {
        let difference = x - y;
        (-difference).mul_add(difference, sum)
    }
}

pub(super) struct Product;

impl Term for Product {
    #[inline(always)]
    fn add<T: Real, S: Simd>(sum: Vector<T, S>, x: Vector<T, S>, y: Vector<T, S>) -> Vector<T, S> {
        x.mul_add(y, sum)
    }

    #[inline(always)]
    fn end<T: Real, S: Simd>(
        simd: S,
        panel: Panel<T>,
        row: u32,
        mut sums: Strip<T, S>,
    ) -> Strip<T, S> {
        if panel.kernel.is_radial() {
            let norm = splat(simd, panel.points.norms[row as usize]);
            let others = load_strip(simd, panel.norms);
            unroll!(v in 0..VECTORS => { sums[v] = (sums[v] - (norm + others[v])).min(splat(simd, T::ZERO)); });
        }
        sums
    }
}

/// Counts in the mantissa of a float whose last bit is worth one, which saves a conversion.
struct DifferingBits;

impl Term for DifferingBits {
    #[inline(always)]
    fn begin<T: Real, S: Simd>(simd: S) -> Strip<T, S> {
        [splat(simd, T::of((1_u64 << T::MANTISSA_BITS) as f64)); VECTORS]
    }

    #[inline(always)]
    fn add<T: Real, S: Simd>(sum: Vector<T, S>, x: Vector<T, S>, y: Vector<T, S>) -> Vector<T, S> {
        SimdFloat::from_bits(sum.to_bits() + (x.to_bits() ^ y.to_bits()).count_ones())
    }

    #[inline(always)]
    fn end<T: Real, S: Simd>(
        simd: S,
        panel: Panel<T>,
        _: u32,
        mut sums: Strip<T, S>,
    ) -> Strip<T, S> {
        let origin = Self::begin::<T, S>(simd)[0];
        unroll!(v in 0..VECTORS => { sums[v] = (origin - sums[v]) * splat(simd, panel.squared_scale); });
        sums
    }
}

#[inline(always)]
fn sweep_dense<T: Real, S: Simd, F: Term>(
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
                dense_tiles::<T, S, F, 4>(simd, panel, batch, sink)
            } else {
                dense_tiles::<T, S, F, 2>(simd, panel, batch, sink)
            };
            dense_tiles::<T, S, F, 1>(simd, panel, rest, sink);
            sink.settle(simd, start);
        }
    }
}

/// Computes as many tiles of `ROWS` sources as there are, and returns the sources left over.
#[inline(always)]
fn dense_tiles<'a, T: Real, S: Simd, F: Term, const ROWS: usize>(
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
        let mut sums = tile_sums::<T, S, F, ROWS>(
            simd,
            panel.values,
            #[inline(always)]
            |r, column| rows[r][column],
        );
        unroll!(r in 0..ROWS => { sums[r] = F::end(simd, panel, tile[r].row, sums[r]); });
        let values = panel.kernel.finish::<T, S, ROWS>(simd, sums);
        unroll!(r in 0..ROWS => { sink.take(simd, tile[r].slot as usize, panel.start, values[r]); });
    }
    rest
}

/// The sums of `ROWS` streamed rows, whose value in a column `streamed` gives, against a panel.
#[inline(always)]
pub(super) fn tile_sums<T: Real, S: Simd, F: Term, const ROWS: usize>(
    simd: S,
    panel: &[T],
    streamed: impl Fn(usize, usize) -> T,
) -> [Strip<T, S>; ROWS] {
    let width = VECTORS * lanes::<T, S>(simd);
    let mut sums = [F::begin::<T, S>(simd); ROWS];
    for (column, values) in (0..panel.len() / width).zip(panel.chunks_exact(width)) {
        let others = load_strip(simd, values);
        unroll!(r in 0..ROWS => {
            sums[r] = step::<T, S, F>(sums[r], splat(simd, streamed(r, column)), others);
        });
    }
    sums
}

#[inline(always)]
pub(super) fn has_32_registers<S: Simd>(simd: S) -> bool {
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
    let mut tail_sums =
        vec![T::ZERO; if has_tail { TAIL_BATCH.min(sources.len()) * stripe.padded_len } else { 0 }];
    for sources in sources.chunks(if has_tail { TAIL_BATCH } else { usize::MAX }) {
        for (source, sums) in sources.iter().zip(tail_sums.chunks_exact_mut(stripe.padded_len)) {
            sums.fill(T::ZERO);
            stripe.tail.add_products(&points.tails[source.row as usize], sums);
        }
        for start in (0..stripe.padded_len).step_by(width) {
            let panel = Panel::at(points, stripe, start, width);
            for (at, source) in sources.iter().enumerate() {
                let mut sums = Product::begin::<T, S>(simd);
                if has_tail {
                    sums = load_strip(simd, &tail_sums[at * stripe.padded_len + start..]);
                }
                for &(slot, value) in &points.heads[source.row as usize] {
                    let others = load_strip(simd, &panel.values[slot as usize * width..]);
                    sums = step::<T, S, Product>(sums, splat(simd, value), others);
                }
                let sums = Product::end(simd, panel, source.row, sums);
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
