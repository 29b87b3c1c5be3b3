//! Dense arrays and compressed sparse rows, borrowed without a copy.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::IntoPyObjectExt;
use pyo3::prelude::*;

use crate::matrix::{Matrix, OwnedMatrix};

/// A vector on its way to Python.
pub type Array<'py, T> = Bound<'py, PyArray1<T>>;

/// A matrix as Python passes it: an array, or CSR as (columns, indptr, indices, data).
pub enum PyMatrix<'py> {
    Double(PyReadonlyArray2<'py, f64>),
    Single(PyReadonlyArray2<'py, f32>),
    Sparse(
        usize,
        PyReadonlyArray1<'py, i64>,
        PyReadonlyArray1<'py, i32>,
        PyReadonlyArray1<'py, f64>,
    ),
}

/// Not derived: that would describe each variant that fails to match, by running Python code, and
/// a Ctrl-C that arrived just then would be lost.
impl<'py> FromPyObject<'_, 'py> for PyMatrix<'py> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, 'py, PyAny>) -> PyResult<Self> {
        if let Ok(array) = object.cast::<PyArray2<f64>>() {
            Ok(Self::Double(array.try_readonly()?))
        } else if let Ok(array) = object.cast::<PyArray2<f32>>() {
            Ok(Self::Single(array.try_readonly()?))
        } else {
            let (columns, starts, indices, values) = object.extract()?;
            Ok(Self::Sparse(columns, starts, indices, values))
        }
    }
}

impl PyMatrix<'_> {
    pub fn view(&self) -> PyResult<Matrix<'_>> {
        Ok(match self {
            Self::Double(array) => Matrix::double(array.as_array())?,
            Self::Single(array) => Matrix::single(array.as_array())?,
            Self::Sparse(columns, starts, indices, values) => Matrix::sparse(
                *columns,
                starts.as_slice()?,
                indices.as_slice()?,
                values.as_slice()?,
            )?,
        })
    }
}

/// A matrix of the core's in the form in which Python passes one.
pub fn to_python(py: Python<'_>, matrix: OwnedMatrix) -> PyResult<Bound<'_, PyAny>> {
    let shape = [matrix.view().rows(), matrix.columns];
    let values = matrix.values.into_pyarray(py);
    match matrix.sparsity {
        Some((starts, indices)) => {
            (shape[1], starts.into_pyarray(py), indices.into_pyarray(py), values)
                .into_bound_py_any(py)
        }
        None => Ok(values.reshape(shape)?.into_any()),
    }
}
