//! Matrices that the core makes itself, one weighted mean of input rows at a time.

use std::collections::BTreeMap;

use super::{Matrix, Storage};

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
        for &row in rows {
            copy.push_mean(source, [(row, 1.0)].into_iter());
        }
        copy
    }

    /// Appends the mean of some (row, weight) of `source`. The weights' sum must be positive.
    pub fn push_mean(&mut self, source: Matrix, members: impl Iterator<Item = (u32, f64)> + Clone) {
        let total: f64 = members.clone().map(|(_, weight)| weight).sum();
        let shares = members.map(|(row, weight)| (source.row(row), weight / total));
        if let Some((starts, indices)) = &mut self.sparsity {
            let mut mean = BTreeMap::new();
            for (row, share) in shares {
                row.for_each(|column, value| {
                    *mean.entry(column as i32).or_default() += share * value;
                });
            }
            indices.extend(mean.keys());
            self.values.extend(mean.into_values().map(|value: f64| value));
            starts.push(indices.len() as i64);
        } else {
            let start = self.values.len();
            self.values.resize(start + self.columns, 0.0);
            for (row, share) in shares {
                row.add_to(share, &mut self.values[start..]);
            }
        }
    }

    /// Appends the rows of a matrix of the same width and kind.
    pub fn append(&mut self, other: Self) {
        if let (Some((starts, indices)), Some((more_starts, more_indices))) =
            (&mut self.sparsity, other.sparsity)
        {
            let offset = indices.len() as i64;
            starts.extend(more_starts[1..].iter().map(|start| offset + start));
            indices.extend(more_indices);
        }
        self.values.extend(other.values);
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
