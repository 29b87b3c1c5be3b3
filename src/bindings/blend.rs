//! An auto model's fitted members, and their sum.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2};
use numpy::{IntoPyArray, PyArray2, PyArrayMethods, PyReadonlyArray1, PyReadonlyArray2};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;

use super::gaussian_process::WarpedKernel;
use super::job::Job;
use super::local::{LeavesIn, PyTree, leaves_from_python};
use super::svm::PyKernel;
use crate::blend::{self, Curve, Linear, Link, Member, Model, Order, Scale};
use crate::gaussian_process::{Effect, Process};
use crate::local::{Router, ridge};
use crate::simd::Isa;
use crate::{Control, Result};

type Floats<'py> = PyReadonlyArray1<'py, f64>;
type Singles<'py> = PyReadonlyArray2<'py, f32>;
type Outputs<'py> = PyResult<Bound<'py, PyArray2<f64>>>;

fn owned(values: &Floats) -> Vec<f64> {
    values.as_array().to_vec()
}

/// A few `rows` are scored on the calling thread, since waking a pool would take longer.
fn score<'py>(
    py: Python<'py>,
    job: &Job,
    rows: &Singles,
    work: impl FnOnce(ArrayView2<f32>, &Control) -> Result<Array2<f64>> + Send,
) -> Outputs<'py> {
    let rows = rows.as_array();
    let values = if Router::is_serial(rows.nrows()) {
        py.detach(|| work(rows, &Control::default()))?
    } else {
        job.run(py, None, |control| work(rows, control))?
    };
    Ok(values.into_pyarray(py))
}

/// Some columns, each through any curve, and then all through any linear map.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Embedding(Arc<blend::Embedding>);

#[pymethods]
impl Embedding {
    /// A curve is its knots and heights. `linear` is the shifts, factors, mixing and scales.
    #[new]
    fn new(
        columns: Vec<(usize, Option<[Floats; 2]>)>,
        linear: Option<[Floats; 4]>,
    ) -> PyResult<Self> {
        let curve = |[knots, heights]: [Floats; 2]| Curve {
            knots: owned(&knots),
            heights: owned(&heights),
        };
        let columns =
            columns.into_iter().map(|(column, points)| (column, points.map(curve))).collect();
        let linear = linear.map(|steps| {
            let [shifts, factors, mixing, scales] = steps.each_ref().map(owned);
            Linear { shifts, factors, mixing, scales }
        });
        Ok(Self(Arc::new(blend::Embedding::new(columns, linear)?)))
    }

    fn apply<'py>(
        &self,
        py: Python<'py>,
        rows: Singles<'py>,
    ) -> PyResult<Bound<'py, PyArray2<f32>>> {
        let rows = rows.as_array();
        Ok(py.detach(|| self.0.apply(rows))?.into_pyarray(py))
    }
}

/// A tree of ridges, ready for scoring.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct LocalRidge {
    ridge: ridge::LocalRidge,
    vectors: Py<PyArray2<f32>>,
}

#[pymethods]
impl LocalRidge {
    #[new]
    fn new<'py>(
        job: &Job,
        kernel: PyKernel,
        embedding: &Embedding,
        tree: PyTree<'py>,
        vectors: Bound<'py, PyArray2<f32>>,
        leaves: LeavesIn<'py, f32>,
        outputs: usize,
    ) -> PyResult<Self> {
        let (space, tree) = ((kernel.get()?, Arc::clone(&embedding.0)), tree.view()?);
        let (leaves, sizes) = (leaves_from_python(&leaves)?, (vectors.dims()[0], outputs));
        let ridge = job.run(vectors.py(), None, |control| {
            ridge::LocalRidge::new(Isa::current(), space, tree, &leaves, sizes, control)
        })?;
        Ok(Self { ridge, vectors: vectors.unbind() })
    }

    fn evaluate<'py>(&self, py: Python<'py>, job: &Job, rows: Singles<'py>) -> Outputs<'py> {
        let vectors = self.vectors.bind(py).try_readonly()?;
        let model = Model::Ridge(&self.ridge, vectors.as_array());
        score(py, job, &rows, |rows, control| model.evaluate(rows, Order::Any, control))
    }
}

