"""The reference values, slow and obvious twins of the fast algebra, and the recipe of the example."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from dmgpy.chain import Guess, Prior
from dmgpy.chain.model import Hyperparameters, Regression
from dmgpy.chain.parameters import effect_names

REFERENCE = json.loads(Path(__file__).with_name("reference.json").read_text())
EXAMPLES = Path(__file__).parents[2] / "examples"
KINDS = {"flat": "flat", "wishart": "nw", "mgig": "mgig", "independent": "indep"}


def arrays(case):
    return {name: np.array(value, dtype=float) if isinstance(value, list) else value for name, value in case.items()}


FOUR = arrays(REFERENCE["four_priors"]["inputs"])
FOUR_DATA = Regression.of_rows(FOUR["X"], FOUR["Y"])
XS, YS = ["a", "b"], ["y1", "y2", "y3"]
FOUR_FRAME = pd.DataFrame(np.hstack([FOUR["X"], FOUR["Y"]]), columns=XS + YS)


def expected(kind):
    return arrays(REFERENCE["four_priors"]["expected"][KINDS[kind]])


def assert_close(found, wanted, tolerance=1e-9):
    """Relative to the largest entry."""
    assert np.shape(found) == np.shape(wanted)
    assert np.abs(np.asarray(found) - wanted).max() <= tolerance * np.abs(wanted).max()


def four_numbers(kind, known=()):
    """The reference prior. Under the independent one, the entries of vec B in `known` are fixed at B0's."""
    df, phi, psi, mean = FOUR["lambda"].get(KINDS[kind]), FOUR["Phi"], FOUR["Psi"], FOUR["B0"]
    if kind == "flat":
        return Hyperparameters(kind, 0, 0 * phi, 0 * psi, 0 * mean, np.zeros((2, 2)))
    if kind != "independent":
        return Hyperparameters(kind, df, phi, psi * (kind == "mgig"), mean, np.linalg.inv(FOUR["Lambda"]))
    free = np.delete(np.arange(6), list(known))
    return Hyperparameters(kind, df, phi, psi, mean, np.linalg.inv(FOUR["Lambda_vec"][free][:, free]), free)


def four_prior(kind):
    """The same, as a user states it."""
    if kind == "flat":
        return Prior(kind)
    given = {"df": FOUR["lambda"][KINDS[kind]], "phi": pd.DataFrame(FOUR["Phi"], YS, YS)}
    given["marginal_effects" if kind == "wishart" else "direct_effects"] = pd.DataFrame(FOUR["B0"], XS, YS)
    if kind != "wishart":
        given["psi"] = pd.DataFrame(FOUR["Psi"], YS, YS)
    if kind == "independent":
        given["effect_covariance"] = pd.DataFrame(FOUR["Lambda_vec"], effect_names(XS, YS), effect_names(XS, YS))
    else:
        given["effect_scale"] = pd.DataFrame(FOUR["Lambda"], XS, XS)
    return Prior(kind, **given)


def design_case(name):
    """A reference design problem's guess, and its inputs."""
    given = arrays(REFERENCE[name]["inputs"])
    xs, ys = ["a", "b", "c"][: len(given["B0"])], YS[: len(given["Omega"])]
    prior = Prior(
        direct_effects=pd.DataFrame(given["B0"], xs, ys),
        effect_scale=pd.DataFrame(given["Lambda"], xs, xs),
        psi=pd.DataFrame(given["Psi"], ys, ys),
        df=given["lambda"],
    )
    tables = {key: pd.DataFrame(given[key], columns=xs) for key in ("candidates", "X_old") if key in given}
    return Guess(pd.DataFrame(given["Omega"], ys, ys), prior), given | tables


def log_posterior(prior, x, y, omega, b):
    """Straight from the definitions, less constants."""
    (p, k), sigma, log_det = b.shape, np.linalg.inv(omega), np.linalg.slogdet(omega)[1]
    residuals = y - x @ b @ sigma
    value = len(x) / 2 * log_det - np.trace(residuals @ omega @ residuals.T) / 2
    if prior.kind == "flat":
        return value
    nu = prior.df / 2 if prior.kind == "wishart" else prior.df
    value += (nu - (k + 1) / 2) * log_det - np.trace(prior.phi @ omega + prior.psi @ sigma) / 2
    error = (b - (prior.mean @ omega if prior.kind == "wishart" else prior.mean)).ravel("F")
    if prior.kind == "independent":
        return value - error[prior.free] @ prior.precision @ error[prior.free] / 2
    return value - p / 2 * log_det - error @ np.kron(sigma, prior.precision) @ error / 2


PILOT_RESPONSES = ["bact", "clos", "eub", "faec", "rum"]
PILOT_PRECISION = 4 * (np.eye(5) - 0.4 * (np.eye(5, k=1) + np.eye(5, k=-1)))
PILOT_EFFECTS = np.array([[0, 0, 0, 3.0, 2.0], [-4.0, 0, 0, 0, 0], [0, 2.5, 0, 0, 0]])


def pilot_data(seed=4, n=30):
    """With the defaults, examples/pilot.train."""
    rng, sigma = np.random.default_rng(seed), np.linalg.inv(PILOT_PRECISION)
    x = rng.uniform(0, [2, 1, 2], (n, 3)).round(1)
    y = 3 + x @ PILOT_EFFECTS @ sigma + rng.standard_normal((n, 5)) @ np.linalg.cholesky(sigma).T
    return pd.DataFrame(np.hstack([x, y.round(3)]), columns=["fibre", "antibiotic", "protein", *PILOT_RESPONSES])
