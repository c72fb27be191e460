import json
from importlib import resources

import numpy as np
import pandas as pd
import pytest

import dmgpy
from dmgpy import CovarianceData, InputError, Model
from dmgpy.mixed.model.identification.groups import identify_groups
from dmgpy.mixed.model.identification.rank import identify
from dmgpy.mixed.problem import build_problem
from tests.harness import Z_LIMIT
from tests.mixed import group_cases
from tests.mixed.group_cases import CASES, FACTORS, SCALAR

ABILITIES = "visual =~ x1 + x2 + x3\ntextual =~ x4 + x5 + x6\nspeed =~ x7 + x8 + x9\n"
ONE = "f =~ y1 + y2 + y3 + y4\n"
TWO = group_cases.rows(2)


@pytest.fixture(scope="module")
def schools():
    return dmgpy.read_table(str(resources.files("dmgpy.examples") / "abilities.train"))


def model_of(text, equal=None, free=None, std_lv=False, **_):
    return Model(text, group="site", equal=equal, free=free, std_lv=std_lv)


@pytest.mark.parametrize("name", CASES)
def test_maximum_likelihood_is_lavaans(name):
    reference = json.loads(group_cases.REFERENCE.read_text())[name]
    fit = dmgpy.fit(model_of(**CASES[name]), group_cases.rows(**CASES[name]))
    assert (fit.chisq, fit.df, fit.loglik) == pytest.approx([reference[k] for k in ("chisq", "df", "logl")], abs=1e-3)
    found = dict(zip(fit.problem.columns, zip(fit.estimate, fit.se, strict=True), strict=True))
    for parameter, expected in reference["parameters"].items():
        if parameter not in found:
            first, arrow, second, *group = parameter.split()
            parameter = " ".join([second, arrow, first, *group])
        assert found[parameter] == pytest.approx(expected, abs=1e-3), parameter


@pytest.mark.parametrize(
    ("equal", "chisq", "df"), [(None, 115.851, 48), ("loadings", 124.044, 54), (SCALAR, 164.103, 60)]
)
def test_the_schools_have_lavaans_chi_squares(schools, equal, chisq, df):
    fit = dmgpy.fit(Model(ABILITIES, group="school", equal=equal), schools)
    assert (fit.chisq, fit.df) == pytest.approx((chisq, df), abs=1e-3)


def test_lines_keywords_a_graph_and_an_export_are_one_model():
    keywords = Model(ONE + "z ~ f", group="site", equal=["loadings", "intercepts"], free=["y2 ~ 1"], std_lv=True)
    lines = Model(ONE + "z ~ f\ngroup site\nequal loadings intercepts\nfree y2 ~ 1")
    graph = "f -> y1\nf -> y2\nf -> y3\nf -> y4\nf -> z\ngroup site\nequal loadings intercepts\nfree _INT -> y2, f -> z"
    fits = [dmgpy.fit(model, TWO) for model in (keywords, lines, graph, dmgpy.check(keywords, TWO).to_graph())]
    assert [(fit.chisq, fit.df) for fit in fits] == [(pytest.approx(fits[0].chisq), 16)] * 4


def test_a_freed_marker_differs_as_any_loading_does():
    texts = ONE, "f =~ y2 + y1 + y3 + y4"
    first, second = (dmgpy.fit(model_of(text, "loadings", "f =~ y1"), TWO) for text in texts)
    assert (first.chisq, first.df) == (pytest.approx(second.chisq), 6)


def test_matrices_give_the_fit_of_the_rows(cli):
    parts = {site: rows.filter(like="y") for site, rows in TWO.groupby("site", sort=False)}
    expected = dmgpy.fit(model_of(FACTORS, SCALAR), TWO).chisq
    matrices = {site: CovarianceData(rows.cov(), len(rows), rows.mean()) for site, rows in parts.items()}
    assert dmgpy.fit(Model(FACTORS, equal=SCALAR), matrices).chisq == pytest.approx(expected)
    stacked = {site: pd.concat([rows.cov(), rows.mean().to_frame("MEAN").T]) for site, rows in parts.items()}
    pd.concat(stacked, names=["site", "row"]).to_csv("d.cov")
    with open("d.lav", "w") as file:  # noqa: PTH123
        file.write(FACTORS + "group site")
    sizes = ",".join(str(len(rows)) for rows in parts.values())
    assert cli("fit", "d", "--n", sizes, "--equal", SCALAR, "--json").json["chisq"] == pytest.approx(expected)
    assert "gives 3 sizes" in cli("fit", "d", "--n", "50,50,50").err
    without_means = {site: CovarianceData(rows.cov(), len(rows)) for site, rows in parts.items()}
    metric = dmgpy.fit(Model(FACTORS, equal="loadings"), without_means)
    assert metric.chisq == pytest.approx(dmgpy.fit(model_of(FACTORS, "loadings"), TWO).chisq)
    with pytest.raises(InputError, match="no means"):
        dmgpy.fit(Model(FACTORS, equal=SCALAR), without_means)


def evidence(text, frame, **options):
    return dmgpy.marginal_likelihood(dmgpy.gibbs(Model(text, group="site", **options), frame, 1500, chains=2, seed=1))


