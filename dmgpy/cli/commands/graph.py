"""`dmgpy graph`: what a model's graph implies."""

from typing import Annotated

import typer

from dmgpy.cli import options, screen


def register(app: typer.Typer) -> None:
    app.command()(graph)


@options.with_options
def graph(
    domain: options.Domain,
    source: Annotated[str | None, typer.Option("--from", metavar="X", help="The cause of an effect.")] = None,
    target: Annotated[str | None, typer.Option("--to", metavar="Y", help="Its outcome.")] = None,
    held: Annotated[
        str | None, typer.Option("--given", metavar="A,B", help="Say whether these separate X from Y.")
    ] = None,
    *,
    given: options.ForModel,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Say what a graph implies: independences, adjustment sets and instruments.

    Takes the graph as written, and lists the edges that can be replaced with no change in fit. Needs no data, if
    `latent` lines name the latents; with data, it tests the independences. With --from and --to, says whether that
    total effect is identified, and how.
    """
    from dmgpy.files.domain import Domain
    from dmgpy.implications import analysis

    files = Domain.find(domain, given)
    model, data = files.read_model(), files.read_any_data()
    result = analysis.graph(model, data, source=source, target=target, given=held, ignore=given.ignore)
    screen.show(result, json, verbose)
