"""Tables and LIBSVM's text as people write them: the clean file's result, or the cause."""

import bz2
import csv
import gzip
import json
import lzma
import os
import re
import shutil
import subprocess

import apg_rs
import numpy as np
import pandas as pd
import pytest
from apg_rs._tables.read import files, reader
from sklearn.svm import SVC
from support import posix_only
from terminal import (
    COMMAND,
    apg,
    columns_of,
    fit,
    plants,
    predict,
    refusal,
    text_of,
    visits,
    without,
    write,
)

pytestmark = pytest.mark.usefixtures("in_empty_folder")

TABLE = without(plants(), "crop")
CLEAN = text_of(TABLE)
HEADER, BODY = CLEAN.split("\n", 1)
GERMAN = text_of(TABLE, delimiter=";").replace(".", ",")
PARQUET = pd.DataFrame(TABLE).astype({"height": float, "leaf width": float}).to_parquet()


def outcome(content, *flags, target="kind"):
    """The predictions, the probabilities and the score of a file, by a model of that file."""
    fit(content, *flags, target=target)
    result = predict(content, "-p", *flags)
    return result.stdout, result.stderr.splitlines()[-2:]


def with_cell(name, row, text, table=TABLE):
    return table | {name: [*table[name][:row], text, *table[name][row + 1 :]]}


def fit_refusal(content, *flags):
    return refusal("fit", write(content), "-t", "kind", "-o", "model.apg", *flags)


FORMS = {
    "semicolons": text_of(TABLE, delimiter=";"),
    "decimal commas": GERMAN,
    "tabs": text_of(TABLE, delimiter="\t"),
    "bars": text_of(TABLE, delimiter="|"),
    "byte-order mark": f"\ufeff{CLEAN}",
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "no last line end": CLEAN.rstrip(),
    "blank rows": "\n" + CLEAN.replace("\n", "\n\n  \n"),
    "rows of empty cells at the end": CLEAN + ",,,\n , ,,\n",
    "a title with many commas": f"a,b,c,d,e,f,g\n{CLEAN}",
    "spaces": text_of(TABLE, delimiter=" "),
    "aligned columns": "".join(
        "".join(f"{f'{chr(34)}{cell}{chr(34)}':>15}" for cell in row) + "\n"
        for row in [TABLE, *zip(*TABLE.values(), strict=True)]
    ),
    "R's write.table": '"height" "soil" "leaf width" "kind"\n'
    + text_of({"": list(map(str, range(80)))} | TABLE, delimiter=" ", quoting=csv.QUOTE_ALL).split(
        "\n", 1
    )[1],
    "ARFF": "% Plants\n@RELATION plants\n@attribute height numeric\n"
    "@attribute soil {clay,löss,'wet sand'}\n@attribute 'leaf width' real\n"
    "@ATTRIBUTE kind {fern, moss, reed}\n\n@data\n% rows\n"
    + BODY.replace("wet sand", "'wet sand'"),
    "a repeated index without a name": pd.DataFrame(TABLE, [*range(40)] * 2).to_csv(),
    "a header of 200 kB": text_of(TABLE | {f"{'n' * 1000}{at}": [""] * 80 for at in range(200)}),
    "a cell of 5 MB": text_of(TABLE | {"note": [*map("n{}".format, range(79)), "x" * 5_000_000]}),
    "title": f"Plants, by kind; 2024\n\n{CLEAN}",
    "padded title": f"Kind,,,\n,,,\n{CLEAN}",
    "all quoted": text_of(TABLE, quoting=csv.QUOTE_ALL),
    "padded cells": CLEAN.replace(",", " , "),
    "padded and quoted cells": text_of(TABLE, quoting=csv.QUOTE_ALL).replace(",", ", "),
    "upper-case names": f"{HEADER.upper()}\n{BODY}",
    "an empty last column": CLEAN.replace("\n", ",\n"),
    "an index without a name": pd.DataFrame(TABLE).to_csv(),
    "cells of several lines": text_of(TABLE | {"note": [f'a "{at}"\n\nb' for at in range(80)]}),
    "gzip": gzip.compress(CLEAN.encode()),
    "bzip2": bz2.compress(CLEAN.encode(), 1),
    "xz": lzma.compress(CLEAN.encode()),
    "Parquet": PARQUET,
    "Parquet of text": pd.DataFrame(TABLE).to_parquet(),
}


