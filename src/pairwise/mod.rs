//! Kernel values and distances between two sets of rows.
//!
//! A [`Frame`] says how to encode rows for a [`Kernel`]. One side of a product is then packed
//! into [`Panels`], which lie across the vector lanes, and the other side's [`Points`] stream past
//! them a few at a time. The one tile kernel in `tile` computes each block of values in registers
//! and hands it to a sink from `products`, which stores, sums or compares it.

mod frame;
mod kernel;
mod panels;
pub mod partition;
mod points;
mod products;
mod reach;
mod tail;
mod tile;

pub use frame::{Frame, Layout};
pub use kernel::Kernel;
pub use panels::Panels;
pub use points::Points;
