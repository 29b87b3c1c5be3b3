//! An SVM in each granule: training, and scoring.

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1};
use pyo3::prelude::*;

use super::arrays::{Array, PyMatrix};
use super::job::Job;
use super::local::{
    LeavesIn, LeavesOut, PyGranule, PyTree, leaves_from_python, leaves_to_python, views,
};
use super::svm::{PyKernel, PyTask, TINY_CALL};
use crate::Control;
use crate::local::Router;
use crate::local::svm::{self, Trained};
use crate::svm::Settings;

/// The granules' SVMs, their steps in all, and the worst of their statuses.
type TrainedLeaves<'py> = (LeavesOut<'py, f64>, u64, &'static str);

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
        svm::train_leaves(rows, kernel, task, bounds, &granules, settings, control)
    })?;
    Ok((leaves_to_python(py, leaves), steps, status.name()))
}

/// A tree of SVMs, packed for scoring.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct LocalExpansion {
    model: svm::LocalExpansion,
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
        leaves: LeavesIn<'py, f64>,
        classes: usize,
    ) -> PyResult<Self> {
        let (kernel, tree, vectors) = (kernel.get()?, tree.view()?, vectors.view()?);
        let leaves = leaves_from_python(&leaves)?;
        let model = job.run(py, Some(vectors), |control| {
            svm::LocalExpansion::new(kernel, tree, vectors, &leaves, classes, control)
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
        let is_tiny = Router::is_serial(rows.rows()) && rows.rows() as f64 * self.cost < TINY_CALL;
        let values = if is_tiny {
            py.detach(|| work(&Control::default()))?
        } else {
            job.run(py, None, work)?
        };
        Ok(values.into_pyarray(py))
    }
}
