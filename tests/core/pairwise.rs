use std::sync::Arc;

use apg_rs::Control;
use apg_rs::matrix::{Matrix, group_repeats};
use apg_rs::pairwise::{Encoding, Kernel, Layout, Panels, Points};
use apg_rs::simd::{Isa, Real};
use ndarray::{Array1, Array2, array, s};
use proptest::prelude::*;

use crate::{random, reference_block, seeded, view};

const STREAMED: usize = 23;

/// Checks every product of the first rows with all rows, to `roundings` of the largest value.
fn check_products<T: Real>(encoding: &Arc<Encoding>, values: &Array2<f64>, roundings: f64) {
    let control = Control::default();
    let all = view(values).all_rows();
    let streamed = &all[..STREAMED.min(all.len())];
    let mut expected = reference_block(
        encoding.kernel(),
        &values.slice(s![..streamed.len(), ..]).to_owned(),
        values,
    );
    if encoding.kernel() == Kernel::Distance {
        expected /= encoding.unit().powi(2);
    }
    let tolerance = roundings
        * T::ROUNDING
        * expected.iter().fold(1.0, |largest, value| value.abs().max(largest));
    let close = |found: f64, expected: f64, terms: usize| {
        let allowed = tolerance * terms as f64;
        assert!(
            (found - expected).abs() <= allowed,
            "{found} is not {expected} in {:?}",
            encoding.layout()
        );
    };

    let points = Points::<T>::encode(encoding, view(values), &all).unwrap();
    let panels = Panels::pack(&points, &all).unwrap();
    let block = panels.par_block(&points, streamed, &control).unwrap();
    for ((i, j), &value) in expected.indexed_iter() {
        close(block[i * panels.padded_len() + j].wide(), value, 1);
    }

    let weights = |len: usize| Array1::from_shape_fn(len, |i| [1.0, -0.5, 0.25][i % 3]);
    let mut sums = vec![0.0; all.len()];
    panels
        .accumulate(&points, streamed, &weights(streamed.len()).to_vec(), &mut sums, &control)
        .unwrap();
    for (found, value) in sums.into_iter().zip(weights(streamed.len()).dot(&expected)) {
        close(found, value, streamed.len());
    }

    let mut padded: Vec<T> = weights(all.len()).into_iter().map(T::of).collect();
    padded.resize(panels.padded_len(), T::ZERO);
    let projected = panels.project(&points, streamed, &padded, &control).unwrap();
    for (found, value) in projected.into_iter().zip(expected.dot(&weights(all.len()))) {
        close(found, value, all.len());
    }

    let vectors = [weights(all.len()), Array1::ones(all.len())];
    let both: Vec<f64> = vectors.iter().flatten().copied().collect();
    let products = panels.times(&points, &both, &control).unwrap();
    for (found, vector) in products.chunks(all.len()).zip(&vectors) {
        found
            .iter()
            .zip(expected.dot(vector))
            .for_each(|(&found, value)| close(found, value, all.len()));
    }

    for (j, (i, value)) in
        panels.nearest(&points, streamed, &control).unwrap().into_iter().enumerate()
    {
        close(value.wide(), expected[(i as usize, j)], 1);
        close(value.wide(), expected.column(j).fold(f64::NEG_INFINITY, |a, &b| a.max(b)), 1);
    }
}

/// Checks both precisions on every instruction set, and returns the fastest one's layout.
fn check_everywhere(kernel: Kernel, values: &Array2<f64>, roundings: f64) -> Layout {
    let (matrix, rows) = (view(values), view(values).all_rows());
    let encodings = Isa::available().into_iter().map(|isa| {
        let encoding =
            Arc::new(Encoding::fit(kernel, matrix, &rows).on(isa).packing_bits(matrix, &rows));
        check_products::<f32>(&encoding, values, roundings);
        check_products::<f64>(&encoding, values, roundings);
        encoding.layout()
    });
    encodings.collect::<Vec<_>>()[0]
}

#[test]
fn each_layout_is_chosen_and_right() {
    let rbf = Kernel::Rbf { gamma: 0.05 };
    assert_eq!(check_everywhere(rbf, &random(300, 8, 1.0, 0), 8.0), Layout::Differences);
    assert_eq!(check_everywhere(rbf, &random(300, 40, 1.0, 0), 16.0), Layout::Products);
    assert_eq!(check_everywhere(rbf, &random(300, 90, 0.1, 0), 16.0), Layout::Sparse);
    assert_eq!(
        check_everywhere(rbf, &random(300, 70, 1.0, 0).mapv(f64::ceil).abs(), 8.0),
        Layout::Bits
    );
}

