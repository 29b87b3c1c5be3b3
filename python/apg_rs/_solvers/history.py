"""What a granular SVM records of its rounds."""

from typing import Any, Literal, TypedDict

from apg_rs._base.budget import TimeBudget
from apg_rs._base.outputs import Model

Stage = Literal["exemplars", "split", "all rows", "exact"]


class Round(TypedDict):
    """One entry of `history_`."""

    stage: Stage
    granules: int
    split: int
    rows: int
    seconds: float
    model: Model


def record(
    history: list[Round], time: TimeBudget, stage: Stage, model: Model, rows: int, split: int = 0
) -> None:
    """Add the round that just ended. It trained on so many rows, and split so many granules."""
    seconds = time.elapsed() - sum(earlier["seconds"] for earlier in history)
    granules = model.vectors.shape[0]
    history.append(
        Round(stage=stage, granules=granules, split=split, rows=rows, seconds=seconds, model=model)
    )


def without_earlier_models(history: list[Round]) -> list[dict[str, Any]]:
    """For a file. The first rounds' centres are training rows, which no prediction needs."""
    earlier = (
        {key: each[key] for key in each if key != "model"} for each in map(dict, history[:-1])
    )
    return [*earlier, *map(dict, history[-1:])]
