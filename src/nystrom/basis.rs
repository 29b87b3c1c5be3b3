//! The centres of a granular model, and what depends on them alone.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, s};
use rayon::prelude::*;

use crate::error::ensure;
use crate::linalg::cholesky::{Cholesky, add_outer};
use crate::matrix::{Matrix, Row};
use crate::memory::zeros;
use crate::pairwise::{Encoding, Kernel, Panels, Points};
use crate::simd::{Aligned, Real};
use crate::{Control, Result};

/// Rows whose kernel values are held at once for the Hessian.
const HESSIAN_BATCH: usize = 512;

/// Centres packed in the precision `T`, and their kernel matrix in float64.
#[derive(Debug)]
pub struct Basis<T> {
    pub(super) encoding: Arc<Encoding>,
    pub(super) panels: Panels<T>,
    pub(super) columns: usize,
    /// K among the centres, with the ridge on its diagonal. Rows are `stride` apart.
    gram: Aligned<f64>,
    stride: usize,
}

impl<T: Real> Basis<T> {
    /// Packs `centres` for rows like those of `sample`.
    ///
    /// `ridge` times the mean of K's diagonal is added to it. That keeps β small enough for the
    /// precision, however close the centres are.
    pub fn new(
        kernel: Kernel,
        centres: Matrix,
        sample: Matrix,
        ridge: f64,
        control: &Control,
    ) -> Result<Self> {
        ensure!(
            centres.rows() > 0 && centres.columns() == sample.columns(),
            "the centres do not fit the rows"
        );
        let encoding = Arc::new(Encoding::fit(kernel, sample, &sample.all_rows()));
        let all = centres.all_rows();
        let exact = Points::<f64>::encode(&encoding, centres, &all)?;
        let exact_panels = Panels::pack(&exact, &all)?;
        let (mut gram, stride) =
            (exact_panels.par_block(&exact, &all, control)?, exact_panels.padded_len());
        let mean = gram.iter().step_by(stride + 1).sum::<f64>() / all.len() as f64;
        for entry in gram.iter_mut().step_by(stride + 1) {
            *entry += ridge * if mean > 0.0 { mean } else { 1.0 };
        }
        let panels = Panels::pack(&Points::encode(&encoding, centres, &all)?, &all)?;
        Ok(Self { encoding, panels, columns: centres.columns(), gram, stride })
    }

    /// The number of centres.
    pub fn size(&self) -> usize {
        self.panels.len()
    }

    /// The gradient of ½ βᵀKβ for each row (β, b) of `parameters`.
    pub fn penalty_gradient(&self, parameters: ArrayView2<f64>) -> Result<Array2<f64>> {
        let size = self.size();
        ensure!(parameters.ncols() == size + 1, "the parameters do not fit the centres");
        let mut gradient = zeros(parameters.dim())?;
        let flat = gradient.as_slice_mut().unwrap_or_default();
        flat.par_chunks_mut(size + 1).enumerate().for_each(|(output, out)| {
            let beta = parameters.slice(s![output, ..size]).to_vec();
            let rows = self.gram.par_chunks(self.stride).zip(&mut out[..size]).with_min_len(256);
            rows.for_each(|(row, out)| *out = Row::Double(&row[..size]).dot(&beta));
        });
        Ok(gradient)
    }

    /// Factors the Hessian K + Σᵢ `curvatures`ᵢ kᵢkᵢᵀ over some `rows`, where kᵢ is a row's kernel
    /// values and then 1.
    pub fn hessian(
        &self,
        matrix: Matrix,
        rows: &[u32],
        curvatures: &[f64],
        control: &Control,
    ) -> Result<Cholesky> {
        let fits = matrix.columns() == self.columns && curvatures.len() == rows.len();
        ensure!(
            fits && rows.iter().all(|&row| (row as usize) < matrix.rows()),
            "the rows do not fit the basis"
        );
        let size = self.size();
        let mut hessian = zeros((size + 1, size + 1))?;
        for (mut out, row) in hessian.outer_iter_mut().zip(self.gram.chunks(self.stride)) {
            out.slice_mut(s![..size]).assign(&ndarray::aview1(&row[..size]));
        }
        let mut block =
            Aligned::filled(T::ZERO, HESSIAN_BATCH.min(rows.len()) * self.panels.padded_len())?;
        let mut factor = zeros((HESSIAN_BATCH.min(rows.len()), size + 1))?;
        for (batch, rows) in rows.chunks(HESSIAN_BATCH).enumerate() {
            let points = Points::encode(&self.encoding, matrix, rows)?;
            self.panels.par_block_into(&points, &points.all_rows(), &mut block, control)?;
            let mut factor = factor.slice_mut(s![..rows.len(), ..]);
            for (at, (mut out, row)) in (batch * HESSIAN_BATCH..)
                .zip(factor.outer_iter_mut().zip(block.chunks(self.panels.padded_len())))
            {
                let (out, root) = (out.as_slice_mut().unwrap_or_default(), curvatures[at].sqrt());
                for (out, value) in out.iter_mut().zip(&row[..size]) {
                    *out = root * value.wide();
                }
                out[size] = root;
            }
            add_outer(hessian.view_mut(), 1.0, factor.t(), control)?;
        }
        Cholesky::new(hessian, control)
    }
}