#[test]
fn equal_rows_nearly_equal_ones_and_zeros_are_right_in_each_layout() {
    use Layout::{Bits, Differences, Products, Sparse};
    let cases = [
        (random(200, 8, 1.0, 0), [Differences, Differences, Products]),
        (random(200, 40, 1.0, 0), [Products; 3]),
        (random(200, 90, 0.1, 0), [Sparse; 3]),
        (random(200, 900, 0.01, 0), [Sparse; 3]),
        (random(200, 70, 1.0, 0).mapv(f64::ceil).abs(), [Bits; 3]),
    ];
    for (mut values, layouts) in cases {
        values.slice_mut(s![..2, ..]).fill(0.0);
        for row in 2..STREAMED {
            let factor = if layouts[0] == Bits { 1.0 } else { 1.0 + 0.3_f64.powi(row as i32 - 2) };
            let near = factor * &values.row(row);
            values.row_mut(7 * row + 30).assign(&near);
        }
        let gamma = 0.1;
        let kernels =
            [Kernel::Exponential { gamma }, Kernel::Laplacian { gamma }, Kernel::Tanimoto];
        assert_eq!(kernels.map(|kernel| check_everywhere(kernel, &values, 24.0)), layouts);
    }
}

#[test]
fn numbers_beside_indicators_are_right() {
    let mut values = random(300, 60, 0.05, 0).mapv(f64::ceil).abs();
    values.slice_mut(s![.., 7..;9]).assign(&random(300, 6, 0.8, 1));
    let near = 1.001 * &values.row(3);
    values.row_mut(200).assign(&near);
    let gamma = 0.2;
    for kernel in [
        Kernel::Rbf { gamma },
        Kernel::Exponential { gamma },
        Kernel::Laplacian { gamma },
        Kernel::Linear,
    ] {
        assert_eq!(check_everywhere(kernel, &values, 24.0), Layout::Sparse);
    }
}

#[test]
fn few_indicators_are_counted_in_bytes_unless_a_row_would_overflow_them() {
    let mut values = random(700, 420, 0.08, 0).mapv(f64::ceil).abs();
    values.column_mut(5).mapv_inplace(|value| 1.0 - value);
    values.slice_mut(s![1..3, 100..330]).fill(1.0);
    let layout = |kernel, values: &Array2<f64>| {
        let (matrix, rows, plainest) =
            (view(values), view(values).all_rows(), Isa::available().pop());
        Encoding::fit(kernel, matrix, &rows)
            .on(plainest.unwrap())
            .packing_bits(matrix, &rows)
            .layout()
    };
    let gamma = 0.05;
    for kernel in [Kernel::Rbf { gamma }, Kernel::Exponential { gamma }, Kernel::Tanimoto] {
        assert_eq!(layout(kernel, &values), Layout::Indicators);
        check_everywhere(kernel, &values, 16.0);
    }
    values.slice_mut(s![1..3, 100..400]).fill(1.0);
    assert_ne!(layout(Kernel::Rbf { gamma }, &values), Layout::Indicators);
}

#[test]
fn a_shortlist_has_the_nearest_rows_in_order() {
    const K: usize = 7;
    let values = random(333, 5, 1.0, 0);
    let (all, distances) =
        (view(&values).all_rows(), -reference_block(Kernel::Distance, &values, &values));
    for isa in Isa::available() {
        let encoding = Arc::new(Encoding::fit(Kernel::Distance, view(&values), &all).on(isa));
        let points = Points::<f32>::encode(&encoding, view(&values), &all).unwrap();
        let found = Panels::pack(&points, &all).unwrap().shortlist(&points, &all[100..], K);
        assert_eq!(found.len(), all.len() * K);
        for (found, distances) in found.chunks(K).zip(distances.slice(s![.., 100..]).outer_iter()) {
            let mut sorted = distances.to_vec();
            sorted.sort_by(f64::total_cmp);
            for (&(place, size), least) in found.iter().zip(sorted) {
                assert!((distances[place as usize] - least).abs() <= 1e-4 * least);
                assert!((f64::from(size) * encoding.unit().powi(2) - least).abs() <= 1e-4 * least);
            }
        }
    }
}

/// The encodings of the instruction sets that multiply integers faster than floats.
fn integer_encodings(kernel: Kernel, values: &Array2<f64>) -> impl Iterator<Item = Encoding> {
    let floats = Encoding::fit(kernel, view(values), &view(values).all_rows());
    let sets = Isa::available().into_iter().filter(|isa| isa.name().starts_with("avx"));
    sets.map(move |isa| floats.clone().on(isa))
}

