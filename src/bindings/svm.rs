//! Training and scoring exact SVMs.

use numpy::{IntoPyArray, PyArray1, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::arrays::PyMatrix;
use super::job::Job;
use crate::Control;
use crate::pairwise::Kernel;
use crate::svm::{self, Loss, Multipliers, Settings, Targets, Task};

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

type PyFit<'py> = (
    Bound<'py, PyArray1<u32>>,
    Bound<'py, PyArray2<f64>>,
    Bound<'py, PyArray1<f64>>,
    Vec<u64>,
    &'static str,
);

/// Returns the support, the coefficients, the intercepts, the steps and the status.
#[pyfunction]
#[pyo3(signature = (job, rows, kernel, task, bounds, *, start, tol, max_steps, cache_bytes))]
pub fn train_svm<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    kernel: PyKernel,
    task: PyTask<'py>,
    bounds: PyReadonlyArray1<'py, f64>,
    start: Option<(PyReadonlyArray1<'py, u32>, PyReadonlyArray2<'py, f64>)>,
    tol: f64,
    max_steps: Option<u64>,
    cache_bytes: usize,
) -> PyResult<PyFit<'py>> {
    let kernel = (!kernel.is_precomputed).then(|| kernel.get()).transpose()?;
    let (rows, task, bounds) = (rows.view()?, task.view()?, bounds.as_slice()?);
    let start = match &start {
        Some((support, coefficients)) => Some(Multipliers {
            support: support.as_slice()?,
            coefficients: coefficients.as_array(),
        }),
        None => None,
    };
    let settings = Settings { tol, max_steps, cache_bytes };
    let fit = job.run(py, Some(rows), |control| {
        svm::train(rows, kernel, task, bounds, start, settings, control)
    })?;
    Ok((
        fit.support.into_pyarray(py),
        fit.coefficients.into_pyarray(py),
        fit.intercepts.into_pyarray(py),
        fit.steps,
        fit.status.name(),
    ))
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
