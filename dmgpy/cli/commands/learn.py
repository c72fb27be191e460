"""`dmgpy learn`: which graph the data support, and how sure each edge is."""

from dataclasses import replace
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer
from typer import Option

from dmgpy.cli import options, screen
from dmgpy.errors import InputError
from dmgpy.files.options import command_line

if TYPE_CHECKING:
    from dmgpy.learning import LearnedGraph

ROWS_TO_REFIT = 10
"""With fewer rows for each column, one graph refitted predicts far worse than the estimate, or is refused."""

Kind = Annotated[str, Option("--kind", metavar="KIND", help="bidirected, homogeneous or mixed.")]
Knowledge = Annotated[
    Path | None, Option("--knowledge", metavar="FILE", help="Knowledge to use in place of DOMAIN.knowledge.")
]
Factors = Annotated[
    str | None, Option("--factors", metavar="K|auto", help="Common factors beside the graph; auto, as the data need.")
]
Fdr = Annotated[float | None, Option("--fdr", metavar="Q", help="Keep the expected share of false edges within Q.")]
Error = Annotated[
    float | None, Option("--error", metavar="E", help="Sample until each probability's error is within E; 0.02.")
]
Sweeps = Annotated[int | None, Option("--sweeps", metavar="N", help="Run each chain for N sweeps instead.")]
Chains = Annotated[int | None, Option("--chains", metavar="N", help="Chains to run; 4.")]
Restarts = Annotated[int | None, Option("--restarts", metavar="N", help="Starts in each round of a search; 8.")]
Penalty = Annotated[
    float | None, Option("--penalty", metavar="X", help="An edge's extra cost in a search; it grows with the columns.")
]


def register(app: typer.Typer) -> None:
    app.command()(learn)


@options.with_options
def learn(
    domain: options.Domain,
    kind: Kind = "bidirected",
    *,
    given: options.ForLearning,
    knowledge: Knowledge = None,
    factors: Factors = None,
    fdr: Fdr = None,
    error: Error = None,
    sweeps: Sweeps = None,
    chains: Chains = None,
    restarts: Restarts = None,
    penalty: Penalty = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Learn a graph from data, and say how sure each edge is.

    Reads DOMAIN.train and, if present, DOMAIN.knowledge and DOMAIN.test. Writes DOMAIN.learn.graph, which `dmgpy gibbs`
    runs, the estimated covariance matrix DOMAIN.learn.cov, DOMAIN.learn.svg and DOMAIN.learn.json.
    """
    from dmgpy import learning
    from dmgpy.files.domain import Domain
    from dmgpy.files.learned import learned_json, read_knowledge, save_learned
    from dmgpy.files.output import check_writable, to_json, with_suffix

    if domain.suffix == ".knowledge" and domain.is_file():
        domain, knowledge = domain.with_suffix(""), knowledge or domain
    files = Domain.find(domain, given, out)
    table, prefix = files.read_data(), with_suffix(files.prefix, ".learn")
    lines, provenance = read_knowledge(files, knowledge)
    check_writable(prefix)

    with screen.progress_bar(quiet) as show:
        result = learning.learn(
            table,
            kind,
            knowledge=lines,
            ignore=given.ignore,
            ranks=given.ranks,
            test=files.read_test(table),
            factors=factors,
            fdr=fdr,
            error=error,
            sweeps=sweeps,
            chains=chains,
            restarts=restarts,
            penalty=penalty,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=show,
        )
    summary = learned_json(result, provenance, given)
    written = save_learned(prefix, result, summary, _picture(result))

    print(to_json(summary) if json else result.to_text(verbose > 0))
    screen.warn(result.warnings)
    if not quiet:
        screen.note(f"Wrote {', '.join(map(str, written))}.")
    if not quiet and not given.ranks:
        screen.note(f"For prediction, use the covariance matrix in {written[1]}.")
    if not quiet and _suits_gibbs(result):
        words = ["dmgpy", "gibbs", str(domain), *replace(given, graph=written[0], ranks=None).arguments()]
        screen.note(f"For the sizes of this graph's edges: {command_line(words)}")
        if priors := files.paths.get("priors"):
            screen.note(f"That reads {priors} too: if it is for another graph, name others with --priors.")
    if result.converged is False and sweeps is None:
        raise typer.Exit(3)


def _suits_gibbs(result: "LearnedGraph") -> bool:
    """It would take values that an intervention set for ones that their causes gave."""
    return result.n >= ROWS_TO_REFIT * len(result.variables) and not result.details.get("interventions")


def _picture(result: "LearnedGraph") -> str | None:
    from dmgpy.report.learned import learned_diagram

    try:
        return str(learned_diagram(result))
    except InputError as error:
        screen.note(f"No picture was drawn: {error}")
        return None
