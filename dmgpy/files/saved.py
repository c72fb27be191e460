"""Saved runs: their kinds, and the one check of whether a run answers for the files and options that are named."""

import glob
import json
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dmgpy.arguments import flag
from dmgpy.errors import InputError, Place, listing
from dmgpy.files.domain import Name, data_files, domain_stem, named_files, nearest, output_prefix
from dmgpy.files.options import Options
from dmgpy.files.output import file_hash, with_suffix
from dmgpy.files.text import read_bytes

FORMAT_VERSION = 2
KEPT = ".run-"
"""A run that gives way to one of another table or model is kept at the prefix PREFIX.run-NAME."""


@dataclass(frozen=True)
class RunKind:
    """What a command saves. The files are given by what follows the prefix in their names."""

    name: str
    command: str
    summary: str
    log: str = ""
    derived: tuple[str, ...] = ()
    """Patterns for the files that are made from the run, and are out of date once it is replaced."""


_REPORT = (".html", ".report.*.svg", ".report.*.png", ".report.*.pdf")
_TABLES = (".table.csv", ".table.md", ".table.tex", ".table.docx")
_EFFECTS = (".effects.csv", ".moderation.csv", ".moderation.svg")
_ANALYSES = (".latents.mcmc", ".assess.json", *_EFFECTS, ".predict.csv", ".clusters.csv", ".compare.json", *_TABLES)
GIBBS = RunKind("gibbs", "gibbs", ".summary.json", ".mcmc", (*_ANALYSES, *_REPORT))
COVARIANCE = RunKind("covariance", "covariance fit", ".covariance.summary.json", ".covariance.mcmc", _REPORT)
COVARIANCE_ESTIMATE = RunKind("covariance-estimate", "covariance fit", ".covariance.estimate.json", derived=_REPORT)
COVARIANCE_ML = RunKind("covariance-ml", "covariance fit", ".covariance.ml.json", derived=_REPORT)
CHAIN = RunKind("chain", "chain fit", ".chain.summary.json", ".chain.mcmc", (".chain.laplace.csv", *_REPORT))
CHAIN_MODE = RunKind("chain-mode", "chain fit", ".chain.mode.json", derived=CHAIN.derived)
DESIGN = RunKind("chain-design", "chain design", ".design.json", derived=_REPORT)
LEARN = RunKind("learn", "learn", ".learn.json", derived=_REPORT)
KINDS = (GIBBS, COVARIANCE, COVARIANCE_ESTIMATE, COVARIANCE_ML, CHAIN, CHAIN_MODE, DESIGN, LEARN)
FIT = RunKind("fit", "fit", ".fit.json", derived=(".assess.json", *_EFFECTS, *_TABLES))
"""Read by `assess` and `effects`. It has no chapter in a report, so it is not among the `KINDS`."""


@dataclass(frozen=True)
class SavedRun:
    """A run's summary, with the files that it depends on. A `.test` file is not among them."""

    kind: RunKind
    prefix: Path
    summary: dict[str, Any]
    paths: dict[str, Path]
    hashes: dict[str, str]
    """Each input's SHA-256 when the run read it. Like `paths`, it is keyed by role: data, graph, priors and so on."""
    options: Options
    stem: Path | None
    """The domain that the run was made for, if the summary tells."""

    @property
    def log(self) -> Path:
        return with_suffix(self.prefix, self.kind.log)

    @property
    def place(self) -> Place:
        return Place(str(with_suffix(self.prefix, self.kind.summary)))

    @property
    def subject(self) -> str:
        """Its table and model, for a message."""
        return " and ".join(str(self.paths[role]) for role in ("data", "graph") if role in self.paths)

    def is_of(self, role: str, path: Path) -> bool:
        """Whether the run read this file in this role, or one with the content that this has."""
        if role not in self.paths:
            return False
        return path.resolve() == self.paths[role].resolve() or (path.is_file() and file_hash(path) == self.hashes[role])


class UnusableRun(InputError):
    """No saved run answers. `run` is the run of the table and model named, if there is one."""

    run: SavedRun | None = None


class NoRun(UnusableRun):
    """Nothing is saved."""


class OtherRun(UnusableRun):
    """What is saved is a run of other files or options."""


def find_run(path: Name, options: Options, kind: RunKind = GIBBS, needs_inputs: bool = True) -> SavedRun:
    """The saved run that answers for DOMAIN and these options. Every reader of a run gets it here.

    A run stands for the files and options that it was given, so they need not be named again. It answers unless
    other ones are named, or its inputs have changed, or its domain has gained one, or its log is not its summary's.
    A reader of the draws alone does not need the inputs, and gets a run that has been copied away from its table.
    """
    run, named = _run_of_files_named(Path(path), options, kind)
    try:
        check_log(run)
        run = _with_current_inputs(run, named, needs_inputs)
        _check_options(run, named, options)
    except UnusableRun as error:
        error.run = run
        raise
    return run


def _run_of_files_named(path: Path, options: Options, kind: RunKind) -> tuple[SavedRun, dict[str, Path]]:
    prefix, errors = output_prefix(path, options), []
    for candidate in [prefix, *kept_prefixes(prefix, kind)]:
        try:
            run = read_run(candidate, kind)
        except UnusableRun as error:
            errors.append(error)
            continue
        named = _implied_files(run, path, options) | named_files(path, options)
        others = [named[role] for role in ("data", "graph") if role in named and not run.is_of(role, named[role])]
        if not others:
            return run, named
        cause = f"the saved run is of {run.subject}, not of {listing(others)}"
        remedy = f"Run `dmgpy {kind.command}` on these files; or, to read that run, name {run.place.source}"
        errors.append(OtherRun(cause, remedy, run.place))
    raise errors[0]


