//! Affinity propagation's messages, on any graph of similarities.
//!
//! ```text
//! r(i,k) = s(i,k) − max over k' ≠ k of [a(i,k') + s(i,k')]
//! a(i,k) = min(0, r(k,k) + Σ over i' ∉ {i,k} of max(0, r(i',k)))
//! a(k,k) = Σ over i' ≠ k of max(0, r(i',k))
//! ```
//!
//! Frey and Dueck, "Clustering by passing messages between data points", Science 315, 2007.
//!
//! Availabilities depend on the other nodes only through one sum for each column, so a single pass
//! over each node finishes one sweep's availabilities and computes the next's responsibilities.

use fearless_simd::prelude::*;
use rayon::prelude::*;

use super::graph::{ABSENT, Graph};
use super::schedule::{Convergence, Schedule};
use crate::simd::{Aligned, Isa, MAX_LANES, TopTwo, lanes, load, splat, vectorize};
use crate::{Control, Result, Status};

/// About this many edges make one shard.
const EDGES_PER_SHARD: usize = 1 << 15;
/// Availabilities stop here on their way to zero, short of the slow subnormal numbers.
const NEARLY_ZERO: f32 = -1e-30;

/// What the messages decided.
#[derive(Debug)]
pub struct Decision {
    /// The nodes with a(k,k) + r(k,k) > 0, ascending. If there is none, the nearest to it.
    pub exemplars: Vec<u32>,
    /// Whether they stopped changing in time.
    pub status: Status,
    /// How many sweeps were made.
    pub sweeps: usize,
}

/// A node's edge to itself.
#[derive(Clone, Copy, Default)]
struct Own {
    preference: f32,
    responsibility: f32,
    availability: f32,
    /// a(k,k) + r(k,k) at the end of the last whole sweep.
    evidence: f32,
}

/// Some adjacent nodes, and their messages.
struct Shard<'a> {
    first: usize,
    own: &'a mut [Own],
    responsibilities: &'a mut [f32],
    availabilities: &'a mut [f32],
    /// The last pass's positive responsibilities, with their targets.
    support: Vec<(u32, f32)>,
    /// How many nodes the last pass made exemplars, or unmade.
    flips: usize,
}

/// For each node k, Σ over i ≠ k of max(0, r(i,k)), and that plus r(k,k).
struct Columns {
    support: Vec<f32>,
    totals: Vec<f32>,
}

/// Passes messages on `graph`, and advances `control` by at most `share`.
pub fn propagate(
    graph: &Graph,
    preferences: &[f32],
    schedule: Schedule,
    share: f64,
    control: &Control,
) -> Result<Decision> {
    let mut own: Vec<Own> =
        preferences.iter().map(|&preference| Own { preference, ..Own::default() }).collect();
    let mut responsibilities = Aligned::filled(0.0, graph.similarities.len())?;
    let mut availabilities = Aligned::filled(0.0, graph.similarities.len())?;
    let mut shards = divide(graph, &mut own, &mut responsibilities, &mut availabilities);
    let padded = graph.nodes().next_multiple_of(MAX_LANES);
    let mut columns = Columns { support: vec![0.0; padded], totals: vec![0.0; padded] };
    let mut convergence = Convergence::new(schedule, graph);
    let (mut sweeps, mut converged) = (0, false);
    loop {
        shards.par_iter_mut().try_for_each(|shard| {
            vectorize!(Isa::current(), simd => shard.pass(simd, graph, &columns, convergence.damping()));
            control.check()
        })?;
        // The first pass finishes no sweep.
        if sweeps > 0 {
            let any = shards.iter().flat_map(|shard| &*shard.own).any(|own| own.evidence > 0.0);
            converged =
                convergence.has_settled(shards.iter().map(|shard| shard.flips).sum()) && any;
            control.advance(share / schedule.max_sweeps as f64);
        }
        if converged || sweeps >= schedule.max_sweeps {
            break;
        }
        columns.sum(&shards);
        sweeps += 1;
    }
    let evidence = |node: &u32| own[*node as usize].evidence;
    let mut exemplars: Vec<u32> =
        (0..own.len() as u32).filter(|node| evidence(node) > 0.0).collect();
    if exemplars.is_empty() {
        exemplars.extend((0..own.len() as u32).max_by(|a, b| evidence(a).total_cmp(&evidence(b))));
    }
    let status = if converged { Status::Converged } else { Status::OutOfSteps };
    Ok(Decision { exemplars, status, sweeps })
}

