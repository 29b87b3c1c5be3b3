"""The command `apg`. Each subcommand imports what it needs, so that `--help` answers at once."""

import gc
from functools import partial
from typing import Annotated

import typer

from apg_rs._cli.options import FitFlags, ModelFile, PredictFlags, TuneFlags, taking_flags
from apg_rs._cli.terminal import Command, Commands

_OBJECTS_BETWEEN_COLLECTIONS = 200_000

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
    """Fit a model to a table, score it and predict: auto models with nothing to tune, and SVMs."""


@command("fit")
@taking_flags
def run_fit(flags: FitFlags) -> None:
    """Fit a model to a table, score it, and save it."""
    from apg_rs._cli.fit import run

    run(flags)


@command("tune")
@taking_flags
def run_tune(flags: TuneFlags) -> None:
    """Like fit, with C or alpha, and gamma, found by cross-validation."""
    from apg_rs._cli.fit import run

    run(flags)


@command("predict")
@taking_flags
def run_predict(flags: PredictFlags) -> None:
    """Write a model's predictions, and score them."""
    from apg_rs._cli.predict import run

    run(flags)


@command("info")
def run_info(
    model: ModelFile,
    as_json: Annotated[bool, typer.Option("--json", help="Report in JSON.")] = False,
) -> None:
    """Describe a model file."""
    from apg_rs import load
    from apg_rs._cli.report import describe, show

    show(describe(load(model)), as_json)


@command("demo")
def run_demo(
    rows: Annotated[
        int,
        typer.Option(
            min=100,
            max=100_000,
            help="The sets have from about a third to 40 times this many rows.",
        ),
    ] = 25_000,
) -> None:
    """Train four estimators, each on its own kind of data and beside a rival."""
    from apg_rs._cli.demo import run

    run(rows)


def start() -> None:
    """The program. Its imports make many lasting objects, which the collector need not visit."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
    try:
        app()
    finally:
        gc.freeze()