def _implied_files(run: SavedRun, path: Path, options: Options) -> dict[str, Path]:
    """The table and priors that DOMAIN implies, where the run may have been made for another domain."""
    stem = domain_stem(path)
    is_for_domain = run.stem.resolve() == stem.resolve() if run.stem else options.graph is None
    tables = data_files(stem)
    if is_for_domain or names_an_output(path) or not tables:
        return {}
    implied = {"data": next((table for table in tables if run.is_of("data", table)), tables[0])}
    if "graph" in run.paths and (priors := with_suffix(stem, ".priors")).is_file():
        implied["priors"] = priors
    return implied


def names_an_output(path: Path) -> bool:
    """Whether DOMAIN is given as a log or a summary, and so names a run and none of its inputs."""
    return path.name.endswith((".mcmc", ".json"))


def _with_current_inputs(run: SavedRun, named: Mapping[str, Path], needs_inputs: bool) -> SavedRun:
    """Check that the inputs are as they were. A copy that is named stands in for its original."""
    again = f"Run `dmgpy {run.kind.command}` again"
    paths = run.paths | {role: path for role, path in named.items() if run.is_of(role, path)}
    if changed := [path for role, path in paths.items() if path.is_file() and file_hash(path) != run.hashes[role]]:
        raise UnusableRun(f"{listing(changed)} changed since this run", again, run.place)
    gone = [path for path in paths.values() if not path.is_file()]
    if gone and (needs_inputs or data_files(run.stem or run.prefix)):
        raise UnusableRun(f"this run read {listing(gone)}, which is gone", f"{again}, or put it back", run.place)
    if added := _added_input(run):
        raise UnusableRun(f"{added} is new since this run", again, run.place)
    return replace(run, paths=paths)


def _added_input(run: SavedRun) -> Path | None:
    """A file that the command would now read with the run's domain, and that the run had none of."""
    if run.summary.get("command") == "learn":
        role = "knowledge"
    elif "graph" in run.paths:
        role = "priors"
    else:
        return None
    if run.stem is None or role in run.paths:
        return None
    path = with_suffix(run.stem, f".{role}")
    return path if path.is_file() else None


def _check_options(run: SavedRun, named: Mapping[str, Path], options: Options) -> None:
    recorded, given = run.options.record(), options.given()
    differing = [role for role, path in named.items() if not run.is_of(role, path)]
    differing += [flag(name) for name in recorded if name in given.keys() - named and given[name] != recorded[name]]
    if differing:
        remedy = f"Leave out what differs, or run `dmgpy {run.kind.command}` with it"
        raise OtherRun(f"the saved run differs in {listing(differing)}", remedy, run.place)


def check_log(run: SavedRun) -> None:
    """Check that the log is the one that was written with the summary."""
    if not run.kind.log:
        return
    again = f"Run `dmgpy {run.kind.command}` again"
    if not run.log.is_file():
        raise UnusableRun("there is no log of draws", again, Place(str(run.log)))
    if file_hash(run.log) != run.summary.get("mcmc_sha256"):
        raise UnusableRun(f"the summary is not that of the draws now in {run.log}", again, run.place)


def kept_prefixes(prefix: Path, kind: RunKind) -> Iterator[Path]:
    """The prefixes of the runs that gave way at this one."""
    for summary in sorted(prefix.parent.glob(f"{glob.escape(prefix.name)}{KEPT}*{kind.summary}")):
        name = summary.name.removesuffix(kind.summary)
        if "." not in name.removeprefix(prefix.name + KEPT):
            yield summary.with_name(name)


def read_run(prefix: Path, kind: RunKind) -> SavedRun:
    """The run at a prefix, whatever it is of."""
    path, remedy = with_suffix(prefix, kind.summary), f"Run `dmgpy {kind.command}` first"
    where = Place(str(path))
    try:
        content = read_bytes(path)
    except InputError as error:
        if isinstance(error.__cause__, PermissionError):
            raise UnusableRun(error.cause, error.remedy, where) from error
        raise NoRun("there is no finished run", nearest(prefix, remedy), where) from error
    try:
        summary = json.loads(content)
        version = summary["format_version"] if kind.log else summary.get("format_version", 1)
        if version in range(1, FORMAT_VERSION + 1):
            return _from_summary(kind, prefix, summary)
    except (ValueError, TypeError, KeyError, AttributeError, RecursionError) as error:
        raise UnusableRun("the file is damaged, or is no summary of a run", remedy, where) from error
    cause = f"the summary has format {version}, and this dmgpy reads formats up to {FORMAT_VERSION}"
    raise UnusableRun(cause, f"Upgrade dmgpy, or run `dmgpy {kind.command}` again", where)


def _from_summary(kind: RunKind, prefix: Path, summary: dict[str, Any]) -> SavedRun:
    inputs = {role: entry for role, entry in summary.get("inputs", {}).items() if role != "test"}
    paths = {role: prefix.parent / entry["file"] for role, entry in inputs.items()}
    hashes = {role: entry["sha256"] for role, entry in inputs.items()}
    options = Options.from_record(summary.get("options", {}))
    if "names" in paths:
        options = replace(options, names=str(paths["names"]))
    if "domain" in summary:
        stem = prefix.parent / summary["domain"]
    else:  # format 1 does not tell, but a table with the outputs' name shows it
        stem = prefix if "data" in paths and paths["data"].with_suffix("") == prefix else None
    return SavedRun(kind, prefix, summary, paths, hashes, options, stem)
