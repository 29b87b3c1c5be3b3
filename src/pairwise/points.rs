//! Rows encoded by an [`Encoding`]: the side of a product that streams past the panels.

use std::sync::Arc;

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::grid::EXTRAS;
use super::kernel::Measure;
use super::partition::partition;
use super::{Encoding, Layout};
use crate::error::ensure;
use crate::matrix::{Matrix, Row};
use crate::memory::filled;
use crate::simd::{MAX_LANES, Real, lanes, load, sum_over, vectorize};
use crate::{Control, Jagged, Result};

/// Rows for each task. Fewer are encoded on the calling thread, without waking a pool.
const CHUNK: usize = 512;
/// The spatial order stops dividing at this many rows, well within one stripe.
const SPATIAL_LEAF: usize = 32;

/// A non-zero value and its column.
pub(super) type Entry<T> = (u32, T);

/// A streamed row, and its index in the caller's list.
#[derive(Clone, Copy, Debug)]
pub(super) struct Source {
    pub row: u32,
    pub slot: u32,
}

impl Source {
    pub fn list(rows: &[u32]) -> Vec<Self> {
        (0..).zip(rows).map(|(slot, &row)| Self { row, slot }).collect()
    }
}

/// Encoded rows, numbered from zero in the order in which they were given.
#[derive(Clone, Debug)]
pub struct Points<T> {
    pub(super) encoding: Arc<Encoding>,
    /// How many values a panel holds for each row: head columns, or words of bits or levels.
    pub(super) depth: usize,
    /// The rows, unless the layout is sparse, and then a vector's worth of padding.
    dense: Vec<T>,
    /// Sparse rows' entries in the head, by position there, and in the tail, by column. Integer rows
    /// have heads too, if most of their words are zero.
    pub(super) heads: Jagged<Entry<T>>,
    pub(super) tails: Jagged<Entry<T>>,
    /// See [`Self::norm`].
    pub(super) norms: Vec<T>,
    /// Each row's plain sum, if its minima with other rows are summed.
    totals: Option<Vec<T>>,
}

impl<T: Real> Points<T> {
    /// Encodes some `rows` of `matrix`.
    pub fn encode(encoding: &Arc<Encoding>, matrix: Matrix, rows: &[u32]) -> Result<Self> {
        let depth = match encoding.layout {
            Layout::Bits => encoding.head.len().div_ceil(T::BITS),
            Layout::Integers => {
                ensure!(T::BITS == 32, "integers are summed in the lanes of float32");
                encoding.words() + EXTRAS
            }
            _ => encoding.head.len(),
        };
        let (mut heads, mut tails, mut dense) = (Jagged::default(), Jagged::default(), Vec::new());
        let mut norms = filled(T::ZERO, rows.len())?;
        if matches!(encoding.layout, Layout::Sparse | Layout::Indicators) {
            (heads, tails) = if rows.len() <= CHUNK {
                encode_sparse(encoding, matrix, rows, &mut norms)
            } else {
                let chunks = rows.par_chunks(CHUNK).zip(norms.par_chunks_mut(CHUNK));
                let (heads, tails) = chunks
                    .map(|(rows, norms)| encode_sparse(encoding, matrix, rows, norms))
                    .unzip();
                (Jagged::concat(heads), Jagged::concat(tails))
            };
        } else {
            dense = filled(T::ZERO, rows.len().saturating_mul(depth).saturating_add(MAX_LANES))?;
            let dense = &mut dense[..rows.len() * depth];
            if rows.len() <= CHUNK {
                encode_dense(encoding, matrix, rows, dense, &mut norms);
            } else {
                (
                    rows.par_chunks(CHUNK),
                    dense.par_chunks_mut(CHUNK * depth),
                    norms.par_chunks_mut(CHUNK),
                )
                    .into_par_iter()
                    .for_each(|(rows, dense, norms)| {
                        encode_dense(encoding, matrix, rows, dense, norms);
                    });
            }
        }
        if encoding.skips_words() {
            let (dense, used) = (&dense[..rows.len() * depth], |rows| used_words(rows, depth));
            heads = if rows.len() <= CHUNK {
                used(dense)
            } else {
                Jagged::concat(dense.par_chunks(CHUNK * depth).map(used).collect())
            };
        }
        let total = |row: &[T]| T::of(sum_over(row, |value| value));
        let totals = encoding.sums_minima().then(|| {
            let dense = &dense[..rows.len() * depth];
            if rows.len() <= CHUNK {
                dense.chunks(depth).map(total).collect()
            } else {
                dense.par_chunks(depth).with_min_len(CHUNK).map(total).collect()
            }
        });
        Ok(Self { encoding: Arc::clone(encoding), depth, dense, heads, tails, norms, totals })
    }

    /// The same rows under [`Encoding::expanding_norms`], if that is `allowed` for the largest norm.
    #[must_use]
    pub fn expanding_norms(self, allowed: impl FnOnce(&Encoding, f64) -> bool) -> Self {
        let expanded = Encoding::clone(&self.encoding).expanding_norms();
        if allowed(&expanded, self.max_norm()) {
            Self { encoding: Arc::new(expanded), ..self }
        } else {
            self
        }
    }

