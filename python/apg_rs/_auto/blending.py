"""The candidates' weights in the blend, by stacking on the held-out rows.

Breiman, "Stacked regressions", Machine Learning 24(1), 1996. Values are blended as they are, and
probabilities by their logarithms, under the loss that suits each.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

from apg_rs._auto.ensemble import from_logarithms, of_each_class, on_scale
from apg_rs._auto.options import Options
from apg_rs._auto.validation import Validation
from apg_rs._base.types import Floats, Indices


@dataclass(frozen=True, eq=False)
class Stack:
    """The candidates' `answers` on the held-out rows."""

    validation: Validation
    answers: list[Floats]
    #: Each one's share of the blend, before any held-out row is seen. One with 0 is an addition to
    #: the others, and has only the weight that those rows give it.
    shares: Floats
    #: The held-out rows that there is time for.
    most_rows: float

    def weights(self, rows: Indices | None = None) -> Floats:
        """The candidates' weights, fitted to the held-out `rows` or to all of those.

        None is negative, and they need not sum to 1. While the smallest is under
        `MIN_MEMBER_WEIGHT`, that candidate is dropped and the others are fitted again.
        """
        rows = np.arange(len(self._evidence)) if rows is None else rows
        rows = rows[:: int(len(rows) / self.most_rows) + 1]
        weights, kept = np.zeros(len(self.answers)), np.arange(len(self.answers))
        while len(kept):
            found = self._likeliest(kept, rows)
            if found.min() >= Options.MIN_MEMBER_WEIGHT:
                weights[kept] = found
                break
            kept = np.delete(kept, found.argmin())
        return weights

    def blended(self, weights: Floats) -> Floats:
        """The held-out answers of the blend with these `weights`.

        A few groups or stretches are easy to fit, so there each split gets weights from the others.
        """
        validation, splits = self.validation, range(len(self.validation.splits))
        by_split = np.tile(weights, (len(splits), 1))
        if not validation.splitter.is_independent and len(splits) > 1:
            by_split = np.array(
                [self.weights(np.flatnonzero(validation.split_of != i)) for i in splits]
            )
        moves = np.einsum("ik,kij->ij", by_split[validation.split_of], self._departures)
        total = self._on_scale(validation.baseline) + moves
        return (
            total if validation.codes is None else from_logarithms(total, validation.truth.shape[1])
        )

    def _likeliest(self, kept: Indices, rows: Indices) -> Floats:
        """The maximum a posteriori weights of the candidates `kept`.

        The prior pulls their proportions toward `shares`, and hardly constrains their sum.
        """
        validation, shares = self.validation, self.shares[kept] / (self.shares[kept].sum() or 1.0)
        departures, evidence = self._departures[np.ix_(kept, rows)], self._evidence[rows, None]
        baseline, truth = self._on_scale(validation.baseline[rows]), validation.truth[rows]
        truth = truth if validation.codes is None else of_each_class(truth)
        off_shares = (np.eye(len(kept)) - shares[:, None]) * (shares > 0)
        precision = Options.SHARE_PRECISION * off_shares.T @ off_shares
        precision += np.diag(np.where(shares, Options.WEIGHT_PRECISION, Options.ADDITION_PRECISION))
        variance = validation.error(self._best) + Options.MIN_BLEND_VARIANCE

        # Weights that add up to more would stretch the level itself, as if that were a trend.
        most = 1.0 if validation.splitter.times is not None and validation.codes is None else np.inf

        def loss(weights: Floats) -> tuple[float, Floats]:
            total = baseline + np.einsum("k,kij->ij", weights, departures)
            if validation.codes is None:
                loss_gradients = (total - truth) / variance
                losses = loss_gradients * (total - truth) / 2
            else:
                logs = log_softmax(total, axis=1)
                losses, loss_gradients = -truth * logs, np.exp(logs) - truth
            pull = precision @ weights
            excess = max(0.0, weights[shares > 0].sum() - most)
            penalty = (weights @ pull + Options.EXCESS_PRECISION * excess**2) / 2
            pull += Options.EXCESS_PRECISION * excess * (shares > 0)
            gradient = np.einsum("kij,ij->k", departures, evidence * loss_gradients) + pull
            return float((evidence * losses).sum() + penalty), gradient

        limits = [(0.0, Options.MAX_MEMBER_WEIGHT if share else 1.0) for share in shares]
        return np.asarray(
            minimize(loss, shares, method="L-BFGS-B", jac=True, bounds=limits, tol=1e-7).x
        )

    def _on_scale(self, estimates: Floats) -> Floats:
        return on_scale(estimates, self.validation.means, self.validation.codes is not None)

    @cached_property
    def _departures(self) -> Floats:
        """Each candidate's answers less the baseline, on the scale of the blend."""
        baseline = self._on_scale(self.validation.baseline)
        return np.array([self._on_scale(answers) - baseline for answers in self.answers])

    @cached_property
    def _best(self) -> Floats:
        return min(self.answers, key=self.validation.error)

    @cached_property
    def _evidence(self) -> Floats:
        evidence = self.validation.evidence(self._best)
        if self.validation.splitter.times is None:
            return evidence
        recent = evidence * Options.STRETCH_DISCOUNT**self.validation.split_of
        return np.asarray(recent * evidence.sum() / recent.sum())
