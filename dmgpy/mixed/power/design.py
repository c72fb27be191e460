"""The size of a simulated table: so many rows, or so many clusters of some sizes."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import fmean

import numpy as np

from dmgpy.arguments import whole_number
from dmgpy.errors import InputError

MOST_IN_A_CLUSTER = 100_000


@dataclass(frozen=True)
class Design:
    """`count` rows or, if there are `sizes`, so many clusters, whose sizes are those in equal shares."""

    count: int
    sizes: tuple[int, ...] = ()
    """In rising order."""

    @property
    def cluster_sizes(self) -> np.ndarray:
        return np.array(self.sizes)[(2 * np.arange(self.count) + 1) * len(self.sizes) // (2 * self.count)]

    @property
    def n(self) -> int:
        return int(self.cluster_sizes.sum()) if self.sizes else self.count

    @property
    def mean_size(self) -> float:
        return fmean(self.sizes or [1])

    @property
    def cluster_size(self) -> int | str:
        """As an option gives it."""
        return self.sizes[0] if self.sizes[0] == self.sizes[-1] else f"{self.sizes[0]}-{self.sizes[-1]}"

    @property
    def labels(self) -> dict[str, int | str]:
        """What tells it from a study's other designs."""
        return {"clusters": self.count, "cluster_size": self.cluster_size} if self.sizes else {"n": self.count}

    @property
    def seed(self) -> list[int]:
        return [self.count, *self.sizes[:1], *self.sizes[-1:]]

    def __str__(self) -> str:
        return f"{self.count:,} clusters of {self.cluster_size}" if self.sizes else f"n = {self.count:,}"


def read_cluster_sizes(given: int | str | Sequence[int | str]) -> list[tuple[int, ...]]:
    """Each is a number, or a range such as "5-15". A text may list several."""
    entries = given.split(",") if isinstance(given, str) else [given] if isinstance(given, int) else given
    found = []
    for entry in entries:
        if not (match := re.fullmatch(r"\s*(\d{1,9})\s*(?:[-–]\s*(\d{1,9})\s*)?", str(entry))):
            remedy = "Write whole numbers or ranges, as in --cluster-size 10,20 or 5-15"
            raise InputError(f"the cluster size {str(entry)!r} cannot be read", remedy)
        least, most = sorted(int(end or match[1]) for end in match.groups())
        whole_number(most, "size of the largest cluster", 2, MOST_IN_A_CLUSTER)
        found.append(tuple(range(whole_number(least, "size of the smallest cluster"), most + 1)))
    return list(dict.fromkeys(found))
