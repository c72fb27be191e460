"""Saving a run so that no other is lost, and no file beside it disagrees with it."""

import glob
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np

from dmgpy.errors import InputError
from dmgpy.files.drafts import creating, draft_of
from dmgpy.files.ledger import Draft, Ledger, changing, numbered, sha256
from dmgpy.files.mcmc import write_log, write_mcmc
from dmgpy.files.output import json_bytes, with_suffix, write_json
from dmgpy.files.saved import FORMAT_VERSION, KEPT, RunKind, SavedRun, UnusableRun, kept_prefixes, read_run


class SavedElsewhere(InputError):
    """The earlier run's files could not be replaced, so the new run was saved at another prefix."""


def save_partial(prefix: Path, columns: Sequence[str], chains: Sequence[np.ndarray]) -> Path:
    """Keep the draws of an unfinished run in PREFIX.mcmc.partial."""
    path = with_suffix(prefix, ".mcmc.partial")
    write_mcmc(path, columns, chains)
    return path


def save_run(
    prefix: Path, kind: RunKind, columns: Sequence[str], chains: Sequence[np.ndarray], summary: Mapping[str, Any]
) -> dict[str, Any]:
    """Write a log and its summary as a pair, and return the summary as written."""
    with draft_of(with_suffix(prefix, kind.log)) as log_draft:
        with creating(log_draft) as file:
            log = Draft(log_draft, write_log(file, columns, chains))
        written = {"format_version": FORMAT_VERSION, **summary, "mcmc_sha256": log.sha256}
        with draft_of(with_suffix(prefix, kind.summary)) as summary_draft:
            with creating(summary_draft) as file:
                file.write(json_bytes(written))
            drafts = {kind.log: log, kind.summary: Draft(summary_draft, sha256(summary_draft))}
            try:
                _install(prefix, kind, drafts, written.get("inputs", {}))
            except InputError as error:  # as when another program has a file open, or another user owns it
                spare = _free_prefix(f"{prefix}.new", kind)
                _install(spare, kind, drafts, written.get("inputs", {}))
                remedy = f"The earlier run is untouched, and the new one is saved at {spare}: name that to read it"
                raise SavedElsewhere(error.cause, remedy, error.place) from error
    return written


def save_summary(prefix: Path, kind: RunKind, summary: Mapping[str, Any]) -> Path:
    """Write the summary of a run that has no draws."""
    write_json(path := with_suffix(prefix, kind.summary), summary)
    retire_derived(prefix, kind)
    return path


def retire_derived(prefix: Path, kind: RunKind) -> None:
    """Set aside the files that were made from the run that has just been replaced."""
    with changing(prefix.parent) as ledger:
        _retire(ledger, list(_derived_files(ledger, prefix, kind)))


def _install(prefix: Path, kind: RunKind, drafts: Mapping[str, Draft], inputs: Mapping[str, Mapping[str, str]]) -> None:
    paths = {role: prefix.parent / entry["file"] for role, entry in inputs.items()}
    in_use = {path.resolve() for path in paths.values()}

    def other_input(run: SavedRun) -> Path | None:
        """The run's table or model, if it is not the new run's."""
        roles = [role for role in ("data", "graph") if role in paths and role in run.paths]
        return next((run.paths[role] for role in roles if not run.is_of(role, paths[role])), None)

    def derived(start: Path) -> list[Path]:
        return [path for path in _derived_files(ledger, start, kind) if path.resolve() not in in_use]

    with changing(prefix.parent) as ledger:
        for run in _readable_runs(list(kept_prefixes(prefix, kind)), kind):
            if other_input(run) is None:  # the new run succeeds it
                ledger.remove([run.log, with_suffix(run.prefix, kind.summary)])
                _retire(ledger, derived(run.prefix))
        for run in _readable_runs([prefix], kind):
            if other := other_input(run):
                _keep(ledger, run, other, derived(prefix))
        _retire(ledger, derived(prefix))
        with suppress(InputError):
            ledger.remove([with_suffix(prefix, f"{kind.log}.partial")])
        ledger.install({with_suffix(prefix, suffix): draft for suffix, draft in drafts.items()})


def _readable_runs(prefixes: list[Path], kind: RunKind) -> Iterator[SavedRun]:
    for prefix in prefixes:
        if with_suffix(prefix, kind.summary).is_file():
            with suppress(UnusableRun):
                yield read_run(prefix, kind)


def _derived_files(ledger: Ledger, prefix: Path, kind: RunKind) -> Iterator[Path]:
    """Other programs write PREFIX.html too, so a page counts only if the ledger has it."""
    for pattern in kind.derived:
        for path in sorted(prefix.parent.glob(glob.escape(prefix.name) + pattern)):
            if path.suffix != ".html" or path.name in ledger.hashes:
                yield path


def _keep(ledger: Ledger, run: SavedRun, other_input: Path, derived: list[Path]) -> None:
    """Move a run, with what was made from it, to a prefix that is named for the input which sets it apart."""
    label = other_input.suffix if other_input.stem == run.prefix.name else other_input.stem
    kept = _free_prefix(f"{run.prefix}{KEPT}{'-'.join(re.findall(r'[^. ]+', label[:40]))}", run.kind)
    for path in [run.log, with_suffix(run.prefix, run.kind.summary), *derived]:
        if path.is_file():
            ledger.move(path, with_suffix(kept, path.name.removeprefix(run.prefix.name)))
    ledger.notices.append(f"The earlier run, of {run.subject}, is kept at {kept}.")


def _retire(ledger: Ledger, paths: list[Path]) -> None:
    for path in paths:
        ledger.move(path, with_suffix(path, ".old"))
        ledger.notices.append(f"{path} was made from the earlier run, and is now {path}.old.")


def _free_prefix(name: str, kind: RunKind) -> Path:
    suffixes = kind.log, kind.summary
    return next(prefix for prefix in numbered(name) if not any(with_suffix(prefix, end).exists() for end in suffixes))
