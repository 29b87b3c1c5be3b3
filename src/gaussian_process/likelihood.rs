//! The gradient of the marginal likelihood of small blocks of rows, to learn the kernel by.
//!
//! With P and β as in [`crate::linalg::kriging`], the negated logarithm L has ∂L/∂(K + N) = ½ (P − ββᵀ).
//! For classes, expectation propagation first replaces each label with a target and a noise, and
//! the same formula then holds. See Rasmussen and Williams, "Gaussian Processes for Machine
//! Learning", 2006, sections 3.6 and 5.5.

use fearless_simd::prelude::*;
use ndarray::{Array1, Array2, ArrayViewMut2, Axis};
use rayon::prelude::*;

use super::WarpedRows;
use super::sites::{Belief, Site};
use crate::error::ensure;
use crate::linalg::kriging::Kriging;
use crate::pairwise::strip::{Strip, VECTORS, load_strip, store_strip};
use crate::simd::{Aligned, lanes, splat, unroll, vectorize};
use crate::{Control, Result};

/// How often all labels' stand-ins are updated together.
const SWEEPS: usize = 2;
/// The variance of a row's log odds before the first sweep.
const FIRST_VARIANCE: f32 = 4.0;

/// What was seen of each row.
#[derive(Clone, Copy, Debug)]
pub struct Observations<'a> {
    /// Values, or labels of 0 and 1.
    pub targets: &'a [f32],
    /// Each divides its row's noise.
    pub weights: &'a [f32],
    /// The variance of a value's noise. None for labels, whose loss is logistic.
    pub noise: Option<f32>,
}

/// One of the kernels whose sum is the covariance.
#[derive(Clone, Copy, Debug)]
pub struct Term<'a> {
    /// The same rows in each term, as its kernel sees them.
    pub rows: WarpedRows<'a>,
    /// The factor on the kernel.
    pub amplitude: f32,
}

/// Of L, summed over the blocks.
#[derive(Debug)]
pub struct LikelihoodGradient {
    /// By each number of each row of the first term. In a column of categories, its sum is that by
    /// the mismatch.
    pub rows: Array2<f32>,
    /// By the logarithm of each term's amplitude.
    pub log_amplitudes: Vec<f64>,
    /// By the logarithm of the noise, and 0 for labels.
    pub log_noise: f64,
}

/// The rows are blocks of `size`, one after another, which count as independent.
pub fn likelihood_gradient(
    terms: &[Term],
    seen: Observations,
    size: usize,
    control: &Control,
) -> Result<LikelihoodGradient> {
    let count = seen.targets.len();
    let fits = !terms.is_empty() && terms.iter().all(|term| term.rows.len() == count);
    ensure!(
        fits && seen.weights.len() == count && size > 1 && count.is_multiple_of(size),
        "the blocks do not fit the rows"
    );
    let mut by_rows = Array2::zeros((count, terms[0].rows.columns));
    let blocks: Vec<_> = by_rows.axis_chunks_iter_mut(Axis(0), size).enumerate().collect();
    let one = |(index, out): (usize, ArrayViewMut2<f32>)| {
        let part = index * size..(index + 1) * size;
        let (targets, weights) = (&seen.targets[part.clone()], &seen.weights[part]);
        let terms: Vec<_> = terms
            .iter()
            .map(|&all| Term { rows: all.rows.part(index * size, size), ..all })
            .collect();
        of_block(&terms, Observations { targets, weights, ..seen }, out, control)
    };
    let (mut log_amplitudes, mut log_noise) = (vec![0.0; terms.len()], 0.0);
    for (by_amplitudes, by_noise) in blocks.into_par_iter().map(one).collect::<Result<Vec<_>>>()? {
        log_amplitudes.iter_mut().zip(by_amplitudes).for_each(|(sum, slope)| *sum += slope);
        log_noise += by_noise;
    }
    Ok(LikelihoodGradient { rows: by_rows, log_amplitudes, log_noise })
}

/// A matrix as panels, each with a strip for every row.
type Panelled = Vec<Aligned<f32>>;

fn kernel_matrix(rows: WarpedRows) -> Result<Panelled> {
    let columns = |first| {
        let mut values = Aligned::filled(0.0, rows.len() * rows.width())?;
        rows.values(&rows.panel(first)?, &mut values);
        Ok(values)
    };
    (0..rows.len()).step_by(rows.width()).map(columns).collect()
}

/// One block's kernel matrices, and the factor of their sum.
struct Block {
    width: usize,
    /// Each term's share of `amplitude`, and its matrix.
    kernels: Vec<(f32, Panelled)>,
    kriging: Kriging,
    amplitude: f32,
}

impl Block {
    /// β for the `sites`, in units that make the amplitude 1.
    fn solve(&mut self, sites: &[Site], control: &Control) -> Result<Array1<f32>> {
        let Self { width, kernels, kriging, amplitude } = self;
        let noise = sites.iter().map(|site| site.noise / *amplitude);
        kriging.factor(noise, control, |columns, panel| {
            let panel = &mut panel[..columns.end * *width];
            panel.fill(0.0);
            for (share, kernel) in &*kernels {
                let values = kernel[columns.start / *width].iter();
                panel.iter_mut().zip(values).for_each(|(sum, value)| *sum += share * value);
            }
        })?;
        let targets: Array1<f32> =
            sites.iter().map(|site| site.target / amplitude.sqrt()).collect();
        Ok(kriging.solve(targets.insert_axis(Axis(0))).0.remove_axis(Axis(0)))
    }

