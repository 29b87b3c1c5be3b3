"""From a data frame to numbers: each column's kind, its features, and the target."""
