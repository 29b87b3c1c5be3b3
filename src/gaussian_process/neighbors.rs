//! The rows with the largest kernel values, and the variance that those leave.

use ndarray::{Array1, Array2};
use rayon::prelude::*;

use super::WarpedRows;
use crate::error::ensure;
use crate::linalg::cholesky::last_inverse_row;
use crate::pairwise::nearest::{QUERIES, Search};
use crate::{Control, Result};

/// The neighbours that a variance is conditioned on.
const CONDITIONING_ROWS: usize = 24;

/// For each of `queries`, the `count` of `rows` with the largest kernel values.
pub fn nearest(
    queries: WarpedRows,
    rows: WarpedRows,
    count: usize,
    control: &Control,
) -> Result<Array2<u32>> {
    queries.check_like(rows)?;
    let nearness = |some: &[f32], panel: &[f32], out: &mut [f32]| {
        rows.with_values(some).logarithms(panel, out);
    };
    Search::new(rows.isa, rows.values, rows.columns)?.table(
        queries.values,
        count,
        nearness,
        control,
    )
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
    let (search, mut variances) =
        (Search::new(rows.isa, rows.values, rows.columns)?, vec![0.0; queries.len()]);
    let nearness = |some: &[f32], panel: &[f32], out: &mut [f32]| {
        rows.with_values(some).logarithms(panel, out);
    };
    variances.par_chunks_mut(QUERIES).enumerate().try_for_each(|(index, out)| {
        let found = search.nearest(
            queries.part(index * QUERIES, QUERIES).values,
            CONDITIONING_ROWS + 1,
            &nearness,
        );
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
