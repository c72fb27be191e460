"""Missing-value codes, outliers, ids, and what else makes data other than they seem."""

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

from dmgpy.data import CovarianceData, as_data, data_warnings, measured_columns, missing_codes, numeric_values
from dmgpy.data.categories import ordinal_levels
from dmgpy.data.suspected import suspected_codes
from dmgpy.errors import InputError
from dmgpy.spelling import check_encoding

RNG = np.random.default_rng(1)
SCORES = RNG.normal(5, 1.2, 300).round(2)
ITEM = RNG.integers(1, 5, 300).astype(float)
AGES = RNG.integers(18, 81, 300).astype(float)
INCOMES = RNG.lognormal(8, 1, 300).round()


@pytest.mark.parametrize(
    ("column", "planted"),
    [
        (SCORES, [-99]),
        (SCORES, [999] * 3 + [-99]),
        (SCORES, [99.9] * 2),
        (SCORES, [-999] * 400),
        (SCORES[:6], [-99]),
        (ITEM, [-9] * 15),
        (ITEM, [9]),
        (ITEM, [7, 8, 8, 9, 9]),
        (ITEM, [98, 99]),
        (ITEM, [-1, -1]),
        (ITEM % 2, [9] * 5),
        (ITEM - 3, [-9] * 5),
        (AGES, [99] * 12),
        (AGES, [-1] * 6),
        (INCOMES, [-9, -8]),
        (INCOMES, [9999] * 20),
    ],
)
def test_codes_are_found(column, planted):
    assert suspected_codes(np.append(column, planted)) == sorted(set(planted))


@pytest.mark.parametrize(
    "column",
    [
        np.append(RNG.integers(20, 95, 100), 99),
        np.append(RNG.integers(1, 99, 300), [99] * 30),
        np.append(RNG.integers(0, 4, 100), -1),
        np.append(INCOMES, 999),
        np.append(AGES, 88),
        *(np.repeat(levels, 40) for levels in ([-1, 1], [-3, -2, -1, 1, 2, 3], [1, 3, 5, 7, 9], [1, 3, 9], [0, 9])),
        *(np.repeat(levels, 40) for levels in ([0, 1, 2, 3, 4, 5, 7], [1, 2, 4, 8], [0, 3, 6, 9], [0, 33, 66, 99])),
        np.repeat([52, 55, 61, 64, 66, 70, 73, 88], 12),
    ],
)
def test_real_values_are_no_codes(column):
    assert suspected_codes(column.astype(float)) == []


def coded():
    return pd.DataFrame({"x": [*SCORES, -99, 5], "q": [*ITEM, 9, 9], "age": [*AGES, 9, 999]})


def test_the_message_names_every_code_and_its_remedy_works():
    with pytest.raises(InputError, match=r"row 300, column 'x': -99 looks like a code.*q \(9\), age \(999\)") as stop:
        numeric_values(coded(), ["x", "q", "age"])
    assert "--missing x=-99,q=9,age=999 " in stop.value.remedy
    assert numeric_values(as_data(coded(), "x=-99"), ["x"], missing=True).shape == (302, 1)


@pytest.mark.parametrize(
    "missing",
    ["x=-99,q=9,age=999", "-99, 999; q=9", ["-99 999", "x,q=9"], "-99,999,x:q=8,9", {"x": -99, "q": [9], "age": "999"}],
)
def test_ways_to_settle_codes(missing):
    frame = coded()
    settled = as_data(as_data(frame, missing))
    values = numeric_values(settled, ["x", "q", "age"], missing=True)
    np.testing.assert_array_equal(values[300:], [[np.nan, np.nan, 9], [5, np.nan, np.nan]])
    assert frame.equals(coded()) and not frame.attrs


def test_one_settled_code_does_not_excuse_another_but_none_does():
    with pytest.raises(InputError, match="999 looks like a code"):
        numeric_values(as_data(coded(), -99), ["x", "age"], missing=True)
    for missing in ("-99,none", "-99,age=none"):
        assert numeric_values(as_data(coded(), missing), ["x", "age"], missing=True)[-1].tolist() == [5, 999]


@pytest.mark.parametrize(
    ("missing", "message"), [("agee=1", "nearest is age"), ("age", "age=CODE"), ("age=", "incomplete"), (True, "True")]
)
def test_bad_settlements(missing, message):
    with pytest.raises(InputError, match=message):
        as_data(coded(), missing)


def test_a_code_in_one_item_is_suspected_in_the_next():
    frame = pd.DataFrame({"a": [*ITEM, 9], "b": [*np.minimum(ITEM + ITEM[::-1] - 1, 7), 9], "age": [*AGES % 30, 9]})
    assert numeric_values(frame, ["b"])[-1] == 9
    with pytest.raises(InputError, match="--missing a=9,b=9 "):
        numeric_values(frame, ["a", "b", "age"])
    with pytest.raises(InputError, match="--missing b=9 "):
        numeric_values(as_data(frame, "a=9"), ["a", "b", "age"], missing=True)


