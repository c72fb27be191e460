"""Logs of draws (.mcmc): writing and reading them."""

import hashlib
import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from itertools import pairwise
from pathlib import Path
from typing import BinaryIO

import numpy as np
import pandas as pd

from dmgpy.data import blank_codes, column_names, numeric_values
from dmgpy.errors import InputError, Place
from dmgpy.files.delimited import EXACT_FLOATS
from dmgpy.files.dmgbayes import dmgbayes_names
from dmgpy.files.domain import domain_stem
from dmgpy.files.ledger import replacing
from dmgpy.files.options import Options
from dmgpy.files.output import number_lines, with_suffix
from dmgpy.files.saved import GIBBS, SavedRun, UnusableRun, check_log, find_run, names_an_output, read_run
from dmgpy.files.text import unreadable
from dmgpy.sampling.workers import workers

_BLOCK_BYTES = 5_000_000


def _header(columns: Sequence[str]) -> bytes:
    words = (name if re.fullmatch(r"[\w.]+", name) else '"' + name.replace('"', '""') + '"' for name in columns)
    return f"{' '.join(words)}\n".encode()


def _lines(rows: np.ndarray, width: int, lead: bytes = b"", counts: bool = False) -> Iterator[bytes]:
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"draws of shape {rows.shape} do not match {width} columns")
    return number_lines(rows, b" ", b"NA", lead, counts)


def _log_text(columns: Sequence[str], chains: Sequence[np.ndarray]) -> Iterator[bytes]:
    several = len(chains) > 1
    yield _header(["chain", *columns] if several else columns)
    for number, draws in enumerate(chains, 1):
        yield from _lines(draws, len(columns), b"%d " % number if several else b"")


def write_log(file: BinaryIO, columns: Sequence[str], chains: Sequence[np.ndarray]) -> str:
    """Returns the log's SHA-256. Each block is hashed and written while a thread prints the next."""
    digest, blocks = hashlib.sha256(), _log_text(columns, chains)
    with ThreadPoolExecutor(1) as printer:
        coming = printer.submit(next, blocks, b"")
        while text := coming.result():
            coming = printer.submit(next, blocks, b"")
            digest.update(text)
            file.write(text)
    return digest.hexdigest()


def write_mcmc(path: str | Path, columns: Sequence[str], chains: Sequence[np.ndarray]) -> None:
    """Write a (draws, columns) array for each chain. With several, a first column `chain` counts them from 1."""
    with replacing(path) as file:
        write_log(file, columns, chains)


@contextmanager
def streaming_mcmc(path: str | Path, columns: Sequence[str]) -> Iterator[Callable[[np.ndarray], None]]:
    """Give `write(block)`, which appends rows to a log too large to hold. The log appears at `path` at the end."""
    with replacing(path) as file:
        file.write(_header(columns))
        yield lambda block: file.writelines(_lines(block, len(columns), counts=True))


def read_draws(log: Path, width: int) -> np.ndarray:
    """The last `width` columns of a log that `find_run` has vouched for.

    Its layout is therefore known, and pandas reads its numbers twice as fast as one column, a part on each core.
    """
    numbers = bytearray()

    def parse(span: tuple[int, int]) -> bytes:
        with log.open("rb") as file:
            file.seek(span[0])
            text = file.read(span[1] - span[0])
        cells = pd.read_csv(io.BytesIO(text.replace(b" ", b"\n")), header=None, dtype=float, **EXACT_FLOATS).to_numpy()
        return cells.reshape(-1, text.count(b" ", 0, text.index(b"\n")) + 1)[:, -width:].tobytes()

    try:
        with workers() as executor:
            for part in executor.map(parse, pairwise(_line_starts(log))):
                numbers += part
    except OSError as error:
        raise unreadable(log, error) from error
    return np.frombuffer(numbers).reshape(-1, width)


def _line_starts(log: Path) -> Iterator[int]:
    """Where the first row starts, then one in each block, and the file's end."""
    with log.open("rb") as file:
        size = os.fstat(file.fileno()).st_size
        while file.readline() and file.tell() < size:
            yield file.tell()
            file.seek(_BLOCK_BYTES, os.SEEK_CUR)
    yield size


def read_chains(run: SavedRun) -> np.ndarray:
    """A run's draws, with the shape (chain, draw, parameter)."""
    width = len(run.summary["parameters"])
    return read_draws(run.log, width).reshape(run.summary["chains"], -1, width)


def named_draws(run: SavedRun) -> pd.DataFrame:
    """A run's draws by parameter name, after a column `chain` if the log has one."""
    columns = _read_log(run.log, rows=0).columns
    draws = pd.DataFrame(read_draws(run.log, len(columns)), columns=columns, copy=False)
    if columns[0] == "chain":
        draws["chain"] = draws["chain"].astype(int)
    names = {parameter.get("column"): name for name, parameter in run.summary.get("parameters", {}).items()}
    return draws.rename(columns=names)


def read_mcmc(domain: str | Path, *, graph: str | Path | None = None) -> pd.DataFrame:
    """The draws of a saved run, or of a log that dmgBayes wrote.

    Parameters
    ----------
    domain : str or Path
        A domain, or one of its files. `DOMAIN.covariance` and `DOMAIN.chain` name those commands' runs. The path of
        the log itself gives its draws whatever has become of the files that they came from.
    graph : str or Path, optional
        The model file, for a run that was given one with `--graph`.

    Returns
    -------
    DataFrame
        A row for each draw. The columns are named `X -> Y`, `_INT -> Y` and `X <-> Y`, after `chain` if there are
        several chains.

    Raises
    ------
    InputError
        If the run is of other files than those named, or they have changed since.
    """
    prefix = domain_stem(domain)
    log = with_suffix(prefix, ".mcmc")
    if graph is None:
        if not log.is_file():
            raise InputError("there is no log of draws", "Run `dmgpy gibbs` to write it", Place(str(log)))
        try:
            check_log(run := read_run(prefix, GIBBS))
        except UnusableRun:
            return _read_dmgbayes(prefix, log)
        if names_an_output(Path(domain)):
            return named_draws(run)
    try:
        options = Options(graph=None if graph is None else Path(graph))
        return named_draws(find_run(domain, options, needs_inputs=False))
    except UnusableRun as error:
        if error.run is None:
            raise
        remedy = f"Make the run again or, for its draws as they stand, name {error.run.log}"
        raise InputError(error.cause, remedy, error.place) from None


def _read_dmgbayes(prefix: Path, log: Path) -> pd.DataFrame:
    draws = _read_log(log)
    lines = draws.set_axis(pd.RangeIndex(2, len(draws) + 2, name="line"))
    lines.attrs["source"] = str(log)
    numeric_values(blank_codes(lines, "none"), column_names(lines), constant=True)
    return draws.rename(columns=dmgbayes_names(prefix, [name for name in draws.columns if name != "chain"]))


def _read_log(log: Path, rows: int | None = None) -> pd.DataFrame:
    try:
        return pd.read_csv(log, sep=r"\s+", low_memory=False, nrows=rows, **EXACT_FLOATS)
    except (OSError, ValueError) as error:
        cause = f"cannot read the log: {str(error).strip()}"
        raise InputError(cause, "Run `dmgpy gibbs` to write it again", Place(str(log))) from error
