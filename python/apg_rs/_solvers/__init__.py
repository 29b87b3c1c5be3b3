"""The methods, as functions of checked arrays. Nothing here is an estimator, or knows of Dask."""
