//! Dividing the rows of many granules among their parts, each with a halo of the rows just outside.
//!
//! An SVM that sees only one side of a wall errs along it. The halo mends that, as the overlap does
//! in a spill tree (Liu, Moore, Gray and Yang, NIPS 2004).

use rayon::prelude::*;

use super::walls::Walls;
use crate::error::ensure;
use crate::matrix::Matrix;
use crate::{Control, Jagged, Result};

/// The rows of one task.
const CHUNK: usize = 4096;

/// Rows of a matrix that lie in one cell, and the nearest of those that do not.
#[derive(Clone, Copy, Debug)]
pub struct Granule<'a> {
    /// The rows inside.
    pub members: &'a [u32],
    /// The rows outside.
    pub halo: &'a [u32],
    /// How far each of those is beyond the farthest wall between it and the cell.
    pub distances: &'a [f32],
}

/// A [`Granule`] that owns its lists, each of which ascends if its parent's did.
#[derive(Debug, Default)]
#[allow(missing_docs, reason = "the fields are those of `Granule`")]
pub struct OwnedGranule {
    pub members: Vec<u32>,
    pub halo: Vec<u32>,
    pub distances: Vec<f32>,
}

/// The most rows in a halo.
#[derive(Clone, Copy, Debug)]
pub struct HaloSize {
    /// As a share of the members.
    pub share: f64,
    /// But this many are allowed, however few the members are.
    pub least: usize,
}

impl Granule<'_> {
    pub(super) fn check(&self, rows: usize) -> Result<()> {
        let is_inside = self.members.iter().chain(self.halo).all(|&row| (row as usize) < rows);
        ensure!(
            is_inside && self.halo.len() == self.distances.len(),
            "a granule does not fit the rows"
        );
        Ok(())
    }
}

/// A part for each of `centres`, made of the rows of the granule that `parents` names for it.
pub fn divide(
    matrix: Matrix,
    granules: &[Granule],
    centres: Matrix,
    offsets: &[f64],
    parents: &[u32],
    halo: HaloSize,
    control: &Control,
) -> Result<Vec<OwnedGranule>> {
    ensure!(
        centres.columns() == matrix.columns()
            && (parents.len(), offsets.len()) == (centres.rows(), centres.rows())
            && parents.is_sorted()
            && parents.last().is_none_or(|&last| (last as usize) < granules.len()),
        "the centres do not fit the granules"
    );
    let parts = Jagged::group(parents, granules.len());
    let divide_one = |(at, granule): (usize, &Granule)| {
        granule.check(matrix.rows())?;
        if parts[at].is_empty() {
            return Ok(Vec::new());
        }
        let walls = Walls::new(centres, offsets, &parts[at])?;
        let division =
            Division { matrix, inverse_norms: walls.inverse_norms(centres, &parts[at]), walls };
        division.run(granule, parts[at].len(), halo, control)
    };
    let divided: Vec<Vec<OwnedGranule>> =
        granules.par_iter().enumerate().with_max_len(1).map(divide_one).collect::<Result<_>>()?;
    Ok(divided.into_iter().flatten().collect())
}

struct Division<'a> {
    matrix: Matrix<'a>,
    walls: Walls,
    inverse_norms: Vec<f64>,
}

/// What some rows bring to one part: members, and (distance, row) of candidates for its halo.
#[derive(Clone, Default)]
struct Share {
    members: Vec<u32>,
    candidates: Vec<(f32, u32)>,
}

impl Division<'_> {
    fn run(
        &self,
        granule: &Granule,
        parts: usize,
        halo: HaloSize,
        control: &Control,
    ) -> Result<Vec<OwnedGranule>> {
        let inside = granule.members.par_chunks(CHUNK).map(|rows| (rows, None));
        let outside =
            granule.halo.par_chunks(CHUNK).zip(granule.distances.par_chunks(CHUNK).map(Some));
        let shares: Vec<Vec<Share>> = inside
            .chain(outside)
            .map(|(rows, distances)| {
                control.check().and_then(|()| self.sort(rows, distances, parts))
            })
            .collect::<Result<_>>()?;
        let gather = |part: usize| {
            let own = || shares.iter().map(|shares| &shares[part]);
            let members = own().map(|share| &share.members[..]).collect::<Vec<_>>().concat();
            let mut nearest = own().map(|share| &share.candidates[..]).collect::<Vec<_>>().concat();
            let most = ((halo.share * members.len() as f64) as usize).max(halo.least);
            if most < nearest.len() {
                nearest
                    .select_nth_unstable_by_key(most, |&(distance, row)| (distance.to_bits(), row));
                nearest.truncate(most);
            }
            nearest.sort_unstable_by_key(|&(_, row)| row);
            let (distances, halo) = nearest.into_iter().unzip();
            OwnedGranule { members, halo, distances }
        };
        Ok((0..parts).into_par_iter().map(gather).collect())
    }

    /// Each row goes to its own part, and is offered to those behind its two nearest walls.
    ///
    /// `outside` has the rows' distances from the granule, unless they are its members.
    fn sort(&self, rows: &[u32], outside: Option<&[f32]>, parts: usize) -> Result<Vec<Share>> {
        let mut shares = vec![Share::default(); parts];
        self.walls.place(self.matrix, rows, |place, own, scores| {
            let (row, beyond) = (rows[place], outside.map(|distances| distances[place]));
            match beyond {
                Some(distance) => shares[own].candidates.push((distance, row)),
                None => shares[own].members.push(row),
            }
            let mut nearest = [(f64::INFINITY, own); 2];
            for (part, (score, inverse_norm)) in
                scores.iter().zip(&self.inverse_norms[own * parts..]).enumerate()
            {
                // For the row's own part this is 0 · ∞ = NaN, which fails the comparison.
                let distance = (scores[own] - score) * inverse_norm;
                if distance < nearest[1].0 {
                    nearest[1] = (distance, part);
                    if distance < nearest[0].0 {
                        nearest.swap(0, 1);
                    }
                }
            }
            for (distance, part) in nearest.into_iter().filter(|&(_, part)| part != own) {
                shares[part].candidates.push(((distance as f32).max(beyond.unwrap_or(0.0)), row));
            }
        })?;
        // All chunks' shares are held at once, which is the peak of a fit's memory.
        for share in &mut shares {
            share.members.shrink_to_fit();
            share.candidates.shrink_to_fit();
        }
        Ok(shares)
    }
}
