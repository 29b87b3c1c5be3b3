"""Deciding what each column is: numbers, categories, dates, vectors, or nothing of use."""

import re
import warnings
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field, replace

import numpy as np

from apg_rs._base.types import Floats
from apg_rs._tables.cells import Cells, Notation, counted, normalise_word, quoted, tally, vectors
from apg_rs._tables.encode import dates
from apg_rs._tables.encode.columns import (
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    VectorColumn,
    rescale,
)
from apg_rs._tables.encode.report import EncodingReport

#: Past this many, values that seldom repeat are free text.
_MANY_VALUES = 100
#: A column with this share of different values, and more than a few, names rows.
_IDENTIFYING_SHARE = 0.9
_FEW_VALUES = 10
#: In robust standard deviations: the plain one from which tails count as heavy.
_HEAVY_TAIL_DEVIATION = 3
_HEAVY_TAIL_START = 3
_LIGHT_TAIL_START = 1e6
#: Repeated values are codes if they widen the spread of the different values by this factor.
_CODE_SPREAD_RATIO = 30
#: If one quartile is this much farther from the median than the other, all is a tail.
_SKEWED_QUARTILE_RATIO = 2
#: Of a normal distribution lie within this many standard deviations.
_THREE_QUARTERS = 1.15
#: With this share of cells like AB 1234, those that are only digits are codes too.
_CODE_SHARE = 0.05
_CODE = re.compile(r"(?=.*\d).*?[^\W\d_]")
_IDENTIFYING_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|row)$|^unnamed)|[a-z]I[dD]$")
#: What pandas and Dask call an index without a name.
_FRAME_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0|")
#: Categories are remarked on if more than this share of them look like numbers.
_NUMERIC_LOOK = 0.3
#: A number with a currency, a unit, brackets or separators.
_DRESSED_NUMBER = re.compile(
    r"[-+−(<>~$€£¥\s]*\d+([.,'\s]\d{3})*([.,]\d+)?(e[-+]?\d+)?\s?([^\W\d_]{1,4}|[-)%$€£¥°].?)?",
    re.IGNORECASE,
)


class _UnusableColumn(Exception):
    """Why a column is left out."""


