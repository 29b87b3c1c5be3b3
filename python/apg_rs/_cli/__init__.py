"""The command `apg`. Each subcommand imports what it needs, so that `--help` answers at once."""

from typing import Annotated

import typer

app = typer.Typer(no_args_is_help=True, add_completion=False, pretty_exceptions_enable=False)


@app.callback()
def main() -> None:
    """Fast kernel SVMs, exact and granular."""


@app.command("demo")
def run_demo(
    rows: Annotated[
        int, typer.Option(min=100, max=100_000, help="The generated set's training rows.")
    ] = 25_000,
) -> None:
    """Train beside scikit-learn's SVC, on real digits and on a larger generated set."""
    from apg_rs._cli.demo import run

    run(rows)
