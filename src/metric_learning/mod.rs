//! The losses of metric learning, and their gradients with respect to the mapped rows z = L x.
//!
//! The caller turns that into the gradient for L by one matrix product. Nothing here is n × n.

pub mod lmnn;
pub mod nca;
