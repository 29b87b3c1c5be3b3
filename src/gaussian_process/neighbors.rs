//! The rows with the largest kernel values, and the variance that those leave.

use ndarray::{Array1, Array2};
use rayon::prelude::*;

use super::WarpedRows;
use crate::error::ensure;
use crate::linalg::cholesky::last_inverse_row;
use crate::simd::Aligned;
use crate::{Control, Result};

/// The rows that are searched for together, so that each panel is read once for all.
const QUERIES: usize = 16;
/// The neighbours that a variance is conditioned on.
const CONDITIONING_ROWS: usize = 24;

/// Rows packed for searching among them.
struct Search<'a> {
    rows: WarpedRows<'a>,
    panels: Vec<Aligned<f32>>,
}

impl<'a> Search<'a> {
    fn new(rows: WarpedRows<'a>) -> Result<Self> {
        let firsts = (0..rows.len()).into_par_iter().step_by(rows.width());
        Ok(Self { rows, panels: firsts.map(|first| rows.panel(first)).collect::<Result<_>>()? })
    }

    /// For each of `queries`, its `count` nearest rows, nearest first. Ties go to the earlier row.
    fn nearest(&self, queries: WarpedRows, count: usize) -> Vec<Vec<u32>> {
        let by_nearness = |a: &(f32, u32), b: &(f32, u32)| b.0.total_cmp(&a.0).then(a.1.cmp(&b.1));
        let width = self.rows.width();
        let mut values = vec![0.0; queries.len() * width];
        // Each query's candidates, and the value that a further one must exceed.
        let mut found = vec![(Vec::with_capacity(2 * count + width), -1.0); queries.len()];
        for (first, panel) in (0..).step_by(width).zip(&self.panels) {
            queries.values(panel, &mut values);
            for ((kept, least), strip) in found.iter_mut().zip(values.chunks(width)) {
                if strip.iter().fold(false, |any, value| any | (value > least)) {
                    let rows = strip.iter().copied().zip(first..self.rows.len() as u32);
                    kept.extend(rows.filter(|(value, _)| value > least));
                }
                if kept.len() > 2 * count {
                    *least = kept.select_nth_unstable_by(count - 1, by_nearness).1.0;
                    kept.truncate(count);
                }
            }
        }
        let best = |(mut kept, _): (Vec<(f32, u32)>, f32)| {
            kept.sort_unstable_by(by_nearness);
            kept.into_iter().take(count).map(|(_, row)| row).collect()
        };
        found.into_iter().map(best).collect()
    }
}

/// For each of `queries`, the `count` of `rows` with the largest kernel values.
pub fn nearest(
    queries: WarpedRows,
    rows: WarpedRows,
    count: usize,
    control: &Control,
) -> Result<Array2<u32>> {
    queries.check_like(rows)?;
    ensure!((1..=rows.len()).contains(&count), "there are not that many rows");
    let (search, mut nearest) = (Search::new(rows)?, Array2::zeros((queries.len(), count)));
    let chunks = nearest.as_slice_mut().unwrap_or_default().par_chunks_mut(QUERIES * count);
    chunks.enumerate().try_for_each(|(index, out)| {
        let found = search.nearest(queries.part(index * QUERIES, QUERIES), count);
        out.iter_mut().zip(found.into_iter().flatten()).for_each(|(out, row)| *out = row);
        control.check()
    })?;
    Ok(nearest)
}

/// The variance of each query's target, given those of its nearest `rows`, where all have `noise`.
///
/// That bounds the posterior variance from above, and closely: Vecchia, JRSS B 50(2), 1988.
/// `left_out` has for each query a row to leave out, or a number that is none.
pub fn local_variances(
    queries: WarpedRows,
    rows: WarpedRows,
    noise: f64,
    left_out: &[i64],
    control: &Control,
) -> Result<Array1<f64>> {
    queries.check_like(rows)?;
    ensure!(left_out.len() == queries.len() && noise > 0.0, "the variances lack an input");
    let (search, mut variances) = (Search::new(rows)?, vec![0.0; queries.len()]);
    variances.par_chunks_mut(QUERIES).enumerate().try_for_each(|(index, out)| {
        let found = search.nearest(queries.part(index * QUERIES, QUERIES), CONDITIONING_ROWS + 1);
        for ((query, out), near) in (index * QUERIES..).zip(out).zip(found) {
            let near = near.into_iter().filter(|&row| i64::from(row) != left_out[query]);
            let near = near.take(CONDITIONING_ROWS).map(|row| rows.row(row as usize));
            let gathered: Vec<f32> = near.chain([queries.row(query)]).flatten().copied().collect();
            *out = last_variance(rows.with_values(&gathered), noise)?;
        }
        control.check()
    })?;
    Ok(variances.into())
}

/// Of the last row's target, given the others'.
fn last_variance(rows: WarpedRows, noise: f64) -> Result<f64> {
    let (size, width) = (rows.len(), rows.width());
    let (mut matrix, mut values) = (vec![0.0; size * size], vec![0.0; size * width]);
    for first in (0..size).step_by(width) {
        rows.values(&rows.panel(first)?, &mut values);
        for (out, strip) in matrix.chunks_mut(size).zip(values.chunks(width)) {
            out[first..].iter_mut().zip(strip).for_each(|(out, &value)| *out = value.into());
        }
    }
    matrix.iter_mut().step_by(size + 1).for_each(|entry| *entry += noise);
    let mut inverse = vec![0.0; size];
    last_inverse_row(&mut matrix, &mut inverse);
    Ok(inverse[size - 1].powi(-2))
}
