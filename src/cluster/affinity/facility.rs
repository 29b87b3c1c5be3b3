//! Clustering around exemplars, as facility location.
//!
//! ```text
//! minimise  Σ over exemplars k of price(k)  +  Σ over rows i of weight(i) · cost(i, exemplar of i)
//! ```
//!
//! That is minus the net similarity, in the units of [`Costs`] and up to a constant.

use rayon::prelude::*;

use super::costs::{Accuracy, Costs, LARGEST, Similarity};
use crate::matrix::{OwnedMatrix, group_repeats, spread_sample};
use crate::neighbors::Metric;
use crate::{Control, Jagged, Result};

/// Where no mean points to a medoid, the search for all medoids takes about this many costs.
const MEDOID_COSTS: usize = 1 << 24;
/// But each cluster tries at least this many members.
const LEAST_MEDOID_TRIALS: usize = 16;

pub(super) struct FacilityLocation<'a> {
    pub costs: Costs<'a>,
    /// The distinct rows that have weight, ascending. Only they can be exemplars.
    pub rows: Vec<u32>,
    /// For each of `rows`, its weight and that of its repeats, as a multiple of the mean.
    pub weights: Vec<f64>,
    mean_weight: f64,
    /// For every row of the input, the preference at which it is free to be an exemplar.
    free_at: Vec<f64>,
    preferences: Vec<f64>,
}

/// Exemplars, and each row's index among them.
pub(super) struct Assignment {
    pub exemplars: Vec<u32>,
    pub labels: Vec<u32>,
}

impl<'a> FacilityLocation<'a> {
    pub fn new(similarity: Similarity<'a>, weights: &[f64], preferences: Vec<f64>) -> Self {
        let weighted: Vec<u32> =
            (0..).zip(weights).filter_map(|(row, &weight)| (weight > 0.0).then_some(row)).collect();
        let (rows, merged): (Vec<u32>, Vec<f64>) = if let Similarity::Rows(matrix, _) = similarity {
            // At a positive preference, each repeat would rather be an exemplar itself.
            let tag = |row: u32| match preferences[row as usize] {
                preference if preference > 0.0 => u64::from(row),
                preference => (-preference.abs()).to_bits(),
            };
            let total = |rows: &[u32]| rows.iter().map(|&row| weights[row as usize]).sum::<f64>();
            group_repeats(matrix, &weighted, tag).iter().map(|rows| (rows[0], total(rows))).unzip()
        } else {
            weighted.iter().map(|&row| (row, weights[row as usize])).unzip()
        };
        let costs = Costs::new(similarity, &rows);
        let mean_weight = merged.iter().map(|weight| weight / rows.len() as f64).sum();
        Self {
            free_at: (0..).zip(weights).map(|(row, weight)| weight * costs.origin(row)).collect(),
            weights: merged.iter().map(|weight| weight / mean_weight).collect(),
            costs,
            rows,
            mean_weight,
            preferences,
        }
    }

    /// What it costs to make `row` an exemplar.
    pub fn price(&self, row: u32) -> f64 {
        let price = self.free_at[row as usize] - self.preferences[row as usize];
        (price / self.costs.unit / self.mean_weight).clamp(-LARGEST, LARGEST)
    }

    /// Gives all rows the one preference at which their mean price is `price`, and returns it.
    pub fn set_price(&mut self, price: f64) -> f64 {
        let free_at: f64 = self.rows.iter().map(|&row| self.free_at[row as usize]).sum();
        let preference =
            free_at / self.rows.len() as f64 - price * self.costs.unit * self.mean_weight;
        self.preferences.fill(preference);
        preference
    }

    /// Gives each of some ascending `rows` its best exemplar. One that can reach none becomes one.
    pub fn assign(
        &self,
        mut exemplars: Vec<u32>,
        rows: &[u32],
        accuracy: Accuracy,
        control: &Control,
    ) -> Result<Assignment> {
        loop {
            let nearest = self.costs.nearest(&exemplars, rows, 1, accuracy, control)?;
            let known = exemplars.len();
            let stranded = rows.iter().zip(nearest.iter()).filter(|(_, links)| links.is_empty());
            exemplars.extend(stranded.map(|(row, _)| row));
            if exemplars.len() == known {
                let mut labels: Vec<u32> = nearest.items().iter().map(|link| link.to).collect();
                for (label, exemplar) in (0..).zip(&exemplars) {
                    if let Ok(place) = rows.binary_search(exemplar) {
                        labels[place] = label;
                    }
                }
                return Ok(Assignment { exemplars, labels });
            }
            exemplars.sort_unstable();
        }
    }

    /// The objective, for an assignment of the problem's rows.
    pub fn total(&self, assignment: &Assignment) -> f64 {
        let prices: f64 = assignment.exemplars.iter().map(|&row| self.price(row)).sum();
        let service = |(&row, weight, &label): (&u32, &f64, &u32)| {
            weight * self.costs.between(row, assignment.exemplars[label as usize])
        };
        let services: Vec<f64> =
            (&self.rows, &self.weights, &assignment.labels).into_par_iter().map(service).collect();
        prices + services.iter().sum::<f64>()
    }

    /// The best exemplar of each cluster, ascending.
    pub fn medoids(&self, assignment: &Assignment, control: &Control) -> Result<Vec<u32>> {
        let clusters = Jagged::group(&assignment.labels, assignment.exemplars.len());
        let medoid = |(label, &exemplar): (usize, &u32)| {
            let member = |&place: &u32| (self.rows[place as usize], self.weights[place as usize]);
            self.medoid(&clusters[label].iter().map(member).collect::<Vec<_>>(), exemplar, control)
        };
        let mut medoids: Vec<u32> =
            assignment.exemplars.par_iter().enumerate().map(medoid).collect::<Result<_>>()?;
        medoids.sort_unstable();
        Ok(medoids)
    }

    /// The best exemplar for some (row, weight), or `exemplar` if none is better.
    fn medoid(&self, members: &[(u32, f64)], exemplar: u32, control: &Control) -> Result<u32> {
        let best_of = |trials: &[(u32, f64)], service: &(dyn Fn(u32) -> f64 + Sync)| {
            let total = |row: u32| control.check().map(|()| (service(row) + self.price(row), row));
            let totals: Vec<(f64, u32)> = trials
                .par_iter()
                .with_min_len(16)
                .map(|&(row, _)| total(row))
                .collect::<Result<_>>()?;
            let better =
                |best: (f64, u32), next: (f64, u32)| if next.0 < best.0 { next } else { best };
            Ok(totals.into_iter().fold(total(exemplar)?, better).1)
        };
        if let Similarity::Rows(matrix, Metric::Euclidean) = self.costs.similarity
            && members.len() > LEAST_MEDOID_TRIALS
        {
            // Σ w‖x − y‖² is the total weight times ‖mean − y‖², plus a constant.
            let mut mean = OwnedMatrix::like(matrix);
            mean.push_mean(matrix, members.iter().copied());
            let (mean, mass) =
                (mean.view().row(0), members.iter().map(|member| member.1).sum::<f64>());
            return best_of(members, &|row| {
                mass * mean.squared_distance(matrix.row(row)) / self.costs.unit
            });
        }
        let trials =
            spread_sample(members, (MEDOID_COSTS / self.rows.len()).max(LEAST_MEDOID_TRIALS));
        best_of(&trials, &|to| {
            members.iter().map(|&(row, weight)| weight * self.costs.between(row, to)).sum()
        })
    }
}
