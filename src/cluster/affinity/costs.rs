//! What it costs a row to be served by another: minus their similarity, from rows or from a table.

use std::ops::RangeInclusive;

use rayon::prelude::*;

use crate::matrix::{Matrix, OwnedMatrix, spread_sample};
use crate::neighbors::{Algorithm, Index, Metric, Neighbor, Want, approximate_nearest};
use crate::{Control, Jagged, Result};

/// The rows that are searched at once, which bounds the memory of the search's own lists.
const BATCH: usize = 1 << 17;
/// Past this many rows, an exact search takes longer than all the messages, and grows faster.
const EXACT_ROWS: usize = 4096;
/// In more columns a near row often lies in another cell, so cells wait for more rows to search among.
const WIDE_COLUMNS: usize = 32;
const EXACT_WIDE_ROWS: RangeInclusive<usize> = 1024..=20_000;
/// Enough rows to find the costs' order of magnitude.
const SAMPLE: usize = 33;
/// Costs and prices are cut off at this many units, so that their sums stay within float32.
pub(super) const LARGEST: f64 = 1e20;

/// Where the similarities come from.
#[derive(Clone, Copy, Debug)]
pub enum Similarity<'a> {
    /// Minus the distance between rows, which for the Euclidean metric is squared.
    Rows(Matrix<'a>, Metric),
    /// A square table. An entry that is not stored is −∞, and the diagonal is not read.
    Table(Matrix<'a>),
}

/// A row's link to a possible exemplar.
#[derive(Clone, Copy, Debug, Default)]
pub struct Link {
    /// The exemplar's index among those that were asked about.
    pub to: u32,
    /// What it costs the row, for each unit of the row's weight.
    pub cost: f32,
}

/// Whether the nearest must be found, or near ones will do.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Accuracy {
    Exact,
    Approximate,
}

/// Costs that are never negative, zero from a row to itself, and typically about one.
pub(super) struct Costs<'a> {
    pub similarity: Similarity<'a>,
    /// The similarity that one unit of cost stands for.
    pub unit: f64,
    /// For a table, each row's best similarity, from which its costs are counted.
    best: Vec<f64>,
}

impl<'a> Similarity<'a> {
    /// The number of rows.
    pub fn rows(self) -> usize {
        self.matrix().rows()
    }

    fn matrix(self) -> Matrix<'a> {
        let (Self::Rows(matrix, _) | Self::Table(matrix)) = self;
        matrix
    }

    /// Whether every pair has a similarity.
    pub fn is_complete(self) -> bool {
        !matches!(self, Self::Table(table) if table.is_sparse())
    }

    /// How well row `to` would suit row `from` as its exemplar.
    pub fn between(self, from: u32, to: u32) -> f64 {
        match self {
            Self::Rows(rows, metric) => {
                -power(metric, metric.distance(rows.row(from), rows.row(to)))
            }
            Self::Table(table) => table.row(from).stored(to).unwrap_or(f64::NEG_INFINITY),
        }
    }
}

/// Whether to search for `rows` in cells of those `among`, and not exactly.
fn cells_pay(matrix: Matrix, among: &[u32], rows: &[u32]) -> bool {
    let would_miss = matrix.columns() > WIDE_COLUMNS && EXACT_WIDE_ROWS.contains(&among.len());
    rows.len() > EXACT_ROWS && !would_miss
}

fn power(metric: Metric, distance: f64) -> f64 {
    if metric == Metric::Euclidean { distance * distance } else { distance }
}

impl<'a> Costs<'a> {
    /// The costs among some distinct `rows`.
    pub fn new(similarity: Similarity<'a>, rows: &[u32]) -> Self {
        let mut costs = Self { similarity, unit: 1.0, best: Vec::new() };
        let (sample, mut seen) = (spread_sample(rows, SAMPLE), Vec::new());
        if let Similarity::Table(table) = similarity {
            let best = |row: u32| {
                let mut best = f64::NEG_INFINITY;
                table.row(row).for_each(|to, value| {
                    best = if to != row as usize && value > best { value } else { best };
                });
                if best.is_finite() { best } else { 0.0 }
            };
            costs.best = table.all_rows().into_par_iter().map(best).collect();
            for &row in &sample {
                table.row(row).for_each(|to, _| seen.push(costs.between(row, to as u32)));
            }
        } else {
            seen.extend(sample.windows(2).map(|pair| costs.between(pair[0], pair[1])));
        }
        seen.retain(|cost| cost.is_normal());
        seen.sort_unstable_by(f64::total_cmp);
        // A power of two rounds nothing.
        costs.unit = seen.get(seen.len() / 2).map_or(1.0, |median| median.log2().floor().exp2());
        costs
    }

