"""Deciding what each column is: numbers, categories, dates, text, vectors, or nothing of use."""

import re
import warnings
from collections import Counter
from collections.abc import Container
from dataclasses import dataclass, field, replace

import numpy as np

from apg_rs._base.types import Floats
from apg_rs._tables.cells import Cells, counted, distinct, normalise_word, quoted, tally
from apg_rs._tables.encode import dates
from apg_rs._tables.encode.columns import (
    SEASON_SHIFT,
    CategoryColumn,
    Column,
    DateColumn,
    NumberColumn,
    TextColumn,
    VectorColumn,
    rescale,
)
from apg_rs._tables.encode.report import EncodingReport
from apg_rs._tables.encode.scaling import FEW_VALUES, centre_and_scale, codes_among, tails
from apg_rs._tables.encode.terms import is_phrase
from apg_rs._tables.notation import Notation, Reading, without
from apg_rs._tables.numbers import NumberFormat, amount_in, usual_unit

#: Past this many categories, a column is target-encoded, and words among numbers are merged.
MAX_ONE_HOT = 40
#: Past this many, values that seldom repeat are no categories.
_MANY_VALUES = 100
#: A column with this share of different values, and more than a few, names rows.
_IDENTIFYING_SHARE = 0.9
#: Free text has several words in at least this share of its different values.
_PHRASE_SHARE = 0.3
#: Numbers may be in a minority of the rows, if they have this many times the words' variety.
_NUMBERS_PER_WORD = 3
#: With this share of cells like AB 1234, those that are only digits are codes too.
_CODE_SHARE = 0.05
#: Of a column's different values, at most this share are no dates.
_STRAY_DATE_SHARE = 0.2
_YEARS = (1700, 2200)
#: Marks of a missing value that are also words. Beside empty cells, they are categories.
_WORD_MARKS = ("NA", "na", "N/A", "n/a")
_CODE = re.compile(r"(?=.{,40}\d).{,40}?[^\W\d_]")
_IDENTIFYING_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|row)$|^unnamed)|[a-z]I[dD]$")
_DATE_NAME = re.compile(
    r"(?i:(^|(?<!\bto)(?<!_to)[\W_]|birth)(date(time)?|datum|fecha|dob)($|[\W_]))|[a-z]Date$"
)
_MONTH_NAME = re.compile(r"(?i:(^|[\W_])((year[\W_]?)?month|period|yyyymm)$)")
#: What pandas and Dask call an index without a name.
_FRAME_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__|Unnamed: 0|")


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
    #: False once the user has said which columns have free text.
    finds_text: bool = True
    #: Whether there are also notices of what is too ordinary for a warning.
    is_verbose: bool = False
    report: EncodingReport = field(default_factory=EncodingReport)
    #: For each column that is left out, the notice that says why.
    left_out: dict[str, str] = field(default_factory=dict)

    def column(self, name: str, cells: Cells) -> Column | None:
        """None for a column that is left out."""
        try:
            if _FRAME_INDEX.fullmatch(name):
                raise _UnusableColumn("is a data frame's index")
            column = self._infer(name, cells)
        except _UnusableColumn as reason:
            self.left_out[name] = f"Left out column {quoted([name])}, which {reason}."
            self.notices.append(self.left_out[name])
            return None
        if self.warns_of_identifiers and _IDENTIFYING_NAME.search(name):
            self.notices.append(
                f"Column {name!r} is used, but may be an identifier. If so it flatters the "
                f"held-out score, unless you use `split_by`."
            )
        return column

    def _infer(self, name: str, cells: Cells) -> Column:
        if cells.dtype == object or name in self.nominal:
            if (rows := self.notation.vectors(cells)) is not None and rows.shape[1]:
                return self._vectors(name, rows)
            counts = self._categories(cells)
            present = {text: count for text, count in counts.items() if text}
            if present and (name in self.nominal or not self.are_numbers(present)):
                return self._infer_words(name, cells, counts)
        if self.scales and _numeric_spellings(name) and (column := self.dates(name, cells)):
            self.notices.append(
                f"Column {name!r} has numbers that count as dates. If they are none, set `numeric`."
            )
            return self._with_cycles(column, cells)
        reading = self.notation.read(cells)
        known = reading.values[~np.isnan(reading.values)]
        if not (len(known) or reading.words):
            raise _UnusableColumn("is empty")
        if len(known) == len(cells) and known.min() == known.max():
            raise _UnusableColumn("has only one value")
        if len(known) > FEW_VALUES and _are_serial_numbers(name, known):
            raise _UnusableColumn("looks like an identifier. To use it, set `numeric`")
        return self._numbers(name, reading)

    def again(self, column: Column, cells: Cells) -> Column:
        """The same kind of column, with its scales and categories learned from other rows."""
        match column:
            case NumberColumn():
                values = self.notation.read(cells, column.format).values
                return self._scaled(column, values, column.marks_missing and bool(column.words))
            case CategoryColumn():
                return self.categories(column.name, cells)
            case DateColumn():
                return self._with_cycles(column, cells)
            case VectorColumn():
                return self._vectors(column.name, column.read(cells, self.notation, self.report))
        return column

    def are_numbers(self, counts: dict[str, int]) -> bool:
        """Whether the cells are meant as numbers. A few words like 1st and 2nd are not."""
        amounts = list(map(amount_in, counts))
        format = NumberFormat(unit=usual_unit(amounts, counts.values()))
        numbers, codes, total = [], [], sum(counts.values())
        for amount, (text, count) in zip(amounts, counts.items(), strict=True):
            is_word = not amount or (amount.has_letters and len(counts) <= FEW_VALUES)
            if amount and not is_word and format.takes(amount.unit):
                numbers.append(count)
            elif _CODE.match(text):
                codes.append(count)
        is_varied = len(numbers) > max(FEW_VALUES, _NUMBERS_PER_WORD * (len(counts) - len(numbers)))
        are_codes = len(codes) > 1 and sum(codes) >= _CODE_SHARE * total
        return (2 * sum(numbers) > total or is_varied) and not are_codes

    def numbers(self, name: str, cells: Cells) -> NumberColumn:
        return self._numbers(name, self.notation.read(cells))

    def _numbers(self, name: str, reading: Reading) -> NumberColumn:
        sizes = np.bincount(reading.word_of[reading.word_of >= 0])
        by_size = sorted(zip(np.negative(sizes), reading.words, strict=True))
        words = sorted(word for _, word in by_size[:MAX_ONE_HOT])
        if words:
            rest = " The rarer ones count as missing." * (len(words) < len(by_size))
            self.notices.append(
                f"Column {name!r} has {quoted([word for _, word in by_size], 3)} among its "
                f"numbers. Each such word counts as a category.{rest}"
            )
        self.note_guess(name, reading)
        known = reading.values[~np.isnan(reading.values)]
        if codes := codes_among(known) if self.scales else []:
            listed = " or ".join(f"{code:g}" for code in codes)
            self.notices.append(f"In column {name!r}, {listed} counts as missing.")
        column = NumberColumn(name, format=reading.format, words=words, codes=codes)
        word_rows = sum(-size for size, _ in by_size[:MAX_ONE_HOT])
        has_gaps = len(known) + word_rows < len(reading.values)
        return self._scaled(column, reading.values, has_gaps)

    def _scaled(
        self, column: NumberColumn, numbers: Floats, has_gaps: bool = False
    ) -> NumberColumn:
        """The column with its fill and scale learned from `numbers`.

        In a column with words, a NaN may be a word, so `has_gaps` says whether a cell is missing.
        """
        known = numbers[~np.isnan(without(numbers, column.codes))]
        fill = float(np.median(known)) if len(known) else 0.0
        has_gaps = (
            has_gaps or bool(column.codes) or (not column.words and len(known) < len(numbers))
        )
        # Unscaled columns stay one feature each, as LIBSVM's format needs.
        marks = has_gaps and (self.scales or not (known != fill).any())
        column = replace(column, fill=fill, marks_missing=marks, centre=0.0, scale=1.0)
        if self.scales:
            column.low, column.high, column.unit = tails(known, fill, centre_and_scale(known)[1])
            with np.errstate(over="ignore"):
                column.centre, column.scale = centre_and_scale(rescale(known, *column.scaling))
        return column

    def _vectors(self, name: str, rows: Floats) -> VectorColumn:
        if np.isinf(rows).any():
            raise _UnusableColumn("has lists with infinite numbers")
        return VectorColumn(name, [self._scaled(NumberColumn(name), column) for column in rows.T])

    def text(self, name: str, cells: Cells) -> TextColumn:
        return TextColumn(name)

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
        written, counts = tally(cells), Counter[str]()
        words = set(_WORD_MARKS).difference(self.notation.missing) if "" in written else ()
        for text, count in written.items():
            counts["" if self.notation.is_missing(text) and text not in words else text] += count
        return counts

    def _infer_words(self, name: str, cells: Cells, counts: Counter[str]) -> Column:
        if len(counts) == 1:
            raise _UnusableColumn("has only one value")
        if column := self.dates(name, cells):
            return self._with_cycles(column, cells)
        texts, filled = [text for text in counts if text], counts.total() - counts[""]
        is_unique = len(texts) > max(FEW_VALUES, _IDENTIFYING_SHARE * filled)
        seldom_repeats = is_unique or len(texts) > max(_MANY_VALUES, filled / 2)
        may_be_text = self.finds_text and (seldom_repeats or len(texts) > _MANY_VALUES)
        if may_be_text and sum(map(is_phrase, texts)) >= _PHRASE_SHARE * len(texts):
            return TextColumn(name)
        if seldom_repeats:
            raise _UnusableColumn(
                f"has {len(texts):,} different values, like an identifier. "
                "To use it, set `categorical` or `text`"
            )
        return CategoryColumn(name, sorted(counts))

    def dates(self, name: str, cells: Cells) -> DateColumn | None:
        """How the column writes its dates, if it has dates and leaves no doubt about them."""
        texts = [text for text in distinct(cells)[0] if not self.notation.is_missing(text)]
        written = list(map(dates.split, texts))
        days = sorted({day for day, *_ in written})
        numeric = _numeric_spellings(name)
        if not (spellings := dates.best_spellings(days, dates.SPELLINGS + numeric)):
            return None
        last_year = dates.last_year(days, spellings[0])
        starts = [dates.day_start(day, spellings[0], last_year) for day in days]
        strays = {day for day, start in zip(days, starts, strict=True) if start is None}
        words = sorted(
            text for text, cell in zip(texts, written, strict=True) if cell.day in strays
        )
        if len(words) > _STRAY_DATE_SHARE * len(texts) or (words and spellings[0] in numeric):
            return None
        in_another = set(dates.best_spellings(sorted(strays), dates.SPELLINGS)) - {*spellings}
        if len(spellings) > 1 or in_another:
            self.notices.append(
                f"Column {name!r} has dates such as {quoted(words[:1] + texts[:1])}, in several "
                "spellings, or in which the day or the month may come first. To use them as "
                "dates, write them like 2024-01-31."
            )
            return None
        if words:
            self.notices.append(
                f"Column {name!r} has {quoted(words, 3)} among its dates, which count as missing."
            )
        offsets = _offsets_by_month(
            [cell for cell in written if cell.day not in strays], spellings[0]
        )
        if placeholders := dates.placeholders([start for start in starts if start is not None]):
            shown = [day for day, start in zip(days, starts, strict=True) if start in placeholders]
            self.notices.append(
                f"Column {name!r} has {quoted(shown, 3)} far from its other dates, which "
                "counts as missing."
            )
        return DateColumn(
            name,
            spellings[0],
            last_year=last_year,
            words=words[:MAX_ONE_HOT],
            offsets=offsets,
            placeholders=placeholders,
        )

    def _with_cycles(self, column: DateColumn, cells: Cells) -> DateColumn:
        """A cycle counts if the dates span half of it, and do not all have one phase."""
        moments = column.read(cells, self.notation, EncodingReport())[:, 0]
        known = np.unique(moments[~np.isnan(moments)])
        cycles = [
            key
            for key, period in dates.PERIODS.items()
            if len(known) > 1 and np.ptp(known) > period / 2 and np.ptp(known % period)
        ]
        if len(known) > FEW_VALUES:
            # Months begin on any day of the week, which says nothing.
            step = np.diff(known).min()
            cycles = [key for key in cycles if step < 3 * dates.PERIODS[key] or key != "week"]
        trend = replace(self, scales=True)._scaled(NumberColumn(column.name), moments)
        return replace(column, trend=trend, cycles=cycles)

    def warn(self) -> None:
        """In Python, the notices are one warning."""
        if self.notices:
            warnings.warn(" ".join(self.notices), stacklevel=4)

    def note_guess(self, name: str, reading: Reading) -> None:
        if reading.guessed and (amount := amount_in(reading.guessed)):
            comma = bool(reading.format.decimal_comma)
            advice = "save the file with decimal points"
            advice += "" if comma else ", or set `decimal_comma`"
            self.notices.append(
                f"Column {name!r} does not show its decimal mark, and {reading.guessed} counts as "
                f"{amount.value(comma):g}. If that is wrong, {advice}."
            )

    def note_variants(self, name: str, words: list[str]) -> None:
        keys = Counter(map(normalise_word, words))
        if alike := [word for word in words if keys[normalise_word(word)] > 1]:
            self.notices.append(
                f"Column {name!r} has {counted(len(alike), 'value')} that count as different "
                f"although they look alike: {quoted(alike, 6)}."
            )


