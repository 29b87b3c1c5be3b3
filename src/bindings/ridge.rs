//! The parts of kernel ridge regression.

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadwriteArray2};
use pyo3::prelude::*;

use super::arrays::PyMatrix;
use super::job::Job;
use super::precision::{Precision, either};
use super::svm::PyKernel;
use crate::linalg::cholesky;
use crate::ridge;

/// The kernel's value for each of `rows` and each of `others`.
#[pyfunction]
pub fn kernel_matrix<'py>(
    py: Python<'py>,
    job: &Job,
    kernel: PyKernel,
    rows: PyMatrix<'py>,
    others: PyMatrix<'py>,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (kernel, rows, others) = (kernel.get()?, rows.view()?, others.view()?);
    let values =
        job.run(py, Some(others), |control| ridge::kernel_matrix(kernel, rows, others, control))?;
    Ok(values.into_pyarray(py))
}

/// The solution for each row of `vectors`, or None unless `matrix` is positive definite. It is lost.
#[pyfunction]
pub fn solve_definite<'py>(
    py: Python<'py>,
    job: &Job,
    mut matrix: PyReadwriteArray2<'py, f64>,
    vectors: PyReadonlyArray2<'py, f64>,
) -> PyResult<Option<Bound<'py, PyArray2<f64>>>> {
    let (matrix, mut is_definite) = (matrix.as_array_mut(), false);
    let solutions = job.transform(py, vectors, |vectors, control| {
        is_definite = cholesky::solve_definite(matrix, vectors, control)?;
        Ok(())
    })?;
    Ok(is_definite.then_some(solutions))
}

/// A kernel matrix that is never formed.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Gram(Precision<ridge::Gram<f32>, ridge::Gram<f64>>);

#[pymethods]
impl Gram {
    #[new]
    #[pyo3(signature = (job, kernel, rows, *, may_be_single))]
    fn new(
        py: Python<'_>,
        job: &Job,
        kernel: PyKernel,
        rows: PyMatrix<'_>,
        may_be_single: bool,
    ) -> PyResult<Self> {
        let (kernel, rows) = (kernel.get()?, rows.view()?);
        job.run(py, Some(rows), |control| {
            if may_be_single && let Some(gram) = ridge::Gram::single(kernel, rows, control)? {
                return Ok(Self(Precision::Single(gram)));
            }
            Ok(Self(Precision::Double(ridge::Gram::double(kernel, rows, control)?)))
        })
    }

    #[getter]
    fn is_single(&self) -> bool {
        matches!(self.0, Precision::Single(_))
    }

    fn multiply<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        vectors: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        job.transform(
            py,
            vectors,
            |vectors, control| either!(&self.0, gram => gram.multiply(vectors, control)),
        )
    }

    fn preconditioner(
        &self,
        py: Python<'_>,
        job: &Job,
        noise: PyReadonlyArray1<'_, f64>,
        bytes: usize,
    ) -> PyResult<Preconditioner> {
        let noise = noise.as_slice()?;
        job.run(py, None, |control| {
            Ok(Preconditioner(match &self.0 {
                Precision::Single(gram) => {
                    Precision::Single(ridge::Preconditioner::new(gram, noise, bytes, control)?)
                }
                Precision::Double(gram) => {
                    Precision::Double(ridge::Preconditioner::new(gram, noise, bytes, control)?)
                }
            }))
        })
    }
}

/// An approximate inverse of a kernel matrix plus noise.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Preconditioner(Precision<ridge::Preconditioner<f32>, ridge::Preconditioner<f64>>);

#[pymethods]
impl Preconditioner {
    fn solve<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        vectors: PyReadonlyArray2<'py, f64>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        job.transform(
            py,
            vectors,
            |vectors, control| either!(&self.0, inverse => inverse.solve(vectors, control)),
        )
    }
}
