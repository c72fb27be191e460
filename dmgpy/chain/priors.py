"""A prior as users state it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import get_args

import pandas as pd

from dmgpy.arguments import check_choice, check_fields, flag
from dmgpy.chain.model import Kind
from dmgpy.errors import InputError

_APPLIES_TO = {
    "direct_effects": ("mgig", "independent"),
    "marginal_effects": ("wishart",),
    "effect_scale": ("wishart", "mgig", "independent"),
    "effect_sd": ("independent",),
    "effect_covariance": ("independent",),
    "zeros": ("independent",),
    "df": ("wishart", "mgig", "independent"),
    "phi": ("wishart", "mgig", "independent"),
    "psi": ("mgig", "independent"),
}
_UNCERTAINTIES = ("effect_scale", "effect_sd", "effect_covariance")


@dataclass(frozen=True, eq=False)
class Prior:
    """What is known of a chain graph before the data.

    Tables are matched by name, and a number stands for that multiple of the identity. A guess of the effects needs one
    of `effect_scale`, `effect_sd` and `effect_covariance`.

    MGIG(df, Psi, Phi) has a density proportional to |Omega|^(df - (k + 1) / 2) exp(-tr(Phi Omega + Psi Sigma) / 2).

        flat         constant in B and Omega; it needs p + k rows and no collinear predictors
        wishart      Omega ~ Wishart(df, Phi^-1), vec B ~ N(vec(B0 Omega), Omega (x) Lambda)
        mgig         Omega ~ MGIG(df, Psi, Phi), vec B ~ N(vec B0, Omega (x) Lambda)
        independent  Omega ~ MGIG(df, Psi, Phi), vec B normal about vec B0 with any covariance

    In a fit, B0 and Psi default to 0, Lambda is vague, and Phi is one row's worth of each response's variance given all
    else. df leaves the posterior n + 1 degrees of freedom, less one for each predictor whose prior is vague; the
    paper's 2k + 2 and the flat prior count more, so with few rows their Omega is too large. The design criteria take df
    = k + 1 unless it is given.

    Parameters
    ----------
    kind : str, optional
        "flat", "wishart", "mgig" or "independent". By default, the simplest that takes all that is given.
    direct_effects : DataFrame, optional
        The mean of B under "mgig" and "independent", with a row for each predictor and a column for each response.
    marginal_effects : DataFrame, optional
        The mean of B Sigma under "wishart".
    effect_scale : float or DataFrame, optional
        Lambda, such that vec B has the covariance Omega (x) Lambda.
    effect_sd : float or DataFrame, optional
        A standard deviation for each direct effect; 0 if it is known exactly.
    effect_covariance : DataFrame, optional
        The covariance of the direct effects, with rows and columns named like "dose -> y1".
    zeros : list of str, optional
        The direct effects that are known to be 0, named in the same way.
    df : float, optional
        lambda, the degrees of freedom of the prior on Omega.
    phi, psi : float or DataFrame, optional
        Phi and Psi of the prior on Omega.

    References
    ----------
    Shen and Solis-Lemus, arXiv:2107.01306.
    """

    kind: Kind | None = None
    direct_effects: pd.DataFrame | None = None
    marginal_effects: pd.DataFrame | None = None
    effect_scale: float | pd.DataFrame | None = None
    effect_sd: float | pd.DataFrame | None = None
    effect_covariance: pd.DataFrame | None = None
    zeros: Sequence[str] | None = None
    df: float | None = None
    phi: float | pd.DataFrame | None = None
    psi: float | pd.DataFrame | None = None

    def __post_init__(self) -> None:
        check_fields(self)

    @property
    def has_uncertainty(self) -> bool:
        return any(getattr(self, name) is not None for name in _UNCERTAINTIES)

    def resolved(self, default: Kind) -> "Prior":
        """This prior, checked, with its kind filled in: `default` if that takes all that is given."""
        given = [name for name in _APPLIES_TO if getattr(self, name) is not None]
        suitable = (
            kind for kind in (default, "mgig", "independent") if all(kind in _APPLIES_TO[name] for name in given)
        )
        kind = self.kind or next(suitable, default)
        check_choice(kind, get_args(Kind), "prior")
        for name in given:
            if kind not in _APPLIES_TO[name]:
                remedy = f"Leave that out, or use the {' or '.join(_APPLIES_TO[name])} prior"
                raise InputError(f"the {kind} prior takes no {flag(name)}", remedy)
        if len(stated := [flag(name) for name in given if name in _UNCERTAINTIES]) > 1:
            raise InputError(f"{' and '.join(stated)} each state the effects' uncertainty", "Give one of them")
        if self.df is not None and not abs(self.df) < 1e15:
            raise InputError(f"the degrees of freedom are {self.df:g}", "Give a finite number")
        return replace(self, kind=kind)

    def require_uncertainty(self) -> None:
        if not self.has_uncertainty:
            remedy = (
                "Give --effect-scale or --effect-sd. There is no default, because a confident wrong guess does harm"
            )
            raise InputError("the guessed effects come with no uncertainty", remedy)
