"""The clusterers' thresholds."""


class Options:
    #: Up to this many rows, all pairs pass messages by default, and above it only neighbours.
    ALL_PAIRS_ROWS = 4096
    NEIGHBORS = 32
    #: An edge holds a similarity and two messages in float32, and on a graph its target.
    BYTES_PER_PAIR = 12
    BYTES_PER_EDGE = 16
    #: Of more rows, the median similarity is estimated from all pairs within random groups.
    EXACT_MEDIAN_ROWS = 1024
    MEDIAN_GROUPS = 64
    MEDIAN_GROUP_ROWS = 64
    #: For the columns' variance, which scales the `tol` of k-means.
    MAX_VARIANCE_VALUES = 1 << 21
