"""Statements that are read, but that no model can use yet."""

from collections.abc import Collection, Sequence

from dmgpy.errors import InputError
from dmgpy.syntax import statements as syntax
from dmgpy.syntax.statements import Statement


def refuse_unsupported(statements: Sequence[Statement], columns: Collection[str]) -> None:
    latents = {name for line in statements if isinstance(line, syntax.Latents) for name in line.names}
    known = {*columns, *latents}
    for line in statements:
        if isinstance(line, syntax.Edge) and line.source not in known and known.issuperset(line.source.split(":")):
            remedy = "Add the product to the data as a column, and name that column"
            raise InputError(f"an interaction (`{line.source}`) is not supported yet", remedy, line.place)
