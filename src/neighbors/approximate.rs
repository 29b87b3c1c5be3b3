//! Near rows, not always the nearest, for about a thousand distances a query however many rows there are.
//!
//! Pivots divide the space into cells. Each row of the data lies in the cells of its several
//! nearest pivots, and a query is searched within the cell of its nearest one. This is an inverted
//! file (Jégou, Douze and Schmid, TPAMI 33(1), 2011) with overlapping cells. The pivots are searched
//! in the same way, until they are few.

use std::sync::Arc;

use rayon::prelude::*;

use super::{Algorithm, Index, Metric, Want};
use crate::matrix::{Matrix, OwnedMatrix, spread_sample};
use crate::pairwise::{Encoding, Kernel, Panels, Points};
use crate::{Control, Jagged, Result};

/// The cells that each row of the data lies in.
const OVERLAP: usize = 8;
/// The rows of the data for each pivot: this many for each column, within a range, and at least
/// this many for each neighbour.
const ROWS_PER_COLUMN: usize = 4;
const ROWS_PER_PIVOT: (usize, usize) = (24, 64);
const ROWS_PER_NEIGHBOR: usize = 2;
/// A cell with this many times the mean number of rows is thinned, or ties could put all rows in one.
const MAX_CELL_FACTOR: usize = 16;
/// The queries of one task.
const CHUNK: usize = 512;
/// More neighbours are quicker to find one query at a time.
const MAX_SHORTLIST: usize = 64;
/// Float32 is trusted while its error is under this share of the last neighbour's squared distance.
const MAX_ERROR: f64 = 0.25;

/// For each of `rows`, up to `k` near rows, about the nearest first: what `keep` makes of the row
/// and of each one's index in `among`.
pub fn approximate_nearest<E: Copy + Send>(
    matrix: Matrix,
    metric: Metric,
    among: &[u32],
    rows: &[u32],
    k: usize,
    keep: &(dyn Fn(u32, u32) -> E + Sync),
    control: &Control,
) -> Result<Jagged<E>> {
    let Cells { members, homes } = Cells::new(matrix, metric, among, rows, k, control)?;
    let visitors = Jagged::group(&homes, members.len()).map(|place| rows[place as usize]);
    let data = Data::new(matrix, metric, among, k)?;
    let search_chunk = |members: &[u32], queries: &[u32]| {
        let (k, mut lists) = (k.min(members.len()), Jagged::default());
        for (&query, found) in
            queries.iter().zip(data.search(members, queries, k, control)?.chunks(k))
        {
            lists.try_push_list(found.iter().map(|&at| keep(query, members[at as usize])))?;
        }
        Ok(lists)
    };
    let search_cell = |cell: usize| {
        visitors[cell]
            .par_chunks(CHUNK)
            .map(|queries| search_chunk(&members[cell], queries))
            .collect()
    };
    let found: Vec<Vec<Jagged<E>>> =
        (0..members.len()).into_par_iter().map(search_cell).collect::<Result<_>>()?;

    let mut lists = Jagged::with_room(rows.len().saturating_mul(k))?;
    let mut served = vec![0; members.len()];
    for home in homes.into_iter().map(|home| home as usize) {
        lists.push_list(found[home][served[home] / CHUNK][served[home] % CHUNK].iter().copied());
        served[home] += 1;
    }
    Ok(lists)
}

struct Cells {
    /// Each cell's rows, as indices into `among`. None is empty.
    members: Jagged<u32>,
    /// Each query's cell.
    homes: Vec<u32>,
}

