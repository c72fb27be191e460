"""`graph` agrees with brute force on the covariance that random linear models imply."""

from itertools import combinations, permutations

import networkx as nx
import numpy as np
import pandas as pd
import pytest
from scipy import linalg, optimize, stats

import dmgpy
from dmgpy import CovarianceData, InputError, Model
from dmgpy.graphs import adjustment
from dmgpy.graphs.separation import Separation
from dmgpy.implications.half_trek import solved_equations
from tests.graphs.linear import Linear, implied, minimal, subsets

BOTH = pytest.mark.parametrize("cyclic", [False, True])


@BOTH
def test_separation_is_a_zero_partial_covariance(cyclic):
    for seed in range(25):
        model = Linear(seed, cyclic)
        result = dmgpy.graph(model.statements)
        separation, listed = Separation(result.graph), {(a, b): given for a, b, given in result.independences}
        for a, b in combinations(model.names, 2):
            sets = subsets([name for name in model.names if name not in (a, b)])
            truth = [model.independent(a, b, given) for given in sets]
            masks = np.vstack([separation.mask(given) for given in sets])
            assert list(separation.separated(separation.mask(a), separation.mask(b), masks)) == truth
            seen = [given for given, holds in zip(sets, truth, strict=True) if holds]
            testable = minimal([given for given in seen if {a, b, *given} <= {*model.observed}])
            assert listed[a, b] in testable if testable else (a, b) not in listed


@BOTH
def test_adjustment_sets_and_instruments_are_those_that_give_the_effect(cyclic):
    several_sets = conditional = 0
    for seed in range(100):
        model = Linear(seed, cyclic, bidirected=0.1, most_latent=1)
        separation = Separation(dmgpy.graph(model.statements).graph)
        for x, y in list(permutations(model.observed, 2))[seed % 2 :: 5]:
            door = adjustment.BackDoor(separation, model.observed, x, y)
            sets = subsets([name for name in model.observed if name not in (x, y)])
            valid = minimal([given for given in sets if model.is_instrument(x, x, y, given)])
            assert sorted(door.adjustment_sets()) == valid
            pairs = [(z, given) for given in sets for z in sets[-1] if z not in given]
            pairs = [(z, given) for z, given in pairs if model.is_instrument(z, x, y, given)]
            found = door.instruments()
            assert {z for z, _ in found} == {z for z, _ in pairs} and all(pair in pairs for pair in found)
            several_sets += len(valid) > 1
            conditional += any(given for _, given in found)
    assert several_sets > 3 and conditional > 10


@BOTH
def test_a_large_graph_has_every_instrument_whose_condition_is_of_ancestors(cyclic, monkeypatch):
    monkeypatch.setattr(adjustment, "MOST_SEARCHED_IN_FULL", 0)
    for seed in range(100):
        model = Linear(seed, cyclic)
        door = adjustment.BackDoor(Separation(dmgpy.graph(model.statements).graph), model.observed, "a", "b")
        directed, others, expected = door.separation.graph.directed, model.observed[2:], set()
        for z in others:
            ancestors = (nx.ancestors(directed, z) | nx.ancestors(directed, "b")) & set(others) - {z}
            expected |= {z for given in subsets(sorted(ancestors)) if model.is_instrument(z, "a", "b", given)}
        assert {z for z, _ in door.instruments()} == expected
        assert all(model.is_instrument(z, "a", "b", given) for z, given in door.instruments())


def unpacker(arrows, arcs):
    """From a vector to the coefficients and the error covariance with these patterns."""

    def unpack(vector):
        coefficients, errors = np.zeros((2, *arrows.shape), vector.dtype)
        coefficients[arrows], errors[np.triu(arcs)] = np.split(vector, [arrows.sum()])
        return coefficients, errors + np.triu(errors, 1).T

    return unpack


@BOTH
def test_an_effect_is_identified_if_no_unseen_change_moves_it(cyclic):
    reasons = set()
    for seed in range(120):
        model = Linear(seed, cyclic, bidirected=0.4, most_latent=1)
        arrows, arcs = model.coefficients != 0, model.errors != 0
        unpack, seen = unpacker(arrows, arcs), [model.names.index(name) for name in model.observed]
        point = np.append(model.coefficients[arrows], model.errors[np.triu(arcs)])
        steps = [unpack(point + 1e-20j * step) for step in np.eye(len(point))]  # Complex steps give exact slopes.
        jacobian = 1e20 * np.array([implied(*step)[np.ix_(seen, seen)].imag.ravel() for step in steps])
        slope = 1e20 * np.array([model.effect("a", "b", coefficients).imag for coefficients, _ in steps])
        unseen = slope - jacobian @ np.linalg.lstsq(jacobian, slope, rcond=1e-11)[0]
        effect = dmgpy.graph(model.statements, source="a", target="b").effect
        assert effect.identified == (np.abs(unseen).max() < 1e-7)
        reasons.add(effect.reason[:5])
    assert reasons == {"no di", "by ad", "by an", "local", "model"}


