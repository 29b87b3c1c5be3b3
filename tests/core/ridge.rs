use apg_rs::Control;
use apg_rs::linalg::cholesky::solve_definite;
use apg_rs::pairwise::Kernel;
use apg_rs::ridge::{Gram, Preconditioner, kernel_matrix};
use ndarray::{Array1, Array2};
use proptest::prelude::*;

use crate::{random, reference_block, seeded, view};

fn largest(values: Array1<f64>) -> f64 {
    values.iter().map(|value| value.abs()).max_by(f64::total_cmp).unwrap()
}

#[test]
fn the_preconditioner_is_symmetric_and_nearly_the_inverse_under_wide_and_narrow_kernels() {
    let (rows, control) = (random(2300, 3, 1.0, 0), Control::default());
    let noise: Vec<f64> = (0..2300).map(|row| 0.05 * f64::from(1 + row % 3)).collect();
    for kernel in [
        Kernel::Rbf { gamma: 0.5 },
        Kernel::Rbf { gamma: 100.0 },
        Kernel::Exponential { gamma: 1.0 },
    ] {
        let gram = Gram::single(kernel, view(&rows), &control).unwrap().unwrap();
        let inverse = Preconditioner::new(&gram, &noise, 0, &control).unwrap();
        let vectors = random(2, 2300, 1.0, 1);
        let mut solved = vectors.clone();
        inverse.solve(solved.as_slice_mut().unwrap(), &control).unwrap();
        let products = vectors.dot(&solved.t());
        assert!((products[(0, 1)] - products[(1, 0)]).abs() < 1e-9 * products[(0, 0)]);

        let mut image = solved.row(0).to_vec();
        gram.multiply(&mut image, &control).unwrap();
        let error =
            Array1::from(image) + &solved.row(0) * &Array1::from(noise.clone()) - vectors.row(0);
        assert!(
            error.dot(&error) < 0.2 * vectors.row(0).dot(&vectors.row(0)),
            "{kernel:?}: {}",
            error.dot(&error)
        );
    }
}

#[test]
fn a_singular_or_indefinite_matrix_is_not_solved() {
    for mut matrix in [Array2::ones((70, 70)), Array2::ones((70, 70)) - 0.5 * Array2::eye(70)] {
        assert_eq!(
            solve_definite(matrix.view_mut(), &mut [1.0; 70], &Control::default()),
            Ok(false)
        );
    }
}

proptest! {
    #![proptest_config(seeded(10))]

    #[test]
    fn products_and_solutions_match_the_whole_matrix(count in 1..1100_usize, gamma in 0.1..80.0, seed: u64) {
        let (rows, control, kernel) = (random(count, 3, 1.0, seed), Control::default(), Kernel::Rbf { gamma });
        let (whole, vector) = (reference_block(kernel, &rows, &rows), random(1, count, 1.0, seed ^ 1).row(0).to_owned());
        let mut found = vector.to_vec();
        Gram::double(kernel, view(&rows), &control).unwrap().multiply(&mut found, &control).unwrap();
        prop_assert!(largest(whole.dot(&vector) - Array1::from(found.clone())) < 1e-12);

        let mut matrix = kernel_matrix(kernel, view(&rows), view(&rows), &control).unwrap() + Array2::<f64>::eye(count);
        found.iter_mut().zip(&vector).for_each(|(found, value)| *found += value);
        prop_assert!(solve_definite(matrix.view_mut(), &mut found, &control).unwrap());
        prop_assert!(largest(vector - Array1::from(found)) < 1e-11);
    }
}