@pytest.mark.parametrize("form", FORMS)
def test_a_form_gives_the_clean_files_result(form, monkeypatch):
    expected = outcome(CLEAN)
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 900)
    assert outcome(FORMS[form]) == expected


@pytest.mark.parametrize(
    ("content", "flags"),
    [
        (text_of(TABLE, delimiter="~"), "--delimiter ~"),
        ("a line\n" * 60 + CLEAN, "--skip 60"),
        (CLEAN.encode("cp1252"), "--encoding cp1252"),
        (CLEAN.encode("utf-16"), "--encoding utf-16"),
        (CLEAN.replace("ö", "o").encode("utf-16-le"), "--encoding utf-16-le"),
    ],
    ids=lambda value: value if str(value).startswith("--") else "",
)
def test_a_form_that_needs_a_flag_names_it(content, flags):
    expected = outcome(CLEAN)
    assert flags.split()[0] in refusal("predict", "model.apg", write(content))
    assert flags.split()[0] in fit_refusal(content)
    assert outcome(content, *flags.split()) == expected


def test_a_file_without_a_header_keeps_its_first_row():
    assert outcome(BODY, "--no-header", target="4") == outcome(CLEAN)
    assert outcome(f"# {HEADER}\n{BODY}", "--no-header", target="4") == outcome(CLEAN)


def test_a_first_row_is_not_silently_taken_for_a_header():
    apg_rs.save(apg_rs.SVC().fit(ROWS[:, :2], SIGNS), "model.apg")
    assert "--no-header" in refusal("predict", "model.apg", write("0.5,0.1\n1,2\n3,4\n"))
    assert "--no-header" in predict("0,1\n1,2\n3,4\n").stderr
    assert predict("0.5,0.1\n1,2\n", "--skip", 0).stderr == ""
    numbered = BODY.replace("fern", "5").replace("moss", "6").replace("reed", "7")
    assert "--no-header" in refusal("fit", write(numbered), "-t", "5", "-o", "new")


def test_decimal_commas_in_every_column_below_a_title():
    table = without(plants(), "soil", "kind")
    german = "Plants, by crop\n" + text_of(table, delimiter=";").replace(".", ",")
    fit(german, "--decimal-comma", target="crop")
    found = predict(german, "--decimal-comma").stdout
    fit(table, target="crop")
    assert found == predict(table).stdout


def test_a_row_of_separators_teaches_nothing_and_gets_an_answer_in_its_place():
    expected = outcome(CLEAN)[0].splitlines()
    fit(CLEAN.replace("\n", "\n,,,\n", 1))
    found = predict(CLEAN.replace("\n", "\n,,,\n", 1), "-p").stdout.splitlines()
    assert [found[0], *found[2:]] == expected


def test_rows_of_separators_keep_their_places_across_batches(monkeypatch):
    fit(TABLE)
    text = f"{HEADER}\n{BODY}" + ",,,\n" * 50 + BODY + ",,,\n" * 50
    expected = predict(text).stdout
    monkeypatch.setattr(reader, "_BATCH_CELLS", 0)
    monkeypatch.setattr(reader, "_MIN_BATCH_ROWS", 7)
    assert predict(text).stdout == expected
    assert len(expected.splitlines()) == 1 + 210


def test_a_column_of_one_or_nothing_is_used():
    table = TABLE | {"flag": ["1" if kind == "fern" else "" for kind in TABLE["kind"]]}
    fit(without(table, "height", "soil", "leaf width"), target="kind")
    answers = columns_of(predict(table).stdout)["prediction"]
    assert [each == "fern" for each in answers] == [each == "1" for each in table["flag"]]


def test_a_repeated_identifier_gets_a_notice():
    assert re.search("'id'.*--split-by", fit(TABLE | {"id": [*range(8)] * 10}).stderr)
    assert re.search("'id'.*new groups", fit(TABLE | {"id": [*range(20)] * 4}).stderr)


