//! Kernel SVMs: the exact solver and its five problems, prediction, and the Nyström SVM.

mod distinct;
mod dual;
mod expansion;
pub mod gram;
pub mod nystrom;
mod precision;
mod run;
pub mod solver;
mod tolerance;
mod train;

pub use expansion::Expansion;
pub(crate) use expansion::pair_number;
pub use run::Settings;
pub use train::{Fit, Multipliers, Task, train};
