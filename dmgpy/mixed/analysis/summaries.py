"""What the analyses share: summaries of what is computed from a posterior's draws, or from a fit."""

import numpy as np
from scipy.special import ndtri

from dmgpy.errors import InputError
from dmgpy.mixed.fitting import Fit
from dmgpy.mixed.jackknife import FEWEST_DRAWS, Jackknife, jackknife_of, t_ratio
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.robust import widened
from dmgpy.sampling.diagnostics import check_level
from dmgpy.sampling.estimates import evenly_spaced, mean_error, spread_draws
from dmgpy.tables import counted

ROBUST = ["robust_sd", "robust_sd_mcse", "robust_lower", "robust_upper"]
_CELLS_AT_ONCE = 500_000


def check_draws(values: np.ndarray, what: str) -> None:
    """So few draws would pass an uncertain quantity off as known."""
    if len(values) < FEWEST_DRAWS:
        raise InputError(f"{what} from {counted(len(values), 'draw')}", f"Keep at least {FEWEST_DRAWS}")


class Estimates:
    """A posterior or a fit, as rows of `values` from which to compute anything, and the way to summarise the outcome.

    The rows are draws or, if `maximum` is a fit, its estimates and points near them, for the delta method.
    """

    def __init__(self, source: Posterior | Fit, level: float, what: str) -> None:
        check_level(level)
        self.source, self.problem, self.values, self.level = source, source.problem, source.values, level
        self.maximum = source if isinstance(source, Fit) and source.draws is None else None
        self.method = source.method if isinstance(source, Fit) else "gibbs"
        self._jackknives: dict[int, Jackknife | None] = {}
        if self.maximum is None:
            check_draws(self.values, what)

    @property
    def unidentified(self) -> list[str]:
        """The parameters that the data alone do not determine."""
        return self.source.unidentified if isinstance(self.source, Fit) else self.problem.unidentified

    @property
    def undetermined(self) -> list[str]:
        """Those of them that no prior determines either, and that have no estimate."""
        by_prior = set() if self.method == "ml" else set(self.problem.identified_by_prior)
        return [name for name in self.unidentified if name not in by_prior]

    @property
    def warnings(self) -> list[str]:
        if isinstance(self.source, Fit) and not self.source.converged:
            return ["The fit did not converge, so these figures may be wrong."]
        return []

    def thinned(self, work: float) -> np.ndarray:
        """The `values`, of which draws can be left out where each takes much `work`."""
        return self.values if self.maximum else spread_draws(self.values, work)

    def describe(
        self, values: np.ndarray, least: np.ndarray | float = -np.inf, most: float = np.inf, robust: bool = False
    ) -> dict[str, np.ndarray]:
        """As `describe`. A maximum's `mean` is the estimate, with its standard error and a Wald interval in bounds.

        `values` are computed from all the draws, or from evenly spaced ones. With clusters or weights, the interval
        allows for them. If `robust`, there are `ROBUST` figures too, which are NaN where the data have no rows.
        """
        student, sd, mcse = t_ratio(self.problem, self.level), None, np.full(values.shape[1], np.nan)
        if self.maximum:
            reach, se = np.array([[-1], [1]]) * student * ndtri((1 + self.level) / 2), self.maximum.spread(values)
            lower, upper = np.clip(values[0] + reach * se, least, most)
            figures = {"mean": values[0], "mcse": mcse, "sd": se, "lower": lower, "upper": upper}
            if (sd := self.maximum.robust_spread(values)) is not None:
                bounds = np.clip(values[0] + reach * self.maximum.no_narrower(sd, se), least, most)
        else:
            figures = describe(values, self.level)
            if (robust or self.problem.design) and (jackknife := self._jackknife(len(values))):
                chosen, plain = values[jackknife.chosen], np.array([figures["lower"], figures["upper"]])
                ratios, errors = jackknife.ratios_with_errors(chosen)
                sd, mcse = ratios * figures["sd"], errors * figures["sd"]
                stretches = jackknife.stretches(chosen, ratios, self.level)
                bounds = np.clip(widened(plain, np.median(chosen, axis=0), stretches), least, most)
                if self.problem.design:
                    figures["lower"], figures["upper"] = bounds
        if not robust:
            return figures
        found = [mcse] * len(ROBUST) if sd is None else [sd, mcse, *bounds]
        return figures | dict(zip(ROBUST, found, strict=True))

    def _jackknife(self, count: int) -> Jackknife | None:
        if count == len(self.values):
            return self.source.jackknife
        if count not in self._jackknives:
            self._jackknives[count] = jackknife_of(self.problem, evenly_spaced(self.values, count), 0)
        return self._jackknives[count]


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
