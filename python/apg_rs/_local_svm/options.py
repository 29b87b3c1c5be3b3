"""The local SVM's thresholds."""


class Options:
    # Choosing the granules' size.
    #: The sizes to choose from. The trial compares the first two.
    SIZES = (1000, 4000, 16_000, 64_000)
    SMALL_SIZE = SIZES[0]
    LARGE_SIZE = SIZES[1]
    #: Up to here a trial would have two granules at most, and could tell nothing.
    ONE_GRANULE_ROWS = 20_000
    TRIAL_ROWS = 30_000
    MIN_TRIAL_SHARE = 1 / 16
    MAX_TRIAL_SHARE = 1 / 4
    VALIDATION_FRACTION = 0.25
    #: The share by which granules may raise the squared error.
    TOLERATED_ERROR = 0.05
    #: The share of all labels that they may lose, and that of the smallest class.
    TOLERATED_LABELS = 0.0025
    TOLERATED_RAREST = 0.02
    #: A wrong label is smoothed over this share of the margin, so that it varies less between rows.
    LABEL_SMOOTHING = 0.1
    #: A fit of under a second is too quick to take a risk for.
    QUICK_CYCLES = 4e9
    TRIAL_TIME_SHARE = 0.2
    MAX_TRIAL_PARTS = 8

    # Calibration.
    HELD_OUT_ROWS_PER_CLASS = 5000
    MAX_FOLD_ROWS = 200_000
