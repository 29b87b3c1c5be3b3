"""The local SVM beside the exact one, and as the rows grow."""

from collections.abc import Callable
from typing import Any

from apg_rs import LocalSVC
from measure import (
    Rows,
    Run,
    Tables,
    best_time,
    exact,
    in_own_process,
    local,
    mean,
    score,
    table,
)
from workloads import INTRICATE, SVM_CHOICE


def _sizes(runs: list[Run]) -> str:
    sizes = sorted({(one.model.n_granules_ == 1, one.model.granule_size_) for one in runs})
    return " or ".join("all rows" if is_whole else f"{size:,}" for is_whole, size in sizes)


def local_defaults() -> Tables:
    def rows() -> Rows:
        for name in SVM_CHOICE:
            runs, reference = local(name), exact("ours", name)
            scores = score(name, mean(runs, "score")), score(name, reference.score)
            seconds = mean(runs, "fit")
            speeds = reference.fit / seconds, reference.predict / mean(runs, "predict")
            yield [name, _sizes(runs), *scores, seconds, reference.fit, *speeds]

    yield table(
        "The local SVM at its defaults",
        "workload | size chosen | score | exact score | seconds | exact seconds | `fit`, × exact | "
        "`predict`, × exact",
        rows(),
    )


def _fit_generated(generate: Callable[..., Any], rows: int) -> list[Any]:
    X, y = generate(rows)
    seconds, model = best_time(lambda: LocalSVC(random_state=0, **INTRICATE[generate]).fit(X, y), 1)
    accuracy = 100 * model.score(*generate(200_000, seed=1))
    return [f"{model.granule_size_:,}", seconds, f"{accuracy:.2f}", X.nbytes / 2**20]


def local_scaling() -> Tables:
    def rows() -> Rows:
        for generate in INTRICATE:
            for count in (1_000_000, 10_000_000):
                cells, peak = in_own_process(_fit_generated, generate, count)
                yield [generate.__name__, f"{count:,}", *cells, peak]

    yield table(
        "The local SVM on generated rows",
        "set | rows | size chosen | seconds | accuracy | data, MB | peak, MB",
        rows(),
    )
