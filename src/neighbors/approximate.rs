//! Near rows, not always the nearest, for about √n distances a query in place of n.
//!
//! Pivots divide the space into cells. Each row of the data lies in the cells of its several
//! nearest pivots, and a query is searched exactly within the cell of its nearest one.
//! This is an inverted file (Jégou, Douze and Schmid, TPAMI 33(1), 2011) with overlapping cells.

use rayon::prelude::*;

use super::{Algorithm, Index, Metric, Neighbor, Want};
use crate::matrix::{Matrix, OwnedMatrix, spread_sample};
use crate::{Control, Jagged, Result};

/// The cells that each row of the data lies in.
const OVERLAP: usize = 8;

/// For each of `rows`, what `keep` makes of up to `k` near rows, numbered by their place in `among`.
pub fn approximate_nearest<E: Copy + Send>(
    matrix: Matrix,
    metric: Metric,
    among: &[u32],
    rows: &[u32],
    k: usize,
    keep: impl Fn(&Neighbor) -> E + Sync,
    control: &Control,
) -> Result<Jagged<E>> {
    let search = |data: &[u32], queries: &[u32], k: usize| {
        let data = OwnedMatrix::select(matrix, data);
        let (data, want) = (data.view(), Want::Nearest(k.min(data.view().rows())));
        Index::build(data, metric, Algorithm::Brute, control)?
            .search(data, matrix, queries, want, control)
    };
    let pivots = spread_sample(among, 2 * among.len().isqrt());
    let overlap = OVERLAP.min(pivots.len());
    let cells_of = |rows: &[u32], count: usize| -> Result<Vec<u32>> {
        Ok(search(&pivots, rows, count)?.iter().flatten().map(|pivot| pivot.index).collect())
    };
    let cells = cells_of(among, overlap)?;
    let homes = if rows == among {
        cells.iter().step_by(overlap).copied().collect()
    } else {
        cells_of(rows, 1)?
    };
    let members = Jagged::group(&cells, pivots.len()).map(|entry| entry / overlap as u32);
    let visitors = Jagged::group(&homes, pivots.len());

    let search_cell = |cell: usize| {
        let (mut lists, members) = (Jagged::default(), &members[cell]);
        if !visitors[cell].is_empty() {
            let data: Vec<u32> = members.iter().map(|&place| among[place as usize]).collect();
            let queries: Vec<u32> =
                visitors[cell].iter().map(|&place| rows[place as usize]).collect();
            for neighbors in search(&data, &queries, k)?.iter() {
                let placed =
                    |near: &Neighbor| Neighbor { index: members[near.index as usize], ..*near };
                lists.try_push_list(neighbors.iter().map(|near| keep(&placed(near))))?;
            }
        }
        Ok(lists)
    };
    let found: Vec<Jagged<E>> =
        (0..pivots.len()).into_par_iter().map(search_cell).collect::<Result<_>>()?;
    let mut lists = Jagged::with_room(rows.len().saturating_mul(k))?;
    let mut served = vec![0; pivots.len()];
    for home in homes.into_iter().map(|home| home as usize) {
        lists.push_list(found[home][served[home]].iter().copied());
        served[home] += 1;
    }
    Ok(lists)
}
