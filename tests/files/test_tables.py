import io
import unicodedata

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmgpy.data import ROW_NAMES, CovarianceData, numeric_columns, numeric_values
from dmgpy.errors import InputError
from dmgpy.files import layout
from dmgpy.files.tables import read_matrix, read_table
from dmgpy.files.text import read_text

CLEAN = "größe,b,school\n1.5,-2,Grant White\n2.25,,Zürich\n1234.5,4,Zürich\n"
VALUES = [[1.5, -2], [2.25, np.nan], [1234.5, 4]]
GERMAN = CLEAN.replace(",", ";").replace(".", ",")
R_TABLE = '"größe" "b" "school"\n"1" 1.5 -2 "Grant White"\n"2" 2.25 NA "Zürich"\n"3" 1234.5 4 "Zürich"\n'


@pytest.fixture
def save(tmp_path):
    def write(content):
        path = tmp_path / "d.train"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


def workbook(*sheets):
    from openpyxl import Workbook

    book, content = Workbook(), io.BytesIO()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(content)
    return content.getvalue()


SAME = {
    "clean": CLEAN,
    "tabs": CLEAN.replace(",", "\t"),
    "bars": CLEAN.replace(",", "|"),
    "semicolons": CLEAN.replace(",", ";"),
    "spaces around cells": CLEAN.replace(",", " , "),
    "decimal commas": GERMAN,
    "decimal commas and tabs": GERMAN.replace(";", "\t"),
    "quoted decimal commas": "".join('"' + line.replace(";", '","') + '"\n' for line in GERMAN.splitlines()),
    "thousands points": GERMAN.replace("1234", "1.234"),
    "thousands spaces": GERMAN.replace("1234", "1\xa0234"),
    "thousands commas": CLEAN.replace("1234.5", '"1,234.5"'),
    "typographic minus": CLEAN.replace("-", "−"),
    "windows": CLEAN.replace("\n", "\r\n").encode("cp1252"),
    "old mac line ends": CLEAN.replace("\n", "\r"),
    "byte-order mark": CLEAN.encode("utf-8-sig"),
    "utf-16": CLEAN.replace(",", "\t").encode("utf-16"),
    "utf-16 big-endian": ("\ufeff" + CLEAN).encode("utf-16-be"),
    "decomposed accents": unicodedata.normalize("NFD", CLEAN),
    "no last line end": CLEAN.strip(),
    "title": "Survey of 2020, wave 1\n\n" + CLEAN,
    "touching title": "Survey\n" + CLEAN,
    "padded title": "Survey;;\nExported;2020;\n" + GERMAN,
    "title as wide as the table": "One, two, three\n\n" + CLEAN,
    "separator line": "sep=;\n" + GERMAN,
    "empty rows": "\n" + CLEAN.replace("\n", "\n\n,,\n  \n"),
    "trailing separators": CLEAN.replace("\n", ",\n"),
    "trailing separators under the header": CLEAN.replace("\n", ",\n").replace("school,", "school"),
    "trailing separator in the header": CLEAN.replace("school", "school,"),
    "empty first column": "".join(f",{line}\n" for line in CLEAN.splitlines()),
    "write.table": R_TABLE,
    "write.table with a title": "My data\n" + R_TABLE,
    "write.table with a title as wide": "My own data\n" + R_TABLE,
    "write.table with tabs": R_TABLE.replace(" ", "\t").replace("Grant\t", "Grant "),
    "write.csv": '"",' + R_TABLE.replace(" ", ",").replace("Grant,", "Grant "),
    "write.csv2": '"";' + R_TABLE.replace(" ", ";").replace("Grant;", "Grant ").replace(".", ","),
    "pandas": pd.read_csv(io.StringIO(CLEAN)).to_csv(),
    "aligned": ' größe\tb  school \n  1.5 \t-2 "Grant White"\n2.25  NA\tZürich  \n \n1234.5 4 Zürich\n',
    "savetxt": '# größe b school\n1.5e0 -2 "Grant White"\n2.25 nan Zürich\n1234.5 4 Zürich\n',
} | {
    f"missing as {word!r}": CLEAN.replace(",,", f",{word},")
    for word in [" ", "NA", "N/A", "NaN", ".", "?", "#NULL!", "None"]
}


def assert_clean(frame):
    assert [name for name in frame if name != ROW_NAMES] == ["größe", "b", "school"]
    assert numeric_columns(frame) == ["größe", "b"]
    assert frame["größe"].dtype == frame["b"].dtype == float
    np.testing.assert_array_equal(frame[["größe", "b"]], VALUES)
    assert frame["school"].tolist() == ["Grant White", "Zürich", "Zürich"]


