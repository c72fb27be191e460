"""`dmgpy example`: copy a bundled example out."""

from pathlib import Path
from typing import Annotated

import typer

from dmgpy.cli import screen


def register(app: typer.Typer) -> None:
    app.command()(example)


def example(
    name: Annotated[str | None, typer.Argument(help="Leave it out to list the examples.")] = None,
    folder: Annotated[Path, typer.Argument(metavar="[DIR]", help="Where to put its files.")] = Path(),
) -> None:
    """Copy a bundled example out, and say how to run it."""
    from dmgpy.files.examples import copy_example, descriptions

    if name is None:
        width = max(map(len, descriptions()))
        for title, text in descriptions().items():
            print(f"{title:{width}}  {text.splitlines()[0].lstrip('# ')}")
    else:
        screen.wrote(copy_example(name, folder), quiet=False)
        print(descriptions()[name], end="")