    /// The number of rows.
    pub fn len(&self) -> usize {
        self.norms.len()
    }

    /// Whether there are no rows.
    pub fn is_empty(&self) -> bool {
        self.norms.is_empty()
    }

    /// The numbers of all rows.
    pub fn all_rows(&self) -> Vec<u32> {
        (0..self.len() as u32).collect()
    }

    /// How the rows are encoded.
    pub fn encoding(&self) -> &Arc<Encoding> {
        &self.encoding
    }

    /// The squared length of an encoded row. Under the Laplacian kernel, its sum of magnitudes.
    pub fn norm(&self, row: u32) -> f64 {
        self.norms[row as usize].wide()
    }

    /// What each row's products, overlaps or minima exceed a negated distance by.
    #[inline(always)]
    pub(super) fn offsets(&self) -> &[T] {
        self.totals.as_deref().unwrap_or(&self.norms)
    }

    /// The largest norm. From `T::LARGEST` squared on, values may have been cut off.
    pub fn max_norm(&self) -> f64 {
        self.norms.iter().map(|norm| norm.wide()).fold(0.0, f64::max)
    }

    /// The row numbers, ordered so that any run of them is a compact block. For dense layouts.
    pub fn spatial_order(mut self, control: &Control) -> Result<Vec<u32>> {
        let mut order = self.all_rows();
        partition(
            &mut self.dense[..order.len() * self.depth],
            &mut order,
            self.depth,
            SPATIAL_LEAF,
            control,
        )?;
        Ok(order)
    }

    /// Indices into `rows`, in boxes of at most `size` different rows. For dense layouts.
    pub fn boxes(&self, rows: &[u32], size: usize, control: &Control) -> Result<Jagged<u32>> {
        let mut values = filled(T::ZERO, rows.len() * self.depth)?;
        for (out, &row) in values.chunks_exact_mut(self.depth).zip(rows) {
            out.copy_from_slice(self.dense_row(row));
        }
        let mut places: Vec<u32> = (0..rows.len() as u32).collect();
        let root = partition(&mut values, &mut places, self.depth, size, control)?;
        let (mut boxes, mut places) = (Jagged::default(), places.into_iter());
        for len in root.leaves() {
            boxes.push_list(places.by_ref().take(len));
        }
        Ok(boxes)
    }

    /// A copy of some sparse `rows`.
    pub(super) fn select(&self, rows: impl Iterator<Item = u32> + Clone) -> Self {
        let lists = |all: &Jagged<Entry<T>>| {
            let mut lists = Jagged::default();
            for row in rows.clone().filter(|_| !all.is_empty()) {
                lists.push_list(all[row as usize].iter().copied());
            }
            lists
        };
        let mut dense = Vec::new();
        for row in rows.clone().filter(|_| !self.dense.is_empty()) {
            dense.extend_from_slice(self.dense_row(row));
        }
        Self {
            heads: lists(&self.heads),
            tails: lists(&self.tails),
            norms: rows.clone().map(|row| self.norms[row as usize]).collect(),
            ..self.with_dense(dense, self.depth)
        }
    }

    /// Other rows for the same encoding's differences, of `depth` values each.
    pub(super) fn with_dense(&self, dense: Vec<T>, depth: usize) -> Self {
        let encoding = Arc::clone(&self.encoding);
        Self {
            encoding,
            depth,
            dense,
            heads: Jagged::default(),
            tails: Jagged::default(),
            norms: Vec::new(),
            totals: None,
        }
    }

    /// A row and whatever follows it, so that it can be read in whole vectors.
    #[inline(always)]
    pub(super) fn overlong_row(&self, row: u32) -> &[T] {
        &self.dense[row as usize * self.depth..]
    }

    #[inline(always)]
    pub(super) fn dense_row(&self, row: u32) -> &[T] {
        &self.dense[row as usize * self.depth..][..self.depth]
    }
}

impl Points<f64> {
    /// Encodes for differences, whatever the layout, if a row that its sample missed is so
    /// long that products would lose a third of their digits. Rows with tails cannot be.
    pub fn encode_exactly(encoding: &Arc<Encoding>, matrix: Matrix, rows: &[u32]) -> Result<Self> {
        let points = Self::encode(encoding, matrix, rows)?;
        if encoding.has_tail || !encoding.has_cancelled::<f64>(points.max_norm(), 1e-10) {
            return Ok(points);
        }
        let mut encoding = Encoding::clone(encoding);
        encoding.layout = Layout::Differences;
        Self::encode(&Arc::new(encoding), matrix, rows)
    }
}

/// The words of integer rows that are not zero.
fn used_words<T: Real>(dense: &[T], depth: usize) -> Jagged<Entry<T>> {
    let mut entries = Jagged::default();
    for row in dense.chunks_exact(depth) {
        let words = (0..).zip(row[..depth - EXTRAS].iter().copied());
        entries.push_list(words.filter(|entry| entry.1.bits() != 0));
    }
    entries
}

