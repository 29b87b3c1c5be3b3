"""From a data file to batches of cells."""
