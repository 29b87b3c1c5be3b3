"""Successive halving: every candidate gets a few rows, and only the best get more.

See Jamieson and Talwalkar, "Non-stochastic best arm identification and hyperparameter
optimization", AISTATS 2016. Here a rung has more folds than the last, as well as more rows.

Few rows favour a smoother model than all rows do, so the best candidate may be dropped early. The
search therefore ends by climbing: it scores the leader's neighbours in the grid on all rows, until
the leader has none that is better.
"""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any, NamedTuple

import numpy as np
from sklearn.base import clone, is_classifier
from sklearn.utils import _safe_indexing

from apg_rs._base.budget import TimeBudget
from apg_rs._base.pipelines import adjusted
from apg_rs._base.status import without_convergence_warnings
from apg_rs._base.types import Data, Floats, Indices, Labels, Rows
from apg_rs._numerics.splitter import Split
from apg_rs._tuning.options import Options


class Rung(NamedTuple):
    candidates: int
    folds: int
    #: Of each fold's training rows.
    share: float


def plan(candidates: int, folds: int, rows: int, classes: int) -> list[Rung]:
    """Rungs that end with all `folds` and all `rows` of each."""
    least = max(Options.MIN_ROWS, Options.MIN_ROWS_PER_CLASS * classes)
    counts = [candidates]
    while counts[-1] > Options.MIN_FINALISTS and rows >= least * Options.RUNG_FACTOR ** len(counts):
        counts.append(max(Options.MIN_FINALISTS, math.ceil(counts[-1] / Options.RUNG_FACTOR)))
    return [
        Rung(
            count,
            math.ceil(folds * number / len(counts)),
            Options.RUNG_FACTOR ** (number - len(counts)),
        )
        for number, count in enumerate(counts, 1)
    ]


