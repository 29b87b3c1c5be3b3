//! Trying on a sample whether a cheaper screen pays for the further pairs that pass it.

use std::sync::Arc;

use crate::matrix::{Matrix, spread_sample};
use crate::pairwise::{Encoding, Kernel, Panels, Points};
use crate::{Control, Result};

/// The rows of a trial, and those of them that stand in for queries.
pub(super) const SAMPLE: usize = 1024;
pub(super) const PROBES: usize = 32;
/// A pair that passes the screen costs this many times the tile kernel's work, column for column.
pub(super) const PASSING_COST: f64 = 25.0;
/// A screen replaces another if it costs less than this share of it.
pub(super) const WORTHWHILE: f64 = 0.7;

/// Floats or integers, for screening `rows` that stand for rows of this many `columns`.
pub(super) fn cheapest_encoding(
    rows: Matrix,
    columns: usize,
    control: &Control,
) -> Result<Encoding> {
    let all = rows.all_rows();
    let floats = Encoding::fit(Kernel::Distance, rows, &all);
    let integers = (all.len() > 2 * SAMPLE).then(|| floats.rounding_to_integers(rows, &all));
    let Some(integers) = integers.flatten() else { return Ok(floats) };

    let sample = spread_sample(&all, SAMPLE);
    let probes: Vec<u32> = (0..SAMPLE as u32).step_by(SAMPLE / PROBES).collect();
    let distances = |encoding: &Encoding| {
        let points = Points::<f32>::encode(&Arc::new(encoding.clone()), rows, &sample)?;
        let block = Panels::pack(&points, &points.all_rows())?.par_block(&points, &probes, control);
        block.map(|block| (points, block))
    };
    let ((_, exact), (points, bounds)) = (distances(&floats)?, distances(&integers)?);
    let mut passing = 0;
    for ((&probe, exact), bounds) in
        probes.iter().zip(exact.chunks(SAMPLE)).zip(bounds.chunks(SAMPLE))
    {
        let others = (0..SAMPLE).filter(|&other| other != probe as usize);
        let nearest = others.clone().map(|other| -f64::from(exact[other])).fold(f64::MAX, f64::min);
        let limit = nearest + integers.distance_error::<f32>(points.norm(probe), nearest);
        passing += others
            .filter(|&other| {
                -f64::from(bounds[other]) <= limit && -f64::from(exact[other]) > nearest
            })
            .count();
    }
    let price = PASSING_COST * columns as f64 / (PROBES * SAMPLE) as f64;
    let pays = integers.cost() + price * (passing as f64) < WORTHWHILE * floats.cost();
    Ok(if pays { integers } else { floats })
}
