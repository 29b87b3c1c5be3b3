"""A pytest plugin that puts our classes in place of scikit-learn's, for scikit-learn's own tests.

It writes each test's name, its outcome and whether it fitted one of ours to `--outcomes FILE`.
"""

import json
from functools import wraps
from pathlib import Path

import apg_rs
import sklearn.cluster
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
    sklearn.cluster: ["AffinityPropagation", "KMeans"],
}
OUR_NAMES = {"NeighborhoodComponentsAnalysis": "NCA"}


class Record:
    def __init__(self, path):
        self.path, self.lines, self.has_fitted = path, [], False

    def watch(self, fit):
        @wraps(fit)
        def watched(*arguments, **options):
            self.has_fitted = True
            return fit(*arguments, **options)

        return watched

    def pytest_runtest_logreport(self, report):
        if report.failed or (report.when == "call" and report.passed):
            name = report.head_line.partition("[")[0]
            self.lines.append([name, report.passed, self.has_fitted])
        if report.when == "teardown":
            self.has_fitted = False

    def pytest_sessionfinish(self):
        self.path.write_text(json.dumps(self.lines))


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
