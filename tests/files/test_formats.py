"""Statistical files, workbooks, survey exports, files with no header, and published matrices."""

import re
import sys
from pathlib import Path
from zipfile import ZipFile

import numpy as np
import pandas as pd
import pytest
from openpyxl import Workbook
from pyreadstat import write_sav

from dmgpy.data import ROW_NAMES, as_data, numeric_columns, numeric_values
from dmgpy.data.categories import dummy_code, is_categorical, level_codes, ordinal_levels
from dmgpy.errors import InputError
from dmgpy.files.names import read_names
from dmgpy.files.tables import read_covariance, read_table

FORMATS = Path(__file__).parent / "formats"
SURVEYS = ["survey.sav", "survey.dta", "survey.rds", "workspace.RData"]
NAN = np.nan


@pytest.fixture
def save(tmp_path):
    def write(content, name="d.train"):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return tmp_path / name

    return write


def assert_columns(frame, columns):
    values = numeric_values(frame, list(columns), missing=True, constant=True)
    np.testing.assert_array_equal(values.T, list(columns.values()))


@pytest.mark.parametrize("name", SURVEYS)
def test_values_and_declared_missing_values(save, name):
    frame = read_table(save((FORMATS / name).read_bytes()))
    assert_columns(frame, {"größe": [1.5, NAN, 2.25, 4, 1 / 3], "n": [1, 2, NAN, 4, 7], "q": [3, 1, 2, NAN, NAN]})
    with pytest.raises(InputError, match=r"d.train, row 2, column 'größe': the cell is missing"):
        numeric_values(frame, ["größe"])


@pytest.mark.parametrize("name", SURVEYS)
def test_value_labels_order_an_item_and_name_a_covariates_levels(name):
    frame = read_table(FORMATS / name)
    assert ordinal_levels(frame, "q", (), []) == ["1", "2", "3"]
    assert level_codes(frame, "q", ["high", "mid", "low"]).tolist() == [0, 2, 1, -1, -1]
    assert level_codes(frame, "school", ordinal_levels(frame, "school", (), [])).tolist() == [0, 2, 1, 2, -1]
    assert is_categorical(frame, "school") and not is_categorical(frame, "ends")
    assert_columns(dummy_code(frame, "school"), {"school[west]": [0, 0, 1, 0, NAN], "school[east]": [0, 1, 0, 1, NAN]})


def test_a_labelled_column_that_spss_calls_a_scale_is_a_quantity():
    assert not is_categorical(read_table(FORMATS / "survey.sav"), "q")


def test_an_answer_labelled_as_none_is_suspected_and_an_empty_row_is_skipped(tmp_path):
    labels = {"q": {1: "no", 2: "yes", 3: "Don't know"}}
    write_sav(pd.DataFrame({"q": [1, 2, NAN, 3]}), str(path := tmp_path / "d.sav"), variable_value_labels=labels)
    with pytest.raises(InputError, match="row 4, column 'q': 3 looks like a code.*Don't know"):
        numeric_values(read_table(path), ["q"])
    assert_columns(read_table(path, missing=3), {"q": [1, 2, NAN]})


def test_sas():
    assert_columns(read_table(FORMATS / "plain.sas7bdat"), {"size": [1.5, NAN, 2.25, 4, 1 / 3], "n": [1, 2, NAN, 4, 7]})


def test_r_row_names_dates_scaled_columns_matrices_and_workspaces():
    frame = read_table(FORMATS / "odd.rds")
    assert (frame[ROW_NAMES].tolist(), numeric_columns(frame), frame["z"].tolist()) == (list("pqr"), ["z"], [-1, 0, 1])
    with pytest.raises(InputError, match="Give their order"):
        ordinal_levels(frame, "sorted", (), [])
    assert read_covariance(FORMATS / "matrix.rds", 9).matrix.to_dict("list") == {"a": [4, 1], "b": [1, 9]}
    with pytest.raises(InputError, match="several tables: plain, survey"):
        read_table(FORMATS / "two.RData")


def test_parquet_keeps_its_index_its_order_of_levels_and_long_ids(tmp_path):
    levels = pd.Categorical(["mid", "low", "high"], ["low", "mid", "high"], ordered=True)
    columns = {"x": [0.1, NAN, 3], "q": levels, "long": pd.array([1234567890123456789, None, 2], "Int64")}
    pd.DataFrame(columns, pd.Index([7, 8, 5], name="wave")).to_parquet(path := tmp_path / "d.parquet")
    frame = read_table(path, as_text="long")
    assert_columns(frame, {"x": [0.1, NAN, 3], "wave": [7, 8, 5]})
    assert ordinal_levels(frame, "q", (), []) == ["low", "mid", "high"]
    assert frame["long"].fillna("").tolist() == ["1234567890123456789", "", "2"]


