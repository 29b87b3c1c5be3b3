"""Free text as hashed terms: its words, its pairs of words, and pieces of its words.

Weinberger and others, "Feature hashing for large scale multitask learning", ICML 2009. A word is
also the sum of its character n-grams, as in Bojanowski and others, "Enriching word vectors with
subword information", TACL 5, 2017. Those serve for typing slips, and for scripts without spaces.
"""

import re
import zlib
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np
import scipy.sparse as sp

from apg_rs._base.record import Record, Unsigned, Vector, require
from apg_rs._base.types import Indices, Singles

#: A document counts up to here.
MAX_CHARACTERS = 20_000
#: Only the most frequent are kept.
MAX_TERMS = 1 << 17
#: A rarer term could teach nothing, and might give a document away.
MIN_DOCUMENTS = 2
GRAM_LENGTHS = (2, 3, 4)
#: How much the pairs and the n-grams count, beside the words.
PAIR_WEIGHT = 1.0
GRAM_WEIGHT = 1.0

#: Chinese, Japanese and Korean characters, each of which is a word, and Thai ones.
_UNSPACED = "\u0e01-\u0e5b\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
#: The vowel signs of India's scripts are no letters to `\w`.
_TOKEN = re.compile(
    rf"[{_UNSPACED}]|(?:[^\W{_UNSPACED}]+|[\u0900-\u0dff])++|[!?$%\u2600-\u27bf\U0001f300-\U0001faff]"
)
_PHRASE = re.compile(rf"[^\W\d_]{{2}}\S*+\s+\S*?[^\W\d_]|[\u0900-\u0dff]\s|[{_UNSPACED}]{{3}}")
_MAX_TOKEN_CHARACTERS = 30
#: An odd number with well-mixed bits, from the golden ratio.
_MIXER = np.uint32(0x9E3779B1)


def is_phrase(text: str) -> bool:
    """Whether it has several words, as no identifier has."""
    return bool(_PHRASE.search(text[:200]))


class Tokens(NamedTuple):
    """How often each different word and pair is in each document, and each n-gram in each word."""

    words: sp.csr_array
    word_hashes: Unsigned
    pairs: sp.csr_array
    pair_hashes: Unsigned
    grams: sp.csr_array
    gram_hashes: Unsigned


def tokenise(texts: Sequence[str]) -> Tokens:
    numbers: dict[str, int] = {}
    found = [
        np.array(
            [
                numbers.setdefault(word, len(numbers))
                for word in _TOKEN.findall(text[:MAX_CHARACTERS].casefold())
            ],
            np.int32,
        )
        for text in texts
    ]
    document_of = np.repeat(np.arange(len(texts), dtype=np.int32), list(map(len, found)))
    hashes = np.array([zlib.crc32(word.encode()) for word in numbers], np.uint32)
    # In the order of the hashes, a document's sums do not depend on the other documents.
    word_hashes, firsts, indices = np.unique(hashes, return_index=True, return_inverse=True)
    word_of = indices[np.concatenate([np.empty(0, np.int32), *found])]
    is_pair = document_of[1:] == document_of[:-1]
    pairs = _mixed(word_hashes[word_of[:-1]], word_hashes[word_of[1:]])[is_pair]
    words = list(numbers)
    return Tokens(
        _counts(document_of, word_of, (len(texts), len(word_hashes))),
        word_hashes,
        *_hashed_counts(document_of[1:][is_pair], pairs, len(texts)),
        *_grams([words[i][:_MAX_TOKEN_CHARACTERS] for i in firsts]),
    )


def _grams(words: list[str]) -> tuple[sp.csr_array, Unsigned]:
    """With a space at each end of a word."""
    letters = np.frombuffer("".join(f" {word} " for word in words).encode("utf-32-le"), np.uint32)
    word_of = np.repeat(np.arange(len(words), dtype=np.int32), [len(word) + 2 for word in words])
    hashes: Unsigned = letters
    owners, grams = [], []
    for length in range(2, max(GRAM_LENGTHS) + 1):
        hashes = _mixed(hashes[:-1], letters[length - 1 :])
        if length in GRAM_LENGTHS:
            is_whole = word_of[: len(hashes)] == word_of[length - 1 :]
            owners.append(word_of[length - 1 :][is_whole])
            grams.append(hashes[is_whole])
    return _hashed_counts(np.concatenate(owners), np.concatenate(grams), len(words))


def _mixed(first: Unsigned, second: Unsigned) -> Unsigned:
    product = first * _MIXER
    return np.asarray(((product ^ (product >> 15)) + second) * _MIXER)


