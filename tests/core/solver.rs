use apg_rs::Task;
use apg_rs::pairwise::Kernel;
use apg_rs::svm::{Expansion, Folds, Multipliers, Problem, Settings};
use apg_rs::{Control, Error, Status};
use ndarray::{Array1, Axis};
use proptest::prelude::*;

use crate::{random, reference_block, seeded, view};

const SETTINGS: Settings = Settings { tol: 1e-3, max_steps: None, cache_bytes: 1 << 20 };

#[test]
fn cancelled_work_ends_with_an_error() {
    let (values, control) = (random(600, 2, 1.0, 0), Control::default());
    control.cancel();
    let problem = Problem {
        matrix: view(&values),
        kernel: Some(Kernel::Linear),
        task: Task::OneClass { nu: 0.5 },
        bounds: &[1.0; 600],
        settings: SETTINGS,
    };
    assert_eq!(problem.solve(None, false, &control).unwrap_err(), Error::Cancelled);
}

#[test]
fn folds_from_the_whole_solution_are_near_cold_fits_without_their_rows() {
    const ROWS: usize = 1500;
    let (values, noise, control) =
        (random(ROWS, 3, 1.0, 0), random(ROWS, 1, 1.0, 1), Control::default());
    let labels: Vec<u32> =
        (0..ROWS).map(|i| u32::from(values[(i, 0)] > 0.4 * noise[(i, 0)])).collect();
    let kernel = Kernel::Rbf { gamma: 4.0 };
    let whole = Problem {
        matrix: view(&values),
        kernel: Some(kernel),
        task: Task::Classify { labels: &labels, classes: 2, nu: None },
        bounds: &[3.0; ROWS],
        settings: SETTINGS,
    };
    let fit = whole.solve(None, true, &control).unwrap();
    let solution = Multipliers {
        support: &fit.support,
        coefficients: fit.coefficients.view(),
        sums: fit.sums.as_ref().map(|sums| sums.view()),
    };
    let of_row: Vec<u32> = (0..ROWS as u32).map(|row| row % 5).collect();
    let folds = Folds { of_row: &of_row, count: 5, vectors: ROWS };
    let (held_out, status) = whole.cross_validate(solution, folds, &control).unwrap();
    assert_eq!(status, Status::Converged);

    let (mut error, mut optimism) = (0.0, 0.0);
    for fold in 0..5 {
        let bounds: Vec<f64> =
            of_row.iter().map(|&own| if own == fold { 0.0 } else { 3.0 }).collect();
        let cold = Problem { bounds: &bounds, ..whole }.solve(None, false, &control).unwrap();
        let support: Vec<usize> = cold.support.iter().map(|&row| row as usize).collect();
        let block = reference_block(kernel, &values, &values.select(Axis(0), &support));
        let expected = block.dot(&cold.coefficients.row(0)) + cold.intercepts[0];
        for &row in fit.support.iter().filter(|&&row| of_row[row as usize] == fold) {
            let row = row as usize;
            let seen = fit.sums.as_ref().unwrap()[(row, 0)] + fit.intercepts[0];
            error += (held_out[(row, 0)] - expected[row]).abs();
            optimism += (seen - expected[row]).abs();
        }
    }
    // A fold leaves out the rows far beyond the margin, and so is not quite the cold fit.
    assert!(error < 0.15 * optimism, "{error} against {optimism}");
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn solutions_meet_the_optimality_conditions(rows in 4..1500_usize, columns in 1..24_usize, c in 0.1..30.0, width in 0.3..10.0, seed: u64) {
        let (values, noise) = (random(rows, columns, 1.0, seed), random(rows, 1, 1.0, !seed));
        let labels: Vec<u32> = (0..rows).map(|i| if i < 2 { i as u32 } else { u32::from(values[(i, 0)] > 0.5 * noise[(i, 0)]) }).collect();
        let bounds: Vec<f64> = (0..rows).map(|i| c * (1 + i % 3) as f64).collect();
        let (kernel, control) = (Kernel::Rbf { gamma: width / columns as f64 }, Control::default());
        let task = Task::Classify { labels: &labels, classes: 2, nu: None };
        let problem = Problem { matrix: view(&values), kernel: Some(kernel), task, bounds: &bounds, settings: SETTINGS };
        let fit = problem.solve(None, true, &control).unwrap();
        prop_assert_eq!(fit.status, Status::Converged);

        let support: Vec<usize> = fit.support.iter().map(|&row| row as usize).collect();
        let vectors = values.select(Axis(0), &support);
        let decisions = reference_block(kernel, &values, &vectors).dot(&fit.coefficients.row(0)) + fit.intercepts[0];
        prop_assert!(fit.sums.iter().flatten().zip(&decisions).all(|(sum, value)| (sum + fit.intercepts[0] - value).abs() < SETTINGS.tol));
        let mut beta = Array1::zeros(rows);
        support.iter().zip(&fit.coefficients).for_each(|(&row, &value)| beta[row] = value);
        prop_assert!(beta.sum().abs() < 1e-8);
        for i in 0..rows {
            let sign = if labels[i] == 0 { 1.0 } else { -1.0 };
            let (alpha, margin) = (sign * beta[i], sign * decisions[i]);
            prop_assert!((0.0..=bounds[i]).contains(&alpha));
            prop_assert!(alpha == bounds[i] || margin > 1.0 - 3.0 * SETTINGS.tol);
            prop_assert!(alpha == 0.0 || margin < 1.0 + 3.0 * SETTINGS.tol);
        }

        let model = Expansion::new(kernel, view(&vectors), fit.coefficients.view(), &fit.intercepts, None, &control).unwrap();
        let scored = model.evaluate(view(&values), false, &control).unwrap();
        prop_assert!(scored.iter().zip(&decisions).all(|(a, b)| (a - b).abs() < 1e-9));
    }
}
