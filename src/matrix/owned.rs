//! Matrices that the core makes itself, one weighted mean of input rows at a time.

use foldhash::HashMap;

use super::{Matrix, Storage};
use crate::simd::{Isa, vectorize};

/// This many scattered rows are touched before any is added, so that their cache misses overlap.
const BATCH: usize = 64;

/// A float64 matrix that owns its values.
#[derive(Clone, Debug, PartialEq)]
pub struct OwnedMatrix {
    /// The number of columns.
    pub columns: usize,
    /// The stored values, row after row.
    pub values: Vec<f64>,
    /// For sparse rows, where each row starts and the column of each value.
    pub sparsity: Option<(Vec<i64>, Vec<i32>)>,
}

impl OwnedMatrix {
    /// A matrix without rows, as wide as `source` and sparse if that is.
    pub fn like(source: Matrix) -> Self {
        Self {
            columns: source.columns(),
            values: Vec::new(),
            sparsity: source.is_sparse().then(|| (vec![0], Vec::new())),
        }
    }

    /// A copy of some `rows` of `source`.
    pub fn select(source: Matrix, rows: &[u32]) -> Self {
        let mut copy = Self::like(source);
        if let Some((starts, indices)) = &mut copy.sparsity {
            for &row in rows {
                source.row(row).for_each(|column, value| {
                    if value != 0.0 {
                        indices.push(column as i32);
                        copy.values.push(value);
                    }
                });
                starts.push(indices.len() as i64);
            }
        } else {
            copy.values.resize(rows.len() * source.columns(), 0.0);
            for (out, &row) in copy.values.chunks_exact_mut(source.columns()).zip(rows) {
                source.row(row).write(out);
            }
        }
        copy
    }

    /// A copy with only the columns in use, if `source` has more columns than stored values.
    pub fn without_empty_columns(source: Matrix) -> Option<Self> {
        let Storage::Sparse { starts, indices, values } = source.storage else { return None };
        (source.columns() > values.len()).then(|| {
            let mut used = indices.to_vec();
            used.sort_unstable();
            used.dedup();
            let place = |index: &i32| used.partition_point(|other| other < index) as i32;
            Self {
                columns: used.len().max(1),
                values: values.to_vec(),
                sparsity: Some((starts.to_vec(), indices.iter().map(place).collect())),
            }
        })
    }

    /// Appends the mean of some (row, weight) of `source`. The weights' sum must be positive.
    pub fn push_mean(&mut self, source: Matrix, members: impl Iterator<Item = (u32, f64)> + Clone) {
        let total: f64 = members.clone().map(|(_, weight)| weight).sum();
        let shares = members.map(|(row, weight)| (source.row(row), weight / total));
        if let Some((starts, indices)) = &mut self.sparsity {
            let mut mean = HashMap::<i32, f64>::default();
            for (row, share) in shares {
                row.for_each(|column, value| {
                    *mean.entry(column as i32).or_default() += share * value;
                });
            }
            let mut mean: Vec<_> = mean.into_iter().filter(|&(_, value)| value != 0.0).collect();
            mean.sort_unstable_by_key(|&(column, _)| column);
            indices.extend(mean.iter().map(|entry| entry.0));
            self.values.extend(mean.iter().map(|entry| entry.1));
            starts.push(indices.len() as i64);
        } else {
            let start = self.values.len();
            self.values.resize(start + self.columns, 0.0);
            let mean = &mut self.values[start..];
            let (mut shares, mut batch) = (shares.peekable(), Vec::with_capacity(BATCH));
            vectorize!(Isa::current(), _simd => while shares.peek().is_some() {
                batch.extend(shares.by_ref().take(BATCH));
                let ends = batch.iter().map(|(row, _)| row.get(0) + row.get(self.columns as u32 - 1));
                std::hint::black_box(ends.sum::<f64>());
                for (row, share) in batch.drain(..) {
                    row.add_to(share, mean);
                }
            });
        }
    }

    /// The rows of all `parts`, each of which is [`like`](Self::like) `source`.
    pub fn concat(source: Matrix, parts: &[Self]) -> Self {
        let mut whole = Self::like(source);
        for part in parts {
            if let (Some((starts, indices)), Some((more_starts, more_indices))) =
                (&mut whole.sparsity, &part.sparsity)
            {
                let offset = indices.len() as i64;
                starts.extend(more_starts[1..].iter().map(|start| offset + start));
                indices.extend(more_indices);
            }
            whole.values.extend(&part.values);
        }
        whole
    }

    /// Borrows the matrix.
    pub fn view(&self) -> Matrix<'_> {
        let (rows, storage) = match &self.sparsity {
            Some((starts, indices)) => {
                (starts.len() - 1, Storage::Sparse { starts, indices, values: &self.values })
            }
            None => (self.values.len() / self.columns, Storage::Double(&self.values)),
        };
        Matrix { rows, columns: self.columns, storage }
    }
}
