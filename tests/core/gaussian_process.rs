//! The Gaussian process's loops against the kernel's formula, on every instruction set.

use apg_rs::Control;
use apg_rs::blend::{Embedding, Order};
use apg_rs::gaussian_process::{Process, Stored, WarpedRows, matrix, nearest};
use apg_rs::simd::Isa;
use ndarray::{Array2, Axis};
use proptest::prelude::*;

use crate::{random, seeded};

const MISMATCHES: [f32; 2] = [0.7, 0.1];

/// Some numbers, and then `categories` columns of a few codes.
fn rows(count: usize, numbers: usize, categories: usize, seed: u64) -> Array2<f32> {
    let mut rows = random(count, numbers + categories, 1.0, seed).mapv(|value| value as f32);
    rows.axis_iter_mut(Axis(1)).skip(numbers).for_each(|mut codes| codes.mapv_inplace(f32::round));
    rows
}

fn formula(a: &Array2<f32>, b: &Array2<f32>, numbers: usize) -> Array2<f64> {
    Array2::from_shape_fn((a.nrows(), b.nrows()), |(i, j)| {
        let distance = |column: usize| match (a[(i, column)] - b[(j, column)]).abs() {
            difference if column < numbers || difference == 0.0 => difference,
            _ => MISMATCHES[column - numbers],
        };
        (-f64::from((0..a.ncols()).map(distance).sum::<f32>())).exp()
    })
}

fn is_close(found: &Array2<f64>, expected: &Array2<f64>) -> bool {
    found.dim() == expected.dim() && (found - expected).iter().all(|error| error.abs() < 1e-4)
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn values_products_and_neighbours_follow_the_formula(
        (left, right) in (1..600_usize, 1..200_usize),
        (numbers, categories) in prop_oneof![(1..7_usize, 0..3_usize), (0..1_usize, 1..3_usize)],
        outputs in 1..7_usize,
    ) {
        let (a, b) = (rows(left, numbers, categories, 1), rows(right, numbers, categories, 2));
        let (expected, control) = (formula(&a, &b, numbers), Control::default());
        let (across, down) = (random(outputs, right, 1.0, 3), random(outputs, left, 1.0, 4));
        let queries = a.view();
        for isa in Isa::available() {
            let a = WarpedRows::new(isa, a.view(), &MISMATCHES[..categories]).unwrap();
            let b = WarpedRows::new(isa, b.view(), &MISMATCHES[..categories]).unwrap();
            prop_assert!(is_close(&matrix(a, b, &control).unwrap().mapv(f64::from), &expected));

            let (stored, products) = (Stored::new(a, b, &control).unwrap(), across.dot(&expected.t()));
            let unchanged = Embedding::new((0..numbers + categories).map(|column| (column, None)).collect(), None).unwrap();
            let coefficients = across.mapv(|value| value as f32);
            let process = Process::new((unchanged.into(), b), (coefficients.view(), vec![0.0; outputs]), Vec::new(), false);
            prop_assert!(is_close(&process.unwrap().latent(queries, Order::Any, &control).unwrap().reversed_axes(), &products));
            prop_assert!(is_close(&stored.times(across.view(), &control).unwrap(), &products));
            let transposed = stored.transposed_times(down.view(), &control).unwrap();
            prop_assert!(is_close(&transposed, &down.dot(&expected)));

            let found = nearest(a, b, right.min(9), &control).unwrap();
            for (near, values) in found.outer_iter().zip(expected.outer_iter()) {
                let mut largest = values.to_vec();
                largest.sort_by(|a, b| b.total_cmp(a));
                let mut pairs = near.iter().zip(largest);
                prop_assert!(pairs.all(|(&row, value)| (values[row as usize] - value).abs() < 1e-5));
            }
        }
    }
}
