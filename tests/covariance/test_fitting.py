import networkx as nx
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from dmgpy.covariance import fit, fitting
from dmgpy.data import CovarianceData
from dmgpy.errors import InputError
from tests.covariance.cases import EXAMPLES, REFERENCE, distribution_of
from tests.harness import Z_LIMIT

PATH, STAR = "a <-> b\nb <-> c\nc <-> d", "b <-> a\nb <-> c\nb <-> d"


def table(n=40, seed=1):
    rows = np.random.default_rng(seed).standard_normal((n, 5))
    return pd.DataFrame(rows + 0.6 * np.roll(rows, 1, axis=1), columns=list("dacbe")).assign(site="x")


@pytest.mark.parametrize(("graph", "alpha"), [(PATH, None), (STAR, None), (STAR, "empirical")])
def test_defaults_follow_each_columns_units(graph, alpha):
    frame, spread = table().drop(columns="site"), np.array([1e-6, 1, 1e8, 1e3, 1])
    plain, scaled = (
        fit(graph, data, alpha=alpha, n_samples=300, seed=1) for data in (frame, frame * spread + [0, 1e8, 0, 0, 0])
    )
    assert_allclose(scaled.estimate / np.outer(spread, spread), plain.estimate, atol=1e-5)
    assert list(plain.estimate) == list("dacbe") and not any("outweighs" in text for text in scaled.warnings)


@pytest.mark.parametrize("tail", [[], [(40, 41), (41, 42)]], ids=["star", "star with a tail"])
def test_the_default_holds_a_hub_with_as_many_neighbours_as_rows(tail):
    graph = nx.Graph([*nx.star_graph(40).edges, *tail])
    frame = pd.DataFrame(np.random.default_rng(1).standard_normal((40, len(graph))))
    default, weak = (fit(graph, frame, alpha=alpha, n_samples=500, seed=1) for alpha in (None, "alpha2:5"))
    assert (
        0.7 < default.estimate.loc["0", "0"] / frame[0].var() < 1.3 < 2 < weak.estimate.loc["0", "0"] / frame[0].var()
    )


def test_the_default_stays_weak_where_correlations_are_strong():
    rng = np.random.default_rng(1)
    frame = pd.DataFrame(rng.standard_normal((12, 1)) + 0.1 * rng.standard_normal((12, 10)))
    assert fit(nx.complete_graph(10), frame, draws=False).options["tau"] == 1


def test_with_few_rows_a_clique_keeps_its_common_correlation_whatever_the_signs():
    rng, signs = np.random.default_rng(1), np.resize([1, 1, -1], 60)
    frame = pd.DataFrame((rng.standard_normal((50, 1)) + rng.standard_normal((50, 60))) * signs)
    found = fit(nx.complete_graph(60), frame, draws=False)
    among = np.outer(signs, signs) - np.eye(60)
    assert found.options["tau"] > 10
    assert np.vdot(found.estimate, among) == pytest.approx(np.vdot(frame.cov(), among), rel=0.1)


@pytest.mark.parametrize(("size", "n", "tolerance"), [(2, 100, 0.05), (30, 100, 0.05), (30, 20, 1.5)])
def test_the_default_leaves_a_correlation_near_one_alone(size, n, tolerance):
    frame = pd.DataFrame(np.random.default_rng(1).standard_normal((n, size)))
    frame[1] = 0.999 * frame[0] + np.sqrt(1 - 0.999**2) * frame[1]
    found = fit(nx.complete_graph(size), frame, draws=False).estimate.to_numpy()
    gap = 1 - found[0, 1] / np.sqrt(found[0, 0] * found[1, 1])
    assert gap == pytest.approx(1 - frame[0].corr(frame[1]), rel=tolerance)
    assert found[0, 0] == pytest.approx(frame[0].var(), rel=0.01)


def test_the_default_leaves_a_nearly_exact_total_alone():
    frame = table(100).eval("b = a + c + d + 0.01 * e")[list("abcd")]
    found = fit(nx.complete_graph("abcd"), frame, draws=False).estimate
    assert_allclose(np.linalg.inv(found).diagonal(), np.linalg.inv(frame.cov()).diagonal(), rtol=0.05)


