"""The local ridge: a learned metric, a tree of granules, and a kernel ridge in each leaf."""