def test_an_unknown_label_is_shown_beside_the_known_ones():
    fit(TABLE)
    result = predict(TABLE | {"kind": [f"{each}." for each in TABLE["kind"]]})
    assert re.search(r"'fern\.'.*knows 'fern', 'moss'", result.stderr)


@pytest.mark.parametrize(("count", "other"), [(26, "classification"), (5, "regression")])
def test_a_close_guess_of_the_task_names_the_flag(count, other):
    assert f"--task {other}" in fit(TABLE | {"kind": np.arange(80) % count}).stderr


def test_a_long_label_is_shortened():
    assert len(fit(with_cell("kind", 0, "x" * 20_000)).output) < 2000


@pytest.mark.skipif(not os.path.exists("/dev/full"), reason="no device that is always full")
def test_a_full_disk_is_named():
    assert "'/dev/full'" in refusal("fit", write(TABLE), "-t", "kind", "-o", "/dev/full")


def test_parquet_columns_that_differ_in_case_keep_their_own_names():
    frame = pd.read_parquet(write(PARQUET)).rename(columns={"height": "T", "leaf width": "t"})
    expected = outcome(frame.to_parquet())[0]
    assert predict(frame[frame.columns[::-1]].to_parquet(), "-p").stdout == expected


def test_parquets_types_give_one_answer_in_any_zone_and_from_pandas():
    frame = pd.DataFrame(visits(80) | {"kind": TABLE["kind"]})
    frame["arrived"] = frame["arrived"].dt.tz_localize("UTC").dt.tz_convert("Asia/Tokyo")
    frame["stay"] = pd.to_timedelta(np.array(TABLE["height"], float).round(), "h")
    columns = json.loads(fit(frame.to_parquet(), "--json").stdout)["columns"]
    assert (columns["dates"], columns["vectors"]) == (["arrived"], ["signs"])
    command = [*COMMAND, "predict", "model.apg", "data.csv", "-p"]
    text = subprocess.check_output(command, text=True, env=os.environ | {"TZ": "America/Lima"})
    found = np.array(list(columns_of(text).values())[1:], float).T
    frame["stay"] = frame["stay"].dt.as_unit("s")
    np.testing.assert_allclose(apg_rs.load("model.apg").predict_proba(frame), found)


@pytest.mark.parametrize("spelling", ["%d.%m.%Y", "%m/%d/%y", "%b %d, %Y", "%Y/%m/%d %I:%M %p"])
def test_a_spelling_of_dates_gives_the_result_of_iso(spelling):
    days = pd.Series(visits(80)["arrived"]).dt.floor("D")
    expected = outcome(TABLE | {"sown": days.dt.date})
    assert outcome(TABLE | {"sown": days.dt.strftime(spelling)}) == expected != outcome(TABLE)


