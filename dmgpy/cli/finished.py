"""What the commands that read a finished run share."""

from collections.abc import Iterable
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dmgpy.cli import screen
from dmgpy.report.tables import Table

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


def render(tables: Iterable[Table]) -> str:
    def text(table: Table) -> str:
        words = [list(row[: table.n_labels]) for row in [table.header, *table.rows]]
        width = max(len(own[0]) for own in words)
        header, *rows = (
            ["  ".join([own[0].ljust(width), *own[1:]]), *row[table.n_labels :]]
            for own, row in zip(words, [table.header, *table.rows], strict=True)
        )
        return "\n".join(filter(None, [table.title, screen.table(header, rows) * bool(rows), fill(table.note, 110)]))

    return "\n\n".join(map(text, tables))
