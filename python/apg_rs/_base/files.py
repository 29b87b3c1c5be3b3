"""Writing a file whole or not at all."""

import errno
import os
import re
import secrets
import stat
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from functools import partial
from pathlib import Path
from typing import BinaryIO

_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
_DESCRIPTOR = re.compile(r"/dev/(stdout|stderr|fd/\d+)|/proc/\w+/fd/\d+")
#: The permissions that a new file may have.
_MOST_OPEN = ContextVar("most_open", default=0o777)


@contextmanager
def naming_errors(path: Path) -> Iterator[None]:
    """The error of a full disk does not name the file."""
    try:
        yield
    except OSError as error:
        if error.errno in _FULL and not error.filename:
            error.filename = str(path)
        raise


@contextmanager
def no_more_open_than(*sources: Path) -> Iterator[None]:
    """Within the block, no new file is open to anyone whom one of the `sources` keeps out."""
    mode = _MOST_OPEN.get()
    for source in sources:
        mode &= source.stat().st_mode | stat.S_IRWXU if source.exists() else mode
    token = _MOST_OPEN.set(mode)
    try:
        yield
    finally:
        _MOST_OPEN.reset(token)


@contextmanager
def replacing(path: Path) -> Iterator[BinaryIO]:
    """A new file, which takes the place of `path` only if the block ends without an error."""
    if _DESCRIPTOR.fullmatch(os.path.abspath(path)) or (path.exists() and not path.is_file()):
        # A pipe or a device must itself stay, and so must a log that is open as standard output.
        with naming_errors(path), path.open("ab") as file:
            yield file
        return
    target, mode = path.resolve(), _MOST_OPEN.get()
    draft = target.with_name(f".apg-{secrets.token_hex(8)}.tmp")
    opener = partial(os.open, mode=mode & 0o666)
    try:
        with naming_errors(path), open(draft, "xb", opener=opener) as file:
            if target.exists():
                draft.chmod(target.stat().st_mode & mode)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        if str(error.filename) == str(draft):
            raise OSError(error.errno, error.strerror, str(path)) from None
        raise
    finally:
        if draft.exists():
            # Windows deletes no read-only file.
            draft.chmod(0o600)
            draft.unlink()