def test_dates_that_may_have_the_day_or_the_month_first_are_not_guessed():
    result = fit(TABLE | {"sown": ["01/02/2024", "01/03/2024"] * 40}, "--json")
    assert "the day or the month" in result.stderr
    assert "sown" in json.loads(result.stdout)["columns"]["categories"]


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "is empty"),
        (f"{HEADER}\n", "no rows"),
        (CLEAN + "1,clay,2,fern,extra\n", "Line 82 has more than the 4 cells"),
        (f"Title\n{CLEAN}1,clay\n{BODY}", "Line 83 has fewer than the 4 cells"),
        (CLEAN + '1,"clay,2,fern\n' + BODY, "Line 82 has a quote that is not closed"),
        (TABLE | {"kind": ["fern"] * 80}, "only one class"),
        (TABLE | {"kind": [""] * 80}, "No row has a value"),
        (
            without(TABLE, "kind"),
            "no column 'kind'. Those found are 'height', 'soil', 'leaf width'",
        ),
        (CLEAN.replace("soil", "height"), "More than one column is named 'height'"),
        ({"kind": TABLE["kind"]}, "No column is left"),
        (FORMS["gzip"][:-30], "cut short"),
        (FORMS["bzip2"][:40] + bytes(99), "cut short or damaged"),
        (PARQUET[:-30], "cut short"),
        (PARQUET[:4] + bytes(300) + PARQUET[304:], "damaged"),
        (b"PK\x03\x04" + bytes(99), "workbook"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_a_faulty_table_is_refused_with_the_cause(content, cause, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 900)
    assert cause in fit_refusal(content)


@pytest.mark.parametrize("word", ["tall", "1_000", "inf"])
def test_a_word_among_numbers_is_refused_by_a_model_that_saw_none(word):
    fit(TABLE)
    error = refusal("predict", "model.apg", write(with_cell("height", 70, word)))
    assert f"'height' holds numbers, but row 71 has {word!r}" in error


def test_a_column_that_predict_lacks_is_named_with_those_found():
    fit(TABLE)
    error = refusal("predict", "model.apg", write(without(TABLE, "soil")))
    assert "no column 'soil'. Those found are 'height', 'leaf width', 'kind'" in error


def test_a_header_alone_gives_no_predictions():
    fit(TABLE)
    assert predict(f"{HEADER}\n").stdout == "prediction\n"


def test_an_unseen_category_is_a_warning():
    fit(TABLE)
    result = predict(with_cell("soil", 3, "peat"))
    assert re.search("apg: warning: .*'soil'.* 1 row, such as 'peat'", result.stderr)
    assert len(columns_of(result.stdout)["prediction"]) == 80
    with pytest.warns(UserWarning, match="'peat'"):
        apg_rs.load("model.apg").predict(with_cell("soil", 3, "peat"))


@pytest.mark.parametrize(
    ("name", "cells"),
    [
        ("number", range(101, 181)),
        ("PlantID", range(0, 560, 7)),
        ("tag", [f"plant-{at}" for at in range(80)]),
        ("ticket", [f"AB {at}" if at % 4 == 0 else at * 977 for at in range(80)]),
        ("code", [f"{at * 977:x}{at}z" for at in range(80)]),
    ],
)
def test_an_identifier_is_left_out_with_a_notice(name, cells):
    expected = outcome(CLEAN)
    assert re.search(f"Left out column '{name}'.*identifier", fit({name: cells} | TABLE).stderr)
    assert predict(CLEAN, "-p").stdout == expected[0]


def test_flags_overrule_what_a_column_is_taken_for():
    table = TABLE | {"day": range(80), "plot": [1, 2, 3, 4] * 20}
    flags = ["--numeric", "day", "--categorical", "plot", "--ignore", "soil", "--json"]
    columns = json.loads(fit(table, *flags).stdout)["columns"]
    assert columns["numbers"] == ["height", "leaf width", "day"]
    assert columns["categories"] == ["plot"]


@pytest.mark.parametrize(
    "labels",
    [
        ("007", "7", "010"),
        ("+1", "-1", "0"),
        ("1.0", "2.0", "1e3"),
        ("TRUE", "false", 'a,\n"b"'),
        ("9007199254740992", "9007199254740993", "1"),
    ],
)
def test_labels_come_back_as_they_were_written(labels):
    renamed = dict(zip(("fern", "moss", "reed"), labels, strict=True))
    table = TABLE | {"kind": [renamed[each] for each in TABLE["kind"]]}
    fit(table, "--neighbors", 1)
    result = predict(table)
    assert columns_of(result.stdout)["prediction"] == table["kind"]
    assert "accuracy 100.00%" in result.stderr


def test_the_spellings_of_a_number_are_one_class():
    table = {"x": [1, 2, 3, 7, 8, 9], "kind": ["1,0", "+1", "1,0", "-1", "−1", "-1"]}
    labels = columns_of(outcome(table, "--decimal-comma")[0])["prediction"]
    assert labels == ["1,0"] * 3 + ["-1"] * 3


@pytest.mark.parametrize(("mark", "flags"), [("NA", []), ("", []), ("-999", ["--missing=-999"])])
def test_a_missing_number_is_the_training_median_and_a_mark(mark, flags):
    assert "Filled 1 missing number" in fit(with_cell("height", 0, mark), *flags).stderr
    median = np.median(np.array(TABLE["height"][1:], float))
    columns = apg_rs.load("model.apg")._columns
    filled, lacking = (
        columns.transform(with_cell("height", 5, each))[5] for each in (median, mark)
    )
    assert np.flatnonzero(lacking - filled).tolist() == [1]
    assert (filled[1], lacking[1]) == (0, 1)


def test_na_in_a_text_target_is_a_class_unless_it_is_declared_missing():
    table = TABLE | {"kind": [each.replace("moss", "NA") for each in TABLE["kind"]]}
    result = fit(table, "--json")
    assert json.loads(result.stdout)["classes"] == ["NA", "fern", "reed"]
    assert "--missing 'NA'" in result.stderr
    result = fit(table, "--json", "--missing", "NA")
    assert json.loads(result.stdout)["classes"] == ["fern", "reed"]
    assert f"Left out {TABLE['kind'].count('moss')} rows without a target" in result.stderr


@pytest.mark.parametrize("cells", [["1", "2"] * 40, plants()["crop"]], ids=["classes", "values"])
def test_rows_without_a_target_are_counted_and_still_predicted(cells):
    table = TABLE | {"kind": ["", "NA", *cells[2:]]}
    result = fit(table, "--json")
    assert "Left out 2 rows without a target" in result.stderr
    assert json.loads(result.stdout)["rows"] == 78
    result = predict(table)
    assert len(columns_of(result.stdout)["prediction"]) == 80
    assert "on 78 rows" in result.stderr


@pytest.mark.parametrize("is_parquet", [False, True])
@posix_only
def test_names_stay_text(is_parquet):
    expected = outcome(CLEAN)[0]
    names = ['a" FROM x; --', "[bold]$1{0}", "\x1b[31m%s", "k'); DROP TABLE t"]
    table = dict(zip(names, TABLE.values(), strict=True))
    path = write(pd.DataFrame(table).to_parquet() if is_parquet else table, "it's [a]*?{b}.csv")
    write("a file that the name would match as a pattern", "it's abc{b}.csv")
    report = apg("fit", path, "-t", names[-1], "-o", "model.apg", "--model", "exact").stdout
    assert "[bold]$1{0}" in report
    assert "\x1b" not in report
    assert apg("predict", "model.apg", path, "-p").stdout == expected


def test_a_formula_is_written_as_text():
    labels = ["=1+1", "@SUM(A1)", "-1", "-ve"] * 20
    fit(TABLE | {"kind": labels}, "--neighbors", 1)
    result = predict(TABLE | {"=A1": ["+cmd|' /C calc'!A0"] * 80}, "--keep", "=A1")
    assert columns_of(result.stdout) == {
        "'=A1": ["'+cmd|' /C calc'!A0"] * 80,
        "prediction": ["'=1+1", "'@SUM(A1)", "-1", "-ve"] * 20,
    }
    assert "spreadsheet" in result.stderr


ROWS = np.random.default_rng(0).uniform(-1, 1, (60, 4)).round(3)
SIGNS = np.where(ROWS[:, 0] * ROWS[:, 1] + ROWS[:, 3] > 0, "+1", "-1")


def libsvm_text(rows, first=1):
    entries = (" ".join(f"{at}:{x}" for at, x in enumerate(row, first) if x) for row in rows)
    return "".join(f"{sign} {own}\n" for sign, own in zip(SIGNS, entries, strict=True))


@pytest.mark.parametrize("first", [0, 1])
@pytest.mark.parametrize("present", [[0, 1, 1, 1], [1, 1, 1, 0]])
def test_libsvm_text_takes_its_base_and_width_from_the_training_file(first, present):
    fit(libsvm_text(ROWS, first))
    expected = SVC().fit(ROWS, SIGNS).predict(ROWS * present).tolist()
    assert columns_of(predict(libsvm_text(ROWS * present, first)).stdout)["prediction"] == expected


def test_libsvm_text_may_have_comments_query_ids_crlf_and_bare_labels(monkeypatch):
    rows = ROWS * (np.arange(60) % 7 > 0)[:, None]
    text = "# plants\n\n" + libsvm_text(rows).replace(" 1:", " qid:3 1:").replace("\n", " # a:b\n")
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 300)
    fit(text.replace("\n", "\r\n"))
    expected = SVC().fit(rows, SIGNS).predict(rows).tolist()
    assert columns_of(predict(text).stdout)["prediction"] == expected
    assert columns_of(predict("+1\n-1\n").stdout)["prediction"] == expected[:1] * 2


