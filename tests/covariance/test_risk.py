import networkx as nx
import numpy as np
import pandas as pd
import pytest

from dmgpy.covariance import simulate
from dmgpy.errors import InputError
from tests.covariance.cases import REFERENCE, fifty
from tests.harness import Z_LIMIT

BAND = np.eye(4) + 0.4 * nx.to_numpy_array(nx.path_graph(4))


def test_table_one():
    study, reference = simulate(sizes=[5, 20], seed=1), REFERENCE["table1"]
    for name, row in reference["rows"].items():
        label = "maximum likelihood" if name == "MLE" else f"trace, alpha{name[1]}:{name[3:-1]}"
        for n in (5, 20):
            found, k = study.table.loc[(label, n)], reference["n"].index(n)
            if row["risk"][k] is None:
                assert found.risk == np.inf
                continue
            assert abs(found.risk - row["risk"][k]) < Z_LIMIT * found.mcse
            assert abs(found.risk - row["slide"][k]) < Z_LIMIT * np.sqrt(2) * found.mcse
            assert found.mcse == pytest.approx(row["se_of_10000_run"][k], rel=0.2)
    saved = study.table.loc[("trace, alpha2:8", 20)]
    assert abs(saved.reduction - (1 - 1.1541 / 1.401)) < Z_LIMIT * saved.reduction_mcse < 0.03


def test_fewer_rows_than_variables():
    """The sample covariance's squared error has the mean (tr(Sigma)^2 + tr(Sigma^2)) / n."""
    _, sigma = fifty()
    study = simulate(sigma, sizes=[20], alphas=["alpha2:5", "star:10", "reference"], runs=100, seed=1)
    risk, error = study.table.xs(20, level="n")[["risk", "mcse"]].to_numpy().T
    assert abs(risk[0] - (50**2 + np.sum(sigma**2)) / 20) < Z_LIMIT * error[0]
    assert list(np.isnan(risk)) == [False, True, False, False, True] and max(risk[2:4]) < risk[0]
    assert "no estimate for maximum likelihood at n = 20" in study.warnings[0]


@pytest.mark.parametrize("loss", ["stein", "entropy"])
def test_gibbs_estimates_reach_the_large_sample_risk(loss):
    """With k free parameters both losses tend to k / n."""
    table = simulate(BAND, sizes=[2000], loss=loss, runs=100, sweeps=300, seed=1).table
    assert (np.abs(table.risk - np.array([10, 7, 7]) / 2000) < Z_LIMIT * table.mcse).all()


def test_any_graph_gets_maximum_likelihood():
    study = simulate(BAND, nx.cycle_graph(4), sizes=[30], runs=20, seed=1)
    assert list(study.table.index.unique("estimator")) == ["sample covariance", "maximum likelihood"]
    assert "not decomposable" in study.warnings[0]
    assert "not zero at 2 of" in simulate(BAND, "X1 <-> X2", sizes=[30], runs=20).warnings[0]


def test_empirical_bayes_learns_that_sigma_is_diagonal():
    table = simulate(np.eye(4), nx.star_graph(3), sizes=[20], alphas=["empirical"], runs=6, seed=1).table
    assert table.risk.iloc[2] < table.risk.iloc[1]


def test_the_seed_alone_fixes_the_study():
    one, two = (simulate(BAND, sizes=[9], runs=40, seed=1, jobs=jobs).table for jobs in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"sigma": np.triu(BAND)}, "not symmetric"),
        ({"sigma": 2 - np.eye(4)}, "not positive definite"),
        ({"sizes": [0]}, "sample size is 0"),
        ({"runs": 1}, "number of runs"),
        ({"loss": "absolute"}, "no loss called"),
        ({"sigma": BAND, "alphas": ["empirical"]}, "needs a homogeneous graph"),
        ({"sigma": BAND, "graph": nx.cycle_graph(4), "alphas": ["alpha2:5"]}, "not decomposable"),
    ],
)
def test_refusals(options, cause):
    with pytest.raises(InputError, match=cause):
        simulate(**options)