/// A column, a length, knots, and the running sums from either side.
type PyEffect<'py> =
    (usize, f64, Floats<'py>, PyReadonlyArray2<'py, f64>, PyReadonlyArray2<'py, f64>);

/// A Gaussian process, ready for scoring.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct GaussianProcess(Process);

#[pymethods]
impl GaussianProcess {
    #[new]
    fn new(
        kernel: &WarpedKernel,
        embedding: &Embedding,
        vectors: Singles,
        coefficients: Singles,
        intercepts: Floats,
        effects: Vec<PyEffect>,
        has_classes: bool,
    ) -> PyResult<Self> {
        let effect = |(column, length, knots, earlier, later): PyEffect| {
            let [earlier, later] = [earlier, later].map(|sums| sums.as_array().to_owned());
            Effect { column, length, knots: owned(&knots), earlier, later }
        };
        let space = (Arc::clone(&embedding.0), kernel.view(&vectors)?);
        let (terms, effects) =
            ((coefficients.as_array(), owned(&intercepts)), effects.into_iter().map(effect));
        Ok(Self(Process::new(space, terms, effects.collect(), has_classes)?))
    }

    fn latent<'py>(&self, py: Python<'py>, job: &Job, rows: Singles<'py>) -> Outputs<'py> {
        score(py, job, &rows, |rows, control| self.0.latent(rows, Order::Any, control))
    }

    fn evaluate<'py>(&self, py: Python<'py>, job: &Job, rows: Singles<'py>) -> Outputs<'py> {
        score(py, job, &rows, |rows, control| self.0.evaluate(rows, Order::Any, control))
    }
}

#[derive(FromPyObject)]
enum PyModel {
    Ridge(Py<LocalRidge>),
    Process(Py<GaussianProcess>),
}

/// A weighted sum of members.
#[pyclass(frozen, module = "apg_rs._core")]
pub struct Blend {
    members: Vec<(PyModel, Link, f64)>,
    scale: Scale,
}

#[pymethods]
impl Blend {
    /// A member is a model, its link's name and parameters, and its weight.
    #[new]
    fn new(
        members: Vec<(PyModel, (String, Vec<f64>), f64)>,
        origin: Vec<f64>,
        floors: Vec<f64>,
    ) -> PyResult<Self> {
        let link = |(name, parameters): (String, Vec<f64>)| match (name.as_str(), &parameters[..]) {
            ("identity", []) => Ok(Link::Identity),
            ("logarithm", &[origin, factor, highest]) => {
                Ok(Link::Logarithm { origin, factor, highest })
            }
            ("sharpening", &[floor, softness, power, offset]) => {
                Ok(Link::Sharpening { floor, softness, power, offset })
            }
            _ => Err(PyValueError::new_err("a member has an unknown link")),
        };
        let members =
            members.into_iter().map(|(model, named, weight)| Ok((model, link(named)?, weight)));
        Ok(Self { members: members.collect::<PyResult<_>>()?, scale: Scale { origin, floors } })
    }

    fn departures<'py>(
        &self,
        py: Python<'py>,
        job: &Job,
        rows: Singles<'py>,
        along_paths: bool,
    ) -> Outputs<'py> {
        let order = if along_paths { Order::Paths } else { Order::Any };
        let ridges = self.members.iter().filter_map(|(model, ..)| match model {
            PyModel::Ridge(ridge) => Some(ridge.get().vectors.bind(py).try_readonly()),
            PyModel::Process(_) => None,
        });
        let borrowed: Vec<Singles> = ridges.collect::<std::result::Result<_, _>>()?;
        let mut vectors = borrowed.iter().map(Singles::as_array);
        let members = self.members.iter().filter_map(|&(ref model, link, weight)| {
            let model = match model {
                PyModel::Ridge(ridge) => Model::Ridge(&ridge.get().ridge, vectors.next()?),
                PyModel::Process(process) => Model::Process(&process.get().0),
            };
            Some(Member { model, link, weight })
        });
        let members: Vec<Member> = members.collect();
        score(py, job, &rows, |rows, control| {
            blend::departures(&members, &self.scale, rows, order, control)
        })
    }
}
