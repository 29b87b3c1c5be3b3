"""The exact SVMs' thresholds. Those of the solver itself are in `src/svm`."""


class Options:
    #: With `probability`, the share of the time for the model itself. The folds start from it.
    MODEL_SHARE = 0.4
