"""The fit of each level of a two-level model, by partially saturated models (Ryu and West, 2009).

Rows outnumber clusters, so overall indices hardly see a misfit between; and a model bends one level to make up for
the other. So each level is fitted again, by maximum likelihood, beside a saturated model of the other.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from itertools import combinations, product

import numpy as np
import pandas as pd
from scipy.special import chdtrc

from dmgpy.errors import InputError, Unavailable
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.mixed.fitting import fit_problem, indices
from dmgpy.mixed.fitting.indices import ChiSquare
from dmgpy.mixed.model.blocks import Block
from dmgpy.mixed.model.parameters import Parameter
from dmgpy.mixed.model.prior.choose import choose_prior
from dmgpy.mixed.model.specification import Specification
from dmgpy.mixed.observation.fit_check import FitCheck
from dmgpy.mixed.problem import Problem
from dmgpy.syntax.statements import BIDIRECTED, DIRECTED, INTERCEPT
from dmgpy.tables import Table, error_text, fixed, frame_table, sentences

FIGURES = ["chisq", "df", "pvalue", "rmsea", "cfi", "srmr", "srmr_mcse"]


def level_fit(problem: Problem, checks: list[FitCheck]) -> pd.DataFrame:
    """A row of `FIGURES` for each level, or Unavailable. The SRMR is that of the whole model, in its `checks`."""
    rows = {}
    for k, (check, srmr) in enumerate(zip(checks, indices.block_srmrs(problem, checks), strict=True)):
        rows[check.block.name] = _test(problem, checks, k) | {"srmr": srmr.value, "srmr_mcse": srmr.standard_error}
    return pd.DataFrame.from_dict(rows, orient="index").reindex(columns=FIGURES).rename_axis("level")


def level_fit_table(figures: pd.DataFrame) -> Table:
    columns: dict[str, tuple[str, Callable[..., str]]] = {
        "chisq": ("chi-square", fixed),
        "df": ("df", "{:,.0f}".format),
        "pvalue": ("p", fixed),
    }
    columns |= {"rmsea": ("RMSEA", fixed), "cfi": ("CFI", fixed), "srmr": ("SRMR", fixed)}
    if figures["srmr_mcse"].notna().any():
        columns["srmr_mcse"] = "MC error", error_text
    saturated = [f"The level {name} is saturated, so it has no test." for name in figures.index[figures["df"] == 0]]
    note = "Each is tested by maximum likelihood, with the other saturated. A p under 0.05 is misfit."
    return frame_table("Fit at each level", figures, columns, sentences(note, *saturated))


def _test(problem: Problem, checks: list[FitCheck], k: int) -> dict[str, float]:
    specification, block, other = problem.specification, checks[k].block, checks[1 - k].block
    partial = partially_saturated(specification, block, other)
    prior = choose_prior(partial, problem.moments, {}, {})
    try:
        fit = fit_problem(Problem(partial, problem.observations, prior), "ml", robust=False)
    except InputError as error:
        raise Unavailable(error.cause) from None
    assert fit.chisq is not None  # the SRMR needed the saturated model too
    if fit.df < 1:
        return {"chisq": fit.chisq, "df": 0}
    test, covariates = ChiSquare(fit.chisq, fit.df), indices.baseline_covariates(problem, block)
    baseline = checks[0].deviance(covariates | set(other.observed))
    n_rows, n_clusters = (level.n for level in problem.moments)
    factor = swain_factor(len(block.observed), fit.df, n_clusters if k else n_rows - n_clusters + 1)
    return {
        "chisq": fit.chisq,
        "df": fit.df,
        "pvalue": float(chdtrc(fit.df, factor * fit.chisq)),
        "rmsea": math.sqrt(test.noncentrality / (fit.df * problem.moments[k].n)),
        "cfi": float(indices.cfi(test.noncentrality, ChiSquare(baseline.baseline, baseline.baseline_df))),
    }


def swain_factor(p: int, df: int, n: int) -> float:
    """What brings the chi-square of p columns in n rows to its nominal distribution, which few clusters need.

    It is (n - 1 - (g(p) - g(h)) / (12 df)) / n, where g(x) = x (2 x^2 + 3 x - 1), and h columns would have as many
    variances and covariances as the model has parameters (Swain, 1975).
    """
    h = (math.sqrt(max(1 + 4 * p * (p + 1) - 8 * df, 1)) - 1) / 2
    whole, modelled = np.polyval([2, 3, -1, 0], [p, h])
    return max(n - 1 - (whole - modelled) / (12 * df), 0) / n


def partially_saturated(specification: Specification, kept: Block, saturated: Block) -> Specification:
    """The model with no priors, and one level's moments free. Ties and constraints with that level go.

    There, the parts of columns at both levels are regressed on the other columns, and keep the intercepts that are
    0 by default. So the intercepts at the `kept` level mean what they did.
    """
    shared = {name for pair in specification.decomposed for name in pair}
    parts = [name for name in saturated.observed if name in shared]
    others = [name for name in saturated.observed if name not in shared]
    arrows, pairs = [*product(others, parts)], [*combinations(parts, 2), *combinations(others, 2)]
    edges = [(source, DIRECTED, target) for source, target in arrows]
    edges += [(first, BIDIRECTED, second) for first, second in [*pairs, *((name, name) for name in saturated.observed)]]
    parameters = [replace(specification.parameters[column], prior=None) for column in kept.columns]
    parameters += [Parameter(*edge, block=saturated.name) for edge in edges]
    for name in saturated.observed:
        intercept = specification.intercept(name)
        is_kept = name in shared and intercept.by_default
        parameters.append(intercept if is_kept else Parameter(INTERCEPT, DIRECTED, name, block=saturated.name))
    vertices, labels = [*specification.observed, *kept.latent], {parameter.label for parameter in parameters}
    return replace(
        specification,
        graph=MixedGraph(vertices, [*kept.graph.directed.edges, *arrows], [*kept.graph.bidirected.edges, *pairs]),
        latent=kept.latent,
        numbering=vertices,
        parameters=parameters,
        definitions=[],
        planes=[plane for plane in specification.planes if labels.issuperset(plane.labels)],
    )
