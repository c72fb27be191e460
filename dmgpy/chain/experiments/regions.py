"""Where a design's runs may lie, as users state it."""

import math
import unicodedata
from collections.abc import Mapping
from itertools import product

import numpy as np
import pandas as pd

from dmgpy.chain.coding import Coding
from dmgpy.errors import InputError, listing

MOST_CORNERS = 20_000
Range = tuple[float, float]


def ranges_of(coding: Coding, bounds: Range | None, ranges: Mapping[str, Range]) -> tuple[dict[str, Range], list[str]]:
    """Each numeric predictor's bounds, from `ranges`, else `bounds`, else the pilot's range; and warnings."""
    numeric = [name for name in coding.columns if name not in coding.factors]
    ranges = {unicodedata.normalize("NFC", name): limits for name, limits in ranges.items()}
    if unknown := [name for name in ranges if name not in numeric]:
        raise InputError(f"{listing(unknown)} is no numeric predictor", f"Give ranges for {listing(numeric)}")
    known = {**coding.ranges, **({} if bounds is None else dict.fromkeys(numeric, bounds)), **ranges}
    if missing := [name for name in numeric if name not in known]:
        raise InputError(f"there are no bounds for {listing(missing)}", "Give --bounds, --range or --candidates")
    chosen = {name: (float(known[name][0]), float(known[name][1])) for name in numeric}
    for name, (low, high) in chosen.items():
        if not (abs(low) < 1e50 and abs(high) < 1e50):
            raise InputError(f"the bounds of {name} are {low:g} and {high:g}", "Give finite bounds, under 1e50")
        if low > high:
            raise InputError(f"the bounds of {name} are empty: {low:g} is above {high:g}", "Give the lower one first")
    if not coding.factors and all(low == high for low, high in chosen.values()):
        raise InputError("the bounds are empty: each predictor has a single value", "Widen them")
    beyond = [
        f"{name} ({least:g} to {most:g})"
        for name, (least, most) in coding.ranges.items()
        if chosen[name][0] < least - (most - least) or chosen[name][1] > most + (most - least)
    ]
    warning = f"The bounds reach far outside the pilot's range of {listing(beyond)}, where effects may not be linear."
    return chosen, [warning] if beyond else []


def corners(coding: Coding, ranges: Mapping[str, Range], rng: np.random.Generator) -> pd.DataFrame:
    """Every combination of factor levels and bounds or, if there are too many, a random sample of them.

    A score x'N x is convex, so the inside of the bounds never has the best.
    """
    levels: dict[str, list] = {**coding.factors, **{name: sorted(set(limits)) for name, limits in ranges.items()}}
    choices = {name: levels[name] for name in coding.columns}
    if math.prod(map(len, choices.values())) <= MOST_CORNERS:
        return pd.DataFrame(list(product(*choices.values())), columns=coding.columns)
    return pd.DataFrame({name: rng.choice(np.array(values), MOST_CORNERS) for name, values in choices.items()})


def balanced(rows: np.ndarray, total: np.ndarray) -> np.ndarray:
    """Flip rows' signs, which leaves X'X alone, until no flip brings the column sums, plus `total`, nearer 0."""
    scale = np.abs(rows).max(axis=0) + 1e-300
    rows, sums = rows.copy(), (rows.sum(axis=0) + total) / scale
    for _ in rows:
        savings = np.sum(rows / scale * (sums - rows / scale), axis=1)
        if savings.max() <= 1e-9:
            break
        row = savings.argmax()
        sums, rows[row] = sums - 2 * rows[row] / scale, -rows[row]
    return rows
