//! Affinity propagation: messages on all pairs or on levels of graphs, and then a local search.

mod costs;
mod exchange;
mod facility;
mod graph;
mod levels;
mod messages;
mod order;
mod schedule;

use rand::prelude::*;

use self::costs::Accuracy;
pub use self::costs::{Link, Similarity};
use self::exchange::{Count, Exchange};
use self::facility::{Assignment, FacilityLocation};
pub use self::graph::Graph;
use self::levels::Level;
pub use self::messages::{Decision, propagate};
use self::order::SpatialOrder;
pub use self::schedule::Schedule;
use crate::error::ensure;
use crate::{Control, Result, Status};

/// The local search ends after this many rounds, or after one that gains less than this share.
const ROUNDS: usize = 30;
const LEAST_GAIN: f64 = 1e-3;
/// Messages that converge to a result this much costlier than the local search's were caught in a tie.
const FAILURE: f64 = 0.1;
/// The search for a price ends after this many trials, or within this share of the count.
const TRIALS: usize = 3;
const NEAR_ENOUGH: f64 = 0.1;
/// The first price tried, as a share of the cost of one among as many random clusters.
const FIRST_PRICE: f64 = 0.25;
/// The number of clusters falls about as this power of the price.
const ELASTICITY: f64 = 0.7;

/// What decides the number of clusters.
#[derive(Clone, Copy, Debug)]
pub enum Granularity<'a> {
    /// Each row's similarity to itself. Lower gives fewer clusters.
    Preferences(&'a [f64]),
    /// That many, or as many as there are distinct rows, or as few as a sparse table allows.
    Clusters(usize),
}

/// What follows the messages, and the move of each exemplar to its cluster's medoid.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Polish {
    /// Nothing.
    Never,
    /// The local search, if the messages have failed. Otherwise the result is the published one.
    Rescue,
    /// The local search.
    Always,
}

/// How to cluster.
#[derive(Clone, Copy, Debug)]
pub struct Settings {
    /// The edges from each row. With as many as there are other rows, all pairs pass messages.
    pub neighbors: usize,
    /// The messages' schedule on each level.
    pub schedule: Schedule,
    /// What follows the messages.
    pub polish: Polish,
}

/// Clusters around exemplars.
#[derive(Debug)]
pub struct Clusters {
    /// The exemplars' rows, ascending.
    pub exemplars: Vec<u32>,
    /// Each row's index in `exemplars`.
    pub labels: Vec<u32>,
    /// The weighted sum of the other rows' similarities to their exemplars.
    pub similarity: f64,
    /// The preference that was found for [`Granularity::Clusters`].
    pub preference: Option<f64>,
    /// Whether the messages converged on every level.
    pub status: Status,
    /// The most sweeps on any level.
    pub sweeps: usize,
}

/// Clusters rows, whose similarities to others count `weights` times.
pub fn cluster(
    similarity: Similarity,
    weights: &[f64],
    granularity: Granularity,
    settings: Settings,
    rng: &mut impl Rng,
    control: &Control,
) -> Result<Clusters> {
    let len = similarity.rows();
    let (preferences, count) = match granularity {
        Granularity::Preferences(preferences) => (preferences.to_vec(), None),
        Granularity::Clusters(count) => (vec![0.0; len], Some(count)),
    };
    ensure!(
        weights.len() == len && preferences.len() == len,
        "each row needs a weight and a preference"
    );
    ensure!(weights.iter().any(|&weight| weight > 0.0), "some row must have weight");
    ensure!(preferences.iter().all(|value| value.is_finite()), "the preferences must be finite");
    ensure!(settings.neighbors > 0 && count != Some(0), "there must be neighbours and clusters");
    if let Similarity::Table(table) = similarity {
        ensure!(table.columns() == len, "the table of similarities must be square");
    }

    let Some(order) = SpatialOrder::of(similarity, control)? else {
        return solve(
            FacilityLocation::new(similarity, weights, preferences),
            weights,
            count,
            settings,
            rng,
            control,
        );
    };
    let weights = order.apply(weights);
    let problem = FacilityLocation::new(order.similarity(), &weights, order.apply(&preferences));
    Ok(order.restore(solve(problem, &weights, count, settings, rng, control)?))
}

