//! The private module `apg_rs._core`. Nothing outside this folder names Python.
#![allow(clippy::too_many_arguments, reason = "the functions take keyword arguments")]

mod adam;
mod arrays;
mod blend;
mod cluster;
mod gaussian_process;
mod job;
mod local;
mod local_ridge;
mod local_svm;
mod metric_learning;
mod neighbors;
mod network;
mod nystrom;
mod pool;
mod precision;
mod repeats;
mod ridge;
mod svm;

use pyo3::exceptions::{PyException, PyKeyboardInterrupt, PyMemoryError, PyValueError};
use pyo3::prelude::*;

use crate::Error;

pyo3::create_exception!(
    apg_rs._core,
    DeadlineError,
    PyException,
    "A job's deadline has passed. This is no `TimeoutError`, which a user's signal handler may raise."
);

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::Invalid(_) => PyValueError::new_err(message),
            Error::OutOfMemory(_) => PyMemoryError::new_err(message),
            Error::Cancelled => PyKeyboardInterrupt::new_err(message),
            Error::OutOfTime => DeadlineError::new_err(message),
        }
    }
}

// `pool` relies on the GIL to keep its lock from being held across a fork.
#[pymodule(gil_used = true)]
mod _core {
    use pyo3::prelude::*;

    #[pymodule_export]
    use super::{
        DeadlineError,
        adam::Adam,
        blend::{Blend, Embedding, GaussianProcess, LocalRidge},
        cluster::{affinity_propagation, assign, kmeans, split_granules},
        gaussian_process::{PriorPool, StoredKernel, WarpedKernel},
        job::{Interrupt, Job},
        local::{balance_parts, divide_granules},
        local_ridge::{descend_metric, fit_ridges, nearest_rows},
        local_svm::{LocalExpansion, train_leaves},
        metric_learning::{lmnn_loss, nca_loss},
        neighbors::{Index, distances},
        network::{Network, descend},
        nystrom::{Basis, Cholesky, Design},
        repeats::{label_equal_rows, row_keys},
        ridge::{Gram, Preconditioner, kernel_matrix, solve_definite},
        svm::{Expansion, cross_validate_svm, train_svm},
    };

    /// The bytes that a container's limit on memory leaves, if there is one.
    #[pyfunction]
    fn left_in_container() -> Option<usize> {
        crate::memory::left_in_container()
    }

    /// The cores that a container's CPU quota keeps busy, if it has one.
    #[pyfunction]
    fn cores_in_container() -> Option<usize> {
        crate::memory::cores_in_container()
    }

    /// The name of the vector instruction set in use.
    #[pyfunction]
    fn instruction_set() -> &'static str {
        crate::simd::Isa::current().name()
    }
}
