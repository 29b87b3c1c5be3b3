//! The functions of two rows that the tile kernel computes.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;

use super::tile::{Strip, VECTORS};
use crate::simd::{Real, Vector, splat, unroll};

/// A function of two rows x and y.
#[derive(Clone, Copy, Debug, PartialEq)]
#[allow(missing_docs, reason = "the fields are those of the formulas")]
pub enum Kernel {
    /// exp(−γ‖x − y‖²)
    Rbf { gamma: f64 },
    /// x·y
    Linear,
    /// (γ x·y + c₀)^degree
    Polynomial { gamma: f64, coef0: f64, degree: u32 },
    /// tanh(γ x·y + c₀)
    Sigmoid { gamma: f64, coef0: f64 },
    /// −‖x − y‖², in units of [`Frame::squared_unit`](super::Frame::squared_unit)
    Distance,
}

impl Kernel {
    /// Whether the kernel depends on x − y alone, so that rows may be shifted.
    pub fn is_radial(self) -> bool {
        matches!(self, Self::Rbf { .. } | Self::Distance)
    }

    /// The factor on each row that leaves `finish` nothing to multiply.
    pub(super) fn scale(self) -> f64 {
        match self {
            Self::Rbf { gamma } => gamma.sqrt() * LOG2_E.sqrt(),
            Self::Polynomial { gamma, .. } | Self::Sigmoid { gamma, .. } => gamma.sqrt(),
            Self::Linear | Self::Distance => 1.0,
        }
    }

    /// K(x, x), given the squared length of the scaled row.
    pub fn on_diagonal(self, norm: f64) -> f64 {
        match self {
            Self::Rbf { .. } => 1.0,
            Self::Linear => norm,
            Self::Polynomial { coef0, degree, .. } => (norm + coef0).powf(f64::from(degree)),
            Self::Sigmoid { coef0, .. } => (norm + coef0).tanh(),
            Self::Distance => 0.0,
        }
    }

    /// Turns −‖x − y‖² (for a radial kernel) or x·y, of scaled rows, into kernel values.
    #[inline(always)]
    pub(super) fn finish<T: Real, S: Simd, const ROWS: usize>(
        self,
        simd: S,
        mut tile: [Strip<T, S>; ROWS],
    ) -> [Strip<T, S>; ROWS] {
        match self {
            Self::Linear | Self::Distance => {}
            // With 32 registers, two rows' exponentials can hide each other's latency.
            Self::Rbf { .. } if ROWS == 4 => unroll!(pair in 0..ROWS / 2 => {
                let mut both = [splat(simd, T::ZERO); 2 * VECTORS];
                unroll!(v in 0..2 * VECTORS => { both[v] = tile[2 * pair + v / VECTORS][v % VECTORS]; });
                both = T::exp2(simd, both);
                unroll!(v in 0..2 * VECTORS => { tile[2 * pair + v / VECTORS][v % VECTORS] = both[v]; });
            }),
            Self::Rbf { .. } => unroll!(r in 0..ROWS => { tile[r] = T::exp2(simd, tile[r]); }),
            Self::Polynomial { .. } | Self::Sigmoid { .. } => {
                let mut spilled = [[splat(simd, T::ZERO); VECTORS]; ROWS];
                unroll!(r in 0..ROWS => { unroll!(v in 0..VECTORS => { spilled[r][v] = tile[r][v]; }) });
                self.finish_rare::<T, S>(simd, spilled.as_flattened_mut());
                unroll!(r in 0..ROWS => { unroll!(v in 0..VECTORS => { tile[r][v] = spilled[r][v]; }) });
            }
        }
        tile
    }

    /// Out of line and on a copy, so that the common kernels' tiles stay in registers.
    #[cold]
    #[inline(never)]
    fn finish_rare<T: Real, S: Simd>(self, simd: S, values: &mut [Vector<T, S>]) {
        simd.vectorize(
            #[inline(always)]
            || {
                for value in values {
                    *value = match self {
                        Self::Polynomial { coef0, degree, .. } => {
                            power::<T, S>(simd, *value + splat(simd, T::of(coef0)), degree)
                        }
                        Self::Sigmoid { coef0, .. } => {
                            tanh::<T, S>(simd, *value + splat(simd, T::of(coef0)))
                        }
                        _ => *value,
                    };
                }
            },
        );
    }
}

#[inline(always)]
fn power<T: Real, S: Simd>(simd: S, mut base: Vector<T, S>, mut degree: u32) -> Vector<T, S> {
    let mut result = splat(simd, T::of(1.0));
    while degree > 0 {
        if degree & 1 == 1 {
            result *= base;
        }
        base *= base;
        degree >>= 1;
    }
    result
}

#[inline(always)]
fn tanh<T: Real, S: Simd>(simd: S, x: Vector<T, S>) -> Vector<T, S> {
    let one = splat(simd, T::of(1.0));
    let [decay] = T::exp2(simd, [x.abs() * splat(simd, T::of(-2.0 * LOG2_E))]);
    ((one - decay) / (one + decay)).copysign(x)
}
