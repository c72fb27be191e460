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
    runs: Annotated[int, Option(metavar="N", help="The number of new runs.")],
    bounds: Annotated[
        tuple[float, float] | None, Option(metavar="LOW HIGH", help="Bounds for every predictor.")
    ] = None,
    ranges: Annotated[
        list[str] | None, Option("--range", metavar="NAME=LOW:HIGH", help="One predictor's bounds; repeat it.")
    ] = None,
    candidates: Annotated[Path | None, Option(metavar="FILE", help="Choose from these runs, with repeats.")] = None,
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

    Writes them in random order to PREFIX.design.csv. PREFIX is --out, or else the fit's domain, or else "chain".
    """
    from dmgpy import chain
    from dmgpy.files.chain import effect_options, fit_domain, read_guess, read_prior, read_runs, save_design
    from dmgpy.files.domain import domain_stem
    from dmgpy.files.output import check_writable, to_json

    prior_parts = effect_options(direct_effects, effect_scale, effect_sd, effect_covariance, psi)
    guess = read_guess(from_fit, precision, read_prior(prior, prior_parts, zero, df), intercept)
    prefix = out or (domain_stem(fit_domain(from_fit)) if from_fit else Path("chain"))
    check_writable(prefix)
    tables = {"candidates": candidates, "existing": existing}
    with screen.progress_bar(quiet) as progress:
        result = chain.design(
            guess,
            runs,
            bounds=bounds,
            ranges=dict(map(_range, ranges or ())),
            candidates=read_runs(candidates, given),
            existing=read_runs(existing, given),
            criterion=criterion.value,
            starts=starts,
            repetitions=repetitions,
            seed=seed,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
        )
    summary = save_design(prefix, result, guess.from_pilot, prior_parts | tables | {"precision": precision})
    print(to_json(summary) if json else f"{result.to_text()}\n\n{_what_was_written(summary['files'])}")
    screen.warn(result.warnings)


def _range(text: str) -> tuple[str, tuple[float, float]]:
    name, _, limits = text.rpartition("=")
    with suppress(ValueError):
        low, high = map(float, limits.split(":"))
        if name.strip():
            return name.strip(), (low, high)
    raise InputError(f"the range {text!r} cannot be read", "Write NAME=LOW:HIGH, such as dose=0:10")


def _what_was_written(files: dict[str, Path]) -> str:
    text = f"Wrote the runs, in random order, to {files['sheet']}."
    if prior_options := [f"--{role.replace('_', '-')} {path}" for role, path in files.items() if role != "sheet"]:
        text += f"\nFit them with the prior that the design assumes: {' '.join(prior_options)}"
    return text
