use apg_rs::Control;
use apg_rs::network::{Gradient, Network, Shape, Standardiser};
use apg_rs::{Loss, Targets};
use ndarray::{Array1, Array2, ArrayView1, ArrayView2, Axis};
use proptest::prelude::*;

use crate::{random, seeded, view};

const ROWS: usize = 64;

fn standardiser(columns: usize) -> Standardiser {
    let factors = (0..columns).map(|column| 1.0 / (2.0 + column as f64)).collect();
    Standardiser { shifts: vec![0.25; columns], factors }
}

/// The outputs, straight from the formula.
fn reference(shape: Shape, mut rest: &[f64], rows: &Array2<f64>) -> Array2<f64> {
    let Shape { centres: count, columns, outputs, is_mixed } = shape;
    let mut next = |height, width| {
        ArrayView2::from_shape((height, width), rest.split_off(..height * width).unwrap()).unwrap()
    };
    let (centres, widths) = (next(count, columns), next(1, count).exp());
    let (coefficients, intercepts) = (next(count, outputs), next(1, outputs));
    let scales = next(1, columns).exp();
    let mixing = if is_mixed { next(columns, columns).to_owned() } else { Array2::eye(columns) };
    let mixed = ((rows - 0.25) * Array1::from(standardiser(columns).factors)).dot(&mixing.t());
    let kernel = Array2::from_shape_fn((rows.nrows(), count), |(row, centre)| {
        let difference = (&mixed.row(row) - &centres.row(centre)) * scales.row(0);
        (-widths[(0, centre)] * difference.dot(&difference)).exp()
    });
    kernel.dot(&coefficients) + intercepts
}

/// With so wide a quadratic part, the Huberised hinge of every row is one parabola.
const WIDTH: f64 = 100.0;

fn reference_loss(values: &Array2<f64>, labels: &[u32], bounds: &[f64]) -> f64 {
    let hinge = |margin: f64| (1.0 - margin + WIDTH).powi(2) / (4.0 * WIDTH);
    let of_row = |(values, &label): (ArrayView1<f64>, &u32)| match values.len() {
        1 => hinge(values[0] * (2.0 * f64::from(label) - 1.0)),
        _ => values.iter().map(|other| hinge(values[label as usize] - other)).sum(),
    };
    values.axis_iter(Axis(0)).zip(labels).map(of_row).zip(bounds).map(|(a, b)| a * b).sum()
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn the_outputs_and_the_gradient_follow_the_formula(
        centres in 1..22_usize,
        columns in 1..19_usize,
        classes in 2..7_u32,
        is_mixed: bool,
        seed: u64,
    ) {
        let outputs = if classes == 2 { 1 } else { classes as usize };
        let shape = Shape { centres, columns, outputs, is_mixed };
        let len = centres * (columns + 1 + outputs) + outputs + columns * (1 + columns * usize::from(is_mixed));
        let mut parameters: Vec<f64> = random(len, 1, 1.0, seed).iter().map(|value| 0.4 * value).collect();
        let rows = random(ROWS, columns, 0.8, seed ^ 1);
        let network = Network::new(shape, parameters.clone(), standardiser(columns)).unwrap();
        let found = network.evaluate(view(&rows), &Control::default()).unwrap();
        prop_assert!((found - reference(shape, &parameters, &rows)).iter().all(|error| error.abs() < 1e-12));

        let labels: Vec<u32> = (0..ROWS as u32).map(|row| row % classes).collect();
        let bounds: Vec<f64> = (0..ROWS).map(|row| (row % 5) as f64).collect();
        let loss = Loss { targets: Targets::Classes(&labels), bounds: &bounds, width: WIDTH };
        let mut gradient = Gradient::new(&network, view(&rows), loss, ROWS, true).unwrap();
        let slopes = gradient.of(&network, &view(&rows).all_rows());
        // Every third, from a place that varies, keeps the test quick.
        for at in (seed as usize % 3..len).step_by(3) {
            let own = parameters[at];
            let [up, down] = [1e-4, -1e-4].map(|step| {
                parameters[at] = own + step;
                reference_loss(&reference(shape, &parameters, &rows), &labels, &bounds)
            });
            parameters[at] = own;
            prop_assert!(((up - down) / 2e-4 - slopes[at]).abs() < 1e-5, "parameter {at}");
        }
    }
}
