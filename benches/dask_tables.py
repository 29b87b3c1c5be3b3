"""Fits on a Dask cluster of processes on this machine, beside the fit in memory."""

import pickle
import resource
import time
from collections import defaultdict
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any
from unittest import mock

import dask.array as da
import dask.dataframe as dd
import numpy as np
import pandas as pd
import psutil
from apg_rs import APGSVC, AutoKernelClassifier, LocalSVC
from apg_rs._rows.dask.scheduler import Scheduler
from boosting import raw_table
from distributed import Client, LocalCluster, wait
from measure import Rows, Tables, best_time, in_own_process, load, local, mean, run, table
from workloads import INTRICATE, WORKLOADS, gyroid, noisy_rows

#: covtype-smooth is cut into this many chunks, and a Parquet file has this many rows.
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


def _placed(client: Client, values: np.ndarray) -> da.Array:
    """Chunks that are on the workers already, as the rows in memory are in memory already."""
    parts = np.array_split(values, CHUNKS)
    wait(futures := client.scatter(parts))
    pairs = zip(futures, parts, strict=True)
    return da.concatenate([da.from_delayed(held, own.shape, own.dtype) for held, own in pairs])


def dask_speed() -> Tables:
    data, parameters = load("covtype-smooth"), WORKLOADS["covtype-smooth"].parameters

    def rows() -> Rows:
        for cap in (500, 2500):
            model = APGSVC(max_granules=cap, random_state=0, **parameters)
            runs = [run(model, data, repeats=1)]
            for workers in (2, 1):
                with _cluster(workers) as client:
                    lazy = data._replace(X=_placed(client, data.X), y=_placed(client, data.y))
                    runs.append(run(model, lazy, repeats=1))
            here, two, one = (own.fit for own in runs)
            last = [own.model.history_[-1]["seconds"] for own in runs]
            scores = (f"{own.score:.2f}" for own in runs[:2])
            yield [f"{cap:,}", *scores, here, two, one, two / here, one / two, last[2] / last[1]]

    yield table(
        "covtype-smooth on workers of one thread",
        "`max_granules` | score in memory | on Dask | seconds in memory | 2 workers | 1 worker | "
        "2 workers / memory | 1 worker / 2 | the same, all-rows fit alone",
        rows(),
    )


def local_workers() -> Tables:
    data, runs = load("covtype"), [local("covtype")]
    for workers in (2, 1):
        with _cluster(workers) as client:
            lazy = data._replace(X=_placed(client, data.X), y=_placed(client, data.y))
            runs.append([run(one.model, lazy, repeats=1) for one in runs[0]])
    here, two, one = (mean(own, "fit") for own in runs)
    yield table(
        "The local SVM on covtype, on workers of one thread",
        "score in memory | on Dask | seconds in memory | 2 workers | 1 worker | 1 worker / 2",
        [[*(f"{mean(own, 'score'):.2f}" for own in runs[:2]), here, two, one, one / two]],
    )


def auto_workers() -> Tables:
    data = raw_table("covtype")

    def timed(X: Any, y: Any) -> list[float]:
        seconds, model = best_time(lambda: AutoKernelClassifier(random_state=0).fit(X, y), 1)
        return [100 * model.score(data.X_test, data.y_test), seconds]

    runs = [timed(data.X, data.y)]
    for workers in (2, 1):
        with _cluster(workers) as client:
            frame = pd.DataFrame(data.X).rename(columns=str).assign(y=data.y)
            parts = client.scatter(
                [frame.iloc[rows] for rows in np.array_split(range(len(frame)), CHUNKS)]
            )
            lazy = dd.from_delayed(parts, meta=frame[:0], verify_meta=False)
            data = data._replace(X_test=pd.DataFrame(data.X_test).rename(columns=str))
            runs.append(timed(lazy.drop(columns="y"), lazy["y"]))
    scores, (here, two, one) = zip(*runs, strict=True)
    yield table(
        "The auto model on covtype, on workers of one thread",
        "score in memory | on Dask | seconds in memory | 2 workers | 1 worker | "
        "2 workers / memory | 1 worker / 2",
        [[*map("{:.2f}".format, scores[:2]), here, two, one, two / here, one / two]],
    )


def _frame(generate: Callable[..., Any], rows: int, seed: int) -> pd.DataFrame:
    X, y = generate(rows, seed=seed)
    # Float32 values would shrink to half in Parquet.
    X = X + np.random.default_rng(seed).uniform(-1e-6, 1e-6, X.shape)
    return pd.DataFrame(X).add_prefix("x").assign(y=y)


