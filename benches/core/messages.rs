//! Affinity propagation's edges a second, on a neighbour graph.

use apg_rs::cluster::affinity::{Graph, Link, Schedule, propagate};
use apg_rs::matrix::Matrix;
use apg_rs::neighbors::{Algorithm, Index, Metric, Want};
use apg_rs::{Control, Jagged};
use criterion::{Criterion, Throughput};

use crate::uniform;

const ROWS: usize = 50_000;
const DEGREE: usize = 32;
const SWEEPS: usize = 20;

pub fn bench(criterion: &mut Criterion) {
    let (values, control) = (uniform(ROWS, 3, 1.0), Control::default());
    let matrix = Matrix::double(values.view()).unwrap();
    let index = Index::build(matrix, Metric::Euclidean, Algorithm::Auto, &control).unwrap();
    let found = index
        .search(matrix, matrix, &matrix.all_rows(), Want::Nearest(DEGREE + 1), &control)
        .unwrap();
    let mut links = Jagged::default();
    for neighbors in found.iter() {
        links.push_list(
            neighbors
                .iter()
                .map(|near| Link { to: near.index, cost: near.distance.powi(2) as f32 }),
        );
    }
    let graph = Graph::sparse(&links, &vec![1.0; ROWS], DEGREE).unwrap();
    let preferences = vec![-0.01; ROWS];
    let schedule =
        Schedule { damping: 0.7, adapts: true, max_sweeps: SWEEPS, stable_sweeps: usize::MAX };
    let mut group = criterion.benchmark_group("messages");
    group.sample_size(10).throughput(Throughput::Elements((ROWS * DEGREE * SWEEPS) as u64));
    group.bench_function("50,000 rows, 32 neighbours", |bencher| {
        bencher.iter(|| propagate(&graph, &preferences, schedule, 1.0, &control));
    });
}
