//! Wide rows as integers, whose products take a quarter of float32's instructions in VNNI's 8 bits,
//! and half of its multiplications in AVX2's 16.
//!
//! A row x stands as `step · (levels − zero)`, in the affine quantisation of Jacob and others, CVPR
//! 2018. Pixels and counts lose nothing by it. Any other row moves by a residual r, and for any
//! ε > 0 the moved rows' squared distance, less 2(1 + 1/ε)(‖r₁‖² + ‖r₂‖²), is at most (1 + ε) times
//! the true one. That bound is what the kernel [`Distance`](super::Kernel::Distance) then gives.

use fearless_simd::prelude::*;

use super::strip::{Strip, VECTORS, load_strip};
use super::terms::Term;
use crate::simd::{Isa, Real, Vector, recast, splat, sum_over, unroll};

/// The highest level of a byte, and of a 16-bit integer.
const HIGHEST_BYTE: i32 = u8::MAX as i32;
const HIGHEST_SHORT: i32 = i16::MAX as i32;
/// In steps, the length of the longest rows whose products, after rounding, fit in 32 bits.
const LONGEST: f32 = 46_200.0;
/// Wider rows of bytes could be longer than that.
pub(super) const MAX_COLUMNS: usize = 1 << 15;
/// In steps, how far a value on the grid may be off it: two roundings to float32.
pub(super) const PLAY: f64 = 2.0 * 255.0 * f32::ROUNDING;

/// A row's words of levels are followed by these: its step, its norm, and what it adds to an integer
/// product when it is streamed and when it is packed.
pub(super) const EXTRAS: usize = 4;
const STEP: usize = 0;
const NORM: usize = 1;
const STREAMED: usize = 2;
const PACKED: usize = 3;

/// The levels that shifted values are rounded to.
#[derive(Clone, Copy, Debug)]
pub(super) struct Grid {
    /// A row that would run out of levels gets a longer step of its own.
    pub step: f64,
    /// The level of a shifted value of zero, and the highest. The lowest is 0.
    zero: i32,
    highest: i32,
    /// The ε of the bound, or zero for no bound.
    pub slack: f64,
}

impl Grid {
    /// The grid of bytes that has all `values` on it, and the shift near `centre` that goes with it.
    pub fn through(values: &[f64], centre: f64) -> Option<(Self, f64)> {
        let low = values.iter().copied().fold(f64::INFINITY, f64::min);
        let above = || values.iter().map(|value| value - low).filter(|&gap| gap > 0.0);
        let (gap, range) = (above().reduce(f64::min)?, above().reduce(f64::max)?);
        let step = range / (range / gap).round();
        let levels = ((centre - low) / step).round();
        let (grid, shift) = (
            Self { step, zero: levels as i32, highest: HIGHEST_BYTE, slack: 0.0 },
            low + levels * step,
        );
        values.iter().all(|value| grid.holds(value - shift)).then_some((grid, shift))
    }

    /// A grid of bytes for shifted values of up to `reach` either way.
    pub fn spanning(reach: f64) -> Self {
        Self::centred(reach, HIGHEST_BYTE)
    }

    /// The same with as many levels as the instruction set multiplies at no more cost.
    pub fn finest(reach: f64, isa: Isa) -> Self {
        Self::centred(reach, if Self::has_vnni(isa) { HIGHEST_BYTE } else { HIGHEST_SHORT })
    }

    fn centred(reach: f64, highest: i32) -> Self {
        Self { step: reach / f64::from(highest / 2), zero: highest / 2 + 1, highest, slack: 0.0 }
    }

    /// The same with the ε that is tightest where rounding moves a row by this `share` of a distance.
    pub fn bounding(self, share: f64) -> Self {
        Self { slack: 2.0 * share, ..self }
    }

    pub fn has_bytes(self) -> bool {
        self.highest == HIGHEST_BYTE
    }

    /// Whether a shifted value lies on a level.
    #[inline(always)]
    pub fn holds(self, shifted: f64) -> bool {
        let level = shifted * self.step.recip() + f64::from(self.zero);
        let nearest = level.round_ties_even().clamp(0.0, self.highest.into());
        (level - nearest).abs() <= PLAY
    }

    /// Whether a shifted value on the grid has the level 0.
    pub fn is_lowest(self, shifted: f64) -> bool {
        shifted / self.step + f64::from(self.zero) < 0.5
    }

