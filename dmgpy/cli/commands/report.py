"""`dmgpy report`: one HTML page from a domain's finished runs."""

from typing import Annotated

import typer

from dmgpy.cli import finished, options, screen
from dmgpy.errors import import_extra


def register(app: typer.Typer) -> None:
    app.command()(report)


def report(
    domain: options.Domain,
    only: Annotated[str | None, typer.Option(metavar="KIND", help="gibbs, covariance, chain or learn.")] = None,
    raw: Annotated[bool, typer.Option("--raw", help="Label the diagram in the data's units.")] = False,
    svg: Annotated[bool, typer.Option("--svg", help="Also write each figure to DOMAIN.report.NAME.svg.")] = False,
    graph: finished.Graph = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write DOMAIN.html: diagram, estimates, plots, fit, evidence, priors and how to repeat the run.

    Reads the finished runs of `gibbs`, `covariance fit`, `chain fit` and `learn`; the intervals have the run's level.
    """
    from dmgpy.files.domain import domain_stem
    from dmgpy.files.drafts import replacing
    from dmgpy.files.output import check_writable, to_json, with_suffix
    from dmgpy.report.saved import find_runs, report_saved

    import_extra("jinja2", "report")
    prefix, kind = find_runs(finished.find_prefix(domain, graph) if graph else domain_stem(domain))
    check_writable(out or prefix)
    result = report_saved(prefix, only or kind, raw)
    texts = {".html": result.html} | {f".report.{name}.svg": own for name, own in result.figures.items() if svg}
    paths = [with_suffix(out or prefix, suffix) for suffix in texts]
    for path, text in zip(paths, texts.values(), strict=True):
        with replacing(path) as file:
            file.write(text.encode(errors="replace"))
    warnings = result.warnings + [warning for chapter in result.chapters for warning in chapter.warnings]
    if json:
        runs = [chapter.kind for chapter in result.chapters]
        print(to_json({"command": "report", "runs": runs, "files": paths, "warnings": warnings}))
    screen.warn(warnings)
    if not (quiet or json):
        print(f"Wrote {', '.join(map(str, paths))}.")
