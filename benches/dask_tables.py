"""Fits on a Dask cluster of processes on this machine, beside the fit in memory."""

import resource
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import dask.dataframe as dd
import numpy as np
import pandas as pd
from apg_rs import APGSVC, AutoKernelClassifier, LocalSVC
from boosting import raw_table
from distributed import Client, LocalCluster, wait
from measure import Tables, best_time, in_own_process, load, table
from workloads import WORKLOADS, Split, noisy_rows

#: covtype is cut into this many chunks, and a Parquet file has this many rows.
CHUNKS, FILE_ROWS = 8, 250_000
#: These rows are more than the workers' memory holds.
LARGE = 20_000_000


@contextmanager
def _cluster(workers: int, **options: Any) -> Iterator[Client]:
    options |= {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "silence_logs": 40}
    with (
        LocalCluster(n_workers=workers, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        # The workers import the package here, and not in the first fit that is timed.
        client.run(lambda: [each.__name__ for each in (APGSVC, AutoKernelClassifier, LocalSVC, dd)])
        yield client


def _frame(X: np.ndarray, y: np.ndarray) -> pd.DataFrame:
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


def _placed(client: Client, frame: pd.DataFrame) -> dd.DataFrame:
    """Chunks that are on the workers already, as the rows in memory are in memory already."""
    parts = [frame.iloc[rows] for rows in np.array_split(range(len(frame)), CHUNKS)]
    wait(futures := client.scatter(parts))
    return dd.from_delayed(futures, meta=frame[:0], verify_meta=False)


def _fit_and_score(model: Any, frame: Any, test: pd.DataFrame) -> tuple[float, str]:
    seconds, _ = best_time(lambda: model.fit(frame.drop(columns="y"), frame["y"]), 1)
    return seconds, f"{100 * model.score(test.drop(columns='y'), test['y']):.2f}"


def dask_speed() -> Tables:
    def row(model: Any, name: str, data: Split) -> list[Any]:
        frame, test = _frame(data.X, data.y), _frame(data.X_test, data.y_test)
        runs = [_fit_and_score(model, frame, test)]
        for workers in (2, 1):
            with _cluster(workers) as client:
                runs.append(_fit_and_score(model, _placed(client, frame), test))
        seconds, scores = zip(*runs, strict=True)
        return [f"`{type(model).__name__}`", name, *scores[:2], *seconds]

    narrow, wide = (WORKLOADS[name].parameters for name in ("covtype", "covtype-smooth"))
    granular = APGSVC(solver="granular", random_state=0, **wide)
    cases = [
        (AutoKernelClassifier(random_state=0), "covtype", raw_table("covtype")),
        (LocalSVC(random_state=0, **narrow), "covtype", load("covtype")),
        (granular, "covtype-smooth", load("covtype-smooth")),
    ]
    yield table(
        "On workers of one thread",
        "model | workload | score in memory | on Dask | seconds in memory | 2 workers | 1 worker",
        (row(*case) for case in cases),
    )


def _noisy_frame(rows: int, seed: int) -> pd.DataFrame:
    X, y = noisy_rows(rows, seed=seed)
    # Float32 values would shrink to half in Parquet.
    return _frame(X + np.random.default_rng(seed).uniform(-1e-6, 1e-6, X.shape), y)


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _fit_folder(folder: str, model: Any) -> list[Any]:
    test = _noisy_frame(100_000, seed=2**31)
    with _cluster(2, memory_limit="1GB") as client:
        workers = set(client.nthreads())
        figures = _fit_and_score(model, dd.read_parquet(folder), test)
        restarts, peaks = len(workers - set(client.nthreads())), client.run(_peak_megabytes)
    return [*figures, restarts, max(peaks.values())]


def dask_memory() -> Tables:
    def row(folder: str, model: Any) -> list[Any]:
        cells, peak = in_own_process(_fit_folder, folder, model)
        return [f"`{type(model).__name__}`", *cells, peak]

    models = AutoKernelClassifier(max_granules=256, random_state=0), APGSVC(random_state=0)
    with TemporaryDirectory() as folder:
        for at in range(LARGE // FILE_ROWS):
            _noisy_frame(FILE_ROWS, at).to_parquet(Path(folder, f"{at:03}.parquet"))
        yield table(
            "20 float64 columns in Parquet, on 2 workers limited to 1 GB each",
            "model | seconds | accuracy | workers restarted | worker's peak, MB"
            " | peak of client and scheduler, MB",
            (row(folder, model) for model in models),
        )
