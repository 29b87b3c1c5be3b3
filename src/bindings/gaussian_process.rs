//! The Gaussian process: its kernel's products, its neighbours, and the gradient that learns it.

use numpy::{
    IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3,
    PyReadwriteArray1,
};
use pyo3::prelude::*;

use super::adam::Adam;
use super::job::Job;
use crate::gaussian_process::{self, Pool, Priors, Stored, WarpedRows};
use crate::simd::Isa;

type Singles<'py> = PyReadonlyArray2<'py, f32>;

/// The kernel of warped rows, whose last columns are categories.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct WarpedKernel {
    mismatches: Vec<f32>,
}

impl WarpedKernel {
    pub(super) fn view<'a>(&'a self, rows: &'a Singles) -> crate::Result<WarpedRows<'a>> {
        WarpedRows::new(Isa::current(), rows.as_array(), &self.mismatches)
    }
}

#[pymethods]
impl WarpedKernel {
    #[new]
    fn new(mismatches: Vec<f32>) -> Self {
        Self { mismatches }
    }

    fn matrix<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: Singles<'py>,
        others: Singles<'py>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let (rows, others) = (self.view(&rows)?, self.view(&others)?);
        let values =
            job.run(py, None, |control| gaussian_process::matrix(rows, others, control))?;
        Ok(values.into_pyarray(py))
    }

    fn stored<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: Singles<'py>,
        others: Singles<'py>,
    ) -> PyResult<StoredKernel> {
        let (rows, others) = (self.view(&rows)?, self.view(&others)?);
        job.run(py, None, |control| Stored::new(rows, others, control).map(StoredKernel))
    }

    fn variances<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        queries: Singles<'py>,
        rows: Singles<'py>,
        noise: f64,
        left_out: PyReadonlyArray1<'py, i64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let (queries, rows, left_out) =
            (self.view(&queries)?, self.view(&rows)?, left_out.as_slice()?);
        let variances = job.run(py, None, |control| {
            gaussian_process::local_variances(queries, rows, noise, left_out, control)
        })?;
        Ok(variances.into_pyarray(py))
    }
}

/// The rows that a prior is learned on.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct PriorPool(Pool);

#[pymethods]
impl PriorPool {
    #[new]
    #[pyo3(signature = (bins, places, weights, *, effects, has_classes, widths, features, terms))]
    fn new(
        bins: PyReadonlyArray2<u32>,
        places: Singles,
        weights: PyReadonlyArray1<f32>,
        effects: usize,
        has_classes: bool,
        widths: PyReadonlyArray1<f64>,
        features: PyReadonlyArray1<u32>,
        terms: PyReadonlyArray2<u32>,
    ) -> PyResult<Self> {
        let pool = Pool {
            bins: bins.as_array().to_owned(),
            places: places.as_array().to_owned(),
            weights: weights.as_array().to_vec(),
            effects,
            has_classes,
            widths: widths.as_array().to_vec(),
            features: features.as_array().to_vec(),
            terms: terms.as_array().to_owned(),
        };
        pool.check()?;
        Ok(Self(pool))
    }

    fn nearest<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        values: PyReadonlyArray1<'py, f64>,
        centres: PyReadonlyArray1<'py, u32>,
        among: PyReadonlyArray1<'py, u32>,
        count: usize,
    ) -> PyResult<Bound<'py, PyArray2<u32>>> {
        let (values, rows) = (values.as_slice()?, (centres.as_slice()?, among.as_slice()?));
        let found = job.run(py, None, |control| {
            self.0.nearest(Isa::current(), values, rows, count, control)
        })?;
        Ok(found.into_pyarray(py))
    }

    fn gradient<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        values: PyReadonlyArray1<'py, f64>,
        batch: PyReadonlyArray2<'py, u32>,
        targets: Singles<'py>,
    ) -> PyResult<Vec<f64>> {
        let (values, batch, targets) = (values.as_slice()?, batch.as_array(), targets.as_array());
        job.run(py, None, |control| {
            self.0.gradient(Isa::current(), values, batch, targets, control)
        })
    }

    /// Moves `values` by a step for each of `batches`.
    #[pyo3(signature = (job, adam, values, batches, targets, *, means, precisions, max_amplitude, min_noise))]
    fn descend<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        adam: &mut Adam,
        mut values: PyReadwriteArray1<'py, f64>,
        batches: PyReadonlyArray3<'py, u32>,
        targets: PyReadonlyArray3<'py, f32>,
        means: PyReadonlyArray1<'py, f64>,
        precisions: PyReadonlyArray1<'py, f64>,
        max_amplitude: f64,
        min_noise: f64,
    ) -> PyResult<()> {
        let (means, precisions) = (means.as_slice()?, precisions.as_slice()?);
        let priors = Priors { means, precisions, max_amplitude, min_noise };
        let (state, batches) =
            ((&mut adam.0, values.as_slice_mut()?), (batches.as_array(), targets.as_array()));
        job.run(py, None, |control| self.0.descend(Isa::current(), state, batches, priors, control))
    }
}

/// The kernel's values for two sets of rows.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct StoredKernel(Stored);

#[pymethods]
impl StoredKernel {
    fn times<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        vectors: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let vectors = vectors.as_array();
        Ok(job.run(py, None, |control| self.0.times(vectors, control))?.into_pyarray(py))
    }

    fn transposed_times<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        vectors: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let vectors = vectors.as_array();
        Ok(job.run(py, None, |control| self.0.transposed_times(vectors, control))?.into_pyarray(py))
    }
}
