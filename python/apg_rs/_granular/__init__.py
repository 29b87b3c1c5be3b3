"""The granular SVM: cluster the rows, train on the centres, split where it matters, train again."""

from apg_rs._granular.estimators import APGSVC, APGSVR

__all__ = ["APGSVC", "APGSVR"]
