"""`dmgpy chain bound`."""

from pathlib import Path
from typing import Annotated

from typer import Option

from dmgpy.cli import options, screen
from dmgpy.cli.commands.chain import options as stated


@options.with_options
def bound(
    design: Annotated[Path | None, Option(metavar="FILE", help="A design to judge: a row per run.")] = None,
    runs: Annotated[int | None, Option(metavar="N", help="The number of new runs, without --design.")] = None,
    existing: stated.Existing = None,
    covariates: stated.Covariates = None,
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
    from dmgpy.files.chain import read_guess, read_prior, read_runs

    prior_parts = stated.guessed_parts(direct_effects, effect_scale, effect_sd, effect_covariance, psi)
    guess = read_guess(from_fit, precision, read_prior(prior, prior_parts, zero, df), intercept, bool(covariates))
    result = chain.bound(
        guess, read_runs(design, given), runs=runs, existing=read_runs(existing, given), covariates=covariates
    )
    screen.show(result, json)