fn solve(
    mut problem: FacilityLocation,
    weights: &[f64],
    count: Option<usize>,
    settings: Settings,
    rng: &mut impl Rng,
    control: &Control,
) -> Result<Clusters> {
    let mut level = Level::first(&problem, settings.neighbors, control)?;
    control.advance(0.2);
    let count = count.map(|count| count.min(problem.rows.len()));
    let (decision, preference) = if let Some(count) = count {
        let (decision, price) =
            search_price(&mut problem, &mut level, count, settings.schedule, rng, control)?;
        (decision, Some(problem.set_price(price)))
    } else {
        let mut climb = |schedule| level.climb(&problem, schedule, 0.25, rng, control);
        // More damping can lead to other exemplars, so the published result gets its chance first.
        let published = (settings.polish == Polish::Rescue)
            .then(|| climb(Schedule { adapts: false, ..settings.schedule }))
            .transpose()?
            .filter(|decision| decision.status == Status::Converged);
        (published.map_or_else(|| climb(settings.schedule), Ok)?, None)
    };
    drop(level);

    let first =
        problem.assign(decision.exemplars, &problem.rows, Accuracy::Approximate, control)?;
    let mut exemplars = problem.medoids(&first, control)?;
    if settings.polish != Polish::Never {
        let plain =
            problem.assign(exemplars.clone(), &problem.rows, Accuracy::Approximate, control)?;
        let before = problem.total(&plain);
        let (polished, after) =
            polish(&problem, plain, count.map_or(Count::Free, Count::Exactly), rng, control)?;
        let has_failed =
            decision.status != Status::Converged || before - after > FAILURE * before.abs();
        if settings.polish == Polish::Always || has_failed {
            exemplars = polished;
        }
    }

    let all: Vec<u32> = (0..weights.len() as u32).collect();
    let Assignment { exemplars, labels } =
        problem.assign(exemplars, &all, Accuracy::Exact, control)?;
    let served = all.iter().zip(&labels).map(|(&row, &label)| (row, exemplars[label as usize]));
    let served = served.filter(|&(row, exemplar)| row != exemplar && weights[row as usize] > 0.0);
    let similarity = served
        .map(|(row, exemplar)| {
            weights[row as usize] * problem.costs.similarity.between(row, exemplar)
        })
        .sum();
    let Decision { status, sweeps, .. } = decision;
    Ok(Clusters { exemplars, labels, similarity, preference, status, sweeps })
}

/// The messages' decision nearest to `count` exemplars, and its price: a secant search on logarithms.
fn search_price(
    problem: &mut FacilityLocation,
    level: &mut Level,
    count: usize,
    schedule: Schedule,
    rng: &mut impl Rng,
    control: &Control,
) -> Result<(Decision, f64)> {
    let mut random: Vec<u32> = problem.rows.sample(rng, count).copied().collect();
    random.sort_unstable();
    problem.set_price(0.0);
    let links = problem.costs.nearest(&random, &problem.rows, 1, Accuracy::Approximate, control)?;
    let served = links
        .iter()
        .zip(&problem.weights)
        .filter_map(|(links, weight)| Some(weight * f64::from(links.first()?.cost)));
    let mut price = (FIRST_PRICE * served.sum::<f64>() / count as f64).max(f64::EPSILON);

    let miss = |decision: &Decision| (decision.exemplars.len() as f64 / count as f64).ln();
    let mut attempt = |price: f64| {
        problem.set_price(price);
        level.climb(problem, schedule, 0.5 / TRIALS as f64, rng, control)
    };
    let mut best = (attempt(price)?, price);
    let (mut last_miss, mut elasticity) = (miss(&best.0), ELASTICITY);
    for _ in 1..TRIALS {
        if last_miss.abs() <= NEAR_ENOUGH {
            break;
        }
        let step = last_miss / elasticity;
        price *= step.exp();
        let decision = attempt(price)?;
        elasticity = ((last_miss - miss(&decision)) / step).clamp(ELASTICITY / 3.0, 2.0);
        last_miss = miss(&decision);
        if last_miss.abs() < miss(&best.0).abs() {
            best = (decision, price);
        }
    }
    Ok(best)
}

/// Exchanges exemplars and moves them to medoids while that pays. Returns them, and the objective.
fn polish(
    problem: &FacilityLocation,
    mut best: Assignment,
    count: Count,
    rng: &mut impl Rng,
    control: &Control,
) -> Result<(Vec<u32>, f64)> {
    let miss = |assignment: &Assignment| match count {
        Count::Free => 0,
        Count::Exactly(count) => assignment.exemplars.len().abs_diff(count),
    };
    let (mut total, mut rounds) = (problem.total(&best), 0);
    while rounds < ROUNDS {
        let exemplars = Exchange::new(problem, &best, count, rng, control)?.run(control)?;
        let exchanged = problem.assign(exemplars, &problem.rows, Accuracy::Approximate, control)?;
        let next = problem.assign(
            problem.medoids(&exchanged, control)?,
            &problem.rows,
            Accuracy::Approximate,
            control,
        )?;
        let (next_total, is_nearer) = (problem.total(&next), miss(&next) < miss(&best));
        let gain = if miss(&next) > miss(&best) { 0.0 } else { total - next_total };
        if is_nearer || gain > 0.0 {
            (best, total) = (next, next_total);
        }
        if !is_nearer {
            rounds = if gain > LEAST_GAIN * total.abs() { rounds + 1 } else { ROUNDS };
            control.advance(0.3 / ROUNDS as f64);
        }
    }
    Ok((best.exemplars, total))
}