@pytest.mark.parametrize("form", SAME)
def test_every_way_of_saving_gives_the_same_table(save, form):
    assert_clean(read_table(save(SAME[form])))


def test_a_workbook_is_read_from_its_first_sheet_of_data_by_row_number(save):
    rows = [["größe", "b", "school"], [1.5, -2, "Grant White"], [], [2.25, None, "Zürich"], ["1234.5", 4, "Zürich"]]
    frame = read_table(save(workbook([["Notes"], ["Version", 2]], [["Survey"], [], *([None, *row] for row in rows)])))
    assert_clean(frame)
    assert frame.index.tolist() == [4, 6, 7]


def test_the_index_holds_line_numbers_past_titles_gaps_and_cells_of_several_lines(save):
    frame = read_table(path := save('Title\n\na,note\n1,"x\ny"\n\n2,z\n3,z'))
    assert (frame.index.tolist(), frame.attrs["source"]) == ([4, 7, 8], str(path))


@pytest.mark.parametrize(
    ("text", "columns"),
    [
        ("x\n1,5\n2,25\n", {"x": [1.5, 2.25]}),
        ("my x\n1\n2\n", {"my x": [1, 2]}),
        ("a,b\n1,5\n2,25\n", {"a": [1, 2], "b": [5, 25]}),
        ("a b\n1,5 2\n3 4,5\n", {"a": [1.5, 3], "b": [2, 4.5]}),
        ("a b\n1\t2\n3\t4\n", {"a": [1, 3], "b": [2, 4]}),
        ("a\tb\n1 2\n3 4\n", {"a": [1, 3], "b": [2, 4]}),
        ("a b\tc\n1\t2\n3\t4\n", {"a b": [1, 3], "c": [2, 4]}),
        ("Table 1\n\tmy x\ty\n0\t1\t2\n1\t3\t4\n", {ROW_NAMES: ["0", "1"], "my x": [1, 3], "y": [2, 4]}),
        ("a b\n1 200\n3 400\n", {"a": [1, 3], "b": [200, 400]}),
        ("a,b\n1,200\n3,400\n", {"a": [1, 3], "b": [200, 400]}),
        ("h, cm;w, kg\n1,5;2,5\n3,5;4,5\n", {"h, cm": [1.5, 3.5], "w, kg": [2.5, 4.5]}),
        ('"h, cm"\n1\n2\n', {"h, cm": [1, 2]}),
        ("a;b\n3,060;0,5\n1,250;2\n", {"a": [3.06, 1.25], "b": [0.5, 2]}),
        ("a,b\n1,2\n", {"a": [1], "b": [2]}),
        ("a,b\n", {"a": [], "b": []}),
        ("0,1\n0.5,2\n1.5,3\n", {"0": [0.5, 1.5], "1": [2, 3]}),
        ('"7","3"\n1,2\n3,4\n', {"7": [1, 3], "3": [2, 4]}),
        ("id,2019,2020\n1,2.5,3\n2,4.5,5\n", {"id": [1, 2], "2019": [2.5, 4.5], "2020": [3, 5]}),
        ("1a,NA,数学\n1,2,3\n4,5,6\n", {"1a": [1, 4], "NA": [2, 5], "数学": [3, 6]}),
        ("from,to\na,b\nc,d\n", {"from": ["a", "c"], "to": ["b", "d"]}),
        ("from to\na b\nc d\n", {"from": ["a", "c"], "to": ["b", "d"]}),
        ("pain,x\nNone,1\n-,2\nSome,3\n", {"pain": ["None", "-", "Some"], "x": [1, 2, 3]}),
        ("kids,x\n1,1\n2,2\n3+,3\n", {"kids": ["1", "2", "3+"], "x": [1, 2, 3]}),
        ("note,x\n1 2 3 4,1\n5 6 7 8,2\n", {"note": ["1 2 3 4", "5 6 7 8"], "x": [1, 2]}),
        ("ok,x\nTRUE,1\nFALSE,2\n", {"ok": [True, False], "x": [1, 2]}),
        ("x,y\n99999999999999999999999,1\n1,2\n", {"x": [1e23, 1], "y": [1, 2]}),
        ("x\n100000000.00000001\n0.000000000000000000123\n", {"x": [100000000.00000001, 1.23e-19]}),
    ],
)
def test_tables_that_are_easy_to_misread(save, text, columns):
    assert read_table(save(text)).to_dict("list") == columns


