//! Rows that are packed once, and then asked again and again which centre is nearest.

use std::sync::Arc;

use crate::error::ensure;
use crate::matrix::Matrix;
use crate::pairwise::{Encoding, Kernel, Panels, Points};
use crate::{Control, Result};

/// Some rows of a matrix, ready to be assigned to centres. Distances have float32's precision.
pub struct Space<'a> {
    /// The matrix.
    pub matrix: Matrix<'a>,
    /// The rows.
    pub rows: &'a [u32],
    encoding: Arc<Encoding>,
    panels: Panels<f32>,
}

impl<'a> Space<'a> {
    /// Packs some `rows` of `matrix`.
    pub fn new(matrix: Matrix<'a>, rows: &'a [u32]) -> Result<Self> {
        let encoding = Arc::new(Encoding::fit(Kernel::Distance, matrix, rows));
        let points = Points::encode(&encoding, matrix, rows)?;
        Ok(Self { matrix, rows, panels: Panels::pack(&points, &points.all_rows())?, encoding })
    }

    /// For each row, the place in `chosen` of the nearest of `centres`, and the squared distance.
    pub fn assign(
        &self,
        centres: Matrix,
        chosen: &[u32],
        control: &Control,
    ) -> Result<(Vec<u32>, Vec<f64>)> {
        ensure!(
            !chosen.is_empty() && centres.columns() == self.matrix.columns(),
            "the centres do not fit the rows"
        );
        let points = Points::encode(&self.encoding, centres, chosen)?;
        let nearest = self.panels.nearest(&points, &points.all_rows(), control)?;
        let unit = self.encoding.unit().powi(2);
        Ok(nearest
            .into_iter()
            .map(|(centre, similarity)| (centre, f64::from(similarity).abs() * unit))
            .unzip())
    }
}
