"""What every estimator stands on: input checks, parameters, kernels, models, threads and time."""
