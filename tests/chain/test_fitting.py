from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from dmgpy.chain import Prior, fit
from dmgpy.chain.matrices import vech
from dmgpy.errors import InputError
from tests.chain.cases import (
    EXAMPLES,
    FOUR_FRAME,
    KINDS,
    PILOT_PRECISION,
    PILOT_RESPONSES,
    XS,
    YS,
    assert_close,
    expected,
    four_prior,
    pilot_data,
)

PILOT = pilot_data()
TREATMENTS = ["fibre", "antibiotic", "protein"]


def mode(frame=PILOT, prior=None, predictors=TREATMENTS, responses="bact:rum", **options):
    return fit(frame, predictors, responses, prior, draws=False, **options)


def test_the_example_follows_its_recipe():
    pd.testing.assert_frame_equal(pd.read_csv(EXAMPLES / "pilot.train"), PILOT)


@pytest.mark.parametrize("kind", KINDS)
def test_stated_priors_reach_the_reference_modes_in_any_order(kind):
    result = mode(FOUR_FRAME, four_prior(kind), XS[::-1], YS[::-1], intercept=False)
    assert_close(result.map.precision.loc[YS, YS], expected(kind)["Omega_map"])
    assert_close(result.map.direct_effects.loc[XS, YS], expected(kind)["B_map"])
    assert result.laplace_precision().shape == (6, 6)
    assert_close(np.linalg.inv(result.laplace_precision()).diagonal(), vech(result.laplace_sd().to_numpy()) ** 2, 1e-7)


def test_the_flat_mode_is_least_squares():
    x, y = np.column_stack([np.ones(30), PILOT[TREATMENTS]]), PILOT[PILOT_RESPONSES].to_numpy()
    slopes = np.linalg.lstsq(x, y)[0]
    omega, result = np.linalg.inv(np.cov((y - x @ slopes).T, ddof=0)), mode(prior=Prior("flat")).map
    assert_close(result.marginal_effects, slopes)
    assert_close(result.precision, omega)
    assert_close(result.direct_effects, slopes @ omega)
    assert_close(result.partial_correlations.iloc[0, 1], -omega[0, 1] / np.sqrt(omega[0, 0] * omega[1, 1]))


@pytest.mark.parametrize("prior", [*map(Prior, KINDS), Prior(zeros=["fibre -> bact"])])
def test_defaults_are_free_of_units_and_origins(prior):
    units = np.array([1e-6, 1e8, 1, 1e8, 1e-6, 1, 3, 1])
    plain, moved = mode(prior=prior).map, mode(PILOT * units + 1e8 * (units == 1), prior).map
    assert_close(moved.precision * units[3:] * units[3:, None], plain.precision.to_numpy(), 1e-6)
    assert_close(moved.direct_effects[1:] * units[3:] * units[:3, None], plain.direct_effects[1:].to_numpy(), 1e-6)


@pytest.mark.parametrize("kind", ["wishart", "mgig", "independent"])
def test_default_priors_stay_weak_under_huge_effects(kind):
    strong = PILOT.assign(bact=PILOT["bact"] + 1e4 * PILOT["fibre"], clos=PILOT["clos"] - 1e4 * PILOT["fibre"])
    assert_close(mode(strong, Prior(kind)).map.precision, mode().map.precision.to_numpy(), 1e-3)


def test_default_intervals_cover_the_truth_with_thirty_rows():
    covered = []
    for seed in range(100):
        draws = fit(pilot_data(seed), TREATMENTS, "bact:rum", seed=seed, chains=1, ess=400, jobs=1).run.draws[0, :, :15]
        lower, upper = np.quantile(draws, [0.025, 0.975], axis=0)
        covered.append(np.mean((lower < vech(PILOT_PRECISION)) & (vech(PILOT_PRECISION) < upper)))
    assert 0.91 < np.mean(covered) < 0.98


def test_factors_equal_their_dummy_columns():
    group = np.array(["low", "mid", "high"] * 10)
    coded = mode(PILOT.assign(group=group), predictors=["fibre", "group"])
    by_hand = mode(PILOT.assign(low=group == "low", mid=group == "mid"), predictors=["fibre", "low", "mid"])
    assert coded.coding.factors == {"group": ["high", "low", "mid"]}
    assert list(coded.map.direct_effects.index) == ["_INT", "fibre", "group[low]", "group[mid]"]
    assert_close(coded.map.direct_effects, by_hand.map.direct_effects.to_numpy())


