"""The granular SVM: cluster the rows, train on the centres, split where it matters, train again."""
