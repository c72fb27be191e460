"""What the analyses share: summaries of draws."""

import numpy as np

from dmgpy.errors import InputError
from dmgpy.sampling.estimates import mean_error
from dmgpy.tables import counted

FEWEST_DRAWS = 20
_CELLS_AT_ONCE = 500_000


def check_draws(values: np.ndarray, what: str) -> None:
    """So few draws would pass an uncertain quantity off as known."""
    if len(values) < FEWEST_DRAWS:
        raise InputError(f"{what} from {counted(len(values), 'draw')}", f"Keep at least {FEWEST_DRAWS}")


def describe(values: np.ndarray, level: float) -> dict[str, np.ndarray]:
    """Each column's mean with its Monte Carlo error, its standard deviation and its credible interval."""
    if values.shape[1] > (step := max(1, _CELLS_AT_ONCE // len(values))):
        parts = [describe(values[:, first : first + step], level) for first in range(0, values.shape[1], step)]
        return {key: np.concatenate([part[key] for part in parts]) for key in parts[0]}
    ordered = np.sort(np.ascontiguousarray(values.T), axis=1)
    position = (len(values) - 1) * np.array([1 - level, 1 + level]) / 2
    below, above = ordered[:, np.floor(position).astype(int)], ordered[:, np.ceil(position).astype(int)]
    lower, upper = (below + position % 1 * (above - below)).T
    sd = (values - values[0]).std(axis=0)
    return {"mean": values.mean(axis=0), "mcse": mean_error(values), "sd": sd, "lower": lower, "upper": upper}
