"""Clustering: affinity propagation and k-means."""

from apg_rs._cluster.affinity import AffinityPropagation
from apg_rs._cluster.kmeans import KMeans

__all__ = ["AffinityPropagation", "KMeans"]
