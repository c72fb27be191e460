"""Robust intervals: those that hold where rows are not independent Gaussians.

The infinitesimal jackknife (Giordano and Broderick, 2023) gives the sampling variance of a posterior mean from the
draws alone. With l_i the log density of row or cluster i, each row's times its weight, a quantity g has

    I_i = Cov(g, l_i) over the draws,        variance = sum_i (I_i - mean I)^2 N / (N - 1).

Each square is taken as the product of two halves of the draws' estimates, which Monte Carlo noise does not raise.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cached_property
from itertools import product
from typing import NamedTuple

import numpy as np
import pandas as pd
from scipy.special import ndtri, stdtrit

from dmgpy.errors import InputError
from dmgpy.mixed.model.definitions import evaluate, inequalities
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.observation.base import Observations
from dmgpy.mixed.observation.design import cluster_totals, effective_count, small_sample_factor
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.diagnostics import batches_of
from dmgpy.sampling.estimates import evenly_spaced, mean_error
from dmgpy.tables import Table, bounds_header, fixed, number, sentences

FEWEST_DRAWS = 20
LEAST_DRAWS, MOST_DRAWS, EFFORT = 400, 2000, 300_000
"""Draws are thinned until the densities and their products take so much effort, in rough microseconds."""
UNITS, LEAST_UNITS_IN_A_BLOCK = 3000, 500
"""Past so many rows or clusters, a sample of them stands for all. It has every unusual one."""
GAUSSIAN_KURTOSIS = 14
"""The variance of a variance's squared influence in Gaussian rows, over its squared mean. No parameter has more."""
CENTRE_COLUMNS, NOISE_COLUMNS = 400, 40
WIDER, MOST_SHOWN, MOST_NAMED = 1.1, 30, 5
_CELLS_AT_ONCE = 1_500_000


class InfluentialRow(NamedTuple):
    """Leaving out the row at `place` would move `parameter` by about `shift` posterior standard deviations."""

    place: str
    parameter: str
    shift: float


class _Sample(NamedTuple):
    """Some `rows` of a block, each with its unit's number among all the blocks' and the inverse of its chance."""

    block: Observations
    rows: np.ndarray
    units: np.ndarray
    weights: np.ndarray


