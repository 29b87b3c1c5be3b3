//! The passes of the Nyström SVM.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::PyMatrix;
use super::job::Job;
use super::precision::{Precision, either};
use super::svm::{PyKernel, PyTask};
use crate::nystrom;

/// The centres of a granular model.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Basis(Precision<Arc<nystrom::Basis<f32>>, Arc<nystrom::Basis<f64>>>);

#[pymethods]
impl Basis {
    #[new]
    fn new(
        py: Python<'_>,
        job: &Job,
        kernel: PyKernel,
        centres: PyMatrix<'_>,
        sample: PyMatrix<'_>,
        ridge: f64,
    ) -> PyResult<Self> {
        let (kernel, centres, sample) = (kernel.get()?, centres.view()?, sample.view()?);
        job.run(py, None, |control| {
            Ok(Self(if kernel.is_bounded() {
                Precision::Single(
                    nystrom::Basis::new(kernel, centres, sample, ridge, control)?.into(),
                )
            } else {
                Precision::Double(
                    nystrom::Basis::new(kernel, centres, sample, ridge, control)?.into(),
                )
            }))
        })
    }

    fn penalty_gradient<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        parameters: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let parameters = parameters.as_array();
        Ok(job
            .run(py, None, |_| either!(&self.0, basis => basis.penalty_gradient(parameters)))?
            .into_pyarray(py))
    }

    fn hessian<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        matrix: PyMatrix<'py>,
        rows: PyReadonlyArray1<'py, u32>,
        curvatures: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<Cholesky> {
        let (matrix, rows, curvatures) = (matrix.view()?, rows.as_slice()?, curvatures.as_slice()?);
        job.run(
            py,
            None,
            |control| either!(&self.0, basis => basis.hessian(matrix, rows, curvatures, control)),
        )
        .map(Cholesky)
    }
}

/// A factored Hessian.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Cholesky(crate::linalg::cholesky::Cholesky);

#[pymethods]
impl Cholesky {
    fn solve<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        vectors: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        job.transform(py, vectors, |vectors, _| self.0.solve(vectors))
    }
}

/// One matrix of rows against a basis.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Design(Precision<nystrom::Design<f32>, nystrom::Design<f64>>);

#[pymethods]
impl Design {
    #[new]
    fn new(basis: &Basis, rows: usize, cache_bytes: usize) -> Self {
        Self(match &basis.0 {
            Precision::Single(basis) => {
                Precision::Single(nystrom::Design::new(Arc::clone(basis), rows, cache_bytes))
            }
            Precision::Double(basis) => {
                Precision::Double(nystrom::Design::new(Arc::clone(basis), rows, cache_bytes))
            }
        })
    }

    fn loss_and_gradient<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        matrix: PyMatrix<'py>,
        task: PyTask<'py>,
        bounds: PyReadonlyArray1<'py, f64>,
        width: f64,
        parameters: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<(f64, Bound<'py, PyArray2<f64>>)> {
        let (matrix, loss, parameters) =
            (matrix.view()?, task.loss(&bounds, width)?, parameters.as_array());
        let (loss, gradient) = job.run(py, None, |control| either!(&self.0, design => design.loss_and_gradient(matrix, loss, parameters, control)))?;
        Ok((loss, gradient.into_pyarray(py)))
    }
}
