//! Affinity propagation on a neighbour graph, level by level. Nothing is n × n.
//!
//! On a graph a row can only choose a neighbour, so a low preference cannot give coarse clusters.
//! Each level therefore caps the preference at what its edges can serve, and the next level
//! clusters the exemplars, each weighing as much as its members. Similarity is −‖x − y‖².

mod messages;

pub use messages::{Decision, Edge, Schedule, propagate};

use rand::prelude::*;

use super::Space;
use super::kmeans::average;
use crate::error::ensure;
use crate::matrix::{Matrix, group_repeats};
use crate::neighbors::{Algorithm, Index, Metric, Want};
use crate::{Control, Jagged, Result};

/// A level's preference is at least this many times the similarity of a row's farthest edge.
const PREFERENCE_CAP: f64 = 2.0;
/// Random noise of this relative size on each similarity breaks ties, which make messages swing.
const JITTER: f64 = 1e-6;

/// How to cluster.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The similarity of a row to itself, for a row of weight one. Lower gives fewer clusters.
    pub preference: f64,
    /// The edges from each row. With as many as there are rows, all pairs pass messages.
    pub neighbors: usize,
    /// The messages' schedule on each level.
    pub schedule: Schedule,
}

/// Clusters around exemplars.
#[derive(Debug)]
pub struct Clusters {
    /// The exemplars' rows, ascending.
    pub exemplars: Vec<u32>,
    /// Each row's place in `exemplars`.
    pub labels: Vec<u32>,
    /// Whether the messages converged on every level.
    pub converged: bool,
}

/// Clusters the rows of `matrix`, whose similarities are multiplied by their positive `weights`.
pub fn cluster(
    matrix: Matrix,
    weights: &[f64],
    settings: Settings,
    rng: &mut impl Rng,
    control: &Control,
) -> Result<Clusters> {
    ensure!(matrix.rows() > 0 && weights.len() == matrix.rows(), "each row needs a weight");
    ensure!(weights.iter().all(|&weight| weight > 0.0), "the weights must be positive");
    ensure!(
        settings.neighbors > 0 && settings.preference.is_finite(),
        "the preference must be finite, with at least one neighbour"
    );
    let all = matrix.all_rows();
    let space = Space::new(matrix, &all)?;
    let repeats = group_repeats(matrix, &all, |_| 0);
    let mut rows: Vec<u32> = repeats.iter().map(|rows| rows[0]).collect();
    let mut masses: Vec<f64> =
        repeats.iter().map(|rows| rows.iter().map(|&row| weights[row as usize]).sum()).collect();
    let mut converged = true;
    loop {
        let (graph, is_capped) = level_graph(matrix, &rows, &masses, settings, rng, control)?;
        let decision = propagate(&graph, settings.schedule, control)?;
        converged &= decision.converged;
        let shrank = decision.exemplars.len() < rows.len();
        if !decision.exemplars.is_empty() {
            rows = decision.exemplars.iter().map(|&place| rows[place as usize]).collect();
        }
        if is_capped && shrank && !decision.exemplars.is_empty() {
            let labels = space.assign(matrix, &rows, control)?.0;
            masses = vec![0.0; rows.len()];
            for (&label, weight) in labels.iter().zip(weights) {
                masses[label as usize] += weight;
            }
            (rows, masses) = rows.into_iter().zip(masses).filter(|&(_, mass)| mass > 0.0).unzip();
        } else {
            let exemplars = medoids(matrix, weights, &space.assign(matrix, &rows, control)?.0);
            return Ok(Clusters {
                labels: space.assign(matrix, &exemplars, control)?.0,
                exemplars,
                converged,
            });
        }
    }
}

/// The graph among `rows`, and whether it had to raise any preference.
fn level_graph(
    matrix: Matrix,
    rows: &[u32],
    masses: &[f64],
    settings: Settings,
    rng: &mut impl Rng,
    control: &Control,
) -> Result<(Jagged<Edge>, bool)> {
    let degree = settings.neighbors.saturating_add(1).min(rows.len());
    let own = crate::matrix::OwnedMatrix::select(matrix, rows);
    let own = own.view();
    let found = Index::build(own, Metric::Euclidean, Algorithm::Auto, control)?.search(
        own,
        own,
        &own.all_rows(),
        Want::Nearest(degree),
        control,
    )?;
    let neighbors: Vec<_> = found.iter().flatten().copied().collect();
    // Only ratios matter, and these keep float32 in range.
    let largest = neighbors
        .iter()
        .map(|neighbor| neighbor.distance.powi(2))
        .fold(f64::MIN_POSITIVE, f64::max);
    let unit = largest * masses.iter().sum::<f64>();
    ensure!(
        unit.is_finite(),
        "the distances are not finite: the data contains large values and needs to be scaled"
    );
    let (mut graph, mut is_capped) = (Jagged::default(), false);
    for ((own, neighbors), mass) in (0..).zip(neighbors.chunks_exact(degree)).zip(masses) {
        let mut preference = settings.preference;
        let cap = -PREFERENCE_CAP * mass * neighbors[degree - 1].distance.powi(2);
        if degree < rows.len() && preference < cap {
            (preference, is_capped) = (cap, true);
        }
        let mut edge = |to: u32, similarity: f64| {
            // Below −2 units, one cluster is best whatever the preference.
            let scaled = (similarity / unit).clamp(-2.0, 2.0);
            Edge { to, similarity: (scaled * (1.0 + JITTER * rng.random_range(-1.0..1.0))) as f32 }
        };
        graph.push(edge(own, preference));
        let others = neighbors.iter().filter(|neighbor| neighbor.index != own);
        graph.push_list(
            others.map(|neighbor| edge(neighbor.index, -mass * neighbor.distance.powi(2))),
        );
    }
    Ok((graph, is_capped))
}

/// The best exemplar of each cluster, ascending: under squared distances, the row nearest its mean.
fn medoids(matrix: Matrix, weights: &[f64], labels: &[u32]) -> Vec<u32> {
    let clustering = average(matrix, &matrix.all_rows(), weights, labels);
    let means = clustering.centres.view();
    let mut best = vec![(f64::INFINITY, None); means.rows()];
    for (row, &label) in (0..).zip(&clustering.labels) {
        let distance = matrix.row(row).squared_distance(means.row(label));
        if distance < best[label as usize].0 {
            best[label as usize] = (distance, Some(row));
        }
    }
    let mut exemplars: Vec<u32> = best.into_iter().filter_map(|(_, row)| row).collect();
    exemplars.sort_unstable();
    exemplars
}
