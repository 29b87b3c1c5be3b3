"""Dask clusters of separate processes on 127.0.0.1, and what the tests observe of them."""

import select
import socket
import threading
import time
from contextlib import contextmanager, suppress

import dask
from distributed import Client, LocalCluster, SchedulerPlugin


@contextmanager
def local_cluster(workers=2, threads=1):
    """A client that is not active. `with using(client)` makes it so."""
    with (
        LocalCluster(
            host="127.0.0.1",
            n_workers=workers,
            threads_per_worker=threads,
            processes=True,
            dashboard_address="127.0.0.1:0",
            scheduler_kwargs={"dashboard": False},
            silence_logs=50,
        ) as cluster,
        Client(cluster, set_as_default=False) as client,
    ):
        yield client


@contextmanager
def using(client):
    with client.as_current(), dask.config.set(scheduler="distributed"):
        yield client


@contextmanager
def relay_to(client):
    """The address of a socket that passes bytes to and from the scheduler while an event is set."""
    host, _, port = client.scheduler.address.removeprefix("tcp://").partition(":")
    is_open, is_over, other_end = threading.Event(), threading.Event(), {}

    def relay():
        while not is_over.is_set():
            ready, _, _ = select.select([server, *other_end], [], [], 0.02)
            for end in ready if is_open.wait(0.02) else ():
                if end is server:
                    near, far = server.accept()[0], socket.create_connection((host, int(port)))
                    other_end.update({near: far, far: near})
                elif end in other_end and not _pass_on(end, other_end[end]):
                    other_end.pop(other := other_end.pop(end)).close()
                    other.close()

    is_open.set()
    with socket.create_server(("127.0.0.1", 0)) as server:
        thread = threading.Thread(target=relay)
        thread.start()
        try:
            yield f"tcp://127.0.0.1:{server.getsockname()[1]}", is_open
        finally:
            is_over.set()
            thread.join()
            for end in other_end:
                end.close()


def _pass_on(source, target):
    """False once either has been closed."""
    with suppress(OSError):
        target.sendall(data := source.recv(1 << 16))
        return bool(data)
    return False


def eventually(condition, seconds=60):
    """Wait for something that the cluster does in its own time."""
    deadline = time.monotonic() + seconds
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def is_idle(client):
    """Whether the scheduler has no task with work or a value, and none runs on a worker."""
    running = client.run(lambda dask_worker: len(dask_worker.active_keys))
    states = {task.state for task in list(client.cluster.scheduler.tasks.values())}
    return states <= {"released"} and not any(running.values())


class _Watch(SchedulerPlugin):
    name = "watch"

    def __init__(self, function, state, action):
        self.function, self.state, self.action = function, state, action

    def transition(self, key, start, finish, *_, **__):
        if finish == self.state and self.function in str(key):
            self.action(key)


@contextmanager
def whenever(client, function, state, action):
    """Call `action` with the key of each task of `function` that enters `state`."""
    scheduler = client.cluster.scheduler
    scheduler.add_plugin(_Watch(function, state, action))
    try:
        yield
    finally:
        scheduler.remove_plugin(_Watch.name)
