//! A few rows stored column after column, so that a vector measures several at once: the leaves of
//! both trees, and what brute force scans where the tile kernel has no product for the metric.

use fearless_simd::prelude::*;

use super::collector::Collector;
use super::metric::Proxy;
use crate::Result;
use crate::matrix::{Matrix, PARTIAL_SUMS, Row};
use crate::memory::filled;
use crate::simd::{Isa, MAX_LANES, Vector, lanes, load, splat, vectorize};

/// Adding this to a word leaves its bits in the low end of the mantissa.
const WORD_ORIGIN: f64 = (1_u64 << 52) as f64;

/// A copy of some rows.
#[derive(Debug)]
pub(super) struct Block {
    pub ids: Vec<u32>,
    /// Two vectors' worth of padding follows the last column.
    values: Vec<f64>,
    /// Whether all rows are equal. They are then in the order of their ids.
    uniform: bool,
}

/// A query on its way through blocks.
pub(super) struct Probe<'a> {
    pub query: &'a [f64],
    pub collector: Collector,
    /// How many rows have been measured.
    pub measured: usize,
    row: Vec<f64>,
}

impl<'a> Probe<'a> {
    pub fn new(query: &'a [f64], collector: Collector) -> Self {
        Self { query, collector, measured: 0, row: Vec::new() }
    }
}

impl Block {
    /// Copies the rows `ids` of `data`.
    pub fn gather(data: Matrix, ids: &[u32]) -> Result<Self> {
        let mut values = filled(0.0, ids.len() * data.columns() + MAX_LANES)?;
        for (at, &id) in ids.iter().enumerate() {
            data.row(id).for_each(|column, value| values[column * ids.len() + at] = value);
        }
        Ok(Self { ids: ids.to_vec(), values, uniform: false })
    }

    /// The same for a leaf, where any number of equal rows must not slow a search down.
    pub fn leaf(data: Matrix, ids: &[u32]) -> Result<Self> {
        let mut block = Self::gather(data, ids)?;
        block.uniform = ids.iter().all(|&id| data.row(id) == data.row(ids[0]));
        if block.uniform {
            block.ids.sort_unstable();
        }
        Ok(block)
    }

    /// Appends the proxy between `query` and each row to `out`.
    pub fn measure(&self, proxy: Proxy, query: &[f64], out: &mut Vec<f64>) {
        let end = out.len() + self.ids.len();
        vectorize!(Isa::current(), simd => {
            for first in (0..self.ids.len()).step_by(2 * lanes::<f64, _>(simd)) {
                for sums in self.sums(simd, proxy, query, first) {
                    out.extend(if proxy == Proxy::Euclidean { sums.sqrt() } else { sums }.as_slice());
                }
            }
        });
        out.truncate(end);
    }

    /// Offers each row within the probe's radius to its collector.
    pub fn scan(&self, isa: Isa, probe: &mut Probe) {
        vectorize!(isa, simd => {
            let lanes = lanes::<f64, _>(simd);
            for first in (0..self.ids.len()).step_by(2 * lanes) {
                probe.measured += 2 * lanes;
                let [low, high] = self.sums(simd, probe.collector.proxy, probe.query, first);
                let limit = splat(simd, probe.collector.limit);
                let close = low.simd_le(limit).to_bitmask() | high.simd_le(limit).to_bitmask() << lanes;
                let mut entered = false;
                if close != 0 {
                    let mut sums = [0.0; MAX_LANES];
                    low.store_slice(&mut sums[..lanes]);
                    high.store_slice(&mut sums[lanes..][..lanes]);
                    let present = (1 << (self.ids.len() - first).min(MAX_LANES)) - 1;
                    entered = self.offer(first, &sums, close & present, probe);
                }
                // After a refusal, all the equal rows that follow would be refused too.
                if self.uniform && !entered {
                    break;
                }
            }
        });
    }

    /// Offers the rows from `first` on whose bits are set in `close`. Returns whether any entered.
    fn offer(
        &self,
        first: usize,
        sums: &[f64; MAX_LANES],
        mut close: u64,
        probe: &mut Probe,
    ) -> bool {
        let Probe { query, collector, row, .. } = probe;
        // Narrow rows' sums are in the order of the distance's own.
        let sums_are_exact = collector.metric.is_proxy() && query.len() <= PARTIAL_SUMS;
        let mut entered = false;
        while close != 0 {
            let lane = close.trailing_zeros() as usize;
            close &= close - 1;
            let distance = match sums[lane % MAX_LANES] {
                sum if sum > collector.limit => continue,
                sum if sums_are_exact && collector.proxy != Proxy::Euclidean => sum,
                sum if sums_are_exact && sum.is_normal() => sum.sqrt(),
                _ => {
                    row.clear();
                    row.extend(
                        self.values[first + lane..]
                            .iter()
                            .step_by(self.ids.len())
                            .take(query.len()),
                    );
                    collector.metric.distance(Row::Double(row), Row::Double(query))
                }
            };
            entered |= collector.offer(self.ids[first + lane], distance);
        }
        entered
    }

    /// The proxy's sums between `query` and two vectors of rows.
    #[inline(always)]
    fn sums<S: Simd>(
        &self,
        simd: S,
        proxy: Proxy,
        query: &[f64],
        first: usize,
    ) -> [Vector<f64, S>; 2] {
        let (zero, one, origin) =
            (splat(simd, 0.0_f64), splat(simd, 1.0_f64), splat(simd, WORD_ORIGIN));
        let lanes = lanes::<f64, S>(simd);
        // A macro, for a closure would not inherit the instruction set.
        macro_rules! fold {
            (|$sum:ident, $x:ident, $y:ident| $step:expr) => {{
                let mut sums = [zero; 2];
                for (column, &value) in query.iter().enumerate() {
                    let values = &self.values[column * self.ids.len() + first..][..2 * lanes];
                    for half in 0..2 {
                        let ($sum, $x, $y) =
                            (sums[half], load(simd, &values[half * lanes..]), splat(simd, value));
                        sums[half] = $step;
                    }
                }
                sums
            }};
        }
        match proxy {
            Proxy::Euclidean => fold!(|sum, x, y| sum + (x - y) * (x - y)),
            Proxy::Manhattan => fold!(|sum, x, y| sum + (x - y).abs()),
            Proxy::Chebyshev => fold!(|sum, x, y| sum.max((x - y).abs())),
            Proxy::Hamming => fold!(|sum, x, y| sum + x.simd_eq(y).select(zero, one)),
            Proxy::Bits => fold!(|sum, x, y| {
                let count = ((x + origin).to_bits() ^ (y + origin).to_bits()).count_ones();
                sum + (<Vector<f64, S>>::from_bits(origin.to_bits() + count) - origin)
            }),
        }
    }
}
