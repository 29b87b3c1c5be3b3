"""Deciding what each column is: numbers, categories or nothing of use, and classes or values."""

import re
from collections import Counter
from dataclasses import dataclass

import numpy as np

from apg_rs._base.inputs import MAX_CLASSES
from apg_rs._base.types import Floats
from apg_rs._cli.options import TaskName
from apg_rs._io.tables import CategoryColumn, ClassTarget, NumberColumn, ValueTarget
from apg_rs._io.tables.cells import MISSING, Cells, Notation, counted, distinct, loosely, quoted

#: A target of whole numbers with more different values than this is taken for a quantity.
_MOST_NUMERIC_CLASSES = 20
#: Each category becomes a dense column, so only the most frequent are kept.
_MOST_CATEGORIES = 100
#: A column with this share of different values, and more than a few, names rows.
_IDENTIFYING_SHARE, _FEW = 0.9, 10
_IDENTIFYING_NAME = re.compile(r"(?i:(^|[\W_])(id|index|key|row)$|^unnamed|^column 1$)|[a-z]I[dD]$")
#: What pandas and Dask call an index without a name, when they write Parquet.
_FRAME_INDEX = re.compile(r"__index_level_\d+__|__null_dask_index__")
#: A number with a currency, a unit, brackets or separators.
_DRESSED_NUMBER = re.compile(
    r"[-+−(<>~$€£¥\s]*\d+([.,'\s]\d{3})*([.,]\d+)?(e[-+]?\d+)?\s?([^\W\d_]{1,4}|[-)%$€£¥°].?)?",
    re.IGNORECASE,
)
#: A whole number that float64 may not tell from the next.
_PAST_FLOAT = re.compile(r"^[-+]?\d{16}")


class _Useless(Exception):
    """Why a column is left out."""


