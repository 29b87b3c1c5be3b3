"""The metric learners' thresholds."""


class Options:
    #: In median distances from the middle. A row farther out has no say in the scale to start from.
    OUTLIER_DISTANCE = 20.0
    #: Past this mean squared length of the mapped rows, each row sees only its nearest neighbour
    #: and the loss is flat. Standardised data with fewer columns starts as it does in scikit-learn.
    NCA_MAX_SPREAD = 32.0
    #: The error that rounding may leave in the worst exponent. Such errors average out in the loss.
    NCA_ERROR_OVER_TOL = 300
    NCA_MAX_ERROR = 0.01
    #: The nearest rows of other classes, which a row is pushed away from.
    LMNN_IMPOSTORS = 48
    #: Impostors are found again after these, and then after twice as many each time.
    LMNN_FIRST_ITERATIONS = 6
    #: The targets' mean squared distance at the start, where the margin is 1.
    LMNN_FIRST_DISTANCE = 2.0
