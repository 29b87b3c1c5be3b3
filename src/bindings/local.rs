//! Trees of granules: dividing a level, training the leaves, and scoring.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Array, PyMatrix};
use super::job::Job;
use super::svm::{PyKernel, PyTask, TINY_CALL};
use crate::Control;
use crate::granule::{self, Granule, HaloSize, Leaves, Trained, Tree};
use crate::svm::Settings;

/// Python's `Granule` record.
#[derive(FromPyObject)]
pub struct PyGranule<'py>(
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, u32>,
    PyReadonlyArray1<'py, f32>,
);

fn views<'a>(granules: &'a [PyGranule<'_>]) -> PyResult<Vec<Granule<'a>>> {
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
    let work = |control: &Control| granule::balance(rows, granules, centres, parents, control);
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
        granule::divide(rows, &granules, centres, offsets, parents, halo, control)
    })?;
    let arrays = |part: granule::OwnedGranule| {
        (part.members.into_pyarray(py), part.halo.into_pyarray(py), part.distances.into_pyarray(py))
    };
    Ok(parts.into_iter().map(arrays).collect())
}

/// The granules' SVMs, their steps in all, and the worst of their statuses.
type TrainedLeaves<'py> = (LeafArrays<Array<'py, u32>, Array<'py, f64>>, u64, &'static str);

#[pyfunction]
#[pyo3(signature = (job, rows, kernel, task, bounds, granules, *, tol, max_steps, cache_bytes))]
pub fn train_leaves<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    kernel: PyKernel,
    task: PyTask<'py>,
    bounds: PyReadonlyArray1<'py, f64>,
    granules: Vec<PyGranule<'py>>,
    tol: f64,
    max_steps: Option<u64>,
    cache_bytes: usize,
) -> PyResult<TrainedLeaves<'py>> {
    let (rows, kernel, task, bounds) =
        (rows.view()?, kernel.get()?, task.view()?, bounds.as_slice()?);
    let (granules, settings) = (views(&granules)?, Settings { tol, max_steps, cache_bytes });
    let Trained { leaves, steps, status } = job.run(py, Some(rows), |control| {
        granule::train_leaves(rows, kernel, task, bounds, &granules, settings, control)
    })?;
    let arrays = (
        leaves.class_counts.into_pyarray(py),
        leaves.classes.into_pyarray(py),
        leaves.class_sizes.into_pyarray(py),
        leaves.support.into_pyarray(py),
        leaves.coefficients.into_pyarray(py),
        leaves.intercepts.into_pyarray(py),
    );
    Ok((arrays, steps, status.name()))
}

/// A tree of SVMs, packed for scoring.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct LocalExpansion {
    model: granule::LocalExpansion,
    cost: f64,
}

#[pymethods]
impl LocalExpansion {
    #[new]
    fn new<'py>(
        py: Python<'py>,
        job: &Job,
        kernel: PyKernel,
        tree: PyTree<'py>,
        vectors: PyMatrix<'py>,
        leaves: LeafArrays<PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, f64>>,
        classes: usize,
    ) -> PyResult<Self> {
        let (kernel, tree, vectors) = (kernel.get()?, tree.view()?, vectors.view()?);
        let leaves = Leaves {
            class_counts: leaves.0.to_vec()?,
            classes: leaves.1.to_vec()?,
            class_sizes: leaves.2.to_vec()?,
            support: leaves.3.to_vec()?,
            coefficients: leaves.4.to_vec()?,
            intercepts: leaves.5.to_vec()?,
        };
        let model = job.run(py, Some(vectors), |control| {
            granule::LocalExpansion::new(kernel, tree, vectors, &leaves, classes, control)
        })?;
        Ok(Self { cost: model.cost(), model })
    }

    fn descend<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: PyMatrix<'py>,
    ) -> PyResult<Array<'py, u32>> {
        let rows = rows.view()?;
        Ok(job
            .run(py, None, |control| self.model.router().descend(rows, control))?
            .into_pyarray(py))
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: PyMatrix<'py>,
        signs_only: bool,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let rows = rows.view()?;
        let work = |control: &Control| self.model.evaluate(rows, signs_only, control);
        let is_tiny =
            granule::Router::is_serial(rows.rows()) && rows.rows() as f64 * self.cost < TINY_CALL;
        let values = if is_tiny {
            py.detach(|| work(&Control::default()))?
        } else {
            job.run(py, None, work)?
        };
        Ok(values.into_pyarray(py))
    }
}