/// Scales a shifted value.
#[inline(always)]
pub(super) fn encoder<T: Real>(encoding: &Encoding) -> impl Fn(f64) -> T + Copy {
    // Under any other measure, a row this far out is unrelated to every ordinary row either way.
    let limit =
        if encoding.kernel.measure() == Measure::Product { f64::INFINITY } else { T::LARGEST };
    let scale = encoding.scale;
    move |shifted| T::of((shifted * scale).clamp(-limit, limit))
}

fn encode_dense<T: Real>(
    encoding: &Encoding,
    matrix: Matrix,
    rows: &[u32],
    dense: &mut [T],
    norms: &mut [T],
) {
    let depth = dense.len() / rows.len().max(1);
    let mut raw = vec![0.0; matrix.columns()];
    let mut scaled = vec![0.0_f32; encoding.grid.map_or(0, |_| encoding.padded_width())];
    vectorize!(encoding.isa, simd => {
        let (encode, measure) = (encoder::<T>(encoding), encoding.kernel.measure());
        for ((&row, out), norm) in rows.iter().zip(dense.chunks_exact_mut(depth.max(1))).zip(norms) {
            let values = matrix.row(row).dense(&mut raw);
            if encoding.layout == Layout::Bits {
                for (word, values) in out.iter_mut().zip(values.chunks(T::BITS)) {
                    let bits = differing_bits(simd, values, &[0.0; 64]);
                    *word = T::with_bits(bits);
                    *norm += T::of(bits.count_ones().into());
                }
            } else if let Some(grid) = encoding.grid {
                encoding.shift_and_pad(values, &mut scaled);
                *norm = T::of(sum_over(&scaled, |value| value * value));
                grid.encode(encoding.isa, encoding.scale, &mut scaled, out);
            } else if encoding.layout == Layout::Words {
                for (word, &value) in out.iter_mut().zip(values) {
                    *word = T::with_bits(value as u64);
                }
            } else {
                for ((out, value), shift) in out.iter_mut().zip(values).zip(&encoding.shift) {
                    *out = encode(value - shift);
                }
                *norm = T::of(sum_over(out, |value| measure.size(value)));
            }
        }
    });
}

fn encode_sparse<T: Real>(
    encoding: &Encoding,
    matrix: Matrix,
    rows: &[u32],
    norms: &mut [T],
) -> (Jagged<Entry<T>>, Jagged<Entry<T>>) {
    let (mut heads, mut tails) = (Jagged::default(), Jagged::default());
    let mut raw = vec![0.0; encoding.head.len()];
    let mut uncommon = vec![u64::MAX; raw.len().div_ceil(64)];
    encoding.common.iter().for_each(|&slot| uncommon[slot as usize / 64] ^= 1 << (slot % 64));
    vectorize!(encoding.isa, simd => {
        let (encode, measure) = (encoder::<T>(encoding), encoding.kernel.measure());
        for (at, &row) in rows.iter().enumerate() {
            let row = matrix.row(row);
            let values = if encoding.has_tail {
                split_tail(encoding, row, &mut raw, &mut tails);
                &raw
            } else {
                row.dense(&mut raw)
            };
            for &slot in &encoding.common {
                heads.push((slot, encode(values[slot as usize] - encoding.shift[slot as usize])));
            }
            for (first, (values, shifts)) in (0..).step_by(64).zip(values.chunks(64).zip(encoding.shift.chunks(64))) {
                let mut differing = differing_bits(simd, values, shifts) & uncommon[first as usize / 64];
                while differing != 0 {
                    let bit = differing.trailing_zeros();
                    heads.push((first + bit, encode(values[bit as usize] - shifts[bit as usize])));
                    differing &= differing - 1;
                }
            }
            heads.close();
            tails.close();
            let entries = heads[at].iter().chain(&tails[at]);
            norms[at] = T::of(if encoding.layout == Layout::Indicators {
                entries.count() as f64
            } else {
                entries.map(|entry: &Entry<T>| measure.size(entry.1.wide())).sum()
            });
        }
    });
    (heads, tails)
}

/// A bit for each of up to 64 `values`, set where it differs from its place in `others`.
#[inline(always)]
fn differing_bits<S: Simd>(simd: S, values: &[f64], others: &[f64]) -> u64 {
    let lanes = lanes::<f64, S>(simd);
    let whole = values.len() / lanes * lanes;
    let mut bits = 0;
    for at in (0..whole).step_by(lanes) {
        bits |= load(simd, &values[at..]).simd_ne(load(simd, &others[at..])).to_bitmask() << at;
    }
    for at in whole..values.len() {
        bits |= u64::from(values[at] != others[at]) << at;
    }
    bits
}

/// Writes the head columns of `row` into `head`, and pushes its other entries onto `tails`.
fn split_tail<T: Real>(
    encoding: &Encoding,
    row: Row,
    head: &mut [f64],
    tails: &mut Jagged<Entry<T>>,
) {
    head.fill(0.0);
    row.for_each(|column, value| {
        if value != 0.0 {
            match encoding.head.binary_search(&(column as u32)) {
                Ok(slot) => head[slot] = value,
                Err(_) => tails.push((column as u32, encoder(encoding)(value))),
            }
        }
    });
}
