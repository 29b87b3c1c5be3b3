"""The fixtures that several folders share. Plain helpers are in `helpers/`."""

import pytest


@pytest.fixture
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def cluster():
    """The client of two workers, which is not active."""
    from clusters import local_cluster

    with local_cluster() as client:
        yield client