@pytest.mark.parametrize("name", [*SURVEYS, "plain.sas7bdat", "merged.xls", "merged.ods"])
def test_a_file_that_was_cut_short(save, name):
    with pytest.raises(InputError, match="be read"):
        read_table(save((FORMATS / name).read_bytes()[:200]))


def test_an_absent_library_is_named_with_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "pyreadstat", None)
    with pytest.raises(InputError, match="pyreadstat.*`formats` extra"):
        read_table(FORMATS / "survey.sav")


def xlsx(folder, rows, *merged):
    book = Workbook()
    for row in rows:
        book.active.append(row)
    for cells in merged:
        book.active.merge_cells(cells)
    book.save(folder / "d.xlsx")
    return folder / "d.xlsx"


@pytest.mark.parametrize("name", ["merged.xls", "merged.ods", "merged.xlsx"])
def test_merged_cells_have_their_value(tmp_path, name):
    rows = [
        ["A title"],
        ["school", "Scores"],
        [None, "größe", "n"],
        ["north", 1.5, 1],
        [None, 2.25],
        ["east", 1 / 3, 4],
    ]
    frame = read_table(xlsx(tmp_path, rows, "A1:C1", "A2:A3", "B2:C2", "A4:A5") if "xlsx" in name else FORMATS / name)
    assert frame["school"].tolist() == ["north", "north", "east"]
    assert_columns(frame, {"größe": [1.5, 2.25, 1 / 3], "n": [1, NAN, 4]})


def test_formulas_with_no_stored_value_and_errors_are_not_missing_cells(tmp_path):
    for path in (xlsx(tmp_path, [["a", "b", "c"], [1, 2, 3], [4, 5, "=A3+B3"]]), FORMATS / "formula.ods"):
        with pytest.raises(InputError, match="line 3, column 3: the cell holds a formula with no stored value"):
            read_table(path)
    with pytest.raises(InputError, match="line 3, column 'b': '#DIV/0!' is not a number"):
        numeric_values(read_table(xlsx(tmp_path, [["a", "b"], [1, 2], [3, "#DIV/0!"], [5, 6]])), ["b"], missing=True)


@pytest.mark.parametrize(("kind", "stored", "value"), [(b"n", b"9", 9), (b"str", b"", NAN)])
def test_a_formula_gives_its_stored_value_which_may_be_empty_text(tmp_path, kind, stored, value):
    written = ZipFile(xlsx(tmp_path, [["a", "b"], [1, 2], [4, "=A3+5"]]))
    with ZipFile(tmp_path / "saved.xlsx", "w") as saved:
        for name in written.namelist():
            cell = b'<c r="B3" t="%s"><f>A3+5</f><v>%s</v></c>' % (kind, stored)
            saved.writestr(name, re.sub(rb'<c r="B3".*?</c>', cell, written.read(name)))
    assert_columns(read_table(tmp_path / "saved.xlsx"), {"b": [2, value]})


def test_columns_kept_as_text_are_as_they_were_written(save, tmp_path):
    ids = ["00123", "1E5", "NA", "1234567890123456789", "-99", "1.50"]
    rows = [["id", "x"], *([name, k] for k, name in enumerate(ids))]
    for path in (save("".join(f"{name},{x}\n\n" for name, x in rows)), xlsx(tmp_path, rows)):
        frame = read_table(path, as_text=["id"], missing=-99)
        assert frame.to_dict("list") == {"id": ids, "x": list(range(6))}
    for name in SURVEYS:
        kept = read_table(FORMATS / name, as_text="id,n").iloc[:3]
        assert (kept["id"].tolist(), kept["n"].fillna("").tolist()) == (ids[:3], ["1", "2", ""])


def test_extended_missing_values_in_text(save):
    assert_columns(read_table(save("a,b\n1,.a\n.z,2\n3,*\n4,5\n")), {"a": [1, NAN, 3, 4], "b": [NAN, 2, NAN, 5]})


QUESTIONS = 'Start Date,"How are you,\nall in all?",How old are you?\n'
IMPORT_IDS = '"{""ImportId"":""startDate"",""timeZone"":""Z""}","{""ImportId"":""QID1""}","{""ImportId"":""QID2""}"\n'


@pytest.mark.parametrize(
    "header",
    [
        "StartDate,Q1,Q2\n" + QUESTIONS + IMPORT_IDS,
        "StartDate,Q1,Q2\n" + IMPORT_IDS,
        "sep=,\nWave 1,,\n\nStartDate,Q1,Q2\n" + QUESTIONS + IMPORT_IDS,
        "StartDate,Q1,Q2\nStart Date,Mood,Age\n",
        "day,Q1,Q2\n" + QUESTIONS,
        "Respondent ID,Rate these,Q2\n,Q1,Response\n",
    ],
)
def test_survey_exports(save, header):
    frame = read_table(save(header + "2020-01-01,1,30\n2020-01-02,,41\n2020-01-03,3,25\n"))
    assert_columns(frame, {"Q1": [1, NAN, 3], "Q2": [30, 41, 25]})
    assert frame.index[0] == header.count("\n") + 1


