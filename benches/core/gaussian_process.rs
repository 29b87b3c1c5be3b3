//! The Gaussian process: a product that is streamed, two that are stored, and the gradient.

use std::hint::black_box;

use apg_rs::Control;
use apg_rs::blend::{Embedding, Order};
use apg_rs::gaussian_process::{
    Observations, Process, Stored, Term, WarpedRows, likelihood_gradient,
};
use apg_rs::simd::Isa;
use criterion::Criterion;

use crate::uniform;

const ROWS: usize = 1536;

pub fn bench(criterion: &mut Criterion) {
    let values = uniform(ROWS, 20, 0.7).mapv(|value| value as f32 / 8.0);
    let rows = WarpedRows::new(Isa::current(), values.view(), &[0.05; 5]).unwrap();
    let (vectors, control) = (uniform(4, ROWS, 1.0), Control::default());
    let stored = Stored::new(rows, rows, &control).unwrap();
    let labels: Vec<f32> = vectors.row(0).iter().map(|value| value.round() as f32).collect();
    let seen = Observations { targets: &labels[..192], weights: &[1.0; 192], noise: None };
    let few =
        WarpedRows::new(Isa::current(), values.slice(ndarray::s![..192, ..]), &[0.05; 5]).unwrap();
    let terms = [Term { rows: few, amplitude: 4.0 }];

    let mut group = criterion.benchmark_group("gaussian process");
    let embedding = Embedding::new((0..20).map(|column| (column, None)).collect(), None).unwrap();
    let coefficients = vectors.mapv(|value| value as f32);
    let process = Process::new(
        (embedding.into(), rows),
        (coefficients.view(), vec![0.0; 4]),
        Vec::new(),
        true,
    )
    .unwrap();
    for count in [1, ROWS] {
        group.bench_function(format!("{count} rows"), |bencher| {
            bencher.iter(|| {
                black_box(process.evaluate(
                    values.slice(ndarray::s![..count, ..]),
                    Order::Any,
                    &control,
                ))
            });
        });
    }
    group.bench_function("stored", |bencher| {
        bencher.iter(|| black_box(stored.times(vectors.view(), &control)));
    });
    group.bench_function("transposed", |bencher| {
        bencher.iter(|| black_box(stored.transposed_times(vectors.view(), &control)));
    });
    group.bench_function("gradient", |bencher| {
        bencher.iter(|| black_box(likelihood_gradient(&terms, seen, &control)));
    });
}
