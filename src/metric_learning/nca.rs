//! Neighbourhood components analysis (Goldberger, Roweis, Hinton and Salakhutdinov, 2004).
//!
//! ```text
//! p(i,j) = exp(−‖zi − zj‖²) / Σ over l ≠ i of exp(−‖zi − zl‖²)
//! p(i)   = Σ over j ≠ i in i's class of p(i,j),    loss = −Σ p(i)
//! w(i,j) = p(i,j) · ([j is in i's class] − p(i))
//! ∂loss/∂zi = 2 Σ over j of (w(i,j) + w(j,i)) (zi − zj)
//! ```
//!
//! Once the map has spread the rows, few of a row's p(i,j) matter, and only those are summed.

use std::f64::consts::LOG2_E;
use std::ops::Range;
use std::sync::Arc;

use fearless_simd::prelude::*;
use ndarray::{Array2, ArrayView2, Axis};

use crate::error::ensure;
use crate::matrix::Matrix;
use crate::memory::filled;
use crate::pairwise::bare::{Streamed, products, sums_over_lanes};
use crate::pairwise::strip::{VECTORS, load_strip, store_strip};
use crate::pairwise::{Encoding, Kernel, Panels, Points};
use crate::simd::{Aligned, Isa, Real, lanes, load, splat, sum_over, unroll, vectorize};
use crate::{Control, Result};

/// The rows of w that are held at once.
const BATCH: usize = 32;
/// The panels that are multiplied together, in the second-level cache.
const PANELS: usize = 16;
/// The rows of one task, which has a whole gradient of its own.
const TASK_ROWS: usize = 256;
/// Fewer rows take no time in float64.
const LEAST_FLOAT32_ROWS: usize = 1024;
/// A row of w is sparse if all but one term in this many are negligible.
const SPARSE_SHARE: usize = 5;

/// The loss and its gradient. The rows of `mapped` are grouped into classes of `class_sizes`.
///
/// Float32 is used if it leaves the logarithm of each p(i,j) within `error`. A row's least terms,
/// which together are under that share of its sum, may then be left out.
pub fn loss(
    mapped: ArrayView2<f64>,
    class_sizes: &[usize],
    error: f64,
    control: &Control,
) -> Result<(f64, Array2<f64>)> {
    let len = mapped.nrows();
    ensure!(
        len > 1 && class_sizes.iter().sum::<usize>() == len,
        "each of at least two rows needs a class"
    );
    let matrix = Matrix::double(mapped)?;
    let all = matrix.all_rows();
    let encoding = Arc::new(Encoding::fit(Kernel::Distance, matrix, &all));
    if len >= LEAST_FLOAT32_ROWS {
        let (points, unit) = (Points::<f32>::encode(&encoding, matrix, &all)?, encoding.unit());
        let worst = f32::ROUNDING * encoding.roundings(points.max_norm()) * unit * unit;
        if worst <= error && unit * f32::LARGEST > 1.0 {
            return loss_of(points, mapped, class_sizes, error, control);
        }
    }
    let points = Points::encode_exactly(&encoding, matrix, &all)?;
    loss_of(points, mapped, class_sizes, f64::ROUNDING, control)
}

fn loss_of<T: Real>(
    points: Points<T>,
    mapped: ArrayView2<f64>,
    class_sizes: &[usize],
    error: f64,
    control: &Control,
) -> Result<(f64, Array2<f64>)> {
    let (len, width) = mapped.dim();
    // A column of ones makes the products with w yield its sums too.
    let mut extended = filled(T::ZERO, len.saturating_mul(width + 1))?;
    let mean = mapped.sum_axis(Axis(0)) / len as f64;
    let lanes = Panels::<T>::width(Isa::current());
    let place =
        |row: usize, column: usize| (row / lanes * (width + 1) + column) * lanes + row % lanes;
    let mut packed =
        Aligned::filled(T::ZERO, len.next_multiple_of(lanes).saturating_mul(width + 1))?;
    for (row, (out, values)) in extended.chunks_mut(width + 1).zip(mapped.outer_iter()).enumerate()
    {
        let centred = values.iter().zip(&mean).map(|(value, mean)| value - mean).chain([1.0]);
        for ((out, value), place) in
            out.iter_mut().zip(centred).zip((place(row, 0)..).step_by(lanes))
        {
            *out = T::of(value);
            packed[place] = *out;
        }
    }
    let mut classes = Vec::with_capacity(len);
    for &size in class_sizes {
        classes.extend(std::iter::repeat_n(classes.len()..classes.len() + size, size));
    }
    let softmax = Softmax {
        panels: Panels::pack(&points, &points.all_rows())?,
        sharpness: points.encoding().unit().powi(2) * LOG2_E,
        negligible: (error / len as f64).log2(),
        points,
        extended: &extended,
        packed,
        classes,
        control,
    };
    let Sums { correct, in_panels, in_rows } = softmax.sum(0..len)?;
    let sum = |row, column| {
        in_panels[place(row, column)].wide() + in_rows[row * (width + 1) + column].wide()
    };
    let gradient = Array2::from_shape_fn((len, width), |(row, column)| {
        2.0 * (extended[row * (width + 1) + column].wide() * sum(row, width) - sum(row, column))
    });
    Ok((-correct, gradient))
}