#[test]
fn rows_on_a_grid_lose_nothing_as_integers() {
    let levels = |columns: usize, count: f64| {
        random(300, columns, 1.0, 0).mapv(|value| (value.abs() * count).floor())
    };
    for (values, gamma) in [
        (levels(101, 256.0) / 255.0, 0.05),
        (levels(64, 256.0) - 1000.0, 1e-6),
        (levels(150, 9.0) * 1e-7, 1e11),
    ] {
        let rows = view(&values).all_rows();
        for floats in integer_encodings(Kernel::Rbf { gamma }, &values) {
            let encoding = Arc::new(floats.clone().packing_integers(view(&values), &rows));
            assert_eq!(encoding.layout(), Layout::Integers);
            check_products::<f32>(&encoding, &values, 16.0);

            // The sample that finds the grid does not have this row.
            let mut stray = values.clone();
            stray[(298, 7)] += 0.001 * (values[(298, 7)] - values[(297, 7)]);
            assert!(!encoding.accepts(view(&stray), &rows));
            assert_eq!(floats.packing_integers(view(&stray), &rows).layout(), Layout::Products);
        }
    }
}

#[test]
fn images_skip_their_background() {
    let mut values = random(300, 403, 1.0, 0).mapv(|value| (value.abs() * 256.0).floor());
    for (row, mut pixels) in values.outer_iter_mut().enumerate() {
        pixels.slice_mut(s![..row]).fill(0.0);
        pixels.slice_mut(s![row + 100..]).fill(0.0);
    }
    for floats in integer_encodings(Kernel::Rbf { gamma: 3e-7 }, &values) {
        let encoding = Arc::new(floats.packing_integers(view(&values), &view(&values).all_rows()));
        assert!(encoding.layout() == Layout::Integers && encoding.cost() < 120.0);
        check_products::<f32>(&encoding, &values, 16.0);
    }
}

#[test]
fn rare_columns_count() {
    let mut values = random(1100, 900, 0.01, 1);
    values.slice_mut(s![.., ..3]).assign(&(random(1100, 3, 1.0, 2) + 50.0));
    assert_eq!(check_everywhere(Kernel::Rbf { gamma: 0.2 }, &values, 32.0), Layout::Sparse);
}

#[test]
fn an_offset_costs_no_precision() {
    check_everywhere(Kernel::Rbf { gamma: 0.5 }, &(random(100, 3, 1.0, 0) + 1.7e9), 8.0);
}

#[test]
fn the_exponential_is_accurate_throughout_its_range() {
    let values = Array2::from_shape_fn((2000, 1), |(i, _)| i as f64 / 80.0);
    let kernel = Kernel::Rbf { gamma: std::f64::consts::LN_2 };
    for isa in Isa::available() {
        let encoding = Arc::new(Encoding::fit(kernel, view(&values), &[0]).on(isa));
        let points =
            Points::<f64>::encode(&encoding, view(&values), &view(&values).all_rows()).unwrap();
        let block = Panels::pack(&points, &points.all_rows())
            .unwrap()
            .par_block(&points, &[0], &Control::default())
            .unwrap();
        for (found, x) in block.iter().zip(&values) {
            assert!((found / (-x * x).exp2() - 1.0).abs() < 1e-15 * (1.0 + x * x));
        }
    }
}

#[test]
fn skipping_tiles_and_constant_columns_loses_nothing() {
    // Three numbers and one of twenty indicators, far apart under this kernel.
    let mut values = Array2::zeros((6000, 23));
    values.slice_mut(s![.., ..3]).assign(&random(6000, 3, 1.0, 0));
    for row in 0..6000 {
        values[(row, 3 + row % 6 * 3)] = if row % 6 == 5 { 0.2 } else { 1.0 };
    }
    let (matrix, rows) = (view(&values), view(&values).all_rows());
    for isa in Isa::available() {
        let encoding = Arc::new(
            Encoding::fit(Kernel::Rbf { gamma: 9.0 }, matrix, &rows).on(isa).with_cutoff(1e-7),
        );
        assert!(encoding.has_cutoff());
        let order: Vec<usize> = Points::<f32>::encode(&encoding, matrix, &rows)
            .unwrap()
            .spatial_order(&Control::default())
            .unwrap()
            .into_iter()
            .map(|row| row as usize)
            .collect();
        check_products::<f32>(&encoding, &values.select(ndarray::Axis(0), &order), 16.0);
    }
}

