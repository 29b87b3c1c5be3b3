"""Kernel ridge's thresholds."""


class Options:
    """A row's noise is alpha over its weight."""

    # Choosing the method.
    #: This matrix is factored in under a second.
    MAX_DIRECT_ROWS = 3000
    #: This one takes 2 GB, which pays below `LITTLE_NOISE`, where iterations would be many.
    MAX_HARD_DIRECT_ROWS = 16_384
    LITTLE_NOISE = 1e-4

    # Factoring.
    #: Least squares ignores the eigenvalues below this share of their sum.
    NEGLIGIBLE_EIGENVALUE = 1e-11
    #: The normal equations lose too many digits if alpha is below this share of their trace.
    ILL_CONDITIONED = 1e-10
    WEIGHTED_VALUES_AT_ONCE = 1 << 20

    # Conjugate gradients.
    #: Outputs whose alphas are within this ratio share a preconditioner, and their kernel values.
    SHARED_ALPHA_RATIO = 100.0
    #: The preconditioner's memory, unless the rows themselves take more.
    PRECONDITIONER_BYTES = 1 << 28
    PRECONDITIONER_PROGRESS_SHARE = 0.3
    #: float32 is tried where rows / noise, which bounds the condition number, is below this.
    MAX_FLOAT32_CONDITION = 2e7
    MIN_FLOAT32_TOL = 1e-6
    #: Their products are computed again in float64, against a chunk of the others at a time.
    CHECKED_ROWS = 256
    CHUNK_ROWS = 8192
    #: The share of `tol` for the residuals, and that for float32's error. Their squares sum to 1.
    RESIDUAL_SHARE = 0.9
    ROUNDING_SHARE = 0.43
    #: The noise for a second attempt, where the first had less and came to a standstill.
    SAFE_NOISE = 1e-3
