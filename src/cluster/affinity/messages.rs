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
//! Availabilities depend on the other rows only through one sum for each column, so a single pass
//! over each row finishes one sweep's availabilities and computes the next's responsibilities.

use rayon::prelude::*;

use crate::error::{ensure, filled};
use crate::{Control, Jagged, Result};

/// About this many edges make one task.
const EDGES_PER_TASK: usize = 8192;

/// An edge from a row to a possible exemplar.
#[derive(Clone, Copy, Debug)]
pub struct Edge {
    /// The possible exemplar.
    pub to: u32,
    /// How well it would suit the row. On a row's edge to itself, the preference.
    pub similarity: f32,
}

/// When to stop, and how fast to move.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The share of each message that is kept from the last sweep.
    pub damping: f32,
    /// The most sweeps.
    pub max_sweeps: usize,
    /// The messages have converged when the exemplars stay the same for this many sweeps.
    pub stable_sweeps: usize,
}

/// What the messages decided.
#[derive(Debug)]
pub struct Decision {
    /// The rows with a(k,k) + r(k,k) > 0, ascending.
    pub exemplars: Vec<u32>,
    /// Whether they stopped changing in time.
    pub converged: bool,
}

#[derive(Clone, Copy, Default)]
struct Messages {
    responsibility: f32,
    availability: f32,
}

/// Some adjacent rows, and what their last pass added to the columns' sums.
struct Task<'a> {
    rows: std::ops::Range<usize>,
    messages: &'a mut [Messages],
    support: Vec<(u32, f32)>,
    is_exemplar: Vec<bool>,
}

/// Passes messages on `graph`, in which each row's first edge leads to itself.
pub fn propagate(graph: &Jagged<Edge>, schedule: Schedule, control: &Control) -> Result<Decision> {
    let is_sound = |(row, edges): (u32, &[Edge])| {
        edges.first().is_some_and(|own| own.to == row)
            && edges.iter().all(|edge| (edge.to as usize) < graph.len())
    };
    ensure!(
        (0..).zip(graph.iter()).all(is_sound),
        "each row's edges must begin with itself and stay in the graph"
    );
    let mut messages = filled(Messages::default(), graph.items().len())?;
    let mut tasks = divide(graph, &mut messages);
    // For each k, r(k,k) + Σ over i ≠ k of max(0, r(i,k)).
    let mut sums = vec![0.0; graph.len()];
    let (mut exemplars, mut stable) = (Vec::new(), 0);
    for _ in 0..=schedule.max_sweeps {
        control.check()?;
        tasks.par_iter_mut().for_each(|task| task.pass(graph, &sums, schedule.damping));
        sums.fill(0.0);
        for &(to, responsibility) in tasks.iter().flat_map(|task| &task.support) {
            sums[to as usize] += responsibility;
        }
        let flags = tasks.iter().flat_map(|task| &task.is_exemplar);
        let current: Vec<u32> =
            (0..).zip(flags).filter_map(|(row, &flag)| flag.then_some(row)).collect();
        stable = if current == exemplars { stable + 1 } else { 1 };
        exemplars = current;
        if stable >= schedule.stable_sweeps && !exemplars.is_empty() {
            return Ok(Decision { exemplars, converged: true });
        }
    }
    Ok(Decision { exemplars, converged: false })
}

fn divide<'a>(graph: &Jagged<Edge>, mut messages: &'a mut [Messages]) -> Vec<Task<'a>> {
    let (mut tasks, mut first) = (Vec::new(), 0);
    for row in 0..graph.len() {
        let edges = graph.span(row).end - graph.span(first).start;
        if edges >= EDGES_PER_TASK || row + 1 == graph.len() {
            let (own, rest) = messages.split_at_mut(edges);
            tasks.push(Task {
                rows: first..row + 1,
                messages: own,
                support: Vec::new(),
                is_exemplar: Vec::new(),
            });
            (messages, first) = (rest, row + 1);
        }
    }
    tasks
}

impl Task<'_> {
    fn pass(&mut self, graph: &Jagged<Edge>, sums: &[f32], damping: f32) {
        self.support.clear();
        self.is_exemplar.clear();
        let damp = |old: f32, new: f32| damping * old + (1.0 - damping) * new;
        let mut rest = &mut *self.messages;
        for row in self.rows.clone() {
            let edges = &graph[row];
            let messages;
            (messages, rest) = rest.split_at_mut(edges.len());
            if let [own] = edges {
                // Without edges a row must be its own exemplar, and is open to any that point to it.
                self.support.push((own.to, 0.0));
                self.is_exemplar.push(true);
                continue;
            }

            let own = &mut messages[0];
            own.availability = damp(own.availability, sums[row] - own.responsibility);
            self.is_exemplar.push(own.availability + own.responsibility > 0.0);
            let (mut best, mut second) =
                (own.availability + edges[0].similarity, f32::NEG_INFINITY);
            for (edge, message) in edges[1..].iter().zip(&mut messages[1..]) {
                let others = sums[edge.to as usize] - larger(message.responsibility, 0.0);
                message.availability = damp(message.availability, smaller(others, 0.0));
                let value = message.availability + edge.similarity;
                second = larger(second, smaller(best, value));
                best = larger(best, value);
            }
            for (edge, message) in edges.iter().zip(messages.iter_mut()) {
                let rival =
                    if message.availability + edge.similarity == best { second } else { best };
                message.responsibility = damp(message.responsibility, edge.similarity - rival);
            }
            self.support.push((edges[0].to, messages[0].responsibility));
            let supported = edges[1..]
                .iter()
                .zip(&messages[1..])
                .filter(|(_, message)| message.responsibility > 0.0);
            self.support.extend(supported.map(|(edge, message)| (edge.to, message.responsibility)));
        }
    }
}

// `f32::max` and `min` also handle NaN, which costs three instructions in place of one.

#[inline(always)]
fn larger(a: f32, b: f32) -> f32 {
    if a > b { a } else { b }
}

#[inline(always)]
fn smaller(a: f32, b: f32) -> f32 {
    if a < b { a } else { b }
}
