//! A network's parameters, which lie in one vector.

/// How many of each part a network has.
#[derive(Clone, Copy, Debug)]
#[allow(missing_docs, reason = "the fields are counts")]
pub struct Shape {
    pub centres: usize,
    pub columns: usize,
    pub outputs: usize,
    /// Without it, M is the identity and is left out.
    pub is_mixed: bool,
}

/// The parts in their order. Matrices are row-major, and c and β have a row for each centre.
pub(super) struct Parts<V> {
    pub centres: V,
    pub log_widths: V,
    pub coefficients: V,
    pub intercepts: V,
    pub log_scales: V,
    pub mixing: V,
}

impl Shape {
    /// Whether there is something of each part, and `len` is the number of parameters.
    pub(super) fn fits(self, len: usize) -> bool {
        let mut total = 0;
        self.parts(|size| total += size);
        self.centres > 0 && self.columns > 0 && self.outputs > 0 && total == len
    }

    pub(super) fn split<T>(self, mut all: &[T]) -> Parts<&[T]> {
        self.parts(|size| all.split_off(..size).unwrap_or_default())
    }

    pub(super) fn split_mut<T>(self, mut all: &mut [T]) -> Parts<&mut [T]> {
        self.parts(|size| all.split_off_mut(..size).unwrap_or_default())
    }

    fn parts<V>(self, mut next: impl FnMut(usize) -> V) -> Parts<V> {
        Parts {
            centres: next(self.centres * self.columns),
            log_widths: next(self.centres),
            coefficients: next(self.centres * self.outputs),
            intercepts: next(self.outputs),
            log_scales: next(self.columns),
            mixing: next(if self.is_mixed { self.columns * self.columns } else { 0 }),
        }
    }
}
