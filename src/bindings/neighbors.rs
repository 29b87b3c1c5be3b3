//! The neighbour index.

use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use rayon::prelude::*;

use super::arrays::{Array, PyMatrix};
use super::job::Job;
use crate::memory::filled;
use crate::neighbors::{self, Algorithm, Found, Metric, Want};
use crate::{Control, Result};

/// The queries whose neighbours one task copies out.
const CHUNK: usize = 1024;

const ALGORITHMS: [(&str, Algorithm); 4] = [
    ("auto", Algorithm::Auto),
    ("kd_tree", Algorithm::KdTree),
    ("cover_tree", Algorithm::CoverTree),
    ("brute", Algorithm::Brute),
];

/// A metric as Python passes it: its name, and Minkowski's p.
#[derive(FromPyObject)]
pub struct PyMetric {
    name: String,
    p: f64,
}

impl PyMetric {
    pub fn get(&self) -> PyResult<Metric> {
        Ok(match self.name.as_str() {
            "euclidean" => Metric::Euclidean,
            "manhattan" => Metric::Manhattan,
            "chebyshev" => Metric::Chebyshev,
            "minkowski" => Metric::Minkowski(self.p),
            "cosine" => Metric::Cosine,
            "hamming" => Metric::Hamming,
            "packed_hamming" => Metric::Bits,
            other => return Err(PyValueError::new_err(format!("unknown metric {other:?}"))),
        })
    }
}

/// An index over rows that the caller keeps, and passes again with each search.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Index(neighbors::Index);

#[pymethods]
impl Index {
    #[new]
    fn new(
        py: Python<'_>,
        job: &Job,
        data: PyMatrix<'_>,
        metric: PyMetric,
        algorithm: &str,
    ) -> PyResult<Self> {
        let (data, metric) = (data.view()?, metric.get()?);
        let known = ALGORITHMS.iter().find(|(name, _)| *name == algorithm);
        let &(_, algorithm) = known
            .ok_or_else(|| PyValueError::new_err(format!("unknown algorithm {algorithm:?}")))?;
        job.run(py, Some(data), |control| neighbors::Index::build(data, metric, algorithm, control))
            .map(Self)
    }

    #[getter]
    fn algorithm(&self) -> Option<&'static str> {
        ALGORITHMS.iter().find(|(_, own)| *own == self.0.algorithm()).map(|(name, _)| *name)
    }

    /// Returns the distances and the indices of each query's `k` nearest, query after query.
    fn nearest<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        data: PyMatrix<'py>,
        queries: PyMatrix<'py>,
        k: usize,
    ) -> PyResult<(Array<'py, f64>, Array<'py, isize>)> {
        let (data, queries) = (data.view()?, queries.view()?);
        let work = |control: &Control| {
            // Before the search, so that a result too large for memory is refused at once.
            let mut lists = Lists::new(queries.rows().saturating_mul(k.min(data.rows())))?;
            let found =
                self.0.search(data, queries, &queries.all_rows(), Want::Nearest(k), control)?;
            let chunks = lists
                .distances
                .par_chunks_mut(CHUNK * k)
                .zip(lists.indices.par_chunks_mut(CHUNK * k));
            chunks.enumerate().for_each(|(chunk, (distances, indices))| {
                copy(&found, chunk * CHUNK, distances, indices);
            });
            Ok(lists)
        };
        let lists = job.run(py, Some(queries), work)?;
        Ok((lists.distances.into_pyarray(py), lists.indices.into_pyarray(py)))
    }

    /// Returns the same for the rows within each query's radius, and how many each query has.
    fn within<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        data: PyMatrix<'py>,
        queries: PyMatrix<'py>,
        radii: PyReadonlyArray1<'py, f64>,
    ) -> PyResult<(Array<'py, f64>, Array<'py, isize>, Array<'py, isize>)> {
        let (data, queries, want) =
            (data.view()?, queries.view()?, Want::Within(radii.as_slice()?));
        let work = |control: &Control| {
            let found = self.0.search(data, queries, &queries.all_rows(), want, control)?;
            let mut lists = Lists::new(found.iter().map(<[_]>::len).sum())?;
            copy(&found, 0, &mut lists.distances, &mut lists.indices);
            Ok((lists, found.iter().map(|list| list.len() as isize).collect::<Vec<_>>()))
        };
        let (lists, counts) = job.run(py, Some(queries), work)?;
        Ok((
            lists.distances.into_pyarray(py),
            lists.indices.into_pyarray(py),
            counts.into_pyarray(py),
        ))
    }
}

/// Returns the distance from each of `rows` to each of `others`.
#[pyfunction]
pub fn distances<'py>(
    py: Python<'py>,
    job: &Job,
    rows: PyMatrix<'py>,
    others: PyMatrix<'py>,
    metric: PyMetric,
) -> PyResult<Bound<'py, PyArray2<f64>>> {
    let (rows, others, metric) = (rows.view()?, others.view()?, metric.get()?);
    let table = job.run(py, None, |control| metric.table(rows, others, control))?;
    table.into_pyarray(py).reshape([rows.rows(), others.rows()])
}

struct Lists {
    distances: Vec<f64>,
    indices: Vec<isize>,
}

impl Lists {
    fn new(len: usize) -> Result<Self> {
        Ok(Self { distances: filled(0.0, len)?, indices: filled(0, len)? })
    }
}

/// Fills both slices with the neighbours of the queries from `first` on.
fn copy(found: &Found, first: usize, distances: &mut [f64], indices: &mut [isize]) {
    let neighbors = (first..).flat_map(|place| found.get(place));
    for ((distance, index), neighbor) in distances.iter_mut().zip(indices).zip(neighbors) {
        (*distance, *index) = (neighbor.distance, neighbor.index as isize);
    }
}
