//! The kernel matrix as the solver sees it: square blocks, and products with a few columns.

mod cached;
mod linear;
mod precomputed;

pub use cached::Cached;
pub use linear::Linear;
pub use precomputed::Precomputed;

use crate::pairwise::{Layout, Panels, Points};
use crate::simd::Real;
use crate::{Control, Result};

/// Maps (source rows, weights) to Σⱼ weightⱼ K(target, sourceⱼ) for each of some fixed targets.
pub type Product<'a> = Box<dyn FnMut(&[u32], &[f64]) -> Result<Vec<f64>> + 'a>;

/// A symmetric kernel matrix that is never formed whole.
pub trait Gram<T>: Sync {
    /// Writes the values between all `rows` into `out`, each row padded to whole panels.
    fn block(&self, rows: &[u32], out: &mut [T], control: &Control) -> Result<()>;

    /// Prepares for products onto `targets`.
    fn onto<'a>(&'a self, targets: &'a [u32], control: &'a Control) -> Result<Product<'a>>;

    /// Whether values fall with distance, and one column of them is cheap.
    fn is_local(&self) -> bool {
        false
    }

    /// Whether problems reuse one another's values, and so are best solved one after another.
    fn is_shared(&self) -> bool {
        false
    }
}

/// Computes every value afresh, which for narrow rows is faster than reading it from memory.
impl<T: Real> Gram<T> for Points<T> {
    fn block(&self, rows: &[u32], out: &mut [T], control: &Control) -> Result<()> {
        Panels::pack(self, rows)?.par_block_into(self, rows, out, control)
    }

    fn onto<'a>(&'a self, targets: &'a [u32], control: &'a Control) -> Result<Product<'a>> {
        let panels = Panels::pack(self, targets)?;
        Ok(Box::new(move |sources, weights| {
            let mut sums = vec![0.0; targets.len()];
            panels.accumulate(self, sources, weights, &mut sums, control)?;
            Ok(sums)
        }))
    }

    fn is_local(&self) -> bool {
        self.encoding().layout() == Layout::Differences
    }
}
