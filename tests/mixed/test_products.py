"""Products of columns as parents, and the effects that they moderate."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import dmgpy
from dmgpy.errors import InputError
from dmgpy.report import moderation_plot

FIRST_STAGE = "m ~ x + z + x:z\ny ~ m + x + w"
SECOND_STAGE = "m ~ x + w\ny ~ x + m + z + m:z"


def table(n=300):
    rng = np.random.default_rng(1)
    x, w, g = rng.normal(3, 1, n), rng.normal(size=n), rng.choice(["a", "b", "c"], n)
    z = 10 + 0.5 * x + rng.normal(0, 2, n)
    m = 1 + 0.5 * x + 0.2 * w + rng.normal(size=n)
    y = 2 + 0.3 * x - 1.8 * m - 0.1 * z + 0.18 * m * z + rng.normal(size=n)
    return pd.DataFrame({"x": x, "z": z, "w": w, "g": g, "m": m, "y": y})


TABLE = table()


def least_squares(outcome, *columns):
    """The coefficients, intercept first, with their covariance by maximum likelihood, and the log-likelihood."""
    design = np.column_stack([np.ones(len(outcome)), *columns])
    slopes = np.linalg.lstsq(design, outcome)[0]
    sd = np.std(outcome - design @ slopes)
    return slopes, sd**2 * np.linalg.inv(design.T @ design), stats.norm.logpdf(outcome, design @ slopes, sd).sum()


def estimates(fit, *names, of="estimate"):
    return pd.Series(getattr(fit, of), list(fit.problem.columns))[list(names)].to_numpy()


@pytest.fixture(scope="module")
def posterior():
    return dmgpy.gibbs(SECOND_STAGE, TABLE, ess=400, seed=1)


@pytest.fixture(scope="module")
def maximum():
    return dmgpy.fit(SECOND_STAGE, TABLE)


def test_a_product_of_covariates_gives_lavaans_figures():
    fit = dmgpy.fit(FIRST_STAGE, TABLE)
    assert (fit.chisq, fit.df, fit.cfi, fit.tli) == pytest.approx((133.04715, 3, 0.43405, -0.69785), abs=1e-4)
    assert [*estimates(fit, "x:z -> m"), *estimates(fit, "x:z -> m", of="se")] == pytest.approx(
        [-0.029945, 0.031433], abs=1e-5
    )


def test_moderated_mediation_gives_lavaans_figures(maximum):
    found = dmgpy.effects(maximum, "x", "y", at={"z": 12}).moderation
    assert (maximum.chisq, maximum.df) == pytest.approx((4.168451, 2), abs=1e-4)
    assert found.indices.loc[0, ["mean", "sd"]].tolist() == pytest.approx([0.073877, 0.015976], abs=1e-5)
    assert found.conditional.loc[0, ["mean", "sd"]].tolist() == pytest.approx([0.137015, 0.033839], abs=1e-5)


def test_a_product_has_no_density_and_no_parameters(maximum):
    d, plain = TABLE, dmgpy.fit("m ~ x + w\ny ~ x + m + z", TABLE)
    gain = least_squares(d.y, d.x, d.m, d.z, d.m * d.z)[2] - least_squares(d.y, d.x, d.m, d.z)[2]
    assert maximum.loglik - plain.loglik == pytest.approx(gain, abs=1e-5)
    assert maximum.n_parameters == plain.n_parameters + 1
    assert "-> m:z" not in maximum.to_text() + dmgpy.assess(maximum).to_text()


def test_standardised_slopes_are_those_of_standardised_factors():
    d = (TABLE[["m", "z", "y"]] - TABLE[["m", "z", "y"]].mean()) / TABLE[["m", "z", "y"]].std(ddof=0)
    fit = dmgpy.fit("m -> y\nz:m -> y\nz -> y", TABLE)
    expected = least_squares(d.y, d.m, d.z, d.m * d.z)[0][1:]
    assert estimates(fit, "m -> y", "z -> y", "z:m -> y", of="standardized") == pytest.approx(expected, abs=1e-6)


def test_the_factors_origins_and_units_do_not_matter():
    moved = TABLE.assign(z=1e-10 * (TABLE.z - 50), m=TABLE.m + 40)
    fits = [dmgpy.fit(SECOND_STAGE, d, method="map") for d in (TABLE, moved)]
    first, second = (dmgpy.effects(fit, "x", "y").moderation.conditional[["mean", "sd"]].to_numpy() for fit in fits)
    assert first == pytest.approx(second, rel=1e-3)
    first, second = (dmgpy.fit(SECOND_STAGE, d) for d in (TABLE, moved))
    assert (first.chisq, first.cfi) == pytest.approx((second.chisq, second.cfi), abs=1e-4)


def test_the_johnson_neyman_boundaries_solve_their_quadratic(maximum):
    d = TABLE
    slopes, covariance, _ = least_squares(d.y, d.m, d.m * d.z, d.x, d.z)
    form = np.outer(slopes[1:3], slopes[1:3]) - stats.norm.ppf(0.975) ** 2 * covariance[1:3, 1:3]
    regions = dmgpy.effects(maximum, "m", "y").moderation.regions
    assert regions["interval"].tolist() == ["negative", "holds 0", "positive"]
    assert regions["end"][:2].tolist() == pytest.approx(
        sorted(np.roots([form[1, 1], 2 * form[0, 1], form[0, 0]])), abs=0.02
    )


def test_a_categorical_moderator_gives_each_levels_slope():
    found = dmgpy.effects(dmgpy.fit("y ~ x + g + x:g", TABLE))
    slopes = [least_squares(rows.y, rows.x)[0][1] for _, rows in TABLE.groupby("g")]
    assert found.moderation.conditional["mean"].tolist() == pytest.approx(slopes, abs=1e-6)
    assert moderation_plot(found).count("<circle") == 3


def test_groups_tie_only_the_models_coefficients():
    apart, tied = (dmgpy.fit(dmgpy.Model(SECOND_STAGE, group="g", equal=e), TABLE) for e in (None, "regressions"))
    assert tied.df - apart.df == 2 * 6
    d = TABLE[TABLE.g == "b"]
    assert estimates(apart, "m:z -> y @ b") == pytest.approx(
        least_squares(d.y, d.m * d.z, d.x, d.m, d.z)[0][1], abs=1e-6
    )
    assert len(dmgpy.effects(tied, "m", "y").moderation.indices) == 3


def test_scores_are_those_of_the_two_regressions(posterior):
    """A model's outcomes do not depend on whether a product of covariates is formed or given as a column."""
    formed = dmgpy.gibbs("y ~ m + z + m:z", TABLE, ess=400, seed=1)
    given = dmgpy.gibbs("y ~ m + z + mz", TABLE.assign(mz=TABLE.m * TABLE.z), ess=400, seed=1)
    mediator = dmgpy.gibbs("m ~ x + w", TABLE, ess=400, seed=1)
    outcome = dmgpy.gibbs("y ~ x + m + z + mz", TABLE.assign(mz=TABLE.m * TABLE.z), ess=400, seed=1)
    keys = ["log_marginal_likelihood", "elpd_loo"]
    pair = dmgpy.compare([formed, given]).table[keys].to_numpy()
    whole, *parts = (dmgpy.compare([run]).table[keys].to_numpy()[0] for run in (posterior, mediator, outcome))
    assert (abs(pair[0] - pair[1]) < [0.05, 0.5]).all()
    assert (abs(whole - sum(parts)) < [0.05, 0.5]).all()


