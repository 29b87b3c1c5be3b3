//! Weighted k-means: Lloyd's iteration from a k-means++ start (Arthur and Vassilvitskii, 2007).

use rand::prelude::*;

use super::Space;
use crate::matrix::{Matrix, OwnedMatrix};
use crate::{Control, Jagged, Result};

/// Clusters, none of which is empty.
#[derive(Debug)]
pub struct Clustering {
    /// The weighted mean of each cluster.
    pub centres: OwnedMatrix,
    /// The cluster of each row.
    pub labels: Vec<u32>,
}

/// Divides the rows of `space`, which have positive `weights`, into at most `k` clusters.
///
/// There are fewer if there are fewer distinct rows.
pub fn kmeans(
    space: &Space,
    weights: &[f64],
    k: usize,
    max_iterations: usize,
    rng: &mut impl Rng,
    control: &Control,
) -> Result<Clustering> {
    let seeds = seed(space, weights, k, rng, control)?;
    let mut clustering =
        average(space.matrix, space.rows, weights, &space.assign(space.matrix, &seeds, control)?.0);
    for _ in 0..max_iterations {
        let centres = clustering.centres.view();
        let (labels, _) = space.assign(centres, &centres.all_rows(), control)?;
        if labels == clustering.labels {
            break;
        }
        clustering = average(space.matrix, space.rows, weights, &labels);
    }
    Ok(clustering)
}

/// Draws each seed in proportion to its weight times its squared distance from the earlier ones.
fn seed(
    space: &Space,
    weights: &[f64],
    k: usize,
    rng: &mut impl Rng,
    control: &Control,
) -> Result<Vec<u32>> {
    let mut seeds = Vec::with_capacity(k.min(weights.len()));
    let mut odds = weights.to_vec();
    while let Some(place) = draw(&odds, rng) {
        seeds.push(space.rows[place]);
        if seeds.len() >= k {
            break;
        }
        let (_, distances) = space.assign(space.matrix, &[space.rows[place]], control)?;
        for ((odds, weight), distance) in odds.iter_mut().zip(weights).zip(distances) {
            *odds = if seeds.len() == 1 { weight * distance } else { odds.min(weight * distance) };
        }
        odds[place] = 0.0;
    }
    Ok(seeds)
}

/// A place drawn in proportion to `odds`, unless all are zero.
fn draw(odds: &[f64], rng: &mut impl Rng) -> Option<usize> {
    let mut left = rng.random::<f64>() * odds.iter().sum::<f64>();
    let drawn = odds.iter().position(|&odds| {
        left -= odds;
        left < 0.0
    });
    drawn.or_else(|| odds.iter().rposition(|&odds| odds > 0.0))
}

/// The weighted means of the `rows` with each label. Labels without rows are closed up.
pub fn average(matrix: Matrix, rows: &[u32], weights: &[f64], labels: &[u32]) -> Clustering {
    let count = labels.iter().max().map_or(0, |&last| last as usize + 1);
    let mut clustering =
        Clustering { centres: OwnedMatrix::like(matrix), labels: vec![0; rows.len()] };
    for (label, places) in
        (0..).zip(Jagged::group(labels, count).iter().filter(|places| !places.is_empty()))
    {
        clustering.centres.push_mean(
            matrix,
            places.iter().map(|&place| (rows[place as usize], weights[place as usize])),
        );
        for &place in places {
            clustering.labels[place as usize] = label;
        }
    }
    clustering
}