@pytest.mark.parametrize(
    ("values", "factors", "levels"),
    [
        ([10.0, 2.0, 1.0], "group", ["1", "2", "10"]),
        (["1", "2", "tube fed"], (), ["1", "2", "tube fed"]),
        (pd.Categorical(["b", "a", "c"], ["c", "b", "a"]), (), ["c", "b", "a"]),
    ],
)
def test_what_counts_as_a_factor(values, factors, levels):
    frame = PILOT.assign(group=pd.Series(values).repeat(10).array)
    assert mode(frame, predictors="group", factors=factors).coding.factors == {"group": levels}


def test_levels_that_look_alike_are_reported():
    assert (
        "Low, low of diet look alike" in mode(PILOT.assign(diet=["low", "Low", "high"] * 10), None, "diet").warnings[0]
    )


def test_a_guess_keeps_its_levels_when_the_next_experiment_lacks_some():
    effects = pd.DataFrame(np.arange(15.0).reshape(3, 5), ["diet[2]", "diet[3]", "diet[4]"], PILOT_RESPONSES)
    prior, diet = Prior(direct_effects=effects, effect_scale=0.1), np.array([2, 4] * 15)
    by_hand = PILOT.assign(**{f"diet[{level}]": diet == level for level in (2, 3, 4)})
    coded = mode(PILOT.assign(diet=diet), prior, "diet").map.direct_effects
    assert_close(coded, mode(by_hand, prior, list(effects.index)).map.direct_effects.to_numpy())
    assert_close(coded.loc["diet[3]"], effects.loc["diet[3]"].to_numpy())


def test_rows_that_lack_a_predictor_are_left_out_and_reported():
    result = mode(PILOT.assign(fibre=PILOT["fibre"].mask(PILOT.index == 4)))
    assert_close(result.map.precision, mode(PILOT.drop(index=4)).map.precision.to_numpy())
    assert "1 of 30 (data, row 4)" in result.warnings[0]


@pytest.mark.parametrize("kind", KINDS)
def test_a_fit_needs_no_predictor(kind):
    result = fit(PILOT, None, "bact:rum", Prior(kind), ess=50, seed=1, jobs=1)
    assert_close(result.map.marginal_effects.loc["_INT"], PILOT[PILOT_RESPONSES].mean().to_numpy(), 1e-6)
    assert ("faec", "rum") in result.links and result.effects == []
    with pytest.raises(InputError, match="no predictor"):
        result.guess()


def test_existing_rows_join_the_others_by_their_levels():
    frame = PILOT.assign(diet=["1", "2"] * 10 + ["1", "tube"] * 5)
    parts = mode(frame[:20].astype({"diet": int}), None, "fibre,diet", existing=frame[20:].iloc[:, ::-1])
    assert_close(parts.map.direct_effects, mode(frame, None, "fibre,diet").map.direct_effects.to_numpy())


def test_log_ratios_and_the_warning_on_raw_counts():
    counts = PILOT.assign(**np.exp(PILOT[PILOT_RESPONSES]).round())
    counts.loc[0, "bact"] = 0
    assert "raw counts" in mode(counts).warnings[0]
    logs = np.log(counts[PILOT_RESPONSES] + 0.5)
    result, by_hand = mode(counts, log_ratio="rum"), PILOT.assign(**logs.sub(logs["rum"], axis=0))
    assert_close(result.map.precision, mode(by_hand, responses="bact:faec").map.precision.to_numpy())
    assert result.warnings == mode().warnings == []


def test_proportions_get_no_half_count():
    amounts = np.exp(PILOT[PILOT_RESPONSES])
    shares = PILOT.assign(**amounts.div(amounts.sum(axis=1), axis=0))
    assert mode(shares, log_ratio="rum").pseudocount == 0
    with pytest.raises(InputError, match="collinear.*shares of a whole"):
        mode(shares)


@pytest.mark.parametrize("kind", ["wishart", "mgig", "independent"])
@pytest.mark.parametrize("rows", [2, 5, 10])
def test_very_few_rows_give_a_mode_and_a_warning(kind, rows):
    result = mode(PILOT[:rows], Prior(kind))
    assert np.linalg.eigvalsh(result.map.precision)[0] > 0
    assert any("rows are few" in warning for warning in result.warnings)


