//! The tile kernel: streamed rows against the panels of a stripe, from the first multiply to the sink.
//!
//! A batch of rows is measured against one panel, and then finished and handed on. The measures
//! wait in the first-level cache, because the sums of a tile and the exponential's constants do not
//! fit in 16 registers together.

use fearless_simd::prelude::*;

use super::indicators::count_shared;
use super::kernel::Measure;
use super::measure::measure;
use super::panels::Stripe;
use super::points::Source;
use super::strip::{Strip, VECTORS};
use super::terms::Overlap;
use super::{Layout, Points};
use crate::simd::{Real, lanes, splat};

/// The rows that are measured at once. A multiple of every tile's.
pub(super) const BATCH: usize = 48;
/// The rows between two calls of [`Sink::settle`]. More would let float32 sums lose digits.
const UNSETTLED: usize = 16;

/// What becomes of the values. `start` is the index of the panel's first row within its stripe.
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
    let (encoding, len) = (&*points.encoding, stripe.padded_len);
    // Clearing room for a whole batch would take one row longer than its sums do.
    let (mut one, mut many);
    let blank = [splat(simd, T::ZERO); VECTORS];
    let measures: &mut [_] = if sources.len() == 1 {
        one = [blank];
        &mut one
    } else {
        many = [blank; BATCH];
        &mut many
    };
    // Tails and indicators are summed for the whole stripe, ahead of the panels.
    let (has_indicators, mut ahead) = (encoding.layout == Layout::Indicators, Vec::new());
    for sources in
        sources.chunks(if encoding.has_tail || has_indicators { BATCH } else { usize::MAX })
    {
        if encoding.has_tail {
            sum_tails(points, sources, stripe, &mut ahead);
        } else if has_indicators {
            count_shared(simd, points, sources, &stripe.values, &mut ahead);
        }
        for start in (0..len).step_by(VECTORS * lanes::<T, S>(simd)) {
            for batch in sources.chunks(BATCH) {
                measure(simd, points, batch, (stripe, start), &ahead, &mut measures[..batch.len()]);
                for (sources, measures) in batch.chunks(UNSETTLED).zip(measures.chunks(UNSETTLED)) {
                    encoding.kernel.finish_each::<T, S, _>(
                        simd,
                        sources.iter().zip(measures),
                        #[inline(always)]
                        |source, values| {
                            sink.take(simd, source.slot as usize, start, values);
                        },
                    );
                    sink.settle(simd, start);
                }
            }
        }
    }
}

/// Fills `sums` with a row for each of the `sources`: its tail's terms with those of the stripe.
#[inline(always)]
fn sum_tails<T: Real>(
    points: &Points<T>,
    sources: &[Source],
    stripe: &Stripe<T>,
    sums: &mut Vec<T>,
) {
    sums.resize(sources.len() * stripe.padded_len, T::ZERO);
    for (source, sums) in sources.iter().zip(sums.chunks_exact_mut(stripe.padded_len)) {
        sums.fill(T::ZERO);
        let entries = &points.tails[source.row as usize];
        if points.encoding.kernel.measure() == Measure::Manhattan {
            stripe.tail.add_terms(entries, sums, Overlap::of);
        } else {
            stripe.tail.add_terms(entries, sums, |x, y| x * y);
        }
    }
}