struct Softmax<'a, T> {
    points: Points<T>,
    panels: Panels<T>,
    /// Turns the tile kernel's values into powers of two.
    sharpness: f64,
    /// A term under 2 to this power of its row's largest may be left out.
    negligible: f64,
    /// The centred rows, each followed by a one, and the same in panels.
    extended: &'a [T],
    packed: Aligned<T>,
    /// For each row, the rows of its class.
    classes: Vec<Range<usize>>,
    control: &'a Control,
}

/// Over some rows of w: Σ p(i), and (w + wᵀ) times `extended`, from the dense rows and the sparse.
struct Sums<T> {
    correct: f64,
    in_panels: Aligned<T>,
    in_rows: Aligned<T>,
}

impl<T: Real> Softmax<'_, T> {
    /// Halving fixes the order of the sums.
    fn sum(&self, rows: Range<usize>) -> Result<Sums<T>> {
        self.control.check()?;
        if rows.len() > TASK_ROWS {
            let middle = rows.start + (rows.len() / 2).next_multiple_of(BATCH);
            let (first, second) =
                rayon::join(|| self.sum(rows.start..middle), || self.sum(middle..rows.end));
            let (mut sums, other) = (first?, second?);
            sums.correct += other.correct;
            add_times(T::of(1.0), &other.in_panels, &mut sums.in_panels);
            add_times(T::of(1.0), &other.in_rows, &mut sums.in_rows);
            return Ok(sums);
        }
        let (stride, lanes) = (self.panels.padded_len(), Panels::<T>::width(Isa::current()));
        let zeros = |len| Aligned::filled(T::ZERO, len);
        let (in_panels, in_rows) = (zeros(self.packed.len())?, zeros(self.extended.len())?);
        let mut sums = Sums { correct: 0.0, in_panels, in_rows };
        let (mut values, mut w) = (zeros(BATCH * stride)?, zeros(BATCH * stride)?);
        for start in rows.clone().step_by(BATCH) {
            self.control.check()?;
            let batch: Vec<u32> = (start as u32..(start + BATCH).min(rows.end) as u32).collect();
            self.panels.block(&self.points, &batch, &mut values);
            let (mut dense, mut dense_values) = (Vec::new(), Vec::new());
            for (row, values) in (start..rows.end).zip(values.chunks_exact_mut(stride)) {
                values[row] = -T::INFINITY;
                values[self.classes.len()..].fill(-T::INFINITY);
                if !self.add_if_sparse(row, values, &mut sums) {
                    sums.correct += self.weigh(values, self.classes[row].clone());
                    dense.push(row);
                    dense_values.push(&*values);
                }
            }
            if !dense.is_empty() {
                let w = &mut w[..dense.len() * stride];
                for (start, panel) in
                    (0..).step_by(lanes).zip(w.chunks_exact_mut(dense.len() * lanes))
                {
                    for (out, values) in panel.chunks_exact_mut(lanes).zip(&dense_values) {
                        out.copy_from_slice(&values[start..][..lanes]);
                    }
                }
                vectorize!(Isa::current(), simd => self.add_products(simd, &dense, w, &mut sums.in_panels));
            }
        }
        Ok(sums)
    }

    /// Where a row lies in `extended`.
    #[inline(always)]
    fn span(&self, row: usize) -> Range<usize> {
        let columns = self.extended.len() / self.classes.len();
        row * columns..(row + 1) * columns
    }

    /// Adds a row of w term by term, from its negated squared distances, unless the terms are many.
    fn add_if_sparse(&self, row: usize, values: &[T], sums: &mut Sums<T>) -> bool {
        vectorize!(Isa::current(), simd => {
            let lanes = Isa::current().lanes::<T>();
            let least = splat(simd, T::of(largest(simd, values).wide() + self.negligible / self.sharpness));
            let mut others = Vec::new();
            for start in (0..values.len()).step_by(lanes) {
                let mut near = load(simd, &values[start..]).simd_ge(least).to_bitmask();
                while near != 0 {
                    others.push(start + near.trailing_zeros() as usize);
                    near &= near - 1;
                }
                if others.len() * SPARSE_SHARE > self.classes.len() {
                    return false;
                }
            }
            let mut w: Vec<T> = others.iter().map(|&other| values[other]).collect();
            w.resize(w.len().next_multiple_of(VECTORS * lanes), -T::INFINITY);
            let place = |row: usize| others.partition_point(|&other| other < row);
            sums.correct += self.weigh(&mut w, place(self.classes[row].start)..place(self.classes[row].end));
            for (&other, &weight) in others.iter().zip(&w) {
                add_times(weight, &self.extended[self.span(other)], &mut sums.in_rows[self.span(row)]);
                add_times(weight, &self.extended[self.span(row)], &mut sums.in_rows[self.span(other)]);
            }
            true
        })
    }

    /// Adds what a `batch` of the rows of w, in panels, gives to (w + wᵀ) times `extended`.
    #[inline(always)]
    fn add_products<S: Simd>(&self, simd: S, batch: &[usize], w: &[T], sums: &mut [T]) {
        let (lanes, columns) =
            (VECTORS * lanes::<T, S>(simd), self.extended.len() / self.classes.len());
        let own: Vec<T> =
            batch.iter().flat_map(|&row| &self.extended[self.span(row)]).copied().collect();
        let own = Streamed::columns(&own, columns);
        let pairs: Vec<(&[T], &[T])> = w
            .chunks_exact(batch.len() * lanes)
            .zip(self.packed.chunks_exact(columns * lanes))
            .collect();
        let mut part = vec![T::ZERO; batch.len() * columns];
        for (first, pairs) in (0..).step_by(PANELS).zip(pairs.chunks(PANELS)) {
            for ((w, _), sums) in
                pairs.iter().zip(sums.chunks_exact_mut(columns * lanes).skip(first))
            {
                products(
                    simd,
                    own,
                    w,
                    #[inline(always)]
                    |column, mut strip| {
                        let earlier = load_strip(simd, &sums[column * lanes..]);
                        unroll!(v in 0..VECTORS => { strip[v] += earlier[v]; });
                        store_strip(simd, strip, &mut sums[column * lanes..]);
                    },
                );
            }
            sums_over_lanes(simd, pairs, &mut part);
            for (&row, part) in batch.iter().zip(part.chunks_exact(columns)) {
                let sums =
                    sums[row / lanes * columns * lanes + row % lanes..].iter_mut().step_by(lanes);
                sums.zip(part).for_each(|(sum, part)| *sum += *part);
            }
        }
    }

    /// Turns a row's negated squared distances, in `w`, into its row of w. Returns its p(i).
    /// `class` has the places of the rows of its own class.
    fn weigh(&self, w: &mut [T], class: Range<usize>) -> f64 {
        vectorize!(Isa::current(), simd => {
            let total = exponentiate(simd, w, self.sharpness);
            let correct = sum_over(&w[class.clone()], |value| value) / total;
            let (before, rest) = w.split_at_mut(class.start);
            let (same, after) = rest.split_at_mut(class.len());
            for (part, factor) in [(before, -correct), (same, 1.0 - correct), (after, -correct)] {
                let factor = T::of(factor / total).flushed();
                for value in part {
                    *value *= factor;
                }
            }
            correct
        })
    }
}

