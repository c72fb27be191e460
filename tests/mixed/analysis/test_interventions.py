"""`predict` under an intervention, and its plausible values."""

from dataclasses import replace
from functools import cache

import numpy as np
import pandas as pd
import pytest

from dmgpy import InputError, Model, gibbs, predict
from dmgpy.sampling.diagnostics import Diagnostics

NAMES = ["z", "x", "m", "y", "a", "F"]
ARROWS = {"z x": 0.8, "x m": 0.5, "m x": -0.3, "m y": 0.7, "y m": 0.4, "F m": 0.6, "F a": 1.0, "x F": 0.25}
ARCS = {"x y": 0.5, "z F": 0.3}
INTERCEPTS, VARIANCES = np.array([1.0, -2.0, 0.5, 3.0, 0.0, 0.7]), np.array([1.0, 1.5, 0.8, 1.2, 0.5, 0.9])


def matrices():
    coefficients, errors = np.zeros((6, 6)), np.diag(VARIANCES)
    for edge, value in ARROWS.items():
        coefficients[tuple(map(NAMES.index, edge.split()[::-1]))] = value
    for edge, value in ARCS.items():
        i, j = map(NAMES.index, edge.split())
        errors[i, j] = errors[j, i] = value
    return coefficients, errors


@cache
def known():
    """A posterior whose every draw is the model above, which has a latent, bi-directed edges and cycles."""
    coefficients, errors = matrices()
    shocks = np.random.default_rng(0).multivariate_normal(INTERCEPTS, errors, 40)
    frame = pd.DataFrame(np.linalg.solve(np.eye(6) - coefficients, shocks.T).T[:, :5], columns=NAMES[:5])
    values = {e.replace(" ", " -> "): v for e, v in ARROWS.items()} | {
        e.replace(" ", " <-> "): v for e, v in ARCS.items()
    }
    values |= {f"_INT -> {n}": v for n, v in zip(NAMES, INTERCEPTS, strict=True)}
    values |= {f"{n} <-> {n}": v for n, v in zip(NAMES, VARIANCES, strict=True)}
    posterior = gibbs(
        ["cyclic", *(f"{name} = {v}" for name, v in values.items() if name != "z <-> z"), "z <-> z"], frame, 20, seed=1
    )
    draws = np.tile(posterior.values[0], (1, 2000, 1))
    draws[:, :, list(posterior.run.names).index("z <-> z")] = VARIANCES[0]
    return replace(posterior, run=replace(posterior.run, diagnostics=Diagnostics(draws, jobs=1)))


def closed_form(row, do):
    """Condition the errors on the row, cut the equations of what is set, and solve again."""
    coefficients, errors = matrices()
    seen = [NAMES.index(name) for name in row.dropna().index]
    to_seen = np.linalg.inv(np.eye(6) - coefficients)[seen]
    gain = errors @ to_seen.T @ np.linalg.inv(to_seen @ errors @ to_seen.T)
    mean, covariance = INTERCEPTS + gain @ (row.dropna() - to_seen @ INTERCEPTS), errors - gain @ to_seen @ errors
    at = [NAMES.index(name) for name in do]
    coefficients[at], mean[at], covariance[at], covariance[:, at] = 0, list(do.values()), 0, 0
    solve = np.linalg.inv(np.eye(6) - coefficients)
    return pd.Series(solve @ mean, NAMES), pd.DataFrame(solve @ covariance @ solve.T, NAMES, NAMES)


ROWS = pd.DataFrame(
    [[0.3, -1, 2, 4, 1], [0.3, np.nan, np.nan, np.nan, np.nan], [np.nan, 1, np.nan, np.nan, 0.2], [np.nan] * 5],
    columns=NAMES[:5],
)


