//! The gradient of the marginal likelihood of small blocks of rows, to learn the kernel by.
//!
//! With P and β as in [`crate::linalg::kriging`], the negated logarithm L has ∂L/∂(K + N) = ½ (P − ββᵀ).
//! For classes, expectation propagation first replaces each label with a target and a noise, and
//! the same formula then holds. See Rasmussen and Williams, "Gaussian Processes for Machine
//! Learning", 2006, sections 3.6 and 5.5.

use fearless_simd::prelude::*;
use ndarray::{Array1, Array2, Axis};

use super::WarpedRows;
use super::sites::{Belief, Site};
use crate::error::ensure;
use crate::linalg::kriging::Kriging;
use crate::linalg::square::Square;
use crate::pairwise::strip::{Strip, VECTORS, load_strip, store_strip};
use crate::simd::{lanes, splat, unroll, vectorize};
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

/// Of L.
#[derive(Debug)]
pub struct LikelihoodGradient {
    /// By the first term's numbers, with a row for each column. For a column of categories, that
    /// row's sum is the gradient by its mismatch.
    pub columns: Array2<f32>,
    /// By the logarithm of each term's amplitude.
    pub log_amplitudes: Vec<f64>,
    /// By the logarithm of the noise, and 0 for labels.
    pub log_noise: f64,
}

/// Of one neighbourhood of rows. None if their targets are equal.
pub fn likelihood_gradient(
    terms: &[Term],
    seen: Observations,
    control: &Control,
) -> Result<Option<LikelihoodGradient>> {
    let size = seen.targets.len();
    let fits = !terms.is_empty() && terms.iter().all(|term| term.rows.len() == size);
    ensure!(fits && seen.weights.len() == size, "the terms do not fit the rows");
    if seen.targets.iter().all(|&target| target == seen.targets[0]) {
        return Ok(None);
    }
    let (rows, amplitude) = (terms[0].rows, terms.iter().map(|term| term.amplitude).sum::<f32>());
    let kernel = |term: &Term| Ok((term.amplitude / amplitude, kernel_matrix(term.rows)?));
    let kernels = terms.iter().map(kernel).collect::<Result<_>>()?;
    let mut block = Block { kernels, kriging: Kriging::with_room(rows.isa, size)?, amplitude };
    let sites = if let Some(noise) = seen.noise {
        let of_value = |(&target, weight)| Site { target, noise: noise / weight };
        seen.targets.iter().zip(seen.weights).map(of_value).collect()
    } else {
        block.sites_of_labels(seen, control)?
    };
    let betas = block.solve(&sites, control)?.to_vec();
    let mut slopes = block.kriging.precision(control)?;
    slopes.subtract_outer(&betas, &betas);

    let by_noise: f32 = slopes.diagonal().zip(&sites).map(|(slope, site)| slope * site.noise).sum();
    let by_amplitude = |(share, kernel): &mut (f32, Square)| {
        f64::from(*share * kernel.multiply_entries(&slopes).iter().sum::<f32>() / 2.0)
    };
    let log_amplitudes = block.kernels.iter_mut().map(by_amplitude).collect();
    let (share, slopes) = &block.kernels[0];
    let (mut columns, mut sums) = (Array2::zeros((rows.columns, size)), vec![0.0; slopes.width]);
    for (some, slopes) in slopes.panels() {
        let panel = rows.panel(some.start)?;
        for (column, (strip, mut out)) in
            panel.chunks(sums.len()).zip(columns.outer_iter_mut()).enumerate()
        {
            vectorize!(rows.isa, simd => {
                store_strip(simd, by_column(simd, rows, column, load_strip(simd, strip), slopes), &mut sums);
            });
            let out = &mut out.as_slice_mut().unwrap_or_default()[some.clone()];
            out.iter_mut().zip(&sums).for_each(|(out, sum)| *out = share * sum);
        }
    }
    let log_noise = seen.noise.map_or(0.0, |_| f64::from(by_noise / amplitude) / 2.0);
    Ok(Some(LikelihoodGradient { columns, log_amplitudes, log_noise }))
}

fn kernel_matrix(rows: WarpedRows) -> Result<Square> {
    let mut matrix = Square::zeros(rows.isa, rows.len())?;
    for (columns, values) in matrix.panels_mut() {
        rows.values(&rows.panel(columns.start)?, values);
    }
    Ok(matrix)
}

/// One block's kernel matrices, and the factor of their sum.
struct Block {
    /// Each term's share of `amplitude`, and its matrix.
    kernels: Vec<(f32, Square)>,
    kriging: Kriging,
    amplitude: f32,
}

impl Block {
    /// β for the `sites`, in units that make the amplitude 1.
    fn solve(&mut self, sites: &[Site], control: &Control) -> Result<Array1<f32>> {
        let Self { kernels, kriging, amplitude } = self;
        let noise = sites.iter().map(|site| site.noise / *amplitude);
        kriging.factor(noise, control, |columns, panel| {
            vectorize!(kernels[0].1.isa, _simd => {
                let panel = &mut panel[..columns.end * kernels[0].1.width];
                panel.fill(0.0);
                for (share, kernel) in &*kernels {
                    let values = kernel.panel(columns.start);
                    panel.iter_mut().zip(values).for_each(|(sum, value)| *sum += share * value);
                }
            });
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
    let strips = slopes.chunks_exact(VECTORS * lanes::<f32, S>(simd));
    let pairs = rows.values[column..].iter().step_by(rows.columns).zip(strips);
    if column >= rows.numbers() {
        for (&value, strip) in pairs {
            let (value, strip) = (splat(simd, value), load_strip(simd, strip));
            unroll!(v in 0..VECTORS => {
                below[v] = packed[v].simd_eq(value).select(below[v], below[v] + strip[v]);
            });
        }
        unroll!(v in 0..VECTORS => { below[v] *= splat(simd, -0.5_f32); });
        return below;
    }
    for (&value, strip) in pairs {
        let (value, strip) = (splat(simd, value), load_strip(simd, strip));
        unroll!(v in 0..VECTORS => {
            above[v] = packed[v].simd_gt(value).select(above[v] + strip[v], above[v]);
            below[v] = packed[v].simd_lt(value).select(below[v] + strip[v], below[v]);
        });
    }
    unroll!(v in 0..VECTORS => { below[v] -= above[v]; });
    below
}
