//! Making granules, assigning rows to them and splitting them.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::arrays::{Array, PyMatrix, to_python};
use super::job::Job;
use crate::cluster::Space;
use crate::cluster::affinity::{Schedule, Settings, cluster};
use crate::granule::split;

/// Returns the exemplars' rows, each row's place among them, and whether the messages converged.
#[pyfunction]
#[pyo3(signature = (job, rows, weights, *, preference, neighbors, damping, max_sweeps, stable_sweeps, seed))]
pub fn affinity_propagation<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    weights: PyReadonlyArray1<'py, f64>,
    preference: f64,
    neighbors: usize,
    damping: f32,
    max_sweeps: usize,
    stable_sweeps: usize,
    seed: u64,
) -> PyResult<(Array<'py, u32>, Array<'py, u32>, bool)> {
    let (rows, weights) = (rows.view()?, weights.as_slice()?);
    let settings = Settings {
        preference,
        neighbors,
        schedule: Schedule { damping, max_sweeps, stable_sweeps },
    };
    let clusters = job.run(py, |control| {
        cluster(rows, weights, settings, &mut Pcg64::seed_from_u64(seed), control)
    })?;
    Ok((clusters.exemplars.into_pyarray(py), clusters.labels.into_pyarray(py), clusters.converged))
}

/// Returns each row's nearest centre, and its squared distance from it.
#[pyfunction]
pub fn assign<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    centres: PyMatrix<'py>,
) -> PyResult<(Array<'py, u32>, Array<'py, f64>)> {
    let (rows, centres) = (rows.view()?, centres.view()?);
    let (nearest, distances) = job.run(py, |control| {
        Space::new(rows, &rows.all_rows())?.assign(centres, &centres.all_rows(), control)
    })?;
    Ok((nearest.into_pyarray(py), distances.into_pyarray(py)))
}

/// Returns the centres of the parts, and the granule that each came from.
#[pyfunction]
pub fn split_granules<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    granules: PyReadonlyArray1<'py, u32>,
    weights: PyReadonlyArray1<'py, f64>,
    factors: PyReadonlyArray1<'py, u32>,
    seed: u64,
) -> PyResult<(Bound<'py, PyAny>, Array<'py, u32>)> {
    let (rows, granules, weights, factors) =
        (rows.view()?, granules.as_slice()?, weights.as_slice()?, factors.as_slice()?);
    let parts = job.run(py, |control| split(rows, granules, weights, factors, seed, control))?;
    Ok((to_python(py, parts.centres)?, parts.parents.into_pyarray(py)))
}
