"""The commands' flags, each declared once, and the records that carry them."""

import os
from dataclasses import dataclass, fields
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any, TypeVar

from typer import Argument, Option

from apg_rs._base.kernels import KERNELS

_Record = TypeVar("_Record")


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

_KERNEL_NAMES = [name for name, kind in KERNELS.items() if not kind.is_precomputed]
KernelName = StrEnum("KernelName", _KERNEL_NAMES)  # type: ignore[misc]


def _flag(*names: str, help: str, metavar: str | None = None, **limits: Any) -> Any:
    return Option(*names, help=help, metavar=metavar, show_default=False, **limits)


Data = Annotated[
    Path,
    Argument(
        metavar="DATA",
        help="CSV, TSV, ARFF, LIBSVM's text, or a file or folder of Parquet. Text may be "
        "compressed, or - for standard input.",
    ),
]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A model file: ours, or LIBSVM's.")]

Encoding = Annotated[
    str, _flag(metavar="NAME", help="The text's encoding, such as cp1252. The default is UTF-8.")
]
DecimalComma = Annotated[bool, _flag("--decimal-comma", help="Numbers are written like 1,5.")]
NoHeader = Annotated[bool, _flag("--no-header", help="Name the columns 1, 2, 3 and so on.")]
Delimiter = Annotated[
    str | None,
    _flag(metavar="CHARACTER", help="What separates cells, or tab or space. By default guessed."),
]
Skip = Annotated[
    int | None, _flag(metavar="LINES", help="The lines above the table. By default guessed.", min=0)
]
Missing = Annotated[
    list[str] | None, _flag(metavar="TEXT", help="One more mark of a missing value. Repeatable.")
]

Target = Annotated[
    str | None, _flag("--target", "-t", metavar="COLUMN", help="The column to predict.")
]
Task = Annotated[
    TaskName | None,
    _flag(help="By default the target decides. outliers and clusters need no target."),
]
Ignore = Annotated[list[str] | None, _flag(metavar="COLUMN", help="Leave it out. Repeatable.")]
Categorical = Annotated[
    list[str] | None, _flag(metavar="COLUMN", help="Use it, as categories. Repeatable.")
]
Numeric = Annotated[
    list[str] | None, _flag(metavar="COLUMN", help="Use it, as numbers. Repeatable.")
]
Weights = Annotated[str | None, _flag(metavar="COLUMN", help="How much each row counts.")]
SplitBy = Annotated[
    str | None,
    _flag(
        metavar="COLUMN",
        help="Hold out whole groups of rows that share its value. By default a repeated "
        "identifier, unless this is none.",
    ),
]
Time = Annotated[
    str | None,
    _flag(
        metavar="COLUMN",
        help="Hold out the latest rows by it. By default a column of event dates, unless this is "
        "none.",
    ),
]
NoScale = Annotated[bool, _flag("--no-scale", help="Leave the numbers as they are.")]

Model = Annotated[
    ModelName | None,
    _flag(
        help="By default auto, which tunes itself. A flag, an input or an output that it cannot "
        "serve chooses another."
    ),
]
Kernel = Annotated[KernelName | None, _flag(help="The default is rbf.")]
Cost = Annotated[
    float | None, _flag("-C", "--cost", help="The price of an error. The default is 1.")
]
Alpha = Annotated[float | None, _flag(help="For ridge, the penalty. The default is 1.")]
Gamma = Annotated[
    str | None,
    _flag(
        metavar="NUMBER",
        help="The kernel's coefficient. The default suits the data's variance. With 'learn', a "
        "granular model learns its kernel.",
    ),
]
Degree = Annotated[int | None, _flag(help="The degree of the poly kernel. The default is 3.")]
Coef0 = Annotated[float | None, _flag(help="The constant of the poly and sigmoid kernels.")]
Epsilon = Annotated[
    float | None, _flag(help="For regression, the error that costs nothing, in the target's unit.")
]
Neighbors = Annotated[int | None, _flag(help="For knn, how many. The default is 5.", min=1)]
OutlierShare = Annotated[
    float | None, _flag(metavar="SHARE", help="For outliers, about how many. The default is 0.05.")
]
Clusters = Annotated[
    int | None,
    _flag(help="How many, by k-means. By default affinity propagation chooses.", min=1),
]
Balanced = Annotated[bool, _flag("--balanced", help="Give rare classes as much weight as others.")]
GranuleSize = Annotated[
    int | None, _flag(help="The most rows in a granule of a local model. By default chosen.", min=1)
]
MaxGranules = Annotated[int | None, _flag(help="The most centres in a granular model.", min=1)]
MaxTime = Annotated[float | None, _flag(metavar="SECONDS", help="The budget for training.")]
Threads = Annotated[int | None, _flag(help="The default is all cores.", min=1, max=4096)]
Scheduler = Annotated[
    str | None,
    _flag(metavar="ADDRESS", help="Work on this Dask cluster, whose workers read the Parquet."),
]
Seed = Annotated[int, _flag(help="Draws every sample. The default is 0.", min=0, max=2**32 - 1)]

