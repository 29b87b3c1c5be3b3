//! From encoded rows to the space in which a kernel measures distances.

use ndarray::{Array2, ArrayView1, ArrayView2};

use crate::Result;
use crate::error::ensure;
use crate::simd::{Isa, vectorize};

/// Standardised values are clipped here, so that float32 can hold their squares.
pub(crate) const LARGEST_STANDARDISED: f64 = 1000.0;

/// A piecewise linear function, which is level outside its ascending knots.
#[derive(Debug)]
pub struct Curve {
    /// At least one.
    pub knots: Vec<f64>,
    /// One for each knot.
    pub heights: Vec<f64>,
}

impl Curve {
    #[inline(always)]
    fn at(&self, value: f64) -> f64 {
        let Self { knots, heights } = self;
        // With so few knots, counting in vector lanes is quicker than a binary search.
        let after = knots.iter().filter(|&&knot| knot <= value).count();
        if after == 0 || after == knots.len() {
            return heights[after.saturating_sub(1)];
        }
        let slope = (heights[after] - heights[after - 1]) / (knots[after] - knots[after - 1]);
        slope * (value - knots[after - 1]) + heights[after - 1]
    }
}

/// Standardise the columns, mix them, and scale the results.
#[derive(Debug)]
pub struct Linear {
    /// Subtracted first.
    pub shifts: Vec<f64>,
    /// Multiplied next.
    pub factors: Vec<f64>,
    /// For each standardised column, its part in each mixed one. Empty if none are mixed.
    pub mixing: Vec<f64>,
    /// Multiplied last.
    pub scales: Vec<f64>,
}

/// Some columns, each through any curve, and then all through any linear map.
#[derive(Debug)]
pub struct Embedding {
    columns: Vec<(usize, Option<Curve>)>,
    linear: Option<Linear>,
}

impl Embedding {
    /// Fails unless the parts fit one another.
    pub fn new(columns: Vec<(usize, Option<Curve>)>, linear: Option<Linear>) -> Result<Self> {
        let (len, mut curves) =
            (columns.len(), columns.iter().filter_map(|(_, curve)| curve.as_ref()));
        let has_size = |map: &Linear| {
            [map.shifts.len(), map.factors.len(), map.scales.len()] == [len; 3]
                && [0, len * len].contains(&map.mixing.len())
        };
        let fits = curves.all(|curve| {
            curve.knots.len() == curve.heights.len().max(1) && !curve.heights.is_empty()
        });
        ensure!(
            len > 0 && fits && linear.as_ref().is_none_or(has_size),
            "the embedding's steps do not fit"
        );
        Ok(Self { columns, linear })
    }

    /// The columns of an embedded row.
    pub fn width(&self) -> usize {
        self.columns.len()
    }

    /// Whether one column of a row moves all of the embedded ones.
    pub(crate) fn mixes(&self) -> bool {
        self.linear.as_ref().is_some_and(|map| !map.mixing.is_empty())
    }

    /// Of all `rows`.
    pub fn apply(&self, rows: ArrayView2<f32>) -> Result<Array2<f32>> {
        self.of_some(rows, 0..rows.nrows())
    }

    /// Of the `chosen` rows, which must exist.
    pub(crate) fn of_some(
        &self,
        rows: ArrayView2<f32>,
        chosen: impl ExactSizeIterator<Item = usize>,
    ) -> Result<Array2<f32>> {
        ensure!(
            self.columns.iter().all(|(column, _)| *column < rows.ncols()),
            "the rows lack a column"
        );
        let (mut embedded, mut scratch) =
            (Array2::zeros((chosen.len(), self.width())), vec![0.0; 2 * self.width()]);
        let outs = embedded.as_slice_mut().unwrap_or_default().chunks_mut(self.width());
        vectorize!(Isa::current(), _simd => for (row, out) in chosen.zip(outs) {
            self.of_row(rows.row(row), &mut scratch, out);
        });
        Ok(embedded)
    }

    #[inline(always)]
    fn of_row(&self, row: ArrayView1<f32>, scratch: &mut [f64], out: &mut [f32]) {
        for (out, (column, curve)) in out.iter_mut().zip(&self.columns) {
            *out =
                curve.as_ref().map_or(row[*column], |curve| curve.at(row[*column].into()) as f32);
        }
        let Some(Linear { shifts, factors, mixing, scales }) = &self.linear else { return };
        let (standard, mixed) = scratch.split_at_mut(out.len());
        for ((found, &value), (shift, factor)) in
            standard.iter_mut().zip(&*out).zip(shifts.iter().zip(factors))
        {
            *found = ((f64::from(value) - shift) * factor)
                .clamp(-LARGEST_STANDARDISED, LARGEST_STANDARDISED);
        }
        mixed.fill(0.0);
        for (value, parts) in standard.iter().zip(mixing.chunks_exact(out.len())) {
            mixed.iter_mut().zip(parts).for_each(|(sum, part)| *sum += value * part);
        }
        let values = if mixing.is_empty() { standard } else { mixed };
        out.iter_mut()
            .zip(&*values)
            .zip(scales)
            .for_each(|((out, value), scale)| *out = (value * scale) as f32);
    }
}