impl Cells {
    fn new(
        matrix: Matrix,
        metric: Metric,
        among: &[u32],
        rows: &[u32],
        k: usize,
        control: &Control,
    ) -> Result<Self> {
        let spacing =
            (ROWS_PER_COLUMN * matrix.columns()).clamp(ROWS_PER_PIVOT.0, ROWS_PER_PIVOT.1);
        let (spacing, all) = (spacing.max(ROWS_PER_NEIGHBOR * k), 0..among.len() as u32);
        let mut members = Jagged::default();
        if among.len() <= 2 * OVERLAP * spacing {
            members.push_list(all);
            return Ok(Self { members, homes: vec![0; rows.len()] });
        }
        let places = spread_sample(&all.collect::<Vec<_>>(), among.len() / spacing);
        let pivots: Vec<u32> = places.iter().map(|&place| among[place as usize]).collect();
        let cells_of = |rows, count| {
            approximate_nearest(matrix, metric, &pivots, rows, count, &|_, cell| cell, control)
        };
        let firsts = |cells: &Jagged<u32>| cells.iter().map(|cells| cells[0]).collect();
        let cells = cells_of(among, OVERLAP)?;
        let homes = if rows == among { firsts(&cells) } else { firsts(&cells_of(rows, 1)?) };
        for (inside, pivot) in
            cells.transpose(pivots.len(), |&cell| cell, |place, _| place)?.iter().zip(&places)
        {
            let inside = if inside.is_empty() { std::slice::from_ref(pivot) } else { inside };
            members.push_list(spread_sample(inside, MAX_CELL_FACTOR * OVERLAP * spacing));
        }
        Ok(Self { members, homes })
    }
}

/// The rows that are searched.
struct Data<'a> {
    matrix: Matrix<'a>,
    metric: Metric,
    among: &'a [u32],
    /// The same rows, if the tile kernel can rank them.
    points: Option<Points<f32>>,
}

impl<'a> Data<'a> {
    fn new(matrix: Matrix<'a>, metric: Metric, among: &'a [u32], k: usize) -> Result<Self> {
        let suits = matches!(metric, Metric::Euclidean | Metric::Cosine) && k <= MAX_SHORTLIST;
        let encode = || {
            Points::encode(&Arc::new(Encoding::fit(Kernel::Distance, matrix, among)), matrix, among)
        };
        Ok(Self { matrix, metric, among, points: suits.then(encode).transpose()? })
    }

    /// For each of `queries` in turn, its `k` nearest, as indices into `members`.
    fn search(
        &self,
        members: &[u32],
        queries: &[u32],
        k: usize,
        control: &Control,
    ) -> Result<Vec<u32>> {
        control.check()?;
        let Some(points) = &self.points else {
            return self.search_exactly(members, queries, k, control);
        };
        let own = Points::<f32>::encode(points.encoding(), self.matrix, queries)?;
        let ranked = Panels::pack(&own, &own.all_rows())?.shortlist(points, members, k);
        let is_doubtful = |&at: &usize| {
            let (last, squared) = ranked[at * k + k - 1];
            let error =
                points.encoding().distance_error::<f32>(own.norm(at as u32), squared.into());
            error > MAX_ERROR * f64::from(squared)
                && self.among[members[last as usize] as usize] != queries[at]
        };
        let doubtful: Vec<usize> = (0..queries.len()).filter(is_doubtful).collect();
        let mut found: Vec<u32> = ranked.iter().map(|near| near.0).collect();
        if !doubtful.is_empty() {
            let again: Vec<u32> = doubtful.iter().map(|&at| queries[at]).collect();
            for (at, exact) in
                doubtful.iter().zip(self.search_exactly(members, &again, k, control)?.chunks(k))
            {
                found[at * k..][..k].copy_from_slice(exact);
            }
        }
        Ok(found)
    }

    fn search_exactly(
        &self,
        members: &[u32],
        queries: &[u32],
        k: usize,
        control: &Control,
    ) -> Result<Vec<u32>> {
        let rows: Vec<u32> = members.iter().map(|&place| self.among[place as usize]).collect();
        let data = OwnedMatrix::select(self.matrix, &rows);
        let index = Index::build(data.view(), self.metric, Algorithm::Auto, control)?;
        let found = index.search(data.view(), self.matrix, queries, Want::Nearest(k), control)?;
        Ok(found.iter().flatten().map(|near| near.index).collect())
    }
}
