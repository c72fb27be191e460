"""`invariance`: ever stricter models of measurement, what differs, and the latent means."""

import math
from collections.abc import Callable, Iterator, Sequence
from itertools import pairwise
from typing import Any

import pandas as pd

from dmgpy.arguments import checked
from dmgpy.data import Missing
from dmgpy.errors import InputError, listing
from dmgpy.mixed.analysis import assess
from dmgpy.mixed.evidence.comparison import Comparison, compare
from dmgpy.mixed.invariance.parameters import Measurement
from dmgpy.mixed.invariance.result import NAMED, Invariance
from dmgpy.mixed.invariance.runs import Runs
from dmgpy.mixed.invariance.steps import Step, Steps
from dmgpy.mixed.model.multiblock.equality import freed_parameters
from dmgpy.mixed.model.multiblock.groups import as_samples, design_lines
from dmgpy.mixed.model.multiblock.levels import check_one_level
from dmgpy.mixed.model.statements import Model, occasion_names, with_group_options
from dmgpy.mixed.posterior import Posterior
from dmgpy.sampling.chains import RunLength, choose_seed
from dmgpy.sampling.diagnostics import check_level
from dmgpy.syntax.groups import format_free

LEAST_EQUAL = 2
"""Indicators that must be alike, for their latent's unit or origin to be the same."""
POOR_RMSEA = 0.1


@checked
def invariance(
    model: Any,
    data: object,
    *,
    group: str | None = None,
    occasions: str | Sequence[str] | None = None,
    ess: float = 1000,
    level: float = 0.95,
    seed: int | None = None,
    ignore: str | Sequence[str] | None = None,
    missing: Missing = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    progress: Callable[[str], None] | None = None,
) -> Invariance:
    """Test whether a model measures the same things in each group, or at each occasion.

    It samples the configural, metric, scalar and strict models, finds the loadings, intercepts and thresholds that
    differ, and compares the latents' means under the model that frees those. Ordinal items are identified as in Wu and
    Estabrook (2016). The module `selection` has the method.

    Parameters
    ----------
    model : Model, str or list of str
        A model with latents. Its `free` parameters stay free at every step.
    data : DataFrame or dict of CovarianceData
        The rows, or each group's matrix.
    group, occasions : optional
        As for `Model`, which may have them instead.
    ess, level, seed, ignore, missing, jobs, scheduler : optional
        As for `gibbs`.
    progress : callable, optional
        It is called with a few words as each stage begins.

    Returns
    -------
    Invariance
    """
    check_level(level)
    model = model if isinstance(model, Model) else Model(model)
    check_one_level(model.statements, "a test of invariance", "Tie parameters across levels by labels, and `compare`")
    for what, line in design_lines(model.statements).items():
        cause = f"the search for what differs takes the rows as a simple random sample, but the model has {what}"
        remedy = f"Test models that have `equal` lines with `anova` or `compare`, which allow for {what}"
        raise InputError(cause, remedy, line.place)
    model = model.with_statements(with_group_options(model.statements, group))
    model.occasions = occasion_names(occasions) or model.occasions
    steps, seed = Steps(model, as_samples(data, missing), ignore), choose_seed(seed)
    runs = Runs(steps, RunLength(ess=ess), seed, level, jobs, scheduler, progress or (lambda _: None))
    parameters, loosened = runs.loosen()
    ladder, partial = steps.ladder, loosened[-1]
    against = {later.name: earlier.name for earlier, later in (*pairwise(loosened), *pairwise(ladder))}
    posteriors = {step.name: runs.posterior(step) for step in (*ladder, *loosened)}
    differing = parameters[parameters["probability"] > NAMED]

    runs.progress("comparing the models")
    comparison = compare(posteriors, seed=seed, jobs=jobs, scheduler=scheduler)
    table = _table(posteriors, comparison, against, level)
    final = runs.measurement(partial)
    failed = next((step for step in loosened[1:] if _is_worse(table.loc[step.name])), None)
    return Invariance(
        steps=table,
        supported=_highest_supported(ladder, table, set(differing["kind"])).name,
        parameters=parameters,
        differing=list(differing.index),
        means=final.latent_means(),
        conclusions=list(_conclusions(posteriors[partial.name], final, partial, failed, table)),
        posteriors=posteriors,
        final=partial.name,
        options={"equal": list(partial.equal), "free": [format_free(line) for line in partial.free]},
        reference=final.labels(final.latents[0])[0],
        level=level,
        seed=seed,
        notes=comparison.notes,
        warnings=[*steps.warnings, *_warnings(posteriors, comparison, table)],
    )


