//! The exact kernel SVM: its five dual problems, their solver, and prediction.

mod distinct;
mod dual;
mod expansion;
mod fit;
pub mod gram;
mod held_out;
mod precision;
mod problem;
mod run;
pub mod solver;
mod tolerance;
mod training;
mod turns;

pub use expansion::Expansion;
pub(crate) use expansion::pair_number;
pub use fit::Fit;
pub use held_out::Folds;
pub use problem::{Multipliers, Problem};
pub use run::Settings;
