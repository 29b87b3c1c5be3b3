//! The hot loops of the Gaussian process, whose kernel behaves like a forest of random trees:
//!
//! ```text
//! K(x, y) = exp(−Σⱼ |xⱼ − yⱼ| − Σₖ wₖ · [xₖ ≠ yₖ])
//! ```
//!
//! over warped numbers j and categories k. See Balog and others, "The Mondrian kernel", UAI 2016.
//! The bins, the choice of neighbourhoods and the solver are Python's.

mod descent;
mod kernel;
mod likelihood;
mod neighbors;
mod process;
mod products;
mod sites;

pub use descent::{Pool, Priors};
pub use kernel::WarpedRows;
pub use likelihood::{LikelihoodGradient, Observations, Term, likelihood_gradient};
pub use neighbors::{local_variances, nearest};
pub use process::{Effect, Process};
pub use products::{Stored, matrix};
