//! Each row's nearest centre, exactly, looking again only at the rows that may have moved.
//!
//! A row keeps its centre while the triangle inequality shows that no other has caught up
//! (Hamerly, "Making k-means even faster", SDM 2010). The others are screened in float32, and
//! where that cannot tell two centres apart, the distances are summed in float64.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::KMeans;
use crate::matrix::Matrix;
use crate::pairwise::{Panels, Points};
use crate::simd::{Isa, TopTwo, lanes, load, splat, vectorize};
use crate::{Control, Result};

const ROWS_PER_TASK: usize = 2048;
/// The rows whose distances to all centres are held at once.
const BLOCK: usize = 128;

pub(super) struct Bounds {
    pub labels: Vec<u32>,
    /// By how much at least each row's centre is nearer than any other.
    leads: Vec<f64>,
}

impl Bounds {
    pub fn unknown(rows: usize) -> Self {
        Self { labels: vec![u32::MAX; rows], leads: vec![f64::NEG_INFINITY; rows] }
    }

    pub fn reassign(&mut self, place: usize, label: u32) {
        (self.labels[place], self.leads[place]) = (label, f64::NEG_INFINITY);
    }

    /// Follows centres that have moved by `shifts`. Returns which of them gained or lost a row.
    pub fn update(
        &mut self,
        data: &KMeans,
        centres: Matrix,
        shifts: &[f64],
        control: &Control,
    ) -> Result<Vec<bool>> {
        let all = centres.all_rows();
        let panels = Panels::pack(&Points::encode(data.points.encoding(), centres, &all)?, &all)?;
        let stride = panels.padded_len();
        let largest_shift = shifts.iter().copied().fold(0.0, f64::max);
        let task = |(task, (labels, leads)): (usize, (&mut [u32], &mut [f64]))| {
            let first = task * ROWS_PER_TASK;
            let (mut doubtful, mut count) = (vec![0; labels.len()], 0);
            for (place, (&label, lead)) in (first as u32..).zip(labels.iter().zip(&mut *leads)) {
                *lead -= shifts.get(label as usize).unwrap_or(&0.0) + largest_shift;
                doubtful[count] = place;
                count += usize::from(*lead <= 0.0 || lead.is_nan());
            }
            let (mut values, mut changed) = (vec![0.0; count.min(BLOCK) * stride], Vec::new());
            for places in doubtful[..count].chunks(BLOCK) {
                control.check()?;
                panels.block(&data.points, places, &mut values);
                vectorize!(Isa::current(), simd => {
                    for (&place, values) in places.iter().zip(values.chunks_exact_mut(stride)) {
                        let (label, lead) = choose(simd, data, centres, place, values);
                        let at = place as usize - first;
                        if label != labels[at] {
                            changed.extend([label, labels[at]]);
                        }
                        (labels[at], leads[at]) = (label, lead);
                    }
                });
            }
            Ok(changed)
        };
        let tasks =
            self.labels.par_chunks_mut(ROWS_PER_TASK).zip(self.leads.par_chunks_mut(ROWS_PER_TASK));
        let changed: Vec<Vec<u32>> = tasks.enumerate().map(task).collect::<Result<_>>()?;
        let mut is_stale = vec![false; all.len()];
        for label in changed.into_iter().flatten().filter(|&label| label != u32::MAX) {
            is_stale[label as usize] = true;
        }
        Ok(is_stale)
    }
}

/// A row's nearest centre and its lead, from minus the encoded squared distances to all, padded.
#[inline(always)]
fn choose<S: Simd>(
    simd: S,
    data: &KMeans,
    centres: Matrix,
    place: u32,
    values: &mut [f32],
) -> (u32, f64) {
    let (encoding, lanes) = (data.points.encoding(), lanes::<f32, S>(simd));
    let end = centres.rows().next_multiple_of(lanes);
    values[centres.rows()..end].fill(f32::MIN);
    let mut top = TopTwo::above(simd, f32::MIN);
    for values in values[..end].chunks_exact(lanes) {
        top.push(load(simd, values));
    }
    let (best, next) = top.finish();
    let (nearest, second) = (-f64::from(best), -f64::from(next));
    let error = encoding.distance_error::<f32>(data.points.norm(place), second.abs());
    if second - nearest > 2.0 * error {
        let mut label = 0;
        for (at, values) in (0..).step_by(lanes).zip(values[..end].chunks_exact(lanes)) {
            let found = load(simd, values).simd_eq(splat(simd, best)).to_bitmask();
            label = if found == 0 { label } else { at + found.trailing_zeros() };
        }
        return (label, ((second - error).sqrt() - (nearest + error).sqrt()) * encoding.unit());
    }
    let row = data.matrix.row(data.rows[place as usize]);
    let (mut label, mut least) = (0, f64::INFINITY);
    for (centre, &value) in (0..).zip(&values[..centres.rows()]) {
        if -f64::from(value) <= nearest + 2.0 * error {
            let distance = row.squared_distance(centres.row(centre));
            (label, least) = if distance < least { (centre, distance) } else { (label, least) };
        }
    }
    (label, 0.0)
}
