"""`dmgpy check`: describe a model without fitting it."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from dmgpy.cli import options, screen
from dmgpy.errors import InputError, Place

if TYPE_CHECKING:
    from dmgpy.mixed.checking import Check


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
    from dmgpy.mixed import checking

    files = Domain.find(domain, given)
    model = files.read_model()
    lacks_sample = given.n is None and ("data" not in files.paths or files.has_matrix)
    data = files.read_any_data() if lacks_sample else files.read_samples(model)
    result = checking.check(model, data, ignore=given.ignore)
    if export:
        _export(result, export)
    screen.show(result, json, verbose)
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
    from dmgpy.syntax.dagitty import Coordinates, Question, format_dagitty
    from dmgpy.syntax.graph import parse_graph

    kept = [line for line in result.model.statements if isinstance(line, Coordinates | Question)]
    return format_dagitty([*parse_graph(result.to_graph()), *kept])
