//! The network of radial basis functions: moving its parameters, and scoring with it.

use numpy::{IntoPyArray, PyArray2, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::prelude::*;

use super::arrays::{Array, PyMatrix};
use super::job::Job;
use super::svm::{PyTask, TINY_CALL};
use crate::network::{self, Descent, Gradient, Shape, Standardiser};
use crate::simd::Real;
use crate::{Control, Loss, Targets};

/// The numbers of centres and outputs, whether columns are mixed, the columns' shifts and factors,
/// and the parameters.
#[derive(FromPyObject)]
pub struct PyNetwork<'py>(usize, usize, bool, Vec<f64>, Vec<f64>, PyReadonlyArray1<'py, f64>);

impl PyNetwork<'_> {
    fn build<T: Real>(self) -> PyResult<network::Network<T>> {
        let Self(centres, outputs, is_mixed, shifts, factors, parameters) = self;
        let shape = Shape { centres, columns: shifts.len(), outputs, is_mixed };
        let parameters = parameters.as_slice()?.iter().map(|&value| T::of(value)).collect();
        Ok(network::Network::new(shape, parameters, Standardiser { shifts, factors })?)
    }
}

/// What the outputs should be.
#[derive(FromPyObject)]
pub enum PyTargets<'py> {
    Task(PyTask<'py>),
    Probabilities(PyReadonlyArray2<'py, f64>),
}

/// Returns the new parameters, and whether there was time for all steps.
#[pyfunction]
#[pyo3(signature = (job, network, rows, targets, bounds, width, *, rates, precisions, anchors, row_pool, batch, steps, moves_metric, seed))]
pub fn descend<'py>(
    py: Python<'py>,
    job: &Job,
    network: PyNetwork<'py>,
    rows: PyMatrix<'py>,
    targets: PyTargets<'py>,
    bounds: PyReadonlyArray1<'py, f64>,
    width: f64,
    rates: PyReadonlyArray1<'py, f32>,
    precisions: PyReadonlyArray1<'py, f32>,
    anchors: PyReadonlyArray1<'py, f32>,
    row_pool: PyReadonlyArray1<'py, u32>,
    batch: usize,
    steps: usize,
    moves_metric: bool,
    seed: u64,
) -> PyResult<(Array<'py, f32>, bool)> {
    let (mut network, rows) = (network.build()?, rows.view()?);
    let loss = match &targets {
        PyTargets::Task(task) => task.loss(&bounds, width)?,
        PyTargets::Probabilities(values) => Loss {
            targets: Targets::Probabilities(values.as_slice()?),
            bounds: bounds.as_slice()?,
            width,
        },
    };
    let (rates, precisions, anchors) =
        (rates.as_slice()?, precisions.as_slice()?, anchors.as_slice()?);
    let plan = Descent { rates, precisions, anchors, row_pool: row_pool.as_slice()?, steps, seed };
    let has_finished = job.run(py, None, |control| {
        let mut gradient = Gradient::new(&network, rows, loss, batch, moves_metric)?;
        network::descend(&mut network, &mut gradient, plan, control)
    })?;
    Ok((network.parameters().to_vec().into_pyarray(py), has_finished))
}

/// A network, ready to score rows.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Network(network::Network<f64>);

#[pymethods]
impl Network {
    #[new]
    fn new(network: PyNetwork<'_>) -> PyResult<Self> {
        network.build().map(Self)
    }

    fn evaluate<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: PyMatrix<'py>,
    ) -> PyResult<Bound<'py, PyArray2<f64>>> {
        let rows = rows.view()?;
        let work = |control: &Control| self.0.evaluate(rows, control);
        let needs_pool = network::Network::<f64>::needs_pool(rows.rows());
        let values = if needs_pool || self.0.cost(rows.rows()) > TINY_CALL {
            job.run(py, None, work)?
        } else {
            py.detach(|| work(&Control::default()))?
        };
        Ok(values.into_pyarray(py))
    }
}
