"""The manual's figures are the measured ones, its reference is whole, and its tutorial runs."""

import doctest
import re
import shlex

import apg_rs
import pandas as pd
import pytest
import report
import results
from terminal import apg

DOCS = report.ROOT / "docs"


@pytest.mark.parametrize("page", report.PAGES, ids=lambda page: page.name)
def test_a_pages_tables_are_those_of_the_results(page):
    text = page.read_text("utf-8")
    assert report.filled(text, results.read()) == text, "run benches/report.py"


def test_results_come_back_from_their_file_and_replace_an_edited_table(tmp_path):
    table = results.Table("", ["name", "ratio"], [["a [b]", 1234.5], ["c", 0.12345]])
    results.write(measured := {"fit": results.Result({}, 1, [table])}, tmp_path / "results.json")
    assert results.read(tmp_path / "results.json") == measured
    page = report.filled("<!-- figures: fit -->\n| c | 99 |\n<!-- end -->", measured)
    assert page.splitlines()[4:6] == ["| a [b] | 1,234 |", "| c | 0.123 |"]


def test_a_page_cannot_keep_a_table_that_was_not_measured():
    with pytest.raises(KeyError, match="fit"):
        report.filled("<!-- figures: fit -->\n| c | 99 |\n<!-- end -->", {})


def test_the_reference_has_every_public_name():
    pages = "".join(page.read_text("utf-8") for page in DOCS.glob("api/*.md"))
    homes = apg_rs, apg_rs.paper, apg_rs.plot
    public = {f"{home.__name__}.{name}" for home in homes for name in home.__all__}
    assert set(re.findall(r"::: (.+)", pages)) == public - {home.__name__ for home in homes}


@pytest.mark.usefixtures("in_empty_folder")
def test_the_tutorials_commands_run_on_its_files():
    text = (DOCS / "tutorial.md").read_text("utf-8")
    exec("".join(each.source for each in doctest.DocTestParser().get_examples(text)), {})
    for command in re.findall(r"^apg (.+)", text, re.M):
        apg(*shlex.split(command))
    found = pd.read_csv("bills.csv")
    assert len(found) == 400
    assert (found.lower < found.upper).all()
