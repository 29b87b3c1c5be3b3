"""Looking into any package's estimators, pipelines and searches."""

from typing import Any

from sklearn.base import clone
from sklearn.pipeline import Pipeline


def last_step(model: Any) -> Any:
    """`model` itself, unless it is a pipeline."""
    return model.steps[-1][1] if isinstance(model, Pipeline) else model


def first_steps(model: Any) -> Any:
    """The pipeline of the steps before the last, or None if there are none."""
    return model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None


def best_of(model: Any) -> Any:
    """What a search, ours or scikit-learn's, has found. Any other model is its own best."""
    return getattr(model, "best_estimator_", model)


def adjusted(estimator: Any, **settings: Any) -> Any:
    """An unfitted copy with those of the settings that it has."""
    parameters = estimator.get_params()
    return clone(estimator).set_params(
        **{key: settings[key] for key in settings.keys() & parameters}
    )
