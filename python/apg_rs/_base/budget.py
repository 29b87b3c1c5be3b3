"""A fit's time and its progress bar."""

import math
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from apg_rs._base.resources import thread_count
from apg_rs._core import Job

#: Receives the share of the work that is done, from 0 to 1.
OnProgress = Callable[[float], None]
#: The share of `max_time` for a granular SVM's training. The rest is for its last pass and for
#: calibration.
TRAINING_SHARE = 0.92
#: The one speed that the package assumes. It is cautious, and tells what fits into `max_time`.
CYCLES_PER_SECOND = 2e9


class TimeBudget:
    """One fit's threads, time and progress bar, shared out among its calls into the core."""

    def __init__(
        self, n_jobs: int | None, max_time: float | None, on_progress: OnProgress | None
    ) -> None:
        self.threads = thread_count(n_jobs)
        self.seconds = math.inf if max_time is None else max_time
        self.cycles = CYCLES_PER_SECOND * self.seconds
        self._on_progress = on_progress
        self._started = time.perf_counter()

    def elapsed(self) -> float:
        return time.perf_counter() - self._started

    def remaining(self, share: float = 1.0) -> float:
        """The seconds until this share of the time has passed."""
        return share * self.seconds - self.elapsed()

    def report(self, done: float) -> None:
        if self._on_progress:
            self._on_progress(done)

    def untimed(self) -> Job:
        """A job for short work that must finish."""
        return Job(self.threads)

    def until(self, share: float, on_progress: OnProgress | None = None) -> Job:
        """A job that ends when this share of the time has passed."""
        return Job(self.threads, self.remaining(share), on_progress)

    def part(self, begin: float, end: float) -> Job:
        """A job that has the time, and moves the bar, between these two shares."""
        return self.until(end, self._between(begin, end))

    def within(self, begin: float, end: float) -> "TimeBudget":
        """The same as a budget of its own, for a stage that has several jobs."""
        return TimeBudget(self.threads, self.remaining(end), self._between(begin, end))

    def _between(self, begin: float, end: float) -> OnProgress:
        return lambda done: self.report(begin + done * (end - begin))


@contextmanager
def progress_bar(title: str, verbose: int) -> Iterator[OnProgress | None]:
    """Show a bar on standard error if `verbose`, and yield the function that moves it."""
    if not verbose:
        yield None
        return
    from rich import console, progress

    columns = (
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.TaskProgressColumn(),
        progress.TimeElapsedColumn(),
    )
    with progress.Progress(*columns, console=console.Console(stderr=True)) as bar:
        task = bar.add_task(title, total=1.0)
        yield lambda done: bar.update(task, completed=done)
        bar.update(task, completed=1.0)