def _offsets_by_month(written: list[dates.Written], spelling: str) -> list[list[float]]:
    """For each month the offsets from UTC, the usual one first. Empty for several zones."""
    counts = Counter((day, offset) for day, _, offset in written if offset is not None)
    offsets = [offset for _, offset in counts]
    if not offsets or max(offsets) - min(offsets) > SEASON_SHIFT:
        return []
    months = [Counter[float]() for _ in range(12)]
    for (day, offset), count in sorted(counts.items()):
        months[dates.month_of(dates.day_start(day, spelling) or 0.0)][offset] += count
    return [[offset for offset, _ in month.most_common()] for month in months]


def _numeric_spellings(name: str) -> list[str]:
    """How numbers under this name may be dates."""
    if _DATE_NAME.search(name):
        return dates.NUMERIC_SPELLINGS
    return [dates.MONTH_NUMBER] if _MONTH_NAME.search(name) else []


def _are_serial_numbers(name: str, numbers: Floats) -> bool:
    """Different whole numbers that have an identifier's name, or are consecutive but no years."""
    if (numbers % 1).any():
        return False
    different, low, high = len(np.unique(numbers)), numbers.min(), numbers.max()
    if _IDENTIFYING_NAME.search(name):
        return different > _IDENTIFYING_SHARE * len(numbers)
    are_years = _YEARS[0] <= low and high <= _YEARS[1]
    return bool(different == len(numbers) == high - low + 1 and not are_years)
