"""The granular SVM's thresholds."""

import math

import numpy as np


class Options:
    """Work is counted in multiply-adds, each of which takes about a cycle with its gradient."""

    # The centres.
    #: Their Hessian takes 512 MB.
    MAX_CENTRES = 8192
    DEFAULT_MAX_CENTRES = 4096
    #: Under a given kernel, rounds of fewer are quick, and too coarse to show a rare class's gain.
    #: So the loop does not end there. Past this, a round costs more than all before it.
    COSTLY_CENTRES = 512

    # Shares of `max_time`. The last descent must start by its first, and ends at its second.
    FIRST_ROUND_SHARE = 0.4
    ROUNDS_SHARE = 0.6
    ROUND_DESCENT_SHARE = 0.06
    LAST_DESCENT_START_SHARE = 0.7
    LAST_DESCENT_END_SHARE = 0.8
    #: The exact solver's. The rest is for calibration.
    EXACT_SHARE = 0.8

    # The samples.
    MIN_GRANULATED_ROWS = 1024
    GRANULATED_ROWS_PER_CENTRE = 4
    ROUND_ROWS_PER_CENTRE = 40
    SPLITTING_ROWS_PER_CENTRE = 24
    #: With this share of all rows, a round's gain is the centres' doing and not the sample's.
    MIN_ROUND_SHARE = 1 / 6
    MIN_ROUND_ROWS_RANGE = (32_768, 131_072)
    #: In a round's sample and its outputs: half a gigabyte.
    MAX_ROUND_VALUES = 1 << 26
    MAX_DESCENT_ROWS = 1 << 18
    #: Of `max_time`, for each value in a sample.
    CYCLES_PER_SAMPLED_VALUE = 667
    MIN_AFFORDABLE_ROWS = 8192
    VALIDATION_EVERY = 4
    MIN_VALIDATION_ROWS = 50
    #: Fewer cannot show that more centres would not pay.
    MIN_ROWS_TO_STOP = 1000

    # Any descent.
    BATCH_ROWS = 256
    HUBER_WIDTH_ROWS = 2048
    #: A descent ends after `MAX_EPOCHS`, but not before `MIN_STEPS_OVER_EPOCHS`.
    MAX_EPOCHS = 64
    MIN_STEPS_OVER_EPOCHS = 500
    #: If it cannot afford these, a given kernel's centres stay. A learned kernel gets them anyway.
    MIN_DESCENT_STEPS = 250

    # Under a given kernel.
    #: Few, so that most centres are placed by a model.
    GIVEN_FIRST_CENTRES = 24
    #: As (steps, work).
    GIVEN_ROUND_DESCENT = (1500, 3e9)
    GIVEN_LAST_DESCENT = (8000, 3e10)
    GIVEN_LAST_DESCENT_VALUES = 1 << 22
    #: A centre's largest step, in kernel widths. One that leaves its rows is a poor one to split.
    ROUND_RATE = 0.01
    LAST_RATE = 0.03
    COEFFICIENT_RATE_FACTOR = 10
    #: A centre's steps shrink in proportion where its coefficient is above this.
    LARGE_COEFFICIENT = 3.0
    #: Of what a round must gain. Once a descent gains less, the centres stay.
    MOVING_GAIN_SHARE = 0.25
    #: As shares of the objective.
    ROUND_TOLERANCE = 1e-2
    FINAL_TOLERANCE = 1e-3
    #: The final tolerance may rise to this where a pass takes over `COSTLY_PASS_VALUES` values.
    MAX_FINAL_TOLERANCE = 5e-3
    COSTLY_PASS_VALUES = 1 << 27
    #: The first fit has no deadline.
    FIRST_PASSES = 8
    FINAL_ATTEMPTS = 5
    #: In feature space, unrelated rows are √2 apart. Wider granules do not cover their rows.
    WIDE_RADIUS = 1.0
    #: Narrower ones do. Between the two, they do once a round shrinks them by less than a factor.
    NARROW_RADIUS = 0.5
    RADIUS_SHRINK_FACTOR = 0.89
    #: The linear kernel's fit loses a column whose range is this far below the largest value.
    MAX_LINEAR_RANGE = 1e3

    # Under a learned kernel.
    #: With fewer, any further parameter would pay, by making up for the missing centres.
    LEARNED_FIRST_CENTRES = 48
    #: Rounds of fewer centres are quick, so a small gain does not end the loop there.
    FEW_CENTRES = 256
    #: The first descent has no deadline, and only has to make a model.
    FIRST_DESCENT = (50, math.inf)
    LEARNED_ROUND_DESCENT = (1000, 1e10)
    LEARNED_LAST_DESCENT = (12_000, 6e10)
    #: In place of the last, once more centres find nothing.
    SETTLING_DESCENT = (5000, 2.5e10)
    LEARNED_LAST_DESCENT_VALUES = 1 << 24
    #: On all learning rates, where long steps threw a model off or would learn few rows' noise.
    SLOWING_FACTOR = 0.2
    #: Mixing takes a parameter for each pair of columns.
    MAX_MIXED_COLUMNS = 256
    #: With fewer training rows, each kind of parameter gets its trial however short the time.
    MIN_ROWS_TO_SKIP_TRIALS = 3000

    # Measuring and splitting granules.
    #: From its centre, in median distances, at which a row may be isolated.
    STRAY_DISTANCE = 4.0
    #: In feature space, where it is at most 2.
    UNRELATED_SQUARED_DISTANCE = 1.95
    MAX_SPLIT_FACTOR = 16
    #: Of the mean nearness. Rows far from the boundary need a few centres too.
    MIN_NEARNESS_SHARE = 0.05
    #: What a granule near the boundary needs on top of its mixing degree.
    NEED_WHEN_PURE = 0.25
    #: Of a held-out row, so that a few outliers do not decide a mean.
    MAX_HINGE_LOSS = 4
    #: How fast a row's nearness to a boundary fades with its margin.
    NEARNESS_SHARPNESS = 4
    #: How fast a row's smoothed error falls, for each mean size of the margins.
    ERROR_SHARPNESS = 8
    #: The share of a class's rivalry that goes to all classes alike, and keeps them connected.
    MIN_RIVALRY = 1e-3

    # The Nyström fit.
    HESSIAN_ROWS_PER_CENTRE = 4
    MIN_HESSIAN_ROWS = 4096
    #: They are chosen among this many times as many.
    HESSIAN_POOL_FACTOR = 4
    #: After more passes over the rows, the Hessian is out of date.
    MAX_PASSES = 40
    #: Outputs share Hessians, so that those stay within this memory and the work of these passes.
    MAX_HESSIAN_BYTES = 1 << 29
    MAX_HESSIAN_PASSES = 10

    # Calibration.
    MAX_CALIBRATION_ROWS = 4096
    MAX_CALIBRATION_VALUES = 200_000
    OVERFITTED_ROWS_PER_CENTRE = 16
    MAX_CROSS_VALIDATED_ROWS = 2000
    CALIBRATION_FOLDS = 3
    #: An exact model is calibrated on its support vectors and this many other rows.
    EXACT_CALIBRATION_ROWS = 1000
    HELD_OUT_VECTORS_PER_CLASS = 32

    # The choice of `solver="auto"`.
    ALWAYS_EXACT_ROWS = 10_000
    MAX_EXACT_ROWS = 2_000_000
    #: Support vectors at their bound are noise, under which granules come close. Free ones shape
    #: the boundary. So as their share rises through this range, the cycles that the exact solver
    #: may take rise through the next: from seconds to a quarter of an hour.
    FREE_SHARE_RANGE = (0.1, 0.7)
    EXACT_CYCLES_RANGE = (8e9, 3e12)
    PILOT_SHARE = 1 / 32
    PILOT_ROWS_RANGE = (256, 4096)
    PILOT_STEPS_PER_ROW = 50
    #: How often the exact solver visits each row for a support vector at its bound, and for a free
    #: one.
    VISITS_PER_VECTOR = np.array([2.0, 12.0])
    #: The powers of the rows with which those two kinds grow.
    VECTOR_GROWTH_POWERS = np.array([0.8, 0.6])
