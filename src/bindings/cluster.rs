//! Clustering, and assigning rows to granules and splitting them.

use numpy::{IntoPyArray, PyReadonlyArray1};
use pyo3::prelude::*;
use rand::SeedableRng;
use rand_pcg::Pcg64;

use super::arrays::{Array, PyMatrix, to_python};
use super::job::Job;
use super::neighbors::PyMetric;
use crate::cluster::affinity::{Granularity, Polish, Schedule, Settings, Similarity, cluster};
use crate::cluster::kmeans::KMeans;
use crate::cluster::split;
use crate::matrix::OwnedMatrix;

/// A preference for each row, or a number of clusters.
#[derive(FromPyObject)]
pub enum PyGranularity<'py> {
    Preferences(PyReadonlyArray1<'py, f64>),
    Clusters(usize),
}

/// The fields of [`Clusters`](crate::cluster::affinity::Clusters), in order.
type PyClusters<'py> = (Array<'py, u32>, Array<'py, u32>, f64, Option<f64>, &'static str, usize);

/// Clusters `rows` under a `metric`. Without one, they are a table of similarities.
#[pyfunction]
#[pyo3(signature = (job, rows, metric, weights, granularity, *, neighbors, damping, max_sweeps, stable_sweeps, polish, seed))]
pub fn affinity_propagation<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    metric: Option<PyMetric>,
    weights: PyReadonlyArray1<'py, f64>,
    granularity: PyGranularity<'py>,
    neighbors: usize,
    damping: f32,
    max_sweeps: usize,
    stable_sweeps: usize,
    polish: &str,
    seed: u64,
) -> PyResult<PyClusters<'py>> {
    let (rows, weights) = (rows.view()?, weights.as_slice()?);
    let similarity = match metric {
        Some(metric) => Similarity::Rows(rows, metric.get()?),
        None => Similarity::Table(rows),
    };
    let granularity = match &granularity {
        PyGranularity::Preferences(preferences) => {
            Granularity::Preferences(preferences.as_slice()?)
        }
        PyGranularity::Clusters(count) => Granularity::Clusters(*count),
    };
    let polish = match polish {
        "never" => Polish::Never,
        "rescue" => Polish::Rescue,
        _ => Polish::Always,
    };
    let schedule = Schedule { damping, adapts: true, max_sweeps, stable_sweeps };
    let settings = Settings { neighbors, schedule, polish };
    let found = job.run(py, Some(rows), |control| {
        cluster(
            similarity,
            weights,
            granularity,
            settings,
            &mut Pcg64::seed_from_u64(seed),
            control,
        )
    })?;
    let (exemplars, labels) = (found.exemplars.into_pyarray(py), found.labels.into_pyarray(py));
    Ok((exemplars, labels, found.similarity, found.preference, found.status.name(), found.sweeps))
}

/// The first centres, or how many seeds to draw, each in how many trials, by which uniform numbers.
#[derive(FromPyObject)]
pub enum PyStart<'py> {
    Centres(PyMatrix<'py>),
    Draws(usize, usize, PyReadonlyArray1<'py, f64>),
}

/// Returns the centres, each row's place among them, the inertia and the number of iterations.
#[pyfunction]
pub fn kmeans<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    weights: PyReadonlyArray1<'py, f64>,
    start: PyStart<'py>,
    max_iterations: usize,
    tolerance: f64,
) -> PyResult<(Bound<'py, PyAny>, Array<'py, u32>, f64, usize)> {
    let (matrix, weights) = (rows.view()?, weights.as_slice()?);
    let (given, k, trials, draws) = match &start {
        PyStart::Centres(centres) => (Some(centres.view()?), 0, 0, &[][..]),
        PyStart::Draws(k, trials, draws) => (None, *k, *trials, draws.as_slice()?),
    };
    let (inertia, found) = job.run(py, Some(matrix), |control| {
        let (rows, mut draws) = (matrix.all_rows(), draws.iter().copied());
        let kmeans = KMeans::new(matrix, &rows, weights)?;
        let found = if let Some(centres) = given {
            kmeans.run(centres, max_iterations, tolerance, control)?
        } else {
            let seeds = kmeans.seed(k, trials, || draws.next().unwrap_or(0.0), control)?;
            let seeds: Vec<u32> = seeds.into_iter().cycle().take(k).collect();
            kmeans.run(
                OwnedMatrix::select(matrix, &seeds).view(),
                max_iterations,
                tolerance,
                control,
            )?
        };
        Ok((kmeans.inertia(&found), found))
    })?;
    Ok((to_python(py, found.centres)?, found.labels.into_pyarray(py), inertia, found.iterations))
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
    let (nearest, distances) =
        job.run(py, Some(rows), |control| crate::cluster::assign(rows, centres, control))?;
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
    let parts =
        job.run(py, Some(rows), |control| split(rows, granules, weights, factors, seed, control))?;
    Ok((to_python(py, parts.centres)?, parts.parents.into_pyarray(py)))
}
