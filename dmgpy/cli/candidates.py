"""The run that goes with a domain: read back if it answers, and else to be sampled."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from dmgpy.files.domain import Domain, named_files
from dmgpy.files.models import read_problem
from dmgpy.files.options import Options
from dmgpy.files.runs import domain_of, restore_posterior
from dmgpy.files.saved import OtherRun, SavedRun, UnusableRun, find_run
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem


@dataclass(frozen=True)
class Candidate:
    """A model to analyse. Without a `posterior`, `why` says what became of its run, and `may_save` whether a new one
    can take that one's place: not if it is a good run of something else."""

    files: Domain
    provenance: dict[str, Any]
    problem: Problem
    posterior: Posterior | None = None
    why: str = ""
    may_save: bool = True


def find_candidate(domain: Path, options: Options) -> Candidate:
    """A model whose run does not answer keeps that run's files and options, except where others are given now."""
    try:
        run = find_run(domain, options)
    except UnusableRun as error:
        files = Domain.find(domain, options) if error.run is None else _updated_files(error.run, domain, options)
        provenance, (problem, _) = files.provenance(), read_problem(files)
        return Candidate(files, provenance, problem, why=error.cause, may_save=not isinstance(error, OtherRun))
    posterior = restore_posterior(run)
    return Candidate(domain_of(run), {}, posterior.problem, posterior)


def _updated_files(run: SavedRun, domain: Path, options: Options) -> Domain:
    paths = {role: path for role, path in run.paths.items() if path.is_file()} | named_files(domain, options)
    files: dict[str, Any] = {role: paths.get(role) for role in options.about("file")}
    merged = replace(run.options.overridden_by(options), **files)
    if options.graph is None and run.stem is not None:  # DOMAIN may be no more than the run's prefix
        domain = run.stem
    return Domain.find(domain, merged, run.prefix)
