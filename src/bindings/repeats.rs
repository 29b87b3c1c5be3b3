//! Finding equal rows, which a split keeps on one side.

use numpy::{IntoPyArray, PyReadonlyArray2};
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

/// A hash of each row. Model files hold these, so it must not change.
#[pyfunction]
pub fn row_keys<'py>(py: Python<'py>, rows: PyReadonlyArray2<'py, f32>) -> Array<'py, u64> {
    let mix = |key: u64, value: &f32| {
        let key = (key ^ u64::from(value.to_bits())).wrapping_mul(0x9E37_79B9_7F4A_7C15);
        key ^ (key >> 29)
    };
    let rows = rows.as_array();
    let keys: Vec<u64> =
        py.detach(|| rows.outer_iter().map(|row| row.iter().fold(0, mix)).collect());
    keys.into_pyarray(py)
}
