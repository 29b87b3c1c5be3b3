//! Choosing the [`Grid`] on which wide rows become integers.

use rayon::prelude::*;

use super::{Encoding, Layout, SPARSE_STEP_COST};
use crate::matrix::{Matrix, spread_sample};
use crate::pairwise::Kernel;
use crate::pairwise::grid::{EXTRAS, Grid, MAX_COLUMNS};
use crate::pairwise::kernel::Measure;
use crate::pairwise::points::encoder;
use crate::simd::{Real, sum_over, vectorize};

/// The steps that turn integer products into a distance, and the share of the floats' cost that
/// integers must stay under.
const INTEGER_OVERHEAD: f64 = 8.0;
const INTEGER_SHARE: f64 = 0.7;
/// Enough rows to find a grid.
const GRID_SAMPLE: usize = 64;

impl Encoding {
    /// Packs integers, if that is faster and the `rows` lie on a grid, as pixels and counts do.
    #[must_use]
    pub fn packing_integers(self, matrix: Matrix, rows: &[u32]) -> Self {
        let packed = self.dense_sample(matrix, rows).and_then(|sample| self.on_exact_grid(&sample));
        packed
            .filter(|packed| packed.cost() < INTEGER_SHARE * self.cost())
            .filter(|packed| rows.par_chunks(256).all(|rows| packed.accepts(matrix, rows)))
            .unwrap_or(self)
    }

    /// The encoding of any rows as integers, if those are faster. Kernel values are then those of
    /// slightly moved rows, and distances are bounds, which [`Self::distance_error`] allows for.
    pub fn rounding_to_integers(&self, matrix: Matrix, rows: &[u32]) -> Option<Self> {
        let sample = self.dense_sample(matrix, rows)?;
        let reach = |row: &[f64]| {
            row.iter()
                .zip(&self.shift)
                .map(|(value, shift)| (value - shift).abs())
                .fold(0.0, f64::max)
        };
        let reaches: Vec<f64> =
            sample.chunks(self.width).map(reach).filter(|&reach| reach > 0.0).collect();
        // Longer rows take longer steps of their own.
        let finest = Grid::finest(reaches.iter().copied().reduce(f64::min)?, self.isa);
        let typical = Grid::spanning(reaches.iter().sum::<f64>() / reaches.len() as f64).step;
        // A coarse grid would suit the rows, but not the queries that lie off it.
        let exact = self
            .on_exact_grid(&sample)
            .filter(|own| own.grid.is_some_and(|grid| grid.step <= 2.0 * typical));
        let mut rounded = exact.unwrap_or_else(|| Self {
            layout: Layout::Integers,
            common: Vec::new(),
            grid: Some(finest),
            ..self.clone()
        });
        let grid = rounded.grid.as_mut()?;
        if self.kernel == Kernel::Distance {
            let residual = typical * self.scale * (self.width as f64 / 12.0).sqrt();
            *grid = grid.bounding(residual / self.mean_norm.sqrt());
        }
        let is_sound = grid.step * self.scale > f32::LARGEST.recip() && grid.slack < 1.0;
        (is_sound && rounded.cost() < INTEGER_SHARE * self.cost()).then_some(rounded)
    }

    /// Whether rows become integers of only 8 bits.
    pub fn has_bytes(&self) -> bool {
        self.grid.is_some_and(Grid::has_bytes)
    }

    /// How far rounding moves each of the `rows`.
    pub fn residuals(&self, matrix: Matrix, rows: &[u32]) -> Vec<f32> {
        let Some(grid) = self.grid else { return vec![0.0; rows.len()] };
        let buffers = || {
            (
                vec![0.0; self.width],
                vec![0.0; self.padded_width()],
                vec![0.0_f32; self.words() + EXTRAS],
            )
        };
        let residuals =
            rows.par_iter().with_min_len(256).map_init(buffers, |(raw, scaled, out), &row| {
                vectorize!(self.isa, _simd => {
                    self.shift_and_pad(matrix.row(row).dense(raw), scaled);
                    let step = grid.encode(self.isa, self.scale, scaled, out);
                    step * sum_over(scaled, |residual| residual * residual).sqrt() as f32
                })
            });
        residuals.collect()
    }

    /// Writes a row's `values` as [`Grid::encode`] takes them.
    #[inline(always)]
    pub(in crate::pairwise) fn shift_and_pad(&self, values: &[f64], out: &mut [f32]) {
        let encode = encoder(self);
        for ((out, value), shift) in out.iter_mut().zip(values).zip(&self.shift) {
            *out = encode(value - shift);
        }
        out[values.len()..].fill(0.0);
    }

    /// The levels that a row's words hold.
    pub(in crate::pairwise) fn padded_width(&self) -> usize {
        self.words() * Grid::levels_per_word(self.isa).unwrap_or(1)
    }

    /// A sample of the `rows`, one after another, unless integers could not be faster.
    fn dense_sample(&self, matrix: Matrix, rows: &[u32]) -> Option<Vec<f64>> {
        let suits = matches!(self.layout, Layout::Products | Layout::Sparse)
            && self.kernel.measure() == Measure::Squared
            && !self.has_tail
            && self.width <= MAX_COLUMNS
            && Grid::levels_per_word(self.isa).is_some_and(|levels| {
                self.cost() / levels as f64 + INTEGER_OVERHEAD < INTEGER_SHARE * self.cost()
            });
        suits.then(|| {
            let sample = spread_sample(rows, GRID_SAMPLE);
            let mut values = vec![0.0; sample.len() * self.width];
            for (&row, out) in sample.iter().zip(values.chunks_mut(self.width)) {
                matrix.row(row).write(out);
            }
            values
        })
    }

    fn on_exact_grid(&self, sample: &[f64]) -> Option<Self> {
        let mut shifts = self.shift.clone();
        let centre = *shifts.select_nth_unstable_by(self.width / 2, f64::total_cmp).1;
        let (grid, shift) = Grid::through(sample, centre)?;
        let rows = (sample.len() / self.width) as f64;
        let words = sample
            .chunks(self.width)
            .flat_map(|row| row.chunks(self.padded_width() / self.words()));
        let used = words.filter(|word| word.iter().any(|value| !grid.is_lowest(value - shift)));
        let mean_words = used.count() as f64 / rows;
        let squares: f64 = sample.iter().map(|value| ((value - shift) * self.scale).powi(2)).sum();
        let mean_norm = squares / rows;
        // One shift for all columns must not leave rows so long that their products cancel.
        let is_sound =
            mean_norm <= 3.0 * self.mean_norm && grid.step * self.scale > f32::LARGEST.recip();
        is_sound.then(|| Self {
            layout: Layout::Integers,
            common: Vec::new(),
            shift: vec![shift; self.width],
            grid: Some(grid),
            mean_norm,
            mean_words,
            ..self.clone()
        })
    }

    /// The words of a row's levels.
    pub(in crate::pairwise) fn words(&self) -> usize {
        self.width.div_ceil(Grid::levels_per_word(self.isa).unwrap_or(1))
    }

    /// Whether most words are zero, as the background of images is, so that streamed rows skip them.
    #[inline(always)]
    pub(in crate::pairwise) fn skips_words(&self) -> bool {
        self.layout == Layout::Integers && SPARSE_STEP_COST * self.mean_words < self.words() as f64
    }

    pub(super) fn integer_cost(&self) -> f64 {
        (self.words() as f64).min(SPARSE_STEP_COST * self.mean_words) + INTEGER_OVERHEAD
    }
}
