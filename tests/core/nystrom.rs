use std::sync::Arc;

use apg_rs::Control;
use apg_rs::linalg::cholesky::Cholesky;
use apg_rs::nystrom::{Basis, Design};
use apg_rs::pairwise::Kernel;
use apg_rs::{Loss, Targets};
use ndarray::{Array1, Array2, Axis, concatenate, s};

use crate::{random, reference_block, view};

const KERNEL: Kernel = Kernel::Rbf { gamma: 0.3 };

/// Each row's kernel values, and then 1.
fn features(rows: &Array2<f64>, centres: &Array2<f64>) -> Array2<f64> {
    concatenate![Axis(1), reference_block(KERNEL, rows, centres), Array2::ones((rows.nrows(), 1))]
}

#[test]
fn the_gradient_is_the_derivative_of_the_loss() {
    let control = Control::default();
    let labels: Vec<u32> = (0..700).map(|row| row % 3).collect();
    let values = random(700, 1, 1.0, 5).into_iter().collect::<Vec<_>>();
    let bounds: Vec<f64> = (0..700).map(|row| f64::from(row % 4)).collect();
    let goals =
        [(Targets::Classes(&labels), 3), (Targets::Values { values: &values, epsilon: 0.1 }, 1)];
    // Narrow rows are kept encoded, wide ones as kernel values, and with no budget neither.
    for (columns, budget) in [(3, 1 << 30), (140, 1 << 30), (3, 0)] {
        let scale = 2.0 / (columns as f64).sqrt();
        let (rows, centres) =
            (random(700, columns, 1.0, 0) * scale, random(9, columns, 1.0, 1) * scale);
        let basis = Basis::<f64>::new(KERNEL, view(&centres), view(&rows), 0.0, &control).unwrap();
        let design = Design::new(Arc::new(basis), 700, budget);
        for (targets, outputs) in goals {
            let loss = Loss { targets, bounds: &bounds, width: 0.3 };
            let at = |parameters: &Array2<f64>| {
                design.loss_and_gradient(view(&rows), loss, parameters.view(), &control).unwrap()
            };
            let parameters = random(outputs, 10, 1.0, 2);
            for ((output, column), &slope) in at(&parameters).1.indexed_iter() {
                let [up, down] = [1e-6, -1e-6].map(|step| {
                    let mut moved = parameters.clone();
                    moved[(output, column)] += step;
                    at(&moved).0
                });
                assert!(((up - down) / 2e-6 - slope).abs() < 1e-4);
            }
        }
    }
}

#[test]
fn a_narrow_corner_gives_the_hinge_loss() {
    let (rows, centres, parameters) =
        (random(600, 4, 1.0, 0), random(70, 4, 1.0, 1), random(1, 71, 1.0, 2));
    let labels: Vec<u32> = (0..600).map(|row| row % 2).collect();
    let basis =
        Basis::<f32>::new(KERNEL, view(&centres), view(&rows), 0.0, &Control::default()).unwrap();
    let loss = Loss { targets: Targets::Classes(&labels), bounds: &[2.0; 600], width: 1e-9 };
    let found = Design::new(Arc::new(basis), 600, 0)
        .loss_and_gradient(view(&rows), loss, parameters.view(), &Control::default())
        .unwrap()
        .0;
    let values = features(&rows, &centres).dot(&parameters.row(0));
    let expected: f64 = values
        .iter()
        .zip(labels)
        .map(|(f, label)| 2.0 * (1.0 - f * (2.0 * f64::from(label) - 1.0)).max(0.0))
        .sum();
    assert!((found / expected - 1.0).abs() < 1e-5);
}

#[test]
fn the_hessian_is_factored() {
    let (rows, centres, control) =
        (random(700, 12, 1.0, 0), random(150, 12, 1.0, 1), Control::default());
    let basis = Basis::<f64>::new(KERNEL, view(&centres), view(&rows), 0.0, &control).unwrap();
    let factor =
        basis.hessian(view(&rows), &view(&rows).all_rows(), &[2.0; 700], &control).unwrap();
    let features = features(&rows, &centres);
    let mut hessian = features.t().dot(&features) * 2.0;
    hessian
        .slice_mut(s![..150, ..150])
        .scaled_add(1.0, &reference_block(KERNEL, &centres, &centres));
    let mut solution = features.sum_axis(Axis(0)).to_vec();
    factor.solve(&mut solution).unwrap();
    let restored = hessian.dot(&Array1::from(solution));
    assert!((restored - features.sum_axis(Axis(0))).iter().all(|error| error.abs() < 1e-6));
}

#[test]
fn a_singular_matrix_still_solves_within_its_range() {
    let factor = Cholesky::new(Array2::ones((100, 100)), &Control::default()).unwrap();
    let mut two = [3.0; 200];
    factor.solve(&mut two).unwrap();
    assert!((two[100..].iter().sum::<f64>() - 3.0).abs() < 1e-6);
}
