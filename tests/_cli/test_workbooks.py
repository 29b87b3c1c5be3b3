"""Excel workbooks, and files that unpack to far more than their size."""

import gzip
import io
import json
import zipfile

import pandas as pd
import pytest
import xlsxwriter
from apg_rs._tables.read import files, workbook
from terminal import fit, plants, predict, refusal, text_of, visits, without, write

pytestmark = pytest.mark.usefixtures("in_empty_folder")

TABLE = without(plants(), "crop") | {"sown": visits(80)["arrived"]}
TYPED = TABLE | {name: list(map(float, TABLE[name])) for name in ("height", "leaf width")}
ROWS = [list(TYPED), *zip(*TYPED.values(), strict=True)]


def book(**sheets):
    content = io.BytesIO()
    with xlsxwriter.Workbook(content, {"default_date_format": "dd/mm/yy hh:mm"}) as opened:
        for name, rows in sheets.items():
            sheet = opened.add_worksheet(name)
            for number, row in enumerate(rows):
                sheet.write_row(number, 0, row)
    return content.getvalue()


def answers(content, *flags):
    fit(content, *flags)
    return predict(content, "-p", *flags).stdout


def fit_refusal(content, *flags):
    return refusal("fit", write(content), "-t", "kind", "-o", "model.apg", *flags)


@pytest.mark.parametrize(
    "rows",
    [ROWS, [["Plants of 2024"], [], *ROWS], [[], *(["", *row] for row in ROWS)]],
    ids=["plain", "a title", "a margin"],
)
def test_a_workbook_gives_the_result_of_its_csv(rows):
    assert answers(book(plants=rows, empty=[])) == answers(TABLE)


def test_several_sheets_are_named():
    content = book(notes=[["a", "b"], [1, 2]], plants=ROWS)
    assert "sheets 'notes', 'plants'. Set --sheet" in fit_refusal(content)
    assert "Those found are 'notes', 'plants'" in fit_refusal(content, "--sheet", "trees")
    assert answers(content, "--sheet", "Plants") == answers(TABLE)
    assert "--sheet is for a workbook" in fit_refusal(TABLE, "--sheet", "plants")


def test_cells_of_mixed_types_keep_their_meaning():
    rows = [["n", "kind"], *([[0, 1, 2.5, "3+", "=1/0"][at % 5], at % 2 == 0] for at in range(60))]
    report = json.loads(fit(book(plants=rows), "--json").stdout)
    assert (report["columns"]["numbers"], report["classes"]) == (["n"], ["False", "True"])


def test_a_damaged_workbook_and_another_archive_are_refused():
    assert "damaged" in fit_refusal(book(plants=ROWS)[:-200])
    with zipfile.ZipFile(archive := io.BytesIO(), "w") as opened:
        opened.writestr("plants.csv", text_of(TABLE))
    assert "zip archive" in fit_refusal(archive.getvalue())


def test_a_cell_far_from_the_others_is_refused_before_the_sheet_is_made():
    with xlsxwriter.Workbook(content := io.BytesIO()) as opened:
        sheet = opened.add_worksheet()
        sheet.write("A1", "kind")
        sheet.write("XFD1048576", 1)
    assert "limit of 20,000,000 cells" in fit_refusal(content.getvalue())


@pytest.mark.parametrize("is_shared", [False, True])
def test_a_workbook_past_the_limit_of_bytes_is_refused(is_shared, monkeypatch):
    monkeypatch.setattr(workbook, "MAX_BYTES", 500_000)
    rows = [[f"{'' if is_shared else at}{'x' * 30_000}"] for at in range(20)]
    assert "limit of 500,000 bytes" in fit_refusal(book(plants=rows))


def test_compressed_text_past_the_limit_is_refused_and_plain_text_is_not(monkeypatch):
    monkeypatch.setattr(files, "MAX_UNPACKED_CHARACTERS", 100_000)
    text = pd.DataFrame({"x": [1, 2] * 50_000, "kind": ["a", "b"] * 50_000}).to_csv(index=False)
    assert "unpacks past the limit" in fit_refusal(gzip.compress(text.encode()))
    assert "100,000" in fit(text, "--model", "granular").stdout


def test_a_cell_that_is_merged_down_counts_in_each_row():
    with xlsxwriter.Workbook(content := io.BytesIO()) as opened:
        sheet = opened.add_worksheet()
        sheet.write_row("B3", ["region", "kind"])
        sheet.write_column("C4", ["fern"] * 20 + ["moss"] * 20)
        sheet.merge_range("B4:B23", "east")
        sheet.merge_range("B24:B43", "west")
    table = {"region": ["east"] * 20 + ["west"] * 20, "kind": ["fern"] * 20 + ["moss"] * 20}
    assert answers(content.getvalue()) == answers(table)
