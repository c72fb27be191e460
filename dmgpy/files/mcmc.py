"""Logs of draws (.mcmc) and the summary that goes with each."""

import json
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from functools import partial
from pathlib import Path
from typing import Any, BinaryIO

import numpy as np
import orjson
import pandas as pd
from filelock import FileLock

from dmgpy.data import column_names, numeric_values
from dmgpy.errors import InputError, Place
from dmgpy.files.dmgbayes import dmgbayes_names
from dmgpy.files.domain import domain_stem
from dmgpy.files.output import back_up, creating, draft_of, file_hash, replacing, to_json, with_suffix, writing
from dmgpy.files.text import read_bytes

FORMAT_VERSION = 1

_BLOCK_CELLS = 200_000
_SPACES = bytes.maketrans(b",", b" ")


def _write_header(file: BinaryIO, columns: Sequence[str]) -> None:
    words = (name if re.fullmatch(r"[\w.]+", name) else '"' + name.replace('"', '""') + '"' for name in columns)
    file.write(f"{' '.join(words)}\n".encode())


def _write_rows(file: BinaryIO, width: int, rows: np.ndarray, lead: bytes = b"", counts: bool = False) -> None:
    """orjson prints the shortest digits that give each float back; its brackets and commas become the layout."""
    if rows.ndim != 2 or rows.shape[1] != width:
        raise ValueError(f"draws of shape {rows.shape} do not match {width} columns")
    step = max(1, _BLOCK_CELLS // width)
    for start in range(0, len(rows), step):
        block = np.ascontiguousarray(rows[start : start + step], dtype=float)
        text = orjson.dumps(block, option=orjson.OPT_SERIALIZE_NUMPY)[2:-2]
        if counts:  # whole numbers without their ".0"
            text = text.replace(b".0,", b",")
        if not np.isfinite(block).all():
            text = text.replace(b"null", b"NA")
        file.writelines((lead, text.replace(b"],[", b"\n" + lead).translate(_SPACES), b"\n"))


def _write_log(file: BinaryIO, columns: Sequence[str], chains: Sequence[np.ndarray]) -> None:
    several = len(chains) > 1
    _write_header(file, ["chain"] * several + list(columns))
    for number, draws in enumerate(chains, 1):
        _write_rows(file, len(columns), draws, b"%d " % number if several else b"")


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
        _write_header(file, columns)
        yield partial(_write_rows, file, len(columns), counts=True)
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
            _write_log(file, columns, chains)
        written = {"format_version": FORMAT_VERSION, **summary, "mcmc_sha256": file_hash(log_draft)}
        with draft_of(summary_path) as summary_draft:
            with creating(summary_draft) as file:
                file.write(f"{to_json(written)}\n".encode())
            with writing(log), FileLock(log.with_name(f".{log.name}.lock")):
                backup = back_up(log) if log.is_file() and _summary_of_log(prefix) is None else None
                log_draft.replace(log)
                summary_draft.replace(summary_path)
                with_suffix(log, ".partial").unlink(missing_ok=True)
    return written, backup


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


def _summary_of_log(prefix: str | Path) -> dict[str, Any] | None:
    """The summary, if it was written with the very log that is there now."""
    try:
        return read_summary(prefix)
    except InputError:
        return None


def read_mcmc(domain: str | Path) -> pd.DataFrame:
    """The draws of DOMAIN.mcmc, with columns named `X -> Y`, `_INT -> Y` and `X <-> Y`, after `chain` if it has one."""
    prefix = domain_stem(domain)
    log = with_suffix(prefix, ".mcmc")
    if not log.is_file():
        raise InputError("there is no log of draws", "Run `dmgpy gibbs` to write it", Place(str(log)))
    try:
        draws = pd.read_csv(log, sep=r"\s+", low_memory=False)
    except (OSError, ValueError) as error:
        cause = f"cannot read the log: {str(error).strip()}"
        raise InputError(cause, "Run `dmgpy gibbs` to write it again", Place(str(log))) from error
    if (summary := _summary_of_log(prefix)) is not None:
        parameters = summary.get("parameters", {})
        return draws.rename(columns={entry.get("column"): name for name, entry in parameters.items()})
    lines = draws.set_axis(pd.RangeIndex(2, len(draws) + 2, name="line"))
    lines.attrs["source"] = str(log)
    numeric_values(lines, column_names(lines), constant=True)
    return draws.rename(columns=dmgbayes_names(prefix, [name for name in draws.columns if name != "chain"]))
