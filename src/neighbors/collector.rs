//! Keeping the best of the rows that a search offers.

use super::Metric;
use super::metric::Proxy;
use crate::Result;
use crate::memory::reserve;

/// Up to this k a sorted list is fastest. Beyond it, the list is cut back whenever it has doubled.
const SORTED: usize = 64;

/// A row near a query. Neighbours are ordered by distance, and equally near ones by index.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Neighbor {
    /// The distance.
    pub distance: f64,
    /// The row.
    pub index: u32,
}

impl Neighbor {
    /// Floats that are not negative are ordered as their bits are.
    #[inline(always)]
    fn key(&self) -> u128 {
        u128::from(self.distance.to_bits()) << 32 | u128::from(self.index)
    }
}

/// Which rows a search is for.
#[derive(Clone, Copy, Debug)]
pub enum Want<'a> {
    /// This many of the nearest.
    Nearest(usize),
    /// All up to and including a distance, of which there is one for each row of the queries.
    Within(&'a [f64]),
}

/// One query's neighbours so far, and how far the search must still look.
pub(super) struct Collector {
    pub metric: Metric,
    pub proxy: Proxy,
    /// No row can enter whose proxy is beyond `radius`, or whose proxy's sum is beyond `limit`.
    pub radius: f64,
    pub limit: f64,
    /// The most neighbours that are wanted.
    pub k: usize,
    width: usize,
    found: Vec<Neighbor>,
    /// Only rows before this one can enter.
    last: Neighbor,
    /// An error if `found` could not grow.
    room: Result<()>,
}

impl Collector {
    /// A collector for one row of the queries, which have `width` columns.
    pub fn new(metric: Metric, width: usize, want: Want, row: u32) -> Self {
        let (k, distance) = match want {
            Want::Nearest(k) => (k, f64::INFINITY),
            Want::Within(radii) => (usize::MAX, radii[row as usize].abs()),
        };
        let (found, last) =
            (Vec::with_capacity(k.min(SORTED)), Neighbor { distance, index: u32::MAX });
        let mut collector = Self {
            metric,
            proxy: metric.proxy(),
            radius: 0.0,
            limit: 0.0,
            k,
            width,
            found,
            last,
            room: Ok(()),
        };
        collector.end_at(last);
        collector
    }

    #[inline(always)]
    fn end_at(&mut self, last: Neighbor) {
        self.last = last;
        self.radius = self.metric.radius(last.distance, self.width);
        self.limit = self.proxy.sum(self.radius);
    }

    /// Returns whether the row entered.
    #[inline(always)]
    pub fn offer(&mut self, index: u32, distance: f64) -> bool {
        let candidate = Neighbor { distance, index };
        if candidate.key() >= self.last.key() {
            return false;
        }
        if self.k <= SORTED {
            self.insert(candidate);
        } else {
            self.append(candidate);
        }
        true
    }

    #[inline(always)]
    fn insert(&mut self, candidate: Neighbor) {
        if self.found.len() < self.k {
            self.found.push(candidate);
        }
        let found = &mut self.found[..];
        let mut at = found.len() - 1;
        while at > 0 && candidate.key() < found[at - 1].key() {
            found[at] = found[at - 1];
            at -= 1;
        }
        found[at] = candidate;
        if let Some(&last) = found.get(self.k - 1) {
            self.end_at(last);
        }
    }

    fn append(&mut self, candidate: Neighbor) {
        if let Err(error) = reserve(&mut self.found, 1) {
            (self.room, self.found) = (Err(error), Vec::new());
            return self.end_at(Neighbor { distance: 0.0, index: 0 });
        }
        self.found.push(candidate);
        if self.found.len() == self.k || self.found.len() / 2 == self.k {
            let last = *self.found.select_nth_unstable_by_key(self.k - 1, Neighbor::key).1;
            self.found.truncate(self.k);
            self.end_at(last);
        }
    }

    /// The neighbours, nearest first.
    pub fn finish(mut self) -> Result<Vec<Neighbor>> {
        self.room?;
        if self.k > SORTED {
            self.found.sort_unstable_by_key(Neighbor::key);
            self.found.truncate(self.k);
        }
        Ok(self.found)
    }
}
