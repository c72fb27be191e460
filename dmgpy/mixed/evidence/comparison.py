"""Models of the same data, side by side."""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

import numpy as np
import pandas as pd
from scipy.special import softmax

from dmgpy.errors import InputError, listing
from dmgpy.mixed.evidence.crossvalidation import CrossValidation, error_of_sum, leave_one_out
from dmgpy.mixed.evidence.marginal import Evidence
from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.sampling.chains import choose_seed
from dmgpy.sampling.estimates import Estimate, Unavailable
from dmgpy.sampling.workers import workers

STRENGTHS = {"": 1.0, "_weaker": 0.5, "_stronger": 2.0}
"""Each prior's suffix in the table, and its information as a multiple of the given prior's."""
_MISSING = Estimate(math.nan, math.nan)
Figure = TypeVar("Figure")


@dataclass(frozen=True, repr=False)
class Comparison:
    """`table` has a row for each model, in the order given, and docs/comparing.md lists its columns.

    Bayes factors are against `reference`, the model with the highest marginal likelihood. Where a figure is NaN,
    `reasons[row][column]` says why.
    """

    table: pd.DataFrame
    reference: str | None
    reasons: list[dict[str, str]]
    warnings: list[str]

    @property
    def notes(self) -> list[str]:
        """The reasons, as sentences."""
        titles = {
            "log_marginal_likelihood": "marginal likelihood",
            "log_marginal_likelihood_weaker": "figure under the weaker prior",
            "log_marginal_likelihood_stronger": "figure under the stronger prior",
            "elpd_loo": "LOO or WAIC",
        }
        models: dict[tuple[str, str], list[str]] = {}
        for name, own in zip(self.table.index, self.reasons, strict=True):
            for column, reason in own.items():
                models.setdefault((titles[column], reason), []).append(name)
        return [f"No {title} for {listing(names)}: {reason}." for (title, reason), names in models.items()]

    def __repr__(self) -> str:
        return "\n".join([self._brief().to_string(float_format="{:.3f}".format), *self.notes, *self.warnings])

    def _repr_html_(self) -> str:
        notes = [*self.notes, *self.warnings]
        below = pd.DataFrame({"notes": notes}).to_html(index=False) if notes else ""
        return self._brief().to_html(float_format="{:.3f}".format, na_rep="") + below

    def _brief(self) -> pd.DataFrame:
        factors = [f"log_bayes_factor{suffix}" for suffix in STRENGTHS]
        return self.table[
            ["log_marginal_likelihood", "standard_error", *factors, "elpd_loo", "elpd_diff", "elpd_diff_se"]
        ]


def compare(
    posteriors: Mapping[str, Posterior] | Sequence[Posterior],
    *,
    names: Sequence[str] | None = None,
    seed: int | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
) -> Comparison:
    """Marginal likelihoods, Bayes factors under the given, a weaker and a stronger prior, PSIS-LOO and WAIC.

    Models are called by their keys, or else by `names`. They must have the same rows and columns, in any order.
    By default the runs' seeds fix the result.
    """
    if isinstance(posteriors, Mapping):
        names, posteriors = [str(name) for name in posteriors], list(posteriors.values())
    names = [f"model {k}" for k in range(1, len(posteriors) + 1)] if names is None else list(names)
    if not posteriors or len(names) != len(posteriors):
        raise InputError(f"there are {len(posteriors)} models and {len(names)} names", "Give one or more, each named")
    orders = align(names, [posterior.problem for posterior in posteriors])
    seeds = [posterior.run.seed if seed is None else choose_seed(seed) for posterior in posteriors]
    with workers(jobs, scheduler) as executor:
        evidence = [executor.submit(_evidence, own, [seeds[k], 3, k]) for k, own in enumerate(posteriors)]
        validation = [executor.submit(_validation, own) for own in posteriors]
        marginals, validations = [task.result() for task in evidence], [task.result() for task in validation]

    reasons = [
        {f"log_marginal_likelihood{suffix}": why for suffix, why in own.items() if isinstance(why, str)}
        | ({"elpd_loo": scores} if isinstance(scores, str) else {})
        for own, scores in zip(marginals, validations, strict=True)
    ]
    columns, best = _bayes_factors(marginals)
    table = pd.DataFrame(columns | _predictions(validations, orders), index=pd.Index(names, name="model"))
    warnings = [
        f"{name}: {warning}"
        for name, posterior, scores in zip(names, posteriors, validations, strict=True)
        for warning in [*posterior.run.warnings, *([] if isinstance(scores, str) else scores.warnings)]
    ]
    factors = [(table[f"log_bayes_factor{s}"] - 3 * table[f"log_bayes_factor{s}_mcse"]) for s in STRENGTHS]
    if overturned := list(table.index[(factors[1] > 0) | (factors[2] > 0)]):
        warnings.append(f"The prior decides the winner: under a weaker or a stronger one, {listing(overturned)} leads.")
    return Comparison(table, None if best is None else names[best], reasons, warnings)