    /// The similarity that costs `row` nothing.
    pub fn origin(&self, row: u32) -> f64 {
        self.best.get(row as usize).copied().unwrap_or(0.0)
    }

    /// What it costs `from` to be served by `to`. Infinite if they have no similarity.
    pub fn between(&self, from: u32, to: u32) -> f64 {
        if from == to {
            return 0.0;
        }
        (self.origin(from) - self.similarity.between(from, to)) / self.unit
    }

    /// For each of `rows`, its links to the `k` cheapest of `among`, the cheapest first.
    ///
    /// `among` ascends. A list is shorter if the row has no similarity with this many.
    pub fn nearest(
        &self,
        among: &[u32],
        rows: &[u32],
        k: usize,
        accuracy: Accuracy,
        control: &Control,
    ) -> Result<Jagged<Link>> {
        let k = k.min(among.len());
        match self.similarity {
            _ if k == 0 || rows.is_empty() => {
                Ok(Jagged::group(&[], rows.len()).map(|_| Link::default()))
            }
            Similarity::Table(table) => self.look_up(table, among, rows, k, control),
            Similarity::Rows(matrix, metric)
                if accuracy == Accuracy::Approximate && cells_pay(matrix, among, rows) =>
            {
                let link = |row: u32, to: u32| Link {
                    to,
                    cost: self.between(row, among[to as usize]).min(LARGEST) as f32,
                };
                approximate_nearest(matrix, metric, among, rows, k, &link, control)
            }
            Similarity::Rows(matrix, metric) => {
                let link = |neighbor: &Neighbor| Link {
                    to: neighbor.index,
                    cost: (power(metric, neighbor.distance) / self.unit).min(LARGEST) as f32,
                };
                let copy =
                    (among.len() < matrix.rows()).then(|| OwnedMatrix::select(matrix, among));
                let data = copy.as_ref().map_or(matrix, OwnedMatrix::view);
                let index = Index::build(data, metric, Algorithm::Auto, control)?;
                let mut links = Jagged::with_room(rows.len().saturating_mul(k))?;
                for batch in rows.chunks(BATCH) {
                    for neighbors in
                        index.search(data, matrix, batch, Want::Nearest(k), control)?.iter()
                    {
                        links.push_list(neighbors.iter().map(link));
                    }
                }
                Ok(links)
            }
        }
    }

    fn look_up(
        &self,
        table: Matrix,
        among: &[u32],
        rows: &[u32],
        k: usize,
        control: &Control,
    ) -> Result<Jagged<Link>> {
        let mut places = vec![None; table.rows()];
        for (place, &row) in (0..).zip(among) {
            places[row as usize] = Some(place);
        }
        let task = |rows: &[u32]| {
            let (mut links, mut found) = (Jagged::default(), Vec::new());
            for &row in rows {
                control.check()?;
                found.extend(places[row as usize].map(|own| (0.0, own)));
                table.row(row).for_each(|to, value| {
                    if to != row as usize && value.is_finite() {
                        found.extend(places[to].map(|place| (self.origin(row) - value, place)));
                    }
                });
                let order =
                    |a: &(f64, u32), b: &(f64, u32)| a.0.total_cmp(&b.0).then(a.1.cmp(&b.1));
                if found.len() > k {
                    found.select_nth_unstable_by(k, order);
                    found.truncate(k);
                }
                found.sort_unstable_by(order);
                let link = |(cost, to): (f64, u32)| Link {
                    to,
                    cost: (cost / self.unit).min(LARGEST) as f32,
                };
                links.try_push_list(found.drain(..).map(link))?;
            }
            Ok(links)
        };
        Ok(Jagged::concat(rows.par_chunks(256).map(task).collect::<Result<_>>()?))
    }
}
