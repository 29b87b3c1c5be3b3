//! Dropping, adding and swapping exemplars, on short lists of each row's cheapest candidates.
//!
//! With d₁ and d₂ the costs of a row's best and second-best exemplar, and c that of a candidate:
//!
//! ```text
//! gain(candidate)            = Σ over rows of max(0, d₁ − c) − price
//! loss(exemplar)             = Σ over its members of (d₂ − d₁) − price
//! saved(candidate, exemplar) = Σ over its members of max(0, d₂ − max(c, d₁))
//! ```
//!
//! A swap earns gain − loss + saved. Resende and Werneck, "A fast swap-based local search
//! procedure for location problems", Annals of Operations Research 150, 2007.

use std::cmp::Reverse;
use std::collections::BinaryHeap;

use rand::prelude::*;

use super::costs::{Accuracy, Link};
use super::facility::{Assignment, FacilityLocation};
use crate::{Control, Jagged, Result};

/// Each row knows this many exemplars, so that it has a second one left after a drop.
const KNOWN_EXEMPLARS: usize = 3;
/// Each row knows the candidates of about this many clusters.
const KNOWN_CLUSTERS: usize = 3;
/// The lists hold about this many links, within these bounds on the candidates of a cluster.
const LINKS: usize = 200_000;
const CANDIDATES: (usize, usize) = (3, 24);
/// Later passes over the same candidates find less than a new draw does.
const PASSES: usize = 3;
/// A move must earn this share of the mean cost of a cluster, so that rounding cannot cycle.
const LEAST_PROFIT: f64 = 1e-6;
/// In place of an exemplar, for a row that has none on its list.
const NOBODY: u32 = u32::MAX;

/// Whether the number of exemplars may change.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Count {
    Free,
    Exactly(usize),
}

/// A row's best exemplar, and its weighted costs there and at the next best.
#[derive(Clone, Copy)]
struct Service {
    by: u32,
    first: f32,
    second: f32,
}

pub(super) struct Exchange<'a> {
    problem: &'a FacilityLocation<'a>,
    count: Count,
    /// The candidates' rows, the exemplars first.
    candidates: Vec<u32>,
    is_open: Vec<bool>,
    /// Each row's links to candidates, and the same from each candidate to rows. Costs are weighted.
    choices: Jagged<Link>,
    clients: Jagged<Link>,
    /// What each row costs if nothing on its list is open.
    fallbacks: Vec<f32>,
    services: Vec<Service>,
    losses: Vec<f64>,
    saved: Vec<f64>,
}

impl<'a> Exchange<'a> {
    /// Draws candidates from each cluster, and lists them for the rows.
    pub fn new(
        problem: &'a FacilityLocation<'a>,
        assignment: &Assignment,
        count: Count,
        rng: &mut impl Rng,
        control: &Control,
    ) -> Result<Self> {
        let (rows, exemplars) = (&problem.rows, &assignment.exemplars);
        let each = (LINKS / KNOWN_CLUSTERS / rows.len()).clamp(CANDIDATES.0, CANDIDATES.1);
        let mut drawn = Vec::new();
        for (places, exemplar) in
            Jagged::group(&assignment.labels, exemplars.len()).iter().zip(exemplars)
        {
            let members = places.sample(rng, each + 1).map(|&place| rows[place as usize]);
            drawn.extend(members.filter(|row| row != exemplar).take(each));
        }
        drawn.sort_unstable();

        let to_open = problem.costs.nearest(
            exemplars,
            rows,
            KNOWN_EXEMPLARS,
            Accuracy::Approximate,
            control,
        )?;
        let to_drawn = problem.costs.nearest(
            &drawn,
            rows,
            KNOWN_CLUSTERS * each,
            Accuracy::Approximate,
            control,
        )?;
        let mut choices = Jagged::with_room(to_open.items().len() + to_drawn.items().len())?;
        for ((open, drawn), &weight) in to_open.iter().zip(to_drawn.iter()).zip(&problem.weights) {
            let drawn =
                drawn.iter().map(|link| Link { to: link.to + exemplars.len() as u32, ..*link });
            choices.push_list(
                open.iter()
                    .copied()
                    .chain(drawn)
                    .map(|link| Link { cost: link.cost * weight as f32, ..link }),
            );
        }
        drop((to_open, to_drawn));

        let candidates = [exemplars, &drawn[..]].concat();
        // A row can always be its own exemplar. If that is ruled out, it costs more than any move earns.
        let fallbacks = if count == Count::Free {
            rows.iter().map(|&row| problem.price(row).max(0.0) as f32).collect()
        } else {
            let costliest = |links: &[Link]| links.iter().map(|link| link.cost).fold(0.0, f32::max);
            let prices = candidates.iter().map(|&row| problem.price(row).abs()).fold(0.0, f64::max);
            vec![
                2.0 * (choices.iter().map(costliest).sum::<f32>() + prices as f32) + 1.0;
                rows.len()
            ]
        };
        let mut exchange = Self {
            problem,
            count,
            is_open: (0..candidates.len()).map(|candidate| candidate < exemplars.len()).collect(),
            clients: choices.transpose(
                candidates.len(),
                |link| link.to,
                |to, link| Link { to, ..*link },
            )?,
            choices,
            fallbacks,
            services: vec![Service { by: NOBODY, first: 0.0, second: 0.0 }; rows.len()],
            losses: candidates.iter().map(|&row| -problem.price(row)).collect(),
            saved: vec![0.0; candidates.len()],
            candidates,
        };
        (0..rows.len()).for_each(|place| exchange.serve(place));
        Ok(exchange)
    }