@BOTH
def test_no_unseen_change_moves_an_equation_that_half_treks_solve(cyclic):
    outcomes = set()
    for seed in range(60):
        model = Linear(seed, cyclic, bidirected=0.4, most_latent=0)
        arrows, arcs = model.coefficients != 0, model.errors != 0
        unpack, point = unpacker(arrows, arcs), np.append(model.coefficients[arrows], model.errors[np.triu(arcs)])
        jacobian = np.array([implied(*unpack(point + 1e-20j * step)).imag.ravel() for step in np.eye(len(point))])
        moves = np.abs(linalg.null_space(1e20 * jacobian.T, rcond=1e-11)).sum(axis=1)
        solved = solved_equations(dmgpy.graph(model.statements).graph)
        heads = [model.names[k] for k in np.nonzero(arrows)[0]]
        outcomes |= {(head in solved, bool(move < 1e-7)) for head, move in zip(heads, moves, strict=False)}
    assert (True, False) not in outcomes and {(True, True), (False, False)} <= outcomes


@pytest.mark.parametrize(
    "text, identified",
    [
        ("X -> Y;X <-> Y", False),
        ("X -> Y = 0.5;X <-> Y", True),
        ("X -> Y;X <-> Y = 0", True),
        ("X -> Y;U -> X;U -> Y;latent U", False),
        ("X -> M;M -> Y;X <-> Y", True),
        ("X -> Y;Y -> X;Z -> X", True),
        ("X -> Y;Y -> X;X <-> Y;Z -> Y", False),
        ("X -> Y = b;X <-> Y;V -> W = b", True),
        ("X -> Y;X -> p;X -> q;latent X", True),
        ("X -> p;X -> Y;latent X", False),
    ],
)
def test_textbook_effects(text, identified):
    assert dmgpy.graph(text.split(";"), source="X", target="Y").effect.identified is identified


@BOTH
def test_a_replaced_edge_fits_the_same_covariance(cyclic):
    n_checked = 0
    for seed in range(25):
        model = Linear(seed, cyclic, bidirected=0.3)
        for edge, alternatives in dmgpy.graph(model.statements).replacements:
            for other in alternatives:
                arrows, arcs = model.coefficients != 0, model.errors != 0
                for (tail, arrow, head), present in ((edge.split(), False), (other.split(), True)):
                    i, j = model.names.index(head), model.names.index(tail)
                    if arrow == "->":
                        arrows[i, j] = present
                    else:
                        arcs[i, j] = arcs[j, i] = present
                unpack, start = (
                    unpacker(arrows, arcs),
                    np.append(model.coefficients[arrows], model.errors[np.triu(arcs)]),
                )
                fit = optimize.least_squares(
                    lambda vector, unpack=unpack, sigma=model.covariance: (implied(*unpack(vector)) - sigma).ravel(),
                    start,
                    method="lm",
                )
                assert fit.cost < 1e-14
                n_checked += 1
    assert n_checked > 20


def test_a_dag_has_every_reversal_that_keeps_its_independences():
    for seed in range(30):
        result = dmgpy.graph(Linear(seed, bidirected=0, most_latent=0).statements)
        dag, replaced = result.graph.directed, dict(result.replacements)
        for x, y in dag.edges:
            turned = nx.DiGraph([*(edge for edge in dag.edges if edge != (x, y)), (y, x)])
            colliders = [{(frozenset((a, c)), b) for a, b, c in nx.dag.v_structures(one)} for one in (dag, turned)]
            is_equivalent = nx.is_directed_acyclic_graph(turned) and colliders[0] == colliders[1]
            assert (f"{y} -> {x}" in replaced.get(f"{x} -> {y}", [])) == is_equivalent


def test_constraints_forbid_replacements_but_a_latents_units_do_not():
    def replaced(model):
        return dict(dmgpy.graph(model).replacements)

    assert replaced("X -> Y = a") == {"X -> Y": ["Y -> X", "X <-> Y"]}
    assert replaced("X -> Y = 0.5") == replaced("X -> Y = a\nV -> W = a") == replaced("X -> Y\n_INT -> Y = 0") == {}
    assert replaced("X -> Y\nX <-> X = 2") == {"X -> Y": ["X <-> Y"]}
    assert replaced(Model("X -> Y", "X -> Y 1 1 true")) == {}
    for std_lv in (False, True):
        assert replaced(Model("f =~ a + b\ng =~ c + d", std_lv=std_lv)) == {"f <-> g": ["f -> g", "g -> f"]}


