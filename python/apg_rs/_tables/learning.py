"""Learning a table's encoding."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np
from sklearn.preprocessing import TargetEncoder

from apg_rs._base.parameters import generator
from apg_rs._base.types import Floats, Indices, Seed
from apg_rs._tables.cells import Cells, locate
from apg_rs._tables.columns import CategoryColumn
from apg_rs._tables.gaps import Gaps
from apg_rs._tables.layouts import NamedColumns
from apg_rs._tables.survey import Survey
from apg_rs._tables.targets import ClassTarget, Target

#: The cells of each column, by its name.
Sheet = dict[str, Cells]

#: Past this many, categories are target-encoded. Without a target, only the most frequent are kept.
_MANY_CATEGORIES, _MOST_CATEGORIES = 40, 100
#: Target encoding has so many folds, and adds so many average rows to each category.
_FOLDS, _SMOOTHING = 5, 10.0
#: From so many rows, one hardly moves its category's mean. A value for each fold would then do more
#: harm: a narrow kernel learns those values, and new rows fall between them.
_FREQUENT = 20


class Kinds(NamedTuple):
    """The columns whose kind the user has set."""

    categorical: Sequence[str]
    numeric: Sequence[str]


class Lesson(NamedTuple):
    """What target encoding learns from. A row whose encoded `y` is NaN teaches nothing."""

    target: Target
    y: Any
    #: Rows of one group stay in one fold.
    groups: Indices | None = None
    seed: Seed = 0

    @property
    def outputs(self) -> int:
        classes = len(self.target.labels) if isinstance(self.target, ClassTarget) else 0
        return classes if classes > 2 else 1


def learn(
    sheet: Sheet, kinds: Kinds, lesson: Callable[[], Lesson] | None, survey: Survey, gaps: Gaps
) -> tuple[NamedColumns, Floats]:
    """The columns, and the sheet's rows under them. `lesson` is called only if one needs it."""
    names, lengths = list(sheet), set(map(len, sheet.values()))
    if len(lengths) != 1 or not min(lengths):
        raise ValueError(f"The columns must have rows, and as many each: not {sorted(lengths)}.")
    judges: dict[int, Any] = dict.fromkeys(locate(kinds.categorical, names), survey.categories)
    judges |= dict.fromkeys(locate(kinds.numeric, names), survey.numbers)
    judged = (judges.get(at, survey.column)(name, sheet[name]) for at, name in enumerate(names))
    if not (kept := list(filter(None, judged))):
        cause = ": the table has only one sample" if lengths == {1} else ""
        raise ValueError(f"No column is left to learn from{cause}.")
    crossed, taught = {}, None
    for at, column in enumerate(kept):
        if not isinstance(column, CategoryColumn):
            continue
        cells, count = sheet[column.name], len(column.categories)
        if count > _MANY_CATEGORIES and lesson:
            taught = taught or lesson()
        if count > _MANY_CATEGORIES and taught and taught.outputs < min(count, _MOST_CATEGORIES):
            places = column.read(cells, survey.notation, Gaps())
            column.means, crossed[at] = _cross_fit(places, count, taught)
        else:
            kept[at] = survey.most_frequent(column.name, cells, _MOST_CATEGORIES)
    columns = NamedColumns(kept, list(survey.notation.missing), True)
    rows = columns.encode([sheet[name] for name in columns.names], survey.notation, gaps)
    for at, block in crossed.items():
        rows[:, columns.starts[at] : columns.starts[at + 1]] = block
    return columns, rows


def _cross_fit(places: Indices, count: int, lesson: Lesson) -> tuple[Floats, Floats]:
    """Each category's means, and each row's, both standardised. A rare one's are from other folds.

    Micci-Barreca, "A preprocessing scheme for high-cardinality categorical attributes",
    SIGKDD Explorations 3(1), 2001.
    """
    if len(y := lesson.y) != len(places):
        raise ValueError(f"X has {len(places):,} rows, and y has {len(y):,}.")
    outputs = [y] if lesson.outputs == 1 else [1.0 * (y == at) for at in range(lesson.outputs)]
    encoder = TargetEncoder([np.arange(count + 1)], "continuous", smooth=_SMOOTHING)

    def fitted(rows: Indices) -> Floats:
        found = [encoder.fit(places[rows, None], each[rows]).encodings_[0] for each in outputs]
        return np.column_stack(found)

    labelled = np.flatnonzero(~np.isnan(y))
    groups = labelled if lesson.groups is None else lesson.groups[labelled]
    different, groups = np.unique(groups, return_inverse=True)
    folds = generator(lesson.seed).permutation(len(different))[groups] % _FOLDS
    means = fitted(labelled)
    block, is_rare = means[places], np.bincount(places[labelled])[places[labelled]] < _FREQUENT
    for fold in range(_FOLDS * (len(different) > 1 and bool(is_rare.any()))):
        own = labelled[(folds == fold) & is_rare]
        block[own] = fitted(labelled[folds != fold])[places[own]]
    # All outputs together count as much as one number.
    centre, scale = block[labelled].mean(axis=0), np.sqrt(block[labelled].var(axis=0).sum()) or 1.0
    return (means - centre) / scale, (block - centre) / scale
