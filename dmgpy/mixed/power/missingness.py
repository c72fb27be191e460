"""Values that go missing from a simulated table."""

import math
from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dmgpy.errors import InputError, listing
from dmgpy.spelling import respelling

DEPENDENCE = 0.7
"""The correlation of a value's propensity to be missing with the normal score of the column that it depends on."""


@dataclass(frozen=True)
class Missingness:
    """Each column's share of missing values. They are missing completely at random or, if a column is `given`, more
    often where that one is high."""

    rates: dict[str, float]
    given: str | None = None

    @classmethod
    def of(cls, rate: float | Mapping[str, float], given: str | None, columns: list[str]) -> "Missingness":
        """One `rate` is for every column but the `given` one."""
        rates = dict(rate) if isinstance(rate, Mapping) else {name: rate for name in columns if name != given}
        for name in rates if given is None else [*rates, given]:
            if name not in columns:
                remedy = respelling(name, columns, f"Choose among {listing(columns)}")
                raise InputError(f"{name} is not a column of the population", remedy)
        for share in rates.values():
            if not 0 <= share < 1:
                raise InputError(f"a missing rate is {share:g}", "Give a share from 0 to under 1, such as 0.1")
        rates = {name: share for name, share in rates.items() if share}
        if given is not None and not rates:
            raise InputError(f"missing values are to depend on {given}, but there are none", "Give a missing rate too")
        return cls(rates, given)

    def apply(
        self, table: pd.DataFrame, rng: np.random.Generator, first_rows: Mapping[str, np.ndarray]
    ) -> pd.DataFrame:
        """A cluster-level column is missing in a whole cluster or not at all, as in each row's of its `first_rows`."""
        if not self.rates:
            return table
        propensity = rng.standard_normal((len(table), len(self.rates)))
        if self.given is not None:
            ranks = np.lexsort([rng.random(len(table)), pd.Categorical(table[self.given]).codes]).argsort()
            scores = ndtri((ranks + 0.5) / len(table))
            propensity = DEPENDENCE * scores[:, None] + math.sqrt(1 - DEPENDENCE**2) * propensity
        is_missing = propensity > -ndtri(list(self.rates.values()))
        masks = {name: is_missing[first_rows.get(name, slice(None)), k] for k, name in enumerate(self.rates)}
        return table.assign(**{name: table[name].mask(mask) for name, mask in masks.items()})

    def describe(self) -> str:
        if not self.rates:
            return ""
        by_rate: dict[float, list[str]] = {}
        for name, share in self.rates.items():
            by_rate.setdefault(share, []).append(name)
        shares = "; ".join(f"{100 * share:g}% of {listing(names)}" for share, names in by_rate.items())
        return f"{shares}: {'completely at random' if self.given is None else f'more where {self.given} is high'}"
