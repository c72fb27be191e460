"""`dmgpy chain design`."""

from contextlib import suppress
from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option

from dmgpy.cli import options, screen
from dmgpy.cli.commands.chain import options as stated
from dmgpy.errors import InputError


class Criterion(StrEnum):
    S = "S"
    D = "D"
    A = "A"
    E = "E"


@options.with_options
def design(
    runs: Annotated[int | None, Option(metavar="N", help="The number of new runs; with --budget, the best.")] = None,
    bounds: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="Bounds for every predictor.")
    ] = None,
    ranges: Annotated[
        list[str] | None, Option("--range", metavar="NAME=LOW:HIGH", help="One predictor's bounds; repeat it.")
    ] = None,
    candidates: Annotated[Path | None, Option(metavar="FILE", help="Choose from these runs.")] = None,
    covariates: stated.Covariates = None,
    cost: Annotated[str | None, Option(metavar="COLUMN", help="The candidates' costs.")] = None,
    budget: Annotated[float | None, Option(metavar="X", help="The most that the runs may cost in all.")] = None,
    repeats: Annotated[bool, Option(help="Whether a candidate may be chosen more than once.")] = True,
    subject: Annotated[
        str | None, Option(metavar="COLUMN", help="One run at most for each value; by default a column `subject`.")
    ] = None,
    ignore: Annotated[str | None, Option(metavar="A,B", help="Columns of the candidates to leave out.")] = None,
    existing: stated.Existing = None,
    criterion: Annotated[Criterion, Option(case_sensitive=False, help="S is the expected Stein loss.")] = Criterion.S,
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
    starts: Annotated[int, Option(metavar="N", help="Searches to keep the best of.")] = 5,
    repetitions: Annotated[int | None, Option(metavar="N", help="Simulations of a wrong guess; 0 for none.")] = None,
    seed: options.Seed = None,
    jobs: options.Jobs = None,
    scheduler: options.Scheduler = None,
    out: options.Out = None,
    json: options.Json = False,
    quiet: options.Quiet = False,
) -> None:
    """Choose the runs that teach most about the network.

    Writes a sheet to fill in, PREFIX.design.csv, and prints the command that fits it. PREFIX is --out, or else the
    fit's domain, or else "chain".
    """
    from dmgpy import chain
    from dmgpy.files.chain import (
        fit_domain,
        read_candidates,
        read_guess,
        read_prior,
        read_runs,
        save_design,
    )
    from dmgpy.files.domain import domain_stem
    from dmgpy.files.output import check_writable, to_json

    prior_parts = stated.guessed_parts(direct_effects, effect_scale, effect_sd, effect_covariance, psi)
    guess = read_guess(from_fit, precision, read_prior(prior, prior_parts, zero, df), intercept, bool(covariates))
    prefix = out or (domain_stem(fit_domain(from_fit)) if from_fit else Path("chain"))
    check_writable(prefix)
    tables = {"candidates": candidates, "existing": existing}
    with screen.progress_bar(quiet) as progress:
        result = chain.design(
            guess,
            runs,
            bounds=bounds,
            ranges=dict(map(_range, ranges or ())),
            candidates=read_candidates(candidates, given, guess),
            covariates=covariates,
            cost=cost,
            budget=budget,
            repeats=repeats,
            subject=subject,
            ignore=ignore,
            existing=read_runs(existing, given),
            criterion=criterion.value,
            starts=starts,
            repetitions=repetitions,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    summary = save_design(prefix, result, prior_parts | tables | {"precision": precision}, given)
    written = f"Wrote the runs, in random order, to {summary['files']['sheet']}. Fill in its empty columns, and run:"
    print(to_json(summary) if json else f"{result.to_text()}\n\n{written}\n{summary['fit_command']}")
    screen.warn(result.warnings)


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, limits = text.rpartition("=")
    with suppress(ValueError):
        low, high = map(float, limits.split(":"))
        if name.strip():
            return name.strip(), (low, high)
    raise InputError(f"the range {text!r} cannot be read", "Write NAME=LOW:HIGH, such as dose=0:10")
