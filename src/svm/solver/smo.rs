//! Sequential minimal optimisation on a working set whose kernel block is in memory.
//!
//! A step raises the variable i with the largest gain, and lowers by as much the j that promises
//! most to second order, (gᵢ − gⱼ)² / (Kᵢᵢ + Kⱼⱼ − 2Kᵢⱼ). See Fan, Chen and Lin, "Working set
//! selection using second order information for training SVM", JMLR 6, 2005.

use fearless_simd::prelude::*;

use super::{Kkt, Variable};
use crate::Result;
use crate::simd::{Aligned, Isa, Real, Vector, lanes, load, splat, vectorize};

/// Stands in for the curvature between equal rows, or of a kernel that is not positive.
const LEAST_CURVATURE: f64 = 1e-12;

/// The state of the steps. Every array is padded to the block's stride with variables that cannot move.
pub(super) struct WorkingSet<'a, T> {
    variables: &'a mut [Variable],
    epsilon: f64,
    block: &'a [T],
    stride: usize,
    diagonal: Aligned<T>,
    /// Relative to the group's threshold, so that rounding errors shrink with the violation.
    gradient: Aligned<T>,
    /// For each group, the variables' offsets. Those of the other group cannot move.
    rising: Vec<Aligned<T>>,
    falling: Vec<Aligned<T>>,
}

impl<'a, T: Real> WorkingSet<'a, T> {
    /// `block` holds the kernel values between the variables, one row every `stride` values.
    pub fn new(
        variables: &'a mut [Variable],
        epsilon: f64,
        block: &'a [T],
        stride: usize,
    ) -> Result<Self> {
        let thresholds = Kkt::of(variables, epsilon).map(|group| group.threshold());
        let groups = 1 + usize::from(variables.iter().any(|variable| variable.group == 1));
        let stuck =
            |offset: T| (0..groups).map(|_| Aligned::filled(offset, stride)).collect::<Result<_>>();
        let mut set = Self {
            variables,
            epsilon,
            block,
            stride,
            diagonal: Aligned::filled(T::ZERO, stride)?,
            gradient: Aligned::filled(T::ZERO, stride)?,
            rising: stuck(-T::INFINITY)?,
            falling: stuck(T::INFINITY)?,
        };
        for i in 0..set.variables.len() {
            let Variable { gradient, group, beta, .. } = set.variables[i];
            set.diagonal[i] = block[i * stride + i];
            set.gradient[i] = T::of(gradient - thresholds[usize::from(group)]);
            set.assign(i, beta);
        }
        Ok(set)
    }

    /// Steps until the violation is at most `target`, or `limit` times. Returns the number of steps.
    pub fn run(&mut self, target: f64, limit: u64) -> u64 {
        vectorize!(Isa::current(), simd => self.run_on(simd, target, limit))
    }

    #[inline(always)]
    fn run_on<S: Simd>(&mut self, simd: S, target: f64, limit: u64) -> u64 {
        let groups = self.rising.len();
        let (mut group, mut settled, mut steps) = (0, 0, 0);
        let mut moved = (0, 0, 0.0);
        while settled < groups && steps < limit {
            let (i, gain) = self.update_and_pick(simd, moved, group);
            moved = (0, 0, 0.0);
            if let Some(j) = self.pick_partner(simd, i, gain, group, target) {
                moved = (i, j, self.step(i, j, gain, group));
                settled = 0;
                steps += 1;
            } else {
                settled += 1;
            }
            group = if group + 1 == groups { 0 } else { group + 1 };
        }
        steps
    }

    #[inline(always)]
    fn row(block: &[T], stride: usize, i: usize) -> &[T] {
        &block[i * stride..][..stride]
    }

    /// Applies the last step to the gradient, and finds the largest gain in `group`.
    #[inline(always)]
    fn update_and_pick<S: Simd>(
        &mut self,
        simd: S,
        (i, j, step): (usize, usize, f64),
        group: usize,
    ) -> (usize, T) {
        let lanes = lanes::<T, S>(simd);
        let step = splat(simd, T::of(step));
        let mut best = Largest::<T, S>::new(simd);
        let kernel = Self::row(self.block, self.stride, i)
            .chunks_exact(lanes)
            .zip(Self::row(self.block, self.stride, j).chunks_exact(lanes));
        for ((gradient, offset), (raised, lowered)) in self
            .gradient
            .chunks_exact_mut(lanes)
            .zip(self.rising[group].chunks_exact(lanes))
            .zip(kernel)
        {
            let updated =
                (load(simd, lowered) - load(simd, raised)).mul_add(step, load(simd, gradient));
            updated.store_slice(gradient);
            best.offer(simd, updated + load(simd, offset));
        }
        best.winner(simd)
    }

