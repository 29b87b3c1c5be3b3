//! The passes of the Nyström SVM.

use std::sync::Arc;

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::PyMatrix;
use super::job::Job;
use super::svm::{PyKernel, PyTask};
use crate::svm::Task;
use crate::svm::nystrom::{self, Loss, Targets};

/// Something in float32, which bounded kernel values allow, or in float64.
enum Precision<Single, Double> {
    Single(Single),
    Double(Double),
}

/// Evaluates `$body` with `$inner` bound to whichever precision `$value` holds.
macro_rules! either {
    ($value:expr, $inner:ident => $body:expr) => {
        match $value {
            Precision::Single($inner) => $body,
            Precision::Double($inner) => $body,
        }
    };
}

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
        responses: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<(Cholesky, Bound<'py, PyArray1<f64>>)> {
        let (matrix, rows, curvatures, responses) =
            (matrix.view()?, rows.as_slice()?, curvatures.as_slice()?, responses.as_slice()?);
        let (factor, right_side) = job.run(py, None, |control| either!(&self.0, basis => basis.hessian(matrix, rows, curvatures, responses, control)))?;
        Ok((Cholesky(factor), right_side.into_pyarray(py)))
    }
}

/// A factored Hessian.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Cholesky(nystrom::Cholesky);

#[pymethods]
impl Cholesky {
    fn solve<'py>(
        &self,
        py: Python<'py>,
        vector: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray1<f64>>> {
        let vector = vector.as_slice()?;
        Ok(py.detach(|| self.0.solve(vector))?.into_pyarray(py))
    }
}

/// The arrays of a loss for each output, and of its gradient.
type PyGradient<'py> = (Bound<'py, PyArray1<f64>>, Bound<'py, PyArray2<f64>>);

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
        signs: Vec<Vec<f64>>,
        parameters: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<PyGradient<'py>> {
        let targets = match task.view()? {
            Task::Classify { labels, .. } => Targets::Classes { labels, signs: &signs },
            Task::Regress { targets, epsilon } => Targets::Values { values: targets, epsilon },
            _ => return Err(PyValueError::new_err("the Nyström SVM needs labels or targets")),
        };
        let (matrix, loss, parameters) = (
            matrix.view()?,
            Loss { targets, bounds: bounds.as_slice()?, width },
            parameters.as_array(),
        );
        let (losses, gradient) = job.run(py, None, |control| either!(&self.0, design => design.loss_and_gradient(matrix, loss, parameters, control)))?;
        Ok((losses.into_pyarray(py), gradient.into_pyarray(py)))
    }
}
