"""Numbers that look like codes for missing values, which stop an analysis until the user says what they are.

benchmarks/screening.py measures the false alarms and the power of these rules.
"""

import re
import shlex
from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pandas as pd

from dmgpy.data.columns import column_names, place
from dmgpy.data.missing import NONE, MissingCodes
from dmgpy.data.value_labels import nonresponse_values, value_labels
from dmgpy.errors import InputError, listing

_NINES = [10.0**digits - 1 for digits in range(2, 10)]
_SPIKES = [*_NINES[1:], *(-nines for nines in _NINES)]  # Not 99, at which percentiles pile up.
_CODE = re.compile(r"9+[4-9]|9+\.9+|6{2,}|7{2,}|8{2,}|[7-9]")
_TAIL = 20  # How many of the other values describe a tail.
_MOST_TIES = 10  # More copies of a value add no evidence: real values come in heaps too.


def check_codes(frame: pd.DataFrame, names: Sequence[str], columns: np.ndarray) -> None:
    """Refuse suspected codes, all in one message. Each of `columns` starts with the table's rows."""
    settled = MissingCodes.of(frame)
    known = {code for codes in settled.codes.values() for code in codes if not isinstance(code, str)}
    found = _find_codes(frame, names, columns, known)
    if not found:
        return
    found = _find_codes(frame, names, columns, known.union(*found.values()))
    (name, codes), *others = found.items()
    numbers = columns[list(names).index(name)]
    coded = np.isin(numbers, codes)
    count, rest = int(coded[: len(frame)].sum()), pd.Series(numbers[~coded])
    subject = f"{_code_list(codes, ' and ')} {'looks like a code' if len(codes) == 1 else 'look like codes'}"
    cause = (
        f"{subject} for missing values, in {count:,} of {len(frame):,} cells: "
        f"the other values run from {rest.min():g} to {rest.max():g}"
    )
    if label := value_labels(frame, name).get(codes[0]):
        cause += f". The label of {codes[0]:g} is {label!r}"
    if others:
        cause += f". Likewise in {listing(f'{other} ({_code_list(values)})' for other, values in others)}"
    option = _missing_option(frame, found)
    remedy = (
        f"If so, give --missing {shlex.quote(option)} (in Python, missing={option!r}). "
        "If the values are real, give --missing none"
    )
    if settled.codes:
        remedy += ". Keep the codes that you gave too"
    raise InputError(cause, remedy, place(frame, int(coded.argmax()), name))


def _find_codes(
    frame: pd.DataFrame, names: Sequence[str], columns: np.ndarray, known: Collection[float]
) -> dict[str, list[float]]:
    settled, found = MissingCodes.of(frame), {}
    for name, numbers in zip(names, columns, strict=True):
        if NONE not in settled.in_column(name):
            suspected = {*suspected_codes(numbers, known), *nonresponse_values(frame, name)}
            if codes := [code for code in sorted(suspected) if code in numbers[: len(frame)]]:
                found[name] = codes
    return found


def _code_list(codes: Iterable[float], separator: str = ",") -> str:
    return separator.join(f"{code:.0f}" if code % 1 == 0 else f"{code:.7g}" for code in codes)


def _missing_option(frame: pd.DataFrame, found: dict[str, list[float]]) -> str:
    """The codes for every column, unless that would blank a real value: the 9 of an item may be a child's age too."""
    codes = sorted({code for values in found.values() for code in values})
    for name, (_, column) in zip(column_names(frame), frame.items(), strict=True):
        if column.dtype.kind in "iuf" and column.isin(set(codes) - set(found.get(name, []))).any():
            quoted = {other: f'"{other}"' if re.search("[,;]", other) else other for other in found}
            return ",".join(f"{quoted[other]}={_code_list(values)}" for other, values in found.items())
    return _code_list(codes)


def suspected_codes(numbers: np.ndarray, known: Collection[float] = ()) -> list[float]:
    """The values of a column that look like codes for missing values.

    A code is a conventional number, such as -99, 999 or 8 and 9, that lies beyond the other values by more than their
    tail explains. A run of nines also counts among the other values, if it is far more frequent than any of them.
    Codes that are `known` from other columns need only stand apart from a short scale, or be its only negatives.
    """
    if len(numbers) < 3:
        return []
    low, high = np.fmin.reduce(numbers), np.fmax.reduce(numbers)
    spikes = [code for code in _SPIKES if low <= code <= high and np.count_nonzero(numbers == code) >= 5]
    if not (spikes or _is_conventional(low) or _is_conventional(high)):
        return []
    values, counts = np.unique(numbers[~np.isnan(numbers)], return_counts=True)
    below = _codes_at_end(values[::-1], counts[::-1], known)
    above = _codes_at_end(values[len(below) :], counts[len(below) :], known)
    ordinary = counts[~np.isin(values, [0, *spikes, *below, *above])]
    spikes = [code for code in spikes if len(ordinary) >= 20 and counts[values == code][0] >= 5 * ordinary.max()]
    return sorted({*below, *above, *spikes})


