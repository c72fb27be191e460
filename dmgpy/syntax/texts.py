"""A user's model or priors, in any syntax, to statements that are ready to be matched to the data."""

import re
from collections.abc import Iterator

from dmgpy.syntax.dagitty import is_dagitty, parse_dagitty
from dmgpy.syntax.defaults import DefaultsOptions
from dmgpy.syntax.graph import parse_graph
from dmgpy.syntax.lavaan import parse_lavaan
from dmgpy.syntax.parsing import numbered_lines, quoted
from dmgpy.syntax.priors import parse_priors
from dmgpy.syntax.statements import NotAColumn, Statement, as_written
from dmgpy.syntax.tetrad import is_tetrad, parse_tetrad

_QUOTED = r'"[^"\n]*"|`[^`\n]*`'


def is_lavaan(text: str) -> bool:
    """Whether a text with no file name is lavaan syntax: outside comments and quotes it has a `~`, and no arrow."""
    code = re.sub(rf"{_QUOTED}|[#!].*", "", text)
    return "~" in code and re.search(r"[-–—−]>|[→⟶➔➝↔⟷]", code) is None


def parse_model_text(text: str, source: str, options: DefaultsOptions, *, lavaan: bool) -> list[Statement]:
    """The statements of lavaan syntax or else of a graph, which is dagitty's or Tetrad's if it starts as theirs do."""
    if lavaan:
        statements = parse_lavaan(text, source, options)
    elif is_dagitty(text):
        statements = as_written(parse_dagitty(text, source))
    else:
        statements = as_written(parse_tetrad(text, source)) if is_tetrad(text) else parse_graph(text, source)
    return [*statements, *_commented_names(text, source, lavaan=lavaan)]


def parse_priors_text(text: str, source: str) -> list[Statement]:
    return [*parse_priors(text, source), *_commented_names(text, source)]


def _commented_names(text: str, source: str, *, lavaan: bool = False) -> Iterator[NotAColumn]:
    """The words such as `#kids` that open comments. dmgBayes has no comments, so to it they are names."""
    for line, place in numbered_lines(text, source) if "#" in text else ():
        _, _, comment = re.sub(_QUOTED, "", line).partition("#")
        if word := re.match(r"(?:(?!<?->)[^\s#+~;])+", comment):
            name = f"#{word[0]}"
            spelling = f"`{name}`, with the backticks" if lavaan else quoted(name)
            remedy = f"For the column, write {spelling}. For a comment, put a space after the #"
            yield NotAColumn(name, f"{name} is a column, but # opens a comment", remedy, place=place)
