//! The core against plain float64 arithmetic, brute force and the KKT conditions.

mod cluster;
mod gaussian_process;
mod local_ridge;
mod neighbors;
mod network;
mod nystrom;
mod pairwise;
mod ridge;
mod solver;

use apg_rs::matrix::Matrix;
use apg_rs::pairwise::Kernel;
use ndarray::{Array2, ArrayView1};
use proptest::test_runner::{Config, RngSeed};
use rand::prelude::*;
use rand_pcg::Pcg64;

/// Quick property tests that draw the same cases in every run.
fn seeded(cases: u32) -> Config {
    Config { cases, rng_seed: RngSeed::Fixed(0), failure_persistence: None, ..Config::default() }
}

/// Uniform values in [−1, 1), of which a share `density` is kept and the rest is zero.
fn random(rows: usize, columns: usize, density: f64, seed: u64) -> Array2<f64> {
    let mut rng = Pcg64::seed_from_u64(seed);
    Array2::from_shape_simple_fn((rows, columns), || {
        if rng.random_bool(density) { rng.random_range(-1.0..1.0) } else { 0.0 }
    })
}

fn view(values: &Array2<f64>) -> Matrix<'_> {
    Matrix::double(values.view()).unwrap()
}

fn squared_distance(x: ArrayView1<f64>, y: ArrayView1<f64>) -> f64 {
    x.iter().zip(y).map(|(x, y)| (x - y) * (x - y)).sum()
}

/// The kernel, straight from its formula.
fn reference(kernel: Kernel, x: ArrayView1<f64>, y: ArrayView1<f64>) -> f64 {
    match kernel {
        Kernel::Rbf { gamma } => (-gamma * squared_distance(x, y)).exp(),
        Kernel::Exponential { gamma } => (-gamma * squared_distance(x, y).sqrt()).exp(),
        Kernel::Laplacian { gamma } => (-gamma * (&x - &y).abs().sum()).exp(),
        Kernel::Tanimoto if x.dot(&x) + y.dot(&y) == 0.0 => 1.0,
        Kernel::Tanimoto => x.dot(&y) / (x.dot(&x) + y.dot(&y) - x.dot(&y)),
        Kernel::Linear => x.dot(&y),
        Kernel::Polynomial { gamma, coef0, degree } => {
            (gamma * x.dot(&y) + coef0).powf(degree.into())
        }
        Kernel::Sigmoid { gamma, coef0 } => (gamma * x.dot(&y) + coef0).tanh(),
        Kernel::Distance => -squared_distance(x, y),
    }
}

fn reference_block(kernel: Kernel, a: &Array2<f64>, b: &Array2<f64>) -> Array2<f64> {
    Array2::from_shape_fn((a.nrows(), b.nrows()), |(i, j)| reference(kernel, a.row(i), b.row(j)))
}
