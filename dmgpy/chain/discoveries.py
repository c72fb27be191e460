"""Which links and direct effects the rows show, with the false discovery rate controlled.

Let P be the inverse of the cross-products of the predictors and responses together. A link, or a direct effect, is an
entry of P that differs from 0, and its partial correlation has a t test. That is exact for Gaussian rows; where both
variables are skewed, as a rare treatment and a rare taxon are, it allows for that.

Log-ratios do not show P for the log abundances, but P - h h': the unknown total is integrated out, which joins every
pair. So there the test is of an entry's departure from the matrix of rank one that fits the pairs with no link.
"""

import functools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import stdtr

from dmgpy.chain.model import RANK_TOLERANCE, Regression
from dmgpy.covariance.matrices import inverse, standardized
from dmgpy.results import rows_dict

LEAST_PARTS = 5
"""In a composition of fewer parts, a link cannot be told from another link, or from closure."""
ROBUST_ROUNDS, MOST_ROUNDS = 3, 10
MOST_ITERATIONS, LONGEST_STEP, RIDGE = 30, 0.2, 1e-9


@dataclass(frozen=True, eq=False)
class Discoveries:
    """Tests of the links and of the direct effects. They use the rows alone, whatever the prior.

    Attributes
    ----------
    link_tests, effect_tests : DataFrame
        A row for each pair, `a` and `b`, under a name such as "a -- b" or "x -> b". It has the `partial` correlation,
        net of closure in a composition; its two-sided `p` value; and `q`, Benjamini and Hochberg's adjustment of that.
    fdr : float
        A pair is reported if its q is at most this.
    """

    link_tests: pd.DataFrame
    effect_tests: pd.DataFrame
    fdr: float

    def found(self, tests: pd.DataFrame) -> pd.DataFrame:
        """The rows of one of the two tables that are reported, with the clearest first."""
        return tests[tests["q"] <= self.fdr].sort_values("p", kind="stable")

    def to_dict(self) -> dict[str, Any]:
        families = {"links": self.link_tests, "effects": self.effect_tests}
        return {name: {"tested": len(tests), "found": rows_dict(self.found(tests))} for name, tests in families.items()}


def discover(
    x: np.ndarray,
    y: np.ndarray,
    predictors: list[str],
    responses: list[str],
    reference: str | None,
    known: np.ndarray,
    fdr: float,
) -> tuple[Discoveries, list[str]]:
    """The tests, and a warning if there can be none.

    `predictors` leaves out an intercept, which comes first in `x`. `known` marks the entries of their B that the
    prior fixes, which are not tested. With a `reference`, the responses are log-ratios to it.
    """
    data = Regression.of_rows(x, y)
    parts = responses if reference is None else [*responses, reference]
    names, p = np.array([*predictors, *parts], dtype=object), len(predictors)
    df = data.n - data.rank - len(responses) + 1
    links, effects = np.zeros((2, len(names), len(names)), dtype=bool)
    partial, p_values, warnings = np.zeros(links.shape), np.ones(links.shape), []
    if df < 1:
        warnings.append(f"No link or effect is tested: that needs {data.n - df + 1} rows, and there are {data.n}.")
    elif reference is not None and len(parts) < LEAST_PARTS:
        warnings.append(f"No link or effect is tested: under {LEAST_PARTS} parts, they cannot be told from closure.")
    else:
        precision, residuals, estimable = _joint_precision(x, y, data, p, reference is not None)
        test = functools.partial(_p_values, df=df, skewness=_skewness(residuals))
        links[p:, p:], effects[:p, p:] = np.triu(np.ones((len(parts), len(parts)), bool), 1), estimable[:, None]
        effects[:p, p : p + len(responses)] &= ~known
        if reference is None:
            partial, p_values = -precision, test(precision, 1 + precision**2)
        else:
            partial, p_values = _beyond_closure(precision, links, effects, test, df, fdr)

    def table(family: np.ndarray, arrow: str) -> pd.DataFrame:
        a, b = (names[ends] for ends in np.nonzero(family))
        columns = {"a": a, "b": b, "partial": partial[family], "p": p_values[family], "q": adjusted(p_values[family])}
        return pd.DataFrame(columns, index=[f"{left} {arrow} {right}" for left, right in zip(a, b, strict=True)])

    return Discoveries(table(links, "--"), table(effects, "->"), fdr), warnings


def adjusted(p_values: np.ndarray) -> np.ndarray:
    """Benjamini and Hochberg's q values: for the i-th smallest of m, the least of m p_j / j over j >= i."""
    order, count = np.argsort(p_values)[::-1], len(p_values)
    q_values = np.empty(count)
    q_values[order] = np.minimum.accumulate(p_values[order] * count / np.arange(count, 0, -1))
    return q_values