def test_collinear_predictors_leave_the_network_alone():
    result = mode(PILOT.assign(twice=2 * PILOT["fibre"]), predictors=[*TREATMENTS, "twice"])
    assert "fibre, twice are collinear" in result.warnings[0]
    assert_close(result.marginal_mode, mode().marginal_mode.to_numpy(), 1e-3)


def test_the_same_seed_gives_the_same_draws_whatever_the_jobs():
    one, two = (fit(PILOT, TREATMENTS, "bact:rum", seed=5, jobs=jobs).draws for jobs in (1, 2))
    assert one.equals(two)


GUESS = pd.DataFrame(1.0, TREATMENTS, PILOT_RESPONSES)
SQUARE = pd.DataFrame(np.eye(5), PILOT_RESPONSES, PILOT_RESPONSES)
STATED = Prior(direct_effects=GUESS, effect_scale=1)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"frame": PILOT[:8], "prior": Prior("flat")}, "8 rows are too few.*needs 9"),
        ({"frame": PILOT.assign(protein=PILOT["fibre"] + 1), "prior": Prior("flat")}, "fibre, protein are collinear"),
        ({"frame": PILOT.assign(protein=0.1), "prior": Prior("flat")}, "protein is constant"),
        ({"frame": PILOT.assign(eub=3 * PILOT["fibre"])}, "eub is constant, or an exact function"),
        ({"frame": PILOT.assign(eub=PILOT["eub"].mask(PILOT.index == 3))}, "row 3.*missing"),
        ({"frame": PILOT.assign(fibre=np.nan)}, "every row lacks one of fibre"),
        ({"frame": PILOT[:0]}, "no rows"),
        ({"frame": PILOT.assign(eub=-PILOT["eub"]), "log_ratio": "rum"}, "negative"),
        ({"pseudocount": 1}, "without --log-ratio"),
        ({"predictors": "fibre:bact"}, "bact would be both"),
        ({"predictors": "fiber"}, "nearest is fibre"),
        ({"predictors": [], "intercept": False}, "neither a predictor nor an intercept"),
        ({"responses": []}, "0 responses"),
        ({"frame": PILOT.assign(**dict.fromkeys(PILOT_RESPONSES, np.nan))}, "Fill in the measurements"),
        ({"fdr": 5}, "false discovery rate is 5"),
        ({"factors": "rum"}, "only a predictor"),
        ({"prior": Prior(df=-21)}, "leave no mode.*above -20"),
        ({"prior": Prior("mgig", df=-10)}, "leave no mode.*above -10"),
        ({"prior": Prior(df=np.nan)}, "finite"),
        ({"prior": Prior("vague")}, "no prior called"),
        ({"prior": Prior("flat", df=3)}, "flat prior takes no --df"),
        ({"prior": replace(STATED, kind="wishart")}, "takes no --direct-effects"),
        ({"prior": Prior(direct_effects=GUESS)}, "no uncertainty"),
        ({"prior": replace(STATED, effect_sd=1)}, "Give one of them"),
        ({"prior": replace(STATED, effect_scale=0)}, "effect scale is 0"),
        ({"prior": replace(STATED, direct_effects=GUESS.T)}, "Swap its rows and columns"),
        ({"prior": replace(STATED, direct_effects=GUESS.rename(index={"fibre": "fat"}))}, "lack fibre and include fat"),
        ({"prior": replace(STATED, direct_effects=GUESS * np.nan)}, "fibre and bact is empty"),
        ({"prior": Prior(effect_sd=-GUESS)}, "fibre -> bact is -1"),
        ({"prior": Prior(zeros=["fibre -> fibre"])}, "names no direct effect"),
        ({"prior": Prior(phi=1 - SQUARE / 2)}, "not positive definite.*eigenvalue -1"),
        ({"prior": Prior(phi=SQUARE + np.eye(5, k=1))}, "not symmetric.*bact and clos"),
    ],
)
def test_bad_input_names_its_cause(options, message):
    with pytest.raises(InputError, match=message):
        mode(**options)


@pytest.mark.parametrize(
    ("size", "kind", "sample", "limit"),
    [(40, "independent", True, "1,500"), (60, "independent", False, "4,000"), (110, "wishart", True, "32,000")],
)
def test_size_limits_are_stated(size, kind, sample, limit):
    frame = pd.DataFrame(np.random.default_rng(0).normal(size=(300, 2 * size))).add_prefix("v")
    with pytest.raises(InputError, match=f"limit is {limit}"):
        fit(frame, list(frame)[:size], list(frame)[size:], Prior(kind), draws=sample)