#[test]
fn malformed_sparse_rows_are_refused() {
    assert!(Matrix::sparse(3, &[0, 2], &[0, 2], &[1.0, 1.0]).is_ok());
    assert!(Matrix::sparse(3, &[0, 3], &[0, 2], &[1.0, 1.0]).is_err());
    assert!(Matrix::sparse(3, &[0, 2], &[2, 0], &[1.0, 1.0]).is_err());
    assert!(Matrix::sparse(3, &[0, 2], &[0, 3], &[1.0, 1.0]).is_err());
    assert!(Matrix::sparse(3, &[], &[], &[]).is_err());
}

#[test]
fn repeats_need_equal_values_and_tags() {
    let values = array![[0.0, 1.0], [1.0, 0.0], [-0.0, 1.0], [0.0, 1.0], [1.0, 0.0]];
    let groups = group_repeats(view(&values), &[0, 1, 2, 3, 4], |row| u64::from(row == 3));
    assert_eq!(groups.iter().collect::<Vec<_>>(), [&[0, 2][..], &[1, 4], &[3]]);
}

proptest! {
    #![proptest_config(seeded(64))]

    #[test]
    fn integers_never_overstate_a_distance_by_more_than_they_admit(columns in 50..200_usize, power in 1..6, is_on_grid: bool, far in 1.0..1e3, seed: u64) {
        let mut values = random(100, columns, 1.0, seed).mapv(|value| value.powi(power));
        if is_on_grid {
            values.mapv_inplace(|value| (100.0 * value).round());
        }
        // Queries on no grid: near the rows, among them, and far outside.
        let mut queries = values.slice(s![..STREAMED, ..]).to_owned() + 1e-3 * random(STREAMED, columns, 1.0, !seed);
        queries.slice_mut(s![..8, ..]).mapv_inplace(|value| value * far);
        let (rows, expected) = (view(&values).all_rows(), reference_block(Kernel::Distance, &queries, &values));
        for floats in integer_encodings(Kernel::Distance, &values) {
            let encoding = Arc::new(floats.rounding_to_integers(view(&values), &rows).unwrap());
            let points = Points::<f32>::encode(&encoding, view(&values), &rows).unwrap();
            let asked = Points::<f32>::encode(&encoding, view(&queries), &rows[..STREAMED]).unwrap();
            let panels = Panels::pack(&points, &rows).unwrap();
            let block = panels.par_block(&asked, &rows[..STREAMED], &Control::default()).unwrap();
            for ((i, j), &value) in expected.indexed_iter() {
                let (distance, bound) = (-value / encoding.unit().powi(2), -f64::from(block[i * panels.padded_len() + j]));
                prop_assert!(bound <= distance + encoding.distance_error::<f32>(asked.norm(i as u32), distance));
                prop_assert!(i < 8 || i == j || bound > 0.8 * distance, "{bound} screens nothing at {distance}");
            }
        }
    }

    #[test]
    fn integers_lose_no_more_than_their_rounding(columns in 50..3000_usize, size in 0.1..2.0, seed: u64) {
        // Equal and opposite rows have the largest products.
        let mut values = random(8, columns, 1.0, seed) - 0.5;
        values.row_mut(0).fill(size);
        values.row_mut(1).fill(-size);
        let kernel = Kernel::Rbf { gamma: 0.5 / columns as f64 };
        let (rows, expected) = (view(&values).all_rows(), reference_block(kernel, &values, &values));
        for floats in integer_encodings(kernel, &values) {
            let encoding = floats.rounding_to_integers(view(&values), &rows).unwrap();
            let residuals = encoding.residuals(view(&values), &rows);
            let points = Points::<f32>::encode(&Arc::new(encoding), view(&values), &rows).unwrap();
            let panels = Panels::pack(&points, &rows).unwrap();
            let block = panels.par_block(&points, &rows, &Control::default()).unwrap();
            for ((i, j), &value) in expected.indexed_iter() {
                let error = (value - f64::from(block[i * panels.padded_len() + j])).abs();
                prop_assert!(error <= f64::from(residuals[i] + residuals[j]) + 1e-4);
            }
        }
    }

    #[test]
    fn any_shape_and_kernel_matches_float64(rows in 1..330_usize, columns in 1..70_usize, density in 0.05..1.0, kind in 0..8_usize, seed: u64) {
        let gamma = 1.0 / columns as f64;
        let kernel = [
            Kernel::Rbf { gamma },
            Kernel::Exponential { gamma: gamma.sqrt() },
            Kernel::Laplacian { gamma },
            Kernel::Tanimoto,
            Kernel::Linear,
            Kernel::Polynomial { gamma, coef0: 0.5, degree: 3 },
            Kernel::Sigmoid { gamma, coef0: -0.3 },
            Kernel::Distance,
        ][kind];
        check_everywhere(kernel, &random(rows, columns, density, seed), 64.0);
    }
}
