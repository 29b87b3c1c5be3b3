"""The manual's charts, from measured tables."""

from functools import partial
from typing import Any

import numpy as np
from matplotlib.figure import Figure
from matplotlib.ticker import StrMethodFormatter
from results import Result, Table

Records = list[dict[str, Any]]
_ACCURACY = "test accuracy, %"
_OURS, _PEERS = "#d84315", "#455a64"


def draw(measured: dict[str, Result]) -> dict[str, Figure]:
    """By the name of each one's file."""
    charts = {
        "overview": ("overview", _overview),
        "accuracy-against-centres": ("centre_curves", _by_centres),
        "paper-accuracy": (
            "paper_experiment",
            partial(_bars, field="accuracy", ylabel=_ACCURACY, ylim=(40, 100)),
        ),
        "paper-size": (
            "paper_experiment",
            partial(_bars, field="size", ylabel="size of the final training set", yscale="log"),
        ),
    }
    return {file: chart(measured[name].tables[-1]) for file, (name, chart) in charts.items()}


def _grouped(records: Records, key: str) -> dict[str, Records]:
    groups: dict[str, Records] = {}
    for record in records:
        groups.setdefault(record[key], []).append(record)
    return groups


def _column(records: Records, key: str) -> list[Any]:
    return [record[key] for record in records]


def _label(axes: Any, title: str, across: str) -> None:
    axes.set(title=title, xscale="log", xlabel=across, ylabel=_ACCURACY)
    axes.xaxis.set_major_formatter(StrMethodFormatter("{x:g}"))
    axes.grid(alpha=0.25)


def _overview(table: Table) -> Figure:
    figure = Figure(figsize=(9, 4.6), layout="constrained")
    axes = figure.subplots()
    methods = _grouped(table.records(), "method").items()
    for (method, points), marker in zip(methods, "*Dos^vPX", strict=True):
        style = {"color": _OURS if method.startswith("apg_rs") else _PEERS, "marker": marker}
        style |= {"markersize": 5} if len(points) > 1 else {"markersize": 10, "linestyle": ""}
        axes.plot(_column(points, "seconds"), _column(points, "accuracy"), label=method, **style)
    title = "Forest cover, 465,000 rows. Each line is one SVM on growing subsets."
    _label(axes, title, "seconds to fit")
    figure.legend(loc="outside right center", frameon=False)
    return figure


def _by_centres(table: Table) -> Figure:
    workloads = _grouped(table.records(), "workload")
    figure = Figure(figsize=(10, 1 + 1.5 * len(workloads)), layout="constrained")
    panels = figure.subplots(len(workloads) // 2, 2).ravel()
    for axes, (name, records) in zip(panels, workloads.items(), strict=True):
        methods = _grouped(records, "method").items()
        for (method, points), marker in zip(methods, "o^", strict=True):
            axes.plot(
                _column(points, "centres"), _column(points, "accuracy"), marker=marker, label=method
            )
        _label(axes, name, "most centres")
    figure.legend(*panels[0].get_legend_handles_labels(), loc="outside lower center", ncols=2)
    return figure


def _bars(table: Table, field: str, **style: Any) -> Figure:
    """A panel for each setting, with each method's mean and standard deviation on each set."""
    figure = Figure(figsize=(12, 7), layout="constrained")
    settings = _grouped(table.records(), "setting").items()
    for axes, (setting, records) in zip(figure.subplots(2, sharex=True), settings, strict=True):
        methods, sets = _grouped(records, "method"), list(_grouped(records, "data"))
        places, offsets = np.arange(len(sets)), np.linspace(-0.33, 0.33, len(methods))
        for offset, (method, own) in zip(offsets, methods.items(), strict=True):
            means, spreads = _column(own, field), _column(own, f"{field} ±")
            axes.bar(places + offset, means, 0.11, yerr=spreads, label=method, error_kw={"lw": 0.6})
        axes.set(title=setting, **style)
        axes.set_xticks(places, sets, rotation=20)
    figure.legend(*axes.get_legend_handles_labels(), loc="outside lower center", ncols=len(methods))
    return figure