@dataclass
class Survey:
    """The decisions for one file. `notices` collects what the user should know of them."""

    notation: Notation
    scales: bool
    notices: list[str]

    def target(self, name: str, cells: Cells, task: TaskName | None) -> ClassTarget | ValueTarget:
        counts = _counts(cells)
        written = {text: count for text, count in counts.items() if text}
        present = {text: n for text, n in written.items() if not self.notation.is_missing(text)}
        if not present:
            raise ValueError(f"No row has a value in the target, {name!r}.")
        numbers = {text: self.notation.number(text) for text in present}
        is_code = any(re.match(r"0\d", text) for text in present)
        is_numeric = None not in numbers.values()
        if task is None:
            values = set(numbers.values())
            are_few_and_whole = len(values) <= _MOST_NUMERIC_CLASSES and all(
                value is not None and value.is_integer() for value in values
            )
            if is_numeric:
                has_classes = is_code or are_few_and_whole or len(values) == 2
            else:
                has_classes = not self._are_numbers(present)
            task = TaskName.classification if has_classes else TaskName.regression
        if task == TaskName.regression:
            return ValueTarget(name, *self._standard(self.notation.numbers(cells, name)))

        if is_numeric:
            # 1, +1 and 1.0 are one class, written as most rows write it. 7 and 007 are two.
            spellings = {
                (numbers[text], text if is_code or _PAST_FLOAT.search(text) else ""): text
                for text in sorted(present, key=present.__getitem__)
            }
            labels = [spellings[key] for key in sorted(spellings)]
        else:
            labels = sorted(written.keys() - set(self.notation.missing))
            self._note_variants(name, labels)
            for mark in sorted(set(labels).intersection(MISSING)):
                self.notices.append(
                    f"{mark!r} in the target counts as a class. "
                    f"If it marks a missing value, set --missing {mark!r}."
                )
        if len(labels) < 2:
            raise ValueError(f"The target, {name!r}, has only one class: {quoted(labels)}.")
        if len(labels) > MAX_CLASSES:
            raise ValueError(
                f"The target, {name!r}, has {len(labels):,} different labels, past the limit of "
                f"{MAX_CLASSES:,} classes."
            )
        return ClassTarget(name, labels, is_numeric)

    def column(self, name: str, cells: Cells) -> NumberColumn | CategoryColumn | None:
        """None for a column that is left out."""
        try:
            return self._judge(name, cells)
        except _Useless as reason:
            self.notices.append(f"Left out column {name!r}, which {reason}.")
            return None

    def _judge(self, name: str, cells: Cells) -> NumberColumn | CategoryColumn:
        if _FRAME_INDEX.fullmatch(name):
            raise _Useless("is a data frame's index")
        if cells.dtype == object:
            counts = self._categories(cells)
            present = {text: count for text, count in counts.items() if text}
            if present and not self._are_numbers(present):
                return self._judge_text(name, counts)
        numbers = self.notation.numbers(cells, name)
        known = numbers[~np.isnan(numbers)]
        if not len(known) or known.min() == known.max():
            raise _Useless("has only one value" if len(known) else "is empty")
        if len(known) > _FEW and _are_serial_numbers(name, known):
            raise _Useless("looks like an identifier. To use it, set --numeric")
        return self.numbers(name, numbers)

    def numbers(self, name: str, cells: Cells) -> NumberColumn:
        numbers = self.notation.numbers(cells, name)
        known = numbers[~np.isnan(numbers)]
        return NumberColumn(
            name, float(np.median(known)) if len(known) else 0.0, *self._standard(known)
        )

    def categories(self, name: str, cells: Cells) -> CategoryColumn:
        return self._most_frequent(name, self._categories(cells))

    def _categories(self, cells: Cells) -> Counter[str]:
        counts: Counter[str] = Counter()
        for text, count in _counts(cells).items():
            counts["" if self.notation.is_missing(text) else text] += count
        return counts

    def _are_numbers(self, counts: dict[str, int]) -> bool:
        """Whether most cells are meant as numbers. A few words like 1st and 2nd are not."""
        notations = (self.notation, Notation(decimal_comma=not self.notation.decimal_comma))

        def is_meant(text: str) -> bool:
            is_dressed = len(counts) > _FEW and bool(_DRESSED_NUMBER.fullmatch(text))
            return is_dressed or any(each.number(text) is not None for each in notations)

        return 2 * sum(n for text, n in counts.items() if is_meant(text)) > sum(counts.values())

    def _judge_text(self, name: str, counts: Counter[str]) -> CategoryColumn:
        sizes = [count for text, count in counts.most_common() if text]
        if len(counts) == 1:
            raise _Useless("has only one value")
        is_unique = len(sizes) > max(_FEW, _IDENTIFYING_SHARE * sum(sizes))
        if is_unique or 2 * sum(sizes[:_MOST_CATEGORIES]) < sum(sizes):
            raise _Useless(
                f"has {len(sizes):,} different values, like an identifier, a date or free text. "
                "To use it, set --categorical"
            )
        if numeric := [text for text in counts if _DRESSED_NUMBER.fullmatch(text)]:
            self.notices.append(
                f"Column {name!r} counts as categories, although it has {quoted(numeric, 3)}."
            )
        return self._most_frequent(name, counts)

    def _most_frequent(self, name: str, counts: Counter[str]) -> CategoryColumn:
        if len(counts) > _MOST_CATEGORIES:
            self.notices.append(
                f"Column {name!r} has {len(counts):,} categories. "
                f"Only the {_MOST_CATEGORIES} most frequent are told apart."
            )
        categories = sorted(text for text, _ in counts.most_common(_MOST_CATEGORIES))
        self._note_variants(name, categories)
        return CategoryColumn(name, categories)

    def _note_variants(self, name: str, words: list[str]) -> None:
        keys = Counter(map(loosely, words))
        if alike := [word for word in words if keys[loosely(word)] > 1]:
            self.notices.append(
                f"Column {name!r} has {counted(len(alike), 'value')} that count as different "
                f"although they look alike: {quoted(alike, 6)}."
            )

    def _standard(self, numbers: Floats) -> tuple[float, float]:
        """The centre and the scale. Huge numbers are shrunk first, or their squares overflow."""
        known = numbers[~np.isnan(numbers)]
        size = float(np.abs(known).max(initial=0))
        if not self.scales or size == 0:
            return 0.0, 1.0
        return float((known / size).mean()) * size, float((known / size).std()) * size or 1.0


def _counts(cells: Cells) -> dict[str, int]:
    texts, codes = distinct(cells)
    return dict(zip(texts, np.bincount(codes).tolist(), strict=True))


def _are_serial_numbers(name: str, numbers: Floats) -> bool:
    """Whole and different numbers, which have an identifier's name or leave no gap."""
    if (numbers % 1).any():
        return False
    different = len(np.unique(numbers))
    if _IDENTIFYING_NAME.search(name):
        return different > _IDENTIFYING_SHARE * len(numbers)
    return bool(different == len(numbers) == numbers.max() - numbers.min() + 1)
