"""All that the manual shows of this package: names, parameters, fitted attributes and flags.

Run as a script when a version is released, this records it in `tests/releases`.
"""

import inspect
import json
import re
from enum import EnumType
from itertools import chain
from pathlib import Path
from typing import get_args, get_type_hints

import apg_rs
import typer.main
from apg_rs import paper, plot
from apg_rs._cli import app
from sklearn.pipeline import Pipeline
from specimens import MAKERS, specimen

FOLDER = Path(__file__).parents[1] / "releases"
DOCS = FOLDER.parents[1] / "docs"


def parameters(function):
    """Each parameter as `name=default`, after its place if it can be given by position."""
    found = []
    for place, each in enumerate(inspect.signature(function).parameters.values()):
        text = str(each.replace(annotation=each.empty))
        found.append(f"{place}:{text}" if each.kind is each.POSITIONAL_OR_KEYWORD else text)
    return found


def _members(name, kind):
    """Its own public methods and properties. What it only inherits is scikit-learn's to keep."""
    for member in dir(kind):
        owner = next((each for each in kind.__mro__ if member in vars(each)), object)
        if member[0] != "_" and owner.__module__.startswith("apg_rs"):
            value = getattr(kind, member)
            is_method = inspect.isfunction(value) and not member.endswith("_request")
            yield f"{name}.{member}", parameters(value) if is_method else []


def _names():
    for home in (apg_rs, paper, plot):
        for name in home.__all__:
            value, name = getattr(home, name), f"{home.__name__}.{name}"
            yield name, parameters(value) if callable(value) else []
            if inspect.isclass(value):
                yield from _members(name, value)


def _fitted():
    """What the manual shows of each fitted model. A pipeline's attributes are scikit-learn's."""
    pages = "".join(page.read_text("utf-8") for page in DOCS.glob("*.md"))
    as_code = set(re.findall(r"[`.](\w+)[`(\[]", pages))
    for name in MAKERS:
        if not isinstance(model := specimen(name), Pipeline):
            shown = as_code | set(re.findall(r"\w+_\b", inspect.getdoc(model)))
            keys = [key for key in sorted(shown) if key[0] != "_" and _has(model, key)]
            yield f"fitted {name}", keys


def _has(model, key):
    return (key in vars(model) or not key.endswith("_request")) and hasattr(model, key)


def _flags():
    for name, command in typer.main.get_command(app).commands.items():
        hints = get_type_hints(inspect.unwrap(command.callback))
        arguments = [each for each in command.params if each.param_type_name == "argument"]
        found = [f"{place}:{each.name}" for place, each in enumerate(arguments)]
        for option in (each for each in command.params if each not in arguments):
            default = "" if option.required else f"={option.default}"
            found += [f"{flag}{default}" for flag in option.opts]
            kind = hints[option.name]
            choices = [each for each in (kind, *get_args(kind)) if isinstance(each, EnumType)]
            found += [f"{option.opts[0]} {word.value}" for word in chain(*choices)]
        yield f"apg {name}", found


def surface():
    return dict([*_names(), *_fitted(), *_flags()])


def is_required(entry):
    """Whether a program must give this parameter or flag."""
    return not any(mark in entry for mark in "=* ")


if __name__ == "__main__":
    lines = (f"{json.dumps(name)}: {json.dumps(each)}" for name, each in surface().items())
    with (FOLDER / f"{apg_rs.__version__}.json").open("x") as file:
        file.write("{\n" + ",\n".join(lines) + "\n}\n")
