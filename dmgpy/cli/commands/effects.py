"""`dmgpy effects`: direct, indirect and total effects from a finished run."""

from typing import Annotated

import typer

from dmgpy.cli import finished, options, screen


def register(app: typer.Typer) -> None:
    app.command()(effects)


@options.with_options
def effects(
    domain: options.Domain,
    sources: Annotated[str | None, typer.Option("--from", metavar="A,B", help="Only these variables' effects.")] = None,
    targets: Annotated[str | None, typer.Option("--to", metavar="A,B", help="Only the effects on these.")] = None,
    at: Annotated[
        list[str] | None, typer.Option(metavar="Z=A,B", help="A moderator's values, as z=-1sd,0,+1sd. Repeat it.")
    ] = None,
    *,
    given: options.ForModel,
    from_fit: finished.FromFit = False,
    level: options.Level = 0.95,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Give direct, indirect and total effects, raw and standardised.

    Reads the finished `gibbs` run or, if there is none, the `fit`.
    With both --from and --to, lists each path too. Writes DOMAIN.effects.csv and, for a model with a product such as
    x:z, the conditional effects DOMAIN.moderation.csv and their plot DOMAIN.moderation.svg.
    """
    from dmgpy.files.output import with_suffix, write_bytes, write_csv
    from dmgpy.mixed import analysis
    from dmgpy.report.moderation import moderation_plot

    saved = finished.open_estimates(domain, given, out, from_fit)
    result = analysis.effects(saved.result, sources, targets, at=at, level=level)
    result.warnings += saved.warnings
    written = [with_suffix(saved.prefix, ".effects.csv")]
    write_csv(written[0], result.table.reset_index())
    if result.moderation and len(result.moderation.conditional):
        written += [with_suffix(saved.prefix, suffix) for suffix in (".moderation.csv", ".moderation.svg")]
        write_csv(written[1], result.moderation.conditional.drop(columns="values"))
        write_bytes(written[2], moderation_plot(result).encode())
    screen.show(result, json, verbose)
    screen.wrote(written, quiet, saved.origin)
