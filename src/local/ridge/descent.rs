//! Learning a linear map and a ridge, by Adam on the leave-one-out error of neighbourhoods.
//!
//! The parameters are one vector: the logarithm of the ridge, a term in the logarithm of every
//! column's scale, one for each column, and then any matrix that mixes the columns before that.

use ndarray::{Array1, Array2, ArrayView2, ArrayView3, Axis, aview1};
use rayon::prelude::*;

use super::{Neighbourhood, Problem, leave_one_out_gradient};
use crate::adam::Descent;
use crate::error::ensure;
use crate::simd::Isa;
use crate::{Control, Result};

/// The steps over which the typical loss is averaged.
const LOSS_MEMORY: usize = 10;
/// Adam's ε, over the typical loss.
const DAMPING: f64 = 1e-5;

/// What holds the parameters back.
#[derive(Clone, Copy, Debug)]
pub struct MetricPriors {
    /// The least and the largest ridge.
    pub ridges: (f64, f64),
    /// Of normal priors: on the scales' logarithms about their mean, and on the mixing about the
    /// identity. Both are over the number of training rows.
    pub precisions: (f64, f64),
}

/// The rows that a metric is learned on.
#[derive(Clone, Copy, Debug)]
pub struct MetricDescent<'a> {
    /// Before the map. Its noise is that at a ridge of 1: one over each row's weight.
    pub pool: Problem<'a>,
    /// Rows with the same number are left out together.
    pub clusters: &'a [u32],
    /// What holds the parameters back.
    pub priors: MetricPriors,
}

/// The parameters, as a step uses them.
struct Map {
    ridge: f64,
    scales: Array1<f32>,
    /// The mixing and then the scales, with a row for each mapped column.
    matrix: Option<Array2<f32>>,
}

impl MetricDescent<'_> {
    /// Takes a step for each of `batches`, which has a row of indices for each neighbourhood.
    ///
    /// Returns the typical loss, which the next call takes as `loss`.
    pub fn run(
        &self,
        isa: Isa,
        (descent, values, mut loss): (&mut Descent, &mut [f64], f64),
        batches: ArrayView3<u32>,
        control: &Control,
    ) -> Result<f64> {
        self.pool.check(batches.iter())?;
        let (count, columns) = self.pool.rows.dim();
        let fits = [2 + columns, 2 + columns + columns * columns].contains(&values.len());
        ensure!(fits && self.clusters.len() == count, "the parameters do not fit the rows");
        for batch in batches.outer_iter() {
            if descent.is_over() {
                break;
            }
            let (found, mut gradient) = self.gradient(isa, values, batch, control)?;
            loss += (found - loss) / LOSS_MEMORY.min(descent.steps_taken() + 1) as f64;
            // The likelihood of n errors is −n/2 · log(loss), which sets the priors' weight.
            self.add_priors(values, 2.0 * loss, &mut gradient);
            descent.step(values, &gradient, DAMPING * loss + 1e-30)?;
            values[0] = values[0].clamp(self.priors.ridges.0.ln(), self.priors.ridges.1.ln());
        }
        Ok(loss)
    }

    /// The loss of a `batch`, and its gradient by the `values`.
    pub fn gradient(
        &self,
        isa: Isa,
        values: &[f64],
        batch: ArrayView2<u32>,
        control: &Control,
    ) -> Result<(f64, Vec<f64>)> {
        let columns = self.pool.rows.ncols();
        let (log_scales, mixing) = values[2..].split_at(columns);
        let scales: Array1<f32> =
            log_scales.iter().map(|log| (log + values[1]).exp() as f32).collect();
        let entry = |(row, column)| scales[row] * mixing[row * columns + column] as f32;
        let matrix = (!mixing.is_empty()).then(|| Array2::from_shape_fn((columns, columns), entry));
        let map = Map { ridge: values[0].exp(), scales, matrix };
        let blocks: Vec<_> = batch.outer_iter().map(|rows| rows.to_vec()).collect();
        let found = blocks.par_iter().map(|chosen| self.of_block(isa, &map, chosen, control));
        let (mut loss, mut gradient) = (0.0, vec![0.0; values.len()]);
        for (part, slopes) in found.collect::<Result<Vec<_>>>()? {
            loss += part;
            gradient.iter_mut().zip(slopes).for_each(|(sum, slope)| *sum += f64::from(slope));
        }
        Ok((loss, gradient))
    }

    fn of_block(
        &self,
        isa: Isa,
        map: &Map,
        chosen: &[u32],
        control: &Control,
    ) -> Result<(f64, Vec<f32>)> {
        let Self { pool, priors, .. } = self;
        let indices: Vec<usize> = chosen.iter().map(|&row| row as usize).collect();
        let mut rows = Array2::zeros((chosen.len(), pool.rows.ncols()));
        rows.outer_iter_mut()
            .zip(&indices)
            .for_each(|(mut out, &row)| out.assign(&pool.rows.row(row)));
        let mapped =
            map.matrix.as_ref().map_or_else(|| &rows * &map.scales, |matrix| rows.dot(&matrix.t()));
        let least = priors.ridges.0;
        let noise_of = |&row: &usize| {
            (map.ridge * f64::from(pool.noise[row])).clamp(least, least.powi(-2)) as f32
        };
        let mapped = mapped.as_standard_layout();
        let neighbourhood = Neighbourhood {
            rows: mapped.view(),
            targets: &pool.targets(chosen).1,
            noise: &indices.iter().map(noise_of).collect::<Vec<_>>(),
            weights: &indices.iter().map(|&row| pool.noise[row].recip()).collect::<Vec<_>>(),
            clusters: &indices.iter().map(|&row| self.clusters[row]).collect::<Vec<_>>(),
        };
        let Some(found) = leave_one_out_gradient(isa, pool.kernel, neighbourhood, control)? else {
            return Ok((0.0, Vec::new()));
        };
        let by_scales = found.columns.outer_iter().zip(mapped.columns()).map(|(a, b)| a.dot(&b));
        let mut gradient: Vec<f32> =
            [found.log_noise as f32, 0.0].into_iter().chain(by_scales).collect();
        gradient[1] = aview1(&gradient[2..]).sum();
        if map.matrix.is_some() {
            gradient.extend(found.columns.dot(&rows) * map.scales.view().insert_axis(Axis(1)));
        }
        Ok((found.loss, gradient))
    }

    fn add_priors(&self, values: &[f64], weight: f64, gradient: &mut [f64]) {
        let (columns, (of_scales, of_mixing)) = (self.pool.rows.ncols(), self.priors.precisions);
        let mean = values[2..2 + columns].iter().sum::<f64>() / columns as f64;
        for (at, (slope, value)) in gradient[2..].iter_mut().zip(&values[2..]).enumerate() {
            *slope += weight
                * match at.checked_sub(columns) {
                    None => of_scales * (value - mean),
                    Some(entry) => of_mixing * (value - f64::from(entry % (columns + 1) == 0)),
                };
        }
    }
}
