"""Running a fit's independent stages at once, so that no core waits on a serial step."""

from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from typing import TypeVar

from apg_rs._core import Interrupt

T = TypeVar("T")


def side_by_side(tasks: Sequence[Callable[[], T]], threads: int) -> list[T]:
    """Each task's result. They must not share a random generator. Ctrl-C, or an error, stops all.

    Their calls into the core share its pool, so that has no more than `threads` at work.
    """
    if min(threads, len(tasks)) < 2:
        return [task() for task in tasks]
    interrupt = Interrupt()
    with ThreadPoolExecutor(len(tasks), initializer=interrupt.heed) as executor:
        try:
            futures = [executor.submit(task) for task in tasks]
            for future in as_completed(futures):
                future.result()
            return [future.result() for future in futures]
        finally:
            interrupt.set()
