//! Kernel SVMs: the exact solver and its five problems, prediction, and the granular SVM's
//! two fits: of its coefficients, in `nystrom`, and of its centres, in `network`.

mod distinct;
mod dual;
mod expansion;
pub mod gram;
mod loss;
pub mod network;
pub mod nystrom;
mod precision;
mod run;
pub mod solver;
mod tolerance;
mod train;

pub use expansion::Expansion;
pub(crate) use expansion::pair_number;
pub use loss::{Loss, Targets};
pub use run::Settings;
pub use train::{Fit, Multipliers, Task, train};
