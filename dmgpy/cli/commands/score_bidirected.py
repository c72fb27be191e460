"""`dmgpy score-bidirected`: the marginal likelihood of a bi-directed graph."""

from typing import Annotated

import typer

from dmgpy.cli import options, screen


def register(app: typer.Typer) -> None:
    app.command("score-bidirected")(score_bidirected)


@options.with_options
def score_bidirected(
    domain: options.Domain,
    n_samples: Annotated[int | None, typer.Argument(help="The least draws for each Monte Carlo integral.")] = None,
    *,
    given: options.ForGraphAndPriors,
    monte_carlo: Annotated[bool, typer.Option("--monte-carlo", help="Sample even where a formula is exact.")] = False,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Score a bi-directed graph by its marginal likelihood.

    Centres the data. With no N_SAMPLES, runs until the standard error of the log is under 0.02. Writes
    DOMAIN.score-bidirected.json.
    """
    from dmgpy.files.domain import Domain
    from dmgpy.files.output import check_writable, with_suffix, write_json
    from dmgpy.mixed.evidence import bidirected

    files = Domain.find(domain, given, out)
    provenance, model, table = files.provenance(), files.read_model(), files.read_data()
    check_writable(files.prefix)
    with screen.progress_bar(quiet):
        score = bidirected.score_bidirected(
            model,
            table,
            n_samples,
            monte_carlo=monte_carlo,
            seed=seed,
            ignore=given.ignore,
            jobs=jobs,
            scheduler=scheduler,
        )
    summary = {**score.to_dict(), **provenance, "options": given.about("data")}
    write_json(path := with_suffix(files.prefix, ".score-bidirected.json"), summary)
    screen.show(score, json, verbose, summary)
    screen.wrote([path], quiet)
