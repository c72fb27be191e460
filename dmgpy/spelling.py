"""What a misspelt name was probably meant to be."""

import re
import unicodedata
from collections.abc import Iterable
from os.path import commonprefix

from dmgpy.errors import InputError, Place

_CODE_PAGES = {
    **{f"cp{page}": f"Windows-{page}" for page in (1250, 1251, 1253, 1254, 1255, 1256, 1257)},
    **{"iso8859_2": "ISO 8859-2", "mac_roman": "Mac Roman", "cp850": "DOS 850", "cp852": "DOS 852"},
    **{"cp932": "Shift JIS", "gbk": "GBK", "cp949": "Windows-949", "cp950": "Big5", "utf_8": "UTF-8"},
}


def suggestion(name: str, candidates: Iterable[str]) -> str | None:
    """The candidate that `name` nearly is: but for letter case or, from four characters, accents, punctuation or
    one slip (a character added, dropped, changed or swapped with the next)."""
    typed = name.casefold().rstrip(",;")
    letters = _letters(typed)
    misses = []
    for candidate in candidates:
        folded = candidate.casefold()
        if folded == typed:
            misses.append((0, candidate))
        elif max(len(typed), len(folded)) >= 4:
            if letters and letters == _letters(folded):
                misses.append((1, candidate))
            elif _one_slip(typed, folded):
                misses.append((2, candidate))
    return min(misses, key=lambda miss: miss[0])[1] if misses else None


def respelling(name: str, candidates: Iterable[str], otherwise: str) -> str:
    """The remedy for a name that is none of the candidates."""
    meant = suggestion(name, candidates)
    return f"Write {meant} if that is meant" if meant else otherwise


def check_encoding(name: str, columns: Iterable[str], where: Place | None = None) -> None:
    """Refuse a name that is no column only because one of two files was saved in another code page than it was read in.

    Text that is not Unicode is read as Windows-1252, which makes `vìk` of a Windows-1250 `věk`.
    """
    if name.isascii():
        return
    columns = set(columns)
    for codec, title in _CODE_PAGES.items():
        if (garbled := _recoded(name, codec, "cp1252")) != name and garbled in columns:
            cause = f"{name} is not a column, but {garbled} is: the table seems to be in {title}, read as Windows-1252"
            raise InputError(cause, 'Save the table as UTF-8 (in Excel, "CSV UTF-8") or as .xlsx', where)
        if (meant := _recoded(name, "cp1252", codec)) != name and meant in columns:
            cause = f"{name} is not a column, but {meant} is: this text seems to be in {title}, read as Windows-1252"
            raise InputError(cause, "Save it as UTF-8", where)


def _recoded(text: str, written: str, read: str) -> str:
    try:
        return text.encode(written).decode(read)
    except UnicodeError:
        return text


def _letters(name: str) -> str:
    return re.sub(r"[\s._'\"‘’\u0300-\u036f-]", "", unicodedata.normalize("NFKD", name))


def _one_slip(one: str, other: str) -> bool:
    same = len(commonprefix([one, other]))
    a, b = one[same:], other[same:]
    return a[1:] in (b, b[1:]) or a == b[1:] or (a[:2] == b[1::-1] and a[2:] == b[2:])
