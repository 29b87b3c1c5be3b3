//! One multiplier of the dual problem, and the Karush–Kuhn–Tucker (KKT) conditions over many.

/// A signed multiplier β = yα, with what the solver needs to know of it.
#[derive(Clone, Copy, Debug)]
pub struct Variable {
    /// The row of the kernel matrix.
    pub row: u32,
    /// 0, or 1 in the second group of a problem with two sums.
    pub group: u8,
    /// The value, within the bounds.
    pub beta: f64,
    /// The lower bound, at most zero.
    pub lower: f64,
    /// The upper bound, at least zero.
    pub upper: f64,
    /// p − Kβ, the slope of the smooth part of the objective.
    pub gradient: f64,
}

impl Variable {
    /// What to add to the gradient for the gain of raising β: −∞ if it is at its bound.
    #[inline(always)]
    pub fn rising_offset(&self, epsilon: f64) -> f64 {
        let offset = if self.beta >= 0.0 { -epsilon } else { epsilon };
        if self.beta < self.upper { offset } else { f64::NEG_INFINITY }
    }

    /// What to add to the gradient for the loss of lowering β: ∞ if it is at its bound.
    #[inline(always)]
    pub fn falling_offset(&self, epsilon: f64) -> f64 {
        let offset = if self.beta > 0.0 { -epsilon } else { epsilon };
        if self.beta > self.lower { offset } else { f64::INFINITY }
    }

    /// What the objective gains for each unit that β rises.
    #[inline(always)]
    pub fn gain(&self, epsilon: f64) -> f64 {
        self.gradient + self.rising_offset(epsilon)
    }

    /// What the objective loses for each unit that β falls.
    #[inline(always)]
    pub fn loss(&self, epsilon: f64) -> f64 {
        self.gradient + self.falling_offset(epsilon)
    }

    /// How much β would gain from moving against a partner at `threshold`.
    #[inline(always)]
    pub fn violation(&self, threshold: f64, epsilon: f64) -> f64 {
        let (rising, falling) = (self.gain(epsilon) - threshold, threshold - self.loss(epsilon));
        if rising > falling { rising } else { falling }
    }

    /// Whether β is neither at a bound nor at zero.
    #[inline(always)]
    pub fn is_free(&self) -> bool {
        (self.beta > self.lower) & (self.beta < self.upper) & (self.beta != 0.0)
    }

    /// How far up β may go in one step: its bound, or the kink of |β| at zero.
    #[inline(always)]
    pub fn ceiling(&self) -> f64 {
        if self.beta < 0.0 { 0.0 } else { self.upper }
    }

    /// How far down β may go in one step.
    #[inline(always)]
    pub fn floor(&self) -> f64 {
        if self.beta > 0.0 { 0.0 } else { self.lower }
    }
}

/// How far one group of variables is from the KKT conditions, by its maximal violating pair
/// (Keerthi, Shevade, Bhattacharyya and Murthy, Neural Computation 13(3), 2001).
#[derive(Clone, Copy, Debug)]
pub struct Kkt {
    /// The largest gain from raising a variable, and the least loss from lowering one.
    gain: f64,
    loss: f64,
    free_slopes: f64,
    free: usize,
}

impl Kkt {
    /// The conditions of both groups. An empty group has no violation.
    pub fn of(variables: &[Variable], epsilon: f64) -> [Self; 2] {
        let (first, second) =
            variables.split_at(variables.partition_point(|variable| variable.group == 0));
        [first, second].map(|group| {
            let mut all =
                Self { gain: f64::NEG_INFINITY, loss: f64::INFINITY, free_slopes: 0.0, free: 0 };
            for variable in group {
                let (gain, loss) = (variable.gain(epsilon), variable.loss(epsilon));
                if gain > all.gain {
                    all.gain = gain;
                }
                if loss < all.loss {
                    all.loss = loss;
                }
                if variable.is_free() {
                    all.free_slopes += gain;
                    all.free += 1;
                }
            }
            all
        })
    }

    /// The KKT violation: the larger of the groups'. At the optimum it is at most zero.
    pub fn violation(groups: &[Self; 2]) -> f64 {
        (groups[0].gain - groups[0].loss).max(groups[1].gain - groups[1].loss)
    }

    /// The slope that all free variables share at the optimum: the multiplier of the group's sum.
    pub fn threshold(&self) -> f64 {
        match (self.free, self.gain.is_finite(), self.loss.is_finite()) {
            (1.., ..) => self.free_slopes / self.free as f64,
            (0, true, true) => f64::midpoint(self.gain, self.loss),
            (0, true, false) => self.gain,
            (0, false, true) => self.loss,
            (0, false, false) => 0.0,
        }
    }
}
