"""The paper's experiment: APG_SVM beside its baselines, at the paper's settings and tuned."""

from collections.abc import Callable
from typing import Any

import numpy as np
from apg_rs import paper
from joblib import Parallel, delayed
from measure import Rows, Tables, first_rows, in_own_process, load, table
from paper_trials import (
    BASELINES,
    LARGE,
    PAPER,
    SETTINGS,
    SMALL,
    Trial,
    choose_models,
    splits,
    trial,
    trials,
)
from paper_variants import VARIANTS
from results import Table

SHOWN = ("APG_SVM", *BASELINES, "random rows", "APGSVC, capped", "SVC")
#: This one fit would take about as long as all else together.
SKIPPED = (PAPER, "a9a", "scikit-learn")

#: For each data set and method, a model for each split, or their trials.
Models = dict[str, dict[str, list[Any]]]
Results = dict[str, dict[str, list[Trial]]]


def choose(names: tuple[str, ...], setting: str) -> Models:
    """Nothing is timed here, so the splits share the cores."""
    cases = [(name, seed, data) for name in names for seed, data in enumerate(splits(name))]
    chosen = Parallel(n_jobs=-1)(
        delayed(choose_models)(data.X, data.y, setting, seed) for _, seed, data in cases
    )
    models: Models = {name: {} for name in names}
    for (name, _, _), methods in zip(cases, chosen, strict=True):
        for method, model in methods.items():
            models[name].setdefault(method, []).append(model)
    return models


def measure(models: Models, setting: str) -> Results:
    return {
        name: {
            method: trials(name, own) if (setting, name, method) != SKIPPED else []
            for method, own in methods.items()
        }
        for name, methods in models.items()
    }


def _mean(runs: list[Trial], field: str = "accuracy") -> float:
    return float(np.mean([getattr(one, field) for one in runs]))


def _spread(runs: list[Trial], field: str = "accuracy") -> float:
    return float(np.std([getattr(one, field) for one in runs], ddof=len(runs) > 1))


def _accuracy(runs: list[Trial]) -> str:
    return f"{_mean(runs):.1f}" + f" ± {_spread(runs):.1f}" * (len(runs) > 1)


def _verdict(own: list[Trial], rival: list[Trial], errors: float) -> int:
    """1 if `own` leads by over this many standard errors of the paired runs, -1 if it so trails."""
    leads = np.subtract(*([one.accuracy for one in runs] for runs in (own, rival)))
    lead, error = round(leads.mean(), 9), leads.std(ddof=1) / np.sqrt(len(leads))
    return int(np.sign(lead)) if abs(lead) > errors * error else 0


def _claims(results: Results, setting: str) -> Table:
    """Each method's accuracy, and APG_SVM's share of the rows and its speed."""

    def rows() -> Rows:
        for name, methods in results.items():
            own, classic = methods["APG_SVM"], methods["scikit-learn"]
            size, seconds = _mean(own, "size"), _mean(own, "seconds")
            yield [
                name,
                *(_accuracy(methods[method]) for method in SHOWN),
                f"{size:,.0f} ({size / len(splits(name)[0].y):.1%})",
                1000 * seconds,
                _mean(classic, "seconds") / seconds if classic else "not run",
            ]
        for title, errors in (("APG_SVM ahead : behind", 0), ("by two standard errors", 2)):
            verdicts = (
                [_verdict(own["APG_SVM"], own[rival], errors) for own in results.values()]
                for rival in SHOWN[1:]
            )
            tallies = (f"{own.count(1)} : {own.count(-1)}" for own in verdicts)
            yield [f"**{title}**", "", *tallies, "", "", ""]

    headings = " | ".join(["data", *SHOWN, "APG_SVM's rows", "its ms", "× scikit-learn"])
    return table(f"Test accuracy in percent: {setting}", headings, rows())


def _details(results: dict[str, Results]) -> Table:
    rows = (
        [
            setting,
            name,
            method,
            *(of(own[method], field) for field in Trial._fields for of in (_mean, _spread)),
        ]
        for setting, sets in results.items()
        for name, own in sets.items()
        for method in SHOWN
    )
    headings = " | ".join(f"{field} | {field} ±" for field in Trial._fields)
    return table("Means and standard deviations", f"setting | data | method | {headings}", rows)


def _variants(models: dict[str, Models], results: dict[str, Results]) -> Table:
    """How the mean over the small sets moves, and the most that any one set does."""
    names = [name for name in results[PAPER] if name in SMALL]

    def cells(method: str, change: Callable[[Any], Any], setting: str) -> list[str]:
        changed = [trials(name, list(map(change, models[setting][name][method]))) for name in names]
        kept = [results[setting][name][method] for name in names]
        moves = np.subtract(*([_mean(runs) for runs in side] for side in (changed, kept)))
        sizes = np.divide(*([_mean(runs, "size") for runs in side] for side in (changed, kept)))
        return [f"{moves.mean():+.1f} ({max(moves, key=abs):+.1f})", f"{sizes.mean():.2f}"]

    rows = (
        [method, title, *(cell for setting in SETTINGS for cell in cells(method, change, setting))]
        for method, changes in VARIANTS.items()
        for title, change in changes.items()
    )
    headings = " | ".join(f"{setting} | × size" for setting in SETTINGS)
    return table("Other reconstructions, on the small sets", f"method | variant | {headings}", rows)


def _fit_cover(part: int) -> list[Any]:
    data = load("cover_2v4")
    data = first_rows(data, len(data.y) // part)
    runs = [trial(paper.APG_SVM(random_state=seed), data) for seed in range(3)]
    return [f"{len(data.y):,}", _mean(runs, "seconds"), _mean(runs, "size"), _accuracy(runs)]


def paper_scaling() -> Tables:
    rows = ([*cells, peak] for cells, peak in (in_own_process(_fit_cover, n) for n in (10, 1)))
    yield table("APG_SVM on cover_2v4", "rows | seconds | size | accuracy | peak, MB", rows)


def paper_experiment(names: tuple[str, ...] = SMALL + LARGE) -> Tables:
    models = {setting: choose(names, setting) for setting in SETTINGS}
    results = {setting: measure(models[setting], setting) for setting in SETTINGS}
    yield from (_claims(results[setting], setting) for setting in SETTINGS)
    yield _variants(models, results)
    yield _details(results)
