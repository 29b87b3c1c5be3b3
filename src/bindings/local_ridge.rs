//! A ridge in each granule: the descent that learns its metric, and the fit.

use numpy::{
    IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2, PyReadonlyArray3, PyReadwriteArray1,
};
use pyo3::prelude::*;

use super::adam::Adam;
use super::job::Job;
use super::local::{LeavesOut, leaves_to_python};
use super::svm::{PyKernel, PyTask};
use crate::Control;
use crate::local::ridge::{self, MetricDescent, MetricPriors, Problem};
use crate::pairwise::nearest;
use crate::simd::Isa;

/// Python's `RidgeProblem` record.
#[derive(FromPyObject)]
pub struct PyProblem<'py>(
    PyKernel,
    PyReadonlyArray2<'py, f32>,
    PyTask<'py>,
    PyReadonlyArray1<'py, f32>,
);

impl PyProblem<'_> {
    fn view(&self) -> PyResult<Problem<'_>> {
        Ok(Problem {
            kernel: self.0.get()?,
            rows: self.1.as_array(),
            task: self.2.view()?,
            noise: self.3.as_slice()?,
        })
    }
}

type Fitted<'py> = (LeavesOut<'py, f32>, Bound<'py, PyArray2<f64>>);

/// Moves `values` by a step for each of `batches`, and returns the typical `loss` after those.
#[pyfunction]
#[pyo3(signature = (job, adam, values, loss, pool, clusters, batches, *, ridges, precisions))]
pub fn descend_metric<'py>(
    py: Python<'py>,
    job: &Job,
    adam: &mut Adam,
    mut values: PyReadwriteArray1<'py, f64>,
    loss: f64,
    pool: PyProblem<'py>,
    clusters: PyReadonlyArray1<'py, u32>,
    batches: PyReadonlyArray3<'py, u32>,
    ridges: (f64, f64),
    precisions: (f64, f64),
) -> PyResult<f64> {
    let priors = MetricPriors { ridges, precisions };
    let descent = MetricDescent { pool: pool.view()?, clusters: clusters.as_slice()?, priors };
    let (state, batches) = ((&mut adam.0, values.as_slice_mut()?, loss), batches.as_array());
    job.run(py, None, |control| descent.run(Isa::current(), state, batches, control))
}

/// For each of `queries`, the `count` nearest of `rows`, nearest first.
#[pyfunction]
pub fn nearest_rows<'py>(
    py: Python<'py>,
    job: &Job,
    queries: PyReadonlyArray2<'py, f32>,
    rows: PyReadonlyArray2<'py, f32>,
    count: usize,
) -> PyResult<Bound<'py, PyArray2<u32>>> {
    let (queries, rows) = (queries.as_array(), rows.as_array());
    let work =
        |control: &Control| nearest::euclidean(Isa::current(), queries, rows, count, control);
    Ok(job.run(py, None, work)?.into_pyarray(py))
}

/// Returns the ridges of the `lists` of rows, and the outputs on the rows that were left out.
#[pyfunction]
pub fn fit_ridges<'py>(
    py: Python<'py>,
    job: &Job,
    problem: PyProblem<'py>,
    lists: Vec<(PyReadonlyArray1<'py, u32>, usize)>,
) -> PyResult<Fitted<'py>> {
    let problem = problem.view()?;
    let lists = lists.iter().map(|(rows, checked)| Ok((rows.as_slice()?, *checked)));
    let lists: Vec<_> = lists.collect::<PyResult<_>>()?;
    let (leaves, left_out) =
        job.run(py, None, |control| ridge::fit_ridges(Isa::current(), problem, &lists, control))?;
    Ok((leaves_to_python(py, leaves), left_out.into_pyarray(py)))
}
