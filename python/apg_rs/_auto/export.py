"""What ONNX needs to know of a small auto model."""

from typing import NamedTuple

from apg_rs._auto.student import Student
from apg_rs._base.types import Floats, Labels
from apg_rs._tables.encode.layouts import NamedColumns
from apg_rs._tables.encode.targets import ValueTarget


class SmallExport(NamedTuple):
    title: str
    student: Student
    columns: NamedColumns
    #: A regressor's.
    target: ValueTarget | None = None
    #: A classifier's labels, and the factor on each one's probability.
    classes: Labels | None = None
    factors: Floats | None = None
