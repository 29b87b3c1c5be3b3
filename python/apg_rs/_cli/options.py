"""The commands' flags. Each is declared once, as a field of the record that carries it."""

import inspect
import os
import re
from collections.abc import Callable
from dataclasses import MISSING, Field, dataclass, field, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, ClassVar

from typer import Argument, Option


class TaskName(StrEnum):
    classification = "classification"
    regression = "regression"
    outliers = "outliers"
    clusters = "clusters"


UNSUPERVISED = (TaskName.outliers, TaskName.clusters)


class ModelName(StrEnum):
    auto = "auto"
    granular = "granular"
    exact = "exact"
    local = "local"
    ridge = "ridge"
    knn = "knn"


#: Those that `apg tune` can search.
TunedTask = StrEnum("TunedTask", ["classification", "regression"])
TunedModel = StrEnum("TunedModel", ["granular", "exact", "local", "ridge"])

#: Written out, since importing the kernels would double the time of `--help`.
KernelName = StrEnum(
    "KernelName", ["rbf", "exponential", "laplacian", "tanimoto", "linear", "poly", "sigmoid"]
)


def flag(help: str, *names: str, default: Any = None, **settings: Any) -> Any:
    """A field that is a flag. Typer names it after the field, unless it has `names`."""
    return field(default=default, metadata={"help": help, "names": names, "settings": settings})


def column(help: str, *names: str) -> Any:
    return flag(help, *names, metavar="COLUMN")


def switch(help: str, *names: str) -> Any:
    return flag(help, *names, default=False)


ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file: ours, or LIBSVM's.")]
_DATA_HELP = (
    "CSV, TSV, an Excel workbook, ARFF, LIBSVM's text, or a file or folder of Parquet. Text may be "
    "compressed, or - for standard input."
)
_TARGET_HELP = "The column to predict."
_OUT_HELP = "The model's file. A name in .onnx or .libsvm exports it."


@dataclass(frozen=True, kw_only=True)
class DataFlags:
    """Those of every command that reads a data file. None leaves a setting at its default."""

    #: Inherited flags that the command lacks.
    omitted: ClassVar[set[str]] = set()

    data: Annotated[Path, Argument(metavar="DATA", help=_DATA_HELP)]
    out: Path | None = None
    missing: list[str] | None = flag(
        "One more mark of a missing value. Repeatable.", metavar="TEXT"
    )
    decimal_comma: bool = switch(
        "Read 1,250 as 1.25, and 1.250 as 1250, where no other cell tells."
    )
    encoding: str = flag(
        "The text's, such as cp1252. The default is UTF-8.", default="utf-8", metavar="NAME"
    )
    no_header: bool = switch("Name the columns 1, 2, 3 and so on.")
    delimiter: str | None = flag(
        "What separates cells, or tab or space. By default guessed.", metavar="CHARACTER"
    )
    skip: int | None = flag(
        "The lines above the table. By default guessed.", metavar="LINES", min=0
    )
    sheet: str | None = flag("Of a workbook with several.", metavar="NAME")
    threads: int | None = flag("The default is all cores.", min=1, max=4096)
    scheduler: str | None = flag(
        "Work on this Dask cluster, whose workers read the Parquet.", metavar="ADDRESS"
    )
    plot: Path | None = flag("Draw the result, as PNG, SVG or PDF.", metavar="FILE")
    as_json: bool = switch("Report in JSON.", "--json")


@dataclass(frozen=True, kw_only=True)
class FitFlags(DataFlags):
    target: str | None = column(_TARGET_HELP, "--target", "-t")
    out: Path | None = flag(_OUT_HELP, "--out", "-o", default=MISSING, metavar="MODEL")
    task: TaskName | None = flag(
        "By default the target decides. outliers and clusters need no target."
    )
    model: ModelName | None = flag(
        "By default auto, which tunes itself. A flag, an input or an output that it cannot serve "
        "chooses another."
    )
    kernel: KernelName | None = flag("The default is rbf.")
    cost: float | None = flag("The price of an error. The default is 1.", "-C", "--cost")
    alpha: float | None = flag("For ridge, the penalty. The default is 1.")
    gamma: str | None = flag(
        "The kernel's coefficient. The default suits the data's variance. With 'learn', a granular "
        "model learns its kernel.",
        metavar="NUMBER",
    )
    degree: int | None = flag("The degree of the poly kernel. The default is 3.")
    coef0: float | None = flag("The constant of the poly and sigmoid kernels.")
    epsilon: float | None = flag(
        "For regression, the error that costs nothing, in the target's unit."
    )
    neighbors: int | None = flag("For knn, how many. The default is 5.", min=1)
    outlier_share: float | None = flag(
        "For outliers, about how many. The default is 0.05.", metavar="SHARE"
    )
    clusters: int | None = flag(
        "How many, by k-means. By default affinity propagation finds up to ten.", min=1
    )
    balanced: bool = switch("Give rare classes as much weight as others.")
    granule_size: int | None = flag(
        "The most rows in a granule of a local model. By default chosen.", min=1
    )
    max_granules: int | None = flag(
        "The most centres. It makes the auto model small, with no training row in it.", min=1
    )
    max_time: float | None = flag("The budget for training.", metavar="SECONDS")
    no_scale: bool = switch("Leave the numbers as they are.")
    ignore: list[str] | None = column("Leave it out. Repeatable.")
    categorical: list[str] | None = column("Use it, as categories. Repeatable.")
    numeric: list[str] | None = column("Use it, as numbers. Repeatable.")
    text: list[str] | None = column("Use it, and no other, as free text. Repeatable.")
    weights: str | None = column("How much each row counts.")
    split_by: str | None = column(
        "Hold out whole groups of rows that share its value. By default a repeated identifier, "
        "unless this is none."
    )
    time: str | None = column(
        "Hold out the latest rows by it. By default a column of event dates, unless this is none."
    )
    holdout: float = flag(
        "The share of the rows to score on. The default is 0.2, or what an auto model holds out "
        "itself.",
        default=0.2,
        metavar="SHARE",
    )
    seed: int = flag("Draws every sample. The default is 0.", default=0, min=0, max=2**32 - 1)


