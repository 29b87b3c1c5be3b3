"""Reproduce the paper's experiment: draw its two figures, and print its tables in Markdown."""

import argparse
import time
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
from apg_rs import paper
from joblib import Parallel, delayed
from matplotlib.figure import Figure
from measure import first_rows, in_own_process, load, table
from paper_trials import (
    BASELINES,
    CLASSIC,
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

DOCS = Path(__file__).resolve().parents[1] / "docs"
#: This one fit takes about as long as all else together.
SLOW = (PAPER, "a9a", "scikit-learn")

#: For each data set and method, a model for each split, or their trials.
Models = dict[str, dict[str, list[Any]]]
Results = dict[str, dict[str, list[Trial]]]


def choose(names: list[str], setting: str) -> Models:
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


def measure(models: Models, setting: str, slow: bool) -> Results:
    return {
        name: {
            method: trials(name, own) if slow or (setting, name, method) != SLOW else []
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
    """1 if `own` leads by over so many standard errors of the paired runs, -1 if it so trails."""
    leads = np.subtract(*([one.accuracy for one in runs] for runs in (own, rival)))
    lead, error = round(leads.mean(), 9), leads.std(ddof=1) / np.sqrt(len(leads))
    return int(np.sign(lead)) if abs(lead) > errors * error else 0


def print_results(results: Results, setting: str) -> None:
    cells: dict[str, Callable[[list[Trial]], Any]] = {
        "Test accuracy in percent": _accuracy,
        "Size of the final training set": lambda runs: f"{_mean(runs, 'size'):,.0f}",
        "Milliseconds to fit": lambda runs: 1000 * _mean(runs, "seconds"),
    }
    headings = " | ".join(["data", *next(iter(results.values()))])
    for title, cell in cells.items():
        rows = (
            [name, *(cell(runs) if runs else "not run" for runs in methods.values())]
            for name, methods in results.items()
        )
        table(f"{title}: {setting}", headings, rows)


def print_claims(results: Results, setting: str) -> None:
    """APG_SVM's lead in accuracy, its share of the rows, and its speed."""
    rivals = [*BASELINES, "random rows", "SVC"]

    def rows() -> Iterator[list[Any]]:
        for name, methods in results.items():
            own = methods["APG_SVM"]
            leads = (f"{_mean(own) - _mean(methods[rival]):+.1f}" for rival in rivals)
            speeds = (
                _mean(runs, "seconds") / _mean(own, "seconds") if runs else "not run"
                for runs in map(methods.get, CLASSIC)
            )
            yield [name, *leads, f"{_mean(own, 'size') / len(splits(name)[0].y):.1%}", *speeds]
        for title, errors in (("ahead : behind", 0), ("by over two standard errors", 2)):
            verdicts = (
                [
                    _verdict(methods["APG_SVM"], methods[rival], errors)
                    for methods in results.values()
                ]
                for rival in rivals
            )
            tallies = (f"{own.count(1)} : {own.count(-1)}" for own in verdicts)
            yield [f"**{title}**", *tallies, "", "", ""]

    leads, speeds = (f"over {rival}" for rival in rivals), (f"× {name}" for name in CLASSIC)
    headings = " | ".join(["data", *leads, "share of the rows", *speeds])
    table(f"APG_SVM's lead in points, its size and its speed: {setting}", headings, rows())


def print_variants(models: dict[str, Models], results: dict[str, Results]) -> None:
    """How the mean over the small sets moves, and the most that any one set does."""
    names = [name for name in results[PAPER] if name in SMALL]

    def cells(method: str, change: Callable[[Any], Any], setting: str) -> list[str]:
        changed = [trials(name, list(map(change, models[setting][name][method]))) for name in names]
        kept = [results[setting][name][method] for name in names]
        moves = np.subtract(*([_mean(runs) for runs in side] for side in (changed, kept)))
        sizes = np.divide(*([_mean(runs, "size") for runs in side] for side in (changed, kept)))
        return [f"{moves.mean():+.1f}", f"{max(moves, key=abs):+.1f}", f"{sizes.mean():.2f}"]

    rows = (
        [method, title, *(cell for setting in SETTINGS for cell in cells(method, change, setting))]
        for method, changes in VARIANTS.items()
        for title, change in changes.items()
    )
    headings = " | ".join(f"{setting}: points | at most | × size" for setting in SETTINGS)
    if names:
        table("Other reconstructions, on the small sets", f"method | variant | {headings}", rows)


def _fit_cover(part: int) -> list[Any]:
    data = load("cover_2v4")
    data = first_rows(data, len(data.y) // part)
    runs = [trial(paper.APG_SVM(random_state=seed), data) for seed in range(3)]
    return [f"{len(data.y):,}", _mean(runs, "seconds"), _mean(runs, "size"), _accuracy(runs)]


def print_scaling() -> None:
    rows = ([*cells, peak] for cells, peak in (in_own_process(_fit_cover, n) for n in (10, 1)))
    table("APG_SVM on cover_2v4", "rows | seconds | size | accuracy | peak, MB", rows)


def draw(results: dict[str, Results], field: str, path: Path, **style: Any) -> None:
    """A panel for each setting, with each method's mean and standard deviation on each set."""
    methods = ["APG_SVM", *BASELINES, "random rows", "APGSVC, capped", "SVC"]
    figure = Figure(figsize=(12, 7), layout="constrained")
    for axes, setting in zip(figure.subplots(2, sharex=True), SETTINGS, strict=True):
        places = np.arange(len(results[setting]))
        for offset, method in zip(np.linspace(-0.33, 0.33, len(methods)), methods, strict=True):
            runs = [own[method] for own in results[setting].values()]
            means, spreads = ([of(own, field) for own in runs] for of in (_mean, _spread))
            axes.bar(places + offset, means, 0.11, yerr=spreads, label=method, error_kw={"lw": 0.6})
        axes.set(title=setting, **style)
        axes.set_xticks(places, list(results[setting]), rotation=20)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(methods))
    figure.savefig(path, dpi=90)


def main(argv: list[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sets", nargs="*", metavar="SET", help=f"of: {', '.join(SMALL + LARGE)}")
    parser.add_argument("--figures", type=Path, default=DOCS, help="the folder for the figures")
    parser.add_argument("--slow", action="store_true", help="also time scikit-learn on untuned a9a")
    arguments = parser.parse_args(argv)
    if unknown := set(arguments.sets) - {*SMALL, *LARGE}:
        parser.error(f"no such data set: {', '.join(sorted(unknown))}")
    arguments.figures.mkdir(parents=True, exist_ok=True)

    started = time.perf_counter()
    models = {setting: choose(arguments.sets or [*SMALL, *LARGE], setting) for setting in SETTINGS}
    results = {setting: measure(models[setting], setting, arguments.slow) for setting in SETTINGS}
    for setting in SETTINGS:
        print_claims(results[setting], setting)
    print_variants(models, results)
    for setting in SETTINGS:
        print_results(results[setting], setting)
    if not arguments.sets:
        print_scaling()
    accuracy, size = (arguments.figures / f"paper-{name}.png" for name in ("accuracy", "size"))
    draw(results, "accuracy", accuracy, ylabel="test accuracy, %", ylim=(40, 100))
    draw(results, "size", size, ylabel="size of the final training set", yscale="log")
    print(f"\nThe experiment took {time.perf_counter() - started:.0f} s.")


if __name__ == "__main__":
    main()
