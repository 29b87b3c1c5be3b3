use apg_rs::pairwise::Kernel;
use apg_rs::svm::{Expansion, Settings, Task, train};
use apg_rs::{Control, Error, Status};
use ndarray::{Array1, Axis};
use proptest::prelude::*;

use crate::{random, reference_block, seeded, view};

const SETTINGS: Settings = Settings { tol: 1e-3, max_steps: None, cache_bytes: 1 << 20 };

#[test]
fn cancelled_work_ends_with_an_error() {
    let (values, control) = (random(600, 2, 1.0, 0), Control::default());
    control.cancel();
    let fit = train(
        view(&values),
        Some(Kernel::Linear),
        Task::OneClass { nu: 0.5 },
        &[1.0; 600],
        None,
        SETTINGS,
        &control,
    );
    assert_eq!(fit.unwrap_err(), Error::Cancelled);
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
        let fit = train(view(&values), Some(kernel), task, &bounds, None, SETTINGS, &control).unwrap();
        prop_assert_eq!(fit.status, Status::Converged);

        let support: Vec<usize> = fit.support.iter().map(|&row| row as usize).collect();
        let vectors = values.select(Axis(0), &support);
        let decisions = reference_block(kernel, &values, &vectors).dot(&fit.coefficients.row(0)) + fit.intercepts[0];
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
