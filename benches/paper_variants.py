"""The published methods, each with one of our reconstructions replaced by another reading."""

from collections.abc import Callable
from typing import Any

import numpy as np
from apg_rs.paper._formulas import feature_radius
from apg_rs.paper._granulation import Granulation, affinity_propagation
from scipy.special import entr
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

#: Maps a model to its variant.
Change = Callable[[Any], Any]


def _parameters(**values: Any) -> Change:
    return lambda model: clone(model).set_params(**values)


def _rules(**rules: Any) -> Change:
    return _rewritten(lambda old: old._replace(**rules))


def _split_factors(rule: Callable[..., np.ndarray]) -> Change:
    """`rule` gets the old rule, and then that rule's arguments."""
    return _rewritten(
        lambda old: old._replace(split_factors=lambda *levels: rule(old.split_factors, *levels))
    )


def _rewritten(rewrite: Callable[[Any], Any]) -> Change:
    def change(model: Any) -> Any:
        class Variant(type(model)):
            def _rules(self) -> Any:
                return rewrite(super()._rules())

        return Variant(**model.get_params())

    return change


def _weight_norm(model: Any) -> float:
    beta = model.coefficients[0]
    return np.sqrt(max(beta @ rbf_kernel(model.vectors, gamma=model.kernel.gamma) @ beta, 0.0))


def _largest_times_norm(model: Any, rows: Any, granules: Any, job: Any) -> np.ndarray:
    return feature_radius(model, rows, granules, job) * _weight_norm(model)


def _mean_times_norm(model: Any, rows: Any, granules: Any, job: Any) -> np.ndarray:
    squares = granules.total(model.kernel.in_feature_space(granules.squared_distances))
    return np.sqrt(squares / granules.total(np.ones(len(rows))).clip(1)) * _weight_norm(model)


def _spread_of_f(model: Any, rows: Any, granules: Any, job: Any) -> np.ndarray:
    at_centres = model.evaluate(model.vectors, job)[granules.membership, 0]
    return granules.largest(np.abs(model.evaluate(rows.X, job)[:, 0] - at_centres))


def _by_entropy(old: Any, now: Any, first: Any) -> np.ndarray:
    minority = now.mixing_degree / 2
    return old(now._replace(mixing_degree=(entr(minority) + entr(1 - minority)) / np.log(2)), first)


def _halves(old: Any, now: Any, first: Any) -> np.ndarray:
    return np.minimum(old(now, first), 2)


def _half_gamma(model: Any) -> Any:
    return clone(model).set_params(gamma=model.gamma / 2)


def _exemplars_by_majority(rows: Any, *others: Any) -> Granulation:
    centres, _, granules = affinity_propagation(rows, *others)
    return Granulation.by_majority(rows, centres, granules.membership)


VARIANTS: dict[str, dict[str, Change]] = {
    "APG_SVM": {
        "c times ‖w‖": _rules(radius=_largest_times_norm),
        "c: the root-mean-square radius, times ‖w‖": _rules(radius=_mean_times_norm),
        "c: the spread of f over the members": _rules(radius=_spread_of_f),
        "H: the entropy of the labels": _split_factors(_by_entropy),
        "T: always 2": _split_factors(_halves),
        "T: twice as large": _parameters(para=0.1),
        "exemplars get their granule's majority label": _rules(granulate=_exemplars_by_majority),
        "each class granulated apart": _parameters(by_class=True),
        "the kernel's parameter is σ: half the gamma": _half_gamma,
    },
    "GSVM": {"twice the granules": _parameters(n_granules=200)},
    "DGSVM": {"one round": _rules(rounds=1), "T: twice as large": _parameters(para=0.1)},
    "HGSVM": {"one round": _rules(rounds=1), "T: twice as large": _parameters(para=0.1)},
}
