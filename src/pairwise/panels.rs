//! Rows transposed to lie across the vector lanes: the side of a product that stays in cache.

use std::ops::Range;
use std::sync::Arc;

use foldhash::HashMap;
use rayon::prelude::*;

use super::points::Entry;
use super::reach::Bounds;
use super::tile::VECTORS;
use super::{Frame, Layout, Points};
use crate::Result;
use crate::simd::{Aligned, Isa, Real};

/// The rows of one task, and of one test of reach. A multiple of every panel's width.
const STRIPE: usize = 256;
/// With tails, each streamed entry is looked up once for each stripe, so those are longer.
const TAILED_STRIPE: usize = 1024;
/// But short enough that there are about this many for the threads to share.
const LEAST_STRIPES: usize = 4;
/// Tail columns that are looked up together.
const LOOKUPS: usize = 32;
/// Leaving out fewer constant columns than this does not repay narrowing the streamed rows.
const LEAST_CONSTANT: usize = 12;

/// Packed rows, in stripes of panels. A panel holds a few vectors of rows, column after column.
#[derive(Debug)]
pub struct Panels<T> {
    pub(super) frame: Arc<Frame>,
    pub(super) stripes: Vec<Stripe<T>>,
    pub(super) stripe_len: usize,
    len: usize,
    width: usize,
}

#[derive(Debug)]
pub(super) struct Stripe<T> {
    /// The rows, and the rows that pad the last panel, which are zeros.
    pub len: usize,
    pub padded_len: usize,
    pub values: Aligned<T>,
    pub norms: Aligned<T>,
    pub tail: Tail<T>,
    pub bounds: Option<Bounds<T>>,
    /// If many columns are constant within the stripe, the others. The panels then hold only
    /// those, and a column of zeros for the distance that the constant ones add.
    pub varying: Option<Vec<u32>>,
}

/// A stripe's entries in rare columns, as an inverted index.
#[derive(Debug, Default)]
pub(super) struct Tail<T> {
    spans: HashMap<u32, Range<u32>>,
    /// (row within the stripe, value)
    postings: Vec<Entry<T>>,
}

impl<T: Real> Panels<T> {
    /// Packs some `rows` of `points`.
    pub fn pack(points: &Points<T>, rows: &[u32]) -> Result<Self> {
        let width = Self::width(points.frame.isa);
        let stripe_len = if points.frame.has_tail {
            (rows.len() / LEAST_STRIPES).next_multiple_of(STRIPE).clamp(STRIPE, TAILED_STRIPE)
        } else {
            STRIPE
        };
        let stripes = rows
            .par_chunks(stripe_len)
            .with_min_len(if points.frame.has_tail { 1 } else { 4 })
            .map(|rows| Stripe::pack(points, rows, width));
        Ok(Self {
            frame: Arc::clone(&points.frame),
            stripes: stripes.collect::<Result<_>>()?,
            stripe_len,
            len: rows.len(),
            width,
        })
    }

    /// The rows in one panel.
    pub fn width(isa: Isa) -> usize {
        VECTORS * isa.lanes::<T>()
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// The number of rows, rounded up to whole panels.
    pub fn padded_len(&self) -> usize {
        self.len.next_multiple_of(self.width)
    }
}

impl<T: Real> Stripe<T> {
    fn pack(points: &Points<T>, rows: &[u32], width: usize) -> Result<Self> {
        let frame = &points.frame;
        let padded_len = rows.len().next_multiple_of(width);
        let bounds = frame.skips().then(|| Bounds::around(points, rows));
        let varying = bounds
            .as_ref()
            .map(Bounds::varying)
            .filter(|columns| columns.len() + LEAST_CONSTANT <= points.depth);
        let depth = varying.as_ref().map_or(points.depth, |columns| columns.len() + 1);
        let mut values = Aligned::filled(T::ZERO, padded_len * depth)?;
        let mut norms = Aligned::filled(T::ZERO, padded_len)?;
        // −‖x − y‖² = x·2y − ‖x‖² − ‖y‖², and the panels carry the 2.
        let factor = T::of(if frame.kernel.is_radial() { 2.0 } else { 1.0 });
        for (at, &row) in rows.iter().enumerate() {
            norms[at] = points.norms[row as usize];
            let start = at / width * width * depth + at % width;
            if frame.layout == Layout::Sparse {
                for &(slot, value) in &points.heads[row as usize] {
                    values[start + slot as usize * width] = factor * value;
                }
            } else if let Some(columns) = &varying {
                for (out, &column) in values[start..].iter_mut().step_by(width).zip(columns) {
                    *out = points.dense_row(row)[column as usize];
                }
            } else {
                let doubled = frame.layout == Layout::Products;
                for (out, &value) in
                    values[start..].iter_mut().step_by(width).zip(points.dense_row(row))
                {
                    *out = if doubled { factor * value } else { value };
                }
            }
        }
        let tail = if frame.has_tail { Tail::index(points, rows, factor) } else { Tail::default() };
        Ok(Self { len: rows.len(), padded_len, values, norms, tail, bounds, varying })
    }
}

impl<T: Real> Tail<T> {
    fn index(points: &Points<T>, rows: &[u32], factor: T) -> Self {
        let entries = || {
            (0..).zip(rows).flat_map(|(at, &row)| {
                points.tails[row as usize].iter().map(move |entry| (at, entry))
            })
        };
        let mut spans: HashMap<u32, Range<u32>> = HashMap::default();
        for (_, &(column, _)) in entries() {
            spans.entry(column).or_default().end += 1;
        }
        let mut total = 0;
        for span in spans.values_mut() {
            let count = span.end;
            *span = total..total;
            total += count;
        }
        let mut postings = vec![(0, T::ZERO); total as usize];
        for (at, &(column, value)) in entries() {
            let span = spans.entry(column).or_default();
            postings[span.end as usize] = (at, factor * value);
            span.end += 1;
        }
        Self { spans, postings }
    }

    /// Adds the dot product of `entries` with each row's tail to that row's place in `sums`.
    pub fn add_products(&self, entries: &[Entry<T>], sums: &mut [T]) {
        // Looking several columns up before using any lets their cache misses overlap.
        for entries in entries.chunks(LOOKUPS) {
            let mut lists = [&self.postings[..0]; LOOKUPS];
            for (list, (column, _)) in lists.iter_mut().zip(entries) {
                if let Some(span) = self.spans.get(column) {
                    *list = &self.postings[span.start as usize..span.end as usize];
                }
            }
            for (list, (_, value)) in lists.iter().zip(entries) {
                for &(at, other) in *list {
                    sums[at as usize] += other * value;
                }
            }
        }
    }
}
