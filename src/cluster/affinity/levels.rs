//! Messages on a neighbour graph, level by level.
//!
//! On a graph a row can only choose a neighbour, so a high price cannot give coarse clusters. Each
//! level therefore caps the prices at what its edges can serve, and the next level clusters the
//! exemplars, each weighing as much as its members.

use rand::prelude::*;

use super::costs::{Accuracy, Costs};
use super::facility::FacilityLocation;
use super::graph::Graph;
use super::messages::{Decision, propagate};
use super::schedule::Schedule;
use crate::{Control, Result};

/// A level's price is at most this many times the cost of a node's costliest edge.
const PRICE_CAP: f64 = 2.0;
/// Random noise of this relative size on each price breaks ties, which make messages swing.
const JITTER: f64 = 1e-5;
/// A level passes its messages again once its prices have changed by more than this share of their
/// sum. A count of nodes would miss a heavy tail, whose few nodes carry most of the cost.
const MAX_REPRICED: f64 = 0.02;

/// Some rows, each standing for a mass of others, and the graph among them.
pub(super) struct Level {
    rows: Vec<u32>,
    masses: Vec<f64>,
    graph: Graph,
    degree: usize,
    /// The last climb that led higher. Most prices are capped alike in each, so the next may reuse it.
    last: Option<Box<Climb>>,
}

/// What the messages on one level led to, at these prices.
struct Climb {
    prices: Vec<f64>,
    decision: Decision,
    above: Level,
}

impl Level {
    /// The level of all the problem's rows, each with edges to `degree` others.
    pub fn first(problem: &FacilityLocation, degree: usize, control: &Control) -> Result<Self> {
        Self::new(&problem.costs, problem.rows.clone(), problem.weights.clone(), degree, control)
    }

    fn new(
        costs: &Costs,
        rows: Vec<u32>,
        masses: Vec<f64>,
        degree: usize,
        control: &Control,
    ) -> Result<Self> {
        let graph = if degree >= rows.len() - 1 && costs.similarity.is_complete() {
            Graph::complete(costs, &rows, &masses, control)?
        } else {
            let links = costs.nearest(
                &rows,
                &rows,
                degree.saturating_add(1),
                Accuracy::Approximate,
                control,
            )?;
            Graph::sparse(&links, &masses, degree)?
        };
        Ok(Self { rows, masses, graph, degree, last: None })
    }

    /// The exemplars' rows after this level and all above it. Advances `control` by up to `share`.
    pub fn climb(
        &mut self,
        problem: &FacilityLocation,
        schedule: Schedule,
        share: f64,
        rng: &mut impl Rng,
        control: &Control,
    ) -> Result<Decision> {
        let (prices, is_capped) = self.prices(problem);
        let is_alike = |last: &Climb| {
            let changes = last.prices.iter().zip(&prices).map(|(old, new)| (old - new).abs());
            changes.sum::<f64>()
                <= MAX_REPRICED * prices.iter().map(|price| price.abs()).sum::<f64>()
        };
        let last = if let Some(last) = self.last.take().filter(|last| is_alike(last)) {
            control.advance(share / 2.0);
            last
        } else {
            let jittered =
                |price: &f64| -(price * (1.0 + JITTER * rng.random_range(-1.0..1.0))) as f32;
            let preferences: Vec<f32> = prices.iter().map(jittered).collect();
            let mut decision =
                propagate(&self.graph, &preferences, schedule, share / 2.0, control)?;
            // Levels that hardly shrink would take quadratic time.
            let count = decision.exemplars.len();
            if !is_capped || count == 1 || count > self.rows.len() / 10 * 9 {
                decision.exemplars = self.rows_of(&decision.exemplars);
                return Ok(decision);
            }
            let above = self.above(&problem.costs, &decision.exemplars, control)?;
            Box::new(Climb { prices, decision, above })
        };
        let Climb { decision, above, .. } = &mut **self.last.insert(last);
        let top = above.climb(problem, schedule, share / 2.0, rng, control)?;
        Ok(Decision {
            exemplars: top.exemplars,
            status: decision.status.max(top.status),
            sweeps: decision.sweeps.max(top.sweeps),
        })
    }

    fn rows_of(&self, nodes: &[u32]) -> Vec<u32> {
        nodes.iter().map(|&node| self.rows[node as usize]).collect()
    }

    /// Each node's price, and whether any had to be lowered for a higher level to mend.
    fn prices(&self, problem: &FacilityLocation) -> (Vec<f64>, bool) {
        let radii: Vec<f64> = (0..self.rows.len()).map(|node| self.graph.radius(node)).collect();
        let has_all_edges = self.degree >= self.rows.len() - 1;
        // Past this price fewer exemplars are always better, and more would only drown the costs.
        let ample = 2.0 * radii.iter().sum::<f64>() + 1.0;
        let least = self.rows.iter().map(|&row| problem.price(row)).fold(f64::INFINITY, f64::min);
        let excess = (least - ample).max(0.0);
        let mut is_capped = false;
        let capped = |(&row, radius): (&u32, f64)| {
            let mut price = problem.price(row);
            if has_all_edges {
                price = if excess > 0.0 { price - least + ample } else { price };
            } else if price > PRICE_CAP * radius {
                (price, is_capped) = (PRICE_CAP * radius, true);
            }
            price
        };
        (self.rows.iter().zip(radii).map(capped).collect(), is_capped)
    }

    /// The level of some nodes, the `exemplars`. A node joins the first among its neighbours, if any.
    fn above(&self, costs: &Costs, exemplars: &[u32], control: &Control) -> Result<Self> {
        let mut labels: Vec<Option<usize>> = vec![None; self.rows.len()];
        (0..).zip(exemplars).for_each(|(label, &node)| labels[node as usize] = Some(label));
        let (mut masses, mut strays) = (vec![0.0; exemplars.len()], Vec::new());
        for (node, mass) in self.masses.iter().enumerate() {
            match labels[node]
                .or_else(|| self.graph.neighbors(node).find_map(|to| labels[to as usize]))
            {
                Some(label) => masses[label] += mass,
                None => strays.push(node as u32),
            }
        }
        let rows = self.rows_of(exemplars);
        let nearest =
            costs.nearest(&rows, &self.rows_of(&strays), 1, Accuracy::Approximate, control)?;
        for (links, &node) in nearest.iter().zip(&strays) {
            if let Some(link) = links.first() {
                masses[link.to as usize] += self.masses[node as usize];
            }
        }
        Self::new(costs, rows, masses, self.degree, control)
    }
}