def test_words_and_categories_can_be_codes():
    frame = pd.DataFrame({"x": ["1", "refused", "3"], "q": pd.Categorical(["a", "refused", "b"], ordered=True)})
    settled = as_data(frame, "refused")
    np.testing.assert_array_equal(settled["x"], [1, np.nan, 3])
    assert ordinal_levels(settled, "q", (), warnings := []) == ["a", "b"] and not warnings


def test_new_rows_take_the_codes_of_the_training_rows_and_are_judged_beside_them():
    new = pd.DataFrame({"x": [-99.0]})
    assert as_data(new, missing_codes(as_data(coded(), "-99,age=999")))["x"].isna().all()
    with pytest.raises(InputError, match="-99 looks like a code"):
        numeric_values(new, ["x"], constant=True, training=SCORES[:, None])


def test_a_code_is_no_ordinal_level_unless_it_is_declared():
    frame = pd.DataFrame({"q": [*ITEM, *[-9] * 15]})
    for table in (frame, frame.astype("category")):
        with pytest.raises(InputError, match="--missing -9"):
            ordinal_levels(table, "q", (), [])
        assert ordinal_levels(as_data(table, -9), "q", (), []) == list("1234")
    assert ordinal_levels(frame, "q", ["-9", *"1234"], []) == ["-9", *"1234"]


def test_an_unordered_categorical_is_asked_for_its_order():
    frame = pd.DataFrame({"q": pd.Categorical(["low", "mid", "high"])})
    with pytest.raises(InputError, match="Give their order"):
        ordinal_levels(frame, "q", (), [])
    assert ordinal_levels(frame, "q", ["low", "mid", "high"], []) == ["low", "mid", "high"]


def test_a_gross_outlier_is_named_with_what_it_moves():
    frame = pd.DataFrame({"x": SCORES, "y": SCORES + ITEM / 10, "income": INCOMES})
    assert data_warnings(frame, ["x", "y"]) == []
    frame.loc[11, "x"] = 7750
    (warning,) = data_warnings(frame, ["x", "y"])
    assert "row 11, column 'x': 7750 is an outlier" in warning
    assert (
        f"to {frame['x'].std():.4g}, and its correlation with y from 1.00 to {frame['x'].corr(frame['y']):.2f}"
        in warning
    )


def test_ids_and_running_numbers_are_not_measurements():
    rows = np.arange(300)
    ids = {"X": rows + 1, "code": np.delete(np.arange(101, 403), [5, 50]), "subjectID": rows // 3, "case": rows[::-1]}
    others = {"x": SCORES, "rank": RNG.permutation(300) + 1, "year": rows + 1700, "paid": AGES, "sorted": np.sort(AGES)}
    frame = pd.DataFrame(ids | others)
    assert measured_columns(frame) == (list(others), [f"Left out as an id or a running number: {', '.join(ids)}."])
    assert measured_columns(frame, named=ids) == (list(frame), [])


def test_a_matrix_is_no_table_of_rows():
    covariance = pd.DataFrame({"x": SCORES, "q": ITEM, "age": AGES}).cov()
    for matrix in (
        covariance,
        covariance.reset_index(),
        covariance.reset_index(drop=True).where(np.tri(3, dtype=bool)),
    ):
        with pytest.raises(InputError, match=r"CovarianceData\(matrix, n\)"):
            as_data(matrix)
    for rows in (np.eye(3), SCORES[:9].reshape(3, 3)):
        assert as_data(pd.DataFrame(rows)).shape == (3, 3)
    assert CovarianceData(covariance, 300, [1, 2, 3]).mean.to_dict() == {"x": 1, "q": 2, "age": 3}


def test_other_kinds_of_table():
    columns = {"a": [1.5, None, 3.0], "b": [1, 2, None]}
    frame = pd.DataFrame(columns)
    for data in (columns, pl.DataFrame(columns), pa.table(columns), frame.to_dict("records"), frame.to_records(False)):
        pd.testing.assert_frame_equal(as_data(data), frame)
    levels = pl.Series("q", ["mid", "high", "low", None], pl.Enum(["low", "mid", "high"]))
    assert ordinal_levels(as_data(levels.to_frame()), "q", (), []) == ["low", "mid", "high"]


@pytest.mark.parametrize(
    ("data", "message"),
    [("d.csv", "read_table"), (np.ones((5, 2)), "no column names"), ({"a": [1], "b": [1, 2]}, "length"), (3, "int")],
)
def test_what_is_no_table(data, message):
    with pytest.raises(InputError, match=message):
        as_data(data)


def test_a_name_in_another_code_page():
    with pytest.raises(InputError, match="věk is not a column, but vìk is: the table seems to be in Windows-1250"):
        check_encoding("věk", ["x", "věk".encode("cp1250").decode("cp1252")])
    with pytest.raises(InputError, match="this text seems to be in Windows-1250"):
        check_encoding("vìk", ["věk"])
    assert check_encoding("věk", ["výška"]) is None
