"""What all else stands on: input checks, parameters, kernels, records, threads and time."""
