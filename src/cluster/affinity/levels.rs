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

/// Some rows, each standing for a mass of others, and the graph among them.
pub(super) struct Level {
    rows: Vec<u32>,
    masses: Vec<f64>,
    graph: Graph,
    degree: usize,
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
        Ok(Self { rows, masses, graph, degree })
    }

    /// The exemplars' rows after this level and all above it. Advances `control` by up to `share`.
    pub fn climb(
        &self,
        problem: &FacilityLocation,
        schedule: Schedule,
        share: f64,
        rng: &mut impl Rng,
        control: &Control,
    ) -> Result<Decision> {
        let (preferences, is_capped) = self.preferences(problem, rng);
        let mut decision = propagate(&self.graph, &preferences, schedule, share / 2.0, control)?;
        for exemplar in &mut decision.exemplars {
            *exemplar = self.rows[*exemplar as usize];
        }
        // Levels that hardly shrink would take quadratic time.
        let count = decision.exemplars.len();
        if !is_capped || count == 1 || count > self.rows.len() / 10 * 9 {
            return Ok(decision);
        }
        let above = self.above(&problem.costs, decision.exemplars, control)?;
        let top = above.climb(problem, schedule, share / 2.0, rng, control)?;
        Ok(Decision {
            exemplars: top.exemplars,
            status: decision.status.max(top.status),
            sweeps: decision.sweeps.max(top.sweeps),
        })
    }

    /// Each node's preference, and whether any had to be raised for a higher level to mend.
    fn preferences(&self, problem: &FacilityLocation, rng: &mut impl Rng) -> (Vec<f32>, bool) {
        let radii: Vec<f64> = (0..self.rows.len()).map(|node| self.graph.radius(node)).collect();
        let has_all_edges = self.degree >= self.rows.len() - 1;
        // Past this price fewer exemplars are always better, and more would only drown the costs.
        let ample = 2.0 * radii.iter().sum::<f64>() + 1.0;
        let least = self.rows.iter().map(|&row| problem.price(row)).fold(f64::INFINITY, f64::min);
        let excess = (least - ample).max(0.0);
        let mut is_capped = false;
        let preference = |(&row, radius): (&u32, f64)| {
            let mut price = problem.price(row);
            if has_all_edges {
                price = if excess > 0.0 { price - least + ample } else { price };
            } else if price > PRICE_CAP * radius {
                (price, is_capped) = (PRICE_CAP * radius, true);
            }
            -(price * (1.0 + JITTER * rng.random_range(-1.0..1.0))) as f32
        };
        (self.rows.iter().zip(radii).map(preference).collect(), is_capped)
    }

    fn above(&self, costs: &Costs, exemplars: Vec<u32>, control: &Control) -> Result<Self> {
        let nearest = costs.nearest(&exemplars, &self.rows, 1, Accuracy::Approximate, control)?;
        let mut masses = vec![0.0; exemplars.len()];
        for (links, mass) in nearest.iter().zip(&self.masses) {
            if let Some(link) = links.first() {
                masses[link.to as usize] += mass;
            }
        }
        Self::new(costs, exemplars, masses, self.degree, control)
    }
}
