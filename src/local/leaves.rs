//! The layout of the leaves' models, which is the same for SVMs and for ridges.

use ndarray::ArrayView2;

use crate::{Error, Result};

/// The leaves' kernel expansions, one after another in each list.
#[derive(Clone, Debug, Default)]
pub struct Leaves<T> {
    /// How many classes each leaf has seen. For regression, all rows are of the class 0.
    pub class_counts: Vec<u32>,
    /// Those classes, ascending.
    pub classes: Vec<u32>,
    /// How many vectors each of those has. A ridge's serve all its classes, and count for the first.
    pub class_sizes: Vec<u32>,
    /// The rows of those vectors.
    pub support: Vec<u32>,
    /// For each leaf, a matrix with a column for each vector.
    pub coefficients: Vec<T>,
    /// One for each output of a leaf.
    pub intercepts: Vec<T>,
}

/// One leaf's part of each list.
pub(super) struct LeafView<'a, T> {
    pub classes: &'a [u32],
    pub class_sizes: &'a [u32],
    pub support: &'a [u32],
    pub coefficients: ArrayView2<'a, T>,
    pub intercepts: &'a [T],
}

/// What the leaves have to fit.
#[derive(Clone, Copy)]
pub(super) struct Extent {
    pub leaves: usize,
    pub classes: usize,
    pub vectors: usize,
}

impl<T> Leaves<T> {
    pub(super) fn append(&mut self, other: Self) {
        self.class_counts.extend(other.class_counts);
        self.classes.extend(other.classes);
        self.class_sizes.extend(other.class_sizes);
        self.support.extend(other.support);
        self.coefficients.extend(other.coefficients);
        self.intercepts.extend(other.intercepts);
    }

    /// Cuts the lists into leaves. `shape` maps a leaf's number of classes to its rows of
    /// coefficients and its outputs.
    pub(super) fn views(
        &self,
        extent: Extent,
        shape: impl Fn(usize) -> (usize, usize),
    ) -> Result<Vec<LeafView<'_, T>>> {
        let (mut classes, mut class_sizes) = (&self.classes[..], &self.class_sizes[..]);
        let (mut support, mut coefficients) = (&self.support[..], &self.coefficients[..]);
        let mut intercepts = &self.intercepts[..];
        let next = |&count: &u32| {
            let count = count as usize;
            let (classes, class_sizes) =
                (classes.split_off(..count)?, class_sizes.split_off(..count)?);
            let (height, outputs) = shape(count);
            let support =
                support.split_off(..class_sizes.iter().map(|&size| size as usize).sum())?;
            let coefficients = coefficients.split_off(..height.checked_mul(support.len())?)?;
            let is_valid = classes.is_sorted_by(|a, b| a < b)
                && classes.iter().all(|&class| (class as usize) < extent.classes)
                && support.iter().all(|&row| (row as usize) < extent.vectors);
            is_valid.then_some(LeafView {
                classes,
                class_sizes,
                support,
                coefficients: ArrayView2::from_shape((height, support.len()), coefficients).ok()?,
                intercepts: intercepts.split_off(..outputs)?,
            })
        };
        let views: Option<Vec<_>> = self.class_counts.iter().map(next).collect();
        let left = classes.len()
            + class_sizes.len()
            + support.len()
            + coefficients.len()
            + intercepts.len();
        views
            .filter(|views| left == 0 && views.len() == extent.leaves)
            .ok_or_else(|| Error::Invalid("the leaves' arrays do not fit one another".into()))
    }
}
