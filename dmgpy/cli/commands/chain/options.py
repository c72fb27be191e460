"""The options that state a prior or a guess, which the chain commands share."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

from typer import Option


class Kind(StrEnum):
    flat = "flat"
    wishart = "wishart"
    mgig = "mgig"
    independent = "independent"


def guessed_parts(
    direct_effects: Path | None, scale: str | None, sd: str | None, covariance: Path | None, psi: str | None
) -> dict[str, str | Path | None]:
    """The options of a design's prior, by their fields in `Prior`."""
    uncertainties = {"effect_scale": scale, "effect_sd": sd, "effect_covariance": covariance}
    return {"direct_effects": direct_effects, **uncertainties, "psi": psi}


def _file(name: str, text: str) -> object:
    return Option(name, metavar="FILE", help=text)


def _number_or_file(name: str, text: str) -> object:
    return Option(name, metavar="X|FILE", help=text)


DesignPrior = Annotated[Kind | None, Option("--prior", help="mgig, or independent with --zero or --effect-sd.")]
DirectEffects = Annotated[Path | None, _file("--direct-effects", "A guess of B: predictors by responses.")]
EffectScale = Annotated[str | None, _number_or_file("--effect-scale", "Lambda: B has covariance Omega (x) Lambda.")]
EffectSd = Annotated[str | None, _number_or_file("--effect-sd", "Each direct effect's standard deviation; 0 if known.")]
EffectCovariance = Annotated[Path | None, _file("--effect-covariance", "The direct effects' covariance matrix.")]
Zeros = Annotated[
    list[str] | None, Option("--zero", metavar="'X -> Y'", help="A direct effect known to be 0; repeat it.")
]
Df = Annotated[float | None, Option("--df", metavar="X", help="lambda, the degrees of freedom of Omega's prior.")]
Psi = Annotated[str | None, _number_or_file("--psi", "Psi of Omega's MGIG prior; 0 by default.")]

FromFit = Annotated[Path | None, Option("--from-fit", metavar="DOMAIN", help="Take the guess from this `chain fit`.")]
Precision = Annotated[Path | None, _file("--precision", "A guess of Omega, the responses' precision matrix.")]
Existing = Annotated[Path | None, _file("--existing", "Runs already made, which the new ones join.")]
Covariates = Annotated[
    str | None, Option("--covariates", metavar="A,B", help="Predictors that can be observed, but not set.")
]
Intercept = Annotated[
    bool | None,
    Option("--intercept/--no-intercept", help="Whether the means will be estimated: as in the fit, or else not."),
]