def _hashed_counts(rows: Indices, hashes: Unsigned, count: int) -> tuple[sp.csr_array, Unsigned]:
    different, columns = np.unique(hashes, return_inverse=True)
    return _counts(rows, columns, (count, len(different))), different


def _counts(rows: Indices, columns: Indices, shape: tuple[int, int]) -> sp.csr_array:
    indices = rows.astype(np.int32, copy=False), columns.astype(np.int32, copy=False)
    return sp.coo_array((np.ones(len(rows), np.float32), indices), shape).tocsr()


class Bags(NamedTuple):
    """The documents' weighted terms, as a product that would be ten times as large."""

    #: Documents by their words and pairs, and those by the terms.
    documents: sp.csr_array
    terms: sp.csr_array

    def take(self, rows: Indices) -> Self:
        return self._replace(documents=self.documents[rows])

    def times(self, weights: Singles) -> Singles:
        return np.asarray(self.documents @ (self.terms @ weights))

    def transposed_times(self, values: Singles) -> Singles:
        return np.asarray(self.terms.T @ (self.documents.T @ values))


@dataclass(eq=False)
class Terms(Record):
    """The known terms, ascending, with their inverse document frequencies."""

    hashes: Unsigned
    rarities: Vector

    def check(self) -> None:
        is_sorted = (self.hashes[1:] > self.hashes[:-1]).all()
        require(is_sorted and len(self.rarities) == len(self.hashes), "a text's terms are damaged")

    @classmethod
    def none(cls) -> Self:
        return cls(np.empty(0, np.uint32), np.empty(0, np.float32))

    @classmethod
    def of(cls, tokens: Tokens) -> Self:
        count = tokens.words.shape[0]
        words, pairs = (
            np.bincount(counts.indices, minlength=counts.shape[1])
            for counts in (tokens.words, tokens.pairs)
        )
        # A document with an n-gram in two of its words counts twice.
        grams = np.minimum(tokens.grams.sign().T @ words, count)
        hashes = np.concatenate([tokens.word_hashes, tokens.pair_hashes, tokens.gram_hashes])
        hashes, indices = np.unique(hashes, return_inverse=True)
        documents = np.bincount(indices, np.concatenate([words, pairs, grams]), len(hashes))
        kept = np.argsort(-documents, kind="stable")[:MAX_TERMS]
        kept = np.sort(kept[documents[kept] >= MIN_DOCUMENTS])
        rarities = 1 + np.log((1 + count) / (1 + np.minimum(documents[kept], count)))
        return cls(hashes[kept], rarities.astype(np.float32))

    def bags(self, tokens: Tokens) -> Bags:
        """TF-IDF with logarithmic counts. A document's words have length 1, as its pairs do."""
        words, pairs, grams = (
            self._selector(hashes)
            for hashes in (tokens.word_hashes, tokens.pair_hashes, tokens.gram_hashes)
        )
        # An unknown word is as rare as any, and still has its n-grams.
        rarities = words @ self.rarities
        rarities[rarities == 0] = self.rarities.max(initial=1)
        documents = [
            _weighted(tokens.words, rarities),
            PAIR_WEIGHT * _weighted(tokens.pairs, pairs @ self.rarities),
        ]
        pieces = GRAM_WEIGHT * _weighted(tokens.grams, grams @ self.rarities) @ grams
        stacked = sp.hstack(documents, "csr"), sp.vstack([words + pieces, pairs], "csr")
        return Bags(*(sp.csr_array(matrix, dtype=np.float32) for matrix in stacked))

    def _selector(self, hashes: Unsigned) -> sp.csr_array:
        """A row for each hash, with a 1 at its term if it is known."""
        indices = np.searchsorted(self.hashes, hashes)
        known = np.flatnonzero(indices < len(self.hashes))
        known = known[self.hashes[indices[known]] == hashes[known]]
        return _counts(known, indices[known], (len(hashes), len(self.hashes)))


def _weighted(counts: sp.csr_array, rarities: Singles) -> sp.csr_array:
    """With rows of length 1."""
    values = (1 + np.log(counts.data)) * rarities[counts.indices]
    row_of = np.repeat(np.arange(counts.shape[0]), np.diff(counts.indptr))
    values /= np.sqrt(np.bincount(row_of, np.square(values)) + 1e-30)[row_of]
    weighted = sp.csr_array((values, counts.indices, counts.indptr), counts.shape, copy=True)
    weighted.eliminate_zeros()
    return weighted
