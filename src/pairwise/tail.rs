//! A stripe's entries in rare columns, as an inverted index.

use super::Points;
use super::points::Entry;
use crate::Result;
use crate::matrix::scramble;
use crate::memory::filled;
use crate::simd::Real;

/// Columns that are looked up together.
const LOOKUPS: usize = 32;
/// With so many buckets for each entry, few columns share one.
const BUCKETS_PER_ENTRY: usize = 4;

/// The entries, sorted into buckets by their column. Its size follows the entries, not the width.
#[derive(Debug, Default)]
pub(super) struct Tail<T> {
    /// There are 2^`bits` buckets. Each begins at its place in `starts`.
    bits: u32,
    starts: Vec<u32>,
    postings: Vec<Posting<T>>,
}

#[derive(Clone, Copy, Debug)]
struct Posting<T> {
    column: u32,
    /// The row's place in the stripe.
    at: u32,
    value: T,
}

/// Columns below 2^`bits` each have a bucket of their own.
#[inline(always)]
fn bucket(column: u32, bits: u32) -> usize {
    ((column ^ scramble(column >> bits)) & ((1 << bits) - 1)) as usize
}

impl<T: Real> Tail<T> {
    /// Indexes the tails of some `rows`, each value times `factor`.
    pub fn index(points: &Points<T>, rows: &[u32], factor: T) -> Result<Self> {
        let entries = || {
            (0..).zip(rows).flat_map(|(at, &row)| {
                let posting = move |&(column, value)| Posting { column, at, value: factor * value };
                points.tails[row as usize].iter().map(posting)
            })
        };
        let (count, last) =
            entries().fold((0, 0), |(count, last), entry| (count + 1, entry.column.max(last)));
        let buckets = (BUCKETS_PER_ENTRY * count).min(last as usize + 1).next_power_of_two();
        let (bits, mut starts) = (buckets.ilog2(), filled(0, buckets + 2)?);
        for entry in entries() {
            starts[bucket(entry.column, bits) + 2] += 1;
        }
        for at in 2..starts.len() {
            starts[at] += starts[at - 1];
        }
        // Filling a bucket moves the place after its own from its beginning to its end.
        let mut postings = filled(Posting { column: 0, at: 0, value: T::ZERO }, count)?;
        for entry in entries() {
            let next = &mut starts[bucket(entry.column, bits) + 1];
            postings[*next as usize] = entry;
            *next += 1;
        }
        Ok(Self { bits, starts, postings })
    }

    /// Adds the dot product of `entries` with each row's tail to that row's place in `sums`.
    pub fn add_products(&self, entries: &[Entry<T>], sums: &mut [T]) {
        // Looking several columns up before using any lets their cache misses overlap.
        for entries in entries.chunks(LOOKUPS) {
            let (mut lists, mut found) = ([(&self.postings[..0], (0, T::ZERO)); LOOKUPS], 0);
            for &entry in entries {
                let span = &self.starts[bucket(entry.0, self.bits)..][..2];
                lists[found] = (&self.postings[span[0] as usize..span[1] as usize], entry);
                found += usize::from(span[0] < span[1]);
            }
            for &(list, (column, value)) in &lists[..found] {
                for posting in list.iter().filter(|posting| posting.column == column) {
                    sums[posting.at as usize] += posting.value * value;
                }
            }
        }
    }
}
