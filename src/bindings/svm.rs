//! Training and scoring exact SVMs.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::PyMatrix;
use super::job::Job;
use crate::awake::with_threads_awake;
use crate::pairwise::Kernel;
use crate::svm::{self, Folds, Multipliers, Problem, Settings};
use crate::{Control, Loss, Targets, Task};

/// Calls of fewer multiply-adds take less time than waking a pool and are not worth interrupting.
pub const TINY_CALL: f64 = 2e7;

/// Python's `Kernel` record.
#[derive(FromPyObject)]
pub struct PyKernel {
    name: String,
    is_precomputed: bool,
    gamma: f64,
    coef0: f64,
    degree: u32,
}

impl PyKernel {
    pub fn get(&self) -> PyResult<Kernel> {
        Ok(Kernel::named(&self.name, self.gamma, self.coef0, self.degree)?)
    }
}

/// Python's `Task` record.
#[derive(FromPyObject)]
pub struct PyTask<'py> {
    labels: Option<PyReadonlyArray1<'py, u32>>,
    classes: usize,
    targets: Option<PyReadonlyArray1<'py, f64>>,
    nu: Option<f64>,
    epsilon: f64,
}

impl PyTask<'_> {
    pub fn view(&self) -> PyResult<Task<'_>> {
        let Self { classes, nu, epsilon, .. } = *self;
        Ok(match (&self.labels, &self.targets, nu) {
            (Some(labels), ..) => Task::Classify { labels: labels.as_slice()?, classes, nu },
            (None, Some(targets), None) => Task::Regress { targets: targets.as_slice()?, epsilon },
            (None, Some(targets), Some(nu)) => Task::NuRegress { targets: targets.as_slice()?, nu },
            (None, None, Some(nu)) => Task::OneClass { nu },
            (None, None, None) => {
                return Err(PyValueError::new_err("a task needs labels, targets or nu"));
            }
        })
    }

    /// The granular SVM's loss for this task.
    pub fn loss<'a>(&'a self, bounds: &'a PyReadonlyArray1<f64>, width: f64) -> PyResult<Loss<'a>> {
        let targets = match self.view()? {
            Task::Classify { labels, .. } => Targets::Classes(labels),
            Task::Regress { targets, epsilon } => Targets::Values { values: targets, epsilon },
            _ => return Err(PyValueError::new_err("the granular SVM needs labels or targets")),
        };
        Ok(Loss { targets, bounds: bounds.as_slice()?, width })
    }
}

/// The rows, the kernel, the task and the bounds.
#[derive(FromPyObject)]
pub struct PyProblem<'py>(PyMatrix<'py>, PyKernel, PyTask<'py>, PyReadonlyArray1<'py, f64>);

impl PyProblem<'_> {
    fn view(&self, settings: Settings) -> PyResult<Problem<'_>> {
        let Self(rows, kernel, task, bounds) = self;
        Ok(Problem {
            matrix: rows.view()?,
            kernel: (!kernel.is_precomputed).then(|| kernel.get()).transpose()?,
            task: task.view()?,
            bounds: bounds.as_slice()?,
            settings,
        })
    }
}

/// Python's `Multipliers` record.
#[derive(FromPyObject)]
pub struct PyMultipliers<'py> {
    support: PyReadonlyArray1<'py, u32>,
    coefficients: PyReadonlyArray2<'py, f64>,
    sums: Option<PyReadonlyArray2<'py, f64>>,
}

impl PyMultipliers<'_> {
    fn view(&self) -> PyResult<Multipliers<'_>> {
        Ok(Multipliers {
            support: self.support.as_slice()?,
            coefficients: self.coefficients.as_array(),
            sums: self.sums.as_ref().map(PyReadonlyArray2::as_array),
        })
    }
}

type PyFit<'py> = (
    (Bound<'py, PyArray1<u32>>, Bound<'py, PyArray2<f64>>, Option<Bound<'py, PyArray2<f64>>>),
    Bound<'py, PyArray1<f64>>,
    Vec<u64>,
    &'static str,
);

/// Returns the multipliers, the intercepts, the steps and the status.
#[pyfunction]
#[pyo3(signature = (job, problem, *, start, keeps_sums, tol, max_steps, cache_bytes))]
pub fn train_svm<'py>(
    py: Python<'py>,
    job: &Job,
    problem: PyProblem<'py>,
    start: Option<PyMultipliers<'py>>,
    keeps_sums: bool,
    tol: f64,
    max_steps: Option<u64>,
    cache_bytes: usize,
) -> PyResult<PyFit<'py>> {
    let problem = problem.view(Settings { tol, max_steps, cache_bytes })?;
    let start = start.as_ref().map(PyMultipliers::view).transpose()?;
    let fit = job.run(py, Some(problem.matrix), |control| {
        with_threads_awake(|| problem.solve(start, keeps_sums, control))
    })?;
    let sums = fit.sums.map(|sums| sums.into_pyarray(py));
    Ok((
        (fit.support.into_pyarray(py), fit.coefficients.into_pyarray(py), sums),
        fit.intercepts.into_pyarray(py),
        fit.steps,
        fit.status.name(),
    ))
}

/// Returns the held-out decision values, and the status.
#[pyfunction]
#[pyo3(signature = (job, problem, solution, folds, *, tol, max_steps, cache_bytes))]
pub fn cross_validate_svm<'py>(
    py: Python<'py>,
    job: &Job,
    problem: PyProblem<'py>,
    solution: PyMultipliers<'py>,
    folds: (PyReadonlyArray1<'py, u32>, usize, usize),
    tol: f64,
    max_steps: Option<u64>,
    cache_bytes: usize,
) -> PyResult<(Bound<'py, PyArray2<f64>>, &'static str)> {
    let (problem, solution) =
        (problem.view(Settings { tol, max_steps, cache_bytes })?, solution.view()?);
    let folds = Folds { of_row: folds.0.as_slice()?, count: folds.1, vectors: folds.2 };
    let (values, status) = job.run(py, Some(problem.matrix), |control| {
        with_threads_awake(|| problem.cross_validate(solution, folds, control))
    })?;
    Ok((values.into_pyarray(py), status.name()))
}

/// A kernel model, packed for scoring.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Expansion(svm::Expansion);

#[pymethods]
impl Expansion {
    #[new]
    fn new(
        py: Python<'_>,
        job: &Job,
        kernel: PyKernel,
        vectors: PyMatrix<'_>,
        coefficients: PyReadonlyArray2<'_, f64>,
        intercepts: Vec<f64>,
        class_sizes: Option<Vec<usize>>,
    ) -> PyResult<Self> {
        let (kernel, vectors, coefficients) =
            (kernel.get()?, vectors.view()?, coefficients.as_array());
        job.run(py, Some(vectors), |control| {
            svm::Expansion::new(
                kernel,
                vectors,
                coefficients,
                &intercepts,
                class_sizes.as_deref(),
                control,
            )
        })
        .map(Self)
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: PyMatrix<'py>,
        signs_only: bool,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let rows = rows.view()?;
        let work = |control: &Control| self.0.evaluate(rows, signs_only, control);
        let is_tiny =
            rows.rows() <= self.0.rows_per_task() && rows.rows() as f64 * self.0.cost() < TINY_CALL;
        let values = if is_tiny {
            py.detach(|| work(&Control::default()))?
        } else {
            job.run(py, None, work)?
        };
        Ok(values.into_pyarray(py))
    }
}
