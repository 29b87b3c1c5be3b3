//! A ridge in each granule: the gradient that learns its metric, fitting, and scoring.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::Array;
use super::job::Job;
use super::local::PyTree;
use super::svm::{PyKernel, PyTask};
use crate::Control;
use crate::granule::{self, RidgeLeaves};
use crate::ridge::{self, Problem, Slopes};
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

/// The fields of [`RidgeLeaves`], in order, with arrays of the types `U` and `F`.
type LeafArrays<U, F> = (U, U, U, U, F, F);
type Fitted<'py> = (LeafArrays<Array<'py, u32>, Array<'py, f32>>, Bound<'py, PyArray2<f64>>);

/// Returns the loss, its gradient by the rows, and its slope by the noise's logarithm.
#[pyfunction]
pub fn leave_one_out_gradient<'py>(
    py: Python<'py>,
    job: &Job,
    problem: PyProblem<'py>,
    weights: PyReadonlyArray1<'py, f32>,
    size: usize,
) -> PyResult<(f64, Bound<'py, PyArray2<f32>>, f64)> {
    let (problem, weights) = (problem.view()?, weights.as_slice()?);
    let Slopes { loss, rows, log_noise } = job.run(py, None, |control| {
        ridge::leave_one_out_gradient(Isa::current(), problem, weights, size, control)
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
        job.run(py, None, |control| granule::fit_ridges(Isa::current(), problem, &lists, control))?;
    let arrays = (
        leaves.output_counts.into_pyarray(py),
        leaves.sizes.into_pyarray(py),
        leaves.outputs.into_pyarray(py),
        leaves.support.into_pyarray(py),
        leaves.coefficients.into_pyarray(py),
        leaves.intercepts.into_pyarray(py),
    );
    Ok((arrays, left_out.into_pyarray(py)))
}

/// A tree of ridges, ready for scoring.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct LocalRidge(granule::LocalRidge);

#[pymethods]
impl LocalRidge {
    #[new]
    fn new<'py>(
        py: Python<'py>,
        job: &Job,
        kernel: PyKernel,
        tree: PyTree<'py>,
        shape: (usize, usize),
        leaves: LeafArrays<PyReadonlyArray1<'py, u32>, PyReadonlyArray1<'py, f32>>,
        outputs: usize,
    ) -> PyResult<Self> {
        let (kernel, tree) = (kernel.get()?, tree.view()?);
        let leaves = RidgeLeaves {
            output_counts: leaves.0.to_vec()?,
            sizes: leaves.1.to_vec()?,
            outputs: leaves.2.to_vec()?,
            support: leaves.3.to_vec()?,
            coefficients: leaves.4.to_vec()?,
            intercepts: leaves.5.to_vec()?,
        };
        job.run(py, None, |control| {
            granule::LocalRidge::new(kernel, tree, shape, &leaves, outputs, control).map(Self)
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
        let values = if granule::Router::is_serial(rows.nrows()) {
            py.detach(|| work(&Control::default()))?
        } else {
            job.run(py, None, work)?
        };
        Ok(values.into_pyarray(py))
    }
}
