//! The exact solver, where most support vectors are at their bound and where most are free.

use apg_rs::Control;
use apg_rs::Task;
use apg_rs::matrix::Matrix;
use apg_rs::pairwise::Kernel;
use apg_rs::svm::{Problem, Settings};
use criterion::Criterion;

use crate::uniform;

const ROWS: usize = 20_000;

pub fn bench(criterion: &mut Criterion) {
    let values = uniform(ROWS, 9, 1.0);
    // The last column is not shown to the solver, and so is noise in the labels.
    let shown = values.slice(ndarray::s![.., ..8]).to_owned();
    let matrix = Matrix::double(shown.view()).unwrap();
    let labels: Vec<u32> = values
        .outer_iter()
        .map(|row| u32::from((6.0 * row[0]).sin() + row[1] + row[8] > 1.0))
        .collect();
    let task = Task::Classify { labels: &labels, classes: 2, nu: None };
    let settings = Settings { tol: 1e-3, max_steps: None, cache_bytes: 200 << 20 };
    let mut group = criterion.benchmark_group("solver");
    group.sample_size(10);
    for (name, gamma) in [("wide kernel", 1.0), ("narrow kernel", 10.0)] {
        let (kernel, bounds) = (Some(Kernel::Rbf { gamma }), vec![3.0; ROWS]);
        let problem = Problem { matrix, kernel, task, bounds: &bounds, settings };
        group.bench_function(name, |bencher| {
            bencher.iter(|| problem.solve(None, false, &Control::default()));
        });
    }
}