def test_an_index_that_training_lacked_is_a_warning():
    fit(libsvm_text(ROWS))
    assert "warning: Left out 1 value with an index" in predict("+1 1:0.5 9:1\n").stderr


@pytest.mark.parametrize("line", ["+1 1:", "+1 5000000000:1", "+1 2:1 1:1", "+1 1:nan", "a 1:1"])
def test_a_faulty_line_of_libsvm_text_is_named(line, monkeypatch):
    monkeypatch.setattr(files, "_PIECE_CHARACTERS", 300)
    assert "line 61 " in refusal("fit", write(f"{libsvm_text(ROWS)}{line}\n"), "-o", "model.apg")
    assert not os.path.exists("model.apg")


@pytest.mark.skipif(not shutil.which("svm-predict"), reason="no libsvm-tools")
@pytest.mark.parametrize("trainer", ["apg", "svm-train"])
def test_libsvms_programs_and_ours_share_a_model(trainer):
    write(libsvm_text(ROWS * [1, 1, 1, 0]), "train")
    if trainer == "apg":
        apg("fit", "train", "-o", "model.libsvm")
    else:
        subprocess.run(["svm-train", "-q", "train", "model.libsvm"], check=True)
    test = write(libsvm_text(ROWS), "test")
    subprocess.run(["svm-predict", "-q", test, "model.libsvm", "theirs"], check=True)
    ours = columns_of(apg("predict", "model.libsvm", test).stdout)["prediction"]
    np.testing.assert_array_equal(np.array(ours, float), np.loadtxt("theirs"))


