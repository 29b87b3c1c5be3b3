"""The benchmark's data sets, with their splits, scalings and parameters."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.preprocessing import MinMaxScaler, StandardScaler

#: A folder of `.npz` files with `X` and `y`, and with `train` and `test` where there is a split.
DATA = Path(os.environ.get("APG_RS_DATA", Path(__file__).resolve().parents[2] / "shared" / "data"))


class Split(NamedTuple):
    X: Any
    y: np.ndarray
    X_test: Any
    y_test: np.ndarray


@dataclass(frozen=True)
class Workload:
    file: str
    C: float
    gamma: float
    scaling: str = "none"
    #: Turns the stored labels into two classes.
    positive: Callable[[np.ndarray], np.ndarray] | None = None
    regression: bool = False

    @property
    def parameters(self) -> dict[str, float]:
        return {"C": self.C, "gamma": self.gamma}

    def load(self) -> Split:
        if self.file == "noisy":
            return Split(*noisy_rows(1_000_000), *noisy_rows(50_000, seed=1))
        stored = sparse_text() if self.file == "sparse-text" else np.load(DATA / f"{self.file}.npz")
        X, y = stored["X"].astype(np.float64), stored["y"]
        y = self.positive(y).astype(int) if self.positive else y
        if "train" in stored:
            train, test = stored["train"], stored["test"]
        else:
            train, test = np.split(np.random.default_rng(0).permutation(len(y)), [len(y) * 4 // 5])
        X, X_test = X[train], X[test]
        if self.scaling == "bytes":
            X, X_test = X / 255, X_test / 255
        elif self.scaling == "embedded":
            X, X_test = embedded(X), embedded(X_test)
        elif self.scaling != "none":
            scaler = {"standard": StandardScaler, "unit": MinMaxScaler}[self.scaling]().fit(X)
            X, X_test = scaler.transform(X), scaler.transform(X_test)
        return Split(X, y[train], X_test, y[test])


def embedded(pixels: np.ndarray, width: int = 384) -> np.ndarray:
    """Dense rows on no grid, as a neural network's embeddings are: one random layer's outputs."""
    weights = np.random.default_rng(0).normal(0, 0.1, (pixels.shape[1], width))
    return np.tanh(pixels / 255 @ weights)


def sparse_text(rows: int = 20_000, length: int = 100, words: int = 50_000) -> dict[str, Any]:
    """Documents of Zipf-distributed words from two classes, with a tenth of the labels flipped."""
    rng = np.random.default_rng(0)
    y = rng.integers(2, size=rows)
    tokens = np.empty((rows, length), np.int32)
    for label in (0, 1):
        frequencies = rng.lognormal(sigma=0.3, size=words) / np.arange(1, words + 1)
        size = (np.count_nonzero(y == label), length)
        tokens[y == label] = rng.choice(words, size, p=frequencies / frequencies.sum())
    documents = np.repeat(np.arange(rows), length)
    counts = sp.csr_matrix((np.ones(tokens.size), (documents, tokens.ravel())), (rows, words))
    return {"X": TfidfTransformer().fit_transform(counts), "y": y ^ (rng.random(rows) < 0.1)}


def covtype_10d() -> np.ndarray:
    """covtype's first ten columns, standardised and shuffled."""
    X = StandardScaler().fit_transform(np.load(DATA / "covtype.npz")["X"][:, :10].astype(float))
    return X[np.random.default_rng(0).permutation(len(X))]


def noisy_rows(rows: int, columns: int = 20, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Normal float32 rows with a curved boundary and about 15% of unavoidable error."""
    rng = np.random.default_rng(seed)
    X = rng.standard_normal((rows, columns), dtype=np.float32)
    signal = X[:, 0] * X[:, 1] + np.sin(2 * X[:, 2]) + X[:, 3]
    return X, (signal + 0.7 * rng.standard_normal(rows, dtype=np.float32) > 0).astype(np.int8)


TWO_CLASS = {
    "ijcnn1": Workload("ijcnn1", 32, 2),
    "cod_rna": Workload("cod_rna", 32, 0.125, "standard"),
    "skin": Workload("skin", 32, 2, "standard"),
    "letter-binary": Workload("letter", 8, 0.25, "standard", lambda y: y <= "M"),
    "a9a": Workload("a9a", 1, 0.05),
    "w8a": Workload("w8a", 32, 0.02),
    "cover_2v4": Workload("cover_2v4", 10, 0.1, "standard"),
}
WORKLOADS = TWO_CLASS | {
    "electricity": Workload("electricity", 32, 2, "standard"),
    "letter": Workload("letter", 8, 0.25, "standard"),
    "shuttle": Workload("shuttle", 100, 0.5, "standard"),
    "mammography": Workload("mammography", 10, 0.2),
    "kin40k": Workload("kin40k", 10, 0.25, regression=True),
    "protein": Workload("protein", 1, 0.5, "standard", regression=True),
    "sparse-text": Workload("sparse-text", 1, 1),
    "mnist": Workload("mnist", 10, 0.02, "bytes"),
    "mnist-embedded": Workload("mnist", 3, 0.01, "embedded", lambda y: y % 2 == 1),
    "covtype": Workload("covtype", 32, 32, "unit", lambda y: y == 2),
    "covtype-smooth": Workload("covtype", 1, 1 / 54, "standard", lambda y: y == 2),
}
#: Those on which the local and the granular SVM are set beside the exact one.
SVM_CHOICE = ("ijcnn1", "cod_rna", "a9a", "electricity", "protein", "covtype", "covtype-smooth")


def workload(name: str) -> Workload:
    """One of `WORKLOADS`, or a million noisy rows, which are too many for the exact solver."""
    return Workload("noisy", 1, 0.05) if name == "noisy" else WORKLOADS[name]


def chessboard(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Uniform rows on a board of 100 × 100 unit squares."""
    X = np.random.default_rng(seed).uniform(0, 100, (rows, 2))
    return X, (X.astype(np.uint8).sum(axis=1, dtype=np.uint8) % 2).astype(np.int8)


def gyroid(rows: int, seed: int = 0) -> tuple[np.ndarray, np.ndarray]:
    """Rows on both sides of Schoen's gyroid, with 10 periods along each of 3 columns."""
    X = np.random.default_rng(seed).random((rows, 3), dtype=np.float32) * np.float32(20 * np.pi)
    level = sum(np.sin(X[:, axis]) * np.cos(X[:, axis - 2]) for axis in range(3))
    return X, (level > 0).astype(np.int8)


#: Generated sets with an intricate boundary, and the parameters that suit them.
INTRICATE = {chessboard: {"C": 30, "gamma": 4}, gyroid: {"C": 30, "gamma": 0.5}}