def align(names: Sequence[str], problems: Sequence[Problem]) -> list[np.ndarray]:
    """Refuse models of different data. Returns, for each model, the positions of the first one's rows among its own."""
    first, orders = problems[0], []
    columns = first.specification.observed
    for name, problem in zip(names, problems, strict=True):
        both, own = f"{names[0]} and {name}", problem.specification.observed
        if odd := sorted(set(columns) ^ set(own)):
            remedy = "Give every model the same ones: the line `variables A B` adds columns that have no edge"
            raise InputError(f"{both} model different columns: only one has {listing(odd)}", remedy)
        if odd := sorted(set(first.sample.levels) ^ set(problem.sample.levels)):
            cause = f"{both} differ in whether {listing(odd)} is ordinal, and a probability is not a density"
            raise InputError(cause, "Treat each column in one way throughout")
        ours, theirs, at = first.sample, problem.sample, [problem.specification.graph.index[key] for key in columns]
        remedy = "Fit every model to the same table"
        if ours.n != theirs.n:
            raise InputError(f"{both} are fitted to different rows: {ours.n:,} and {theirs.n:,} of them", remedy)
        if (ours.values is None) != (theirs.values is None):
            raise InputError(f"of {both}, one is fitted to rows and the other to a covariance matrix", remedy)
        order = np.arange(ours.n if ours.values is not None else 0)
        if ours.values is None or theirs.values is None:
            differs = ~_same(ours.sd, theirs.sd[at]) | (
                abs(ours.correlation - theirs.correlation[at][:, at]) > 1e-9
            ).any(0)
        elif (differs := ~_same(ours.values, values := theirs.values[:, at]).all(axis=0)).any():
            order[np.lexsort(ours.values.T)] = np.lexsort(values.T)
            differs &= not _same(ours.values, values[order]).all()
        if differs.any():
            where = listing(key for key, apart in zip(columns, differs, strict=True) if apart)
            raise InputError(f"{both} are fitted to different rows: the values of {where} differ", remedy)
        orders.append(order)
    return orders


def _same(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Equal, but for the last digits that a spreadsheet drops."""
    return np.isclose(first, second, rtol=1e-13, atol=0, equal_nan=True)


def _or_why(compute: Callable[[], Figure]) -> Figure | str:
    try:
        return compute()
    except Unavailable as reason:
        return str(reason)


def _evidence(posterior: Posterior, seed: list[int]) -> dict[str, Estimate | str]:
    evidence, found = Evidence(posterior, np.random.default_rng(seed)), {}
    for suffix, strength in STRENGTHS.items():
        found[suffix] = _or_why(partial(evidence.at_strength, strength))
        if isinstance(found[""], str):
            break
    return found


def _validation(posterior: Posterior) -> CrossValidation | str:
    return _or_why(partial(leave_one_out, posterior))


def _bayes_factors(marginals: list[dict[str, Estimate | str]]) -> tuple[dict[str, Any], int | None]:
    """The columns, and the position of the reference. Probabilities take the models as equally likely beforehand."""

    def under(suffix: str) -> np.ndarray:
        found = [own if isinstance(own := model.get(suffix), Estimate) else _MISSING for model in marginals]
        return np.array([(own.value, own.standard_error) for own in found]).T

    values, errors = under("")
    best = int(np.nanargmax(values)) if np.isfinite(values).any() else None
    columns = {"log_marginal_likelihood": values, "standard_error": errors, "probability": softmax(values)}
    shares = columns["probability"]
    columns["probability_mcse"] = shares * np.linalg.norm((np.eye(len(shares)) - shares) * errors, axis=1)
    for suffix in STRENGTHS:
        values, errors = under(suffix)
        if suffix:
            columns |= {f"log_marginal_likelihood{suffix}": values, f"standard_error{suffix}": errors}
        columns[f"log_bayes_factor{suffix}"] = values - values[best or 0]
        columns[f"log_bayes_factor{suffix}_mcse"] = np.hypot(errors, errors[best or 0]) * (
            np.arange(len(values)) != best
        )
    return columns, best


def _predictions(validations: list[CrossValidation | str], orders: list[np.ndarray]) -> dict[str, Any]:
    """`elpd_diff` is against the highest `elpd_loo`, with the standard error of the rows' paired differences."""
    found = {k: own for k, own in enumerate(validations) if not isinstance(own, str)}
    keys = [key.format(kind) for kind in ("loo", "waic") for key in ("elpd_{}", "elpd_{}_se", "elpd_{}_mcse", "p_{}")]
    columns = {key: np.full(len(validations), np.nan) for key in [*keys, "elpd_diff", "elpd_diff_se", "pareto_k"]}
    best = max(found, key=lambda k: found[k].loo.total, default=0)
    for k, own in found.items():
        gaps = own.loo.rows[orders[k]] - found[best].loo.rows[orders[best]]
        figures = [figure for e in (own.loo, own.waic) for figure in (e.total, e.se, e.mcse, e.parameters)]
        figures += [gaps.sum(), error_of_sum(gaps), np.fmax.reduce(own.pareto_k)]
        for column, figure in zip(columns.values(), figures, strict=True):
            column[k] = figure
    return columns
