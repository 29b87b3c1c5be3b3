"""The auto models' thresholds."""

import numpy as np


class Options:
    # The rows.
    #: Rows of less than this share of the largest weight count for nothing.
    MIN_WEIGHT_SHARE = 1e-9
    #: With fewer, no metric could be learned without some of them.
    MIN_ROWS = 4
    #: Sparse rows are made dense, up to these limits.
    MAX_DENSE_VALUES = 1 << 28
    MAX_DENSE_COLUMNS = 20_000

    # The plan for `max_time`.
    PILOT_CELLS = 1 << 16
    PILOT_ROWS_RANGE = (256, 3000)
    #: The share of the time left for encoding the rows and fitting one local ridge to them.
    FIRST_FIT_SHARE = 0.55
    #: The rest is for probabilities or intervals.
    SEARCH_SHARE = 0.88
    MAX_CALIBRATION_VALUES = 1 << 16
    CYCLES_PER_CALIBRATION_VALUE = 67_000
    MIN_CALIBRATION_ROWS = 200
    MAX_INTERVAL_ROWS = 4000
    CYCLES_PER_INTERVAL_ROW = 100_000
    MIN_INTERVAL_ROWS = 200

    # The held-out rows.
    #: With fewer rows, or fewer groups, each is held out in turn.
    FEW_ROWS = 6000
    FEW_GROUPS = 200
    FOLDS = 3
    #: Otherwise one of this many parts is held out: the smallest part that has enough rows.
    PARTS_RANGE = (4, 16)
    ENOUGH_HELD_OUT_ROWS = 8000
    #: With a time, a stretch is one of this many parts of the rows.
    STRETCH_PARTS = 6
    #: From this many rows, only the latest stretch is held out.
    ONE_STRETCH_ROWS = 60_000
    #: No held-out row counts for more than one part in this many.
    MIN_EFFECTIVE_ROWS = 20
    MAX_HELD_OUT_VALUES = 1 << 22

    # The kinds of new row.
    #: A calendar cycle is steady if the training rows span this many.
    MIN_CYCLES = 2.0
    #: A time is known within this many usual gaps of a training row's.
    REACH_IN_GAPS = 3.0
    USUAL_GAP_QUANTILE = 0.99
    #: With fewer rows of a kind to hold out, the general blend answers those too.
    MIN_CASE_ROWS = 20
    #: How far past its column's range a missing time or group is put, as a share of that range.
    FILL_MARGIN = 1e-4
    #: Groups come and go if the usual one lasts for less than this share of the span of time.
    MIN_LASTING_SHARE = 0.2
    #: From this many rows, one split is enough for those of known groups and dates.
    ONE_SPLIT_ROWS = 1000
    #: The general case's share of the search's time, if there are further cases.
    GENERAL_CASE_TIME_SHARE = 0.6

    # The blend.
    #: Precisions of normal priors: on each weight, on its departure from its share of all, and on
    #: the weight of a candidate that has no share, such as the trend.
    WEIGHT_PRECISION = 1.0
    SHARE_PRECISION = 64.0
    ADDITION_PRECISION = 4.0
    #: The precision of a penalty on how far a forecast's weights add up to more than 1.
    EXCESS_PRECISION = 1e5
    #: A held-out stretch of time counts this much of the next one.
    STRETCH_DISCOUNT = 0.6
    #: The Gaussian process's share is that of this many local ridges.
    PROCESS_SHARES = 2.0
    #: The blend rests on this many times the rows that calibrate a candidate.
    BLEND_ROWS_FACTOR = 3
    MAX_MEMBER_WEIGHT = 4.0
    #: A floor on the best candidate's squared error, for standardised targets.
    MIN_BLEND_VARIANCE = 1e-10
    #: This share of its class's mean is added to a probability before its logarithm is taken.
    #: Saved blends were weighted under it, so another value needs a field in their files.
    PROBABILITY_FLOOR = 0.003
    #: A smaller weight is not worth the time that its member takes to predict.
    MIN_MEMBER_WEIGHT = 0.05

    # The candidates.
    #: Mixing, or the RBF kernel, has paid if its error is under this share of the unmixed ridge's.
    CLEAR_GAIN = 0.95
    MAX_MIXED_COLUMNS = 128
    MAX_MIXING_PARAMETERS_PER_ROW = 2
    #: Past the columns that could be mixed, those with this last share are dropped.
    DROPPED_VARIANCE_SHARE = 0.03
    #: As (steps, neighbourhoods in each): of the only split, or of each of several.
    METRIC_DESCENT = (120, 8)
    FOLD_METRIC_DESCENT = (60, 2)
    #: Shares of the remaining time for learning a metric: the first candidate's, and a later one's.
    FIRST_METRIC_TIME_SHARE = 0.3
    LATER_METRIC_TIME_SHARE = 0.6
    PRIOR_DESCENT = (160, 4)
    FOLD_PRIOR_DESCENT = (60, 2)
    #: While all candidates have over this share of a constant's error, the descents are shorter.
    NOISY_SHARE = 0.6
    NOISY_PRIOR_SHARE = 0.67
    #: Of the time that is left, for all of the Gaussian process, and of that for its descents.
    PROCESS_TIME_SHARE = 0.6
    PRIOR_TIME_SHARE = 0.4
    MAX_PROCESS_CLASSES = 16
    MAX_PROCESS_FEATURES = 384
    #: Where ridges leave one row out at a time, the process leaves out at most this share.
    PROCESS_TEST_SHARE = 0.13
    MAX_MOVING_CLASSES = 64
    MOVING_GRANULES = 128
    MIN_MOVING_SECONDS = 0.5
    MOVING_LAST_DESCENT = (4000, 1e10)
    #: A candidate is begun if the time allows for this many fits like the slowest so far.
    FITS_TO_SPARE = 1.5
    USUAL_CANDIDATES = 7
    USUAL_MEMBERS = 4
    #: The least ratio of noise to amplitude, for new groups or later rows. With less, the process
    #: would learn little but the small steps between adjacent rows.
    MIN_GENERAL_NOISE = 0.02
    #: Dependent rows tell less each, so there the process has this share of its usual size.
    GENERAL_DETAIL = 0.5
    TREND_ROWS = 1 << 14
    TREND_RIDGE = 0.01
    #: A trend goes on for this many spans of the training rows.
    MAX_TREND_SPANS = 1.0
    MIN_LOGARITHM_SKEWNESS = 0.75
    #: The quantile that, with its mirror and the median, places the logarithm's origin.
    LOGARITHM_TAIL = 0.05

    # Looking up copies.
    MIN_RECURRING_SHARE = 0.02
    #: The targets of copies must differ this many times more seldom than those of other rows.
    FEWER_CONFLICTS = 100

    # Intervals.
    MAX_ERROR_FEATURES = 12
    #: No row's expected error has a root below this share of the mean one.
    MIN_ROOT_SHARE = 0.15
    #: Nor does the line of the errors fall below this share of its mean.
    MIN_UNIT_SHARE = 0.5
    #: Those that are tried, as shares of the expected errors' root mean square.
    DEVIATION_FLOORS = np.array([0, 1 / 16, 1 / 8, 1 / 4, 1 / 2, 1, 2])
    #: The rows whose values are tried in a gap that no training row had.
    IMPUTATIONS = 64

    # Extrapolation.
    #: The quantiles of a column's different values between which its slopes are measured.
    TREND_QUANTILES = (0.01, 0.08, 0.25, 0.5, 0.75, 0.92, 0.99)
    MAX_TREND_COLUMNS = 24
    #: The rows over which a column's effect is averaged, and those that show its quantiles.
    AVERAGED_ROWS = 24
    QUANTILE_ROWS = 4096
    #: Over half of its column's range, a trend moves the answer by this many standard deviations.
    MIN_TREND_EFFECT = 0.1
    #: An effect is levelling off if its last slope is under this share of its mean slope.
    MIN_LAST_SLOPE = 0.3
    #: A trend goes on for this many times its column's range. Anything farther is taken for a code.
    MAX_RANGES = 10.0
    #: Within the columns' ranges, answers pass the targets, or the trends' sum, by this share at
    #: most.
    OVERSHOOT = 0.15
    #: Far from the training rows, probabilities move at most this share of the way to the classes'
    #: shares, or to a tie.
    MAX_DOUBT = 0.9

    # Explanations.
    #: The rows that Shapley values are measured against, and the sample they are chosen from.
    BACKGROUND_ROWS = 16
    SAMPLE_ROWS = 512
    #: One of this many parts of the sample is the rows whose targets are farthest out.
    TAIL_PARTS = 16
    #: The most encoded values in that sample, and in the rows that are asked about at once.
    MAX_EXPLAINED_VALUES = 1 << 22
    IMPORTANCE_PREDICTIONS = 1 << 15
    MIN_IMPORTANCE_ROWS = 4
    #: Past this many columns, the least important change together.
    MAX_PLAYERS = 48


