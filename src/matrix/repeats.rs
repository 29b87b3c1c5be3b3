//! Finding the rows that repeat one another.

use std::hash::{BuildHasher, Hasher};

use foldhash::fast::FixedState;
use foldhash::{HashMap, HashMapExt};
use rayon::prelude::*;

use super::{Matrix, Row};
use crate::Jagged;

/// Groups the `rows` that have equal values and an equal `tag`, in order of first appearance.
///
/// Different rows are never grouped. A row whose 64-bit hash is another's stays alone.
pub fn group_repeats(matrix: Matrix, rows: &[u32], tag: impl Fn(u32) -> u64 + Sync) -> Jagged<u32> {
    let hashes: Vec<u64> =
        rows.par_iter().with_min_len(1024).map(|&row| hash(matrix.row(row), tag(row))).collect();
    let mut first_with_hash = HashMap::with_capacity(rows.len());
    let firsts: Vec<u32> = (0..)
        .zip(hashes)
        .map(|(place, hash)| *first_with_hash.entry(hash).or_insert(place))
        .collect();
    let repeats = |(place, &first): (usize, &u32)| {
        let (row, earlier) = (rows[place], rows[first as usize]);
        row != earlier && tag(row) == tag(earlier) && matrix.row(row) == matrix.row(earlier)
    };
    let is_repeat: Vec<bool> =
        firsts.par_iter().enumerate().with_min_len(1024).map(repeats).collect();
    let (mut labels, mut groups) = (Vec::with_capacity(rows.len()), 0);
    for (first, is_repeat) in firsts.into_iter().zip(is_repeat) {
        labels.push(if is_repeat { labels[first as usize] } else { groups });
        groups += u32::from(!is_repeat);
    }
    Jagged::group(&labels, groups as usize).map(|place| rows[place as usize])
}

fn hash(row: Row, tag: u64) -> u64 {
    let mut hasher = FixedState::default().build_hasher();
    hasher.write_u64(tag);
    // Adding zero turns -0.0, which equals 0.0, into it.
    row.for_each(|column, value| hasher.write_u64((value + 0.0).to_bits() ^ column as u64));
    hasher.finish()
}
