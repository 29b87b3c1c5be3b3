//! The metrics, and the cheap proxies, or lower bounds, by which the indexes rule rows out.
//!
//! An index only filters. Every distance that a search reports comes from [`Metric::distance`], so
//! all indexes give the same bits, and order ties alike.

use std::ops::Add;

use rayon::prelude::*;

use crate::error::ensure;
use crate::matrix::{Matrix, Row};
use crate::memory::filled;
use crate::simd::{Isa, vectorize};
use crate::{Control, Result};

/// A proxy is summed in another order than the distance, and rounding must not hide a tie.
pub(super) const SLACK: f64 = 1e-10;
/// Squares of numbers within this factor of one neither vanish nor overflow.
const SQUARABLE: f64 = 1e150;

/// A distance between two rows.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Metric {
    /// √Σ (x − y)²
    Euclidean,
    /// Σ |x − y|
    Manhattan,
    /// max |x − y|
    Chebyshev,
    /// (Σ |x − y|^p)^(1/p), for a finite p above zero
    Minkowski(f64),
    /// 1 − x·y, for rows of unit length or of zeros
    Cosine,
    /// The number of columns that differ
    Hamming,
    /// The number of bits that differ, where each value is a word of 32 bits
    Bits,
}

/// A true metric that vectors compute quickly, and that bounds a [`Metric`] from below.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Proxy {
    Euclidean,
    Manhattan,
    Chebyshev,
    Hamming,
    Bits,
}

impl Metric {
    /// The distance between two rows of one width, as a direct sum in float64.
    pub fn distance(self, a: Row, b: Row) -> f64 {
        let gap = |a: f64, b: f64| (a - b).abs();
        vectorize!(Isa::current(), _simd => match self {
            Self::Euclidean | Self::Cosine => match (self, a.squared_distance(b)) {
                (Self::Cosine, _) if is_zero(a) || is_zero(b) => 1.0,
                (Self::Cosine, squared) => 0.5 * squared,
                (_, squared) if squared.is_normal() => squared.sqrt(),
                _ => rescaled(a, b, 2.0),
            },
            Self::Manhattan => a.fold(b, gap, f64::add),
            Self::Chebyshev => a.fold(b, gap, f64::max),
            Self::Minkowski(p) => minkowski(a, b, p),
            Self::Hamming => a.fold(b, |a, b| f64::from(a != b), f64::add),
            Self::Bits => a.fold(b, |a, b| (a as u32 ^ b as u32).count_ones().into(), f64::add),
        })
    }

    /// The distance from each of `rows` to each of `others`, row after row.
    pub fn table(self, rows: Matrix, others: Matrix, control: &Control) -> Result<Vec<f64>> {
        ensure!(rows.columns() == others.columns(), "the rows differ in width");
        let mut table = filled(0.0, rows.rows().saturating_mul(others.rows()))?;
        table.par_chunks_mut(others.rows().max(1)).enumerate().try_for_each(
            |(row, distances)| {
                for (other, distance) in (0..).zip(distances) {
                    *distance = self.distance(rows.row(row as u32), others.row(other));
                }
                control.check()
            },
        )?;
        Ok(table)
    }

    pub(super) fn proxy(self) -> Proxy {
        match self {
            Self::Minkowski(p) if p < 2.0 => Proxy::Manhattan,
            Self::Euclidean | Self::Cosine | Self::Minkowski(_) => Proxy::Euclidean,
            Self::Manhattan => Proxy::Manhattan,
            Self::Chebyshev => Proxy::Chebyshev,
            Self::Hamming => Proxy::Hamming,
            Self::Bits => Proxy::Bits,
        }
    }

    /// Whether the metric is its own proxy.
    pub(super) fn is_proxy(self) -> bool {
        !matches!(self, Self::Minkowski(_) | Self::Cosine)
    }

    /// The most that the proxy can show for rows of `width` columns within `distance`.
    #[inline(always)]
    pub(super) fn radius(self, distance: f64, width: usize) -> f64 {
        let radius = match self {
            Self::Cosine => (2.0 * distance).sqrt(),
            // Hölder's inequality.
            Self::Minkowski(p) => {
                let exponent = if p < 2.0 { 1.0 } else { 0.5 } - p.recip();
                distance * (width as f64).powf(exponent.max(0.0))
            }
            _ => distance,
        };
        if radius < SQUARABLE { radius * (1.0 + SLACK) + SQUARABLE.recip() } else { f64::INFINITY }
    }
}

impl Proxy {
    /// The sum over the columns that a distance stands for.
    #[inline(always)]
    pub fn sum(self, distance: f64) -> f64 {
        if self == Self::Euclidean { distance * distance } else { distance }
    }

    /// Whether a column's term grows with the difference of its values, so that boxes bound it.
    pub fn is_ordered(self) -> bool {
        !matches!(self, Self::Hamming | Self::Bits)
    }
}

fn is_zero(row: Row) -> bool {
    match row {
        Row::Single(values) => values.iter().all(|&value| value == 0.0),
        Row::Double(values) | Row::Sparse(_, values) => values.iter().all(|&value| value == 0.0),
    }
}

#[inline(never)]
fn minkowski(a: Row, b: Row, p: f64) -> f64 {
    let sum = power_sum(a, b, p, 1.0);
    if sum.is_normal() { sum.powf(p.recip()) } else { rescaled(a, b, p) }
}

/// The distance where the plain sum of powers vanishes or overflows.
#[cold]
fn rescaled(a: Row, b: Row, p: f64) -> f64 {
    let unit = Metric::Chebyshev.distance(a, b);
    if unit == 0.0 || unit.is_infinite() {
        return unit;
    }
    unit * power_sum(a, b, p, unit).powf(p.recip())
}

fn power_sum(a: Row, b: Row, p: f64, unit: f64) -> f64 {
    let is_small_integer = p.fract() == 0.0 && p <= 64.0;
    let power = |base: f64| if is_small_integer { base.powi(p as i32) } else { base.powf(p) };
    a.fold(b, |a, b| if a == b { 0.0 } else { power((a - b).abs() / unit) }, f64::add)
}
