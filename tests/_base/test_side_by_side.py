"""Stages that run at once keep their order, and stop together."""

import time

import numpy as np
import pytest
from apg_rs._base.side_by_side import side_by_side
from apg_rs._core import Job, label_equal_rows


@pytest.mark.parametrize("threads", [1, 2])
def test_results_are_in_the_order_of_the_tasks(threads):
    tasks = [lambda pause=pause: time.sleep(pause) or pause for pause in (0.05, 0.0, 0.02)]
    assert side_by_side(tasks, threads) == [0.05, 0.0, 0.02]


def test_an_interrupt_stops_the_calls_of_the_other_tasks_and_of_theirs():
    calls = []

    def busy():
        for _ in range(2000):
            calls.append(label_equal_rows(Job(1), np.eye(2)))
            time.sleep(0.005)

    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        side_by_side([lambda: side_by_side([busy, busy], 2), interrupted], 2)
    assert len(calls) < 2000
    assert label_equal_rows(Job(1), np.eye(2)).tolist() == [0, 1]
