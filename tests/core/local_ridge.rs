use apg_rs::Control;
use apg_rs::Task;
use apg_rs::linalg::cholesky::solve_definite;
use apg_rs::local::ridge::{Block, MetricDescent, MetricPriors, Problem};
use apg_rs::pairwise::{Kernel, nearest};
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
    let (count, rows) = (70, random(70, 3, 1.0, 0));
    let labels: Vec<u32> = rows.outer_iter().map(|row| (1.5 * (row[0] + 1.0)) as u32).collect();
    let noise: Vec<f64> = (0..count).map(|row| 1.0 / (0.5 + (row % 3) as f64)).collect();
    let all: Vec<u32> = (0..count as u32).collect();
    let clusters: Vec<u32> =
        all.iter().map(|&row| if row < 6 { row } else { row / 6 * 6 }).collect();
    // The logarithms of the ridge, the sharpness and the scales, and then the mixing.
    let mut values = Array1::from_iter(0.3 * random(1, 14, 1.0, 2));
    for (at, by) in [(0, -2.0), (5, 1.0), (9, 1.0), (13, 1.0)] {
        values[at] += by;
    }
    for kernel in KERNELS {
        let loss = |values: &Array1<f64>| -> f64 {
            let entry = |(from, to): (usize, usize)| {
                (values[1] + values[2 + to]).exp() * values[5 + 3 * to + from]
            };
            let mapped = rows.dot(&Array2::from_shape_fn((3, 3), entry));
            let ridges: Vec<f64> = noise.iter().map(|noise| noise * values[0].exp()).collect();
            let error = |(class, own): (u32, &[u32])| -> f64 {
                let targets: Vec<f64> = labels.iter().map(|&own| f64::from(own == class)).collect();
                let (inside, others): (Vec<usize>, Vec<usize>) =
                    (0..count).partition(|&row| clusters[row] == own[0]);
                let found = kriged(kernel, &mapped, &targets, &ridges, &others);
                inside.iter().map(|&row| (found[row] - targets[row]).powi(2) / noise[row]).sum()
            };
            (0..3)
                .flat_map(|class| clusters.chunk_by(PartialEq::eq).map(move |own| (class, own)))
                .map(error)
                .sum()
        };
        let direction = Array1::from_iter(random(1, 14, 1.0, 1));
        let along =
            (loss(&(&values + 1e-5 * &direction)) - loss(&(&values - 1e-5 * &direction))) / 2e-5;
        let (narrow, task) = (
            rows.mapv(|value| value as f32),
            Task::Classify { labels: &labels, classes: 3, nu: None },
        );
        let descent = MetricDescent {
            pool: Problem { kernel, rows: narrow.view(), task, noise: &single(&noise) },
            clusters: &clusters,
            priors: MetricPriors { ridges: (1e-4, 1e3), precisions: (0.0, 0.0) },
        };
        let (batch, exact) = (ndarray::aview1(&all).insert_axis(Axis(0)), loss(&values));
        for isa in Isa::available() {
            let (found, gradient) =
                descent.gradient(isa, &values.to_vec(), batch, &Control::default()).unwrap();
            for (ours, exact) in [(found, exact), (direction.dot(&Array1::from(gradient)), along)] {
                assert!(
                    (ours - exact).abs() < 2e-3 * exact.abs(),
                    "{kernel:?}: {ours} and {exact}"
                );
            }
        }
    }
}

#[test]
fn the_nearest_rows_are_those_of_a_full_sort() {
    let rows = random(700, 5, 1.0, 0).mapv(|value| (4.0 * value).round() as f32);
    let queries = rows.slice(ndarray::s![..20, ..]);
    for isa in Isa::available() {
        let found = nearest::euclidean(isa, queries, rows.view(), 33, &Control::default()).unwrap();
        for (query, found) in queries.outer_iter().zip(found.outer_iter()) {
            let mut order: Vec<u32> = (0..700).collect();
            order.sort_by_key(|&row| (&rows.row(row as usize) - &query).pow2().sum() as u32);
            assert_eq!(found.to_vec(), order[..33]);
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
            let flat = found.coefficients.row(0).mapv(f64::from);
            let scored = reference_block(kernel, &rows, &rows.slice(ndarray::s![..count, ..]).to_owned()).dot(&flat) + f64::from(found.intercepts[0]);
            prop_assert!((scored - &exact).iter().all(|error| error.abs() < 1e-3));
        }
    }
}
