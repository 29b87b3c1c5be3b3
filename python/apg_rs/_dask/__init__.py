"""All that knows of Dask.

Dask is an extra. `collection`, `methods` and `worker` work without it, and the other modules are
imported only once something of Dask's own has been passed in.
"""
