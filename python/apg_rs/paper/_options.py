"""The thresholds that the papers do not state."""


class Options:
    #: DGSVM and HGSVM stop sooner if no granule is left to split.
    MAX_ROUNDS = 8
    #: Kernel k-means is quadratic. The other rows are assigned afterwards.
    MAX_KERNEL_KMEANS_ROWS = 2048
    KERNEL_KMEANS_ITERATIONS = 30
