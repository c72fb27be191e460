"""`dmgpy invariance`: whether a model measures the same things in each group, or at each occasion."""

from typing import Annotated

import typer

from dmgpy.cli import options, screen
from dmgpy.files.options import Options

ForLadder = Annotated[Options, options.Takes(("file", "data", "model"), without=("equal", "wiggle"))]


def register(app: typer.Typer) -> None:
    app.command()(invariance)


@options.with_options
def invariance(
    domain: options.Domain,
    *,
    given: ForLadder,
    ess: options.Ess = 1000,
    level: options.Level = 0.95,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Test measurement invariance across groups or occasions.

    Compares the configural, metric, scalar and strict models, names the parameters that differ, and gives the latent
    means under the model that frees those. Writes DOMAIN.invariance.json and the means' plot, DOMAIN.invariance.svg.
    """
    from dataclasses import replace

    from dmgpy.files.domain import Domain
    from dmgpy.files.options import command_line
    from dmgpy.files.output import check_writable, with_suffix, write_bytes, write_json
    from dmgpy.mixed.invariance import ladder
    from dmgpy.report.plots import interval_plot

    files = Domain.find(domain, given, out)
    provenance, model = files.provenance(), files.read_model()
    data = files.read_samples(model)
    check_writable(files.prefix)
    with screen.progress_bar(quiet) as show:
        result = ladder.invariance(
            model,
            data,
            ess=ess,
            level=level,
            seed=seed,
            ignore=given.ignore,
            jobs=jobs,
            scheduler=scheduler,
            progress=lambda stage: show(stage, 0, 1),
        )
    summary = result.to_dict() | provenance | {"options": given.record()}
    written = [with_suffix(files.prefix, suffix) for suffix in (".invariance.json", ".invariance.svg")]
    write_json(written[0], summary)
    title = f"latent mean less that of {result.reference}, in standard deviations"
    write_bytes(written[1], interval_plot(result.mean_intervals, title).encode())

    screen.show(result, json, verbose, summary)
    if not quiet:
        final = replace(given, equal=",".join(result.options["equal"]), free=result.options["free"] or None)
        screen.note(
            f"To keep a run of the {result.final} model: dmgpy gibbs {command_line([str(domain), *final.arguments()])}"
        )
    screen.wrote(written, quiet)
    if any(posterior.run.warnings for posterior in result.posteriors.values()):
        raise typer.Exit(3)
