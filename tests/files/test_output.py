import csv
import errno
import hashlib
import json

import numpy as np
import pandas as pd
import pytest

from dmgpy.errors import InputError
from dmgpy.files.delimited import EXACT_FLOATS
from dmgpy.files.ledger import replacing
from dmgpy.files.output import check_writable, file_hash, to_json, with_suffix, write_csv
from dmgpy.files.tables import read_matrix, read_table


@pytest.mark.parametrize(
    ("fault", "raised"),
    [(OSError(errno.ENOSPC, "No space left"), InputError), (KeyboardInterrupt(), KeyboardInterrupt)],
)
def test_a_failed_write_leaves_only_the_earlier_file(tmp_path, fault, raised):
    path = tmp_path / "result"
    path.write_text("earlier")
    with pytest.raises(raised), replacing(path) as file:
        file.write(b"half")
        raise fault
    assert (list(tmp_path.iterdir()), path.read_text()) == ([path], "earlier")


def test_overlapping_writers_do_not_mix_and_permissions_are_ordinary(tmp_path):
    path, ordinary = tmp_path / "result", tmp_path / "ordinary"
    with replacing(path) as outer:
        outer.write(b"outer")
        with replacing(path) as inner:
            inner.write(b"the inner one")
        assert path.read_text() == "the inner one"
    ordinary.touch()
    assert (path.read_text(), path.stat().st_mode) == ("outer", ordinary.stat().st_mode)
    assert file_hash(path) == hashlib.sha256(b"outer").hexdigest()


def test_check_writable(tmp_path):
    check_writable(tmp_path / "fine")
    assert not list(tmp_path.iterdir())
    (tmp_path / "taken.mcmc").mkdir()
    for prefix in ("absent/run", "taken", "x" * 250):
        with pytest.raises(InputError, match="cannot write the file.*--out"):
            check_writable(tmp_path / prefix)


def test_a_dot_in_a_prefix_is_kept():
    assert with_suffix("wave.2", ".fit.json").name == "wave.2.fit.json"


def test_json_takes_numpy_values_and_has_no_nan():
    content = {"a": np.array([[1.5, np.nan], [np.inf, 2]]).T, "b": (np.int32(1), np.True_, pd.NA), 3: 2**100}
    assert json.loads(to_json(content)) == {"a": [[1.5, None], [None, 2]], "b": [1, True, None], "3": 2**100}


def test_names_stay_text_in_a_spreadsheet_and_come_back_intact(tmp_path):
    names, path = ["=1+1", "-x", "@a, b", "'=quoted", "'plain", 'é "q"'], tmp_path / "m.csv"
    matrix = pd.DataFrame(-np.random.default_rng(1).random((6, 6)), index=names, columns=names)
    write_csv(path, matrix)
    header, *rows = csv.reader(path.read_text(encoding="utf-8").splitlines())
    assert not any(cell.startswith(tuple("=+-@")) for cell in header + [row[0] for row in rows])
    pd.testing.assert_frame_equal(read_matrix(path), matrix, check_exact=True)

    table = pd.DataFrame({"=name": names, "value": np.arange(6) - 3.5})
    write_csv(path, table)
    assert "\n'=1+1,-3.5\n" in path.read_text(encoding="utf-8")
    assert read_table(path).to_dict("list") == table.to_dict("list")


@pytest.mark.parametrize("last", [0.5, np.nan, np.inf, 2**60 + 1, "=text"])
def test_a_large_table_reads_back_as_pandas_would_write_it(last, tmp_path, monkeypatch):
    rng = np.random.default_rng(0)
    floats = rng.normal(size=50) * 10.0 ** rng.integers(-20, 12, 50)
    table = pd.DataFrame({"row": range(50), "=a, b": floats, "z": last})
    table.iloc[3, 1] = np.nan
    write_csv(tmp_path / "small.csv", table)
    monkeypatch.setattr("dmgpy.files.output._BLOCK_CELLS", 20)
    write_csv(tmp_path / "large.csv", table)
    small, large = (pd.read_csv(tmp_path / f"{name}.csv", **EXACT_FLOATS) for name in ("small", "large"))
    pd.testing.assert_frame_equal(large, small, check_exact=True)
