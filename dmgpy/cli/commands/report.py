"""`dmgpy report`: one HTML page from a domain's finished runs."""

from pathlib import Path
from typing import Annotated

import typer

from dmgpy.cli import options, screen
from dmgpy.errors import import_extra


def register(app: typer.Typer) -> None:
    app.command()(report)


@options.with_options
def report(
    domain: options.Domain,
    only: Annotated[str | None, typer.Option(metavar="KIND", help="gibbs, covariance, chain or learn.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Label the diagram in the data's units.")] = False,
    svg: Annotated[bool, typer.Option("--svg", help="Also write each figure to DOMAIN.report.NAME.svg.")] = False,
    png: Annotated[bool, typer.Option("--png", help="The same as PNG, at 300 dots to an inch.")] = False,
    pdf: Annotated[bool, typer.Option("--pdf", help="The same as PDF.")] = False,
    positions: Annotated[
        Path | None,
        typer.Option(metavar="FILE", help="Where the diagram's variables go: a table name,x,y or a dagitty graph."),
    ] = None,
    *,
    given: options.ForModel,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write DOMAIN.html: diagram, estimates, plots, fit, evidence, priors and how to repeat the run.

    Reads the finished runs of `gibbs`, `covariance fit`, `chain fit`, `chain design` and `learn`.
    The intervals have the run's level.
    """
    from dmgpy.files.domain import output_prefix
    from dmgpy.files.output import check_writable, to_json, with_suffix, write_bytes
    from dmgpy.files.positions import read_positions
    from dmgpy.report.saved import report_saved

    import_extra("jinja2", "report")
    check_writable(out or output_prefix(domain, given))
    places = {} if positions is None else read_positions(positions)
    result, prefix = report_saved(domain, given, only, raw)
    result = result.with_positions(places)
    contents = {".html": result.html.encode(errors="replace")}
    for name, figure in result.figures.items():
        if svg:
            contents[f".report.{name}.svg"] = figure.encode()
        if png:
            contents[f".report.{name}.png"] = figure.to_png()
        if pdf:
            contents[f".report.{name}.pdf"] = figure.to_pdf()
    paths = [with_suffix(out or prefix, suffix) for suffix in contents]
    for path, content in zip(paths, contents.values(), strict=True):
        write_bytes(path, content)
    if json:
        print(to_json(result.to_dict() | {"files": paths}))
    screen.warn(result.warnings)
    if not (quiet or json):
        print(f"Wrote {', '.join(map(str, paths))}.")