#[inline(always)]
fn add_times<T: Real>(factor: T, values: &[T], sums: &mut [T]) {
    for (sum, &value) in sums.iter_mut().zip(values) {
        *sum += factor * value;
    }
}

/// The largest value of whole vectors.
#[inline(always)]
fn largest<T: Real, S: Simd>(simd: S, values: &[T]) -> T {
    let mut largest = splat(simd, -T::INFINITY);
    for values in values.chunks_exact(lanes::<T, S>(simd)) {
        largest = largest.max(load(simd, values));
    }
    largest.reduce_max()
}

/// Replaces each value x of whole panels by 2^(`sharpness` · (x − the largest)). Returns their sum.
#[inline(always)]
fn exponentiate<T: Real, S: Simd>(simd: S, w: &mut [T], sharpness: f64) -> f64 {
    // Smaller terms are lost in a sum with one, and would end as slow subnormal products.
    let lanes = lanes::<T, S>(simd);
    let (largest, sharpness) = (splat(simd, largest(simd, w)), splat(simd, T::of(sharpness)));
    let (mut total, least) = (splat(simd, T::ZERO), splat(simd, T::of(T::LEAST_EXPONENT / 2.0)));
    for values in w.chunks_exact_mut(VECTORS * lanes) {
        let mut powers = [least; VECTORS];
        unroll!(v in 0..VECTORS => { powers[v] = ((load(simd, &values[v * lanes..]) - largest) * sharpness).max(least); });
        powers = T::exp2(simd, powers);
        unroll!(v in 0..VECTORS => { powers[v].store_slice(&mut values[v * lanes..][..lanes]); });
        unroll!(v in 0..VECTORS => { total += powers[v]; });
    }
    total.reduce_sum().wide()
}
