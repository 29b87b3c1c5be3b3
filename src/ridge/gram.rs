//! The kernel matrix: as an operator, or whole for a small problem.

use std::sync::Arc;

use ndarray::Array2;
use rayon::prelude::*;

use crate::error::ensure;
use crate::matrix::{Matrix, scramble};
use crate::memory::{filled, zeros};
use crate::pairwise::{Encoding, Kernel, Panels, Points};
use crate::simd::{Aligned, Real};
use crate::{Control, Result};

/// The first rows of the order, and all later runs that double it, are random samples.
pub(super) const FIRST_SAMPLE: usize = 512;
/// The error in a kernel value up to which a precision is worth using.
const LARGEST_ERROR: f64 = 1e-4;
/// The rows of one task of `kernel_matrix`.
const BLOCK: usize = 64;
const TOO_LARGE: &str =
    "the kernel's values are not finite: the data contains large values and needs to be scaled";

/// The kernel matrix of some rows, in the precision `T`.
#[derive(Debug)]
pub struct Gram<T> {
    /// The caller's row for each point.
    pub(super) order: Arc<[u32]>,
    pub(super) points: Points<T>,
    pub(super) panels: Panels<T>,
}

impl Gram<f32> {
    /// None if the kernel or the rows need float64.
    pub fn single(kernel: Kernel, matrix: Matrix, control: &Control) -> Result<Option<Self>> {
        if !kernel.is_bounded() {
            return Ok(None);
        }
        let gram = Self::new(kernel, matrix, Points::encode, control)?;
        let norm = gram.points.max_norm();
        let error = f32::ROUNDING * gram.points.encoding().roundings(norm);
        Ok((norm < f32::LARGEST && error < LARGEST_ERROR).then_some(gram))
    }
}

impl Gram<f64> {
    /// For any kernel and rows.
    pub fn double(kernel: Kernel, matrix: Matrix, control: &Control) -> Result<Self> {
        Self::new(kernel, matrix, encode_within_range, control)
    }
}

impl<T: Real> Gram<T> {
    fn new(
        kernel: Kernel,
        matrix: Matrix,
        encode: impl Fn(&Arc<Encoding>, Matrix, &[u32]) -> Result<Points<T>>,
        control: &Control,
    ) -> Result<Self> {
        let mut order = matrix.all_rows();
        ensure!(!order.is_empty(), "there are no rows");
        let encoding = Encoding::fit(kernel, matrix, &order).packing_bits(matrix, &order);
        let encoding = Arc::new(encoding.with_cutoff(T::ROUNDING / 16.0));
        order.sort_unstable_by_key(|&row| scramble(row));
        let mut start = FIRST_SAMPLE;
        while encoding.has_cutoff() && start < order.len() {
            let run = &mut order[start..(2 * start).min(matrix.rows())];
            let places = Points::<f32>::encode(&encoding, matrix, run)?.spatial_order(control)?;
            let sorted: Vec<u32> = places.iter().map(|&place| run[place as usize]).collect();
            run.copy_from_slice(&sorted);
            start *= 2;
        }
        let points = encode(&encoding, matrix, &order)?;
        Ok(Self { order: order.into(), panels: Panels::pack(&points, &points.all_rows())?, points })
    }

    /// Replaces each of `vectors`, which lie one after another, with K times it.
    pub fn multiply(&self, vectors: &mut [f64], control: &Control) -> Result<()> {
        in_order(&self.order, vectors, |vectors| self.panels.times(&self.points, &vectors, control))
    }

    /// K among some points, in rows that are padded to whole panels, and that padded length.
    pub(super) fn block(&self, rows: &[u32]) -> Result<(Aligned<T>, usize)> {
        let panels = Panels::pack(&self.points, rows)?;
        let mut values = Aligned::filled(T::ZERO, rows.len() * panels.padded_len())?;
        panels.block(&self.points, rows, &mut values);
        Ok((values, panels.padded_len()))
    }
}

/// Applies `change` to `vectors` of the caller's rows, which it sees in the points' `order`.
pub(super) fn in_order(
    order: &[u32],
    vectors: &mut [f64],
    change: impl FnOnce(Vec<f64>) -> Result<Vec<f64>>,
) -> Result<()> {
    let len = order.len();
    ensure!(
        !vectors.is_empty() && vectors.len().is_multiple_of(len),
        "the vectors do not fit the rows"
    );
    let mut ordered = filled(0.0, vectors.len())?;
    for (out, vector) in ordered.chunks_mut(len).zip(vectors.chunks(len)) {
        out.iter_mut().zip(order).for_each(|(out, &row)| *out = vector[row as usize]);
    }
    for (out, vector) in vectors.chunks_mut(len).zip(change(ordered)?.chunks(len)) {
        vector.iter().zip(order).for_each(|(&value, &row)| out[row as usize] = value);
    }
    Ok(())
}

fn encode_within_range(
    encoding: &Arc<Encoding>,
    matrix: Matrix,
    rows: &[u32],
) -> Result<Points<f64>> {
    let points = Points::encode_exactly(encoding, matrix, rows)?;
    let sizes = [points.max_norm(), encoding.kernel().on_diagonal(points.max_norm()).abs()];
    ensure!(sizes.iter().all(|size| size.sqrt() < f64::LARGEST), "{TOO_LARGE}");
    Ok(points)
}

/// The kernel's value for each of `rows` and each of `others`.
pub fn kernel_matrix(
    kernel: Kernel,
    rows: Matrix,
    others: Matrix,
    control: &Control,
) -> Result<Array2<f64>> {
    let (all, width) = (others.all_rows(), others.rows());
    ensure!(rows.columns() == others.columns() && width > 0, "the rows do not fit one another");
    let packed = encode_within_range(&Arc::new(Encoding::fit(kernel, others, &all)), others, &all)?;
    let (panels, streamed) = (Panels::pack(&packed, &all)?, rows.all_rows());
    let mut values = zeros((rows.rows(), width))?;
    let blocks = values.as_slice_mut().unwrap_or_default().par_chunks_mut(BLOCK * width);
    blocks.zip(streamed.par_chunks(BLOCK)).try_for_each(|(out, own)| {
        let points = Points::encode(packed.encoding(), rows, own)?;
        let block = panels.par_block(&points, &points.all_rows(), control)?;
        for (out, row) in out.chunks_mut(width).zip(block.chunks(panels.padded_len())) {
            out.copy_from_slice(&row[..width]);
        }
        ensure!(out.iter().fold(true, |all, value| all & value.is_finite()), "{TOO_LARGE}");
        Ok(())
    })?;
    Ok(values)
}
