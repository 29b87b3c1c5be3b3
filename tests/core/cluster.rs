use apg_rs::Control;
use apg_rs::cluster::kmeans::KMeans;
use apg_rs::cluster::split;
use apg_rs::matrix::OwnedMatrix;
use ndarray::{Array1, array};
use proptest::prelude::*;
use rand::SeedableRng;
use rand_pcg::Pcg64;

use crate::{random, seeded, squared_distance, view};

#[test]
fn granules_split_apart_and_no_further_than_their_distinct_rows() {
    let rows = array![[0.0], [2.0], [100.0], [5.0], [5.0], [7.0], [8.0], [900.0]];
    let weights = [3.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 0.0];
    let mut parts = split(
        view(&rows),
        &[0, 0, 0, 1, 1, 2, 2, 0],
        &weights,
        &[2, 4, 0, 2],
        0,
        &Control::default(),
    )
    .unwrap();
    assert_eq!(parts.parents, [0, 0, 1]);
    parts.centres.values[..2].sort_by(f64::total_cmp);
    assert_eq!(parts.centres.values, [0.5, 100.0, 5.0]);
}

proptest! {
    #![proptest_config(seeded(30))]

    #[test]
    fn kmeans_ends_with_each_row_at_its_nearest_mean(rows in 1..400_usize, columns in 1..30_usize, k in 1..9_usize, seed: u64) {
        let values = random(rows, columns, 1.0, seed);
        let weights: Vec<f64> = (0..rows).map(|row| (1 + row % 3) as f64).collect();
        let all = view(&values).all_rows();
        let (kmeans, control) = (KMeans::new(view(&values), &all, &weights).unwrap(), Control::default());
        let mut rng = Pcg64::seed_from_u64(seed);
        let seeds = OwnedMatrix::select(view(&values), &kmeans.seed(k, 2, || rand::RngExt::random(&mut rng), &control).unwrap());
        let found = kmeans.run(seeds.view(), 500, 0.0, &control).unwrap();
        let centres: Vec<Array1<f64>> = found.centres.values.chunks(columns).map(|centre| centre.to_vec().into()).collect();
        prop_assert!(centres.len() <= k && centres.len() >= k.min(rows).div_ceil(2));

        let mut responses = vec![Array1::<f64>::zeros(columns); centres.len()];
        for ((row, &label), &weight) in values.outer_iter().zip(&found.labels).zip(&weights) {
            let own = &centres[label as usize];
            prop_assert!(centres.iter().all(|other| squared_distance(row, own.view()) <= squared_distance(row, other.view()) + 1e-12));
            responses[label as usize].scaled_add(weight, &(&row - own));
        }
        prop_assert!(responses.iter().flatten().all(|right_side| right_side.abs() < 1e-9));
    }
}
