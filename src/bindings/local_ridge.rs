//! A ridge in each granule: the gradient that learns its metric, fitting, and scoring.

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::job::Job;
use super::local::{LeavesIn, LeavesOut, PyTree, leaves_from_python, leaves_to_python};
use super::svm::{PyKernel, PyTask};
use crate::Control;
use crate::local::Router;
use crate::local::ridge::{self, LeaveOneOutGradient, Problem};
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

/// Returns the loss, its gradient by the rows, and its slope by the noise's logarithm.
#[pyfunction]
pub fn leave_one_out_gradient<'py>(
    py: Python<'py>,
    job: &Job,
    problem: PyProblem<'py>,
    weights: PyReadonlyArray1<'py, f32>,
    clusters: PyReadonlyArray1<'py, u32>,
    size: usize,
) -> PyResult<(f64, Bound<'py, PyArray2<f32>>, f64)> {
    let (problem, weights, clusters) = (problem.view()?, weights.as_slice()?, clusters.as_slice()?);
    let LeaveOneOutGradient { loss, rows, log_noise } = job.run(py, None, |control| {
        ridge::leave_one_out_gradient(Isa::current(), problem, weights, clusters, size, control)
    })?;
    Ok((loss, rows.into_pyarray(py), log_noise))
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

/// A tree of ridges, ready for scoring.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct LocalRidge(ridge::LocalRidge);

#[pymethods]
impl LocalRidge {
    #[new]
    fn new<'py>(
        py: Python<'py>,
        job: &Job,
        kernel: PyKernel,
        tree: PyTree<'py>,
        shape: (usize, usize),
        leaves: LeavesIn<'py, f32>,
        outputs: usize,
    ) -> PyResult<Self> {
        let (kernel, tree) = (kernel.get()?, tree.view()?);
        let leaves = leaves_from_python(&leaves)?;
        job.run(py, None, |control| {
            ridge::LocalRidge::new(kernel, tree, shape, &leaves, outputs, control).map(Self)
        })
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        vectors: PyReadonlyArray2<'py, f32>,
        rows: PyReadonlyArray2<'py, f32>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let (vectors, rows) = (vectors.as_array(), rows.as_array());
        let work = |control: &Control| self.0.evaluate(Isa::current(), vectors, rows, control);
        let values = if Router::is_serial(rows.nrows()) {
            py.detach(|| work(&Control::default()))?
        } else {
            job.run(py, None, work)?
        };
        Ok(values.into_pyarray(py))
    }
}