    /// The best variable to lower while `i` rises, unless the violation is at most `target`.
    #[inline(always)]
    fn pick_partner<S: Simd>(
        &self,
        simd: S,
        i: usize,
        gain: T,
        group: usize,
        target: f64,
    ) -> Option<usize> {
        if gain == -T::INFINITY {
            return None;
        }
        let lanes = lanes::<T, S>(simd);
        let (gain, own) = (splat(simd, gain), splat(simd, self.diagonal[i]));
        let zero = splat(simd, T::ZERO);
        let mut violation = zero;
        let mut best = Largest::<T, S>::new(simd);
        let kernel = self
            .diagonal
            .chunks_exact(lanes)
            .zip(Self::row(self.block, self.stride, i).chunks_exact(lanes));
        for ((gradient, offset), (diagonal, cross)) in self
            .gradient
            .chunks_exact(lanes)
            .zip(self.falling[group].chunks_exact(lanes))
            .zip(kernel)
        {
            let slope = (gain - (load(simd, gradient) + load(simd, offset))).max(zero);
            let curvature =
                load(simd, cross).mul_add(splat(simd, T::of(-2.0)), own + load(simd, diagonal));
            let inverse = curvature.max(splat(simd, T::of(LEAST_CURVATURE))).approximate_recip();
            violation = violation.max(slope);
            best.offer(simd, slope * inverse * slope);
        }
        let (j, promise) = best.winner(simd);
        (violation.reduce_max().wide() > target && promise > T::ZERO).then_some(j)
    }

    /// Moves `i` up and `j` down to the optimum or the first bound. Returns how far.
    #[inline(always)]
    fn step(&mut self, i: usize, j: usize, gain: T, group: usize) -> f64 {
        let slope = (gain - (self.gradient[j] + self.falling[group][j])).wide();
        let curvature = self.diagonal[i].wide() + self.diagonal[j].wide()
            - 2.0 * self.block[i * self.stride + j].wide();
        let (raised, lowered) = (self.variables[i], self.variables[j]);
        let (room_up, room_down) = (raised.ceiling() - raised.beta, lowered.beta - lowered.floor());
        let step = (slope / curvature.max(LEAST_CURVATURE)).min(room_up).min(room_down);
        // A variable that a step leaves within rounding of its bound is on it.
        let reaches =
            |room: f64, beta: f64| room - step <= 16.0 * f64::EPSILON * beta.abs().max(step);
        self.assign(
            i,
            if reaches(room_up, raised.beta) { raised.ceiling() } else { raised.beta + step },
        );
        self.assign(
            j,
            if reaches(room_down, lowered.beta) { lowered.floor() } else { lowered.beta - step },
        );
        step
    }

    #[inline(always)]
    fn assign(&mut self, i: usize, beta: f64) {
        let variable = &mut self.variables[i];
        variable.beta = beta;
        self.rising[usize::from(variable.group)][i] = T::of(variable.rising_offset(self.epsilon));
        self.falling[usize::from(variable.group)][i] = T::of(variable.falling_offset(self.epsilon));
    }
}

/// The largest value in a run of vectors, and where it was.
struct Largest<T: Real, S: Simd> {
    values: Vector<T, S>,
    /// For each lane, the start of the vector that held its largest value.
    starts: Vector<T, S>,
    next: Vector<T, S>,
}

impl<T: Real, S: Simd> Largest<T, S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let zero = splat(simd, T::ZERO);
        Self { values: splat(simd, -T::INFINITY), starts: zero, next: zero }
    }

    #[inline(always)]
    fn offer(&mut self, simd: S, values: Vector<T, S>) {
        self.starts = values.simd_gt(self.values).select(self.next, self.starts);
        self.values = values.max(self.values);
        self.next += splat(simd, T::of(lanes::<T, S>(simd) as f64));
    }

    #[inline(always)]
    fn winner(&self, simd: S) -> (usize, T) {
        let largest = self.values.reduce_max();
        let lane = self.values.simd_eq(splat(simd, largest)).to_bitmask().trailing_zeros() as usize
            % lanes::<T, S>(simd);
        (self.starts[lane].wide() as usize + lane, largest)
    }
}
