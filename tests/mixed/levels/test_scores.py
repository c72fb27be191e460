"""What a two-level model says of rows and clusters: scores, missing values, held-out densities and prior draws."""

from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from scipy.special import logsumexp

import dmgpy
from dmgpy import InputError
from dmgpy.sampling.diagnostics import Diagnostics
from tests.harness import Z_LIMIT
from tests.mixed import twins
from tests.mixed.levels.cases import DATA, FACTORS, INCOMPLETE, LAVAAN, dense_loglik, model


@pytest.fixture(scope="module")
def posterior():
    return dmgpy.gibbs(model(FACTORS), DATA, 200, seed=1)


def with_draws(posterior, values):
    return dmgpy.Posterior(posterior.problem, replace(posterior.run, diagnostics=Diagnostics(values[None])))


def test_at_the_maximum_the_scores_are_lavpredicts():
    scored = model(LAVAAN["scored"]["model"])
    found = dmgpy.predict(with_draws(dmgpy.gibbs(scored, DATA, 100, seed=1), dmgpy.fit(scored, DATA).values[[0] * 100]))
    theirs = LAVAAN["scored"]["scores"]
    assert found.clusters["fb"].to_dict() == pytest.approx(theirs["between"], abs=1e-3)
    assert found.table["fw"].head(20).to_numpy() == pytest.approx(theirs["within"], abs=1e-3)


def test_a_random_intercept_is_its_clusters_shrunken_mean():
    run = dmgpy.gibbs(model("level: 1\ny1 ~~ y1\nlevel: 2\ny1 ~~ y1"), DATA, 1000, seed=1)
    draws, rows = run.draws, DATA.y1[DATA.cluster == 30]
    between, within = draws["y1 <-> y1 @ between"], draws["y1 <-> y1 @ within"] / len(rows)
    share = between / (between + within)
    means = share * rows.mean() + (1 - share) * draws["_INT -> y1 @ between"]
    expected = means.mean(), np.sqrt(means.var(ddof=0) + (share * within).mean())
    assert tuple(dmgpy.predict(run).clusters.loc["30", ["y1", "y1_sd"]]) == pytest.approx(expected)


def test_hidden_values_have_the_dense_twins_joint_distribution(posterior):
    rows, specification = INCOMPLETE[INCOMPLETE.cluster == 36], posterior.problem.specification
    found = dmgpy.predict(with_draws(posterior, posterior.values[[0] * 2000]), rows, plausible=2000)
    cells = [(i, name) for name in ["y1", "y2", "y3", "x", "fw"] for i in range(len(rows))] + [(0, "w"), (0, "fb")]
    a, b = (
        np.array([[other == f"{name} @ {level}" for other in specification.graph.index] for _, name in cells], float)
        for level in ("within", "between")
    )
    mean, covariance = twins.moments(specification, posterior.values[0])
    mean = (a + b) @ mean
    joint = a @ covariance @ a.T * np.equal.outer(*[[i for i, _ in cells]] * 2) + b @ covariance @ b.T
    values = np.array([rows[name].iloc[i] if name in rows else np.nan for i, name in cells])
    seen, hidden = np.flatnonzero(~np.isnan(values)), np.flatnonzero(np.isnan(values))
    weights = np.linalg.solve(joint[np.ix_(seen, seen)], joint[np.ix_(seen, hidden)])
    means, joint = mean[hidden] + (values - mean)[seen] @ weights, (joint[hidden] - weights.T @ joint[seen])[:, hidden]

    ours = [
        ((found.clusters if name in ("w", "fb") else found.table).iloc[i], name)
        for i, name in np.array(cells, object)[hidden]
    ]
    sd = np.sqrt(joint.diagonal())
    assert found.filled.keys() >= {"y1", "w"}
    assert np.array([row[[name, f"{name}_sd"]] for row, name in ours]) == pytest.approx(np.column_stack([means, sd]))
    z = (np.array([row.filter(regex=f"^{name}_pv") for row, name in ours]).T - means) / sd
    assert np.abs(z.T @ z / len(z) - joint / sd / sd[:, None]).max() < Z_LIMIT * np.sqrt(2 / len(z))


def test_a_held_out_row_has_its_density_given_the_training_rows_of_its_cluster(posterior):
    run, specification = with_draws(posterior, posterior.values[::50]), posterior.problem.specification
    test = INCOMPLETE.head(4).assign(y3=[1.0, 2.0, 3.0, 4.0], w=DATA.w.head(4), cluster=[*DATA.cluster[:2], 99, 100])
    expected = []
    for i in range(len(test)):
        row, others = test.iloc[[i]], DATA[DATA.cluster == test.cluster[i]]
        both, given = (pd.concat([others, part]) for part in (row, row[["cluster", "w"]]))
        logs = [dense_loglik(specification, v, both) - dense_loglik(specification, v, given) for v in run.values]
        expected.append(logsumexp(logs) - np.log(len(logs)))
    assert run.predictive_loglik(test).rows == pytest.approx(expected)


@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (DATA.drop(columns="cluster"), "there is no column cluster"),
        (DATA.assign(w=DATA.x), "varies within this row's cluster"),
        (DATA.assign(w=DATA.w + 1), "another value of w in the training rows"),
    ],
)
def test_bad_new_rows_get_their_cause(posterior, rows, cause):
    with pytest.raises(InputError, match=cause):
        posterior.predictive_loglik(rows)


def test_a_table_from_the_prior_has_the_moments_of_its_draw():
    prior = dmgpy.prior_predictive(model(FACTORS), DATA, 50, seed=1)
    table, draw = prior.table(3, 20_000), prior.draws.iloc[3]
    found = dmgpy.fit(model(FACTORS), table).summary().query("se > 0 and op != '~1'")
    assert ((found["estimate"] - draw[found.index]).abs() < Z_LIMIT * found["se"]).all()
    assert prior.rows["cluster"].is_unique and list(prior.rows) == ["y1", "y2", "y3", "x", "w", "cluster"]


def test_the_commands_write_rows_and_clusters(cli):
    Path("pupils.graph").write_text("cluster cluster\nF -> y1\nF -> y2\nF -> y3\nx -> F @ within\nw -> F @ between")
    INCOMPLETE.to_csv("pupils.train", index=False)
    INCOMPLETE.head(30).to_csv("pupils.test", index=False)
    assert cli("gibbs", "pupils", 200, "--seed", 1, "--latents", "--json").json["predictive_loglik"]["rows"] == 30
    found = cli("predict", "pupils", "--json").json
    rows, clusters = pd.read_csv("pupils.predict.csv"), pd.read_csv("pupils.clusters.csv", index_col="cluster")
    assert len(rows) == len(DATA) and clusters.at[7, "F"] == pytest.approx(found["clusters"]["7"]["F"])
    latents = pd.read_csv("pupils.latents.mcmc", sep=" ").groupby("row").mean()
    for ours, scores in (("F @ within", rows), ("F @ between", clusters.loc[DATA.cluster])):
        assert np.abs((latents[ours].to_numpy() - scores["F"]) / scores["F_sd"]).max() < Z_LIMIT / np.sqrt(200)
    assert cli("prior", "pupils", "--draws", 50).status == 0 and len(pd.read_csv("pupils.prior.csv")) == 50
