"""What the commands say on standard error: notices, progress, and one line for any failure."""

import io
import re
import signal
import sys
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import typer
from typer.core import TyperCommand, TyperGroup

from apg_rs._cli.options import with_flags

#: What these flags mean without a number after them.
_BARE_VALUES = {"--interval": 0.9}
_NUMBER = re.compile(r"-?[\d.]+(e-?\d+|%)?")


def printable(text: str) -> str:
    """One line, with nothing in it that a terminal would act on."""
    return "".join(
        character if character.isprintable() else repr(character)[1:-1]
        for character in " ".join(text.split("\n"))
    )


def say(kind: str, message: object) -> None:
    typer.echo(f"apg: {kind}: {printable(with_flags(str(message)))}", err=True)


def shows_progress() -> bool:
    return sys.stderr.isatty()


class Command(TyperCommand):
    """Refuses a flag that is given twice, where the first value would be lost."""

    def parse_args(self, ctx: Any, args: list[str]) -> list[str]:
        args = list(_with_bare_values(args))
        given: list[Any] = self.make_parser(ctx).parse_args(list(args))[2]
        for flag in given:
            if given.count(flag) > 1 and not (flag.multiple or flag.is_flag):
                raise ValueError(f"{flag.opts[0]} takes one value, and is given more than once.")
        return super().parse_args(ctx, args)


def _with_bare_values(args: list[str]) -> Iterator[str]:
    """Typer has no flags whose value is optional."""
    for word, following in zip(args, [*args[1:], ""], strict=False):
        is_bare = word in _BARE_VALUES and not _NUMBER.fullmatch(following)
        yield f"{word}={_BARE_VALUES[word]}" if is_bare else word


class Commands(TyperGroup):
    """Runs a command so that it ends with one line and a status, and never with a traceback."""

    def invoke(self, ctx: Any) -> Any:
        if isinstance(sys.stdout, io.TextIOWrapper):
            # A pipe on Windows has a narrow code page, and a report names the columns.
            sys.stdout.reconfigure(errors="backslashreplace")
        try:
            with _plain_warnings(), _exiting_on_termination():
                return super().invoke(ctx)
        except (typer.Exit, BrokenPipeError):
            raise
        except Exception as error:
            say("error", _explain(error))
            raise typer.Exit(getattr(error, "exit_code", 1)) from None


def _explain(error: Exception) -> object:
    if hasattr(error, "format_message"):
        return error.format_message()
    if isinstance(error, OSError) and error.filename:
        return f"{str(error.filename)!r}: {error.strerror}."
    if isinstance(error, MemoryError):
        return f"Out of memory. {error}"
    return error if isinstance(error, ValueError | OSError | ImportError) else repr(error)


@contextmanager
def _plain_warnings() -> Iterator[None]:
    said: set[str] = set()

    def show(message: Warning | str, *_: Any, **__: Any) -> None:
        if str(message) not in said:
            said.add(str(message))
            say("warning", message)

    with warnings.catch_warnings():
        warnings.simplefilter("always", UserWarning)
        warnings.showwarning = show
        yield


@contextmanager
def _exiting_on_termination() -> Iterator[None]:
    """Unwind on these signals, so that no draft of an output or copy of the data is left behind."""
    numbers = [
        number for number in signal.Signals if number.name in ("SIGTERM", "SIGHUP", "SIGQUIT")
    ]
    # Under nohup a hang-up is ignored, and stays so.
    numbers = [number for number in numbers if signal.getsignal(number) is not signal.SIG_IGN]
    previous = [signal.signal(number, lambda got, _: sys.exit(128 + got)) for number in numbers]
    try:
        yield
    finally:
        for number, handler in zip(numbers, previous, strict=True):
            signal.signal(number, handler)
