//! Benchmarks of the core's hot paths, on generated data. Run `cargo bench`.
#![allow(missing_docs, reason = "criterion's macros make public items")]

mod blend;
mod descent;
mod gaussian_process;
mod kernel;
mod local_ridge;
mod messages;
mod solver;
mod tree;

use ndarray::Array2;
use rand::prelude::*;
use rand_pcg::Pcg64;

/// Uniform values in [0, 1), of which a share `density` is kept and the rest is zero.
fn uniform(rows: usize, columns: usize, density: f64) -> Array2<f64> {
    let mut rng = Pcg64::seed_from_u64(0);
    Array2::from_shape_simple_fn((rows, columns), || {
        if rng.random_bool(density) { rng.random() } else { 0.0 }
    })
}

criterion::criterion_group!(
    benches,
    kernel::bench,
    tree::bench,
    messages::bench,
    solver::bench,
    descent::bench,
    local_ridge::bench,
    gaussian_process::bench,
    blend::bench
);
criterion::criterion_main!(benches);