@contextmanager
def _folder(generate: Callable[..., Any], rows: int) -> Iterator[str]:
    with TemporaryDirectory() as folder:
        for at in range(rows // FILE_ROWS):
            _frame(generate, FILE_ROWS, at).to_parquet(Path(folder, f"{at:03}.parquet"))
        yield folder


def _peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1024


def _fit_folder(folder: str, generate: Callable[..., Any], model: Any) -> list[Any]:
    with _cluster(2, memory_limit="1GB") as client:
        frame, workers = dd.read_parquet(folder), set(client.nthreads())
        started = time.perf_counter()
        model.fit(frame.drop(columns="y"), frame["y"])
        seconds = time.perf_counter() - started
        restarts, peaks = len(workers - set(client.nthreads())), client.run(_peak_megabytes)
    own_peak, test = _peak_megabytes(), _frame(generate, 100_000, seed=2**31)
    accuracy = f"{100 * model.score(test.drop(columns='y'), test['y']):.2f}"
    if isinstance(model, LocalSVC):
        size = [f"{model.granule_size_:,}", len(pickle.dumps(model)) / 2**20, seconds]
    elif isinstance(model, AutoKernelClassifier):
        size = [f"{model.report_['rows']:,}", seconds]
    else:
        size = [f"{len(model.centers_):,}", seconds, model.history_[-1]["seconds"]]
    return [*size, accuracy, restarts, max(peaks.values()), own_peak]


def _wide_gyroid(rows: int, seed: int) -> tuple[np.ndarray, np.ndarray]:
    """The gyroid, turned to lie in 20 columns."""
    X, y = gyroid(rows, seed)
    return X @ np.linalg.qr(np.random.default_rng(0).normal(size=(20, 3)))[0].T, y


def local_memory() -> Tables:
    count, model = LARGE, LocalSVC(random_state=0, **INTRICATE[gyroid])
    with _folder(_wide_gyroid, count) as folder:
        cells, _ = in_own_process(_fit_folder, folder, _wide_gyroid, model)
    yield table(
        "The local SVM on 20 float64 columns in Parquet, on 2 workers limited to 1 GB each",
        "rows | size chosen | model, MB | seconds | accuracy | workers restarted | "
        "worker's peak, MB | peak of client and scheduler, MB",
        [[f"{count:,}", *cells]],
    )


def dask_memory() -> Tables:
    with _folder(noisy_rows, LARGE) as folder:
        cells, _ = in_own_process(_fit_folder, folder, noisy_rows, APGSVC(random_state=0))
    yield table(
        "Rows of 20 float64 columns in Parquet, on 2 workers limited to 1 GB each",
        "rows | centres | seconds | of which all-rows fit | accuracy | "
        "workers restarted | worker's peak, MB | peak of client and scheduler, MB",
        [[f"{LARGE:,}", *cells]],
    )


def auto_memory() -> Tables:
    with _folder(noisy_rows, LARGE) as folder:
        model = AutoKernelClassifier(max_granules=256, random_state=0)
        cells, _ = in_own_process(_fit_folder, folder, noisy_rows, model)
    yield table(
        "A small auto model of 20 float64 columns in Parquet, on 2 workers limited to 1 GB each",
        "rows | of which it uses | seconds | accuracy | "
        "workers restarted | worker's peak, MB | peak of client and scheduler, MB",
        [[f"{LARGE:,}", *cells]],
    )


def _metered(method: Callable[..., Any], passes: dict[str, list[int]]) -> Callable[..., Any]:
    """A scheduler's `method`, which also notes the bytes that each call puts on the loopback."""

    def sent() -> int:
        return psutil.net_io_counters(pernic=True)["lo"].bytes_sent

    def call(scheduler: Scheduler, function: Any, *arguments: Any, **options: Any) -> Any:
        before, result = sent(), method(scheduler, function, *arguments, **options)
        passes[getattr(function, "func", function).__name__].append(sent() - before)
        return result

    return call


def dask_bytes() -> Tables:
    def row(count: int, chunks: int, cap: int) -> list[Any]:
        X = da.random.default_rng(0).normal(size=(count, 20), chunks=(count // chunks, 20))
        passes: dict[str, list[int]] = defaultdict(list)
        meters = {name: _metered(getattr(Scheduler, name), passes) for name in ("each", "total")}
        with mock.patch.multiple(Scheduler, **meters):
            model = APGSVC(max_granules=cap, random_state=0).fit(X, X[:, 0] * X[:, 1] > 0)
        kilobytes = [max(passes[name]) / 1000 for name in ("_describe", "tally", "draw")]
        kilobytes.append(np.median(passes["_gradient"]) / 1000)
        trips = len(passes["_gradient"]), sum(map(len, passes.values()))
        return [f"{count:,}", chunks, f"{len(model.centers_):,}", *kilobytes, *trips]

    cases = [(400_000, 8, 500), (4_000_000, 8, 500), (400_000, 80, 500), (400_000, 8, 2000)]
    with _cluster(2):
        yield table(
            "Kilobytes on all connections in one pass, with 20 columns and 2 workers",
            "rows | chunks | centres | check | tally | largest sample | gradient | "
            "gradient passes | all passes",
            (row(*case) for case in cases),
        )
