//! Moving the walls between a granule's parts, so that none has far more than its share of the rows.
//!
//! A crowded part raises its offset until enough rows prefer another, as prices rise in Bertsekas's
//! auction (Annals of Operations Research 14, 1988). See Aurenhammer, Hoffmann and Aronov,
//! "Minkowski-type theorems and least-squares clustering", Algorithmica 20, 1998.

use rayon::prelude::*;

use crate::error::ensure;
use crate::matrix::Matrix;
use crate::{Control, Jagged, Result};

/// A part is crowded with over this many times the mean of the rows.
const SLACK: f64 = 1.4;
/// The parts need to be about even, not exactly so.
const MAX_SWEEPS: usize = 12;

/// An offset for each of `centres`, whose `parents` ascend. `granules` gives each row's granule.
pub fn balance(
    matrix: Matrix,
    granules: &[u32],
    centres: Matrix,
    parents: &[u32],
    control: &Control,
) -> Result<Vec<f64>> {
    ensure!(
        (granules.len(), parents.len()) == (matrix.rows(), centres.rows())
            && centres.columns() == matrix.columns()
            && parents.is_sorted(),
        "the centres do not fit the granules"
    );
    let count = granules.iter().chain(parents).max().map_or(0, |&last| last as usize + 1);
    let (members, parts) = (Jagged::group(granules, count), Jagged::group(parents, count));
    let balance_one = |granule: usize| {
        control.check()?;
        let parts = &parts[granule];
        let distances = members[granule].iter().flat_map(|&row| {
            parts.iter().map(move |&part| matrix.row(row).squared_distance(centres.row(part)))
        });
        Ok(offsets(&distances.collect::<Vec<_>>(), parts.len()))
    };
    Ok((0..count).into_par_iter().map(balance_one).collect::<Result<Vec<_>>>()?.concat())
}

/// `distances` has each row's squared distance from each of the `parts`.
fn offsets(distances: &[f64], parts: usize) -> Vec<f64> {
    let mut offsets = vec![0.0; parts];
    if parts < 2 {
        return offsets;
    }
    let rows: Vec<&[f64]> = distances.chunks_exact(parts).collect();
    let capacity = (SLACK * rows.len() as f64 / parts as f64).ceil() as usize;
    let mut owners: Vec<usize> = rows.iter().map(|row| choice(row, &offsets).0).collect();
    for _ in 0..MAX_SWEEPS {
        let mut has_moved = false;
        for part in 0..parts {
            let own: Vec<usize> = (0..rows.len()).filter(|&row| owners[row] == part).collect();
            if own.len() <= capacity {
                continue;
            }
            let mut leads: Vec<f64> =
                own.iter().map(|&row| choice(rows[row], &offsets).1).collect();
            leads.sort_unstable_by(f64::total_cmp);
            // Equal rows have equal leads, and stay together.
            let least_kept = leads[own.len() - capacity];
            let most_lost = leads.iter().rfind(|&&lead| lead < least_kept);
            if let Some(rise) = most_lost.map(|lead| lead.midpoint(least_kept))
                && rise.is_finite()
            {
                offsets[part] += rise;
                for &row in &own {
                    owners[row] = choice(rows[row], &offsets).0;
                }
                has_moved = true;
            }
        }
        if !has_moved {
            break;
        }
    }
    offsets
}

/// A row's part, and that part's lead over the next.
fn choice(distances: &[f64], offsets: &[f64]) -> (usize, f64) {
    let (mut part, mut best, mut next) = (0, f64::INFINITY, f64::INFINITY);
    for (at, (distance, offset)) in distances.iter().zip(offsets).enumerate() {
        let cost = distance + offset;
        next = next.min(cost.max(best));
        (part, best) = if cost < best { (at, cost) } else { (part, best) };
    }
    (part, next - best)
}