@dataclass(frozen=True, kw_only=True)
class TuneFlags(FitFlags):
    omitted: ClassVar = {*"cost alpha gamma neighbors outlier_share clusters scheduler".split()}  # noqa: SIM905

    target: str | None = column(_TARGET_HELP, "--target", "-t")
    out: Path | None = flag(_OUT_HELP, "--out", "-o", metavar="MODEL")
    costs: str | None = flag("Such as 1,10,100.", "-C", "--cost", metavar="LIST")
    alphas: str | None = flag("For ridge, such as 0.01,0.1.", "--alpha", metavar="LIST")
    gammas: str | None = flag("Such as 0.01,0.1,1.", "--gamma", metavar="LIST")
    folds: int = flag("Of the cross-validation. The default is 5.", default=5, min=2)
    scoring: str | None = flag("A scorer of scikit-learn's, such as f1_macro.", metavar="NAME")
    task: TunedTask | None = flag("By default the target decides.")  # type: ignore[assignment]
    model: TunedModel | None = flag(  # type: ignore[assignment]
        "By default exact, or granular past 50,000 rows or with a budget."
    )


@dataclass(frozen=True, kw_only=True)
class PredictFlags(DataFlags):
    model: ModelFile
    out: Path | None = flag(
        "CSV, or for .parquet Parquet. The default is standard output.",
        "--out",
        "-o",
        metavar="FILE",
    )
    probabilities: bool = switch("Add a column for each class.", "--probabilities", "-p")
    scores: bool = switch("Add the decision values.")
    threshold: float | None = flag(
        "Of two classes, answer --positive above this probability. For a model without "
        "probabilities, a decision value.",
        metavar="NUMBER",
    )
    positive: str | None = flag(
        "Of two classes, the one that --threshold, --scores and --explain are for. The default "
        "is the second.",
        metavar="LABEL",
    )
    interval: float | None = flag(
        "Of an auto model, add ends between which this share of values lie, or else 0.9.",
        metavar="[SHARE]",
    )
    explain: bool = switch("Of an auto model, add each column's share.")
    keep: list[str] | None = column("Copy it to the output. Repeatable.")
    target: str | None = column("Score against another column.", "--target", "-t")
    first_index: int | None = flag(
        "For LIBSVM's text and a model from Python, the index of the first column.", min=0, max=1
    )


def flag_name(name: str) -> str:
    return "-C" if name == "cost" else f"--{name.replace('_', '-')}"


#: Messages from outside this package name `parameters`. These are the command line's words.
_WORDS = {name: flag_name(name) for name in FitFlags.__dataclass_fields__} | {
    "None": "none",
    "features": "--ignore",
    "scale=False": "--no-scale",
    "a classifier": "--task classification",
    "a regressor": "--task regression",
}

_QUOTED_OR_NAMED = re.compile(r"(?<!\w)'[^']*'|`(?P<name>[\w= ]+)`")


def with_flags(message: str) -> str:
    """What the message quotes is the user's own text, and stays."""
    return _QUOTED_OR_NAMED.sub(lambda found: _WORDS.get(found["name"], found[0]), message)


def taking_flags(run: Callable[[Any], None]) -> Callable[..., None]:
    """For Typer: a function with a parameter for each field of the record that `run` takes."""
    record = run.__annotations__["flags"]

    def command(**given: Any) -> None:
        run(record(**{name: _expanded(value) for name, value in given.items()}))

    # A command's own flags come first in its help, and its own arguments first on the line.
    names = dict.fromkeys(name for cls in record.__mro__ for name in inspect.get_annotations(cls))
    by_name = {found.name: found for found in fields(record) if found.name not in record.omitted}
    parameters = [_parameter(by_name[name]) for name in names if name in by_name]
    annotations = {parameter.name: parameter.annotation for parameter in parameters}
    vars(command)["__signature__"] = inspect.Signature(parameters)
    command.__annotations__, command.__doc__ = annotations, run.__doc__
    return command


def _parameter(declared: Field[Any]) -> inspect.Parameter:
    kind: Any = declared.type
    if about := declared.metadata:
        names = about["names"] or [flag_name(declared.name)]
        option = Option(*names, help=about["help"], show_default=False, **about["settings"])
        kind = Annotated[kind, option]
    default = inspect.Parameter.empty if declared.default is MISSING else declared.default
    return inspect.Parameter(
        declared.name, inspect.Parameter.KEYWORD_ONLY, default=default, annotation=kind
    )


def _expanded(value: Any) -> Any:
    """A shell leaves the ~ of --out=~/a, and so does a script without one."""
    is_unknown_path = isinstance(value, Path) and not value.exists()
    return Path(os.path.expanduser(value)) if is_unknown_path else value
