"""The command `apg`. Each subcommand imports what it needs, so that `--help` answers at once."""

from functools import partial
from pathlib import Path
from typing import Annotated

import typer

from apg_rs._cli import options as o
from apg_rs._cli.terminal import Command, Commands

app = typer.Typer(
    cls=Commands,
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)
command = partial(app.command, cls=Command)


@app.callback()
def main() -> None:
    """Fast kernel SVMs: exact, local and granular."""


@command("fit")
def run_fit(
    data: o.Data,
    *,
    target: o.Target = None,
    out: o.ModelOut,
    task: o.Task = None,
    model: o.Model = None,
    kernel: o.Kernel = None,
    cost: o.Cost = None,
    alpha: o.Alpha = None,
    gamma: o.Gamma = None,
    degree: o.Degree = None,
    coef0: o.Coef0 = None,
    epsilon: o.Epsilon = None,
    neighbors: o.Neighbors = None,
    outlier_share: o.OutlierShare = None,
    clusters: o.Clusters = None,
    balanced: o.Balanced = False,
    granule_size: o.GranuleSize = None,
    max_granules: o.MaxGranules = None,
    max_time: o.MaxTime = None,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    no_scale: o.NoScale = False,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    numeric: o.Numeric = None,
    weights: o.Weights = None,
    split_by: o.SplitBy = None,
    time: o.Time = None,
    missing: o.Missing = None,
    decimal_comma: o.DecimalComma = False,
    encoding: o.Encoding = "utf-8",
    no_header: o.NoHeader = False,
    delimiter: o.Delimiter = None,
    skip: o.Skip = None,
    holdout: o.Holdout = 0.2,
    seed: o.Seed = 0,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Fit a model to a table, score it, and save it."""
    given = locals()
    from apg_rs._cli.fit import run

    run(given)


@command("tune")
def run_tune(
    data: o.Data,
    *,
    target: o.Target = None,
    out: o.ModelOut = None,
    costs: o.Costs = None,
    alphas: o.Alphas = None,
    gammas: o.Gammas = None,
    folds: o.Folds = 5,
    scoring: o.Scoring = None,
    task: o.TaskToTune = None,
    model: o.ModelToTune = None,
    kernel: o.Kernel = None,
    degree: o.Degree = None,
    coef0: o.Coef0 = None,
    epsilon: o.Epsilon = None,
    balanced: o.Balanced = False,
    granule_size: o.GranuleSize = None,
    max_granules: o.MaxGranules = None,
    max_time: o.MaxTime = None,
    threads: o.Threads = None,
    no_scale: o.NoScale = False,
    ignore: o.Ignore = None,
    categorical: o.Categorical = None,
    numeric: o.Numeric = None,
    weights: o.Weights = None,
    split_by: o.SplitBy = None,
    time: o.Time = None,
    missing: o.Missing = None,
    decimal_comma: o.DecimalComma = False,
    encoding: o.Encoding = "utf-8",
    no_header: o.NoHeader = False,
    delimiter: o.Delimiter = None,
    skip: o.Skip = None,
    holdout: o.Holdout = 0.2,
    seed: o.Seed = 0,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Like fit, with C or alpha, and gamma, found by cross-validation."""
    given = locals()
    from apg_rs._cli.fit import run

    given |= {"task": task and o.TaskName(task), "model": model and o.ModelName(model)}
    run(given, o.gather(o.Grid, given))


@command("predict")
def run_predict(
    model: o.ModelFile,
    data: o.Data,
    out: Annotated[
        Path | None,
        typer.Option(
            "--out",
            "-o",
            metavar="FILE",
            help="CSV, or for .parquet Parquet. The default is standard output.",
        ),
    ] = None,
    probabilities: Annotated[
        bool, typer.Option("--probabilities", "-p", help="Add a column for each class.")
    ] = False,
    scores: Annotated[bool, typer.Option("--scores", help="Add the decision values.")] = False,
    threshold: Annotated[
        float | None,
        typer.Option(
            metavar="NUMBER",
            help="Of two classes, answer the second above this probability. For a model without "
            "probabilities, a decision value.",
        ),
    ] = None,
    interval: Annotated[
        float | None,
        typer.Option(
            metavar="[SHARE]",
            help="Of an auto model, add ends between which this share of values lie, or else 0.9.",
        ),
    ] = None,
    explain: Annotated[
        bool, typer.Option("--explain", help="Of an auto model, add each column's share.")
    ] = False,
    keep: Annotated[
        list[str] | None, typer.Option(metavar="COLUMN", help="Copy it to the output. Repeatable.")
    ] = None,
    target: Annotated[
        str | None,
        typer.Option("--target", "-t", metavar="COLUMN", help="Score against another column."),
    ] = None,
    first_index: Annotated[
        int | None,
        typer.Option(
            min=0,
            max=1,
            help="For LIBSVM's text and a model from Python, the index of the first column.",
        ),
    ] = None,
    threads: o.Threads = None,
    scheduler: o.Scheduler = None,
    missing: o.Missing = None,
    decimal_comma: o.DecimalComma = False,
    encoding: o.Encoding = "utf-8",
    no_header: o.NoHeader = False,
    delimiter: o.Delimiter = None,
    skip: o.Skip = None,
    plot: o.Plot = None,
    as_json: o.Json = False,
) -> None:
    """Write a model's predictions, and score them."""
    given = locals()
    from apg_rs._cli.predict import Request, run

    run(o.gather(Request, given), o.gather(o.Reading, given), o.gather(o.Results, given))


@command("info")
def run_info(model: o.ModelFile, as_json: o.Json = False) -> None:
    """Describe a model file."""
    from apg_rs import load
    from apg_rs._cli.report import describe, show

    show(describe(load(model)), as_json)


@command("demo")
def run_demo(
    rows: Annotated[
        int, typer.Option(min=100, max=100_000, help="Each generated set's training rows.")
    ] = 25_000,
) -> None:
    """Train beside scikit-learn's SVC, on digits and two larger sets."""
    from apg_rs._cli.demo import run

    run(rows)
