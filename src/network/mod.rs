//! A network of radial basis functions, whose centres, widths and metric can all be learned:
//!
//! ```text
//! f(x) = Σⱼ βⱼ exp(−sⱼ ‖a ⊙ (Mx − cⱼ)‖²) + b
//! ```
//!
//! x is a standardised row, M mixes the columns and a scales them. With M = I and a = s = 1, it is
//! a kernel expansion over a reduced set (Burges, "Simplified support vector decision rules", ICML
//! 1996). The general form is from Poggio and Girosi, "Networks for approximation and learning",
//! Proceedings of the IEEE 78(9), 1990.
//!
//! Rows lie across the vector lanes, one panel at a time, and the parameters stream past them.

mod descent;
mod forward;
mod gradient;
mod parameters;

pub use descent::{Descent, descend};
pub use forward::{Network, Standardiser};
pub use gradient::Gradient;
pub use parameters::Shape;
