"""A finished run of a mixed graph model: saved and read back."""

from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from dmgpy.data import blank_codes, missing_codes
from dmgpy.errors import InputError, listing
from dmgpy.files.domain import Domain
from dmgpy.files.mcmc import read_chains
from dmgpy.files.models import read_problem
from dmgpy.files.options import Options
from dmgpy.files.saved import GIBBS, SavedRun, find_run
from dmgpy.files.saving import save_run
from dmgpy.files.tables import read_table
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.chains import Run, RunLength
from dmgpy.sampling.diagnostics import Diagnostics


def save_posterior(domain: Domain, provenance: dict[str, Any], posterior: Posterior) -> dict[str, Any]:
    """Write the log and its summary, and return that as written. `provenance` is from when the files were read."""
    summary = posterior.to_dict() | provenance | {"options": domain.options.record()}
    return save_run(domain.prefix, GIBBS, list(posterior.problem.columns.values()), list(posterior.run.draws), summary)


def load_posterior(path: str | Path, *, graph: str | Path | None = None) -> Posterior:
    """A run that `dmgpy gibbs` saved. Its table and model are read again, with the options that it was given.

    Parameters
    ----------
    path : str or Path
        The run's domain, or its `--out` prefix, or one of its files.
    graph : str or Path, optional
        The model file, for a run that was given one with `--graph`.

    Returns
    -------
    Posterior
        As `gibbs` returns it.

    Raises
    ------
    InputError
        If there is no run of the files named, or they have changed since.
    """
    return restore_posterior(find_run(path, Options(graph=None if graph is None else Path(graph))))


def restore_posterior(run: SavedRun) -> Posterior:
    """The posterior of a run that `find_run` gave."""
    summary = run.summary
    if summary.get("command") != "gibbs":
        raise InputError("this is not the summary of a `gibbs` run", "Run `dmgpy gibbs`", run.place)
    problem, _ = read_problem(domain_of(run), legacy=_is_legacy(run))
    _check_same_problem(run, problem)
    if not problem.specification.degrees and summary["prior"] != problem.prior.description:  # an earlier default
        problem = replace(problem, prior=replace(problem.prior, description=summary["prior"], is_retired=True))
    record = [summary[key] for key in ("seed", "steps", "sampling_cpu_seconds", "doubts")]
    diagnostics = Diagnostics(read_chains(run), jobs=None)
    chains = Run(list(problem.columns), diagnostics, [], RunLength(**summary["length"]), *record)
    return Posterior(problem, chains, summary["level"])


def read_rows(run: SavedRun, path: Path | None, given: Options) -> pd.DataFrame:
    """The run's training rows; or another table, read with the run's names and missing codes, and with those given."""
    if path is None:
        return read_table(run.paths["data"], names=run.options.names, missing=domain_of(run).options.missing)
    codes = missing_codes(domain_of(run).read_data()) if run.options.missing else None
    frame = read_table(path, names=given.names or run.options.names, missing=codes)
    return blank_codes(frame, given.missing)


def domain_of(run: SavedRun) -> Domain:
    """The files that a run read, with the options that read them in the same way now."""
    options = replace(run.options, missing=["none"]) if _is_legacy(run) else run.options
    return Domain(run.stem or run.prefix, run.paths, run.prefix, options)


def _is_legacy(run: SavedRun) -> bool:
    """Format 1 took every number for a value, and read any model in one way, with no ambiguity refused."""
    return run.summary["format_version"] == 1


def _check_same_problem(run: SavedRun, problem: Problem) -> None:
    """Draws are never attached to another model or other rows than they came from, whichever version reads them."""
    summary, data = run.summary, problem.to_dict()
    then_and_now = {
        "parameters": (list(summary["parameters"]), list(problem.columns)),
        "rows": (summary["n"], data["n"]),
        "missing values": (summary["missing_cells"], data["missing_cells"]),
        "ordinal levels": (summary["levels"], data["levels"]),
        "ranked columns": (summary.get("ranks", []), data["ranks"]),
    }
    if differing := [name for name, (then, now) in then_and_now.items() if then != now]:
        cause = f"this version of dmgpy reads {run.subject} with other {listing(differing)} than the run had"
        remedy = f"Run `dmgpy gibbs` again; `dmgpy.read_mcmc` still reads the draws in {run.log}"
        raise InputError(cause, remedy, run.place)