def _table(
    posteriors: dict[str, Posterior], comparison: Comparison, against: dict[str, str], level: float
) -> pd.DataFrame:
    """A step that ties nothing more than the one that it is set `against` is not judged."""
    rows, compared = {}, comparison.table
    for name, posterior in posteriors.items():
        fit, here = assess(posterior, level=level), compared.loc[name]
        row: dict[str, Any] = {"against": against.get(name, ""), "df": fit.df}
        for index in ("ppp", "rmsea", "cfi", "srmr"):
            row |= {index: fit.indices.loc[index, "mean"], f"{index}_mcse": fit.indices.loc[index, "mcse"]}
        row |= here[["log_marginal_likelihood", "standard_error", "elpd_loo", "elpd_loo_se", "elpd_loo_mcse"]].to_dict()
        if name in against and fit.df != posteriors[against[name]].problem.identification.df:
            other = compared.loc[against[name]]
            row["log_bayes_factor"] = here["log_marginal_likelihood"] - other["log_marginal_likelihood"]
            row["log_bayes_factor_mcse"] = math.hypot(here["standard_error"], other["standard_error"])
            row["elpd_diff"], row["elpd_diff_se"] = comparison.elpd_difference(name, against[name])
        rows[name] = row
    differences = ["log_bayes_factor", "log_bayes_factor_mcse", "elpd_diff", "elpd_diff_se"]
    table = pd.DataFrame.from_dict(rows, "index").rename_axis("name")
    return table.reindex(columns=list(dict.fromkeys([*table.columns, *differences])))


def _highest_supported(ladder: list[Step], table: pd.DataFrame, differing_kinds: set[str]) -> Step:
    for below, step in pairwise(ladder):
        is_untested = step.adds == "residuals" and not _is_tested(table.loc[step.name])
        if is_untested or _is_worse(table.loc[step.name]) or step.adds.removesuffix("s") in differing_kinds:
            return below
    return ladder[-1]


def _is_tested(row: Any) -> bool:
    return not (math.isnan(row["log_bayes_factor"]) and math.isnan(row["elpd_diff"]))


def _is_worse(row: Any) -> bool:
    """Than the model that it is set against: by the Bayes factor or, with none, by two standard errors of LOO."""
    if math.isnan(row["log_bayes_factor"]):
        return bool(row["elpd_diff"] < -2 * row["elpd_diff_se"])
    return bool(row["log_bayes_factor"] < 0)


def _conclusions(
    posterior: Posterior, final: Measurement, step: Step, failed: Step | None, table: pd.DataFrame
) -> Iterator[str]:
    """`failed` is the first step that is worse than the one before, even without the parameters that differ."""
    specification = posterior.problem.specification
    free, spread = freed_parameters(specification, step.free), "variance, covariances and regressions"
    verdicts: dict[str, list[str]] = {}
    for names in final.latents:
        loadings = [members[0] for members in final.indicators(names)]
        same_unit = [p.target for p in loadings if p not in free]
        same_origin = [name for name in same_unit if specification.intercept(name) not in free]
        needed = min(LEAST_EQUAL, len(loadings))
        if len(same_unit) < needed or (failed and failed.adds != "intercepts"):
            verdict = f"compare neither its mean nor its {spread}, since its unit differs"
        elif not final.means_are_free(names):
            verdict = f"compare its {spread}. The model or the data give it no mean"
        elif len(same_origin) < needed or failed:
            verdict = f"compare its {spread}, but not its mean, since its origin differs"
        elif len(same_origin) < len(loadings):
            anchors = listing(map(specification.written_name, same_origin))
            verdict = f"compare its {spread}, and its mean, which rests on {anchors} alone. Do not compare sum scores"
        else:
            verdict = f"compare its mean, {spread}"
        verdicts.setdefault(verdict, []).append(specification.written_name(names[0]))
    yield from (f"{listing(names, 30)}: {verdict}." for verdict, names in verdicts.items())
    if failed:
        yield f"The {failed.adds} differ, but the data do not show all that do. `wiggle` lets each differ a little."
    if "strict" in table.index and _is_tested(table.loc["strict"]) and not failed:
        are = "differ, so the items' reliabilities do" if _is_worse(table.loc["strict"]) else "may be taken as equal"
        yield f"The error variances {are}."


def _warnings(posteriors: dict[str, Posterior], comparison: Comparison, table: pd.DataFrame) -> Iterator[str]:
    """Each once, under the models that have it."""
    models: dict[str, list[str]] = {}
    for text in comparison.warnings:
        name, _, warning = text.partition(": ")
        if name in posteriors:
            models.setdefault(warning, []).append(name)
    for warning, names in models.items():
        yield warning if len(names) == len(posteriors) else f"{listing(names)}: {warning}"
    if (rmsea := table["rmsea"].iloc[0]) > POOR_RMSEA:
        yield f"The {table.index[0]} model fits poorly (RMSEA {rmsea:.2f}), and its misfit may pass for differences."
    for name, row in table.iterrows():
        odds, gain = row["log_bayes_factor"], row["elpd_diff"]
        if odds * gain < 0 and abs(gain) > row["elpd_diff_se"]:
            favoured, other = (name, row["against"]) if odds > 0 else (row["against"], name)
            yield (
                f"The Bayes factor and LOO disagree: the log Bayes factor favours {favoured} by {abs(odds):.1f}, and "
                f"LOO favours {other} by {abs(gain):.1f} (standard error {row['elpd_diff_se']:.1f})."
            )