@pytest.mark.parametrize("n", [6, 60])
@pytest.mark.parametrize("seed", range(4))
def test_the_default_posterior_ignores_the_order_of_columns_and_lines(seed, n):
    rng, graph = np.random.default_rng(seed), nx.complete_to_chordal_graph(nx.gnp_random_graph(10, 0.3, seed))[0]
    frame = pd.DataFrame(rng.standard_normal((n, 10)) + rng.standard_normal((n, 1))).rename(columns=str)
    sigma = pd.DataFrame(np.eye(10) + 0.1 * nx.to_numpy_array(graph), frame.columns, frame.columns)
    kernels = []
    for _ in range(4):
        lines = nx.Graph(rng.permutation(list(graph.edges)).tolist())
        shuffled = frame[rng.permutation(frame.columns)]
        kernels.append(fit(lines, shuffled, estimator="mode", restarts=0, draws=False).posterior.log_kernel(sigma))
    assert_allclose(kernels, kernels[0], rtol=1e-9)


def test_a_tail_on_a_clique_is_not_biased():
    sigma, graph = np.eye(18), nx.lollipop_graph(15, 3)
    sigma[:15, :15] += 0.5 - 0.5 * np.eye(15)
    sigma[[14, 15, 16], [15, 16, 17]] = sigma[[15, 16, 17], [14, 15, 16]] = 0.3
    rng = np.random.default_rng(1)
    frames = (pd.DataFrame(rng.multivariate_normal(np.zeros(18), sigma, 40)) for _ in range(30))
    mean = np.mean([fit(graph, frame, n_samples=60, restarts=0, seed=1, jobs=1).estimate for frame in frames], axis=0)
    assert np.abs((mean - sigma) / np.sqrt((1 + sigma**2) / 40)).max() < Z_LIMIT / np.sqrt(30)


@pytest.mark.parametrize("estimator", ["mean", "ml"])
def test_held_out_rows_are_scored(estimator):
    training, test = table().drop(columns="site"), table(7, seed=2).drop(columns="site")
    found = fit(STAR, training, test=test, estimator=estimator, draws=False)
    logs = stats.multivariate_normal(training.mean(), found.estimate).logpdf(test)
    assert found.to_dict()["predictive_loglik"] == pytest.approx({"sum": logs.sum(), "mean": logs.mean(), "rows": 7})


def test_a_common_scale_on_uneven_columns_is_flagged():
    found = fit(STAR, table().eval("a = a * 1e4"), scale="trace", draws=False)
    assert "outweighs the data on d, c, b, e" in found.warnings[0]


def test_the_data_is_centred_and_counts_one_row_less():
    frame, complete = table().drop(columns="site"), nx.complete_graph("abcde")
    for data in (frame, CovarianceData(frame.cov(), 40)):
        residuals = np.minimum(39 / 35 / np.linalg.inv(frame.cov()).diagonal(), frame.var())
        assert_allclose(fit(complete, data, draws=False).estimate, frame.cov() + np.diag(residuals) / 39, rtol=1e-7)
        assert_allclose(fit(complete, data, estimator="ml").estimate, frame.cov())


def test_draws_are_named_in_the_datas_order():
    found = fit(STAR, table(), seed=1)
    rows = found.parameters
    assert list(rows.index[:3]) == ["d <-> d", "d <-> b", "a <-> a"] and list(rows.column[:2]) == ["1.B.1", "1.B.4"]
    assert (found.converged, found.skipped, found.warnings) == (True, ["site"], [])
    assert ((rows["mean"] - rows.estimate).abs() < Z_LIMIT * rows.mcse).all() and not rows.estimate_mcse.any()
    assert found.draws["d <-> b"].mean() == pytest.approx(rows["mean"]["d <-> b"])
    assert rows.estimate["d <-> b"] == found.estimate.loc["b", "d"]


@pytest.mark.parametrize(("estimator", "key"), [("mean", "E_Sigma"), ("stein", "stein_estimate_in_PG")])
def test_sampled_estimates_meet_quadrature_within_their_errors(estimator, key):
    case = REFERENCE["decomposable"]["cases"][1]
    distribution = distribution_of(case)
    sampler, rng = distribution.sampler(), np.random.default_rng(1)
    draws = sampler.advance(sampler.start(rng), rng, 20_000, 2)[None]
    estimate, errors = fitting._average(distribution, estimator, sampler.entries, draws)
    assert (np.abs(estimate - case[key]) <= 5 * errors).all()  # t on 19 degrees of freedom
    assert errors.max() < 2 * 0.2 / np.sqrt(20_000)