fn divide<'a>(
    graph: &Graph,
    mut own: &'a mut [Own],
    mut responsibilities: &'a mut [f32],
    mut availabilities: &'a mut [f32],
) -> Vec<Shard<'a>> {
    let (mut shards, mut first) = (Vec::new(), 0);
    for node in 0..graph.nodes() {
        let edges = graph.span(node).end - graph.span(first).start;
        if edges >= EDGES_PER_SHARD || node + 1 == graph.nodes() {
            shards.push(Shard {
                first,
                own: own.split_off_mut(..node + 1 - first).unwrap_or_default(),
                responsibilities: responsibilities.split_off_mut(..edges).unwrap_or_default(),
                availabilities: availabilities.split_off_mut(..edges).unwrap_or_default(),
                support: Vec::new(),
                flips: 0,
            });
            first = node + 1;
        }
    }
    shards
}

impl Columns {
    fn sum(&mut self, shards: &[Shard]) {
        self.support.fill(0.0);
        for &(to, responsibility) in shards.iter().flat_map(|shard| &shard.support) {
            self.support[to as usize] += responsibility;
        }
        for shard in shards {
            for (node, own) in (shard.first..).zip(&*shard.own) {
                self.totals[node] = self.support[node] + own.responsibility;
            }
        }
    }
}

impl Shard<'_> {
    #[inline(always)]
    fn pass<S: Simd>(&mut self, simd: S, graph: &Graph, columns: &Columns, damping: f32) {
        let lanes = lanes::<f32, S>(simd);
        let (kept, fresh) = (splat(simd, damping), splat(simd, 1.0 - damping));
        let (zero, nearly_zero) = (splat(simd, 0.0_f32), splat(simd, NEARLY_ZERO));
        let damp = |old: f32, new: f32| damping * old + (1.0 - damping) * new;
        let offset = graph.span(self.first).start;
        let targets =
            graph.targets.as_ref().map(|all| &all[offset..][..self.responsibilities.len()]);
        // In a loop of their own, the cache misses overlap.
        let gathered: Option<Vec<f32>> =
            targets.map(|targets| targets.iter().map(|&to| columns.totals[to as usize]).collect());
        self.support.clear();
        self.flips = 0;

        for (node, own) in (self.first..).zip(&mut *self.own) {
            let similarities = &graph.similarities[graph.span(node)];
            let edges = graph.span(node).start - offset..graph.span(node).end - offset;
            let totals = gathered.as_ref().map_or(&columns.totals[..], |all| &all[edges.clone()]);
            let responsibilities = &mut self.responsibilities[edges.clone()];
            let availabilities = &mut self.availabilities[edges.clone()];

            own.availability = damp(own.availability, columns.support[node].max(-NEARLY_ZERO));
            let evidence = own.availability + own.responsibility + 2.0 * NEARLY_ZERO;
            self.flips += usize::from((evidence > 0.0) != (own.evidence > 0.0));
            own.evidence = evidence;

            let mut top = TopTwo::above(simd, ABSENT);
            for at in (0..similarities.len()).step_by(lanes) {
                let others =
                    load(simd, &totals[at..]) - load(simd, &responsibilities[at..]).max(zero);
                let a = load(simd, &availabilities[at..]) * kept + others.min(nearly_zero) * fresh;
                a.store_slice(&mut availabilities[at..][..lanes]);
                top.push(a + load(simd, &similarities[at..]));
            }
            let (best_other, second) = top.finish();
            own.responsibility = damp(own.responsibility, own.preference - best_other);

            let own_value = own.availability + own.preference;
            let best = splat(simd, best_other.max(own_value));
            let second = splat(simd, second.max(best_other.min(own_value)));
            for at in (0..similarities.len()).step_by(lanes) {
                let s = load(simd, &similarities[at..]);
                let rival =
                    (load(simd, &availabilities[at..]) + s).simd_eq(best).select(second, best);
                let r = load(simd, &responsibilities[at..]) * kept + (s - rival) * fresh;
                r.store_slice(&mut responsibilities[at..][..lanes]);
                let mut positive = r.simd_gt(zero).to_bitmask();
                while positive != 0 {
                    let edge = at + positive.trailing_zeros() as usize;
                    let to = targets.map_or(edge as u32, |targets| targets[edges.start + edge]);
                    self.support.push((to, responsibilities[edge]));
                    positive &= positive - 1;
                }
            }
        }
    }
}
