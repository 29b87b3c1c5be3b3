//! Building and searching the k-d tree, and brute force on wide rows.

use apg_rs::Control;
use apg_rs::matrix::Matrix;
use apg_rs::neighbors::{KdTree, brute_force};
use criterion::Criterion;

use crate::uniform;

pub fn bench(criterion: &mut Criterion) {
    let control = Control::default();
    let mut group = criterion.benchmark_group("neighbors");
    group.sample_size(10);

    let values = uniform(200_000, 3, 1.0);
    let matrix = Matrix::double(values.view()).unwrap();
    let rows = matrix.all_rows();
    group.bench_function("tree/build 200,000 × 3", |bencher| {
        bencher.iter(|| KdTree::build(matrix, &rows, &control));
    });
    let tree = KdTree::build(matrix, &rows, &control).unwrap();
    group.bench_function("tree/search 20,000, k = 10", |bencher| {
        bencher.iter(|| tree.search(matrix, &rows[..20_000], 10, &control));
    });

    let values = uniform(10_000, 100, 1.0);
    let matrix = Matrix::double(values.view()).unwrap();
    let all = (matrix, &rows[..10_000]);
    group.bench_function("brute/10,000 × 100, k = 10", |bencher| {
        bencher.iter(|| brute_force(all, all, 10, &control));
    });
}
