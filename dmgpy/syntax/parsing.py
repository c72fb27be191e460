"""What every syntax shares: its parser, numbered lines, names, numbers and the limits on size."""

import math
import re
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import cache
from importlib.resources import files

from lark import Lark, Tree, UnexpectedInput

from dmgpy.errors import InputError, Place
from dmgpy.syntax.statements import BIDIRECTED, INTERCEPT

MAX_LINE_LENGTH = 100_000
MAX_STATEMENTS = 1_000_000

_NUMBER = re.compile(r"[-+]?(?:[0-9]+(?:\.[0-9]*)?|\.[0-9]+)(?:[eE][-+]?[0-9]+)?")
_PLAIN_NAME = re.compile(r'(?!#)[^\s"“„<>=→⟶➔➝↔⟷←⟵]+')

# Arrows that other tools use, as (pattern, remedy).
ARROW_HINTS = (
    (r"=~|~", "This is lavaan syntax: put it in a .lav file, or write `F -> x` and `x <-> y`"),
    (r"<[-–—=]{2,}>|<=>|[⇔⟺]", "Write an error covariance as `X <-> Y`"),
    (r"\so-[o>]\s|\s<-o\s", "An edge with a circle has no parameter: choose `X -> Y` or `X <-> Y`"),
    (r"=>|[-–—]{2}>|[⇒⟹]|\s-\s>", "Write a coefficient as `X -> Y`"),
    (r"<[-–—−](?!>)|[←⟵]", "Arrows point right: write `Y <- X` as `X -> Y`"),
    (r"--|\s[-–—]\s", "Undirected edges are not supported: write `X <-> Y` for an error covariance, or `X -> Y`"),
    (r"[-–—−]>.*[-–—−]>", "Write one edge a line"),
    (r'^[^"]*"[^"]*$', "Close the double quote"),
)


def _grammar_file(_folder: object, name: str) -> tuple[str, str]:
    return name, files("dmgpy.grammars").joinpath(name).read_text(encoding="utf-8")


@cache
def parser(grammar: str) -> Lark:
    return Lark(_grammar_file(None, f"{grammar}.lark")[1], parser="lalr", import_paths=[_grammar_file])


def numbered_lines(text: str, source: str) -> Iterator[tuple[str, Place]]:
    """The lines that are not blank, with accents composed (NFC)."""
    text = unicodedata.normalize("NFC", text.replace("\ufeff", "").replace("\u200b", ""))
    for number, line in enumerate(re.split(r"\r\n?|\n", text), 1):
        if len(line) > MAX_LINE_LENGTH:
            cause = f"the line has {len(line):,} characters, and the limit is {MAX_LINE_LENGTH:,}"
            raise InputError(cause, "Split it, or check that this is the right file", Place(source, number))
        if line := line.strip():
            yield line, Place(source, number)


def parse(grammar: str, text: str, place: Place, remedy: Callable[[str], str]) -> Tree:
    """Parse text that starts at `place`, or say where it stops making sense; `remedy` chooses the advice from it."""
    try:
        return parser(grammar).parse(text)
    except UnexpectedInput as error:
        if getattr(getattr(error, "token", None), "type", None) == "$END":
            raise InputError(f"`{excerpt(text)}` is incomplete", remedy(text), place) from None
        word = text[error.pos_in_stream :].split()[0]
        place, line = replace(place, line=(place.line or 1) + error.line - 1), text.split("\n")[error.line - 1]
        raise InputError(f"unexpected `{excerpt(word)}` in `{excerpt(line)}`", remedy(text), place) from None


def first_hint(hints: tuple[tuple[str, str], ...], otherwise: str) -> Callable[[str], str]:
    """A `remedy` for `parse`: that of the first pattern found near the start of the line."""
    return lambda line: next((hint for pattern, hint in hints if re.search(pattern, line[:500])), otherwise)


def excerpt(text: str, most: int = 70) -> str:
    text = text.strip()
    shown = "".join(character if character.isprintable() else " " for character in text[:most])
    return f"{shown}..." if len(text) > most else shown


def check_count(count: int, place: Place | None) -> None:
    """Refuse a model before a short line such as `correlated ...` expands past the limit."""
    if count > MAX_STATEMENTS:
        cause = f"the model reaches {count:,} edges here, and the limit is {MAX_STATEMENTS:,}"
        raise InputError(cause, "Join fewer variables", place)


def check_ends(source: str, arrow: str, target: str, place: Place | None, value: float | None = None) -> None:
    """Refuse ends that no edge can have, or not at this fixed `value`."""
    if target == INTERCEPT or (source == INTERCEPT and arrow == BIDIRECTED):
        raise InputError(f"{INTERCEPT} stands for the intercept", f"Use it only as `{INTERCEPT} -> Y`", place)
    if source == target and arrow != BIDIRECTED:
        remedy = f"Remove it. Its error variance is `{quote(source)} <-> {quote(source)}` (in lavaan syntax, `~~`)"
        raise InputError(f"{source} is its own parent", remedy, place)
    if source == target and value is not None and value < 0:
        raise InputError(f"the variance of {source} is fixed below zero", "Give it a value of 0 or more", place)


def number(word: str, place: Place) -> float:
    """The finite number that a word spells."""
    word = word.replace("−", "-").replace("–", "-")
    if not (_NUMBER.fullmatch(word) and math.isfinite(float(word))):
        remedy = "Write decimals with a point, and no commas" if "," in word else "Write one such as 0.5 or 1e-3"
        raise InputError(f"`{excerpt(word)}` is not a finite number", remedy, place)
    return float(word)


def positive(word: str, what: str, place: Place) -> float:
    if (value := number(word, place)) <= 0:
        raise InputError(f"{what} is {word}, which is not positive", "Give a number above 0", place)
    return value


def format_number(value: float) -> str:
    return repr(float(value)).removesuffix(".0")


def unquote(word: str) -> str:
    if word[0] == '"':
        return word[1:-1].replace('""', '"')
    return word[1:-1] if word[0] in "“„" else str(word)


def quoted(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote(name: str) -> str:
    """A name as a .graph or .priors line must spell it: in double quotes only where it needs them."""
    return name if _PLAIN_NAME.fullmatch(name) else quoted(name)
