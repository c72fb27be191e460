"""Reading a million rows, beside the library that does the work."""

import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import pandas as pd
import pyreadstat

from benchmarks.markdown import table
from dmgpy.files.tables import read_table

ROWS = 1_000_000


def survey() -> pd.DataFrame:
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({f"x{k}": rng.normal(size=ROWS) for k in range(5)})
    for k in range(4):
        frame[f"q{k}"] = np.where(rng.random(ROWS) < 0.05, np.nan, rng.integers(1, 6, ROWS))
    return frame.assign(school=rng.choice(["Pasteur", "Grant-White"], ROWS))


def cpu_seconds(action: Callable[[], object]) -> float:
    began = time.process_time()
    action()
    return time.process_time() - began


def tables() -> str:
    frame, rows = survey(), []
    labels = {f"q{k}": dict(enumerate(["never", "rarely", "sometimes", "often", "always"], 1)) for k in range(4)}
    formats = [
        ("sav", partial(pyreadstat.write_sav, frame, variable_value_labels=labels), pyreadstat.read_sav),
        ("dta", partial(pyreadstat.write_dta, frame, variable_value_labels=labels), pyreadstat.read_dta),
        ("parquet", frame.to_parquet, pd.read_parquet),
        ("csv", partial(frame.to_csv, index=False), pd.read_csv),
    ]
    with TemporaryDirectory() as folder:
        for suffix, write, read in formats:
            write(path := str(Path(folder, f"survey.{suffix}")))
            timings = [[cpu_seconds(partial(reader, path)) for reader in (read_table, read)] for _ in range(3)]
            ours, theirs = np.min(timings, axis=0)
            library = f"`{read.__module__.split('.')[0]}.{read.__name__}`"
            rows.append([f"`.{suffix}`", f"{ours:.2f}", library, f"{theirs:.2f}", f"{ours / theirs:.2f}"])
    return f"""## Reading tables

`python -m benchmarks reading`. CPU seconds, the least of three, for a million rows of five measurements, four labelled
items with missing values and a column of text.

{table(["file", "`read_table` (s)", "library", "library (s)", "ratio"], rows)}
"""
