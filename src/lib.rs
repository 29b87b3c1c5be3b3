//! The core of `apg_rs`: kernel models, and the clustering and neighbour search that make granules.
//!
//! There is a folder for each method: `svm` (the exact solver), `nystrom` and `network` (the granular
//! SVM's coefficients and centres), `ridge`, `local`, `gaussian_process`, `cluster`, `neighbors` and
//! `metric_learning`.
//! Imports point one way: `bindings` → the methods → `linalg` → `pairwise` → `simd`. Among the
//! methods, `local` → `svm`, and `cluster` → `neighbors`. The Python package is the public
//! interface; this crate's is not stable.

pub mod adam;
#[cfg(feature = "python")]
mod awake;
#[cfg(feature = "python")]
mod bindings;
pub mod blend;
pub mod cluster;
mod control;
mod error;
pub mod gaussian_process;
mod jagged;
pub mod linalg;
pub mod local;
mod loss;
pub mod matrix;
pub mod memory;
pub mod metric_learning;
pub mod neighbors;
pub mod network;
pub mod nystrom;
pub mod pairwise;
pub mod ridge;
pub mod simd;
mod status;
pub mod svm;
mod task;

pub use control::Control;
pub use error::{Error, Result};
pub use jagged::Jagged;
pub use loss::{Loss, Targets};
pub use status::Status;
pub use task::Task;
