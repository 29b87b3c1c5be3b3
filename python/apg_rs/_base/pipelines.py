"""Looking into scikit-learn's pipelines."""

from typing import Any

from sklearn.pipeline import Pipeline


def last_step(model: Any) -> Any:
    """`model` itself, unless it is a pipeline."""
    return model.steps[-1][1] if isinstance(model, Pipeline) else model


def first_steps(model: Any) -> Any:
    """The pipeline of the steps before the last, or None if there are none."""
    return model[:-1] if isinstance(model, Pipeline) and len(model) > 1 else None
