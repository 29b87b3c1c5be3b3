//! An auto model's answers in one call: each member's embedding, kernel sums and link, and their sum.
//!
//! A row's answer depends neither on the other rows nor on the threads.

mod embedding;
mod link;
mod sums;

use ndarray::{Array2, ArrayView2, Axis};
use rayon::prelude::*;

use crate::error::ensure;
use crate::gaussian_process::Process;
use crate::local::Router;
use crate::local::ridge::LocalRidge;
use crate::memory::zeros;
use crate::{Control, Result};
pub(crate) use embedding::LARGEST_STANDARDISED;
pub use embedding::{Curve, Embedding, Linear};
pub(crate) use link::softmax;
pub use link::{Link, Scale};
pub use sums::Order;
pub(crate) use sums::{KernelSums, Separable};

/// The members' outputs are kept for about this many values at once.
const OUTPUTS_AT_ONCE: usize = 1 << 16;

/// A fitted model.
#[derive(Clone, Copy, Debug)]
pub enum Model<'a> {
    /// With the rows that its leaves refer to.
    Ridge(&'a LocalRidge, ArrayView2<'a, f32>),
    /// A Gaussian process.
    Process(&'a Process),
}

impl Model<'_> {
    /// A column for each output.
    pub fn evaluate(
        self,
        rows: ArrayView2<f32>,
        order: Order,
        control: &Control,
    ) -> Result<Array2<f64>> {
        match self {
            Self::Ridge(ridge, vectors) => ridge.evaluate(vectors, rows, order, control),
            Self::Process(process) => process.evaluate(rows, order, control),
        }
    }
}

/// One term of a blend.
#[derive(Clone, Copy, Debug)]
pub struct Member<'a> {
    /// What gives the outputs.
    pub model: Model<'a>,
    /// What makes estimates of those.
    pub link: Link,
    /// The factor on the estimates' departure from the means.
    pub weight: f64,
}

/// The sum of each member's weight times its departure, on the `scale`.
pub fn departures(
    members: &[Member],
    scale: &Scale,
    rows: ArrayView2<f32>,
    order: Order,
    control: &Control,
) -> Result<Array2<f64>> {
    let width = scale.origin.len();
    let of_member = |member: &Member, rows: ArrayView2<f32>| {
        let outputs = member.model.evaluate(rows, order, control)?;
        ensure!(scale.takes(outputs.ncols()), "a member does not fit the blend");
        let mut terms = Array2::zeros((rows.nrows(), width));
        for (outputs, mut out) in outputs.outer_iter().zip(terms.outer_iter_mut()) {
            let out = out.as_slice_mut().unwrap_or_default();
            member.link.estimates(outputs.as_slice().unwrap_or_default(), out);
            scale.depart(out);
        }
        Ok(terms)
    };
    let (mut total, count) =
        (zeros((rows.nrows(), width))?, OUTPUTS_AT_ONCE.div_ceil(width.max(1)));
    for (rows, mut sums) in
        rows.axis_chunks_iter(Axis(0), count).zip(total.axis_chunks_iter_mut(Axis(0), count))
    {
        let terms: Vec<_> = if Router::is_serial(rows.nrows()) {
            members.iter().map(|member| of_member(member, rows)).collect::<Result<_>>()?
        } else {
            members.par_iter().map(|member| of_member(member, rows)).collect::<Result<_>>()?
        };
        members
            .iter()
            .zip(terms)
            .for_each(|(member, terms)| sums.scaled_add(member.weight, &terms));
    }
    Ok(total)
}