@pytest.mark.parametrize(
    "text",
    [
        "   1.500   -2.000   *\n   2.250    4.000   7\n",
        "1.5,-2,\n2.25,4,7\n",
        "1.5,-2,.,\n2.25,4,7,\n",
        "1,5;-2;NA\n2,25;4;7\n",
        "1,5 -2 .\n2,25 4 7\n",
        "y2,a,y1\n,1.5,-2\n7,2.25,4\n",
    ],
)
def test_files_with_no_header(save, text):
    frame = read_table(save(text), names="a,y1,y2")
    assert_columns(frame, {"a": [1.5, 2.25], "y1": [-2, 4], "y2": [NAN, 7]})
    assert frame.index[-1] == text.count("\n")


@pytest.mark.parametrize("names", ["a y1 y2", "a\ny1\ny2\n", "a, y1-y2", "NAMES ARE a y1-y2;", '"a","y1","y2"\n'])
def test_names_in_an_option_or_a_file(save, names):
    assert read_names(names) == read_names(str(save(names, "names.txt"))) == ["a", "y1", "y2"]


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("1.5 2 3\n4 5 6\n", None, "--names"),
        ("1.5 2 3\n4 5 6\n", "a,b", "the rows have 3 cells, but 2 names are given"),
        ("1.5 2\n4 5\n6\n7 8\n", "a,b", "line 3: the row has 1 cell, but the list of names calls for 2"),
        ("x y\n1 2\n3 4\n", "a,b", "has other names already: x, y"),
        ("1 2\n3 4\n", "a,a", "a is given 2 times"),
        ("1 2\n3 4\n", "absent.txt", "no such file of names"),
    ],
)
def test_names_that_do_not_fit(save, text, names, message):
    with pytest.raises(InputError, match=message):
        read_table(save(text), names=names)


PUBLISHED = [
    (",a,b,M\na,1\nb,.5,1\nM,.25,-.5,1\nSD,2,3,4\nMEAN,10,20,30\n", None),
    ("a b M\n1\n.5 1\n.25 -.5 1\nStd. Dev. 2 3 4\nMeans 10 20 30\n", None),
    ("x;a;b;M\nMEAN;10;20;30\nSTDDEV;2;3;4\nN;50;50;50\na;1;0,5;0,25\nb;0,5;1;-0,5\nM;0,25;-0,5;1\n", None),
    ("name,Mean,SD,a,b,M\na,10,2,1,,\nb,20,3,.5,1,\nM,30,4,.25,-.5,1\n", None),
    ("a,b,M\n4,3,2\n3,9,-6\n2,-6,16\nmean,10,20,30\n", None),
    ("MEAN 10 20 30\nSD 2 3 4\n1\n.5 1\n.25 -.5 1\n", "a,b,M"),
    ("4 3 9 2\n-6 16\nMEAN 10 20 30\n", "a,b,M"),
    ("4,3,2\n,9,-6\n,,16\nMEAN,10,20,30\n", "a,b,M"),
    ("a 4\nb 3 9\nM 2 -6 16\nMEAN 10 20 30\n", "a,b,M"),
]


@pytest.mark.parametrize(("text", "names"), PUBLISHED)
def test_published_matrices_are_read_with_n_and_refused_without(save, text, names):
    data = read_covariance(save(text), 50, names=names)
    assert data.matrix.to_dict("list") == {"a": [4, 3, 2], "b": [3, 9, -6], "M": [2, -6, 16]}
    assert data.mean.to_dict() == {"a": 10, "b": 20, "M": 30}
    with pytest.raises(InputError, match="is a covariance or correlation matrix.*--n"):
        as_data(read_table(save(text), names=names))


@pytest.mark.parametrize(
    ("text", "names", "message"),
    [
        ("10 20 30\n1\n.5 1\n.25 -.5 1\n", "a,b,c", "start any row of means or SDs with the word"),
        (".5\n.25 -.5\n", "a,b,c", "keep the diagonal"),
        (",a,b\na,.8\nb,.5,.9\nSD,2,3\n", None, "a has 0.8 on the diagonal"),
        (",a,b\na,1\nb,.5,1\nSD,2\n", None, "line 4: the row SD has 1 numbers"),
        (",a,b\na,1\nb,.5,1\nSD,2,0\n", None, "the SD of b is 0"),
    ],
)
def test_matrices_that_are_ambiguous(save, text, names, message):
    with pytest.raises(InputError, match=message):
        read_covariance(save(text), 50, names=names)