@dataclass
class ColumnInference:
    """The decisions for one table. `notices` collects what the user should know of them."""

    notation: Notation
    scales: bool
    notices: list[str]
    #: The columns whose declared type is categories, although they may look like numbers.
    nominal: Container[str] = ()
    #: False once the user has said which column has the groups, or that none has.
    warns_of_identifiers: bool = True
    #: Whether there are also notices of what is too ordinary for a warning.
    is_verbose: bool = False
    report: EncodingReport = field(default_factory=EncodingReport)

    def column(self, name: str, cells: Cells) -> Column | None:
        """None for a column that is left out."""
        try:
            if _FRAME_INDEX.fullmatch(name):
                raise _UnusableColumn("is a data frame's index")
            column = self._infer(name, cells)
        except _UnusableColumn as reason:
            self.notices.append(f"Left out column {quoted([name])}, which {reason}.")
            return None
        if self.warns_of_identifiers and _IDENTIFYING_NAME.search(name):
            self.notices.append(
                f"Column {name!r} is used, but may be an identifier. If so it flatters the "
                f"held-out score, unless you use `split_by`."
            )
        return column

    def _infer(self, name: str, cells: Cells) -> Column:
        if cells.dtype == object or name in self.nominal:
            if (rows := vectors(cells, self.notation)) is not None and rows.shape[1]:
                return VectorColumn(name, [self.numbers(name, column) for column in rows.T])
            counts = self._categories(cells)
            present = {text: count for text, count in counts.items() if text}
            if present and (name in self.nominal or not self.are_numbers(present)):
                return self._infer_text(name, cells, counts)
        numbers = self.notation.numbers(cells, name)
        known = numbers[~np.isnan(numbers)]
        if not len(known) or (len(known) == len(numbers) and known.min() == known.max()):
            raise _UnusableColumn("has only one value" if len(known) else "is empty")
        if len(known) > _FEW_VALUES and _are_serial_numbers(name, known):
            advice = "To use it, set `numeric`"
            raise _UnusableColumn(f"looks like an identifier. {advice}")
        return self.numbers(name, numbers)

    def numbers(self, name: str, cells: Cells) -> NumberColumn:
        numbers = self.notation.numbers(cells, name)
        known = numbers[~np.isnan(numbers)]
        fill = float(np.median(known)) if len(known) else 0.0
        # Unscaled columns stay one feature each, as LIBSVM's format needs.
        marks = len(known) < len(numbers) and (self.scales or not (known != fill).any())
        column = NumberColumn(name, fill, marks_missing=marks)
        if not self.scales:
            return column
        column.low, column.high, column.unit = _tails(known, fill, self.standard(known)[1])
        with np.errstate(over="ignore"):
            column.centre, column.scale = self.standard(rescale(known, *column.scaling))
        return column

    def standard(self, numbers: Floats) -> tuple[float, float]:
        """The centre and the scale."""
        return centre_and_scale(numbers[~np.isnan(numbers)]) if self.scales else (0.0, 1.0)

    def categories(self, name: str, cells: Cells) -> CategoryColumn:
        return CategoryColumn(name, sorted(self._categories(cells)))

    def most_frequent(self, name: str, cells: Cells, most: int) -> CategoryColumn:
        if len(counts := self._categories(cells)) > most:
            self.notices.append(
                f"Column {name!r} has {len(counts):,} categories. "
                f"Only the {most} most frequent are told apart."
            )
        categories = sorted(text for text, _ in counts.most_common(most))
        self.note_variants(name, categories)
        return CategoryColumn(name, categories)

    def _categories(self, cells: Cells) -> Counter[str]:
        counts: Counter[str] = Counter()
        for text, count in tally(cells).items():
            counts["" if self.notation.is_missing(text) else text] += count
        return counts

    def are_numbers(self, counts: dict[str, int]) -> bool:
        """Whether most cells are meant as numbers. A few words like 1st and 2nd are not."""
        notations = (self.notation, Notation(decimal_comma=not self.notation.decimal_comma))
        numbers, codes, total = 0, [], sum(counts.values())
        for text, count in counts.items():
            is_dressed = len(counts) > _FEW_VALUES and _DRESSED_NUMBER.fullmatch(text)
            if is_dressed or any(notation.number(text) is not None for notation in notations):
                numbers += count
            elif _CODE.match(text):
                codes.append(count)
        return 2 * numbers > total and (len(codes) < 2 or sum(codes) < _CODE_SHARE * total)

    def _infer_text(self, name: str, cells: Cells, counts: Counter[str]) -> Column:
        if len(counts) == 1:
            raise _UnusableColumn("has only one value")
        texts, filled = [text for text in counts if text], counts.total() - counts[""]
        if len(spellings := dates.spellings(texts)) == 1:
            if "%y" in spellings[0]:
                self.notices.append(
                    f"Column {name!r} has dates such as {texts[0]!r}, which are read as "
                    f"{spellings[0]} with years from 1969 to 2068. If that is wrong, write them "
                    "like 2024-01-31."
                )
            return self._dates(DateColumn(name, spellings[0]), cells)
        if spellings:
            self.notices.append(
                f"Column {name!r} has dates such as {texts[0]!r}, in which the day or the month "
                "may come first. To use them as dates, write them like 2024-01-31."
            )
        elif strays := dates.strays(texts):
            self.notices.append(f"Column {name!r} would be dates, but for {quoted(strays, 3)}.")
        is_unique = len(texts) > max(_FEW_VALUES, _IDENTIFYING_SHARE * filled)
        if is_unique or len(texts) > max(_MANY_VALUES, filled / 2):
            raise _UnusableColumn(
                f"has {len(texts):,} different values, like an identifier or free text. "
                f"To use it, set `categorical`"
            )
        numeric = [text for text in texts if _DRESSED_NUMBER.fullmatch(text)]
        if len(numeric) > _NUMERIC_LOOK * len(texts) and name not in self.nominal:
            self.notices.append(
                f"Column {name!r} counts as categories, although it has {quoted(numeric, 3)}. "
                "To use it as numbers, write them without units or symbols."
            )
        return CategoryColumn(name, sorted(counts))

    def _dates(self, column: DateColumn, cells: Cells) -> DateColumn:
        """A cycle counts if the dates span half of it, and do not all have one phase."""
        moments = column.read(cells, self.notation, EncodingReport())[:, 0]
        known = moments[~np.isnan(moments)]
        periods = dates.PERIODS.items()
        cycles = [
            key for key, period in periods if np.ptp(known) > period / 2 and np.ptp(known % period)
        ]
        trend = replace(self, scales=True).numbers(column.name, moments)
        return replace(column, trend=trend, cycles=cycles)

    def warn(self) -> None:
        """In Python, the notices are one warning."""
        if self.notices:
            warnings.warn(" ".join(self.notices), stacklevel=4)

    def note_variants(self, name: str, words: list[str]) -> None:
        keys = Counter(map(normalise_word, words))
        if alike := [word for word in words if keys[normalise_word(word)] > 1]:
            self.notices.append(
                f"Column {name!r} has {counted(len(alike), 'value')} that count as different "
                f"although they look alike: {quoted(alike, 6)}."
            )


