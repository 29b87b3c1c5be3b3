"""The search's thresholds."""

import numpy as np


class Options:
    # The default grid. Its gammas are multiples of "scale".
    CS = 4.0 ** np.arange(-1, 6)
    ALPHAS = 4.0 ** np.arange(-5, 2)
    GAMMA_FACTORS = 4.0 ** np.arange(-3, 4)

    # The rungs.
    #: Each rung has this many times the rows of the last, and this many times fewer candidates.
    RUNG_FACTOR = 4
    MIN_FINALISTS = 4
    #: Fewer training rows, in all or for each class on average, say too little of a candidate.
    MIN_ROWS = 900
    MIN_ROWS_PER_CLASS = 50
    #: A rare class keeps this many rows in every sample.
    RARE_CLASS_ROWS = 16
    #: Scoring this many rows is quicker than the smallest fit, so no rung scores fewer.
    MIN_SCORED_ROWS = 4000
    #: A rung is given up at this share of its time.
    MAX_OVERRUN = 1.2
    MIN_FIT_SECONDS = 0.01
    #: The `tol` of the candidates, in margins or in the target's standard deviations. Scores then
    #: differ from those at 0.001 by a few rows in ten thousand.
    CLASSIFIER_TOL = 0.1
    REGRESSOR_TOL = 0.02
    RIDGE_TOL = 0.002
