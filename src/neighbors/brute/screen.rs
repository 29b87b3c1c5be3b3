//! Screening all pairs in float32 or in integers, on the rows or on a projection of them.
//!
//! That gives a lower bound on each distance, up to a known error. Only the rows that it cannot
//! rule out have their distance summed directly, so the result is exact.

use std::sync::Arc;

use super::projection::Projection;
use super::trial::cheapest_encoding;
use crate::matrix::{Matrix, group_repeats};
use crate::neighbors::collector::Collector;
use crate::neighbors::metric::Proxy;
use crate::pairwise::{Encoding, Panels, Points};
use crate::{Control, Jagged, Result};

/// A query's candidates are all settled once this many wait, which bounds their memory.
const MAX_WAITING: usize = 4096;
/// If one row in this many is wanted, most rows that are settled early would be displaced.
const LARGE_SHARE: usize = 16;

#[derive(Debug)]
pub(in crate::neighbors) struct Screen {
    projection: Option<Projection>,
    encoding: Arc<Encoding>,
    /// Equal rows tie, so no screen could tell them apart. Each group is packed once.
    groups: Jagged<u32>,
    panels: Panels<f32>,
}

impl Screen {
    pub(super) fn build(data: Matrix, proxy: Proxy, control: &Control) -> Result<Self> {
        let all = data.all_rows();
        let groups = group_repeats(data, &all, |_| 0);
        let firsts: Vec<u32> = groups.iter().map(|group| group[0]).collect();
        let (mut encoding, projection) = if proxy == Proxy::Bits {
            (Encoding::of_words(data.columns()), None)
        } else {
            let encoding = cheapest_encoding(data, data.columns(), control)?;
            let projection = Projection::fit(data, encoding.cost(), control)?;
            (encoding, projection)
        };
        let projected =
            projection.as_ref().map(|own| own.apply(data, &all, control)).transpose()?;
        let mut screened = data;
        if let Some(projected) = &projected {
            screened = Matrix::double(projected.view())?;
            encoding = cheapest_encoding(screened, data.columns(), control)?;
        }
        let encoding = Arc::new(encoding);
        let panels = Panels::encode(&encoding, screened, &firsts)?;
        Ok(Self { projection, encoding, groups, panels })
    }

    pub(super) fn search(
        &self,
        data: Matrix,
        queries: Matrix,
        rows: &[u32],
        collectors: Vec<Collector>,
        control: &Control,
    ) -> Result<Vec<Collector>> {
        let slots: Vec<u32> = (0..rows.len() as u32).collect();
        let points = if let Some(projection) = &self.projection {
            let projected = projection.apply(queries, rows, control)?;
            Points::encode(&self.encoding, Matrix::double(projected.view())?, &slots)?
        } else {
            Points::encode(&self.encoding, queries, rows)?
        };
        let begin = |((collector, &row), &slot): ((Collector, &u32), &u32)| {
            let error = self.projection.as_ref().map_or(0.0, |own| own.error(queries.row(row)));
            let is_large_share = collector.k >= self.panels.len() / LARGE_SHARE;
            let batch = if is_large_share { MAX_WAITING } else { collector.k.min(MAX_WAITING) };
            Candidates {
                collector,
                row,
                norm: points.norm(slot),
                error,
                waiting: Vec::new(),
                due: batch,
                threshold: f32::NEG_INFINITY,
            }
        };
        let mut all: Vec<Candidates> =
            collectors.into_iter().zip(rows).zip(&slots).map(begin).collect();
        for candidates in &mut all {
            candidates.update_threshold(&self.encoding);
        }
        let mut visit = |slot: usize, group: usize, value: f32| {
            let candidates = &mut all[slot];
            candidates.waiting.push((value, group as u32));
            if candidates.waiting.len() >= candidates.due {
                candidates.settle(candidates.collector.k, self, data, queries);
                if candidates.waiting.len() > MAX_WAITING / 2 {
                    candidates.settle(usize::MAX, self, data, queries);
                }
            }
            candidates.threshold
        };
        self.panels.screen(&points, &slots, self.panels.len(), &mut visit, control)?;
        let finish = |mut candidates: Candidates| {
            control.check()?;
            candidates.settle(candidates.collector.k, self, data, queries);
            candidates.settle(usize::MAX, self, data, queries);
            Ok(candidates.collector)
        };
        all.into_iter().map(finish).collect()
    }
}

/// The rows that passed one query's screen. Most wait, since nearer ones will rule them out.
struct Candidates {
    collector: Collector,
    row: u32,
    /// The query's squared length, encoded, and the error of projecting it.
    norm: f64,
    error: f64,
    /// (minus the screen's squared distance, group of equal rows)
    waiting: Vec<(f32, u32)>,
    /// How many may wait until the likeliest are settled.
    due: usize,
    threshold: f32,
}

impl Candidates {
    fn update_threshold(&mut self, encoding: &Encoding) {
        let limit =
            self.collector.proxy.sum(self.collector.radius + self.error) / encoding.unit().powi(2);
        let threshold = -(limit + encoding.distance_error::<f32>(self.norm, limit));
        self.threshold = if threshold.is_nan() { f32::NEG_INFINITY } else { threshold as f32 };
    }

    /// Measures up to `count` of the likeliest rows, and drops those that they rule out.
    fn settle(&mut self, count: usize, screen: &Screen, data: Matrix, queries: Matrix) {
        let mut waiting = std::mem::take(&mut self.waiting);
        let by_value = |&(value, _): &(f32, u32)| value.abs().to_bits();
        let count = count.min(waiting.len());
        if count < waiting.len() {
            waiting.select_nth_unstable_by_key(count, by_value);
        }
        waiting[..count].sort_unstable_by_key(by_value);
        for (value, group) in waiting.drain(..count) {
            if value < self.threshold {
                break;
            }
            let rows = &screen.groups[group as usize];
            let distance = self.collector.metric.distance(data.row(rows[0]), queries.row(self.row));
            if rows.iter().take_while(|&&row| self.collector.offer(row, distance)).count() > 0 {
                self.update_threshold(&screen.encoding);
            }
        }
        waiting.retain(|&(value, _)| value >= self.threshold);
        self.due = (2 * waiting.len()).saturating_add(self.collector.k).min(MAX_WAITING);
        self.waiting = waiting;
    }
}