    /// Writes the words and the extras of a row of `values`, which are shifted, multiplied by
    /// `scale` and padded to whole words, and which are left holding the residual in steps.
    /// Returns the row's step.
    #[inline(always)]
    pub fn encode<T: Real>(self, isa: Isa, scale: f64, values: &mut [f32], out: &mut [T]) -> f32 {
        /// Adding this leaves a value, rounded to an integer, in the low bits of the mantissa.
        const ROUNDER: f32 = (3 << 22) as f32;
        let (words, extras) = out.split_at_mut(out.len() - EXTRAS);
        let (lowest, highest) = (-self.zero as f32, (self.highest - self.zero) as f32);
        let (down, up) = (lowest.min(-1.0).recip(), highest.max(1.0).recip());
        // Floats that are not negative are ordered as their bits are.
        let needed =
            values.iter().map(|value| (value * down).max(value * up).abs().to_bits()).max();
        let (needed, usual) = (f32::from_bits(needed.unwrap_or(0)), (self.step * scale) as f32);
        let step = if needed > 1.001 * usual { needed } else { usual };
        let step = step.max(sum_over(values, |value| value * value).sqrt() as f32 / LONGEST);

        let (mut total, mut squares, inverse) = (0, 0, step.recip());
        let mut levels = vec![0_u16; values.len()];
        for (level, value) in levels.iter_mut().zip(&mut *values) {
            let rounded = (*value * inverse).max(lowest).min(highest) + ROUNDER;
            *value = *value * inverse - (rounded - ROUNDER);
            let steps = rounded.to_bits().wrapping_sub(ROUNDER.to_bits()) as i32;
            (total, squares) = (total + steps, squares + steps * steps);
            *level = (steps + self.zero) as u16;
        }
        // Adjacent columns share a word, since they tend to be zero together.
        if Self::has_vnni(isa) {
            for (word, bytes) in words.iter_mut().zip(levels.as_chunks().0) {
                *word = T::with_bits(u32::from_le_bytes(bytes.map(|level| level as u8)).into());
            }
        } else {
            for (word, &[low, high]) in words.iter_mut().zip(levels.as_chunks().0) {
                *word = T::with_bits(u64::from(low) | u64::from(high) << 16);
            }
        }

        let mut norm = f64::from(squares);
        if self.slack > 0.0 {
            norm -= 2.0 * (1.0 + self.slack.recip()) * sum_over(values, |r| r * r);
        }
        // With levels a and b, the tile sums a·(b + bias), and (a − zero)·(b − zero) is wanted.
        let levels = total + self.zero * values.len() as i32;
        let streamed = self.zero.wrapping_mul(total).wrapping_add(Self::bias(isa) * levels);
        extras[STEP] = T::of(step.into());
        extras[NORM] = T::of(norm * f64::from(step).powi(2));
        extras[STREAMED] = T::with_bits(u64::from(streamed as u32));
        extras[PACKED] = T::with_bits(u64::from(self.zero.wrapping_mul(levels) as u32));
        step
    }

    /// How many levels a word holds, if this instruction set multiplies integers faster than floats.
    pub fn levels_per_word(isa: Isa) -> Option<usize> {
        match isa {
            #[cfg(target_arch = "x86_64")]
            Isa::Avx512(_) => Some(4),
            #[cfg(target_arch = "x86_64")]
            Isa::Avx2(_) => Some(2),
            _ => None,
        }
    }

    #[inline(always)]
    fn has_vnni(isa: Isa) -> bool {
        Self::levels_per_word(isa) == Some(4)
    }

    /// What panels add to each level, since one side of VNNI's products is signed.
    fn bias(isa: Isa) -> i32 {
        if Self::has_vnni(isa) { i8::MIN.into() } else { 0 }
    }

    /// The bits of a word that adding the bias flips.
    pub fn flipped_in_panels(isa: Isa) -> u64 {
        u64::from(Self::bias(isa).unsigned_abs()) * 0x0101_0101
    }
}

/// The products of a word's levels, summed as 32-bit integers in the lanes of float32.
pub(super) struct LevelProducts;

impl Term for LevelProducts {
    #[inline(always)]
    #[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
    fn add<T: Real, S: Simd>(
        simd: S,
        sum: Vector<T, S>,
        x: Vector<T, S>,
        y: Vector<T, S>,
    ) -> Vector<T, S> {
        #[cfg(target_arch = "x86_64")]
        if let Some(avx512) = simd.level().as_avx512() {
            return crate::simd::x86::add_byte_products(simd, avx512, sum, x, y);
        } else if let Some(avx2) = simd.level().as_avx2() {
            return crate::simd::x86::add_short_products(simd, avx2, sum, x, y);
        }
        unreachable!("no grid is chosen for this instruction set")
    }
}

/// −‖x − y‖², from the `sums` of a streamed row against a panel, and the extras of both.
#[inline(always)]
pub(super) fn distances<T: Real, S: Simd>(
    simd: S,
    mut sums: Strip<T, S>,
    streamed: &[T],
    panel: &[T],
) -> Strip<T, S> {
    let width = panel.len() / EXTRAS;
    let steps = load_strip(simd, &panel[STEP * width..]);
    let norms = load_strip(simd, &panel[NORM * width..]);
    let packed = load_strip(simd, &panel[PACKED * width..]);
    let (step, norm) = (splat(simd, streamed[STEP] + streamed[STEP]), splat(simd, streamed[NORM]));
    let own = splat(simd, streamed[STREAMED]).to_bits();
    unroll!(v in 0..VECTORS => {
        let products: S::i32s = recast(simd, sums[v].to_bits() - own - packed[v].to_bits());
        let products: Vector<T, S> = recast(simd, products.to_float::<S::f32s>());
        sums[v] = products.mul_add(steps[v] * step, -(norms[v] + norm)).min(splat(simd, T::ZERO));
    });
    sums
}