MANY = "1,2\n3,4\n" * 150


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("a;b\n3,060;1\n4,100;2\n", "line 2, column 'a': '3,060' is ambiguous"),
        ('a,b\n12,1.5\n"3,060",2\n', "line 3, column 'a': '3,060' is ambiguous"),
        ("a;b\n980;1,5\n3.060;2,5\n", "line 3, column 'a': '3.060.*decimal"),
        ("a;b\n1.980;1,5\n3.060;2,5\n", "line 2, column 'a': '1.980' is ambiguous"),
        ("a;b\n980;1\n3.060;2\n", "line 3, column 'a': '3.060' is ambiguous"),
        ("a;b\n0,5;1\n1,5;1\n2.5;2\n", "line 4, column 'a': '2.5.*decimal"),
        ("a;b\n0,5;1\nten;2\n1,5;3\n", "line 3, column 'a': 'ten' is not a number"),
        ("a,b\nten,1\n2,2\n3,3\n", "line 2, column 'a': 'ten' is not a number"),
        ("a,b\n5%,1\n7%,2\n", "line 2, column 'a': '5%' is not a plain number"),
        ("a,b\n1,Inf\n2,3\n", "line 2, column 'b': the value is infinite"),
        ("a,b,a\n1,2,3\n", "line 1: the name a is repeated, in columns 1 and 3"),
        ("é,e\u0301\n1,2\n", "line 1: the name é is repeated"),
        ("a,b,c\n1,2,3\n4,5\n7,8,9\n", "line 3: the row has 2 cells, but the header, on line 1, calls for 3"),
        ("a b c\n1 2\n4 5 6\n7 8 9\n", "line 2: the row has 2 cells"),
        ("a,b\n1,2,3\n4,5\n6,7\n", "line 2: the row has 3 cells"),
        ("a,b\n1,2\n4,5,6\n", "line 3: the row has 3 cells"),
        ("a b c d\n1 2\n3 4\n", "line 2: the row has 2 cells"),
        ("a,b\n1,2,3,4\n5,6,7,8\n", "line 2: the row has 4 cells"),
        ("a,b\n1,2,3,4\n5,6,7\n", "line 2: the row has 4 cells, but the header, on line 1, calls for 2"),
        ("a b\n1 2 3 4\n", "line 2: the row has 4 cells"),
        ("a b\n1 2 3 4\n5\n", "line 2: the row has 4 cells"),
        ("a b c\n1 2\n", "line 2: the row has 2 cells"),
        ("a b\n1\n2\n3 4\n", "line 2: the row has 1 cell"),
        (f"a,b\n{MANY}5\n", "line 302: the row has 1 cell"),
        (f"a,b\n{MANY}5,6,7\n{MANY}", "line 302: the row has 3 cells"),
        (f'a,b\n{MANY}5,"6\n{MANY}', "line 302: a double quote opens here"),
        ('a,b\n1,"x"\n2,"y\n3,"z"\n4,"w"\n', "line 3: a double quote opens here"),
        ("a b\n1.5 2 3\n2.5 4 5\n", "line 1: the header has one name fewer"),
        ("a,b\n1,5,3\n1,25,4\n", "line 1: the header has one name fewer"),
        ("a,,c\n1,2,3\n4,5,6\n", "line 1: column 2 has no name"),
        ("1.5 2.5\n3.5 4.5\n", "line 1: the table starts with numbers"),
        ("1,2,3\n3,1,2\n2,2,1\n", "line 1: the table starts with numbers"),
        ("h,w\ncm,kg\n1,2\n3,4\n", "line 2: both this line and line 1 could be the header"),
        ("id,a\nx,1\ny,2\nz,4\nTotal,7\n", "line 5: the last row is a total"),
        ("a,b\n1,1\n2,1\n3,1\n4,1\n5,2\n15,6\n", "line 7: the last row is a total"),
        ("\n \n", "holds no table"),
        (b"$FL2\0\0\x01\x81", "not text"),
        (b"PK\x03\x04 and no more", "no .xlsx, .xls or .ods workbook"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_what_is_ambiguous_or_wrong_is_refused_with_its_place(save, content, message):
    with pytest.raises(InputError, match=message):
        frame = read_table(save(content))
        numeric_values(frame, numeric_columns(frame), missing=True)


def test_decimal_commas_that_first_appear_far_down(save):
    assert read_table(save("a;b\n" + "1;2\n3;5\n" * 200 + "0,5;1\n"))["a"].iloc[-1] == 0.5


def test_a_stray_word_at_the_end_of_a_long_table(save):
    frame = read_table(save("a;b\n" + "1,5;2\n" * 300_000 + "oops;1\n"))
    with pytest.raises(InputError, match="line 300002, column 'a': 'oops' is not a number"):
        numeric_values(frame, ["a"])


def test_limits(save, monkeypatch):
    with pytest.raises(InputError, match="line 2: the line is over the limit"):
        read_table(save("a\n" + "1" * (layout.MAX_LINE_LENGTH + 1)))
    monkeypatch.setattr(layout, "MAX_COLUMNS", 2)
    with pytest.raises(InputError, match="the limit is 2"):
        read_table(save("a,b,c\n1,2,3\n"))


@given(
    rows=st.lists(st.tuples(*[st.floats(-1e9, 1e9) | st.just(np.nan)] * 2, st.integers(0, 5)), min_size=1, max_size=5),
    form=st.sampled_from([(",", "."), (";", "."), (";", ","), ("\t", ","), ("\t", "."), (" ", "."), (" ", ",")]),
    index=st.booleans(),
)
def test_what_pandas_writes_comes_back(tmp_path_factory, rows, form, index):
    frame, path = pd.DataFrame([*rows, (0.5, -0.5, 1)], columns=["a b", "é", "3c"]), tmp_path_factory.mktemp("t") / "t"
    frame.to_csv(path, sep=form[0], decimal=form[1], index=index, index_label=False, na_rep="NA")
    table = read_table(path)
    assert numeric_columns(table) == list(frame)
    np.testing.assert_array_equal(table[list(frame)], frame)


@given(st.lists(st.sampled_from([*',;\t "\n\n\n#.-', "1", "2,5", "0.5", "a", "b", "NA"]), max_size=25).map("".join))
def test_any_text_gives_a_table_or_a_message(tmp_path_factory, text):
    path = tmp_path_factory.mktemp("t") / "t"
    path.write_text(text)
    for read in (read_table, read_matrix):
        try:
            assert read(path).columns.is_unique
        except InputError as error:
            assert error.place.source == str(path)


@pytest.mark.parametrize(
    "text",
    [
        "a,b,c\n4,1,0.5\n1,9,-2\n0.5,-2,16\n",
        '"","a","b","c"\n"a",4,1,0.5\n"b",1,9,-2\n"c",0.5,-2,16\n',
        "name;a;b;c\nc;0,5;-2;16\na;4;1;0,5\nb;1;9;-2\n",
        "a b c\n4\n1 9\n0.5 -2 16\n",
        "Covariances\n\na b c\na 4\nb 1 9\nc 0.5 -2 16\n",
        ",a,b,c\na,4\nb,1,9\nc,0.5,-2,16\n",
        ",a,b,c\na,4,,\nb,1,9,\nc,0.5,-2,16\n",
        "a,b,c\n4,,\n1,9,\n0.5,-2,16\n",
        "a,b,c\n4,1,0.5\n,9,-2\n,,16\n",
    ],
)
def test_matrices_in_every_form(save, text):
    matrix = CovarianceData(read_matrix(save(text)), 10).matrix
    assert matrix.index.tolist() == matrix.columns.tolist() == ["a", "b", "c"]
    np.testing.assert_array_equal(matrix, [[4, 1, 0.5], [1, 9, -2], [0.5, -2, 16]])


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("a,b\n1,2\n", "no row names"),
        (",a,b\nx,1,2\nx,3,4\n", "line 3: the row name x is repeated"),
        (",a,b\nx,1,2\ny,3,four\n", "line 3, column 'b': 'four' is not a number"),
    ],
)
def test_bad_matrices(save, text, message):
    with pytest.raises(InputError, match=message):
        read_matrix(save(text))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
@pytest.mark.parametrize("text", ["é -> b\n", "“größe” –> µ\n€ <-> ß\n", "# coding: cp1252\nà->é\n", "a", ""])
def test_short_texts_keep_their_accents(save, text, encoding):
    assert read_text(save(text.encode(encoding))) == text


def test_a_file_that_cannot_be_read(tmp_path):
    for path in (tmp_path, tmp_path / "absent"):
        with pytest.raises(InputError, match="cannot read the file"):
            read_table(path)


@pytest.mark.parametrize("answers", [["None", "1", "2", "3+"], ["-", "+", "2", "2"]])
def test_an_answer_that_looks_missing_is_kept_among_words_and_numbers(save, answers):
    text = "y,answer\n" + "".join(f"{k}.5,{answer}\n" for k, answer in enumerate(answers * 3))
    assert read_table(save(text))["answer"].tolist() == answers * 3
