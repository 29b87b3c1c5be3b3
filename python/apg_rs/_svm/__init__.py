"""The exact SVMs, with scikit-learn's parameters, attributes, shapes and signs, and the local."""

from apg_rs._svm.classifiers import SVC, NuSVC
from apg_rs._svm.local import LocalSVC, LocalSVR
from apg_rs._svm.one_class import OneClassSVM
from apg_rs._svm.regressors import SVR, NuSVR

__all__ = ["SVC", "SVR", "LocalSVC", "LocalSVR", "NuSVC", "NuSVR", "OneClassSVM"]
