//! When the messages have settled, and when they swing and need more damping.

use super::graph::Graph;

/// A window lasts this many times the 1 / (1 − damping) sweeps in which a message moves.
const WINDOW: f32 = 8.0;
/// Messages swing if a window has at least this share of the last one's flips.
const STALL: f64 = 0.6;
/// Or if this share of all nodes flips in an average sweep.
const STORM: f64 = 0.05;
const MAX_DAMPING: f32 = 0.95;
/// On a sparse graph a few nodes can circle for ever, whatever the damping, and the local search
/// settles them. So this share of the nodes, and two more, may flip in a sweep that counts as stable.
const TOLERANCE: f64 = 1e-3;

/// When to stop, and how fast to move.
#[derive(Clone, Copy, Debug)]
pub struct Schedule {
    /// The share of each message that is kept from the last sweep, at the start.
    pub damping: f32,
    /// Whether the damping rises when the messages swing.
    pub adapts: bool,
    /// The most sweeps.
    pub max_sweeps: usize,
    /// The messages have converged when the exemplars stay the same for this many sweeps.
    pub stable_sweeps: usize,
}

/// Follows the flips: the nodes that become exemplars in a sweep, or cease to be.
pub(super) struct Convergence {
    schedule: Schedule,
    nodes: f64,
    tolerated_flips: usize,
    sweeps: usize,
    stable: usize,
    /// The sweeps and the flips of this window so far, and the flips of the last.
    window: (usize, usize),
    earlier_flips: Option<usize>,
}

impl Convergence {
    pub fn new(schedule: Schedule, graph: &Graph) -> Self {
        let nodes = graph.nodes() as f64;
        Self {
            schedule,
            nodes,
            tolerated_flips: if graph.targets.is_some() {
                2 + (TOLERANCE * nodes) as usize
            } else {
                0
            },
            sweeps: 0,
            stable: 0,
            window: (0, 0),
            earlier_flips: None,
        }
    }

    pub fn damping(&self) -> f32 {
        self.schedule.damping
    }

    /// Takes note of a sweep, and tells whether the exemplars have stayed the same for long enough.
    pub fn has_settled(&mut self, flips: usize) -> bool {
        self.sweeps += 1;
        self.stable = if flips <= self.tolerated_flips { self.stable + 1 } else { 1 };
        self.window = (self.window.0 + 1, self.window.1 + flips);
        if self.schedule.adapts && self.window.0 as f32 * (1.0 - self.damping()) >= WINDOW {
            self.end_window();
        }
        self.stable >= self.schedule.stable_sweeps && self.sweeps > self.schedule.stable_sweeps
    }

    fn end_window(&mut self) {
        let (sweeps, flips) = std::mem::take(&mut self.window);
        let earlier = self.earlier_flips.replace(flips);
        // A few flips are exemplars that emerge one by one.
        let has_stalled = flips > sweeps
            && earlier
                .is_some_and(|earlier| earlier > sweeps && flips as f64 >= STALL * earlier as f64);
        let is_storm = flips > sweeps && flips as f64 >= STORM * self.nodes * sweeps as f64;
        if (has_stalled || is_storm) && self.damping() < MAX_DAMPING {
            self.schedule.damping = f32::midpoint(self.damping(), 1.0).min(MAX_DAMPING);
            self.earlier_flips = None;
        }
    }
}
