//! The caller's rows, borrowed as they are: dense in either precision, or sparse.

mod owned;
mod repeats;
mod row;

use ndarray::ArrayView2;

pub use owned::OwnedMatrix;
pub use repeats::{group_repeats, label_repeats};
pub use row::{PARTIAL_SUMS, Row};

use crate::Result;
use crate::error::ensure;
use crate::simd::{Isa, vectorize};

/// Rows and columns are numbered in 32 bits, and a problem may have two variables for each row.
const MAX_LEN: usize = i32::MAX as usize;
/// Found by fitting under ever lower caps on memory.
const BYTES_PER_ROW: usize = 160;
const BYTES_PER_ENTRY: usize = 32;

/// A borrowed matrix whose structure has been checked.
#[derive(Clone, Copy, Debug)]
pub struct Matrix<'a> {
    rows: usize,
    columns: usize,
    storage: Storage<'a>,
}

#[derive(Clone, Copy, Debug)]
enum Storage<'a> {
    Single(&'a [f32]),
    Double(&'a [f64]),
    Sparse { starts: &'a [i64], indices: &'a [i32], values: &'a [f64] },
}

impl<'a> Matrix<'a> {
    /// Borrows a float32 array in row-major order.
    pub fn single(array: ArrayView2<'a, f32>) -> Result<Self> {
        Self::new(array.dim(), Storage::Single(row_major(array)?))
    }

    /// Borrows a float64 array in row-major order.
    pub fn double(array: ArrayView2<'a, f64>) -> Result<Self> {
        Self::new(array.dim(), Storage::Double(row_major(array)?))
    }

    /// Borrows compressed sparse rows, whose column indices ascend within each row.
    pub fn sparse(
        columns: usize,
        starts: &'a [i64],
        indices: &'a [i32],
        values: &'a [f64],
    ) -> Result<Self> {
        let spans_fit = starts.first() == Some(&0)
            && starts.is_sorted()
            && usize::try_from(starts[starts.len() - 1])
                .is_ok_and(|end| end <= indices.len().min(values.len()));
        ensure!(spans_fit, "the sparse matrix's row pointers do not match its entries");
        let indices_fit = starts.windows(2).all(|span| {
            let row = &indices[span[0] as usize..span[1] as usize];
            row.is_sorted_by(|a, b| a < b)
                && row.iter().all(|&index| index >= 0 && (index as usize) < columns)
        });
        ensure!(indices_fit, "the sparse matrix's column indices are out of order or out of range");
        Self::new((starts.len() - 1, columns), Storage::Sparse { starts, indices, values })
    }

    fn new((rows, columns): (usize, usize), storage: Storage<'a>) -> Result<Self> {
        ensure!(columns > 0, "the matrix has no columns");
        ensure!(
            rows <= MAX_LEN && columns <= MAX_LEN,
            "a {rows} × {columns} matrix is past the limit of {MAX_LEN} rows and columns"
        );
        Ok(Self { rows, columns, storage })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of columns.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// Whether only the non-zero entries are stored.
    pub fn is_sparse(&self) -> bool {
        matches!(self.storage, Storage::Sparse { .. })
    }

    /// The most that work on these rows holds in ordinary vectors. See [`memory`](crate::memory).
    pub fn working_bytes(&self) -> usize {
        let entries = match self.storage {
            Storage::Sparse { values, .. } => values.len(),
            _ => 0,
        };
        BYTES_PER_ROW * self.rows + BYTES_PER_ENTRY * entries
    }

    /// The numbers of all rows, for the functions that take a selection.
    pub fn all_rows(&self) -> Vec<u32> {
        (0..self.rows as u32).collect()
    }

    /// Whether every value in some `rows` passes `test`, which should hold for zero.
    pub fn all(&self, rows: &[u32], test: impl Fn(f64) -> bool) -> bool {
        vectorize!(Isa::current(), _simd => {
            // Declared in here, it stays in a register, and the loop can use vectors.
            let mut passed = true;
            for &row in rows {
                self.row(row).for_each(|_, value| passed &= test(value));
            }
            passed
        })
    }

    /// One row.
    #[inline(always)]
    pub fn row(&self, row: u32) -> Row<'a> {
        let row = row as usize;
        match self.storage {
            Storage::Single(values) => Row::Single(&values[row * self.columns..][..self.columns]),
            Storage::Double(values) => Row::Double(&values[row * self.columns..][..self.columns]),
            Storage::Sparse { starts, indices, values } => {
                let span = starts[row] as usize..starts[row + 1] as usize;
                Row::Sparse(&indices[span.clone()], &values[span])
            }
        }
    }
}

fn row_major<T>(array: ArrayView2<'_, T>) -> Result<&[T]> {
    array
        .to_slice()
        .ok_or_else(|| crate::Error::Invalid("the array is not in row-major order".into()))
}

/// At most `limit` of `items`, spread over all of them.
///
/// The offset within each stride varies, so that periodic data is not sampled at one phase.
pub(crate) fn spread_sample<E: Copy>(items: &[E], limit: usize) -> Vec<E> {
    if items.len() <= limit {
        return items.to_vec();
    }
    let stride = items.len() / limit;
    (0..limit)
        .map(|i| items[i * items.len() / limit + scramble(i as u32) as usize % stride])
        .collect()
}

/// A fixed permutation of the integers that looks random, for breaking ties without a seed.
#[inline(always)]
pub(crate) fn scramble(value: u32) -> u32 {
    let mixed = value.wrapping_mul(0x9E37_79B1);
    (mixed ^ (mixed >> 15)).wrapping_mul(0x2C1B_3C6D)
}
