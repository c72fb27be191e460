"""Logs of draws (.mcmc) and the summary that goes with each."""

import hashlib
import io
import json
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from itertools import pairwise
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import pandas as pd
from filelock import FileLock

from dmgpy.data import column_names, numeric_values
from dmgpy.errors import InputError, Place
from dmgpy.files.dmgbayes import dmgbayes_names
from dmgpy.files.domain import domain_stem
from dmgpy.files.drafts import back_up, creating, draft_of, replacing, writing
from dmgpy.files.output import file_hash, number_lines, to_json, with_suffix
from dmgpy.files.text import read_bytes, unreadable
from dmgpy.sampling.workers import workers

FORMAT_VERSION = 1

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
    yield _header(["chain"] * several + list(columns))
    for number, draws in enumerate(chains, 1):
        yield from _lines(draws, len(columns), b"%d " % number if several else b"")


def _write_log(file: BinaryIO, columns: Sequence[str], chains: Sequence[np.ndarray]) -> str:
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
        _write_log(file, columns, chains)


@contextmanager
def streaming_mcmc(path: str | Path, columns: Sequence[str]) -> Iterator[Callable[[np.ndarray], None]]:
    """Give `write(block)`, which appends rows to a log too large to hold. The log appears at `path` at the end.

    A file already there is taken for another program's, and kept as a backup, unless its first column is like ours.
    """
    path = Path(path)
    with replacing(path) as file:
        file.write(_header(columns))
        yield lambda block: file.writelines(_lines(block, len(columns), counts=True))
        if path.is_file():
            with path.open("rb") as earlier:
                first = earlier.readline(1000).decode(errors="replace").split()[:1]
            if not set(first) & {"chain", *columns[: 1 + (columns[0] == "chain")]}:
                back_up(path)


def save_partial(prefix: str | Path, columns: Sequence[str], chains: Sequence[np.ndarray]) -> Path:
    """Keep the draws of an interrupted run in PREFIX.mcmc.partial."""
    path = with_suffix(prefix, ".mcmc.partial")
    write_mcmc(path, columns, chains)
    return path


def save_run(
    prefix: str | Path, columns: Sequence[str], chains: Sequence[np.ndarray], summary: Mapping[str, Any]
) -> tuple[dict[str, Any], Path | None]:
    """Write PREFIX.mcmc and PREFIX.summary.json as a pair.

    Returns the summary as written, and the backup that now holds an earlier log, if dmgpy did not write that one.
    """
    log, summary_path = with_suffix(prefix, ".mcmc"), with_suffix(prefix, ".summary.json")
    with draft_of(log) as log_draft:
        with creating(log_draft) as file:
            written = {"format_version": FORMAT_VERSION, **summary, "mcmc_sha256": _write_log(file, columns, chains)}
        with draft_of(summary_path) as summary_draft:
            with creating(summary_draft) as file:
                file.writelines([to_json(written).encode(), b"\n"])
            with writing(log), FileLock(log.with_name(f".{log.name}.lock")):
                backup = back_up(log) if log.is_file() and not _is_ours(log, summary_path) else None
                log_draft.replace(log)
                summary_draft.replace(summary_path)
                with_suffix(log, ".partial").unlink(missing_ok=True)
    return written, backup


def _is_ours(log: Path, summary_path: Path) -> bool:
    """Whether the summary has the log's hash. Searching a large one is far quicker than parsing it."""
    try:
        return f'"mcmc_sha256": "{file_hash(log)}"'.encode() in read_bytes(summary_path)
    except InputError:
        return False


def read_summary(prefix: str | Path) -> dict[str, Any]:
    """PREFIX.summary.json, unless the log beside it has changed since the two were written."""
    path, remedy = with_suffix(prefix, ".summary.json"), "Run `dmgpy gibbs` to write it"
    if not path.exists():
        raise InputError("there is no finished run", remedy, Place(str(path)))
    content = read_bytes(path)
    try:
        summary = json.loads(content)
        version = summary["format_version"]
    except (ValueError, TypeError, KeyError, RecursionError) as error:
        raise InputError("the file is damaged, or is no summary of a run", remedy, Place(str(path))) from error
    if version != FORMAT_VERSION:
        cause = f"the summary has format {version}, and this dmgpy reads format {FORMAT_VERSION}"
        raise InputError(cause, f"{remedy} again", Place(str(path)))
    log = with_suffix(prefix, ".mcmc")
    if log.is_file() and file_hash(log) != summary.get("mcmc_sha256"):
        raise InputError(f"the summary is not that of the draws now in {log}", f"{remedy} again", Place(str(path)))
    return summary


def read_draws(prefix: str | Path, width: int) -> np.ndarray:
    """The last `width` columns of a log that `read_summary` has vouched for.

    Its layout is therefore known, and pandas reads its numbers twice as fast as one column, a part on each core.
    """
    log, numbers = _existing_log(prefix), bytearray()

    def parse(span: tuple[int, int]) -> bytes:
        with log.open("rb") as file:
            file.seek(span[0])
            text = file.read(span[1] - span[0])
        cells = pd.read_csv(io.BytesIO(text.replace(b" ", b"\n")), header=None, dtype=float).to_numpy()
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


def read_mcmc(domain: str | Path) -> pd.DataFrame:
    """The draws of DOMAIN.mcmc, with columns named `X -> Y`, `_INT -> Y` and `X <-> Y`, after `chain` if it has one."""
    prefix = domain_stem(domain)
    log, summary = _existing_log(prefix), None
    with suppress(InputError):  # the log is then another program's
        summary = read_summary(prefix)
    try:
        draws = pd.read_csv(log, sep=r"\s+", low_memory=False, nrows=None if summary is None else 0)
    except (OSError, ValueError) as error:
        cause = f"cannot read the log: {str(error).strip()}"
        raise InputError(cause, "Run `dmgpy gibbs` to write it again", Place(str(log))) from error
    if summary is not None:
        draws = pd.DataFrame(read_draws(prefix, draws.shape[1]), columns=draws.columns, copy=False)
        if draws.columns[0] == "chain":
            draws["chain"] = draws["chain"].astype(int)
        return draws.rename(columns={own.get("column"): name for name, own in summary.get("parameters", {}).items()})
    lines = draws.set_axis(pd.RangeIndex(2, len(draws) + 2, name="line"))
    lines.attrs["source"] = str(log)
    numeric_values(lines, column_names(lines), constant=True)
    return draws.rename(columns=dmgbayes_names(prefix, [name for name in draws.columns if name != "chain"]))


def _existing_log(prefix: str | Path) -> Path:
    if not (log := with_suffix(prefix, ".mcmc")).is_file():
        raise InputError("there is no log of draws", "Run `dmgpy gibbs` to write it", Place(str(log)))
    return log
