//! Affinity propagation's edges a second, on a neighbour graph.

use apg_rs::cluster::affinity::{Edge, Schedule, propagate};
use apg_rs::matrix::Matrix;
use apg_rs::neighbors::nearest_within;
use apg_rs::{Control, Jagged};
use criterion::{Criterion, Throughput};

use crate::uniform;

const DEGREE: usize = 33;
const SWEEPS: usize = 20;

pub fn bench(criterion: &mut Criterion) {
    let (values, control) = (uniform(50_000, 3, 1.0), Control::default());
    let matrix = Matrix::double(values.view()).unwrap();
    let mut graph = Jagged::default();
    for neighbors in
        nearest_within(matrix, &matrix.all_rows(), DEGREE, &control).unwrap().chunks(DEGREE)
    {
        graph.push(Edge { to: neighbors[0].index, similarity: -0.01 });
        graph.push_list(
            neighbors[1..]
                .iter()
                .map(|near| Edge { to: near.index, similarity: -near.squared_distance as f32 }),
        );
    }
    let schedule = Schedule { damping: 0.7, max_sweeps: SWEEPS, stable_sweeps: usize::MAX };
    let mut group = criterion.benchmark_group("messages");
    group.sample_size(10).throughput(Throughput::Elements((graph.items().len() * SWEEPS) as u64));
    group.bench_function("50,000 rows, 32 neighbours", |bencher| {
        bencher.iter(|| propagate(&graph, schedule, &control));
    });
}