def centre_and_scale(numbers: Floats, weights: Floats | None = None) -> tuple[float, float]:
    """Huge numbers are shrunk first, or their squares would overflow."""
    if not (size := float(np.abs(numbers).max(initial=0))):
        return 0.0, 1.0
    mean = np.average(numbers / size, weights=weights)
    variance = np.average(np.square(numbers / size - mean), weights=weights)
    return float(mean) * size, float(np.sqrt(variance)) * size or 1.0


def _robust_deviation(numbers: Floats, median: float) -> float:
    away = np.sort(np.abs(numbers[numbers != median] - median))
    return float(away[3 * len(away) // 4]) / _THREE_QUARTERS if len(away) else 1.0


def _tails(numbers: Floats, median: float, deviation: float) -> tuple[float, float, float]:
    """Where the two tails begin, and their unit."""
    unit = _robust_deviation(numbers, median)
    if len(different := np.unique(numbers)) > _FEW_VALUES:
        # A frequent code such as -9999 would pass for the bulk, and leave the rest no room.
        middle = float(np.median(different))
        if unit > _CODE_SPREAD_RATIO * (spread := _robust_deviation(different, middle)):
            return middle - _HEAVY_TAIL_START * spread, middle + _HEAVY_TAIL_START * spread, spread
    if deviation <= _HEAVY_TAIL_DEVIATION * unit:
        return median - _LIGHT_TAIL_START * unit, median + _LIGHT_TAIL_START * unit, unit
    least, lower, upper = np.quantile(numbers, [0.05, 0.25, 0.75]).tolist()
    if least < lower < median and upper - median > _SKEWED_QUARTILE_RATIO * (median - lower):
        return least, least, lower - least
    return median - _HEAVY_TAIL_START * unit, median + _HEAVY_TAIL_START * unit, unit


def _are_serial_numbers(name: str, numbers: Floats) -> bool:
    """Whole and different numbers, which have an identifier's name or leave no gap."""
    if (numbers % 1).any():
        return False
    different = len(np.unique(numbers))
    if _IDENTIFYING_NAME.search(name):
        return different > _IDENTIFYING_SHARE * len(numbers)
    return bool(different == len(numbers) == numbers.max() - numbers.min() + 1)
