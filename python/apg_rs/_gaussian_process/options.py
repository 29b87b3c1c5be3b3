"""The Gaussian process's thresholds."""


class Options:
    # The warps.
    BINS = 32
    #: The share of a bin's first width that goes by its values, and not by its ranks.
    VALUE_SHARE = 0.5
    #: A number is a category too, if it has at least this many rows for each different value.
    MIN_ROWS_PER_VALUE = 3
    #: The first mismatch of such a one, beside a width of 1 for its whole range.
    NUMBER_MISMATCH = 0.2
    #: The rows that place the bins.
    BINNING_ROWS = 1 << 15

    # The random effects.
    #: Of the different times. A mistyped year lies outside them.
    SPAN_QUANTILES = (0.01, 0.99)
    #: Shares of that span.
    TIME_LENGTHS = (0.001, 0.01, 0.125, 2.0)
    MIN_LENGTH_IN_STEPS = 0.25
    LENGTHS_BETWEEN_GROUPS = 64.0
    FIRST_EFFECT_VARIANCE = 0.1
    #: Half of the neighbourhoods are made of runs of this many rows of one group, or of one time.
    RUN_ROWS = 8
    EFFECT_LANDMARKS = 192

    # The descent.
    #: The widths of all columns together, at the start.
    FIRST_WIDTH = 3.0
    FIRST_AMPLITUDE = 1.0
    FIRST_LOGISTIC_AMPLITUDE = 2.0
    FIRST_NOISE = 0.2
    MAX_AMPLITUDE = 100.0
    #: Over the amplitude. With less, float32 could not factor a block's matrix.
    MIN_NOISE = 1e-4
    #: Of normal priors on the logarithms: amplitude, noise, and the terms in a bin's width.
    AMPLITUDE_PRECISION = 0.2
    NOISE_PRECISION = 0.1
    COMMON_PRECISION = 0.2
    COLUMN_PRECISION = 0.5
    STRETCH_PRECISION = 1.5
    BIN_PRECISION = 0.7
    BINS_PER_STRETCH = 4
    LEARNING_RATE = 0.15
    ADAM_DECAYS = 0.8, 0.97
    NEIGHBOURHOOD_ROWS = 192
    #: After these, the neighbourhoods are found again under the new warps.
    STEPS_PER_SEARCH = 20
    #: The pool is the rows among which they are searched.
    MAX_POOL_ROWS = 24_000
    MAX_POOL_VALUES = 1 << 22
    #: For each row of a rare class, the pool keeps this many others.
    CONTROLS_PER_CASE = 3
    #: No row counts for more than this many others, or for less than one part in it.
    MAX_WEIGHT = 1e3

    # The solver.
    #: With more rows, the model is a sum over a basis of some.
    MAX_EXACT_ROWS = 6000
    BASIS_ROWS = 1536
    #: If a basis misses more of what varies, the model is exact on the hardest rows instead.
    MAX_MISSED_SHARE = 0.25
    #: Over the amplitude. With less noise, effects would take too many iterations over a basis.
    MIN_BASIS_NOISE = 0.002
    #: The rows that show what it misses.
    PROBED_ROWS = 128
    #: With more, the rows that are easy to predict are thinned out.
    MAX_ROWS = 24_000
    #: They make a first model, which shows the rows that are hard.
    PILOT_ROWS = 1536
    #: A row counts as at least this hard, beside a mean of 1.
    MIN_HARDNESS = 0.1
    #: Added to the kernel's diagonal among the basis and the landmarks.
    JITTER = 1e-4
    #: The rank of the preconditioner.
    LANDMARKS_RANGE = (48, 256)
    ROWS_PER_LANDMARK = 6
    LOGISTIC_ROWS_PER_LANDMARK = 40
    MAX_EXACT_ITERATIONS = 100
    MAX_BASIS_ITERATIONS = 30
    MAX_EFFECT_ITERATIONS = 150
    MAX_NEWTON_ITERATIONS = 10
    #: The residuals' root mean square, in standard deviations of the noise.
    TOLERANCE = 0.02
    #: A Newton step leaves this share of its residual.
    NEWTON_TOLERANCE = 0.2
    MAX_NEWTON_STEPS = 8
    #: The last Newton step lowers the objective by less than this share.
    MIN_NEWTON_GAIN = 4e-3
    STEP_LENGTHS = (0.0, 0.01, 0.05, 0.2, 0.5, 1.0, 1.4, 2.0)
    MIN_CURVATURE = 1e-4
    #: In log odds, for one row alone.
    MAX_NEWTON_MOVE = 8.0

    # The variance.
    #: The rows among which a new row's neighbours are searched.
    MAX_VARIANCE_ROWS = 1 << 13
    #: A forecast's variance grows with its distance, up to this many spans of the training rows.
    MAX_SPANS = 100.0