def test_the_seed_alone_fixes_the_draws():
    one, two = (fit(PATH, table(), n_samples=200, chains=2, seed=3, jobs=jobs).draws for jobs in (1, 2))
    pd.testing.assert_frame_equal(one, two, check_exact=True)


@pytest.mark.parametrize("graph", [PATH, STAR])
@pytest.mark.parametrize("estimator", ["mean", "precision", "stein", "mode", "mode-ld"])
def test_fewer_rows_than_variables(graph, estimator):
    found = fit(graph, table(3), estimator=estimator, n_samples=100, seed=1)
    assert np.linalg.eigvalsh(found.estimate).min() > 0 and found.deviance is None
    assert (found.estimate.loc["a", "c"] == 0) == (estimator != "precision")


def test_a_large_exact_fit_draws_only_when_asked(monkeypatch):
    monkeypatch.setattr(fitting, "MOST_DRAWN", 5)
    assert "no draws" in fit(STAR, table()).warnings[0]
    assert len(fit(STAR, table(), n_samples=10).draws) == 10


def test_the_chi_square_test_needs_enough_rows():
    few, many = (fit(PATH, table(n), estimator="ml") for n in (6, 40))
    assert few.p_value is None and many.p_value == pytest.approx(stats.chi2(7).sf(many.deviance))


def test_maximum_likelihood_meets_ggm_and_lavaan():
    """Estimates and deviance from ggm 2.5's fitCovGraph; standard errors from lavaan, at 72 rows for our 71."""
    data = CovarianceData(pd.read_csv(EXAMPLES / "stress.cov", index_col=0), 72)
    found = fit((EXAMPLES / "stress.graph").read_text(), data, estimator="ml")
    rows = found.parameters.loc[["Y <-> X", "X <-> U", "V <-> V"]]
    assert_allclose(rows.estimate, [0.461098524, -0.153667148, 1.002051382], atol=1e-7)
    assert_allclose(rows.se * np.sqrt(71 / 72), [0.126973207, 0.096913104, 0.165360130], atol=1e-7)
    assert (found.deviance, found.df) == (pytest.approx(0.00767567129), 2)


@pytest.mark.parametrize(
    ("graph", "data", "options", "cause"),
    [
        ("a <-> b\nb -> c", table(), {}, "line 2.*b -> c is directed"),
        (nx.DiGraph([("a", "b")]), table(), {}, "directed"),
        ("latent f\nf <-> a", table(), {}, "f is latent"),
        ("ordinal a", table(), {}, "a is ordinal"),
        ("a <-> b = k", table(), {}, "labelled or fixed"),
        ("a <-> B", table(), {}, "B is not a column of the data, but b is"),
        (PATH + "\nd <-> a", table(), {}, "not decomposable.*gibbs"),
        (PATH, table(), {"alpha": "empirical"}, "empirical Bayes needs a homogeneous graph"),
        (PATH, table(), {"draws": False}, "without draws needs a homogeneous graph"),
        (PATH, table(), {"order": "b,a,c,d,e"}, "not an elimination order"),
        (STAR, table(4), {"alpha": "reference"}, "posterior is improper: 4 rows are too few"),
        (STAR, table(5), {"alpha": "reference"}, "posterior has no mean"),
        (STAR, table(2), {"alpha": "alpha1:3"}, "posterior is improper: its shape is too small at b"),
        (STAR, table().eval("d = a + c"), {"scale": "zero"}, "improper: d, a, c are collinear"),
        (STAR, table(4), {"estimator": "ml"}, "no maximum likelihood estimate"),
        (STAR, table(), {"alpha": "reference", "marginal_likelihood": True}, "no marginal likelihood"),
        (STAR, table(), {"alpha": "reference", "scale": "trace"}, "reference prior has the scale zero"),
        (STAR, table(), {"alpha": "empirical", "scale": "zero"}, "improper"),
        (STAR, table(), {"alpha": "alpha1:3", "scale": "trace:empirical"}, "improper at c = 3"),
        (STAR, table(), {"alpha": "alpha2"}, "alpha is alpha2"),
        (STAR, table(), {"alpha": "alpha2:nan"}, "number in the alpha"),
        (STAR, table(), {"scale": "unit"}, "no scale called unit"),
        (STAR, table(), {"shrink": "a"}, "star:C"),
        (STAR, table(), {"estimator": "median"}, "no estimator called median"),
    ],
)
def test_refusals(graph, data, options, cause):
    with pytest.raises(InputError, match=cause):
        fit(graph, data, **options)