    /// Parallel expectation propagation: each label is judged by what all other rows say of it.
    fn sites_of_labels(&mut self, seen: Observations, control: &Control) -> Result<Vec<Site>> {
        let labels = || seen.targets.iter().zip(seen.weights);
        let positive: f32 = labels().map(|(label, weight)| label * weight).sum();
        let negative: f32 = labels().map(|(label, weight)| (1.0 - label) * weight).sum();
        let belief = Belief {
            mean: (positive / negative).ln(),
            variance: FIRST_VARIANCE.min(self.amplitude),
        };
        let first = |(&label, &weight)| belief.site(label, weight);
        let mut sites: Vec<Site> = labels().map(first).collect();
        for _ in 0..SWEEPS {
            let (betas, diagonal) =
                (self.solve(&sites, control)?, self.kriging.diagonal(0, control)?);
            for (row, (site, (&label, &weight))) in sites.iter_mut().zip(labels()).enumerate() {
                *site =
                    site.left_out(betas[row], diagonal[row], self.amplitude).site(label, weight);
            }
        }
        Ok(sites)
    }
}

/// Writes the gradient by the rows into `out`, and returns that by the amplitudes and the noise.
fn of_block(
    terms: &[Term],
    seen: Observations,
    mut out: ArrayViewMut2<f32>,
    control: &Control,
) -> Result<(Vec<f64>, f64)> {
    let rows = terms[0].rows;
    let (size, width) = (rows.len(), rows.width());
    if seen.targets.iter().all(|&target| target == seen.targets[0]) {
        return Ok((Vec::new(), 0.0));
    }
    let amplitude: f32 = terms.iter().map(|term| term.amplitude).sum();
    let kernel = |term: &Term| Ok((term.amplitude / amplitude, kernel_matrix(term.rows)?));
    let kernels = terms.iter().map(kernel).collect::<Result<_>>()?;
    let mut block =
        Block { width, kernels, kriging: Kriging::with_room(rows.isa, size)?, amplitude };
    let sites = if let Some(noise) = seen.noise {
        let of_value = |(&target, weight)| Site { target, noise: noise / weight };
        seen.targets.iter().zip(seen.weights).map(of_value).collect()
    } else {
        block.sites_of_labels(seen, control)?
    };
    let betas = block.solve(&sites, control)?;
    let mut slopes = block.kriging.precision(control)?;
    slopes.outer_iter_mut().zip(&betas).for_each(|(mut row, beta)| row.scaled_add(-beta, &betas));

    let noise = slopes.diag().into_iter().zip(&sites);
    let by_noise: f32 = noise.map(|(slope, site)| slope * site.noise / amplitude).sum();
    let (slopes, mut by_amplitudes) = (slopes.as_slice().unwrap_or_default(), Vec::new());
    for (share, kernel) in &mut block.kernels {
        let mut total = 0.0;
        for (first, values) in (0..).step_by(width).zip(kernel) {
            let end = size.min(first + width);
            for (strip, row) in values.chunks_mut(width).zip(slopes.chunks(size)) {
                let pairs = strip.iter_mut().zip(&row[first..end]);
                pairs.for_each(|(value, slope)| *value *= *share * slope);
                total += f64::from(ndarray::aview1(&strip[..end - first]).sum());
            }
        }
        by_amplitudes.push(total / 2.0);
    }
    let mut sums = vec![0.0; width];
    for (first, values) in (0..).step_by(width).zip(&block.kernels[0].1) {
        for (column, strip) in rows.panel(first)?.chunks(width).enumerate() {
            vectorize!(rows.isa, simd => {
                store_strip(simd, by_column(simd, rows, column, load_strip(simd, strip), values), &mut sums);
            });
            (first..size).zip(&sums).for_each(|(row, &sum)| out[(row, column)] = sum);
        }
    }
    Ok((by_amplitudes, seen.noise.map_or(0.0, |_| f64::from(by_noise) / 2.0)))
}

/// The gradient by one `column` of a panel, whose values are `packed`. `slopes` is 2 ∂L/∂K ∘ K.
#[inline(always)]
fn by_column<S: Simd>(
    simd: S,
    rows: WarpedRows,
    column: usize,
    packed: Strip<f32, S>,
    slopes: &[f32],
) -> Strip<f32, S> {
    let zeros = [splat(simd, 0.0_f32); VECTORS];
    let (mut above, mut below) = (zeros, zeros);
    for (row, strip) in slopes.chunks_exact(VECTORS * lanes::<f32, S>(simd)).enumerate() {
        let (value, strip) = (splat(simd, rows.row(row)[column]), load_strip(simd, strip));
        unroll!(v in 0..VECTORS => {
            above[v] = packed[v].simd_gt(value).select(above[v] + strip[v], above[v]);
            below[v] = packed[v].simd_lt(value).select(below[v] + strip[v], below[v]);
        });
    }
    let (is_number, half) = (column < rows.numbers(), splat(simd, -0.5_f32));
    unroll!(v in 0..VECTORS => {
        above[v] = if is_number { below[v] - above[v] } else { half * (below[v] + above[v]) };
    });
    above
}
