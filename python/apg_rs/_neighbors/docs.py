"""Docstring passages that the trees and the neighbour estimators share."""

PASSAGES = {
    "metric": """
        metric : str, default="minkowski"
            "euclidean", "manhattan", "chebyshev", "minkowski", "cosine", "hamming" (the share of
            the columns that differ), "packed_hamming" (the number of bits that differ, in bytes
            from `numpy.packbits`) or "haversine" (the angle between two of latitude and longitude,
            all in radians).
        p : float, default=2
            The power of the "minkowski" metric.
        leaf_size : int
            Accepted as in scikit-learn, and without effect: leaves are sized for the CPU's vectors.
        n_jobs : int, optional
            The number of threads. None and -1 mean all cores. It never changes the result.""",
    "tree": """
        X : array of shape (n_samples, n_features)
            The rows, which are copied. Results are ordered by distance, and then by index.
        sample_weight : array of shape (n_samples,), optional
            Accepted as in scikit-learn, where it changes no search either.
        $metric
        **metric_params
            For scikit-learn's other metrics, which `CoverTree` takes too. Those are not fast.""",
    "search": """
        algorithm : {"auto", "kd_tree", "cover_tree", "brute"}, default="auto"
            It never changes the result. "ball_tree" is taken for "cover_tree".
        $metric
        metric_params : dict, optional
            `metric` may also be "precomputed", a callable, or any other name that
            `sklearn.metrics.pairwise_distances` takes, which gets these. Those are not fast.""",
    "learner": """
        n_neighbors : int, default=5
        weights : {"uniform", "distance", "rank"} or callable, default="uniform"
            The i-th nearest, at distance d, counts 1, 1 / d or 1 / i. A callable maps the array of
            distances to one of weights.
        $search""",
    "search_attributes": """
        algorithm_ : str
            The algorithm in use.
        effective_metric_ : str or callable
        effective_metric_params_ : dict
        n_samples_fit_ : int""",
}
