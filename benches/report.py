"""Rewrite the manual's tables and charts from results.json.

A page asks for a benchmark's table by `<!-- figures: NAME -->`, or for a later one of its tables by
`<!-- figures: NAME 1 -->`. All from there to `<!-- end -->` is replaced.
"""

import re
from pathlib import Path

import results
from results import Result, Table, figure

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
_BLOCK = re.compile(r"(<!-- figures: (\w+)(?: (\d+))? -->\n).*?(<!-- end -->)", re.S)
_MEAN = "**geometric mean**"


def filled(page: str, measured: dict[str, Result]) -> str:
    def block(match: re.Match[str]) -> str:
        start, name, place, end = match.groups()
        made = (
            _SUMMARIES[name](measured)
            if name in _SUMMARIES
            else measured[name].tables[int(place or 0)]
        )
        return f"{start}\n{made.markdown()}\n\n{end}"

    return _BLOCK.sub(block, page)


def _setups(measured: dict[str, Result]) -> Table:
    """A column for each setup, so that a mixed file shows."""
    groups: dict[tuple[tuple[str, str], ...], list[str]] = {}
    for name, result in measured.items():
        groups.setdefault(tuple(result.setup.items()), []).append(name)
    rows = [[facts[0][0], *(value for _, value in facts)] for facts in zip(*groups, strict=True)]
    minutes = (sum(measured[name].seconds for name in names) // 60 for names in groups.values())
    largest, rest = (
        max(groups.values(), key=len),
        "all others" if len(groups) > 1 else "all figures",
    )
    titles = [rest if own is largest else ", ".join(own) for own in groups.values()]
    return Table("", ["setup", *titles], [*rows, ["minutes to measure", *minutes]])


def _headlines(measured: dict[str, Result]) -> Table:
    def row(name: str, *start: str, place: int = 0) -> dict[str, str]:
        return {key: figure(own) for key, own in measured[name].tables[place].row(*start).items()}

    def span(name: str, *starts: tuple[str, ...]) -> str:
        values = [measured[name].tables[0].row(*start)["ratio"] for start in starts]
        return f"{min(values):.2g} to {max(values):.2g}"

    errors, times = (row("against_trees", "ours over theirs", place=place) for place in (0, 1))
    long = "LightGBM, long"
    # A method's last point is on the most rows.
    cover = {
        own["method"]: f"{own['accuracy']:.1f}% in {own['seconds']:.2g} s"
        for own in measured["overview"].tables[0].records()
    }
    learned = row("learned_kernel", "noisy")
    fit, predict = (row(name, _MEAN)["ratio"] for name in ("fit", "predict"))
    ridge = span("ridge", ("kin40k", "15,000"), ("protein", "15,000"))
    narrow = span("neighbors", ("uniform-3d",), ("covtype-10d",))
    wide = span("neighbors", ("mnist",), ("mnist-1000",), ("normal-384d",))
    lines = {
        "the auto models on twelve real tables": (
            f"{errors[long]} of the error of up to 2,000 LightGBM trees, in {times[long]} times "
            "their time"
        ),
        "`SVC` on seven two-class sets": (
            f"`fit` {fit} and `predict` {predict} times as fast as the faster of scikit-learn and "
            "its Intel extension, at the same accuracy"
        ),
        "465,000 rows of forest cover": (
            f"`SVC` {cover['apg_rs SVC']}, `LocalSVC` {cover['apg_rs LocalSVC']}, "
            f"`AutoKernelClassifier` {cover['apg_rs AutoKernelClassifier']}; "
            f"2,000 LightGBM trees {cover[long]}"
        ),
        '`APGSVC(gamma="learn")` on a million noisy rows': (
            f"{learned['score']}% where 86.2% is possible, with {learned['outcome']} in "
            f"{learned['seconds']} s"
        ),
        "`KernelRidge` on 15,000 rows": f"{ridge} times as fast as scikit-learn",
        "ten nearest neighbours": (
            f"{narrow} times the fastest k-d tree on few columns, {wide} times faiss on hundreds"
        ),
    }
    return Table("", ["work", "result"], list(map(list, lines.items())))


_SUMMARIES = {"setup": _setups, "headlines": _headlines}


def main() -> None:
    import charts

    measured = results.read()
    for page in PAGES:
        page.write_text(filled(page.read_text("utf-8"), measured), "utf-8")
    for name, chart in charts.draw(measured).items():
        chart.savefig(ROOT / "docs" / "figures" / f"{name}.png", dpi=100)


if __name__ == "__main__":
    main()
