"""The Gaussian process: one model of all rows, whose kernel behaves like a forest of trees."""
