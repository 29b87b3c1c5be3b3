//! The linear kernel, whose sums collapse: Σⱼ wⱼ x·xⱼ = x·Σⱼ wⱼ xⱼ.

use rayon::prelude::*;

use super::{Gram, Product};
use crate::matrix::Matrix;
use crate::memory::filled;
use crate::pairwise::Points;
use crate::simd::Real;
use crate::{Control, Result};

/// A linear kernel matrix. Its products take one pass over the targets, in float64.
pub struct Linear<'a, T> {
    /// The encoded rows, for blocks.
    pub points: Points<T>,
    /// The input.
    pub matrix: Matrix<'a>,
    /// The input row of each point.
    pub rows: &'a [u32],
}

impl<T: Real> Gram<T> for Linear<'_, T> {
    fn block(&self, rows: &[u32], out: &mut [T], control: &Control) -> Result<()> {
        self.points.block(rows, out, control)
    }

    fn onto<'a>(&'a self, targets: &'a [u32], control: &'a Control) -> Result<Product<'a>> {
        let row = |point: u32| self.matrix.row(self.rows[point as usize]);
        let mut direction = filled(0.0, self.matrix.columns())?;
        Ok(Box::new(move |sources, weights| {
            control.check()?;
            for (&source, &weight) in sources.iter().zip(weights) {
                row(source).add_to(weight, &mut direction);
            }
            let sums = targets
                .par_iter()
                .with_min_len(1024)
                .map(|&target| row(target).dot(&direction))
                .collect();
            // Clearing by the sources' entries costs nothing in a sparse matrix's empty columns.
            for &source in sources {
                row(source).for_each(|column, _| direction[column] = 0.0);
            }
            Ok(sums)
        }))
    }
}