    /// Makes the moves that pay, and those that the count demands. Returns the exemplars, ascending.
    pub fn run(mut self, control: &Control) -> Result<Vec<u32>> {
        if let Count::Exactly(count) = self.count {
            self.approach(count, control)?;
        }
        let service: f64 = self.services.iter().map(|service| f64::from(service.first)).sum();
        let least = LEAST_PROFIT * service / self.open().count() as f64;
        for _ in 0..PASSES {
            let mut has_moved = false;
            for candidate in 0..self.candidates.len() {
                control.check()?;
                has_moved |= self.try_move(candidate, least);
            }
            if !has_moved {
                break;
            }
        }
        let mut exemplars: Vec<u32> = self.open().map(|open| self.candidates[open]).collect();
        if self.count == Count::Free {
            let alone = self.problem.rows.iter().zip(&self.services);
            let alone = alone
                .filter(|&(&row, service)| service.by == NOBODY || self.problem.price(row) < 0.0);
            exemplars.extend(alone.map(|(row, _)| row));
        }
        exemplars.sort_unstable();
        exemplars.dedup();
        Ok(exemplars)
    }

    fn open(&self) -> impl Iterator<Item = usize> {
        (0..self.candidates.len()).filter(|&candidate| self.is_open[candidate])
    }

    /// Makes the best move that opens or closes `candidate`, if it earns more than `least`.
    fn try_move(&mut self, candidate: usize, least: f64) -> bool {
        let is_free = self.count == Count::Free;
        if self.is_open[candidate] {
            let pays = is_free && -self.losses[candidate] > least;
            if pays {
                self.toggle(candidate);
            }
            return pays;
        }
        let (gain, rival) = self.appraise(candidate);
        let rival = rival.filter(|&(_, loss)| loss < 0.0 || !is_free);
        let pays =
            (is_free || rival.is_some()) && gain - rival.map_or(0.0, |(_, loss)| loss) > least;
        if pays {
            self.toggle(candidate);
            if let Some((rival, _)) = rival {
                self.toggle(rival);
            }
        }
        pays
    }

    /// A closed candidate's gain, and the exemplar that it would replace best, with loss − saved.
    fn appraise(&mut self, candidate: usize) -> (f64, Option<(usize, f64)>) {
        let (mut gain, mut rivals) = (-self.problem.price(self.candidates[candidate]), Vec::new());
        for link in &self.clients[candidate] {
            let Service { by, first, second } = self.services[link.to as usize];
            gain += (f64::from(first) - f64::from(link.cost)).max(0.0);
            let kept = link.cost.max(first);
            if by != NOBODY && kept < second {
                if self.saved[by as usize] == 0.0 {
                    rivals.push(by as usize);
                }
                self.saved[by as usize] += f64::from(second) - f64::from(kept);
            }
        }
        let net_loss =
            |rival: usize| (rival, self.losses[rival] - std::mem::take(&mut self.saved[rival]));
        (gain, rivals.into_iter().map(net_loss).min_by(|a, b| a.1.total_cmp(&b.1)))
    }

    /// Drops the cheapest exemplars or adds the best candidates, as far as the lists can tell.
    fn approach(&mut self, count: usize, control: &Control) -> Result<()> {
        let open = self.open().count();
        let is_dropping = open > count;
        let mut moves = open.abs_diff(count).min(if is_dropping { open.div_ceil(3) } else { open });
        // Moves only make the others costlier, so one that is still best when appraised again is best.
        let expense = |own: &mut Self, candidate: usize| {
            let expense =
                if is_dropping { own.losses[candidate] } else { -own.appraise(candidate).0 };
            Reverse((ordered(expense), candidate))
        };
        let movable: Vec<usize> = (0..self.candidates.len())
            .filter(|&candidate| self.is_open[candidate] == is_dropping)
            .collect();
        let mut queue: BinaryHeap<_> =
            movable.into_iter().map(|candidate| expense(self, candidate)).collect();
        while let Some(Reverse((_, candidate))) = queue.pop().filter(|_| moves > 0) {
            control.check()?;
            let current = expense(self, candidate);
            if queue.peek().is_some_and(|&next| next > current) {
                queue.push(current);
            } else {
                self.toggle(candidate);
                moves -= 1;
            }
        }
        Ok(())
    }

    fn toggle(&mut self, candidate: usize) {
        self.is_open[candidate] ^= true;
        for at in self.clients.span(candidate) {
            let Link { to, cost } = self.clients.items()[at];
            if cost <= self.services[to as usize].second {
                self.serve(to as usize);
            }
        }
    }

    /// Finds a row's two best exemplars anew, and keeps the losses in step.
    fn serve(&mut self, place: usize) {
        let fallback = self.fallbacks[place];
        let mut service = Service { by: NOBODY, first: fallback, second: fallback };
        for link in self.choices[place].iter().filter(|link| self.is_open[link.to as usize]) {
            service.second = service.second.min(service.first.max(link.cost));
            if link.cost < service.first {
                (service.by, service.first) = (link.to, link.cost);
            }
        }
        let earlier = std::mem::replace(&mut self.services[place], service);
        for (Service { by, first, second }, sign) in [(earlier, -1.0), (service, 1.0)] {
            if let Some(loss) = self.losses.get_mut(by as usize) {
                *loss += sign * (f64::from(second) - f64::from(first));
            }
        }
    }
}

/// An integer that is ordered as `value` is.
fn ordered(value: f64) -> i64 {
    let bits = value.to_bits().cast_signed();
    if bits < 0 { bits ^ i64::MAX } else { bits }
}
