"""The exact SVMs, with scikit-learn's parameters, attributes, shapes and signs."""
