"""Rewrite the manual's tables and charts from results.json.

A page asks for a benchmark's table by `<!-- figures: NAME -->`, or for a later one of its tables by
`<!-- figures: NAME 1 -->`. All from there to `<!-- end -->` is replaced.
"""

import re
from pathlib import Path
from typing import Any

import results
from results import Result, Table
from workloads import TWO_CLASS

ROOT = Path(__file__).resolve().parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/**/*.md"))]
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
    def row(name: str, start: str) -> dict[str, Any]:
        return measured[name].tables[0].row(start)

    def leads(name: str) -> str:
        narrow, wide = (row(name, _MEAN)[key] for key in ("with AVX2", "ratio"))
        least = min(row(name, workload)["with AVX2"] for workload in TWO_CLASS)
        return (
            f"{narrow:.0f} times as fast with AVX2 ({least:.0f} on the worst set), "
            f"and {wide:.0f} with AVX-512"
        )

    def span(name: str, *starts: str) -> str:
        ratios = [row(name, start)["ratio"] for start in starts]
        return f"{min(ratios):.2g} to {max(ratios):.2g}"

    public, shifted = row("public_tables", _MEAN), row("true_scores", _MEAN)
    # A method's last point is on the most rows.
    cover = {
        point["method"]: f"{point['accuracy']:.1f}% in {point['seconds']:.2g} s"
        for point in measured["overview"].tables[0].records()
    }
    learned = row("learned_kernel", "noisy")
    lines = {
        "the auto models on 25 public tables": (
            "{:.2f} of CatBoost's error, in {:.2f} of its time. Ours is lower on {}.".format(
                float(public["over CatBoost"]),
                public["over CatBoost's"],
                row("public_tables", "ours is lower on")["over CatBoost"],
            )
        ),
        "the future and new groups, on 7 tables": (
            "{} of CatBoost's error, and {} of LightGBM's".format(
                shifted["over CatBoost's"], shifted["over LightGBM's"]
            )
        ),
        "`SVC` beside the faster of scikit-learn and its Intel extension, on 7 sets": (
            f"The same accuracy. `fit` is {leads('fit')}. `predict` is {leads('predict')}."
        ),
        "465,000 rows of forest cover": (
            f"`SVC` {cover['apg_rs SVC']}, `LocalSVC` {cover['apg_rs LocalSVC']}, "
            f"`AutoKernelClassifier` {cover['apg_rs AutoKernelClassifier']}; "
            f"2,000 LightGBM trees {cover['LightGBM, long']}"
        ),
        '`APGSVC(gamma="learn")` on a million noisy rows': (
            f"{learned['score']}% where 86.2% is possible, in {learned['seconds']:.2g} s"
        ),
        "ten nearest neighbours": (
            f"{span('neighbors', 'uniform-3d', 'covtype-10d')} times as fast as the fastest k-d "
            f"tree, and {span('neighbors', 'mnist', 'mnist-3000', 'normal-384d')} times as fast "
            "as faiss on wide rows"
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
