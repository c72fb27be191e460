"""Robust intervals, for rows that are not independent Gaussians: their columns in a summary, and their table."""

import math
from collections.abc import Sequence
from itertools import product

import numpy as np
import pandas as pd
from scipy.special import ndtri

from dmgpy.mixed.jackknife import InfluentialRow, Jackknife
from dmgpy.mixed.model.definitions import evaluate, inequalities
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.estimates import mean_error
from dmgpy.tables import Table, bounds_header, fixed, number, sentences

GAUSSIAN_KURTOSIS = 14
"""The variance of a variance's squared influence in Gaussian rows, over its squared mean. No parameter has more."""
WIDER = 1.1
"""A quantity is listed if its robust standard error is more than so many times its plain one."""
MOST_SHOWN, MOST_NAMED = 30, 5
"""Of those quantities, and of influential rows."""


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