def _is_conventional(value: float) -> bool:
    # Seven digits, since a float32 holds 99.9 no better.
    text = f"{abs(value):.0f}" if value % 1 == 0 else f"{abs(value):.7g}"
    return value in range(-6, 0) or _CODE.fullmatch(text) is not None


def _codes_at_end(values: np.ndarray, counts: np.ndarray, known: Collection[float]) -> list[float]:
    """The longest run of codes that ends the distinct `values`, which are sorted in either direction."""
    first = len(values)
    while first > 1 and _is_conventional(values[first - 1]) and (values[first - 1] > 0) == (values[-1] > values[0]):
        first -= 1
    for split in range(first, len(values)):
        codes, others = values[split:], values[:split]
        is_known = codes[0] in known and _stands_apart(codes[0], others)
        if is_known or _are_codes(codes, int(counts[split:].sum()), others, counts[:split]):
            return codes.tolist()
    return []


def _stands_apart(code: float, others: np.ndarray) -> bool:
    return abs(code - others[-1]) >= 2 and (code < 0 <= others[-1] or (len(others) > 1 and _is_short_scale(others)))


def _are_codes(codes: np.ndarray, copies: int, others: np.ndarray, counts: np.ndarray) -> bool:
    """The more often a number is a real value, the wider the gap that it needs. `codes[0]` is next to `others[-1]`."""
    nearest = codes[0]
    is_unmistakable = nearest > 100 or nearest < -10
    if len(others) == 1:
        return bool(is_unmistakable)
    sign = np.sign(nearest)
    chance = _gap_probability(sign * nearest, copies, sign * others, counts)
    only_negatives = nearest < 0 <= others[-1]
    if is_unmistakable:
        is_remote = abs(nearest - others[-1]) > 10 * np.ptp(others)
        return bool(only_negatives or is_remote or chance < 0.02)
    # Counts start at 0 and have a long tail. A rating scale starts at 1 and has none.
    is_rating = _is_short_scale(others) and others.min() == 1 and counts.sum() >= 20
    if only_negatives and nearest <= -7:
        return is_rating or (copies > 1 and counts.sum() >= 20) or chance < 0.05
    if nearest < 0:
        is_bipolar = others[0] == -codes[-1] or (nearest == -1 and others[0] <= (5 if len(codes) > 1 else 3))
        return (only_negatives or nearest == -9) and not is_bipolar and (is_rating or chance < 1e-3)
    if nearest < 10:
        level = 0.05 if is_rating and others[-1] <= 5 else 0.01 if others[-1] <= 4 else 1e-3
        return _could_follow_scale(codes, copies, others, counts) and chance < level
    is_remote = others[-1] <= 11 and others[0] >= -5 and counts.sum() >= 2 * len(others)
    return bool(is_remote or chance < (1e-3 if codes[-1] >= 98 else 1e-5))


def _is_short_scale(levels: np.ndarray) -> bool:
    """Whether these are a few consecutive whole numbers. A scale of five or more may have a level that nobody chose."""
    unused = np.ptp(levels) + 1 - len(levels)
    return len(levels) <= 11 and not np.any(levels % 1) and unused <= (1 if len(levels) >= 4 else 0)


def _could_follow_scale(codes: np.ndarray, copies: int, levels: np.ndarray, counts: np.ndarray) -> bool:
    """Without a 9, a 7 is more likely the days of a week, and a frequent 8 the last wave or dose of a design."""
    return _is_short_scale(levels) and (codes[-1] >= 9 or (codes[-1] == 8 and 2 * copies < counts.mean()))


def _gap_probability(code: float, copies: float, others: np.ndarray, counts: np.ndarray) -> float:
    """The chance of so wide a gap between the ascending `others` and `copies` values above them, in a Pareto tail.

    On a log scale such a tail is exponential. With k copies, a gap g, and the m largest other values exceeding the next
    by a total of s, the chance is (1 + k g / s)^-m. Tied values are first spread evenly over their rounding interval.
    """
    step = float(np.median(np.diff(others[-10:])))
    if step != 1:  # Ties then come from repeated rows of one subject, and not from a scale of whole numbers.
        repeats = np.median(counts[-10:])
        copies, counts = max(1, copies / repeats), np.ceil(counts / repeats)
    m = int(min(_TAIL, max(counts.sum() // 2, 1)))
    edges = np.concatenate([[others[0] - step / 2], (others[1:] + others[:-1]) / 2, [others[-1] + step / 2]])
    ranks = np.concatenate([[0], np.cumsum(counts)])
    origin = others[0] - step
    tail = np.log(np.interp(ranks[-1] - 0.5 - np.arange(m + 1), ranks, edges) - origin)
    gap = np.log(max(code - step / 2, edges[-1]) - origin) - np.log(edges[-1] - origin)
    excess = max(float(np.sum(tail[:-1] - tail[-1])), 1e-12)
    return float((1 + min(copies, _MOST_TIES) * gap / excess) ** -m)
