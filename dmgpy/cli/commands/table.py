"""`dmgpy table`: the estimates of a finished run, ready for a paper."""

from typing import Annotated

import typer

from dmgpy.arguments import check_choice
from dmgpy.cli import finished, options, screen
from dmgpy.errors import listing

FORMATS = ("csv", "md", "tex", "docx")


def register(app: typer.Typer) -> None:
    app.command()(table)


@options.with_options
def table(
    domain: options.Domain,
    formats: Annotated[
        str, typer.Option("--format", metavar="csv|md|tex|docx", help="One, or several with commas between.")
    ] = "csv",
    digits: Annotated[int, typer.Option(metavar="N", help="Decimal places; CSV has them all.")] = 3,
    *,
    given: options.ForModel,
    from_fit: finished.FromFit = False,
    level: Annotated[float | None, typer.Option(metavar="P", help="That of intervals; by default the run's.")] = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Write the estimates as a table for a paper: CSV, Markdown, LaTeX or Word.

    Reads the finished `gibbs` run or, if there is none, the `fit`. Writes DOMAIN.table.csv, .md, .tex or .docx.
    """
    from dmgpy.files.output import to_json, with_suffix, write_bytes
    from dmgpy.report import estimates, latex

    names = list(dict.fromkeys(name.strip().lower() for name in formats.split(",")))
    for name in names:
        check_choice(name, FORMATS, "format")
    saved = finished.open_estimates(domain, given, out, from_fit)
    result = estimates.table(saved.result, level=level, digits=digits)
    result.warnings += saved.warnings
    if "tex" in names and (foreign := latex.foreign_characters(result.tables())):
        result.warnings.append(
            f"LaTeX's standard fonts lack {listing(foreign)}, so pdflatex prints their numbers. Add \\setmainfont with "
            "a font that has them, and compile with lualatex or xelatex."
        )
    texts = {"csv": result.to_csv, "md": result.to_markdown, "tex": result.to_latex}
    paths = [with_suffix(saved.prefix, f".table.{name}") for name in names]
    for name, path in zip(names, paths, strict=True):
        write_bytes(path, texts[name]().encode() if name in texts else result.to_docx())
    print(to_json(result.to_dict() | {"files": paths}) if json else result.to_text())
    screen.warn(result.warnings)
    screen.wrote(paths, quiet, saved.origin)