def test_predictions_form_the_product(posterior):
    rows, b = TABLE[["x", "z", "w"]].head(3).assign(z=[6.0, 11.0, 17.0]), posterior.draws
    found = dmgpy.predict(posterior, rows).table
    assert not any(":" in name for name in found)
    for k, (x, z, w) in enumerate(rows.to_numpy()):
        m, slope = b["m~1"] + b["m~x"] * x + b["m~w"] * w, b["y~m"] + b["y~m:z"] * z
        mean = b["y~1"] + b["y~x"] * x + b["y~z"] * z + slope * m
        sd = np.sqrt(mean.var() + (slope**2 * b["m~~m"] + b["y~~y"]).mean())
        assert found.loc[k, ["y", "y_sd"]].tolist() == pytest.approx([mean.mean(), sd], abs=0.03)
    lacking = dmgpy.predict(posterior, TABLE[["x", "w"]].head(2))
    assert lacking.table["y"].isna().all()
    assert "two factors" in lacking.warnings[-1]


@pytest.mark.parametrize("do", [{"x": 1.0}, {"z": 15.0}, {"x": 1.0, "z": 15.0}, {"m": 0.0, "z": 15.0}])
def test_an_intervention_moves_the_product(posterior, do):
    b, rows = posterior.draws, TABLE.head(2)
    found = dmgpy.predict(posterior, rows, do=do, plausible=2).table
    for k, row in rows.iterrows():
        x, z = do.get("x", row.x), do.get("z", row.z)
        m = do.get("m", row.m + b["m~x"] * (x - row.x))
        y = row.y + b["y~x"] * (x - row.x) + b["y~z"] * (z - row.z) + b["y~m"] * (m - row.m)
        y += b["y~m:z"] * (m * z - row.m * row.z)
        assert found.loc[k, ["y", "y_sd"]].tolist() == pytest.approx([y.mean(), y.std()], abs=0.03)


def test_replications_and_row_densities_have_the_true_product(posterior):
    data, b, d = posterior.to_arviz(draws=2), posterior.draws.iloc[0], TABLE
    rows = data.posterior_predictive
    assert rows["m:z"].to_numpy() == pytest.approx((rows["m"] * rows["z"]).to_numpy())
    names = ["x", "z", "w"]
    covariance = [[b.get(f"{i} <-> {j}", b.get(f"{j} <-> {i}")) for j in names] for i in names]
    logs = stats.multivariate_normal([b[f"_INT -> {name}"] for name in names], covariance).logpdf(d[names])
    for child, parents in {"m": ["x", "w"], "y": ["x", "m", "z", "m:z"]}.items():
        mean = b[f"_INT -> {child}"] + sum(b[f"{p} -> {child}"] * d[p.split(":")].prod(axis=1) for p in parents)
        logs += stats.norm.logpdf(d[child], mean, b[f"{child} <-> {child}"] ** 0.5)
    assert data.log_likelihood["rows"].to_numpy()[0, 0] == pytest.approx(logs, abs=1e-4)


