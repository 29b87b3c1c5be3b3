//! One row of a [`Matrix`](super::Matrix), and plain float64 arithmetic on it.

/// Independent partial sums, which let the compiler use vectors without reordering additions.
const PARTIAL_SUMS: usize = 8;

/// A borrowed row.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Row<'a> {
    /// Dense float32 values.
    Single(&'a [f32]),
    /// Dense float64 values.
    Double(&'a [f64]),
    /// Ascending column indices, and their values.
    Sparse(&'a [i32], &'a [f64]),
}

impl<'a> Row<'a> {
    /// Visits each stored (column, value) in order. A dense row stores its zeros too.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(usize, f64)) {
        match self {
            Self::Single(values) => {
                for (column, &value) in values.iter().enumerate() {
                    visit(column, f64::from(value));
                }
            }
            Self::Double(values) => {
                for (column, &value) in values.iter().enumerate() {
                    visit(column, value);
                }
            }
            Self::Sparse(indices, values) => {
                for (&column, &value) in indices.iter().zip(values) {
                    visit(column as usize, value);
                }
            }
        }
    }

    /// Writes the row into a dense buffer as long as the matrix is wide.
    #[inline(always)]
    pub fn write(self, dense: &mut [f64]) {
        match self {
            Self::Single(values) => {
                for (out, &value) in dense.iter_mut().zip(values) {
                    *out = f64::from(value);
                }
            }
            Self::Double(values) => dense.copy_from_slice(values),
            Self::Sparse(..) => {
                dense.fill(0.0);
                self.for_each(|column, value| dense[column] = value);
            }
        }
    }

    /// The row as dense float64 values: its own, or written into `buffer`.
    #[inline(always)]
    pub fn dense<'b>(self, buffer: &'b mut [f64]) -> &'b [f64]
    where
        'a: 'b,
    {
        if let Self::Double(values) = self {
            return values;
        }
        self.write(buffer);
        buffer
    }

    /// Adds `weight` times the row to a dense vector.
    #[inline(always)]
    pub fn add_to(self, weight: f64, dense: &mut [f64]) {
        self.for_each(|column, value| dense[column] += weight * value);
    }

    /// The value in one column.
    #[inline]
    pub fn get(self, column: u32) -> f64 {
        match self {
            Self::Single(values) => f64::from(values[column as usize]),
            Self::Double(values) => values[column as usize],
            Self::Sparse(indices, values) => {
                indices.binary_search(&column.cast_signed()).map_or(0.0, |at| values[at])
            }
        }
    }

    /// The dot product with a dense vector.
    #[inline]
    pub fn dot(self, dense: &[f64]) -> f64 {
        match self {
            Self::Single(values) => sum_pairs(values, dense, |a, b| a * b),
            Self::Double(values) => sum_pairs(values, dense, |a, b| a * b),
            Self::Sparse(indices, values) => indices
                .iter()
                .zip(values)
                .map(|(&column, value)| value * dense[column as usize])
                .sum(),
        }
    }

    /// The squared Euclidean distance to a row of the same width, as a direct sum.
    #[inline]
    pub fn squared_distance(self, other: Self) -> f64 {
        let squared = |a: f64, b: f64| (a - b) * (a - b);
        match (self, other) {
            (Self::Single(a), Self::Single(b)) => sum_pairs(a, b, squared),
            (Self::Double(a), Self::Double(b)) => sum_pairs(a, b, squared),
            (Self::Single(a), Self::Double(b)) | (Self::Double(b), Self::Single(a)) => {
                sum_pairs(a, b, squared)
            }
            (Self::Sparse(indices, values), other) | (other, Self::Sparse(indices, values)) => {
                let mut entries =
                    indices.iter().map(|&column| column as usize).zip(values).peekable();
                let mut sum = 0.0;
                other.for_each(|column, value| {
                    while let Some((_, &own)) = entries.next_if(|&(at, _)| at < column) {
                        sum += own * own;
                    }
                    sum += squared(
                        value,
                        entries.next_if(|&(at, _)| at == column).map_or(0.0, |(_, &own)| own),
                    );
                });
                sum + entries.map(|(_, own)| own * own).sum::<f64>()
            }
        }
    }
}

#[inline(always)]
fn sum_pairs<A: Copy + Into<f64>, B: Copy + Into<f64>>(
    a: &[A],
    b: &[B],
    term: impl Fn(f64, f64) -> f64,
) -> f64 {
    let (a_chunks, a_rest) = a.as_chunks::<PARTIAL_SUMS>();
    let (b_chunks, b_rest) = b.as_chunks::<PARTIAL_SUMS>();
    let mut sums = [0.0; PARTIAL_SUMS];
    for (a, b) in a_chunks.iter().zip(b_chunks) {
        for lane in 0..PARTIAL_SUMS {
            sums[lane] += term(a[lane].into(), b[lane].into());
        }
    }
    let rest = a_rest.iter().zip(b_rest).map(|(&a, &b)| term(a.into(), b.into()));
    sums.into_iter().chain(rest).sum()
}
