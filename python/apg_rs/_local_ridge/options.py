"""The local ridge's thresholds."""


class Options:
    # The granules.
    ONE_GRANULE_ROWS = 1500
    GRANULE_SIZE = 750
    #: Of a granule that cannot be split, since its rows are mostly equal.
    MAX_GRANULE_ROWS = 2000

    # Learning the metric.
    #: Between two typical rows, at the start and again under another kernel.
    FIRST_DISTANCE = 0.3
    RESTARTED_DISTANCE = 1.0
    FIRST_RIDGE = 0.05
    #: With less, float32 could not factor a granule's matrix. With more, the model is a constant.
    MIN_RIDGE = 1e-4
    MAX_RIDGE = 1e3
    #: The rows that tell the columns' spreads.
    SPREAD_ROWS = 4096
    NEIGHBOURHOOD_ROWS = 128
    ONE_NEIGHBOURHOOD_ROWS = 192
    #: Of one group or stretch of time in a neighbourhood, or nothing would be left to answer them.
    MAX_CLUSTER_ROWS = 8
    #: For that, this many times the rows are searched for.
    SPARE_NEIGHBOURS = 6
    #: After these, the neighbourhoods are found again under the new metric.
    STEPS_PER_SEARCH = 30
    #: The pool is the rows among which they are searched.
    MAX_POOL_VALUES = 1 << 22
    CYCLES_PER_POOL_VALUE = 200
    MIN_POOL_ROWS = 2048
    ADAM_DECAYS = 0.8, 0.97
    #: Of normal priors: on the scales' logarithms about their mean, and on the mixing about the
    #: identity.
    SCALE_PRECISION = 2.0
    MIXING_PRECISION = 100.0
