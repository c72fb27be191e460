"""`dmgpy chain bound`."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from typer import Option

from dmgpy.cli import options, screen
from dmgpy.cli.commands.chain import options as stated
from dmgpy.errors import listing
from dmgpy.tables import aligned

if TYPE_CHECKING:
    import pandas as pd


@options.with_options
def bound(
    design: Annotated[Path | None, Option(metavar="FILE", help="A design to judge: a row per run.")] = None,
    runs: Annotated[int | None, Option(metavar="N", help="The number of new runs, without --design.")] = None,
    existing: stated.Existing = None,
    *,
    given: options.ForDesign,
    from_fit: stated.FromFit = None,
    precision: stated.Precision = None,
    direct_effects: stated.DirectEffects = None,
    effect_scale: stated.EffectScale = None,
    effect_sd: stated.EffectSd = None,
    effect_covariance: stated.EffectCovariance = None,
    zero: stated.Zeros = None,
    prior: stated.DesignPrior = None,
    df: stated.Df = None,
    psi: stated.Psi = None,
    intercept: stated.Intercept = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Say what an experiment can gain: each criterion with none, with a given design, and at the information bound."""
    from dmgpy import chain
    from dmgpy.files.chain import effect_options, read_guess, read_prior, read_runs
    from dmgpy.files.output import matrix_json, to_json

    prior_parts = effect_options(direct_effects, effect_scale, effect_sd, effect_covariance, psi)
    guess = read_guess(from_fit, precision, read_prior(prior, prior_parts, zero, df), intercept)
    result = chain.bound(guess, read_runs(design, given), runs=runs, existing=read_runs(existing, given))
    if json:
        content = {
            "prior": result.kind,
            "n": result.n,
            "predictors": result.predictors,
            "criteria": matrix_json(result.criteria),
        }
        print(to_json(content | {"verdict": result.verdict, "warnings": result.warnings}))
    else:
        print(f"{result.n:,} runs in all, under the {result.kind} prior.")
        print(f"Predictors: {listing(result.predictors) or 'any'}\n")
        print(f"{criteria_table(result.criteria)}\n\n{result.verdict}")
    screen.warn(result.warnings)


def criteria_table(criteria: "pd.DataFrame") -> str:
    rows = ([str(name), *(f"{value:.6g}" for value in row)] for name, row in criteria.iterrows())
    return aligned(["", "S (low)", "D (high)", "A (low)", "E (high)", "D-factor"], rows)
