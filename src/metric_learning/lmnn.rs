//! Large margin nearest neighbours (Weinberger and Saul, JMLR 10, 2009).
//!
//! With d the squared distance, j a target of row i and l one of its impostors from other classes:
//!
//! ```text
//! loss = (1 − μ) Σ over i, j of d(i,j) + μ Σ over i, j, l of max(0, 1 + d(i,j) − d(i,l))
//! ```

use ndarray::{Array2, ArrayView2};
use rayon::prelude::*;

use crate::error::ensure;
use crate::matrix::{Matrix, Row};
use crate::memory::zeros;
use crate::simd::{Isa, vectorize};
use crate::{Control, Result};

/// The rows of one task.
const CHUNK: usize = 256;

/// A row, another, and the factor on their squared distance in the loss.
type Term = (u32, u32, f64);

/// The loss and its gradient, with μ = `push`.
///
/// `targets` and `impostors` list some rows for each row, whose own number stands for none.
pub fn loss(
    mapped: ArrayView2<f64>,
    targets: ArrayView2<u32>,
    impostors: ArrayView2<u32>,
    push: f64,
    control: &Control,
) -> Result<(f64, Array2<f64>)> {
    let (len, matrix) = (mapped.nrows(), Matrix::double(mapped)?);
    let fits = |lists: ArrayView2<u32>| {
        lists.nrows() == len && lists.iter().all(|&row| (row as usize) < len)
    };
    ensure!(
        fits(targets) && fits(impostors),
        "each row needs targets and impostors among the rows"
    );
    let task = |rows: &[u32]| {
        let (mut loss, mut terms) = (0.0, Vec::new());
        vectorize!(Isa::current(), _simd => {
            for &row in rows {
                loss += add_terms(matrix, row, targets, impostors, push, &mut terms);
            }
        });
        control.check().map(|()| (loss, terms))
    };
    let parts: Vec<_> = matrix.all_rows().par_chunks(CHUNK).map(task).collect::<Result<_>>()?;

    let mut gradient = zeros(mapped.dim())?;
    let (flat, width) = (gradient.as_slice_mut().unwrap_or_default(), mapped.ncols());
    let values = mapped.as_slice().unwrap_or_default();
    for (_, terms) in &parts {
        control.check()?;
        for &(row, other, factor) in terms {
            for (to, from) in [
                (row as usize * width, other as usize * width),
                (other as usize * width, row as usize * width),
            ] {
                let differences = values[to..].iter().zip(&values[from..]).map(|(a, b)| a - b);
                for (out, difference) in flat[to..][..width].iter_mut().zip(differences) {
                    *out += 2.0 * factor * difference;
                }
            }
        }
    }
    Ok((parts.iter().map(|(loss, _)| loss).sum(), gradient))
}

/// Appends the terms of one row, and returns its part of the loss.
#[inline(always)]
fn add_terms(
    matrix: Matrix,
    row: u32,
    targets: ArrayView2<u32>,
    impostors: ArrayView2<u32>,
    push: f64,
    terms: &mut Vec<Term>,
) -> f64 {
    let (own, first): (Row, _) = (matrix.row(row), terms.len());
    let mut distances = Vec::with_capacity(targets.ncols());
    for &target in targets.row(row as usize).into_iter().filter(|&&target| target != row) {
        distances.push(own.squared_distance(matrix.row(target)));
        terms.push((row, target, 1.0 - push));
    }
    let mut loss = (1.0 - push) * distances.iter().sum::<f64>();
    for &impostor in impostors.row(row as usize).into_iter().filter(|&&impostor| impostor != row) {
        let (distance, mut factor) = (own.squared_distance(matrix.row(impostor)), 0.0);
        for (term, to_target) in terms[first..].iter_mut().zip(&distances) {
            let violation = 1.0 + to_target - distance;
            if violation > 0.0 {
                loss += push * violation;
                term.2 += push;
                factor -= push;
            }
        }
        if factor != 0.0 {
            terms.push((row, impostor, factor));
        }
    }
    loss
}
