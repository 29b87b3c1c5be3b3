//! The kernel matrix as the solver sees it: square blocks, and products with a few columns.

mod cached;
mod linear;
mod precomputed;
mod stored;

pub use cached::Cached;
pub use linear::Linear;
pub use precomputed::Precomputed;
pub use stored::Stored;

use crate::pairwise::{Panels, Points};
use crate::simd::Real;
use crate::{Control, Jagged, Result};

/// Takes source rows, weights and a sum for each of some fixed targets, to which it adds
/// Σⱼ weightⱼ K(target, sourceⱼ).
pub type Product<'a> = Box<dyn FnMut(&[u32], &[f64], &mut [f64]) -> Result<()> + 'a>;

/// How far a row's influence goes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Locality {
    /// Everywhere, as far as is known.
    Global,
    /// Values fall with distance, and one column of them is cheap.
    Local,
    /// The same, and most values are negligible.
    Narrow,
}

/// A symmetric kernel matrix.
pub trait Gram<T>: Sync {
    /// Writes the values between all `rows` into `out`, each row padded to whole panels.
    fn block(&self, rows: &[u32], out: &mut [T], control: &Control) -> Result<()>;

    /// Prepares for products onto `targets`.
    fn onto<'a>(&'a self, targets: &'a [u32], control: &'a Control) -> Result<Product<'a>>;

    /// How far a row's influence goes.
    fn locality(&self) -> Locality {
        Locality::Global
    }

    /// The places in `rows`, in compact groups of at most `size`, or all in one if there is no telling.
    fn granules(&self, rows: &[u32], _size: usize, _control: &Control) -> Result<Jagged<u32>> {
        Ok(Jagged::group(&vec![0; rows.len()], 1))
    }

    /// Whether a product onto this many targets keeps its values for later ones.
    fn keeps_columns_of(&self, _targets: usize) -> bool {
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
        let panels = Panels::pack_finely(self, targets)?;
        Ok(Box::new(move |sources, weights, sums| {
            panels.accumulate(self, sources, weights, sums, control)
        }))
    }

    fn locality(&self) -> Locality {
        match self.encoding() {
            encoding if encoding.has_cutoff() => Locality::Narrow,
            encoding if encoding.suits_differences() => Locality::Local,
            _ => Locality::Global,
        }
    }

    fn granules(&self, rows: &[u32], size: usize, control: &Control) -> Result<Jagged<u32>> {
        self.boxes(rows, size, control)
    }
}