class SmallOptions:
    """Of the model that `max_granules` makes."""

    # The rows that calibrate it. The teacher does without them, so they are few.
    PARTS = 16
    MIN_HELD_OUT_ROWS = 50
    MIN_PARTS = 4
    MAX_HELD_OUT_ROWS = 4000
    #: Of a normal prior on the temperature's logarithm. The teacher is calibrated already.
    TEMPERATURE_PRECISION = 30.0

    # Shares of the time: of all, and then of what the teacher leaves.
    TEACHER_TIME_SHARE = 0.55
    ANSWER_TIME_SHARE = 0.3
    DESCENT_END_SHARE = 0.85

    # The made-up rows.
    ROWS_PER_ROW = 24
    MIN_ROWS = 2048
    MAX_ROWS = 120_000
    MAX_VALUES = 1 << 23
    SWAPPED_SHARE = 0.25
    NEIGHBOURS = 20
    POOL_ROWS = 8000
    #: With a time, one in this many is later than the training rows.
    ROWS_PER_LATER_ROW = 2

    # The descent.
    MAX_PLAIN_INPUTS = 96
    MAX_WARPED_INPUTS = 32
    #: A warp with fewer knots is nearly a line.
    MIN_KNOTS = 5
    MIN_ROWS_PER_CENTRE = 3
    #: The steps are this times the square root of the number of training rows.
    STEPS_PER_ROOT = 150
    STEPS_RANGE = (5000, 36_000)
    #: Wide rows and many classes get fewer steps, since each takes longer.
    INPUTS_THAT_HALVE_STEPS = 30
    INPUTS_PER_OUTPUT = 4
    #: The share of the rows and of the steps that a noisy table gets.
    NOISY_BUDGET_SHARE = 0.3
    HUBER_WIDTH = 1.0
    #: Fine-tuning on real rows from Dask: a factor on the learning rates, and the epochs.
    FINE_TUNING_RATE = 0.3
    FINE_TUNING_EPOCHS = 2

    # The errors to expect.
    ERROR_ROWS = 2048
    ERROR_RIDGE = 1.0
    MIN_VARIANCE = 1e-12
    MAX_ERROR_GROWTH = 10.0

    # What its file may hold.
    SAMPLE_ROWS = 256
    #: In standard deviations: the noise on a column with more than a few values, and on any other.
    BLUR = 0.05
    MIN_BLUR = 1e-4
    FEW_VALUES = 10


class RemoteOptions:
    """Of a fit on Dask."""

    # The sample.
    SAMPLE_CELLS = 1 << 22
    SAMPLE_ROWS_RANGE = (2000, 100_000)
    MAX_SMALL_SAMPLE_ROWS = 200_000
    #: Up to this many times those rows, the sample is all.
    WHOLE_FACTOR = 1.5
    #: Rare classes get rows of their own, up to this share of the sample in all.
    RARE_SHARE = 0.2
    MIN_CLASS_ROWS = 30
    #: The samples of real rows on which a small model is fine-tuned.
    FURTHER_SAMPLES = 16

    # The ridges of all rows.
    #: The sample goes back in pieces of this size, since Dask warns of a larger task.
    SHARED_VALUES = 1 << 21
    #: If more of the rows have a copy, one left on the workers could answer a held-out row.
    MAX_COPIED_SHARE = 0.02
    #: For one ridge with its shuffle. The first must take at most the next share of `max_time`.
    CYCLES_PER_ROW = 40_000
    FIRST_FIT_SHARE = 0.3
    #: How often the candidates together hold a row, with their halos.
    LEAVES_PER_ROW = 8
    #: The model's share of the client's memory. Predicting, or saving, takes as much again.
    MEMORY_SHARE = 0.4
