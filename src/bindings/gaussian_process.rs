//! The Gaussian process: its kernel's products, its neighbours, and the gradient that learns it.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::job::Job;
use crate::gaussian_process::{self, LikelihoodGradient, Observations, Stored, Term, WarpedRows};
use crate::simd::Isa;

type Singles<'py> = PyReadonlyArray2<'py, f32>;

/// The kernel of warped rows, whose last columns are categories.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct WarpedKernel {
    mismatches: Vec<f32>,
}

impl WarpedKernel {
    fn view<'a>(&'a self, rows: &'a Singles) -> crate::Result<WarpedRows<'a>> {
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

    fn multiply<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: Singles<'py>,
        others: Singles<'py>,
        vectors: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (rows, others, vectors) = (self.view(&rows)?, self.view(&others)?, vectors.as_array());
        let sums = job
            .run(py, None, |control| gaussian_process::multiply(rows, others, vectors, control))?;
        Ok(sums.into_pyarray(py))
    }

    fn nearest<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        queries: Singles<'py>,
        rows: Singles<'py>,
        count: usize,
    ) -> PyResult<Bound<'py, PyArray2<u32>>> {
        let (queries, rows) = (self.view(&queries)?, self.view(&rows)?);
        let found =
            job.run(py, None, |control| gaussian_process::nearest(queries, rows, count, control))?;
        Ok(found.into_pyarray(py))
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

    /// Returns the gradient by the rows, and by the logarithms of the amplitudes and the noise.
    ///
    /// The first of `amplitudes` is this kernel's. Each further one has a column of `positions`,
    /// whose kernel is exp(−their distance).
    #[pyo3(signature = (job, rows, positions, targets, weights, *, amplitudes, noise, size))]
    fn likelihood_gradient<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: Singles<'py>,
        positions: Vec<Singles<'py>>,
        targets: PyReadonlyArray1<'py, f32>,
        weights: PyReadonlyArray1<'py, f32>,
        amplitudes: Vec<f32>,
        noise: Option<f32>,
        size: usize,
    ) -> PyResult<(Bound<'py, PyArray2<f32>>, Vec<f64>, f64)> {
        let seen =
            Observations { targets: targets.as_slice()?, weights: weights.as_slice()?, noise };
        let lines =
            positions.iter().map(|line| WarpedRows::new(Isa::current(), line.as_array(), &[]));
        let views = std::iter::once(self.view(&rows)).chain(lines).zip(amplitudes);
        let terms = views.map(|(rows, amplitude)| Ok(Term { rows: rows?, amplitude }));
        let terms: Vec<_> = terms.collect::<crate::Result<_>>()?;
        let LikelihoodGradient { rows, log_amplitudes, log_noise } =
            job.run(py, None, |control| {
                gaussian_process::likelihood_gradient(&terms, seen, size, control)
            })?;
        Ok((rows.into_pyarray(py), log_amplitudes, log_noise))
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
