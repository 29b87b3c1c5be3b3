//! Kernel SVMs: the exact solver and its five problems, prediction, and the granular refit.

mod distinct;
mod expansion;
pub mod gram;
mod precision;
mod problem;
pub mod refit;
mod run;
pub mod solver;
mod tolerance;
mod train;

pub use expansion::Expansion;
pub use run::Status;
pub use train::{Fit, Multipliers, Settings, Task, train};
