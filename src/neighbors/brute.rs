//! Tiled brute force, for wide or sparse rows.
//!
//! The tile kernel screens all pairs in float32. Only a row that, allowing for that pass's error,
//! could enter a query's list has its distance summed directly in float64, so the result is exact.

use std::sync::Arc;

use rayon::prelude::*;

use super::collector::{Nearest, Neighbor};
use crate::error::{ensure, filled};
use crate::matrix::Matrix;
use crate::pairwise::{Frame, Kernel, Panels, Points};
use crate::simd::Real;
use crate::{Control, Result};

/// Queries for each task: enough to repay a pass over the panels.
const QUERIES: usize = 128;

/// The `k` nearest of the `data` rows to each of the `queries` rows, in turn.
pub fn brute_force(
    data: (Matrix, &[u32]),
    queries: (Matrix, &[u32]),
    k: usize,
    control: &Control,
) -> Result<Vec<Neighbor>> {
    ensure!((1..=data.1.len()).contains(&k), "k is {k}, but there are {} rows", data.1.len());
    ensure!(data.0.columns() == queries.0.columns(), "the queries and the data differ in width");
    let frame = Arc::new(Frame::fit(Kernel::Distance, data.0, data.1));
    let points = Points::<f32>::encode(&frame, data.0, data.1)?;
    let panels = Panels::pack(&points, &points.all_rows())?;
    let mut found = filled(Neighbor::NONE, queries.1.len().saturating_mul(k))?;
    found.par_chunks_mut(QUERIES * k).zip(queries.1.par_chunks(QUERIES)).try_for_each(
        |(found, rows)| {
            let encoded = Points::<f32>::encode(&frame, queries.0, rows)?;
            let mut lists: Vec<Nearest> = rows.iter().map(|_| Nearest::new(k)).collect();
            let mut visit = |slot: usize, index: usize| {
                let squared_distance =
                    data.0.row(data.1[index]).squared_distance(queries.0.row(rows[slot]));
                lists[slot].offer(Neighbor { squared_distance, index: index as u32 });
                let bound = lists[slot].bound() / frame.squared_unit();
                f32::of(-(bound + frame.distance_error::<f32>(encoded.norm(slot as u32), bound)))
            };
            panels.screen(&encoded, &encoded.all_rows(), &mut visit, control)?;
            for (list, out) in lists.into_iter().zip(found.chunks_exact_mut(k)) {
                list.finish(out);
            }
            Ok(())
        },
    )?;
    Ok(found)
}
