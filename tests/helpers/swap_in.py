"""A pytest plugin that puts our classes in place of scikit-learn's, for scikit-learn's own tests.

It writes to `--outcomes FILE` each test's module and name, whether it called `fit` on one of ours,
and its error, which is None if it passed.
"""

import json
from functools import wraps
from pathlib import Path

import apg_rs
import pytest
import sklearn.cluster
import sklearn.kernel_ridge
import sklearn.neighbors
import sklearn.svm

SWAPS = {
    sklearn.svm: ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"],
    sklearn.neighbors: [
        "KNeighborsClassifier",
        "KNeighborsRegressor",
        "NearestNeighbors",
        "NeighborhoodComponentsAnalysis",
    ],
    sklearn.kernel_ridge: ["KernelRidge"],
    sklearn.cluster: ["AffinityPropagation", "KMeans"],
}
OUR_NAMES = {"NeighborhoodComponentsAnalysis": "NCA"}


class Record:
    def __init__(self, path):
        self.path, self.outcomes, self.has_fitted = path, [], False

    def watch(self, fit):
        @wraps(fit)
        def watched(*arguments, **options):
            self.has_fitted = True
            return fit(*arguments, **options)

        return watched

    def pytest_runtest_setup(self):
        self.has_fitted = False

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(self, item, call):
        report = yield
        if report.failed or (report.when == "call" and report.passed):
            error = call.excinfo.exconly() if report.failed else None
            self.outcomes.append([item.path.stem, item.originalname, self.has_fitted, error])
        return report

    def pytest_sessionfinish(self):
        self.path.write_text(json.dumps(self.outcomes))


def pytest_addoption(parser):
    parser.addoption("--outcomes", type=Path)


def pytest_configure(config):
    record = Record(config.getoption("outcomes"))
    config.pluginmanager.register(record)
    for home, names in SWAPS.items():
        for name in names:
            ours = getattr(apg_rs, OUR_NAMES.get(name, name))
            ours.fit = record.watch(ours.fit)
            setattr(home, name, ours)
