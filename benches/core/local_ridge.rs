//! One granule's ridge with its leave-one-out errors, and the gradient that learns its metric.

use std::hint::black_box;

use apg_rs::Control;
use apg_rs::Task;
use apg_rs::local::ridge::{Block, MetricDescent, MetricPriors, Problem};
use apg_rs::pairwise::{Kernel, nearest};
use apg_rs::simd::Isa;
use criterion::Criterion;

use crate::uniform;

const ROWS: usize = 768;

pub fn bench(criterion: &mut Criterion) {
    let (rows, targets) =
        (uniform(ROWS, 20, 1.0).mapv(|value| value as f32), uniform(1, ROWS, 1.0));
    let problem = Problem {
        kernel: Kernel::Exponential { gamma: 0.3 },
        rows: rows.view(),
        task: Task::Regress { targets: targets.as_slice().unwrap(), epsilon: 0.0 },
        noise: &[0.05; ROWS],
    };
    let (isa, control, all) =
        (Isa::current(), Control::default(), (0..ROWS as u32).collect::<Vec<_>>());
    let (mut block, mut group) =
        (Block::new(isa, problem, ROWS).unwrap(), criterion.benchmark_group("local ridge"));
    group.bench_function("granule", |bencher| {
        bencher.iter(|| black_box(block.fit(&all, ROWS / 8, &control)));
    });
    let priors = MetricPriors { ridges: (1e-4, 1e3), precisions: (0.0, 0.0) };
    let (descent, values) =
        (MetricDescent { pool: problem, clusters: &all, priors }, vec![0.0; 2 + rows.ncols()]);
    let batch = ndarray::aview1(&all).into_shape_with_order((ROWS / 128, 128)).unwrap();
    group.bench_function("gradient", |bencher| {
        bencher.iter(|| black_box(descent.gradient(isa, &values, batch, &control)));
    });
    group.bench_function("neighbourhoods", |bencher| {
        bencher
            .iter(|| black_box(nearest::euclidean(isa, rows.view(), rows.view(), 128, &control)));
    });
}