class Jackknife:
    """The rows' or clusters' log densities under some of a problem's `draws`."""

    def __init__(self, problem: Problem, draws: np.ndarray, rng: np.random.Generator) -> None:
        self._problem, (self._samples, self._weights) = problem, _sample_units(problem, rng)
        densities = [sample.block.unit_densities(sample.rows) for sample in self._samples]
        effort = sum(part.effort + part.cubes / 2000 + part.rows.size / 500 for part, _, _ in densities)
        effort += len(self._weights) * (1 / 15 + draws.shape[1] / 10_000)
        count = min(len(draws), int(np.clip(EFFORT / effort, LEAST_DRAWS, MOST_DRAWS))) // 2 * 2
        self.chosen = evenly_spaced(np.arange(len(draws)), count)
        """The positions of the draws in use."""
        self._logs = np.zeros((len(self._weights), count), dtype=np.float32)
        self._mean_weights = np.ones(len(self._weights))
        for sample, (part, members, counts) in zip(self._samples, densities, strict=True):
            self._mean_weights[sample.units] = min(sample.block.moments.weight, 1.0)
            units, weights, total = sample.units[members], sample.weights[members], np.zeros(count)
            factor = math.sqrt(small_sample_factor(sample.block.clusters))
            for at, tile in part.by_row(draws[self.chosen], rng):
                present, logs = units[at], factor * counts[at, None] * (tile - tile[:, :1])
                total += weights[at] @ logs
                if problem.is_clustered:
                    present, logs = cluster_totals(present, logs)
                self._logs[present] += logs
            present, sizes = cluster_totals(units, counts)
            mean = (total / (weights @ counts)).astype(np.float32)
            for unit, size in zip(present.tolist(), sizes.tolist(), strict=True):
                self._logs[unit] -= size * mean
        self._centre, self._noise = self._centre_and_noise(draws[self.chosen])

    def ratios(self, values: np.ndarray) -> np.ndarray:
        """For each column of `values`, which has the `chosen` draws, the sampling standard deviation of its posterior
        mean over its posterior one. It is 1 for a constant.

        Each parameter adds Monte Carlo noise to every ratio, and as no interval is narrowed, noise would widen them on
        average. So a squared ratio's excess x over the parameters' median is shrunk to x (1 - noise^2 / x^2), or to 0.
        """
        return self._shrunk(self._squares(values, self._weights))

    def ratios_with_errors(self, values: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """`ratios`, and the Monte Carlo errors of the sampling standard deviations, on the same scale.

        A squared ratio S is the mean over the draws of t = g sum_i I_i l_i, with I_i from the other half of them. Its
        product with all the draws' variance errs as the mean of 2 t - u S g^2, where u is the share of them not chosen.
        That has the variance which the other parameters add twice over.
        """
        squares, errors = np.full(values.shape[1], np.nan), np.zeros(values.shape[1])
        half, unused = len(self.chosen) // 2, 1 - len(self.chosen) / (self.chosen[-1] + 1)
        for columns, (first, second) in self._halves(values):
            if values.shape[1] > len(self.chosen):
                sums = [self._gram @ second, self._gram.T @ first]
            else:
                weights = self._weights[:, None].astype(np.float32)
                early, late = self._influences(self._logs, first, second)
                sums = [self._logs[:, :half].T @ (weights * late), self._logs[:, half:].T @ (weights * early)]
            terms = [g * (part - part.mean(axis=0)) for g, part in zip((first, second), sums, strict=True)]
            squares[columns] = terms[0].sum(axis=0)
            shares = half * (2 * np.vstack(terms) - half * unused * squares[columns] * np.vstack([first, second]) ** 2)
            errors[columns] = np.sqrt((mean_error(shares) ** 2 - self._noise**2).clip(self._noise**2))
        ratios = self._shrunk(squares)
        return ratios, np.sqrt(ratios**2 + errors) - ratios

    def stretches(self, values: np.ndarray, ratios: np.ndarray, level: float) -> np.ndarray:
        """The factors that make the columns' intervals robust: their `ratios`, allowing for Student's quantile.

        None is under 1, as a sampling variance lacks the uncertainty that a prior leaves. But the posterior of a group
        whose mean weight is k < 1 is too wide by 1 / sqrt(k). With S the squared ratio, and S' that with each such
        I_i^2 divided by k, the prior's share is 1 - S', and the least factor is the root of S plus that.
        """
        least = np.ones(len(ratios))
        if (self._mean_weights < 0.999).any():
            prior = (1 - self._squares(values, self._weights / self._mean_weights)).clip(0)
            least = np.fmin(np.sqrt(ratios**2 + prior), 1.0)
        return np.maximum(t_ratio(self._problem, level) * ratios, least)

    def _squares(self, values: np.ndarray, weights: np.ndarray) -> np.ndarray:
        """For each column, the sum of the units' I_i^2 times their `weights`; or NaN, for a constant."""
        squares = np.full(values.shape[1], np.nan)
        for columns, (first, second) in self._halves(values):
            if values.shape[1] > len(self.chosen) and weights is self._weights:
                squares[columns] = np.einsum("dk,dk->k", first, self._gram @ second)
            else:
                squares[columns] = weights @ np.multiply(*self._influences(self._logs, first, second))
        return squares

    def _centre_and_noise(self, draws: np.ndarray) -> tuple[float, float]:
        """The parameters' median squared ratio; and the root mean square of their `_squares` once they are out of step
        with the rows' densities, where those are noise alone. Some parameters stand for all."""
        varying = np.flatnonzero((draws != draws[0]).any(axis=0))
        squares = self._squares(draws[:, evenly_spaced(varying, min(CENTRE_COLUMNS, len(draws)))], self._weights)
        shifted = np.roll(draws[:, evenly_spaced(varying, NOISE_COLUMNS)], len(draws) // 4, axis=0)
        noise = self._squares(shifted, self._weights)
        if np.isnan(squares).all() or np.isnan(noise).all():
            return 1.0, 0.0
        return float(np.nanmedian(squares)), math.sqrt(np.nanmean(noise**2))

    def _shrunk(self, squares: np.ndarray) -> np.ndarray:
        """Ratios from their `squares`, as `ratios` describes."""
        excess = squares - self._centre
        shrunk = self._centre + excess * (1 - self._noise**2 / (excess**2).clip(1e-200)).clip(0)
        return np.where(np.isnan(squares), 1.0, np.sqrt(shrunk.clip(0)))

    def influential_rows(self, values: np.ndarray, names: list[str]) -> list[InfluentialRow]:
        """Those that move a column of `values` by more than its posterior standard deviation, and by more than a
        Gaussian row of its weight, 4.5 standard deviations out, moves a variance. A block's rows are set against its
        parameters and the definitions. The most influential come first."""
        if self._problem.is_clustered:
            return []
        found, block_of = [], {p.name: p.block for p in self._problem.specification.parameters}
        for block, rows, units, _ in self._samples:
            near = np.flatnonzero([block_of.get(name, block.block.name) == block.block.name for name in names])
            logs, shifts, moved = self._logs[units], np.zeros(len(rows)), np.zeros(len(rows), dtype=int)
            for columns, halves in self._halves(values[:, near]):
                first, second = self._influences(logs, *halves)
                agreed = np.sign(first) * np.sqrt((first * second).clip(0))
                most = np.abs(agreed).argmax(axis=1)
                largest = agreed[np.arange(len(most)), most]
                is_larger = np.abs(largest) > np.abs(shifts)
                shifts[is_larger], moved[is_larger] = largest[is_larger], near[columns[most[is_larger]]]
            limits = (14 * block.row_weights[rows] / math.sqrt(block.moments.total_weight)).clip(1)
            for k in np.flatnonzero(np.abs(shifts) > limits):
                found.append(InfluentialRow(str(block.place(rows[k])), names[moved[k]], -float(shifts[k])))
        return sorted(found, key=lambda row: -abs(row.shift))

    @cached_property
    def _gram(self) -> np.ndarray:
        """sum_i l_i l_i' between the halves of the draws, by which very many quantities cost the same for any number of
        units."""
        half = len(self.chosen) // 2
        parts = zip(batches_of(self._logs), batches_of(self._weights.astype(np.float32)), strict=True)
        return sum((logs[:, :half].T * weights @ logs[:, half:] for logs, weights in parts), np.zeros((half, half)))

    def _halves(self, values: np.ndarray) -> Iterator[tuple[np.ndarray, list[np.ndarray]]]:
        """A few of the columns that vary at a time, with each half of the draws' weights in their covariances."""
        with np.errstate(all="ignore"):
            sd = (values - values[0]).std(axis=0)
        varying = np.flatnonzero((sd > 1e-12 * np.abs(values[0])) & np.isfinite(sd))
        step = int(np.clip(_CELLS_AT_ONCE // len(self._logs), 1, 500))
        for first in range(0, len(varying), step):
            columns = varying[first : first + step]
            halves = np.vsplit(values[:, columns] / sd[columns], 2)
            yield columns, [((g - g.mean(axis=0)) / (len(g) - 1)).astype(np.float32) for g in halves]

    @staticmethod
    def _influences(logs: np.ndarray, first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Each half's I_i, in posterior standard deviations."""
        return logs[:, : len(first)] @ first, logs[:, len(first) :] @ second


def jackknife_of(problem: Problem, draws: np.ndarray, seed: int) -> Jackknife | None:
    """None where the data have no rows or the draws are too few, unless the design makes it necessary."""
    if problem.has_rows and len(draws) >= FEWEST_DRAWS:
        return Jackknife(problem, draws, np.random.default_rng([seed, 10]))
    if problem.design:
        cause = f"intervals cannot allow for {problem.design} from {len(draws)} draws"
        raise InputError(cause, f"Keep at least {FEWEST_DRAWS}")
    return None


def _sample_units(problem: Problem, rng: np.random.Generator) -> tuple[list[_Sample], np.ndarray]:
    """Each block's rows in use, and each unit's weight. A unit's chance is in proportion to its rows' leverage, and
    every block has an equal share."""
    blocks = problem.observations
    wanted = max(UNITS, LEAST_UNITS_IN_A_BLOCK * len(blocks))
    codes = [block.units() for block in blocks]
    chances = np.zeros(max(int(part.max()) for part in codes) + 1)
    if np.count_nonzero(sum(np.bincount(part, minlength=len(chances)) for part in codes)) <= wanted:
        chances[np.concatenate(codes)] = 1.0
    else:
        for block, part in zip(blocks, codes, strict=True):
            leverages = block.leverages()
            chances += np.bincount(part, _chances(leverages, wanted / len(blocks)), len(chances))
    is_kept = rng.random(len(chances)) < chances
    numbers, weights, samples = np.cumsum(is_kept) - 1, 1 / chances[is_kept].clip(max=1), []
    for block, part in zip(blocks, codes, strict=True):
        rows = np.flatnonzero(is_kept[part])
        samples.append(_Sample(block, rows, numbers[part[rows]], weights[numbers[part[rows]]]))
    return samples, weights


def _chances(leverages: np.ndarray, total: float) -> np.ndarray:
    """Half of the `total` is spread evenly, so that a few gross outliers cannot take it all."""
    return total / 2 * (leverages / leverages.sum() + 1 / len(leverages))


def degrees_of_freedom(problem: Problem) -> float:
    """Of a robust standard error: one less than the effective number of clusters or weighted rows, in the block that
    has fewest. That is Satterthwaite's, if each one's variance is the sum of its rows' squared weights."""
    if not problem.design:
        return math.inf
    counts = [effective_count(np.bincount(block.units(), block.row_weights**2)) for block in problem.observations]
    return max(min(counts) - 1, 1.0)


def t_ratio(problem: Problem, level: float) -> float:
    """How much wider Student's interval is than the normal one."""
    return float(stdtrit(degrees_of_freedom(problem), (1 + level) / 2) / ndtri((1 + level) / 2))


def widened(
    bounds: np.ndarray, median: np.ndarray, factors: np.ndarray, is_variance: np.ndarray | bool = False
) -> np.ndarray:
    """Lower and upper `bounds` stretched about the median, on the log scale for a variance."""
    with np.errstate(all="ignore"):
        on_log_scale = median * (bounds / median) ** factors
        stretched = np.where(is_variance & (bounds[0] > 0), on_log_scale, median + factors * (bounds - median))
    return np.where(factors != 1, stretched, bounds)


def are_of_kind(specification: Specification, kind: str) -> np.ndarray:
    """For each quantity in a draw."""
    return np.array([p.kind == kind for p in specification.parameters] + [False] * len(specification.definitions))


def robust_summary(
    problem: Problem,
    jackknife: Jackknife,
    values: np.ndarray,
    standardized: np.ndarray,
    plain: pd.DataFrame,
    level: float,
) -> pd.DataFrame:
    """The `plain` summary of some draws, with the robust columns. With clusters or weights, its intervals and its
    probabilities of a sign become the robust ones."""
    specification, summary, chosen = problem.specification, plain.copy(), values[jackknife.chosen]
    is_variance, scaled = are_of_kind(specification, "variance"), standardized[jackknife.chosen]
    (ratios, errors), median = jackknife.ratios_with_errors(chosen), plain["median"].to_numpy()
    summary["robust_sd"], summary["robust_sd_mcse"] = ratios * plain["sd"], errors * plain["sd"]
    stretches = jackknife.stretches(chosen, ratios, level)
    raw = widened(plain[["lower", "upper"]].to_numpy().T, median, stretches, is_variance)
    bounds = plain[["standardized_lower", "standardized_upper"]].to_numpy().T
    with np.errstate(invalid="ignore"):
        of_scaled = jackknife.stretches(scaled, jackknife.ratios(scaled), level)
        wide = widened(bounds, np.median(scaled, axis=0), of_scaled, is_variance)
    is_bounded = (is_variance | are_of_kind(specification, "covariance")) & (bounds[1] <= 1)
    summary["robust_lower"], summary["robust_upper"] = raw
    summary["standardized_robust_lower"], summary["standardized_robust_upper"] = np.where(
        is_bounded, wide.clip(-1, 1), wide
    )
    if problem.design:
        for scale, end in product(("", "standardized_"), ("lower", "upper")):
            summary[f"{scale}{end}"] = summary[f"{scale}robust_{end}"]
        is_positive = values > median * (1 - 1 / stretches)
        figures = {"p_positive": is_positive.mean(axis=0), "p_positive_mcse": mean_error(is_positive.astype(float))}
        for name, figure in figures.items():
            summary[name] = np.where(plain["p_positive"].isna(), np.nan, figure)
        for name, draws in _robust_inequalities(specification, jackknife, values, level).items():
            error, is_true = float(mean_error(draws)), (draws > 0).astype(float)
            summary.loc[name, ["mean", "mcse", "median"]] = draws.mean(), error, np.median(draws)
            summary.loc[name, ["sd", "robust_sd"]] = draws.std(ddof=1)
            summary.loc[name, ["p_positive", "p_positive_mcse"]] = is_true.mean(), float(mean_error(is_true))
            summary.loc[name, ["lower", "upper", "robust_lower", "robust_upper"]] = _bounds(draws, level) * 2
        for name, draws in _robust_inequalities(specification, jackknife, standardized, level).items():
            summary.loc[name, ["standardized", "standardized_mcse"]] = draws.mean(), float(mean_error(draws))
            ends = [f"standardized_{end}" for end in ("lower", "upper", "robust_lower", "robust_upper")]
            summary.loc[name, ends] = _bounds(draws, level) * 2
    return summary


def _robust_inequalities(
    specification: Specification, jackknife: Jackknife, values: np.ndarray, level: float
) -> dict[str, np.ndarray]:
    """The draws of the definitions that hold a comparison, when the difference between its sides is stretched as its
    interval would be. The mean of `a > b` is then the robust P(a - b > 0)."""

    def widen(difference: np.ndarray) -> np.ndarray:
        difference = np.broadcast_to(difference, len(values))
        chosen, median = difference[jackknife.chosen, None], np.median(difference)
        (stretch,) = jackknife.stretches(chosen, jackknife.ratios(chosen), level)
        return difference if stretch == 1 else median + stretch * (difference - median)

    if not (names := inequalities(specification.definitions)):
        return {}
    labelled = {p.label: values[:, k] for k, p in enumerate(specification.parameters) if p.label}
    defined = evaluate(specification.definitions, labelled, widen)
    return {name: np.broadcast_to(defined[name], len(values)) for name in names}


def _bounds(draws: np.ndarray, level: float) -> list[float]:
    return np.quantile(draws, [(1 - level) / 2, (1 + level) / 2]).tolist()


def differ_beyond_noise(problem: Problem, ratios: np.ndarray, errors: np.ndarray) -> bool:
    """Whether the largest of some ratios of robust to plain standard errors, or their mean, is more than Gaussian rows
    and their Monte Carlo `errors` would give: on the scale of log variances, three standard errors, or more for the
    largest of many."""
    if not len(ratios) or ratios.max() <= WIDER:
        return False
    error = np.sqrt(GAUSSIAN_KURTOSIS / min(moments.n for moments in problem.moments) + 4 * errors**2)
    z = 2 * np.log(ratios.clip(1e-3)) / error
    return bool(z.max() > max(3, -ndtri(0.01 / len(z))) or z.mean() * math.sqrt(min(len(z), 9)) > 3)


def robust_tables(
    problem: Problem,
    summary: pd.DataFrame,
    level: float,
    influential: Sequence[InfluentialRow] = (),
    most: int | None = MOST_SHOWN,
) -> list[Table]:
    """The robust intervals of the quantities that they widen most, if that is beyond noise. A table of estimates with
    clusters or weights has them already."""
    robust, plain, centre = ("robust_sd", "sd", "mean") if "sd" in summary else ("robust_se", "se", "estimate")
    if robust not in summary:
        return []
    rows = summary[(summary[plain] > 0) & summary[robust].notna()]
    ratios, errors = rows[robust] / rows[plain], (rows.get(f"{robust}_mcse", 0) / rows[plain]).fillna(0)
    if problem.design or not differ_beyond_noise(problem, ratios.to_numpy(), errors.to_numpy()):
        return [Table("Influential rows", [], [], _describe_rows(influential))] if influential else []
    wider = ratios[ratios > WIDER]
    listed = rows[rows.index.isin(wider.nlargest(most or len(wider)).index)]
    keys = [centre, plain, "lower", "upper", robust, "robust_lower", "robust_upper"]
    cells = [
        [str(name), *(number(row[key], row[plain]) for key in keys), fixed(row[robust] / row[plain], 2)]
        for name, row in listed.to_dict("index").items()
    ]
    header = ["", centre, plain, *bounds_header(level), f"robust {plain}", *bounds_header(level), "ratio"]
    cut = (
        f"These are the {len(listed)} that widen most, of {len(wider):,}; -v prints all."
        if len(cells) < len(wider)
        else ""
    )
    note = (
        f"These estimates vary more than they would in Gaussian rows: {_reason(problem)}. Report the robust intervals."
    )
    if error := errors.max():
        note += f" The ratios have Monte Carlo errors of at most {error:.1g}."
    return [Table("Robust intervals", header, cells, sentences(note, cut, _describe_rows(influential)))]


def _reason(problem: Problem) -> str:
    """The columns that are furthest from Gaussian, of those whose skew or kurtosis is beyond doubt."""
    found = []
    for block in problem.observations:
        for name, (skew, kurtosis) in block.shapes().items():
            if max(abs(skew) / math.sqrt(6), kurtosis / math.sqrt(24)) > 4 / math.sqrt(block.moments.n):
                found.append((kurtosis, f"{name} has skew {skew:z.1f} and excess kurtosis {kurtosis:z.1f}"))
    if not found:
        return "the errors may have unequal variances or heavy tails"
    return "; ".join(text for _, text in sorted(found, reverse=True)[:3])


def _describe_rows(rows: Sequence[InfluentialRow]) -> str:
    if not rows:
        return ""
    moves = [f"{row.place} ({row.parameter}, {row.shift:+.1f})" for row in rows[:MOST_NAMED]]
    more = f"; and {len(rows) - MOST_NAMED:,} more" if len(rows) > MOST_NAMED else ""
    return (
        "Check these rows. Leaving one out moves an estimate by about so many posterior standard deviations: "
        f"{'; '.join(moves)}{more}."
    )
