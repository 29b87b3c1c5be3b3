//! Choosing the variables of the next level down.
//!
//! The worst violators alone make slow progress: a violation is mended at the expense of a
//! variable close by, which is the next round's violator. So a part of each set is given to
//! variables that are coupled to the rest: the last rounds' movers or, where the kernel is narrow
//! and violators are many, the neighbours of the worst one.

use super::{Kkt, Variable, WORKING_SET};
use crate::Result;
use crate::matrix::scramble;
use crate::svm::gram::Product;

/// A level is at least this many times as large as the next, whose variables it updates again.
const LEAST_RATIO: usize = 4;
/// And at most this many times, since each round costs a pass over the larger level.
const GREATEST_RATIO: usize = 16;
/// The shares of a set for movers, and for a neighbourhood.
const MOVERS_SHARE: f64 = 0.6;
const NEIGHBORS_SHARE: f64 = 0.8;
/// What is left of a variable's movement after one more round.
const MOVEMENT_DECAY: f64 = 0.6;
/// A variable that misses being a violator by this share of the KKT violation may soon be one.
const NEARLY_VIOLATING: f64 = 0.2;
/// Rows with a smaller kernel value are not neighbours.
const LEAST_COUPLING: f64 = 1e-6;
/// The first rounds of a level settle its coarse shape, which no neighbourhood can.
const GLOBAL_ROUNDS: usize = 2;

/// The variables of the next level.
pub(super) struct Selection {
    /// Their places, ascending.
    pub places: Vec<u32>,
    /// Whether they include all violators with room to spare, and so are worth solving closely.
    pub is_ample: bool,
}

/// Selects for one level, round after round.
pub(super) struct Selector {
    epsilon: f64,
    /// Whether kernel values fall with distance, so that a row has a neighbourhood.
    is_local: bool,
    rounds: usize,
    /// The free variables that moved lately: (how far, place).
    movers: Vec<(f64, u32)>,
}

impl Selector {
    pub fn new(epsilon: f64, is_local: bool) -> Self {
        Self { epsilon, is_local, rounds: 0, movers: Vec::new() }
    }

    /// `product` leads onto `variables`, whose `conditions` are given.
    pub fn select(
        &mut self,
        variables: &[Variable],
        kkt: &[Kkt; 2],
        product: &mut Product,
    ) -> Result<Selection> {
        let len = variables.len();
        if len <= WORKING_SET {
            return Ok(Selection { places: (0..len as u32).collect(), is_ample: true });
        }
        self.rounds += 1;
        let thresholds = kkt.map(|group| group.threshold());
        let violation = |variable: &Variable| {
            variable.violation(thresholds[usize::from(variable.group)], self.epsilon)
        };
        let violators = variables.iter().filter(|variable| violation(variable) > 0.0).count();
        let is_cold = variables.iter().all(|variable| variable.beta == 0.0);
        let mut size =
            if is_cold { 0 } else { 2 * violators }.clamp(len / GREATEST_RATIO, len / LEAST_RATIO);
        if size < 2 * WORKING_SET {
            size = WORKING_SET;
        }

        let mut coupled = None;
        if self.is_local && self.rounds > GLOBAL_ROUNDS && 2 * violators > size {
            let worst = variables
                .iter()
                .max_by(|a, b| violation(a).total_cmp(&violation(b)))
                .map_or(0, |worst| worst.row);
            let least = -NEARLY_VIOLATING * Kkt::violation(kkt);
            let couplings = product(&[worst], &[1.0])?.into_iter().zip(0..);
            let mut near: Vec<(f64, u32)> = couplings
                .filter(|&(value, place)| {
                    value > LEAST_COUPLING && violation(&variables[place as usize]) > least
                })
                .collect();
            // A large neighbourhood pays only if the violators do not all fit.
            if 2 * near.len() < violators || violators > 2 * size {
                keep_largest(&mut near, (NEIGHBORS_SHARE * size as f64) as usize);
                size =
                    size.min((near.len() as f64 / NEIGHBORS_SHARE) as usize + 1).max(WORKING_SET);
                coupled = Some(near);
            }
        }
        keep_largest(&mut self.movers, (MOVERS_SHARE * size as f64) as usize);
        let places =
            most_violating(variables, self.epsilon, size, coupled.as_ref().unwrap_or(&self.movers));
        Ok(Selection { places, is_ample: 3 * violators <= 2 * size })
    }

    /// Notes how the variables at `places` of `before` have moved to `after`.
    pub fn record(&mut self, places: &[u32], before: &[Variable], after: &[Variable]) {
        let mut movement = vec![0.0; places.len()];
        for (earlier, place) in self.movers.drain(..) {
            if let Ok(at) = places.binary_search(&place) {
                movement[at] = MOVEMENT_DECAY * earlier;
            }
        }
        for ((&place, after), earlier) in places.iter().zip(after).zip(movement) {
            let moved = earlier + (after.beta - before[place as usize].beta).abs();
            if moved > 0.0 && after.is_free() {
                self.movers.push((moved, place));
            }
        }
    }
}

fn keep_largest(items: &mut Vec<(f64, u32)>, count: usize) {
    if count < items.len() {
        items.select_nth_unstable_by(count, |a, b| b.0.total_cmp(&a.0));
        items.truncate(count);
    }
}

/// The places in `given`, and up to `size` in all: those that would gain most from rising and
/// those that would lose least from falling, in equal numbers and from each group alike.
fn most_violating(
    variables: &[Variable],
    epsilon: f64,
    size: usize,
    given: &[(f64, u32)],
) -> Vec<u32> {
    let split = variables.partition_point(|variable| variable.group == 0);
    let groups = [0..split, split..variables.len()];
    let groups = &groups[..if split < variables.len() { 2 } else { 1 }];
    let mut chosen = vec![false; variables.len()];
    for &(_, place) in given {
        chosen[place as usize] = true;
    }
    let mut keys = vec![(0, 0); variables.len() + 1];
    for group in groups {
        let mut wanted = (size - given.len()) / groups.len();
        for rising in [true, false] {
            let mut candidates = 0;
            for (place, variable) in group.clone().zip(&variables[group.clone()]) {
                let score = if rising { variable.gain(epsilon) } else { -variable.loss(epsilon) };
                keys[candidates] = (rank(score, place as u32), place as u32);
                candidates += usize::from((score > f64::NEG_INFINITY) & !chosen[place]);
            }
            let count = if rising { wanted / 2 } else { wanted }.min(candidates);
            if count < candidates {
                keys[..candidates].select_nth_unstable_by_key(count, |&(rank, _)| rank);
            }
            for &(_, place) in &keys[..count] {
                chosen[place as usize] = true;
            }
            wanted -= count;
        }
    }
    (0..).zip(chosen).filter_map(|(place, chosen)| chosen.then_some(place)).collect()
}

/// An integer that falls as `score` rises. At the start all scores tie, and are taken at random.
#[inline(always)]
fn rank(score: f64, place: u32) -> u64 {
    let bits = score.to_bits();
    let descending = if score.is_sign_negative() { bits } else { !bits & (u64::MAX >> 1) };
    descending ^ u64::from(scramble(place) >> 24)
}
