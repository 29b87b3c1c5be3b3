//! The walls between the parts of one granule.
//!
//! A row belongs to the part j with the least ‖x − cⱼ‖² + offsetⱼ. So the parts form a power diagram
//! (Aurenhammer, SIAM Journal on Computing 16(1), 1987), and each wall is a hyperplane.

use std::sync::Arc;

use crate::Result;
use crate::matrix::Matrix;
use crate::pairwise::{Encoding, Kernel, Panels, Points};

/// The rows whose distances to all centres are held at once.
const BLOCK: usize = 128;

/// Training and prediction both place rows by this, and a row's place depends on that row alone.
#[derive(Debug)]
pub(super) struct Walls {
    encoding: Arc<Encoding>,
    panels: Panels<f64>,
    /// In the encoding's squared units.
    offsets: Vec<f64>,
}

impl Walls {
    /// The walls between the `parts`, which are rows of `centres` and indices into `offsets`.
    pub fn new(centres: Matrix, offsets: &[f64], parts: &[u32]) -> Result<Self> {
        let encoding = Arc::new(Encoding::fit(Kernel::Distance, centres, parts));
        let points = Points::encode(&encoding, centres, parts)?;
        let squared_unit = encoding.unit().powi(2);
        Ok(Self {
            panels: Panels::pack(&points, &points.all_rows())?,
            offsets: parts.iter().map(|&part| offsets[part as usize] / squared_unit).collect(),
            encoding,
        })
    }

    /// Calls `visit(index in rows, part, each part's score)`. The row's own part scores highest.
    #[inline]
    pub fn place(
        &self,
        matrix: Matrix,
        rows: &[u32],
        mut visit: impl FnMut(usize, usize, &[f64]),
    ) -> Result<()> {
        let stride = self.panels.padded_len();
        let mut block = vec![0.0; BLOCK.min(rows.len()) * stride];
        for (first, rows) in (0..).step_by(BLOCK).zip(rows.chunks(BLOCK)) {
            let points = Points::encode(&self.encoding, matrix, rows)?;
            self.panels.block(&points, &points.all_rows(), &mut block);
            for (place, scores) in (first..first + rows.len()).zip(block.chunks_exact_mut(stride)) {
                let (mut part, mut best) = (0, f64::NEG_INFINITY);
                for (at, (score, offset)) in scores.iter_mut().zip(&self.offsets).enumerate() {
                    *score -= offset;
                    (part, best) = if *score > best { (at, *score) } else { (part, best) };
                }
                visit(place, part, &scores[..self.offsets.len()]);
            }
        }
        Ok(())
    }

    /// For each pair of the `parts`, the factor from a lead in score to the distance from their wall.
    pub fn inverse_norms(&self, centres: Matrix, parts: &[u32]) -> Vec<f64> {
        let squared_unit = self.encoding.unit().powi(2);
        let slope = |a: u32, b: u32| {
            squared_unit / (2.0 * centres.row(a).squared_distance(centres.row(b)).sqrt())
        };
        parts.iter().flat_map(|&a| parts.iter().map(move |&b| slope(a, b))).collect()
    }
}