def test_the_prior_simulates_the_product():
    prior = dmgpy.prior_predictive(SECOND_STAGE, TABLE, 10, seed=1)
    d = prior.table(0, 2000)
    slopes, covariance, _ = least_squares(d.y, d.m * d.z, d.x, d.m, d.z)
    assert list(d) == ["x", "z", "w", "m", "y"]
    assert abs(slopes[1] - prior.draws["m:z -> y"][0]) < 4 * covariance[1, 1] ** 0.5


def test_a_prior_may_spell_a_product_either_way():
    fit = dmgpy.fit(dmgpy.Model("x -> y\nx:z -> y", "z:x -> y 0.25 1 true"), TABLE)
    assert estimates(fit, "x:z -> y") == pytest.approx(0.25)
    assert "but not z, so the fit depends on the origin or reference level of x" in fit.warnings[0]


def test_power_simulates_the_product_however_it_is_spelt():
    truth = "y ~ 0.3*x + 0*z + 0.2*z:x\nx ~~ 1*x\nz ~~ 1*z\ny ~~ 1*y\nz ~ 2*1"
    found = dmgpy.power("y ~ x + z + x:z", truth, [50], 2, method="ml", jobs=1).summary().loc[50]
    sd = np.sqrt(0.7**2 + 0.2**2 + 1)
    assert found.loc[["x -> y", "x:z -> y"], "standardized_truth"].tolist() == pytest.approx(
        [0.7 / sd, 0.2 / sd], abs=0.005
    )


def test_the_graph_has_a_products_edges_from_its_factors():
    found = dmgpy.graph("m ~ x\ny ~ m:z\nx ~~ z", source="x", target="y").to_dict()
    assert found["adjustment_sets"] == [["z"]]


def test_a_column_may_be_called_like_a_product():
    fit = dmgpy.fit("y ~ x + x:z", TABLE.assign(**{"x:z": TABLE.w}))
    assert estimates(fit, "x:z -> y") == pytest.approx(least_squares(TABLE.y, TABLE.w, TABLE.x)[0][1], abs=1e-6)


@pytest.mark.parametrize(
    ("model", "cause"),
    [
        ("f =~ x + w + m\ny ~ f + f:z", "product with the latent f"),
        ("y ~ x + x:zz", "zz is not a column"),
        ("y ~ x + x:g\nordinal g = a < b < c", "product with the ordinal g"),
        ("y ~ m:z\nm ~ y + x", "feedback through a product"),
        ("y ~ x:z\nx:z ~ w", "its factors alone decide it"),
        ("y ~ x:z\ny ~~ x:z", "its factors alone decide it"),
    ],
)
def test_what_cannot_be_fitted_is_refused(model, cause):
    with pytest.raises(InputError, match=cause):
        dmgpy.fit(model, TABLE)


@pytest.mark.parametrize(("at", "cause"), [("w=1", "w is in no product"), ("z=high", "cannot be read")])
def test_bad_values_are_refused(maximum, at, cause):
    with pytest.raises(InputError, match=cause):
        dmgpy.effects(maximum, at=at)


def test_zero_is_the_mean_only_beside_standard_deviations(maximum):
    def values(at):
        return [point["z"] for point in dmgpy.effects(maximum, "m", "y", at=at).moderation.conditional["values"]]

    assert values("z=-1sd,0,+1sd") == pytest.approx(TABLE.z.mean() + TABLE.z.std() * np.array([-1, 0, 1]))
    assert values("z=0,10") == [0, 10]


def test_the_default_prior_expects_the_spread_of_a_three_way_model():
    frame = pd.DataFrame(np.random.default_rng(0).normal(10, 1, (2000, 4)), columns=list("xzwy"))
    found = dmgpy.prior_predictive("y ~ x + z + w + x:z + x:w + z:w + x:z:w", frame, 1000, seed=1)
    assert found.warnings == [] and found.summary().loc[("y", "sd"), "below"] > 0.005


def test_a_missing_mediator_is_predicted_through_several_products():
    posterior = dmgpy.gibbs("m ~ x\ny ~ m + x + z + w + m:z + m:w + x:z", TABLE, 100, seed=1, jobs=1)
    rows, draws = TABLE.head(20), posterior.draws
    found = dmgpy.predict(posterior, rows.assign(m=np.nan)).table
    slopes = draws[["m -> y", "m:z -> y", "m:w -> y"]].to_numpy() @ np.array([np.ones(20), rows.z, rows.w])
    variances = 1 / (1 / draws[["m <-> m"]].to_numpy() + slopes**2 / draws[["y <-> y"]].to_numpy())
    np.testing.assert_allclose(found["m_sd"], np.sqrt(variances.mean(axis=0)), rtol=0.06)