def _joint_precision(
    x: np.ndarray, y: np.ndarray, data: Regression, p: int, composition: bool
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """P on the last p predictors and the responses, with a unit diagonal; residuals; and the estimable predictors.

    A predictor's residuals are given the other predictors, and a response's given all else, each in some unit.
    A composition gains a row and a column for its reference, so that each row sums to 0 over the parts.
    """
    norms, k = np.sqrt(np.where(data.gram.diagonal() > 0, data.gram.diagonal(), 1)), len(data.scatter)
    gram, chosen = data.gram / norms / norms[:, None], slice(len(norms) - p, None)
    gram_inverse = np.linalg.pinv(gram, RANK_TOLERANCE, hermitian=True)
    estimable = (gram_inverse @ gram).diagonal()[chosen] > 1 - 1e-6
    parts = np.vstack([np.eye(k), -np.ones(k)]) if composition else np.eye(k)
    loadings, omega = np.vstack([-(data.slopes * norms[:, None])[chosen], parts]), inverse(data.scatter)
    precision = loadings @ omega @ loadings.T
    precision[:p, :p] += gram_inverse[chosen, chosen] + np.diag(~estimable)
    residuals = np.hstack([x / norms @ gram_inverse[:, chosen], (y - x @ data.slopes) @ omega @ parts.T])
    return standardized(precision)[0], residuals, estimable


def _skewness(residuals: np.ndarray) -> np.ndarray:
    """Of the correlation of two unrelated columns: the product of their skewnesses over the root of n."""
    sizes = np.sqrt(np.mean(residuals**2, axis=0))
    each = np.mean((residuals / np.where(sizes > 0, sizes, 1)) ** 3, axis=0)
    return np.outer(each, each) / np.sqrt(len(residuals))


def _p_values(departure: np.ndarray, variance: np.ndarray, df: int, skewness: np.ndarray) -> np.ndarray:
    """For linear functions of P, with this variance in one row. For an entry -r, t^2 = df r^2 / (1 - r^2).

    In the longer tail of a statistic with skewness g, Wilson and Hilferty's cube root takes t to
    6 ((1 + g t / 2)^(1/3) - 1) / g + g / 6. The shorter tail is left as it is.
    """
    t = np.abs(departure) * np.sqrt(df / np.maximum(variance - 2 * departure**2, RIDGE))
    g = np.maximum(-np.sign(departure) * skewness, 1e-9)
    return 2 * stdtr(df, -np.minimum(t, 6 * np.expm1(np.log1p(g * t / 2) / 3) / g + g / 6))


def _beyond_closure(
    precision: np.ndarray,
    links: np.ndarray,
    effects: np.ndarray,
    test: Callable[[np.ndarray, np.ndarray], np.ndarray],
    df: int,
    fdr: float,
) -> tuple[np.ndarray, np.ndarray]:
    """Partial correlations net of closure, and their p values.

    Real links would bend h. So its first fits give large departures a Cauchy weight, and the later ones leave out what
    is discovered, up to half of the pairs, until that settles. As that choice can confirm itself, a pair keeps the
    larger of its p values from the first fit and the last.
    """
    is_part, tested = (links | links.T).any(axis=0), links | effects
    h = is_part / np.sqrt(is_part.sum() - 1)
    departure, robust = precision + np.outer(h, h), []
    for _ in range(ROBUST_ROUNDS):
        h, departure, variance = _fit_closure(precision, (tested | tested.T) / (1 + df * departure**2 / 4), h)
        robust.append(test(departure, variance))
    p_values, q_values, fitted = robust[-1], np.ones(tested.shape), None
    for _ in range(MOST_ROUNDS):
        for family in (links, effects):
            q_values[family] = adjusted(p_values[family])
        kept = tested & ((q_values > fdr) | (p_values > np.median(p_values[tested])))
        if fitted is not None and (kept == fitted).all():
            break
        fitted = kept
        h, departure, variance = _fit_closure(precision, fitted | fitted.T, h)
        p_values = test(departure, variance)
    return -departure / np.sqrt(np.outer(1 + h**2, 1 + h**2)), np.maximum(p_values, robust[0])


def _fit_closure(
    precision: np.ndarray, weights: np.ndarray, h: np.ndarray
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """h, by Gauss-Newton on the weighted sum of (P + h h')^2; P + h h'; and its variances in one row.

    A step is d = N^-1 s, with the scores s_c = (P v_c)_c + constant and v_c = h times c's weights. The variances are
    those of P - d h' - h d', by the Wishart's Cov(P_ab, P_cd) = P_ac P_bd + P_ad P_bc.
    """
    step = np.zeros(len(h))
    for _ in range(MOST_ITERATIONS):
        h = h - step * LONGEST_STEP / max(np.abs(step).max(), LONGEST_STEP)
        closure = np.outer(h, h)
        normal_inverse = np.linalg.inv(np.diag(weights @ h**2 + RIDGE) + weights * closure)
        step = normal_inverse @ ((weights * (precision + closure)) @ h)
        if np.abs(step).max() < 1e-6:
            break
    v = weights * h[:, None]
    pv = precision @ v
    of_steps = normal_inverse @ (precision * (v.T @ pv) + pv * pv.T) @ normal_inverse
    step_with_entry = (normal_inverse * precision) @ pv.T + (normal_inverse * pv) @ precision
    half = np.outer(of_steps.diagonal(), h**2) + closure * of_steps - 2 * step_with_entry * h
    return h, precision + closure - np.outer(step, h) - np.outer(h, step), 1 + precision**2 + half + half.T
