"""Every result is shown by one piece of code."""

import json
from dataclasses import dataclass
from pathlib import PurePosixPath

import numpy as np
import pandas as pd
import pytest

from dmgpy.results import MOST_ROWS_ECHOED, Result, matrix_dict, plain
from dmgpy.sampling.draws import Draws
from dmgpy.tables import Table


@dataclass(repr=False)
class Counts(Result):
    names: list[str]
    warnings: list[str]

    def facts(self):
        return {"First": self.names[0], "Empty": ""}

    def tables(self, in_full=False):
        rows = [["Heading"], *([name, str(10 * k)] for k, name in enumerate(self.names))]
        return [Table(f"Of {self.names[0]}", [self.names[0], "count"], rows, f"See {self.names[0]}.")]

    def to_dict(self):
        return {"names": self.names}


def test_text_is_aligned_by_the_width_on_screen():
    lines = ["First     a", "", "Of a", "a        count", "Heading", "a            0", "身長        10", "See a."]
    result = Counts(["a", "身長"], ["Beware."])
    assert result.to_text().splitlines() == lines
    assert repr(result).splitlines() == [*lines, "warning: Beware."]


def test_names_stay_text_in_html():
    html = Counts(["<i>"], ["<i>"])._repr_html_()
    assert "<i>" not in html and html.count("&lt;i&gt;") == 6


def test_a_large_result_is_echoed_in_short():
    result = Counts([f"v{k}" for k in range(1000)], [])
    assert "v999" in result.to_text()
    for shown in (repr(result), result._repr_html_()):
        assert "v999" not in shown and f"first {MOST_ROWS_ECHOED} of 1,001" in shown


def test_plain_values_are_strict_json():
    content = {1: np.array([0.5, np.nan]), "b": (np.int64(2), np.True_, np.inf), "c": PurePosixPath("a/b")}
    assert json.dumps(plain(content), allow_nan=False) == '{"1": [0.5, null], "b": [2, true, null], "c": "a/b"}'
    assert matrix_dict(pd.DataFrame([[1.0, np.nan]], ["r"], ["a", 2])) == {"r": {"a": 1.0, "2": None}}


def test_draws_are_found_by_either_order_and_by_alias():
    names = ["a <-> b", "a -> b", "x -- y (partial)", "p -- q <-> r"]
    draws = Draws.of_chains(np.arange(24.0).reshape(2, 3, 4), names, {"slope": "a -> b"})
    assert list(draws) == ["chain", *names] and list(draws["chain"]) == [1, 1, 1, 2, 2, 2]
    assert list(draws[["b <-> a", "slope", "y -- x (partial)", "r <-> p -- q"]]) == names
    assert list(draws[draws["chain"] == 2]["slope"]) == [13, 17, 21]
    assert "b <-> a" in draws and "b -> a" not in draws
    with pytest.raises(KeyError):
        draws["b -> a"]