def test_decimal_commas_without_a_header():
    german = text_of(TABLE, delimiter=";").replace(".", ",").split("\n", 1)[1]
    flags = "--no-header", "--decimal-comma"
    assert outcome(german, *flags, target="4") == outcome(BODY, "--no-header", target="4")


@pytest.mark.parametrize("delimiter", ["\t", ";"])
def test_the_target_shows_the_delimiter_among_more_commas(delimiter):
    rows = [["a, m, x", "tags, k, z", "kind"]]
    rows += [[str(at % 7), f"p,q,r,{at % 3},s", "xy"[at % 2]] for at in range(40)]
    text = "\n".join(map(delimiter.join, rows))
    assert json.loads(fit(text, "--json").stdout)["classes"] == ["x", "y"]


def test_aligned_numbers_before_a_tab():
    text = "".join(f'{at % 9}.5   {at % 4}  {at % 2}\t"car {at % 3}"\n' for at in range(40))
    assert json.loads(fit(text, "--no-header", "--json", target="3").stdout)["classes"] == [
        "0",
        "1",
    ]


def test_a_first_row_that_starts_with_a_gap_is_no_comment():
    fit("".join(f"{at % 7},{at % 2}\n" for at in range(40)), "--no-header", target="2")
    assert len(predict("#N/A,1\n-2,1\n2,1\n", "--no-header").stdout.splitlines()) == 1 + 3


def test_a_number_as_the_target_among_words_names_the_flag():
    text = "".join(f"k{at % 3},z{at % 5},w,0.{at}5,{5 + at % 2}\n" for at in range(1, 40))
    assert "--no-header" in fit(text, target="6").stderr


def test_falling_years_are_names():
    text = "2020,2019,2018\n" + "".join(f"{at % 7},{at % 5},{at % 2}\n" for at in range(40))
    assert json.loads(fit(text, "--json", target="2018").stdout)["rows"] == 40


def test_row_names_without_quotes_or_a_heading():
    numbered = "".join(f"{at},{line}\n" for at, line in enumerate(BODY.splitlines(), 1))
    assert outcome(f"{HEADER}\n{numbered}")[0] == outcome(CLEAN)[0]


def test_a_footer_is_named():
    assert "footer" in fit_refusal(CLEAN + "Source: a survey\n")
