"""What the commands that read a finished run share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dmgpy.files.options import Options

if TYPE_CHECKING:
    from dmgpy.files.saved import SavedRun
    from dmgpy.mixed.fitting import Fit
    from dmgpy.mixed.posterior import Posterior

FEW_DRAWS = 100
FromFit = Annotated[bool, typer.Option("--from-fit", help="Read what `fit` found, even if there is a `gibbs` run.")]


@dataclass(frozen=True)
class Finished:
    """A finished `gibbs` run, and the prefix of what is made from it."""

    run: "SavedRun"
    posterior: "Posterior"
    prefix: Path

    @property
    def warnings(self) -> list[str]:
        """Whether it did not converge, or is too short."""
        summary = self.run.summary
        if summary["converged"] is False:
            return ["The run did not converge, so these figures may be wrong."]
        least = min((row["ess_bulk"] for row in summary["parameters"].values() if row["ess_bulk"]), default=FEW_DRAWS)
        if least < FEW_DRAWS:
            return [f"The run has only {least:.0f} effective draws of some parameter, so these figures may be wrong."]
        return []

    @property
    def origin(self) -> str:
        return f"the run of {self.run.subject}"


def open_run(domain: Path, options: Options, out: Path | None) -> Finished:
    from dmgpy.files.output import check_writable
    from dmgpy.files.runs import restore_posterior
    from dmgpy.files.saved import find_run

    run = find_run(domain, options)
    posterior = restore_posterior(run)
    check_writable(out or run.prefix)
    return Finished(run, posterior, out or run.prefix)


@dataclass(frozen=True)
class Estimated:
    """A finished `gibbs` run or `fit`, and the prefix of what is made from it."""

    result: "Posterior | Fit"
    prefix: Path
    warnings: list[str]
    origin: str


def open_estimates(domain: Path, options: Options, out: Path | None, from_fit: bool) -> Estimated:
    """The `gibbs` run or, if there is none, the fit. That is quick, so it is made again from its files and seed."""
    from dmgpy.files.domain import Domain
    from dmgpy.files.models import read_problem
    from dmgpy.files.output import check_writable
    from dmgpy.files.saved import FIT, NoRun, find_run
    from dmgpy.mixed.fitting import fit_problem

    no_run = None
    if not from_fit:
        try:
            saved = open_run(domain, options, out)
            return Estimated(saved.posterior, saved.prefix, saved.warnings, saved.origin)
        except NoRun as error:
            no_run = error
    try:
        run = find_run(domain, options, FIT)
    except NoRun as no_fit:
        raise no_run or no_fit from None
    check_writable(out or run.prefix)
    problem, _ = read_problem(Domain(run.stem or run.prefix, run.paths, run.prefix, run.options))
    fit = fit_problem(problem, run.summary.get("method", "ml"), run.summary.get("seed"), run.summary.get("level", 0.95))
    return Estimated(fit, out or run.prefix, [], f"the {fit.method} fit of {run.subject}")
