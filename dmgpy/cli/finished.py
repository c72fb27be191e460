"""What the commands that read a finished run share."""

from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from dmgpy.cli import screen
from dmgpy.files.options import Options

if TYPE_CHECKING:
    from dmgpy.files.saved import SavedRun
    from dmgpy.mixed.posterior import Posterior

FEW_DRAWS = 100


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

    def announce(self, written: Path) -> None:
        screen.note(f"Wrote {written}, from the run of {self.run.subject}.")


def open_run(domain: Path, options: Options, out: Path | None) -> Finished:
    from dmgpy.files.output import check_writable
    from dmgpy.files.runs import restore_posterior
    from dmgpy.files.saved import find_run

    run = find_run(domain, options)
    posterior = restore_posterior(run)
    check_writable(out or run.prefix)
    return Finished(run, posterior, out or run.prefix)
