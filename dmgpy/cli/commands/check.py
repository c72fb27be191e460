"""`dmgpy check`: describe a model without fitting it."""

from collections.abc import Iterable
from pathlib import Path
from textwrap import fill
from typing import TYPE_CHECKING, Annotated

import typer

from dmgpy.cli import options, screen
from dmgpy.errors import InputError, Place, listing

if TYPE_CHECKING:
    from dmgpy.mixed.checking import Check

MOST_PRIORS = 200
_FINDINGS = ("acyclic", "cycle", "decomposable", "chordless_cycle", "homogeneous", "induced_path", "districts")
_DETAILS = ("elimination_order", "hasse_order", "unidentified", "df", "prior", "priors", "warnings")


def register(app: typer.Typer) -> None:
    app.command()(check)


@options.with_options
def check(
    domain: options.Domain,
    *,
    given: options.ForModel,
    export: Annotated[
        Path | None,
        typer.Option(
            "--export",
            metavar="FILE",
            help="Write the model to a new .graph, .dagitty or Tetrad .txt file.",
        ),
    ] = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
    verbose: options.Verbose = 0,
) -> None:
    """Check a model's graph, priors and identification.

    Says whether the graph is acyclic, decomposable and homogeneous, and if not why; and which parameters no data
    could determine. Needs only the data's header, or `latent` lines in the graph.
    """
    from dmgpy.files.domain import Domain
    from dmgpy.files.output import to_json
    from dmgpy.mixed import checking

    files = Domain.find(domain, given)
    model = files.read_model()
    data = files.read_any_data() if given.n is None else files.read_samples(model)
    result = checking.check(model, data, ignore=given.ignore)
    if export:
        _export(result, export)

    specification = result.specification
    variables = {key: getattr(specification, key) for key in ("observed", "latent", "skipped")}
    content = {"command": "check", "variables": specification.numbering, **variables}
    content["defaults"] = specification.defaults and specification.defaults.to_dict()
    content |= {key: getattr(result, key) for key in (*_FINDINGS, *_DETAILS)}
    print(to_json(content) if json else _describe(result, "data" in files.paths, verbose > 0))
    screen.warn(result.warnings)
    if export and not quiet:
        caveat = "" if export.suffix.lower() == ".graph" else " This format holds the graph alone."
        screen.note(f"Wrote {export}.{caveat}")


def _export(result: "Check", path: Path) -> None:
    """Any file that is already there may be someone's input, so none is replaced."""
    from dmgpy.files.drafts import write_new, writing

    formats = {".graph": result.to_graph, ".txt": result.to_tetrad, ".dagitty": lambda: _dagitty(result)}
    if path.suffix.lower() not in formats:
        remedy = "End it in .graph for dmgpy's format, in .dagitty for dagitty's, or in .txt for Tetrad's"
        raise InputError("the name does not say which format to export", remedy, Place(str(path)))
    content = formats[path.suffix.lower()]().encode()
    with writing(path):
        if path.exists():
            if path.read_bytes() == content:
                return
            raise InputError("the file exists, and --export replaces none", "Choose a new name", Place(str(path)))
    write_new(path, content)


def _dagitty(result: "Check") -> str:
    """With the positions, exposures and outcomes of a model that came from dagitty."""
    from dmgpy.syntax.dagitty import Position, Question, format_dagitty
    from dmgpy.syntax.graph import parse_graph

    kept = [line for line in result.model.statements if isinstance(line, Position | Question)]
    return format_dagitty([*parse_graph(result.to_graph()), *kept])


def _describe(result: "Check", has_header: bool, in_full: bool) -> str:
    from dmgpy.mixed.model.equality import describe_equality

    def written(names: Iterable[str]) -> str:
        return listing(dict.fromkeys(map(specification.written_name, names)), 100)

    specification = result.specification
    source = "" if has_header else " (no data: all but the `latent` lines)"
    lines = {
        "Groups": listing(block.name for block in specification.blocks) if specification.group else "",
        "Equal": describe_equality(specification),
        "Columns": written(specification.observed) + source,
        "Skipped": listing(specification.skipped, 100),
        "Ordinal": written(specification.ordinal),
        "Latents": written(specification.latent),
        **result.facts(),
    }
    indent = " " * 19
    findings = [
        fill(text, 110, initial_indent=label.ljust(19), subsequent_indent=indent, break_on_hyphens=False)
        for label, text in lines.items()
        if text
    ]
    if len(result.priors) > MOST_PRIORS and not in_full:
        return "\n".join([*findings, "", f"-v prints the priors of all {len(result.priors):,} parameters."])
    width = max(map(len, result.priors))
    legend = f"Priors in force{'' if result.has_rows else ', were the columns standardised'}; N is N(mean, variance)"
    return "\n".join([*findings, "", legend, *(f"  {name:{width}}  {text}" for name, text in result.priors.items())])
