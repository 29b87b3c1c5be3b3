//! Finding equal rows, which a split keeps on one side.

use numpy::IntoPyArray;
use pyo3::prelude::*;

use super::arrays::{Array, PyMatrix};
use super::job::Job;
use crate::matrix::label_repeats;

/// Numbers the different rows in order of first appearance, and returns each row's number.
#[pyfunction]
pub fn label_equal_rows<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
) -> PyResult<Array<'py, u32>> {
    let matrix = rows.view()?;
    let all: Vec<u32> = (0..matrix.rows() as u32).collect();
    let (labels, _) = job.run(py, None, |_| Ok(label_repeats(matrix, &all, |_| 0)))?;
    Ok(labels.into_pyarray(py))
}
