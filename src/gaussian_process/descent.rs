//! Learning the warps and the variances, by Adam on the marginal likelihood of neighbourhoods.
//!
//! The parameters are one vector of logarithms: the amplitudes, the noise, and then the terms whose
//! sums are the factors on the parts' widths. A part is a bin of a number, or a category's mismatch.

use ndarray::{Array2, ArrayView2, ArrayView3};
use rayon::prelude::*;

use super::{Observations, Term, WarpedRows, likelihood_gradient};
use crate::adam::Descent;
use crate::error::ensure;
use crate::simd::Isa;
use crate::{Control, Result};

/// Adam's ε.
const DAMPING: f64 = 1e-8;

/// Training rows by where in the bins they lie, and the parts that the warps are made of.
#[derive(Debug)]
pub struct Pool {
    /// For each row and number, its bin.
    pub bins: Array2<u32>,
    /// For each row: how far along its bin each number is, then its codes, then its position in
    /// each effect.
    pub places: Array2<f32>,
    /// Each divides its row's noise.
    pub weights: Vec<f32>,
    /// The effects, each of which has an amplitude after the kernel's.
    pub effects: usize,
    /// Whether the targets are labels.
    pub has_classes: bool,
    /// Each part's width while its terms are 0. The mismatches are last.
    pub widths: Vec<f64>,
    /// Each part's feature. Those of one feature are adjacent.
    pub features: Vec<u32>,
    /// For each part, the parameters that are its terms.
    pub terms: Array2<u32>,
}

/// Normal priors on the parameters, and their limits.
#[derive(Clone, Copy, Debug)]
pub struct Priors<'a> {
    /// For each parameter.
    pub means: &'a [f64],
    /// For each parameter, over the rows that a neighbourhood's row stands for.
    pub precisions: &'a [f64],
    /// Of the kernel and of each effect.
    pub max_amplitude: f64,
    /// Over the largest amplitude.
    pub min_noise: f64,
}

/// The parameters, as a step uses them.
struct Warps {
    amplitudes: Vec<f32>,
    noise: Option<f32>,
    /// Of each part: where it begins, and its width.
    lows: Vec<f32>,
    widths: Vec<f32>,
}

impl Pool {
    /// Takes a step for each of `batches`, which has a row of indices for each neighbourhood.
    pub fn descend(
        &self,
        isa: Isa,
        (descent, values): (&mut Descent, &mut [f64]),
        (batches, targets): (ArrayView3<u32>, ArrayView3<f32>),
        priors: Priors,
        control: &Control,
    ) -> Result<()> {
        let fits = [priors.means.len(), priors.precisions.len()] == [values.len(); 2];
        ensure!(fits && batches.dim() == targets.dim(), "the descent's parts do not fit");
        for (batch, targets) in batches.outer_iter().zip(targets.outer_iter()) {
            if descent.is_over() {
                break;
            }
            let mut gradient = self.gradient(isa, values, batch, targets, control)?;
            for (at, slope) in gradient.iter_mut().enumerate() {
                *slope += priors.precisions[at] * (values[at] - priors.means[at]);
            }
            descent.step(values, &gradient, DAMPING)?;
            let (amplitudes, rest) = values.split_at_mut(1 + self.effects);
            for log in &mut *amplitudes {
                *log = log.min(priors.max_amplitude.ln());
            }
            let largest = amplitudes.iter().copied().fold(f64::MIN, f64::max);
            rest[0] = rest[0].max(largest + priors.min_noise.ln());
        }
        Ok(())
    }

    /// The gradient of a `batch`'s negated log likelihood, by the `values`.
    pub fn gradient(
        &self,
        isa: Isa,
        values: &[f64],
        batch: ArrayView2<u32>,
        targets: ArrayView2<f32>,
        control: &Control,
    ) -> Result<Vec<f64>> {
        let warps = self.warps(values, batch.iter())?;
        let blocks: Vec<_> = batch.outer_iter().zip(targets.outer_iter()).collect();
        let found = blocks.par_iter().map(|(chosen, targets)| {
            self.of_block(isa, &warps, &chosen.to_vec(), &targets.to_vec(), control)
        });
        let (mut gradient, mut by_widths) = (vec![0.0; values.len()], vec![0.0; self.widths.len()]);
        for (of_variances, of_widths) in found.collect::<Result<Vec<_>>>()? {
            gradient.iter_mut().zip(of_variances).for_each(|(sum, slope)| *sum += slope);
            by_widths.iter_mut().zip(of_widths).for_each(|(sum, slope)| *sum += slope);
        }
        for ((terms, slope), &width) in self.terms.outer_iter().zip(by_widths).zip(&warps.widths) {
            terms.iter().for_each(|&term| gradient[term as usize] += slope * f64::from(width));
        }
        Ok(gradient)
    }

    /// For each of `centres`, the `count` nearest of the rows `among`, as indices into `among`.
    pub fn nearest(
        &self,
        isa: Isa,
        values: &[f64],
        (centres, among): (&[u32], &[u32]),
        count: usize,
        control: &Control,
    ) -> Result<Array2<u32>> {
        let warps = self.warps(values, centres.iter().chain(among))?;
        let (centres, rows) = (self.warped(&warps, centres), self.warped(&warps, among));
        let view = |rows| WarpedRows::new(isa, rows, self.mismatches(&warps));
        super::nearest(view(centres.view())?, view(rows.view())?, count, control)
    }

