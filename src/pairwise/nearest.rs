//! Many neighbours of a few rows, by one pass over bare arrays that change too often to be indexed.

use fearless_simd::prelude::*;
use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use super::Panels;
use super::bare::{Streamed, distances, pack};
use super::strip::store_strip;
use crate::error::ensure;
use crate::simd::{Aligned, Isa, lanes, load, splat, vectorize};
use crate::{Control, Result};

/// The rows that are searched for together, so that each panel is read once for all.
pub(crate) const QUERIES: usize = 16;

/// Rows packed for searching among them.
pub(crate) struct Search {
    isa: Isa,
    shape: (usize, usize),
    panels: Aligned<f32>,
}

impl Search {
    pub fn new(isa: Isa, rows: &[f32], columns: usize) -> Result<Self> {
        let len = Panels::<f32>::width(isa) * columns;
        let mut panels = Aligned::filled(0.0, rows.len().next_multiple_of(len))?;
        let pairs = panels.par_chunks_mut(len).zip(rows.par_chunks(len)).with_min_len(64);
        pairs.for_each(|(panel, rows)| pack(rows, columns, panel));
        Ok(Self { isa, shape: (rows.len() / columns, columns), panels })
    }

    /// For each of `queries`, its `count` nearest rows, nearest first. Ties go to the earlier row.
    ///
    /// `nearness(queries, panel, out)` writes a strip for each query.
    pub fn nearest(
        &self,
        queries: &[f32],
        count: usize,
        nearness: &impl Fn(&[f32], &[f32], &mut [f32]),
    ) -> Vec<Vec<u32>> {
        let ((rows, columns), width) = (self.shape, Panels::<f32>::width(self.isa));
        let mut values = vec![0.0; queries.len() / columns * width];
        let best = || Best {
            kept: Vec::with_capacity(2 * count + width),
            least: f32::NEG_INFINITY,
            count,
        };
        let mut found: Vec<Best> = queries.chunks(columns).map(|_| best()).collect();
        for (first, panel) in (0..).step_by(width).zip(self.panels.chunks(width * columns)) {
            nearness(queries, panel, &mut values);
            vectorize!(self.isa, simd => for (best, strip) in found.iter_mut().zip(values.chunks_mut(width)) {
                strip[width.min(rows - first)..].fill(f32::NEG_INFINITY);
                best.offer(simd, strip, first as u32);
            });
        }
        found.into_iter().map(Best::rows).collect()
    }

    /// The same for many `queries`, with a row for each.
    pub fn table(
        &self,
        queries: &[f32],
        count: usize,
        nearness: impl Fn(&[f32], &[f32], &mut [f32]) + Sync,
        control: &Control,
    ) -> Result<Array2<u32>> {
        let (rows, columns) = self.shape;
        ensure!((1..=rows).contains(&count), "there are not that many rows");
        let mut nearest = Array2::zeros((queries.len() / columns, count));
        let chunks = nearest.as_slice_mut().unwrap_or_default().par_chunks_mut(QUERIES * count);
        chunks.zip(queries.par_chunks(QUERIES * columns)).try_for_each(|(out, queries)| {
            for (out, found) in out.chunks_mut(count).zip(self.nearest(queries, count, &nearness)) {
                out[..found.len()].copy_from_slice(&found);
            }
            control.check()
        })?;
        Ok(nearest)
    }
}

/// One query's candidates, and the nearness that a further one must exceed.
struct Best {
    /// Each has its distance's bits above its row, so that they sort as plain numbers.
    kept: Vec<u64>,
    least: f32,
    count: usize,
}

impl Best {
    /// The `values` of the rows from `first` on are at most 0.
    #[inline(always)]
    fn offer<S: Simd>(&mut self, simd: S, values: &[f32], first: u32) {
        let (lanes, least) = (lanes::<f32, S>(simd), splat(simd, self.least));
        for (first, values) in (first..).step_by(lanes).zip(values.chunks_exact(lanes)) {
            let mut nearer = load::<f32, S>(simd, values).simd_gt(least).to_bitmask();
            while nearer != 0 {
                let lane = nearer.trailing_zeros();
                let distance = values[lane as usize].abs().to_bits();
                self.kept.push(u64::from(distance) << 32 | u64::from(first + lane));
                nearer &= nearer - 1;
            }
        }
        if self.kept.len() > 2 * self.count {
            let farthest = *self.kept.select_nth_unstable(self.count - 1).1;
            self.least = -f32::from_bits((farthest >> 32) as u32);
            self.kept.truncate(self.count);
        }
    }

    fn rows(mut self) -> Vec<u32> {
        self.kept.sort_unstable();
        self.kept.into_iter().take(self.count).map(|key| key as u32).collect()
    }
}

/// For each of `queries`, the `count` nearest of `rows`, nearest first.
pub fn euclidean(
    isa: Isa,
    queries: ArrayView2<f32>,
    rows: ArrayView2<f32>,
    count: usize,
    control: &Control,
) -> Result<Array2<u32>> {
    let (columns, width) = (rows.ncols(), Panels::<f32>::width(isa));
    let fits = queries.is_standard_layout() && rows.is_standard_layout();
    ensure!(fits && columns > 0 && queries.ncols() == columns, "the rows do not fit one another");
    let nearness = |queries: &[f32], panel: &[f32], out: &mut [f32]| {
        vectorize!(isa, simd => distances(
            simd,
            Streamed::rows(queries, columns),
            panel,
            #[inline(always)]
            |row, strip| store_strip(simd, strip, &mut out[row * width..]),
        ));
    };
    let search = Search::new(isa, rows.to_slice().unwrap_or_default(), columns)?;
    search.table(queries.to_slice().unwrap_or_default(), count, nearness, control)
}
