"""All that knows of Dask.

Dask is an extra. `collection`, `intake`, `methods` and `worker` work without it, and the others
are imported only once something of Dask's own has been passed in.
"""
