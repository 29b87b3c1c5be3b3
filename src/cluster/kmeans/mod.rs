//! Weighted k-means: Lloyd's iteration, from a greedy k-means++ start.

mod nearest;
mod seeding;

use std::sync::Arc;

use rayon::prelude::*;

use self::nearest::Bounds;
use crate::error::ensure;
use crate::matrix::{Matrix, OwnedMatrix};
use crate::pairwise::{Encoding, Kernel, Points};
use crate::{Control, Jagged, Result};

/// Some rows of a matrix with their weights, encoded once for any number of runs.
pub struct KMeans<'a> {
    matrix: Matrix<'a>,
    rows: &'a [u32],
    weights: &'a [f64],
    points: Points<f32>,
}

/// The result of Lloyd's iteration.
#[derive(Debug)]
pub struct Clustering {
    /// The weighted mean of each cluster. One without weight keeps its last centre.
    pub centres: OwnedMatrix,
    /// The nearest centre of each row, the first of any ties.
    pub labels: Vec<u32>,
    /// How often the centres were moved.
    pub iterations: usize,
}

impl<'a> KMeans<'a> {
    /// Prepares some `rows` of `matrix`, with a weight for each.
    pub fn new(matrix: Matrix<'a>, rows: &'a [u32], weights: &'a [f64]) -> Result<Self> {
        ensure!(!rows.is_empty() && weights.len() == rows.len(), "each row needs a weight");
        let encoding = Arc::new(Encoding::fit(Kernel::Distance, matrix, rows));
        Ok(Self { matrix, rows, weights, points: Points::encode(&encoding, matrix, rows)? })
    }

    /// Iterates from `start` until no row moves, or the centres' squared shifts sum to `tolerance`.
    pub fn run(
        &self,
        start: Matrix,
        max_iterations: usize,
        tolerance: f64,
        control: &Control,
    ) -> Result<Clustering> {
        ensure!(
            start.rows() > 0 && start.columns() == self.matrix.columns(),
            "the centres do not fit the rows"
        );
        let mut centres: Vec<OwnedMatrix> =
            (0..start.rows() as u32).map(|row| self.copy_of(start, row)).collect();
        let mut bounds = Bounds::unknown(self.rows.len());
        let (mut shifts, mut iterations) = (vec![0.0; centres.len()], 0);
        loop {
            let whole = OwnedMatrix::concat(self.matrix, &centres);
            let mut is_stale = bounds.update(self, whole.view(), &shifts, control)?;
            let has_settled = iterations > 0
                && shifts.iter().map(|shift| shift * shift).sum::<f64>() <= tolerance;
            if has_settled || iterations >= max_iterations {
                return Ok(Clustering { centres: whole, labels: bounds.labels, iterations });
            }
            self.refill(whole.view(), &mut bounds, &mut is_stale);
            let clusters = Jagged::group(&bounds.labels, centres.len());
            (&mut centres, &mut shifts, is_stale).into_par_iter().enumerate().try_for_each(
                |(label, (centre, shift, is_stale))| {
                    *shift =
                        if is_stale { self.move_to_mean(centre, &clusters[label]) } else { 0.0 };
                    control.check()
                },
            )?;
            iterations += 1;
        }
    }

    /// The weighted sum of the rows' squared distances from their centres.
    pub fn inertia(&self, clustering: &Clustering) -> f64 {
        let distances = self.squared_distances(clustering.centres.view(), &clustering.labels);
        distances.iter().zip(self.weights).map(|(distance, weight)| distance * weight).sum()
    }

    fn squared_distances(&self, centres: Matrix, labels: &[u32]) -> Vec<f64> {
        let distance = |(&row, &label)| self.matrix.row(row).squared_distance(centres.row(label));
        self.rows.par_iter().zip(labels).map(distance).collect()
    }

    /// A row of any matrix, stored as the data's rows are.
    fn copy_of(&self, source: Matrix, row: u32) -> OwnedMatrix {
        let mut copy = OwnedMatrix::like(self.matrix);
        copy.push_mean(source, [(row, 1.0)].into_iter());
        copy
    }

    /// Returns how far the centre moved.
    fn move_to_mean(&self, centre: &mut OwnedMatrix, places: &[u32]) -> f64 {
        let members =
            places.iter().map(|&place| (self.rows[place as usize], self.weights[place as usize]));
        if members.clone().all(|(_, weight)| weight == 0.0) {
            return 0.0;
        }
        let earlier = std::mem::replace(centre, OwnedMatrix::like(self.matrix));
        centre.push_mean(self.matrix, members);
        centre.view().row(0).squared_distance(earlier.view().row(0)).sqrt()
    }

    /// Gives each cluster without weight one of the rows that are farthest from their centres.
    fn refill(&self, centres: Matrix, bounds: &mut Bounds, is_stale: &mut [bool]) {
        let (mut is_empty, mut left) = (vec![true; centres.rows()], centres.rows());
        for (&label, _) in
            bounds.labels.iter().zip(self.weights).filter(|(_, weight)| **weight > 0.0)
        {
            left -= usize::from(std::mem::take(&mut is_empty[label as usize]));
            if left == 0 {
                return;
            }
        }
        let distances = self.squared_distances(centres, &bounds.labels);
        let mut far: Vec<usize> = (0..self.rows.len())
            .filter(|&place| distances[place] > 0.0 && self.weights[place] > 0.0)
            .collect();
        far.par_sort_by(|&a, &b| distances[b].total_cmp(&distances[a]));
        for (label, place) in (0..is_empty.len()).filter(|&label| is_empty[label]).zip(far) {
            (is_stale[label], is_stale[bounds.labels[place] as usize]) = (true, true);
            bounds.reassign(place, label as u32);
        }
    }
}
