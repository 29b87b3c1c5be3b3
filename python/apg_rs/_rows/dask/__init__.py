"""Rows on Dask, which is an extra. This is imported only once a collection is passed in."""
