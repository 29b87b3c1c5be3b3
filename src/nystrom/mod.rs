//! The passes of the Nyström, or reduced-set, SVM in the primal (Keerthi and others,
//! JMLR 7, 2006). Over a basis of centres c, the model is
//! f(x) = Σⱼ βⱼ K(cⱼ, x) + b, and the outputs together minimise
//!
//! ```text
//! Σ ½ βᵀKβ + Σᵢ Cᵢ loss(f(xᵢ))
//! ```
//!
//! over all rows. The optimiser is Python's; here are the sums over rows, which cost O(rows ×
//! centres), and its preconditioner. Parameters are laid out as a row (β, b) for each output.

mod basis;
mod design;

pub use basis::Basis;
pub use design::Design;