def agree(one, other, slack=0.0):
    return abs(one.value - other.value) < slack + Z_LIMIT * np.hypot(one.standard_error, other.standard_error)


@pytest.mark.parametrize("options", [{"equal": "loadings"}, {"equal": SCALAR, "wiggle": 0.3}])
def test_evidence_ignores_the_marker_the_units_and_the_order_of_the_groups(options):
    turned = TWO.sort_values("site", ascending=TWO.site[0] != min(TWO.site)).assign(y1=3 * TWO.y1 + 50, y2=TWO.y2 / 3)
    assert turned.site.iloc[0] != TWO.site[0]
    # The wide prior of an equal intercept is on the first group's scale, so the order can still move it a little.
    assert agree(evidence(ONE, TWO, **options), evidence("f =~ y3 + y1 + y2 + y4", turned, **options), 0.05)


def test_a_tiny_wiggle_has_the_evidence_of_equality():
    assert agree(evidence(ONE, TWO, equal=SCALAR), evidence(ONE, TWO, equal=SCALAR, wiggle=0.002))


def test_two_groups_intercepts_differ_by_the_wiggle():
    draws = dmgpy.prior_predictive(Model(ONE, group="site", equal="intercepts", wiggle=0.2), TWO, seed=1).draws
    within = (TWO.y2 - TWO.groupby("site").y2.transform("mean")).std()
    assert (draws["_INT -> y2 @ E"] - draws["_INT -> y2 @ C"]).std() == pytest.approx(0.2 * within, rel=0.05)
    assert draws["y2 ~ 1 @ E"].equals(draws["_INT -> y2 @ E"])


def test_rows_get_their_own_groups_figures_in_the_order_of_the_table():
    frame = TWO.assign(y1=TWO.y1.mask((TWO.site == "C") & (TWO.index % 9 == 0)))
    posterior = dmgpy.gibbs(model_of(ONE, SCALAR), frame, 400, seed=1)
    table = dmgpy.predict(posterior).table
    assert table["y1"][frame.y1.notna()].tolist() == frame.y1.dropna().tolist()
    new = frame[frame.site == "E"].iloc[::-1]
    np.testing.assert_allclose(dmgpy.predict(posterior, new).table["f"], table["f"][new.index], atol=1e-9)
    np.testing.assert_allclose(np.concatenate(list(posterior.latent_draws())).mean(axis=0)[:, 0], table["f"], atol=0.15)
    scores = posterior.predictive_loglik(frame).rows
    np.testing.assert_allclose(posterior.predictive_loglik(new).rows, scores[new.index])
    with pytest.raises(InputError, match="no group F"):
        dmgpy.predict(posterior, new.assign(site="F"))


@pytest.mark.parametrize("text", [FACTORS, "f =~ y1 + y2\nf ~ NA*1"])
def test_a_few_groups_decide_the_identification_of_many(text):
    problem = build_problem(model_of(text, SCALAR), group_cases.rows(5))
    assert identify_groups(problem.specification, problem.moments) == identify(problem.specification, problem.moments)


LEVELS = TWO.assign(y1=np.minimum(TWO.y1.rank(pct=True) * 4 // 1, np.where(TWO.site == "C", 2, 3)))


@pytest.mark.parametrize(
    ("text", "frame", "cause"),
    [
        ("", TWO.assign(site=TWO.site.mask(TWO.index == 7, "D")), r"row 7.*too few: D \(1\)"),
        ("", TWO.assign(site=TWO.site.mask(TWO.index == 7)), "row 7.*has no group"),
        ("", TWO.assign(site="E"), "every row is in the group E"),
        ("", TWO.assign(y2=TWO.y2.mask(TWO.site == "C", 1.5)), "y2 is constant in the group C"),
        ("", TWO.assign(y2=TWO.y2.mask(TWO.site == "C")), "y2 is wholly missing in the group C"),
        ("", TWO.drop(columns="site"), "no column site"),
        ("", CovarianceData(TWO.filter(like="y").cov(), 50), "one matrix"),
        ("ordinal y1", LEVELS, "no row of the group C has y1 at the level 3"),
        ("f ~ c(a, b, c)*x", TWO, "3 groups, but the data have 2"),
        ("f ~ site", TWO, "site divides the rows"),
        ("equal loading", TWO, "loadings"),
        ("equal loadings\nfree f =~ y9", TWO, "no parameter f -> y9"),
        ("f ~ c(0.1, 0.2)*x\nequal regressions", TWO, "fixed at both 0.1 and 0.2"),
        ("equal residuals\nwiggle 0.1", TWO, "nothing that it can loosen"),
        ("equal loadings\nwiggle 0.1", TWO, "maximum likelihood has none"),
    ],
)
def test_bad_input_gets_its_cause(text, frame, cause):
    with pytest.raises(InputError, match=cause):
        dmgpy.fit(Model(ONE + text, group="site"), frame)


def test_equal_needs_groups():
    with pytest.raises(InputError, match="`equal` is about groups"):
        dmgpy.fit(Model(ONE, equal="loadings"), TWO)
