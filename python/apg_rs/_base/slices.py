"""Going through many rows a slice at a time, so that memory stays level."""

#: The most values that a step of such a loop holds at once.
CHUNK_VALUES = 1 << 22
#: The same, for a loop whose steps should stay within the CPU's cache.
CACHED_VALUES = 1 << 15


def row_slices(count: int, size: int) -> list[slice]:
    """Slices of `size` rows, or of one, that cover `count` rows. No rows get one empty slice."""
    size = max(size, 1)
    return [slice(start, start + size) for start in range(0, max(count, 1), size)]
