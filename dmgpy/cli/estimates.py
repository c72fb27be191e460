"""A mixed graph model and its posterior, as text."""

import math
from collections.abc import Iterator, Mapping
from typing import Any

from dmgpy.mixed.posterior import Posterior
from dmgpy.mixed.problem import Problem
from dmgpy.report.description import describe_problem, describe_test, hidden_names, sections
from dmgpy.tables import VERDICTS, aligned, bounds_header, error_text, facts_text, fixed, number

SMALL_MATRIX = 12


def describe_run(posterior: Posterior, summary: Mapping[str, Any], in_full: bool) -> str:
    problem, run = posterior.problem, posterior.run
    verdict = VERDICTS[run.converged]
    chains = f"{summary['chains']} chains" if summary["chains"] > 1 else "1 chain"
    lines = describe_problem(problem)
    lines["Run"] = f"{chains} of {run.steps:,} steps, {summary['draws']:,} draws, seed {run.seed}: {verdict}"
    lines["Test"] = describe_test(summary["predictive_loglik"])
    header = ["", "mean", "MC error", "sd", *bounds_header(summary["level"]), "standardised", "ESS", "R-hat"]
    parts = [facts_text(lines), aligned(header, _rows(problem, summary["parameters"]))]

    covariance, errors = posterior.implied_covariance, posterior.implied_covariance_mcse.to_numpy()
    if len(covariance) <= SMALL_MATRIX or in_full:
        values = covariance.to_numpy()
        worst = (errors / (values.diagonal()[:, None] * values.diagonal()) ** 0.5).max()
        rows = ([name, *map(number, row)] for name, row in zip(covariance.index, values, strict=True))
        title = "Implied covariance: posterior mean"
        title += f", with Monte Carlo errors of at most {worst:.1g} as correlations" * math.isfinite(worst)
        parts.append(title + "\n" + aligned(["", *covariance.columns], rows))
    else:
        parts.append("The implied covariance is in the summary file; -v prints it.")
    return "\n\n".join(parts)


def _rows(problem: Problem, parameters: Mapping[str, Mapping[str, float]]) -> Iterator[list[str]]:
    given = {parameter.name for parameter in problem.specification.parameters if parameter.value is not None}
    hidden = hidden_names(problem)

    def cells(name: str, own: Mapping[str, float]) -> list[str]:
        if name in hidden:
            return ["unidentified"]
        if not math.isfinite(own["mean"]):
            return ["undefined"]
        if name in given:
            return [f"{own['mean']:g}", "", "fixed", "", "", fixed(own["standardized"])]
        mean, *spread = (number(own[key], own["sd"]) for key in ("mean", "sd", "lower", "upper"))
        mixing = fixed(own["ess_bulk"], 0), fixed(own["rhat"])
        return [mean, error_text(own["mcse"]), *spread, fixed(own["standardized"]), *mixing]

    for heading, names in sections(problem).items():
        yield [heading]
        yield from ([f"  {name}", *cells(name, parameters[name])] for name in names)
