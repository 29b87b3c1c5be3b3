//! Greedy k-means++ (Arthur and Vassilvitskii, "k-means++: the advantages of careful seeding",
//! SODA 2007).
//!
//! Each step draws a few rows in proportion to their weight times their squared distance from the
//! seeds so far, and keeps the one that lowers the sum of those products most.

use rayon::prelude::*;

use super::KMeans;
use crate::matrix::{PARTIAL_SUMS, Row};
use crate::pairwise::{Panels, Points};
use crate::simd::{Isa, vectorize};
use crate::{Control, Result};

const ROWS_PER_TASK: usize = 2048;

/// One task's rows, and their chances of being drawn.
struct Part<'a> {
    panels: Panels<f32>,
    weights: &'a [f64],
    chances: Vec<f64>,
    total: f64,
    /// For each trial, what the chances and their total would become.
    outcomes: Vec<(Vec<f64>, f64)>,
}

impl KMeans<'_> {
    /// The rows of up to `k` seeds, each the best of `trials`. `uniform` draws from [0, 1).
    ///
    /// There are fewer if every row with weight repeats one of them.
    pub fn seed(
        &self,
        k: usize,
        trials: usize,
        mut uniform: impl FnMut() -> f64,
        control: &Control,
    ) -> Result<Vec<u32>> {
        let places = self.points.all_rows();
        let part = |(places, weights): (&[u32], _)| Part::new(&self.points, places, weights);
        let chunks = places.par_chunks(ROWS_PER_TASK).zip(self.weights.par_chunks(ROWS_PER_TASK));
        let mut parts: Vec<Part> = chunks.map(part).collect::<Result<_>>()?;
        let mut seeds = Vec::new();
        while seeds.len() < k {
            let is_first = seeds.is_empty();
            let attempts = 0..if is_first { 1 } else { trials };
            let drawn: Vec<u32> = attempts.filter_map(|_| draw(&parts, uniform())).collect();
            parts.par_iter_mut().try_for_each(|part| {
                control.check().map(|()| part.try_out(&self.points, &drawn, is_first))
            })?;
            let total =
                |&trial: &usize| parts.iter().map(|part| part.outcomes[trial].1).sum::<f64>();
            let Some(best) = (0..drawn.len()).min_by(|a, b| total(a).total_cmp(&total(b))) else {
                break;
            };
            for part in &mut parts {
                std::mem::swap(&mut part.chances, &mut part.outcomes[best].0);
                part.total = part.outcomes[best].1;
            }
            seeds.push(self.rows[drawn[best] as usize]);
        }
        Ok(seeds)
    }
}

impl<'a> Part<'a> {
    fn new(points: &Points<f32>, places: &[u32], weights: &'a [f64]) -> Result<Self> {
        let (chances, total) = (weights.to_vec(), weights.iter().sum());
        Ok(Self {
            panels: Panels::pack(points, places)?,
            weights,
            chances,
            total,
            outcomes: Vec::new(),
        })
    }

    fn try_out(&mut self, points: &Points<f32>, trials: &[u32], is_first: bool) {
        let stride = self.panels.padded_len();
        let mut values = vec![0.0; trials.len() * stride];
        self.panels.block(points, trials, &mut values);
        self.outcomes.resize_with(trials.len(), || (vec![0.0; self.chances.len()], 0.0));
        vectorize!(Isa::current(), _simd => {
            for ((chances, total), values) in self.outcomes.iter_mut().zip(values.chunks_exact(stride)) {
                for (((new, &old), value), weight) in chances.iter_mut().zip(&self.chances).zip(values).zip(self.weights) {
                    let own = weight * f64::from(value.abs());
                    *new = if is_first || own < old { own } else { old };
                }
                let mut sums = [0.0; PARTIAL_SUMS];
                let (chunks, rest) = chances.as_chunks::<PARTIAL_SUMS>();
                for chunk in chunks {
                    Row::Double(chunk).add_to(1.0, &mut sums);
                }
                *total = sums.iter().chain(rest).sum();
            }
        });
    }
}

/// Where the running sum of the chances passes this `share` of their total, unless that is zero.
fn draw(parts: &[Part], share: f64) -> Option<u32> {
    let totals: Vec<f64> = parts.iter().map(|part| part.total).collect();
    let (part, left) = locate(&totals, share * totals.iter().sum::<f64>())?;
    Some((part * ROWS_PER_TASK + locate(&parts[part].chances, left)?.0) as u32)
}

/// Where the running sum of `chances` passes `left`, and what is left of it there.
fn locate(chances: &[f64], mut left: f64) -> Option<(usize, f64)> {
    let last = chances.iter().rposition(|&chance| chance > 0.0)?;
    for (place, &chance) in chances[..last].iter().enumerate() {
        if left < chance {
            return Some((place, left));
        }
        left -= chance;
    }
    Some((last, left))
}
