"""The numerical parts that several methods share, as functions of checked arrays."""
