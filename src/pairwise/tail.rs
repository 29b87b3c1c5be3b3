//! A stripe's entries in rare columns, as an inverted index.

use super::Points;
use super::kernel::Measure;
use super::points::Entry;
use crate::matrix::scramble;
use crate::memory::filled;
use crate::simd::Real;
use crate::{Jagged, Result};

/// Columns that are looked up together.
const LOOKUPS: usize = 32;
/// With this many buckets for each entry, few columns share one.
const BUCKETS_PER_ENTRY: usize = 4;

/// The entries, sorted into buckets by their column. Its size follows the entries, not the width.
#[derive(Debug, Default)]
pub(super) struct Tail<T> {
    /// There are 2^`bits` buckets. Each begins at its place in `starts`.
    bits: u32,
    starts: Vec<u32>,
    postings: Vec<Posting<T>>,
    /// The tails as they were given, if near pairs are summed again.
    rows: Jagged<Entry<T>>,
}

#[derive(Clone, Copy, Debug)]
struct Posting<T> {
    column: u32,
    /// The row's index in the stripe.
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
        let mut kept = Jagged::default();
        if points.encoding.kernel.measure() == Measure::Euclidean {
            for &row in rows {
                kept.try_push_list(points.tails[row as usize].iter().copied())?;
            }
        }
        Ok(Self { bits, starts, postings, rows: kept })
    }

    /// The squared distance of `entries` from the tail of the row in the place `at`.
    pub fn squared_distance(&self, entries: &[Entry<T>], at: usize) -> f64 {
        let (mut others, mut sum) = (self.rows[at].iter().peekable(), 0.0);
        for &(column, value) in entries {
            while let Some(other) = others.next_if(|other| other.0 < column) {
                sum += other.1.wide().powi(2);
            }
            let other = others.next_if(|other| other.0 == column).map_or(T::ZERO, |other| other.1);
            sum += (value - other).wide().powi(2);
        }
        others.fold(sum, |sum, other| sum + other.1.wide().powi(2))
    }

    /// Adds `term(entry, posting)` for each column that they share to each row's place in `sums`.
    pub fn add_terms(&self, entries: &[Entry<T>], sums: &mut [T], term: impl Fn(T, T) -> T) {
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
                    sums[posting.at as usize] += term(value, posting.value);
                }
            }
        }
    }
}
