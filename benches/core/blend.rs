//! Scoring an auto model's local ridge: the embedding, unrelated rows, and rows along paths.

use std::hint::black_box;

use apg_rs::blend::{Curve, Embedding, Linear, Order};
use apg_rs::local::Tree;
use apg_rs::local::ridge::{LocalRidge, Problem, fit_ridges};
use apg_rs::matrix::Matrix;
use apg_rs::pairwise::Kernel;
use apg_rs::simd::Isa;
use apg_rs::{Control, Task};
use criterion::Criterion;
use ndarray::{Array2, s};

use crate::uniform;

const ROWS: usize = 768;
const COLUMNS: usize = 64;

/// With a curve for each column.
fn embedding(mixing: Vec<f64>) -> Embedding {
    let knots: Vec<f64> = (0..=32).map(|knot| f64::from(knot) / 32.0).collect();
    let curve = || Curve { knots: knots.clone(), heights: knots.clone() };
    let ones = || vec![1.0; COLUMNS];
    let linear = Linear { shifts: vec![0.0; COLUMNS], factors: ones(), mixing, scales: ones() };
    Embedding::new((0..COLUMNS).map(|column| (column, Some(curve()))).collect(), Some(linear))
        .unwrap()
}

pub fn bench(criterion: &mut Criterion) {
    let (rows, targets) =
        (uniform(ROWS, COLUMNS, 1.0).mapv(|value| value as f32), uniform(1, ROWS, 1.0));
    let (isa, control, kernel) =
        (Isa::current(), Control::default(), Kernel::Exponential { gamma: 0.3 });
    let task = Task::Regress { targets: targets.as_slice().unwrap(), epsilon: 0.0 };
    let (problem, all) = (
        Problem { kernel, rows: rows.view(), task, noise: &[0.05; ROWS] },
        (0..ROWS as u32).collect::<Vec<_>>(),
    );
    let (leaves, _) = fit_ridges(isa, problem, &[(&all, 0)], &control).unwrap();
    let tree = Tree {
        parents: &[],
        centres: Matrix::single(rows.slice(s![..0, ..])).unwrap(),
        offsets: &[],
    };
    let space = (kernel, embedding(Vec::new()).into());
    let ridge = LocalRidge::new(isa, space, tree, &leaves, (ROWS, 1), &control).unwrap();
    // Each row turns into the next, a column at a time.
    let paths = Array2::from_shape_fn(rows.dim(), |(step, column)| {
        rows[(step / COLUMNS + usize::from(column <= step % COLUMNS), column)]
    });

    let mut group = criterion.benchmark_group("blend");
    let mixed = embedding(vec![0.1; COLUMNS * COLUMNS]);
    group.bench_function("embedding", |bencher| {
        bencher.iter(|| black_box(mixed.apply(rows.view())));
    });
    for (name, asked, order) in [("rows", &rows, Order::Any), ("paths", &paths, Order::Paths)] {
        group.bench_function(name, |bencher| {
            bencher.iter(|| black_box(ridge.evaluate(rows.view(), asked.view(), order, &control)));
        });
    }
}