@dataclass(frozen=True)
class Halving:
    estimator: Any
    #: The steps before it in a pipeline.
    front: Any
    candidates: list[dict[str, Any]]
    X: Data
    y: Labels
    weights: Floats | None
    scorer: Callable[..., float]
    rng: np.random.Generator

    def run(self, folds: list[Split], budget: TimeBudget) -> dict[str, Any]:
        """`cv_results_`: each candidate's scores in the last rung that it reached."""

        def report(steps: int, done: float) -> None:
            # How long the climb takes is not known, so each step gets half of the rest.
            budget.report(1 - 0.5 ** (steps + done))

        count = len(self.candidates)
        means, spreads = np.full((2, count), np.nan)
        reached, rows = np.zeros((2, count), np.intp)
        strata = self._strata
        rungs = plan(count, len(folds), min(len(train) for train, _ in folds), strata.max() + 1)
        ranking, number, last = np.arange(count), 0, len(rungs) - 1
        alive, steps = ranking, 0
        while len(alive) and (not steps or budget.remaining() > 0):
            rung = rungs[number]
            samples = [self._sample(fold, rung.share, strata) for fold in folds[: rung.folds]]
            seconds = budget.remaining() / (last - number + 1)
            scores = self._rung(alive, samples, TimeBudget(1, seconds, partial(report, steps)))
            if steps and np.ma.is_masked(scores):
                break
            is_tried = ~np.ma.getmaskarray(scores)[0]
            alive, scores = alive[is_tried], np.ma.getdata(scores)[:, is_tried]
            # A fold that lacks a class has no ROC AUC, whatever the candidate.
            if (is_scored := ~np.isnan(scores).all(axis=1)).any():
                scores = scores[is_scored]
            means[alive], spreads[alive] = scores.mean(axis=0), scores.std(axis=0)
            reached[alive], rows[alive] = number, len(samples[0][0])
            # A stable sort gives ties to the smoother candidate, and puts NaN last.
            ranking, steps = np.lexsort((-means, -reached)), steps + 1
            if number < last:
                number += 1
                alive = np.sort(ranking[: rungs[number].candidates])
            else:
                is_near = (
                    np.abs(self._grid_indices - self._grid_indices[ranking[0]]).max(axis=1) <= 1
                )
                alive = np.flatnonzero(is_near & (reached < last))
        return {
            "params": self.candidates,
            **{
                f"param_{name}": np.array([candidate[name] for candidate in self.candidates])
                for name in self.candidates[0]
            },
            "mean_test_score": means,
            "std_test_score": spreads,
            "rank_test_score": np.argsort(ranking) + 1,
            "iter": reached,
            "n_resources": rows,
        }

    def _rung(self, alive: Indices, folds: list[Split], budget: TimeBudget) -> Any:
        """The scores in as many whole folds as there is time for, or in part of the first.

        A candidate that was not reached there is masked.
        """
        scores = np.ma.array(np.zeros((len(folds), len(alive))), mask=True)
        for number, fold in enumerate(folds):
            if number and budget.remaining() < budget.elapsed() / number:
                return scores[:number]
            for done, (index, score) in enumerate(self._scores(alive, fold, budget), 1):
                scores[number, index] = score
                budget.report((number * len(alive) + done) / scores.size)
                if budget.remaining(Options.MAX_OVERRUN) < 0 and done < len(alive):
                    return scores[: max(number, 1)]
        return scores

    @cached_property
    def _grid_indices(self) -> Indices:
        """Each candidate's index in the grid, along C or alpha and then along any gamma."""
        axes = np.array([list(candidate.values()) for candidate in self.candidates]).T
        return np.column_stack([np.unique(axis, return_inverse=True)[1] for axis in axes])

    @cached_property
    def _strata(self) -> Indices:
        if not is_classifier(self.estimator):
            return np.zeros(len(self.y), np.intp)
        return np.unique(self.y, return_inverse=True)[1]

    def _sample(self, fold: Split, share: float, strata: Indices) -> Split:
        train, test = fold
        scored = max(share, Options.MIN_SCORED_ROWS / len(test))
        return Split(self._draw(train, share, strata), self._draw(test, scored, strata))

    def _draw(self, rows: Indices, share: float, strata: Indices) -> Indices:
        """That share of each class's rows. Rows without weight count for nothing."""
        if share >= 1:
            return rows
        rows = self.rng.permutation(rows if self.weights is None else rows[self.weights[rows] > 0])
        by_class = (rows[strata[rows] == stratum] for stratum in np.unique(strata[rows]))
        drawn = [
            members[: max(Options.RARE_CLASS_ROWS, round(share * len(members)))]
            for members in by_class
        ]
        return np.sort(np.concatenate(drawn))

    def _scores(
        self, alive: Indices, fold: Split, budget: TimeBudget
    ) -> Iterator[tuple[int, float]]:
        """Each candidate's index in `alive` and its score. Each fit starts from the last."""
        train, test = fold
        # Without weight a class changes nothing, but the parameters and the scorer can name it.
        X, y, weights = self._take(train, self._lacking(train))
        front = None if self.front is None else clone(self.front)
        X = X if front is None else front.fit_transform(X, y)
        scored, model = self._take(test, front=front), self._for_ranking()
        longest = model.get_params().get("max_time") or math.inf
        for done, index in enumerate(_snake(self._grid_indices[alive])):
            if budget.seconds < math.inf and "max_time" in model.get_params():
                seconds = max(budget.remaining() / (len(alive) - done), Options.MIN_FIT_SECONDS)
                model.max_time = min(longest, seconds)
            # A candidate that does not converge is judged by what it reached.
            with without_convergence_warnings():
                model.set_params(**self.candidates[alive[index]]).fit(X, y, **weights)
            yield index, self._score(model, front, test, *scored)

    def _score(
        self, model: Any, front: Any, test: Indices, X: Rows, y: Labels, weights: dict[str, Floats]
    ) -> float:
        try:
            return self.scorer(model, X, y, **weights)
        except ValueError:
            if not len(lacking := self._lacking(test)):
                raise
        # Some scorers, such as the log loss, refuse rows that lack one of the classes.
        X, y, weights = self._take(test, lacking, front)
        try:
            return self.scorer(model, X, y, **weights)
        except TypeError:
            # It takes no weights, and so cannot score this fold.
            return math.nan

    def _lacking(self, rows: Indices) -> Indices:
        """One row of each class that `rows` lack."""
        classes, firsts = np.unique(self._strata, return_index=True)
        return firsts[~np.isin(classes, self._strata[rows])]

    def _take(
        self, rows: Indices, weightless: Indices | tuple[()] = (), front: Any = None
    ) -> tuple[Rows, Labels, dict[str, Floats]]:
        """X, after any fitted steps in `front`, y, and the keyword for the weights."""
        taken = np.append(rows, weightless).astype(np.intp)
        X = _safe_indexing(self.X, taken)
        X = X if front is None else front.transform(X)
        if self.weights is None and not len(weightless):
            return X, self.y[taken], {}
        weights = np.ones(len(rows)) if self.weights is None else self.weights[rows]
        return X, self.y[taken], {"sample_weight": np.pad(weights, (0, len(weightless)))}

    def _for_ranking(self) -> Any:
        """The estimator, set to do no more work than ranking needs."""
        parameters = self.estimator.get_params()
        if is_classifier(self.estimator):
            tol = Options.CLASSIFIER_TOL
        else:
            tol = (
                Options.RIDGE_TOL if "alpha" in parameters else Options.REGRESSOR_TOL * self.y.std()
            )
        tol = max(tol, parameters.get("tol", 0))
        return adjusted(self.estimator, tol=tol, warm_start=True, verbose=False)


def _snake(indices: Indices) -> list[int]:
    """An order in which each candidate is near the last: up along C, and down at the next gamma."""
    Cs, rows = indices[:, 0], np.unique(indices[:, 1:].sum(axis=1), return_inverse=True)[1]
    return list(np.lexsort((np.where(rows % 2, -Cs, Cs), rows)))
