//! Keeping the k best of the candidates that a search offers.

use std::cmp::Ordering;
use std::collections::BinaryHeap;

/// A row near a query. Neighbours are ordered by distance, and equally near ones by index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbor {
    /// The squared Euclidean distance, as a direct sum in float64.
    pub squared_distance: f64,
    /// The row's place among those searched.
    pub index: u32,
}

impl Neighbor {
    /// Farther than any row.
    pub(super) const NONE: Self = Self { squared_distance: f64::INFINITY, index: u32::MAX };

    /// Floats that are not negative are ordered as their bits are.
    #[inline(always)]
    fn key(self) -> u128 {
        u128::from(self.squared_distance.to_bits()) << 32 | u128::from(self.index)
    }
}

impl Eq for Neighbor {}

impl Ord for Neighbor {
    #[inline(always)]
    fn cmp(&self, other: &Self) -> Ordering {
        self.key().cmp(&other.key())
    }
}

impl PartialOrd for Neighbor {
    #[inline(always)]
    fn partial_cmp(&self, other: &Self) -> Option<Ordering> {
        Some(self.cmp(other))
    }
}

/// The k nearest so far, in a heap with the farthest on top.
pub(super) struct Nearest(BinaryHeap<Neighbor>);

impl Nearest {
    pub fn new(k: usize) -> Self {
        Self(vec![Neighbor::NONE; k].into())
    }

    /// The squared distance beyond which no row can enter.
    #[inline(always)]
    pub fn bound(&self) -> f64 {
        self.0.peek().map_or(f64::NEG_INFINITY, |farthest| farthest.squared_distance)
    }

    /// Returns whether the candidate entered.
    #[inline(always)]
    pub fn offer(&mut self, candidate: Neighbor) -> bool {
        match self.0.peek_mut() {
            Some(mut farthest) if candidate < *farthest => {
                *farthest = candidate;
                true
            }
            _ => false,
        }
    }

    /// Writes the neighbours, nearest first.
    pub fn finish(self, out: &mut [Neighbor]) {
        out.copy_from_slice(self.0.as_slice());
        out.sort_unstable();
    }
}
