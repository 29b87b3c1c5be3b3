//! The training rows as the solver takes them: repeats merged, grouped by class, near rows adjacent.

use std::ops::Range;
use std::sync::Arc;

use crate::matrix::{Matrix, group_repeats};
use crate::pairwise::{Encoding, Points};
use crate::{Control, Jagged, Result};

/// Each point stands for the input rows that have the same values and the same label or target.
pub(super) struct Distinct {
    /// One input row for each point.
    pub rows: Vec<u32>,
    /// The sum of the bounds of each point's rows.
    pub bounds: Vec<f64>,
    /// The points of each class.
    pub classes: Vec<Range<u32>>,
    groups: Jagged<u32>,
    /// The group of each point.
    order: Vec<u32>,
}

impl Distinct {
    /// Merges the rows that have a positive bound. `tag` tells labels or targets apart.
    pub fn new(
        matrix: Matrix,
        bounds: &[f64],
        tag: impl Fn(u32) -> u64 + Sync,
        class_of: impl Fn(u32) -> u32,
        classes: usize,
    ) -> Self {
        let mut weighted = matrix.all_rows();
        weighted.retain(|&row| bounds[row as usize] > 0.0);
        let groups = group_repeats(matrix, &weighted, tag);
        let labels: Vec<u32> = groups.iter().map(|rows| class_of(rows[0])).collect();
        let by_class = Jagged::group(&labels, classes);
        let order = by_class.items().to_vec();
        let members = || order.iter().map(|&group| &groups[group as usize]);
        Self {
            rows: members().map(|rows| rows[0]).collect(),
            bounds: members()
                .map(|rows| rows.iter().map(|&row| bounds[row as usize]).sum())
                .collect(),
            classes: (0..classes)
                .map(|class| by_class.span(class))
                .map(|span| span.start as u32..span.end as u32)
                .collect(),
            groups,
            order,
        }
    }

    /// Puts each class in spatial order, so that distant tiles can be skipped.
    pub fn sort_spatially(
        &mut self,
        encoding: &Arc<Encoding>,
        matrix: Matrix,
        control: &Control,
    ) -> Result<()> {
        fn permute<E: Copy>(values: &mut [E], order: &[u32]) {
            let permuted: Vec<E> = order.iter().map(|&at| values[at as usize]).collect();
            values.copy_from_slice(&permuted);
        }
        for class in &self.classes {
            let span = class.start as usize..class.end as usize;
            let order = Points::<f32>::encode(encoding, matrix, &self.rows[span.clone()])?
                .spatial_order(control)?;
            permute(&mut self.rows[span.clone()], &order);
            permute(&mut self.bounds[span.clone()], &order);
            permute(&mut self.order[span], &order);
        }
        Ok(())
    }

    /// The input rows of a point, ascending.
    pub fn members(&self, point: u32) -> &[u32] {
        &self.groups[self.order[point as usize] as usize]
    }

    /// Gives a point's multiplier to as few of its rows as their `bounds` allow.
    pub fn distribute(
        &self,
        point: u32,
        beta: f64,
        bounds: &[f64],
        mut give: impl FnMut(u32, f64),
    ) {
        let mut left = beta.abs();
        let slack = left * 1e-12;
        for &row in self.members(point) {
            let bound = bounds[row as usize];
            let share = if left >= bound - slack { bound } else { left };
            give(row, share.copysign(beta));
            left -= share;
            if left <= slack {
                break;
            }
        }
    }
}
