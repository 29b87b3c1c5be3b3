"""Clustering: affinity propagation and k-means."""