@pytest.mark.parametrize("do", [{"x": 1.0}, {"m": -2.0}, {"F": 0.5}, {"x": 1.0, "y": 0.0}, {"z": 3.0}], ids=str)
@pytest.mark.parametrize("rows", [ROWS, ROWS[:1]], ids=["incomplete", "complete"])
def test_an_intervention_has_its_closed_form(do, rows):
    result = predict(known(), rows, do=do)
    assert set(result.predicted) >= {"m", "y", "a", "F"} - {*do} and not {*do} & {*result.predicted}
    for k, row in rows.iterrows():
        mean, covariance = closed_form(row, do)
        for name in result.predicted:
            found, sd = result.table.loc[k], np.sqrt(abs(covariance.loc[name, name]))
            assert found[name] == pytest.approx(mean[name], abs=1e-8)
            assert np.nan_to_num(found[f"{name}_sd"]) == pytest.approx(sd, abs=1e-6)


@pytest.mark.parametrize("do", [{}, {"x": 1.0}], ids=str)
def test_plausible_values_have_the_joint_distribution(do):
    table, names = predict(known(), ROWS[2:3], do=do, plausible=2000).table, ["F", "m", "y", "z"]
    values = np.array([table.filter(regex=f"^{name}_pv").iloc[0] for name in names])
    mean, covariance = closed_form(ROWS.loc[2], do)
    white = np.linalg.solve(np.linalg.cholesky(covariance.loc[names, names]), values - mean[names].to_numpy()[:, None])
    assert np.abs(white.mean(axis=1)).max() < 4 / 2000**0.5
    assert np.abs(np.cov(white) - np.eye(4)).max() < 4 * (2 / 2000) ** 0.5


@cache
def trial():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame({"arm": rng.choice(["a", "b", "c"], 120), "site": ["north", "south"] * 60})
    frame["y"] = 2.0 * (frame.arm == "b") * (frame.site == "north") + rng.normal(size=120)
    frame["u"] = np.digitize(frame.y + rng.normal(size=120), [0, 1]).astype(float)
    frame.loc[:9, ["y", "u"]] = np.nan
    return frame, gibbs(Model("arm -> y\ny -> u", ordinal="u", group="site"), frame, 200, seed=1)


def test_a_level_sets_its_dummies_in_each_rows_group():
    frame, posterior = trial()
    tables = {arm: predict(posterior, do=f"arm={arm}").table for arm in "ab"}
    effects = [posterior.draws[f"arm[b] -> y @ {site}"].mean() for site in frame.site]
    np.testing.assert_allclose((tables["b"].y - tables["a"].y)[10:], effects[10:], atol=1e-9)
    as_it_was = (frame.arm == "a") & frame.y.notna()
    np.testing.assert_allclose(tables["a"].y[as_it_was], frame.y[as_it_was], atol=1e-9)
    assert list(tables["a"].u[as_it_was].astype(float)) == list(frame.u[as_it_was])


def test_plausible_values_keep_what_is_known():
    frame, posterior = trial()
    table = predict(posterior, plausible=3).table
    assert list(table)[-6:] == [f"{name}_pv{k}" for name in "yu" for k in (1, 2, 3)]
    assert list(table.y_pv2[10:]) == list(frame.y[10:]) and list(table.u_pv3[10:].astype(float)) == list(frame.u[10:])
    assert table.filter(like="_pv").notna().all(axis=None) and (table.y_pv1 != table.y_pv2)[:10].all()


@pytest.mark.parametrize(
    "options, message",
    [
        ({"do": "y"}, "as in X=1"),
        ({"do": "y=1,y=2"}, "both 1 and 2"),
        ({"do": "Y=1"}, "Write y"),
        ({"do": {"y": np.nan}}, "finite number"),
        ({"do": "y=1,5"}, "point for decimals"),
        ({"do": "arm=d"}, "levels are a, b, c"),
        ({"do": "u=1"}, "latent response"),
        ({"plausible": 201}, "at most 200"),
    ],
)
def test_a_bad_request_is_refused(options, message):
    with pytest.raises(InputError, match=message):
        predict(trial()[1], **options)
