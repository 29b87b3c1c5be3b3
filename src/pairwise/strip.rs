//! The unit in which kernel values are computed: one streamed row against one panel.

use fearless_simd::prelude::*;

use crate::simd::{Real, Vector, lanes, load, unroll};

/// The vectors across one panel.
pub(crate) const VECTORS: usize = 4;

/// The values of one streamed row against one panel.
pub(crate) type Strip<T, S> = [Vector<T, S>; VECTORS];

/// The first values of `values`, as one strip.
#[inline(always)]
pub(crate) fn load_strip<T: Real, S: Simd>(simd: S, values: &[T]) -> Strip<T, S> {
    let lanes = lanes::<T, S>(simd);
    let values = &values[..VECTORS * lanes];
    [
        load(simd, values),
        load(simd, &values[lanes..]),
        load(simd, &values[2 * lanes..]),
        load(simd, &values[3 * lanes..]),
    ]
}

#[inline(always)]
pub(crate) fn store_strip<T: Real, S: Simd>(simd: S, values: Strip<T, S>, out: &mut [T]) {
    let lanes = lanes::<T, S>(simd);
    let out = &mut out[..VECTORS * lanes];
    unroll!(v in 0..VECTORS => { values[v].store_slice(&mut out[v * lanes..][..lanes]); });
}
