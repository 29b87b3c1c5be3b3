use apg_rs::Control;
use apg_rs::Task;
use apg_rs::linalg::cholesky::solve_definite;
use apg_rs::local::ridge::{Block, Problem, Scorer, leave_one_out_gradient};
use apg_rs::pairwise::Kernel;
use apg_rs::simd::Isa;
use ndarray::{Array1, Array2, Axis};
use proptest::prelude::*;

use crate::{random, reference_block, seeded};

const KERNELS: [Kernel; 2] = [Kernel::Exponential { gamma: 0.7 }, Kernel::Rbf { gamma: 0.7 }];

/// Ordinary kriging from the `used` rows, in float64, on all rows.
fn kriged(
    kernel: Kernel,
    rows: &Array2<f64>,
    targets: &[f64],
    noise: &[f64],
    used: &[usize],
) -> Array1<f64> {
    let values = reference_block(kernel, rows, &rows.select(Axis(0), used));
    let mut matrix = values.select(Axis(0), used).as_standard_layout().into_owned();
    matrix.diag_mut().iter_mut().zip(used).for_each(|(entry, &row)| *entry += noise[row]);
    let mut both: Vec<f64> =
        used.iter().map(|&row| targets[row]).chain(vec![1.0; used.len()]).collect();
    assert!(solve_definite(matrix.view_mut(), &mut both, &Control::default()).unwrap());
    let both = Array2::from_shape_vec((2, used.len()), both).unwrap();
    let intercept = both.row(0).sum() / both.row(1).sum();
    values.dot(&(&both.row(0) - intercept * &both.row(1))) + intercept
}

fn without(row: usize, count: usize) -> Vec<usize> {
    (0..count).filter(|&other| other != row).collect()
}

fn single(values: &[f64]) -> Vec<f32> {
    values.iter().map(|&value| value as f32).collect()
}

#[test]
fn the_gradient_is_that_of_the_errors_of_fits_without_each_cluster() {
    let (count, rows) = (37, random(37, 3, 1.0, 0));
    let labels: Vec<u32> = rows.outer_iter().map(|row| (1.5 * (row[0] + 1.0)) as u32).collect();
    let weights: Vec<f64> = (0..count).map(|row| 0.5 + (row % 3) as f64).collect();
    let clusters: Vec<u32> =
        (0..count as u32).map(|row| if row < 12 { row } else { row / 6 * 6 }).collect();
    let others = |row: usize| -> Vec<usize> {
        (0..count).filter(|&other| clusters[other] != clusters[row]).collect()
    };
    for (kernel, isa) in KERNELS
        .into_iter()
        .flat_map(|each| Isa::available().into_iter().map(move |isa| (each, isa)))
    {
        let loss = |rows: &Array2<f64>, ridge: f64| -> f64 {
            let noise: Vec<f64> = weights.iter().map(|weight| ridge / weight).collect();
            let error = |(class, row): (u32, usize)| {
                let targets: Vec<f64> = labels.iter().map(|&own| f64::from(own == class)).collect();
                let found = kriged(kernel, rows, &targets, &noise, &others(row))[row];
                weights[row] * (found - targets[row]).powi(2)
            };
            (0..3).flat_map(|class| (0..count).map(move |row| (class, row))).map(error).sum()
        };
        let (narrow, noise) =
            (rows.mapv(|value| value as f32), weights.iter().map(|weight| 0.1 / *weight as f32));
        let task = Task::Classify { labels: &labels, classes: 3, nu: None };
        let problem =
            Problem { kernel, rows: narrow.view(), task, noise: &noise.collect::<Vec<_>>() };
        let found = leave_one_out_gradient(
            isa,
            problem,
            &single(&weights),
            &clusters,
            count,
            &Control::default(),
        )
        .unwrap();
        let (step, direction) = (1e-5, random(count, 3, 1.0, 1));
        let along = (loss(&(&rows + step * &direction), 0.1)
            - loss(&(&rows - step * &direction), 0.1))
            / (2.0 * step);
        let by_noise =
            (loss(&rows, 0.1 * step.exp()) - loss(&rows, 0.1 / step.exp())) / (2.0 * step);
        let pairs = [
            (found.loss, loss(&rows, 0.1)),
            ((found.rows.mapv(f64::from) * direction).sum(), along),
            (found.log_noise, by_noise),
        ];
        for (ours, exact) in pairs {
            assert!((ours - exact).abs() < 1e-3 * exact.abs(), "{kernel:?}: {ours} and {exact}");
        }
    }
}

#[test]
fn equal_rows_with_next_to_no_noise_get_the_mean_of_their_targets() {
    let rows = Array2::from_shape_fn((200, 2), |(row, _)| (row % 2) as f32);
    let targets: Vec<f64> = (0..200).map(|row| f64::from(row % 4)).collect();
    let task = Task::Regress { targets: &targets, epsilon: 0.0 };
    let problem = Problem { kernel: KERNELS[1], rows: rows.view(), task, noise: &[1e-30; 200] };
    for isa in Isa::available() {
        let mut block = Block::new(isa, problem, 200).unwrap();
        let found = block.fit(&(0..200).collect::<Vec<_>>(), 200, &Control::default()).unwrap();
        for (row, value) in found.left_out.iter().enumerate() {
            assert!((value - (1 + row % 2) as f32).abs() < 0.1, "{row}: {value}");
        }
    }
}

proptest! {
    #![proptest_config(seeded(12))]

    #[test]
    fn a_block_matches_kriging_with_and_without_each_last_row(count in 2..210_usize, columns in 1..7_usize, kind in 0..2_usize, seed: u64) {
        let (rows, kernel, checked) = (random(count + 40, columns, 1.0, seed), KERNELS[kind], count.min(70));
        let targets: Vec<f64> = random(1, count + 40, 1.0, seed ^ 1).iter().map(|value| value + 5.0).collect();
        let noise: Vec<f64> = (0..count + 40).map(|row| 0.05 * (1 + row % 3) as f64).collect();
        let exact = kriged(kernel, &rows, &targets, &noise, &(0..count).collect::<Vec<_>>());
        let (narrow, task) = (rows.mapv(|value| value as f32), Task::Regress { targets: &targets, epsilon: 0.0 });
        let problem = Problem { kernel, rows: narrow.view(), task, noise: &single(&noise) };
        let all = (0..count as u32 + 40).collect::<Vec<_>>();
        for isa in Isa::available() {
            let mut block = Block::new(isa, problem, all.len()).unwrap();
            // What an earlier fit leaves behind must not matter.
            block.fit(&all, 9, &Control::default()).unwrap();
            let found = block.fit(&all[..count], checked, &Control::default()).unwrap();
            for at in [0, checked / 2, checked - 1] {
                let row = count - checked + at;
                let wanted = kriged(kernel, &rows, &targets, &noise, &without(row, count))[row];
                prop_assert!((f64::from(found.left_out[(0, at)]) - wanted).abs() < 1e-3);
            }
            let (mut scorer, mut scored) = (Scorer::new(isa, kernel, narrow.view()).unwrap(), Array1::zeros(all.len()));
            scorer.gather(narrow.view(), &all[..count]);
            scorer.score(narrow.view(), &all, found.coefficients.view(), |at, _, sum| scored[at] = f64::from(sum + found.intercepts[0]));
            prop_assert!((scored - &exact).iter().all(|error| error.abs() < 1e-3));
        }
    }
}