TaskToTune = Annotated[TunedTask | None, _flag(help="By default the target decides.")]
ModelToTune = Annotated[
    TunedModel | None,
    _flag(help="By default exact, or granular past 50,000 rows or with a budget."),
]
Costs = Annotated[str | None, _flag("-C", "--cost", metavar="LIST", help="Such as 1,10,100.")]
Alphas = Annotated[
    str | None, _flag("--alpha", metavar="LIST", help="For ridge, such as 0.01,0.1.")
]
Gammas = Annotated[str | None, _flag("--gamma", metavar="LIST", help="Such as 0.01,0.1,1.")]
Folds = Annotated[int, _flag(help="Of the cross-validation. The default is 5.", min=2)]
Scoring = Annotated[
    str | None, _flag(metavar="NAME", help="A scorer of scikit-learn's, such as f1_macro.")
]

Holdout = Annotated[float, _flag(metavar="SHARE", help="The rows to score on. The default is 0.2.")]
ModelOut = Annotated[
    Path | None,
    _flag(
        "--out",
        "-o",
        metavar="MODEL",
        help="The model's file. A name in .onnx or .libsvm exports it.",
    ),
]
Plot = Annotated[Path | None, _flag(metavar="FILE", help="Draw the result, as PNG, SVG or PDF.")]
Json = Annotated[bool, _flag("--json", help="Report in JSON.")]


@dataclass(frozen=True)
class Reading:
    """How to read a data file."""

    data: Path
    encoding: str
    decimal_comma: bool
    no_header: bool
    delimiter: str | None
    skip: int | None
    missing: list[str] | None
    scheduler: str | None = None


@dataclass(frozen=True)
class ColumnFlags:
    """What the user says of the columns."""

    target: str | None
    task: TaskName | None
    ignore: list[str] | None
    categorical: list[str] | None
    numeric: list[str] | None
    weights: str | None
    split_by: str | None
    time: str | None
    no_scale: bool


@dataclass(frozen=True)
class Learner:
    """Which estimator to fit. None leaves a parameter at its default."""

    task: TaskName | None
    model: ModelName | None
    kernel: KernelName | None
    degree: int | None
    coef0: float | None
    epsilon: float | None
    balanced: bool
    granule_size: int | None
    max_granules: int | None
    max_time: float | None
    threads: int | None
    seed: int
    cost: float | None = None
    alpha: float | None = None
    gamma: str | None = None
    neighbors: int | None = None
    outlier_share: float | None = None
    clusters: int | None = None


@dataclass(frozen=True)
class Grid:
    """What `apg tune` searches."""

    costs: str | None
    alphas: str | None
    gammas: str | None
    folds: int
    scoring: str | None


@dataclass(frozen=True)
class Results:
    """What to measure, and where it goes."""

    out: Path | None
    plot: Path | None
    as_json: bool
    holdout: float = 0.0


def gather(record: type[_Record], arguments: dict[str, Any]) -> _Record:
    """The record of those of a command's arguments that are its fields."""
    names = {field.name for field in fields(record)}  # type: ignore[arg-type]
    given = {name: value for name, value in arguments.items() if name in names}
    # A shell leaves the ~ of --out=~/a, and so does a script without one.
    paths = {name: value for name, value in given.items() if isinstance(value, Path)}
    given |= {
        name: Path(os.path.expanduser(path)) for name, path in paths.items() if not path.exists()
    }
    return record(**given)
