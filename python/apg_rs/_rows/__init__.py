"""The training rows, in memory or on Dask. Only the package `dask` in here imports Dask."""
