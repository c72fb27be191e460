"""What the commands that read a finished run share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

if TYPE_CHECKING:
    from dmgpy.mixed.posterior import Posterior

FEW_DRAWS = 100
Graph = Annotated[Path | None, Option("--graph", metavar="FILE", help="The run that was given this --graph.")]


def find_prefix(domain: Path, graph: Path | None) -> Path:
    from dmgpy.files.domain import Domain

    return Domain.find(domain, graph=graph).prefix


def read_run(prefix: Path, out: Path | None) -> tuple["Posterior", list[str]]:
    """A finished `gibbs` run, and the warning that it is due if it did not converge or is too short."""
    from dmgpy.files.mcmc import read_summary
    from dmgpy.files.output import check_writable
    from dmgpy.files.runs import restore_posterior

    summary = read_summary(prefix)
    posterior = restore_posterior(prefix, summary)
    check_writable(out or prefix)
    if summary["converged"] is False:
        return posterior, ["The run did not converge, so these figures may be wrong."]
    least = min((own["ess_bulk"] for own in summary["parameters"].values() if own["ess_bulk"]), default=FEW_DRAWS)
    short = f"The run has only {least:.0f} effective draws of some parameter, so these figures may be wrong."
    return posterior, [short] * (least < FEW_DRAWS)