def test_an_exponential_list_is_cut_with_a_note():
    paths = [edge for k in range(30) for edge in (f"u{k} -> X", f"u{k} -> v{k}", f"v{k} -> Y")]
    result = dmgpy.graph(["X -> Y", *paths], source="X", target="Y")
    assert len({tuple(names) for names in result.effect.adjustment_sets}) == 100
    assert {len(names) for names in result.effect.adjustment_sets} == {30}
    assert result.warnings == ["There are over 100 minimal adjustment sets, and the list is cut there."]


CHAIN = "a -> b\nb -> c\nc -> d"


def chain_data(seed, n=60):
    return pd.DataFrame(np.random.default_rng(seed).normal(size=(n, 4)).cumsum(axis=1), columns=list("abcd"))


def test_tests_are_those_of_residuals_on_the_rows_that_have_them():
    frame = chain_data(1)
    from_matrix = dmgpy.graph(CHAIN, CovarianceData(frame.cov(), len(frame))).tests
    pd.testing.assert_frame_equal(from_matrix, dmgpy.graph(CHAIN, frame).tests)
    frame.loc[:9, "d"] = -99
    tests = dmgpy.graph(CHAIN, frame, missing=-99).tests
    assert list(tests["n"]) == [60, 50, 50]
    for a, b, (given,), n, r, p, _ in tests.itertuples(index=False):
        rows = frame[-n:]
        residuals = [rows[name] - stats.linregress(rows[given], rows[name]).slope * rows[given] for name in (a, b)]
        assert r == pytest.approx(np.corrcoef(residuals)[0, 1])
        assert p == pytest.approx(2 * stats.t.sf(abs(r) * np.sqrt((n - 3) / (1 - r**2)), n - 3))
    low, middle, high = sorted(tests["p"])
    assert sorted(tests["p_adjusted"]) == pytest.approx(np.maximum.accumulate([3 * low, 2 * middle, high]).clip(0, 1))


def test_a_true_graph_is_seldom_rejected_and_a_false_one_is():
    rejected = [(dmgpy.graph(CHAIN, chain_data(seed)).tests["p_adjusted"] < 0.05).any() for seed in range(100)]
    assert np.mean(rejected) < 0.05 + 3 * np.sqrt(0.05 * 0.95 / 100)
    assert dmgpy.graph("a -> b\nc -> b\nc -> d", chain_data(0)).tests["p_adjusted"].min() < 1e-4


def test_categories_are_tested_together_and_levels_hold_nothing_fixed():
    frame = chain_data(2).assign(school=list("xyz") * 20)
    (p,) = dmgpy.graph("school -> b\na -> b", frame).tests["p"]
    assert p == pytest.approx(stats.f_oneway(*(rows for _, rows in frame.groupby("school")["a"])).pvalue)
    assert dmgpy.graph("school -> a", frame).replacements == []
    frame["b"] = np.where(frame["b"] > 0, "high", "low")
    result = dmgpy.graph(CHAIN + "\nordinal b = low < high", frame)
    assert [(row["given"], row["p"] is None) for row in result.to_dict()["independences"]] == [
        (["b"], True),
        (["c"], False),
        (["c"], False),
    ]
    assert "no figures" in result.to_text()
    assert dmgpy.graph(CHAIN, chain_data(0, n=3)).tests["p"].isna().all()


@pytest.mark.parametrize(
    "question, message",
    [
        ({"source": "a"}, "one cause and one outcome"),
        ({"given": ["b"]}, "one cause and one outcome"),
        ({"source": "a,b", "target": "c"}, "one cause and one outcome"),
        ({"source": "a", "target": "a"}, "two roles"),
        ({"source": "a", "target": "c", "given": "b,c"}, "two roles"),
        ({"source": "a", "target": "D"}, "D is not a variable.*d"),
        ({"source": ["a"], "target": "d"}, "`source`"),
    ],
)
def test_a_bad_question_is_refused(question, message):
    with pytest.raises(InputError, match=message):
        dmgpy.graph(CHAIN, **question)


def test_an_edge_that_two_groups_lack_is_still_one_of_the_others():
    lines = "X -> Y @ a = 0\nX -> Y @ b = 0\ngroup g"
    assert dmgpy.graph(lines).independences == [("X", "Y", [])]
    assert dmgpy.graph(f"X -> Y\n{lines}").independences == []
