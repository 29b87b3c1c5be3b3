"""A raw table in, a model out: the target, the split, and the scores beside a baseline."""
