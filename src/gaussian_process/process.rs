//! A fitted Gaussian process, ready to score rows.

use std::sync::Arc;

use ndarray::{Array2, ArrayView2, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::WarpedRows;
use crate::blend::{Embedding, KernelSums, Order, softmax};
use crate::error::ensure;
use crate::local::Router;
use crate::memory::zeros;
use crate::simd::Isa;
use crate::{Control, Result};

/// The rows of one task.
const SCORED_ROWS: usize = 128;

/// Σⱼ βⱼ exp(−|x − kⱼ|) of one column. It is Markov, so the knots on either side of x tell all.
#[derive(Debug)]
pub struct Effect {
    /// Of the encoded rows.
    pub column: usize,
    /// What divides its values.
    pub length: f64,
    /// Ascending.
    pub knots: Vec<f64>,
    /// For each output, at each knot, the sum of the terms of the knots up to it.
    pub earlier: Array2<f64>,
    /// Likewise of those from it on.
    pub later: Array2<f64>,
}

impl Effect {
    fn add(&self, value: f32, sums: &mut [f64]) {
        let position = f64::from(value) / self.length;
        let after = self.knots.partition_point(|&knot| knot <= position);
        for (knot, heights) in [(after.wrapping_sub(1), &self.earlier), (after, &self.later)] {
            if let Some(at) = self.knots.get(knot) {
                let factor = (-(position - at).abs()).exp();
                sums.iter_mut()
                    .zip(heights.column(knot))
                    .for_each(|(sum, height)| *sum += factor * height);
            }
        }
    }
}

/// The sum of a kernel expansion, intercepts and effects.
#[derive(Debug)]
pub struct Process {
    isa: Isa,
    mismatches: Vec<f32>,
    embedding: Arc<Embedding>,
    sums: KernelSums,
    intercepts: Vec<f64>,
    effects: Vec<Effect>,
    has_classes: bool,
}

impl Process {
    /// `coefficients` has a row for each of `intercepts`, and a column for each of `vectors`.
    pub fn new(
        (embedding, vectors): (Arc<Embedding>, WarpedRows),
        (coefficients, intercepts): (ArrayView2<f32>, Vec<f64>),
        effects: Vec<Effect>,
        has_classes: bool,
    ) -> Result<Self> {
        let outputs = intercepts.len();
        let has_shape = |each: &Effect| {
            [each.earlier.dim(), each.later.dim()] == [(outputs, each.knots.len()); 2]
        };
        let fits =
            coefficients.dim() == (outputs, vectors.len()) && vectors.columns == embedding.width();
        ensure!(
            fits && outputs > 0 && effects.iter().all(has_shape),
            "the process's parts do not fit"
        );
        let sums = KernelSums::new(vectors.isa, vectors.values, vectors.columns, coefficients)?;
        let (isa, mismatches) = (vectors.isa, vectors.mismatches.to_vec());
        Ok(Self { isa, mismatches, embedding, sums, intercepts, effects, has_classes })
    }

    /// The target's mean, or each class's log odds against the rest.
    pub fn latent(
        &self,
        rows: ArrayView2<f32>,
        order: Order,
        control: &Control,
    ) -> Result<Array2<f64>> {
        ensure!(
            self.effects.iter().all(|each| each.column < rows.ncols()),
            "an effect has no column"
        );
        let task = |(rows, mut out): (ArrayView2<f32>, ArrayViewMut2<f64>)| {
            let warped = self.embedding.apply(rows)?;
            let warped = WarpedRows::new(self.isa, warped.view(), &self.mismatches)?;
            self.sums.evaluate(warped.values, order, warped, |row, output, sum| {
                out[(row, output)] = sum + self.intercepts[output];
            })?;
            for (row, mut out) in rows.outer_iter().zip(out.outer_iter_mut()) {
                let out = out.as_slice_mut().unwrap_or_default();
                self.effects.iter().for_each(|effect| effect.add(row[effect.column], out));
            }
            control.check()
        };
        let mut values = zeros((rows.nrows(), self.intercepts.len()))?;
        let mut tasks = rows
            .axis_chunks_iter(Axis(0), SCORED_ROWS)
            .zip(values.axis_chunks_iter_mut(Axis(0), SCORED_ROWS));
        if Router::is_serial(rows.nrows()) {
            tasks.try_for_each(task)?;
        } else {
            tasks.collect::<Vec<_>>().into_par_iter().try_for_each(task)?;
        }
        Ok(values)
    }

    /// The target's mean, or each class's probability. Of two classes, only the second's.
    pub fn evaluate(
        &self,
        rows: ArrayView2<f32>,
        order: Order,
        control: &Control,
    ) -> Result<Array2<f64>> {
        let mut values = self.latent(rows, order, control)?;
        if self.has_classes {
            for row in values.as_slice_mut().unwrap_or_default().chunks_mut(self.intercepts.len()) {
                for odds in &mut *row {
                    *odds = odds.min(0.0) - (-odds.abs()).exp().ln_1p();
                }
                match row {
                    [second] => *second = second.exp(),
                    logs => _ = softmax(logs),
                }
            }
        }
        Ok(values)
    }
}
