import numpy as np
import pytest
from scipy import optimize
from scipy.stats import multivariate_normal

from dmgpy.data import CovarianceData
from dmgpy.errors import InputError
from dmgpy.learning import learn
from tests.learning import plain

WEIGHTS = np.array([[0, 0, 0, 0], [0.8, 0, 0, 0], [0, 0.7, 0, 0], [0, 0, 0, 0]])
ERRORS = np.array([[1, 0, 0, 0], [0, 1, 0, 0.6], [0, 0, 1, 0], [0, 0.6, 0, 1]])
"""x0 -> x1 -> x2 and x1 <-> x3."""


def experiment(regimes, n, seed=0, errors=ERRORS):
    """n rows in each regime, whose targets are set near 2."""
    rng, tables = np.random.default_rng(seed), []
    for targets in regimes.values():
        weights, inputs = WEIGHTS.copy(), 1 + plain.draw_rows(rng, errors, n)
        weights[targets], inputs[:, targets] = 0, rng.normal(2, 0.5, (n, len(targets)))
        tables.append(np.linalg.solve(np.eye(4) - weights, inputs.T).T)
    lines = [
        f"intervene {' '.join(f'x{k}' for k in targets)} when arm = {name}"
        for name, targets in regimes.items()
        if targets
    ]
    return plain.frame(np.vstack(tables)).assign(arm=np.repeat(list(regimes), n)), "\n".join(lines)


def test_the_fit_maximises_the_likelihood_of_the_values_that_were_not_set():
    regimes = {"none": [], "one": [1], "both": [1, 3], "first": [0, 3]}
    data, lines = experiment(regimes, 60)
    result = learn(data, "mixed", knowledge=lines, test=data, restarts=2, seed=1, jobs=1)
    assert set(result.chosen.index) == {"x0 -> x1", "x1 -> x2", "x1 <-> x3"}

    def model(values):
        residual, errors = np.eye(4), np.diag(np.exp(values[:4]))
        residual[1, 0], residual[2, 1] = -values[4:6]
        errors[1, 3] = errors[3, 1] = np.tanh(values[6]) * np.sqrt(errors[1, 1] * errors[3, 3])
        return residual, errors, values[7:]

    def loglik(values, names=regimes):
        (residual, errors, intercepts), total = model(values), 0
        for name in names:
            rows, free = data[data["arm"] == name].iloc[:, :4].to_numpy(), np.setdiff1d(range(4), regimes[name])
            total += (
                multivariate_normal(intercepts[free], errors[np.ix_(free, free)]).logpdf(rows @ residual[free].T).sum()
            )
        return total

    best = optimize.minimize(lambda values: -loglik(values), np.zeros(11))
    assert result.details["loglik"] == pytest.approx(-best.fun, abs=0.01)
    residual, errors, _ = model(best.x)
    np.testing.assert_allclose(residual @ result.covariance @ residual.T, errors, atol=0.01)
    assert result.predictive_loglik["sum"] == pytest.approx(loglik(best.x, ["none"]), abs=0.1)
    assert result.details["interventions"] == {"x0": 60, "x1": 120, "x3": 120}


def test_an_intervention_settles_directions_that_observation_leaves_open():
    data, lines = experiment({0: [], 1: [1]}, 1000, errors=np.eye(4))
    watched = learn(data[:1000], "mixed", ignore="arm", restarts=2, seed=1, jobs=1)
    assert len(watched.chosen) == 2 and not plain.holding(watched).any()
    result = learn(data, "mixed", knowledge=lines, restarts=2, seed=1, jobs=1)
    assert result.skipped == ["arm"]
    assert result.chosen["alike"].to_dict() == {"x0 -> x1": ["<->"], "x1 -> x2": []}


def test_nothing_points_at_a_variable_that_is_set_in_every_row():
    data, lines = experiment({"trial": [1]}, 500)
    assert learn(data, "mixed", knowledge=lines, restarts=2, seed=1, jobs=1).chosen["alike"].to_dict() == {
        "x1 -> x2": []
    }


DATA = experiment({"none": [], "drug": [1]}, 20)[0]


@pytest.mark.parametrize(
    ("data", "kind", "text", "message"),
    [
        (DATA, "mixed", "tier 1 arm\ntier 2 x0", "line 1: arm is in a tier.*intervene X when arm"),
        (DATA, "bidirected", "intervene x1 when arm = drug", "has no direction"),
        (DATA, "mixed", "intervene x1 when arm = Drug", "no row has arm = Drug.*none, drug"),
        (DATA, "mixed", "intervene x1 when group = drug", "group is not a column"),
        (DATA, "mixed", "intervene x1 when arm=drug", "with spaces around the `=`"),
        (DATA, "mixed", "intervene arm when arm = drug", "arm is set by an intervention"),
        (DATA[17:], "mixed", "intervene x1 when arm = drug", "only 3 rows"),
        (DATA[20:], "mixed", "intervene x1 when arm = drug\nrequire x0 -> x1", "set in every row"),
        (CovarianceData(DATA.iloc[:, :4].cov(), 40), "mixed", "intervene x1 when arm = drug", "a covariance matrix"),
    ],
)
def test_what_cannot_be_used_is_refused(data, kind, text, message):
    with pytest.raises(InputError, match=message):
        learn(data, kind, knowledge=text)


def test_a_running_number_in_a_tier_is_used_and_an_ignored_column_is_named():
    data = DATA.assign(id=range(1, 41))
    result = learn(data, "mixed", knowledge="tier 1 id x3\ntier 2 x0", ignore="x3", restarts=2, seed=1, jobs=1)
    assert "id" in result.variables and "Ignored, and so in no tier: x3." in result.warnings
