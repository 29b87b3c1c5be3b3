"""What had to be made up while encoding."""

from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Self

import numpy as np

from apg_rs._base.types import Indices, Mask
from apg_rs._tables.cells import counted, quoted

_EXAMPLES = 3


@dataclass
class EncodingReport:
    """A tally in constant memory."""

    rows: int = 0
    filled: Counter[str] = field(default_factory=Counter)
    unseen: Counter[str] = field(default_factory=Counter)
    examples: defaultdict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    unknown_indices: int = 0

    def add(self, other: Self) -> None:
        """Count the rows of another file too."""
        self.rows += other.rows
        self.filled += other.filled
        self.unseen += other.unseen
        self.unknown_indices += other.unknown_indices
        for name, examples in other.examples.items():
            self.add_examples(name, examples)

    def add_unseen(self, name: str, texts: list[str], is_unseen: Mask, codes: Indices) -> None:
        """`codes` has each row's index among `texts`, or -1."""
        if is_unseen.any():
            self.unseen[name] += int(np.append(is_unseen, False)[codes].sum())
            self.add_examples(name, [texts[i] for i in np.flatnonzero(is_unseen)[:_EXAMPLES]])

    def add_examples(self, name: str, unseen: list[str]) -> None:
        self.examples[name] = list(dict.fromkeys(self.examples[name] + unseen))[:_EXAMPLES]

    def notices(self) -> Iterator[str]:
        if self.filled:
            yield (
                f"Filled {counted(self.filled.total(), 'missing number')} from the training "
                f"rows, in {quoted(self.filled, 6)}."
            )

    def warnings(self) -> Iterator[str]:
        for name, count in self.unseen.items():
            yield (
                f"Column {name!r} has a category that the model does not know in "
                f"{counted(count, 'row')}, such as {quoted(self.examples[name])}. "
                "It counts as none of the known ones."
            )
        if self.unknown_indices:
            yield (
                f"Left out {counted(self.unknown_indices, 'value')} with an index outside those "
                "of the training file."
            )
