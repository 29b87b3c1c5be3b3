//! The centres of the parts of many granules at once, by k-means in each.

use rand::prelude::*;
use rand_pcg::Pcg64;
use rayon::prelude::*;

use crate::cluster::kmeans::KMeans;
use crate::error::ensure;
use crate::matrix::{Matrix, OwnedMatrix};
use crate::{Control, Jagged, Result};

/// A split needs sensible parts, not the best ones.
const LLOYD_ITERATIONS: usize = 4;

/// The parts of the granules that were split.
#[derive(Debug)]
pub struct Parts {
    /// The weighted mean of each part.
    pub centres: OwnedMatrix,
    /// The granule that each part came from, ascending.
    pub parents: Vec<u32>,
}

/// Splits each granule g with `factors[g]` > 0 by k-means, into that many parts or as many as it
/// has distinct rows. `granules` gives each row's granule. Rows without weight are left out.
pub fn split(
    matrix: Matrix,
    granules: &[u32],
    weights: &[f64],
    factors: &[u32],
    seed: u64,
    control: &Control,
) -> Result<Parts> {
    ensure!(
        granules.len() == matrix.rows() && weights.len() == matrix.rows(),
        "each row needs a granule and a weight"
    );
    ensure!(
        granules.iter().all(|&granule| (granule as usize) < factors.len()),
        "each granule needs a factor"
    );
    let members = Jagged::group(granules, factors.len());
    let split_one = |(granule, &factor): (usize, &u32)| {
        let weighted = members[granule].iter().map(|&row| (row, weights[row as usize]));
        let (rows, weights): (Vec<u32>, Vec<f64>) =
            weighted.filter(|&(_, weight)| factor > 0 && weight > 0.0).unzip();
        if rows.is_empty() {
            return Ok(OwnedMatrix::like(matrix));
        }
        // A stream of its own makes each granule's result independent of the threads.
        let mut rng = Pcg64::seed_from_u64(seed.wrapping_add(granule as u64));
        let kmeans = KMeans::new(matrix, &rows, &weights)?;
        let seeds = OwnedMatrix::select(
            matrix,
            &kmeans.seed(factor as usize, 1, || rng.random(), control)?,
        );
        let mut found = kmeans.run(seeds.view(), LLOYD_ITERATIONS, 0.0, control)?;
        found.labels.sort_unstable();
        found.labels.dedup();
        Ok(OwnedMatrix::select(found.centres.view(), &found.labels))
    };
    let centres: Vec<OwnedMatrix> =
        factors.par_iter().enumerate().map(split_one).collect::<Result<_>>()?;
    let parents = (0..)
        .zip(&centres)
        .flat_map(|(granule, own)| std::iter::repeat_n(granule, own.view().rows()));
    Ok(Parts { parents: parents.collect(), centres: OwnedMatrix::concat(matrix, &centres) })
}
