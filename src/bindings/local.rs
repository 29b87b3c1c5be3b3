//! Trees of granules: dividing a level, and the layout of the leaves.

use numpy::{Element, IntoPyArray, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Array, PyMatrix};
use super::job::Job;
use crate::Control;
use crate::local::{self, Granule, HaloSize, Leaves, Tree};

/// Python's `Granule` record.
#[derive(FromPyObject)]
pub struct PyGranule<'py>(
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, f32>,
);

pub fn views<'a>(granules: &'a [PyGranule<'_>]) -> PyResult<Vec<Granule<'a>>> {
    let view = |PyGranule(members, halo, distances): &'a PyGranule<'_>| {
        Ok(Granule {
            members: members.as_slice()?,
            halo: halo.as_slice()?,
            distances: distances.as_slice()?,
        })
    };
    granules.iter().map(view).collect()
}

/// Python's `Tree` record.
#[derive(FromPyObject)]
pub struct PyTree<'py>(PyReadonlyArray1<'py, u32>, PyMatrix<'py>, PyReadonlyArray1<'py, f64>);

impl PyTree<'_> {
    pub fn view(&self) -> PyResult<Tree<'_>> {
        Ok(Tree {
            parents: self.0.as_slice()?,
            centres: self.1.view()?,
            offsets: self.2.as_slice()?,
        })
    }
}

/// The fields of [`Leaves`], in order, with arrays of the types `U` and `F`.
type LeafArrays<U, F> = (U, U, U, U, F, F);
pub type LeavesIn<'py, T> = LeafArrays<PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, T>>;
pub type LeavesOut<'py, T> = LeafArrays<Array<'py, u32>, Array<'py, T>>;

pub fn leaves_from_python<T: Element>(arrays: &LeavesIn<T>) -> PyResult<Leaves<T>> {
    Ok(Leaves {
        class_counts: arrays.0.to_vec()?,
        classes: arrays.1.to_vec()?,
        class_sizes: arrays.2.to_vec()?,
        support: arrays.3.to_vec()?,
        coefficients: arrays.4.to_vec()?,
        intercepts: arrays.5.to_vec()?,
    })
}

pub fn leaves_to_python<T: Element>(py: Python<'_>, leaves: Leaves<T>) -> LeavesOut<'_, T> {
    (
        leaves.class_counts.into_pyarray(py),
        leaves.classes.into_pyarray(py),
        leaves.class_sizes.into_pyarray(py),
        leaves.support.into_pyarray(py),
        leaves.coefficients.into_pyarray(py),
        leaves.intercepts.into_pyarray(py),
    )
}

type Part<'py> = (Array<'py, u32>, Array<'py, u32>, Array<'py, f32>);

/// Returns an offset for each of `centres`. `granules` gives each row's granule.
#[pyfunction]
pub fn balance_parts<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    granules: PyReadonlyArray1<'py, u32>,
    centres: PyMatrix<'py>,
    parents: PyReadonlyArray1<'py, u32>,
) -> PyResult<Array<'py, f64>> {
    let (rows, granules) = (rows.view()?, granules.as_slice()?);
    let (centres, parents) = (centres.view()?, parents.as_slice()?);
    let work = |control: &Control| local::balance(rows, granules, centres, parents, control);
    Ok(job.run(py, Some(rows), work)?.into_pyarray(py))
}

/// Returns a granule for each of `parts`, whose parents are places in `granules`.
#[pyfunction]
pub fn divide_granules<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    granules: Vec<PyGranule<'py>>,
    parts: PyTree<'py>,
    halo_share: f64,
    least_halo: usize,
) -> PyResult<Vec<Part<'py>>> {
    let (rows, granules, Tree { parents, centres, offsets }) =
        (rows.view()?, views(&granules)?, parts.view()?);
    let halo = HaloSize { share: halo_share, least: least_halo };
    let parts = job.run(py, Some(rows), |control| {
        local::divide(rows, &granules, centres, offsets, parents, halo, control)
    })?;
    let arrays = |part: local::OwnedGranule| {
        (part.members.into_pyarray(py), part.halo.into_pyarray(py), part.distances.into_pyarray(py))
    };
    Ok(parts.into_iter().map(arrays).collect())
}
