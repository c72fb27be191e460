import numpy as np
import pandas as pd
import pytest

from dmgpy.data import CovarianceData, collinear_columns, expand_columns, numeric_columns, numeric_values, place
from dmgpy.errors import InputError, Place
from dmgpy.spelling import suggestion


def test_every_numeric_dtype_becomes_floats():
    frame = pd.DataFrame(
        {
            "int": pd.array([1, 0, None], "Int64"),
            "bool": pd.array([True, False, None], "boolean"),
            "category": pd.Categorical([1, 0, None]),
            "object": pd.Series([1, False, None], dtype=object),
            "text": ["1", " 0.0", None],
            "e\u0301": [1.0, 0.0, np.nan],
            7: pd.array([1, 0, None], "Float32"),
        }
    )
    assert (names := numeric_columns(frame)) == ["int", "bool", "category", "object", "text", "é", "7"]
    np.testing.assert_array_equal(numeric_values(frame, names, missing=True).T, [[1, 0, np.nan]] * 7)


def test_a_stray_word_counts_as_numeric_but_text_dates_and_row_names_do_not():
    columns = {"stray": ["1", "x", "3"], "text": ["a", "b", "1"], "day": ["1.2.2020"] * 3, "Unnamed: 0": [0, 1, 2]}
    assert numeric_columns(pd.DataFrame(columns | {"time": pd.date_range("2020", periods=3)})) == ["stray"]


@pytest.mark.parametrize(
    ("cells", "message"),
    [
        ([1, "two", 3], "data, row 1, column 'score': 'two' is not a number"),
        (["1", "1_0", "3"], "'1_0' is not a number"),
        (["a", "b", "c"], "holds text, such as 'a'"),
        ([[1], [2], [3]], "holds text"),
        ([1, 2, -np.inf], "row 2, column 'score': the value is infinite"),
        ([1, 2, 1e200], "too large"),
        ([1, None, 3], "row 1, column 'score': the cell is missing"),
        ([np.nan] * 3, "wholly missing"),
        ([2, 2, 2], "constant: every value is 2"),
        ([2], "one row"),
        ([], "no rows"),
        (pd.date_range("2020", periods=3), "datetime"),
    ],
)
def test_bad_columns(cells, message):
    with pytest.raises(InputError, match=message):
        numeric_values(pd.DataFrame({"score": cells}), ["score"])


def test_flags_allow_gaps_and_constants():
    frame = pd.DataFrame({"a": [2, np.nan, 2], "b": np.nan})
    assert np.isnan(numeric_values(frame, ["a", "b"], missing=True, constant=True)).sum() == 4
    for name, message in (("a", "constant"), ("b", "wholly missing")):
        with pytest.raises(InputError, match=message):
            numeric_values(frame, [name], missing=True)


def test_absent_and_repeated_columns():
    frame = pd.DataFrame([[1, 2, 3], [4, 5, 6]], columns=["income", "a", "a"])
    assert numeric_values(frame, ["income"]).tolist() == [[1], [4]]
    for name, message in (("incme", "The nearest is income"), ("a", "several columns"), ("z", "are income, a")):
        with pytest.raises(InputError, match=message):
            numeric_values(frame, [name])


def test_a_place_is_a_line_only_while_the_index_holds_lines():
    frame = pd.DataFrame({"a": [1, 2]}, index=pd.Index([4, 9], name="line"))
    frame.attrs["source"] = "d.csv"
    assert place(frame[frame["a"] > 1], 0, "a") == Place("d.csv", 9, "a")
    assert place(frame.reset_index(), 1).line is None


def test_expand_columns():
    columns = ["Q1", "Q2", "Q3", "a:b", "h, cm", "my x"]
    assert expand_columns(None, columns) == expand_columns("", columns) == []
    assert expand_columns("Q3, Q1:Q3,my x", columns) == ["Q3", "Q1", "Q2", "my x"]
    assert expand_columns(["a:b", "h, cm"], columns) == expand_columns('a:b,"h, cm"', columns) == ["a:b", "h, cm"]
    for spec, message in (("Q3:Q1", "Write Q1:Q3"), ("q1", "nearest is Q1"), ("Q1:Q9", "no column Q9"), (":", "no")):
        with pytest.raises(InputError, match=message):
            expand_columns(spec, columns)


def test_collinear_columns_are_a_minimal_set_in_any_units():
    rows = np.random.default_rng(1).normal(size=(50, 6))
    units, names = [1e-6, 1, 1e8, 1, 1e3, 1], list("abcdef")
    rows[:, 4] = rows[:, 0] + rows[:, 2] + 1e-4 * rows[:, 4]
    assert collinear_columns(np.cov(rows * units, rowvar=False), names) == []
    rows[:, 4] = rows[:, 0] + rows[:, 2]
    assert collinear_columns(np.cov(rows * units, rowvar=False), names) == ["a", "c", "e"]
    assert collinear_columns(np.diag([1.0, 0.0]), ["a", "b"]) == ["b"]


@pytest.mark.parametrize(
    ("name", "near"),
    [("Income", "income"), ("incme", "income"), ("incoem", "income"), ("incomes", "income"), ("incone", "income")]
    + [("e1", "E1"), ("E1,", "E1"), ("my.var.1", "my var 1"), ("F1", None), ("outcome", None), ("", None)],
)
def test_suggestion(name, near):
    assert suggestion(name, ["E1", "income", "my var 1"]) == near


def matrix(rows, **labels):
    return pd.DataFrame(rows, columns=list("abc")[: len(rows[0])], **labels)


def test_a_covariance_matrix_is_completed_and_ordered():
    data = CovarianceData(matrix([[5, 1e16], [1e-12, np.nan]], index=["b", "a"]), 9)
    assert (data.matrix.to_numpy().tolist(), list(data.columns)) == ([[1e-12, 5], [5, 1e16]], ["a", "b"])
    few = np.cov(np.random.default_rng(1).normal(size=(3, 3)), rowvar=False)
    assert numeric_columns(CovarianceData(matrix(few), 3)) == ["a", "b", "c"]


@pytest.mark.parametrize(
    ("frame", "n", "message"),
    [
        (matrix([[1, 0]]), 9, "1 rows and 2 columns"),
        (matrix([[1, 0], [0, 1]], index=["a", "x"]), 9, "differ in b, x"),
        (matrix([[1, 0.2], [0.3, 1]]), 9, "not symmetric: a and b"),
        (matrix([[1, np.nan], [np.nan, 1]]), 9, "a and b is missing"),
        (matrix([[1, 0], [0, 0]]), 9, "variance of b is 0"),
        (matrix([[1, 0, 2], [0, 1, 0], [2, 0, 1]]), 9, "not positive definite.*among a, c"),
        (matrix([[1, 2], [2, 4]]), 9, "a, b are collinear"),
        (matrix([[1, 0], [0, 1]]), 2, "rank 2, but 2 rows give 1"),
        (matrix([[1]]), 1, "n is 1"),
        (matrix([[1]]), 2.5, "n is 2.5"),
    ],
)
def test_bad_covariance_matrices(frame, n, message):
    with pytest.raises(InputError, match=message):
        CovarianceData(frame, n)