    /// Fails unless the pool's arrays fit one another.
    pub fn check(&self) -> Result<()> {
        let ((rows, numbers), parts) = (self.bins.dim(), self.widths.len());
        let mut fits = [self.places.nrows(), self.weights.len()] == [rows; 2];
        fits &= [self.features.len(), self.terms.nrows()] == [parts; 2];
        fits &= (numbers + self.effects..=parts + numbers + self.effects)
            .contains(&self.places.ncols());
        fits &= self.bins.is_standard_layout() && self.places.is_standard_layout();
        ensure!(fits && self.bins.iter().all(|&bin| (bin as usize) < parts), "the pool is damaged");
        Ok(())
    }

    /// Fails unless the `values`, and the rows that are to be `used`, fit the pool.
    fn warps<'a>(&self, values: &[f64], mut used: impl Iterator<Item = &'a u32>) -> Result<Warps> {
        let fits = self.terms.iter().all(|&term| (term as usize) < values.len());
        let fits = fits
            && values.len() > 1 + self.effects
            && used.all(|&row| (row as usize) < self.weights.len());
        ensure!(fits, "the parameters or the rows do not fit the pool");
        let (mut lows, mut widths, mut low) = (Vec::new(), Vec::new(), 0.0);
        for (part, terms) in self.terms.outer_iter().enumerate() {
            let width = self.widths[part]
                * terms.iter().map(|&term| values[term as usize]).sum::<f64>().exp();
            low = if self.begins_feature(part) { 0.0 } else { low };
            lows.push(low as f32);
            widths.push(width as f32);
            low += width;
        }
        let amplitudes = values[..=self.effects].iter().map(|log| log.exp() as f32).collect();
        let noise = (!self.has_classes).then(|| values[1 + self.effects].exp() as f32);
        Ok(Warps { amplitudes, noise, lows, widths })
    }

    fn begins_feature(&self, part: usize) -> bool {
        part == 0 || self.features[part] != self.features[part - 1]
    }

    /// The kernel's columns: the numbers and the codes.
    fn columns(&self) -> usize {
        self.places.ncols() - self.effects
    }

    fn mismatches<'a>(&self, warps: &'a Warps) -> &'a [f32] {
        &warps.widths[warps.widths.len() - (self.columns() - self.bins.ncols())..]
    }

    /// A row's bins, and its coordinates from `places`.
    fn row(&self, row: u32) -> (&[u32], &[f32]) {
        let (bins, places) = (self.bins.row(row as usize), self.places.row(row as usize));
        (bins.to_slice().unwrap_or_default(), places.to_slice().unwrap_or_default())
    }

    fn warped(&self, warps: &Warps, chosen: &[u32]) -> Array2<f32> {
        let mut warped = Array2::zeros((chosen.len(), self.columns()));
        for (mut out, &row) in warped.outer_iter_mut().zip(chosen) {
            let ((bins, places), out) = (self.row(row), out.as_slice_mut().unwrap_or_default());
            out.copy_from_slice(&places[..out.len()]);
            for (out, &bin) in out.iter_mut().zip(bins) {
                *out = warps.lows[bin as usize] + *out * warps.widths[bin as usize];
            }
        }
        warped
    }

    /// The gradient by the logarithms of the amplitudes and the noise, and by the widths.
    fn of_block(
        &self,
        isa: Isa,
        warps: &Warps,
        chosen: &[u32],
        targets: &[f32],
        control: &Control,
    ) -> Result<(Vec<f64>, Vec<f64>)> {
        let line = |column| {
            Array2::from_shape_fn((chosen.len(), 1), |(at, _)| self.row(chosen[at]).1[column])
        };
        let lines: Vec<Array2<f32>> = (self.columns()..self.places.ncols()).map(line).collect();
        let warped = self.warped(warps, chosen);
        let mut views = vec![WarpedRows::new(isa, warped.view(), self.mismatches(warps))];
        views.extend(lines.iter().map(|line| WarpedRows::new(isa, line.view(), &[])));
        let terms = views
            .into_iter()
            .zip(&warps.amplitudes)
            .map(|(rows, &amplitude)| Ok(Term { rows: rows?, amplitude }));
        let weights: Vec<f32> = chosen.iter().map(|&row| self.weights[row as usize]).collect();
        let seen = Observations { targets, weights: &weights, noise: warps.noise };
        let Some(mut found) =
            likelihood_gradient(&terms.collect::<Result<Vec<_>>>()?, seen, control)?
        else {
            return Ok((Vec::new(), Vec::new()));
        };
        found.log_amplitudes.push(found.log_noise);
        Ok((found.log_amplitudes, self.by_widths(chosen, &found.columns)))
    }

    /// A wider bin moves the rows of all later bins. A number's gradients sum to 0 over its rows,
    /// so that is the same as moving those up to it the other way.
    fn by_widths(&self, chosen: &[u32], by_columns: &Array2<f32>) -> Vec<f64> {
        let (parts, numbers) = (self.widths.len(), self.bins.ncols());
        let (mut by_widths, mut by_bins) = (vec![0.0; parts], vec![0.0; parts]);
        for (&row, slopes) in chosen.iter().zip(by_columns.columns()) {
            let (bins, places) = self.row(row);
            for ((&bin, &place), &slope) in bins.iter().zip(places).zip(slopes) {
                by_bins[bin as usize] += f64::from(slope);
                by_widths[bin as usize] += f64::from(slope * place);
            }
        }
        let mut so_far = 0.0;
        for (part, (out, slope)) in by_widths.iter_mut().zip(by_bins).enumerate() {
            so_far = if self.begins_feature(part) { slope } else { so_far + slope };
            *out -= so_far;
        }
        for (out, slopes) in
            by_widths.iter_mut().rev().zip(by_columns.outer_iter().skip(numbers).rev())
        {
            *out = f64::from(slopes.sum());
        }
        by_widths
    }
}
