"""What `--names` says: the columns of a file that has no header."""

import os
import re
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import TypeAlias

from dmgpy.errors import InputError, Place
from dmgpy.files.cells import clean
from dmgpy.files.text import read_text

Names: TypeAlias = str | Path | Sequence[str] | None


def read_names(names: Names) -> list[str] | None:
    """The names that `--names` gives, in itself or in a file. As in Mplus, y1-y3 stands for y1, y2 and y3."""
    if names is None:
        return None
    if isinstance(names, Path) or (isinstance(names, str) and os.path.isfile(names)):  # noqa: PTH113
        names = read_text(names)
    elif isinstance(names, str) and re.fullmatch(r"[^,;\s]+\.(txt|csv|names?|inp)", names):
        raise InputError("there is no such file of names", "Check its name", Place(names))
    if isinstance(names, str):
        text = re.sub(r"(?i)^\s*names\s*(are\s|=)", "", names).strip().rstrip(";")
        separators = r",;\t\n" if re.search(r"[,;\t]", text) else r"\s"
        words = [word.strip() for word in re.findall(rf'(?:"[^"]*"|[^{separators}])+', text)]
        names = [name.strip('"') for word in words if word for name in _numbered_names(word)]
    listed = [clean(str(name)) for name in names]
    if not listed:
        raise InputError("the list of names is empty", "Give a name for each column, as in A,B,C")
    name, count = Counter(listed).most_common()[0]
    if count > 1:
        raise InputError(f"the name {name} is given {count} times", "Give each column a name of its own")
    return listed


def _numbered_names(word: str) -> list[str]:
    span = re.fullmatch(r"(\D+)(\d{1,5})[-:]\1(\d{1,5})", word)
    if span is None or int(span[2]) >= int(span[3]):
        return [word]
    return [f"{span[1]}{number:0{len(span[2])}}" for number in range(int(span[2]), int(span[3]) + 1)]
