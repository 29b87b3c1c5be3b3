//! The functions of two rows that the tile kernel computes.

use std::f64::consts::LOG2_E;

use fearless_simd::prelude::*;

use super::tile::Strip;
use crate::simd::{Real, splat};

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
    pub(super) fn finish<T: Real, S: Simd>(self, simd: S, strip: Strip<T, S>) -> Strip<T, S> {
        let [a, b, c, d] = strip;
        match self {
            Self::Rbf { .. } => {
                [T::exp2(simd, a), T::exp2(simd, b), T::exp2(simd, c), T::exp2(simd, d)]
            }
            Self::Linear | Self::Distance => strip,
            Self::Polynomial { coef0, degree, .. } => {
                polynomial::<T, S>(simd, [a, b, c, d], coef0, degree)
            }
            Self::Sigmoid { coef0, .. } => sigmoid::<T, S>(simd, [a, b, c, d], coef0),
        }
    }
}

// The rarer kernels stay out of line, where they cost the common ones no registers.

#[cold]
#[inline(never)]
fn polynomial<T: Real, S: Simd>(
    simd: S,
    mut strip: Strip<T, S>,
    coef0: f64,
    degree: u32,
) -> Strip<T, S> {
    simd.vectorize(
        #[inline(always)]
        || {
            for value in &mut strip {
                let mut square = *value + splat(simd, T::of(coef0));
                *value = splat(simd, T::of(1.0));
                let mut bits = degree;
                while bits > 0 {
                    if bits & 1 == 1 {
                        *value *= square;
                    }
                    square *= square;
                    bits >>= 1;
                }
            }
        },
    );
    strip
}

#[cold]
#[inline(never)]
fn sigmoid<T: Real, S: Simd>(simd: S, mut strip: Strip<T, S>, coef0: f64) -> Strip<T, S> {
    simd.vectorize(
        #[inline(always)]
        || {
            let one = splat(simd, T::of(1.0));
            for value in &mut strip {
                let x = *value + splat(simd, T::of(coef0));
                let decay = T::exp2(simd, x.abs() * splat(simd, T::of(-2.0 * LOG2_E)));
                *value = ((one - decay) / (one + decay)).copysign(x);
            }
        },
    );
    strip
}
