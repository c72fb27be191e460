from itertools import combinations, pairwise

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmgpy import CovarianceData, InputError, Model, gibbs
from dmgpy.mixed.model.identification import modular
from dmgpy.mixed.model.identification.rank import identify
from dmgpy.mixed.model.identification.rules import meets_the_rules
from dmgpy.mixed.model.matching import specify
from dmgpy.mixed.problem import build_problem


def lost(text, priors=""):
    return set(identify(specify(Model(text.replace(";", "\n"), priors), None)).names)


def factor(name, items):
    return f"latent {name};" + "".join(f"{name} -> {item};" for item in items)


def growth(times, extra=""):
    lines = [f"I -> y{k} = 1; S -> y{k} = {t}; _INT -> y{k} = 0" for k, t in enumerate(times)]
    return ";".join(["latent I S; I <-> S; _INT -> I; _INT -> S", *lines, extra])


IDENTIFIED = {
    "three indicators": factor("F", "abc"),
    "two indicators and a correlated factor": factor("F", "ab") + factor("G", "cd") + "F <-> G",
    "two indicators with equal loadings": "latent F; F -> a = k; F -> b = k; F <-> F = 1",
    "two indicators and a cause": factor("F", "ab") + "x -> F",
    "one indicator with no error": factor("F", "a") + "a <-> a = 0; F -> y",
    "an instrument": "z -> x; x -> y; x <-> y",
    "the front door": "x -> m; m -> y; x <-> y",
    "a cycle with instruments": "cyclic; u -> x; v -> y; x -> y; y -> x; x <-> y; u <-> v",
    "a cycle of three": "cyclic; x -> y; y -> z; z -> x",
    "growth": growth([0, 1, 2]),
    "growth by calendar year": growth([2001, 2002, 2003, 2004]),
    "growth by seconds": growth([1.7e9 + 0.1 * k for k in range(4)]),
    "markers in odd units": "latent F; F -> a = 1e-9; F -> b; F -> c; a <-> a = 1e16",
    "ordinal items": factor("F", "abc") + "ordinal a b c",
    "a probit regression": "x -> y; ordinal y",
    "nothing free": "latent F; F -> a = 1; F <-> F = 1; a <-> a = 1; _INT -> a = 0",
    "an instrument 300 steps away": "".join(f"x{i} -> x{j};" for i, j in pairwise(range(300)))
    + "x299 -> y; x299 <-> y",
    "a path of 300 steps with one instrument": "z -> x0; x0 <-> y; x299 -> y;"
    + "".join(f"x{i} -> x{j} = 0.01;" for i, j in pairwise(range(300))),
    "a chain of 100 factors": "".join(
        factor(f"F{k}", [f"a{k}", f"b{k}"]) + f"F{k - 1} -> F{k};" * bool(k) for k in range(100)
    ),
    "300 indicators": factor("F", [f"x{k}" for k in range(300)]),
}

BOW = {"x -> y", "_INT -> y", "x <-> y", "y <-> y"}
UNIDENTIFIED = {
    "two indicators": (factor("F", "ab"), {"F -> b", "a <-> a", "b <-> b", "F <-> F"}),
    "two indicators beside a sound factor": (
        factor("F", "ab") + factor("G", "cde"),
        {"F -> b", "a <-> a", "b <-> b", "F <-> F"},
    ),
    "one indicator": (factor("F", "a"), {"a <-> a", "F <-> F"}),
    "a bow": ("x -> y; x <-> y", BOW),
    "a bow in a long chain": ("x -> y; x <-> y; y -> z0;" + "".join(f"z{k} -> z{k + 1};" for k in range(200)), BOW),
    "an instrument fixed at zero": ("z -> x = 0; x -> y; x <-> y", BOW),
    "paths that cancel": (
        "z -> a = 0.1; z -> b = 0.2; a -> x = 1; b -> x = 1; z -> x = -0.3; x -> y; x <-> y;"
        "latent a b; a <-> a = 1; b <-> b = 1",
        BOW,
    ),
    "a bare cycle": ("cyclic; x -> y; y -> x", {"x -> y", "y -> x", "_INT -> x", "_INT -> y", "x <-> x", "y <-> y"}),
    "growth over two times": (growth([0, 1]), {"y0 <-> y0", "y1 <-> y1", "I <-> I", "I <-> S", "S <-> S"}),
    "a free latent mean": (factor("F", "abc") + "_INT -> F", {f"_INT -> {name}" for name in "Fabc"}),
    "no scale": (
        "latent F; F -> a = free; F -> b = free; F -> c = free",
        {"F -> a", "F -> b", "F -> c", "F <-> F"},
    ),
    "two ordinal items": (factor("F", "ab") + "ordinal a b", {"F -> b", "F <-> F", "a | t", "b | t"}),
    "an ordinal item's variance": ("x -> y; ordinal y; y <-> y = free", {"x -> y", "y <-> y", "y | t"}),
    "an ordinal item's intercept": ("x -> y; ordinal y; _INT -> y", {"_INT -> y", "y | t"}),
}


@pytest.mark.parametrize("text", IDENTIFIED.values(), ids=IDENTIFIED)
def test_no_false_alarm(text):
    assert lost(text) == set()


@pytest.mark.parametrize(("text", "names"), UNIDENTIFIED.values(), ids=UNIDENTIFIED)
def test_exactly_the_loose_parameters_are_named(text, names):
    assert lost(text) == names


def test_a_definition_may_be_determined_though_its_parts_are_not():
    model = "latent F; F -> a = p; F -> b = q; F <-> F = 1; a <-> a = e;"
    kept = ["p * q", "e + p^2", "log(p) + log(q)", "sqrt(p) * sqrt(q)", "exp(abs(p * q))", "p / (1 / q)", "-p * q - 1"]
    kept += ["p^0.5 * q^0.5", "p^-1 / q", "2^(p * q)"]
    moved = ["p", "p / q", "e - p^2", "log(p) - log(q)", "p^q", "exp(p)"]
    lines = [f"d{k} := {expression}" for k, expression in enumerate(kept + moved)]
    defined = {name for name in lost(model + ";".join(lines)) if name.startswith("d")}
    assert defined == {f"d{k + len(kept)}" for k in range(len(moved))}


def test_fixed_coefficients_that_leave_no_solution_are_refused():
    with pytest.raises(InputError, match="multiply to 1"):
        lost("cyclic; x -> y = 0.1; y -> x = 10")


def rows(columns):
    return pd.DataFrame(np.random.default_rng(0).standard_normal((40, len(columns))), columns=list(columns))


@pytest.mark.parametrize(
    ("text", "names", "df"),
    [
        ("a <-> b; b <-> c; a <-> c", {"a <-> b"}, 0),
        ("a -> c; c -> b", set(), 0),
        ("a -> b; c -> a; c -> b", {"a -> b", "c -> b", "_INT -> b", "b <-> b"}, 0),
        (factor("F", "abcd"), set(), 1),
    ],
)
def test_a_pair_never_observed_together(text, names, df):
    frame = rows("abcd" if "F" in text else "abc")
    frame.loc[:19, "a"] = frame.loc[20:, "b"] = np.nan
    problem = build_problem(text.replace(";", "\n"), frame)
    found = identify(problem.specification, problem.moments)
    assert (set(found.names), found.moments - found.rank) == (names, df)


def test_a_covariance_matrix_has_no_means():
    def found(text, data):
        problem = build_problem(text.replace(";", "\n"), data)
        return set(problem.unidentified)

    frame = rows("abc")
    matrix = CovarianceData(frame.cov(), 40)
    assert found(factor("F", "abc"), matrix) == set()
    assert found("a -> b; _INT -> b = m; twice := 2 * m", matrix) == {"_INT -> b", "twice"}
    through_means = factor("F", "ab") + "_INT -> F; _INT -> a = 0; _INT -> b = 0"
    assert found(through_means, frame) == set()
    assert found(through_means, matrix) == {"_INT -> F", "F -> b", "a <-> a", "b <-> b", "F <-> F"}


def slow_unidentified(specification):
    """By the singular values of a Jacobian from differences, which is sound on a few variables."""
    rng, equations, groups = np.random.default_rng(1), specification.equations, specification.free_ties()
    p, parameters = equations.n_observed, specification.parameters
    member = np.array([[parameter in group for parameter in parameters] for group in groups], dtype=float)
    values = (
        np.array([parameter.value or 0.0 for parameter in parameters]) + rng.uniform(0.3, 0.9, len(groups)) @ member
    )

    def moments(draws):
        return np.hstack([equations.mean(draws)[:, :p], equations.covariance(draws)[:, :p, :p].reshape(len(draws), -1)])

    vectors, sizes, _ = np.linalg.svd((moments(values + 1e-6 * member) - moments(values - 1e-6 * member)) / 2e-6)
    rank = int((sizes > 3e-8 * sizes[0]).sum())
    loose = np.linalg.norm(vectors[:, rank:], axis=1) > 1e-5
    return {
        parameter.name for group, is_loose in zip(groups, loose, strict=True) if is_loose for parameter in group
    }, rank


PAIRS = list(combinations("Fabcd", 2))


@given(
    st.dictionaries(st.sampled_from(PAIRS), st.sampled_from(["", "", " = k", " = 0.5"])),
    st.dictionaries(st.sampled_from(PAIRS), st.sampled_from(["", "", " = r"]), max_size=3),
    st.sampled_from(["", "a <-> a = v; b <-> b = v", "_INT -> F", "_INT -> a = m; _INT -> b = m"]),
)
def test_agrees_with_floating_point_on_small_graphs(directed, bidirected, extra):
    lines = [f"{i} -> {j}{setting}" for (i, j), setting in ({("F", "a"): " = 1"} | directed).items()]
    lines += [f"{i} <-> {j}{setting}" for (i, j), setting in bidirected.items()]
    specification = specify(Model("\n".join(["latent F", *lines, *extra.split(";")])), None)
    found = identify(specification)
    assert (set(found.names), found.rank) == slow_unidentified(specification)


def random_model(rng):
    """Two latents, mostly with three indicators each, among a few more edges, fixed values and labels."""

    def setting():
        return rng.choice(["", " = k", " = 0.5", " = 0", " = free"], p=[0.76, 0.08, 0.08, 0.04, 0.04])

    names, lines = ["x", "F", "y", "G", "z"], ["latent F G"]
    for k in range(rng.integers(5, 9)):
        lines.append(f"{'FG'[k % 2]} -> i{k}{setting()}")
    for first, second in combinations([*names, "i0", "i1"], 2):
        share = 0.25 if second in names else 0.04
        lines += [f"{first} -> {second}{setting()}"] * (rng.random() < share and f"{first}{second}" not in "Fi0 Gi1")
        lines += [f"{first} <-> {second}{setting().replace('k', 'r')}"] * (rng.random() < share / 2)
    extras = ["ordinal i0 i2", "ordinal y", "F <-> F = 1", "_INT -> G", "_INT -> i1 = 0", "x <-> x = v\nz <-> z = v"]
    return "\n".join([*lines, "variables x y z", *(line for line in extras if rng.random() < 0.15)])


def test_the_graphical_rules_agree_with_the_jacobian(monkeypatch):
    rng, counts = np.random.default_rng(0), {True: 0, False: 0}
    monkeypatch.setattr("dmgpy.mixed.model.identification.rank.meets_the_rules", lambda _: False)
    for _ in range(400):
        specification = specify(Model(text := random_model(rng)), None)
        found = identify(specification)
        if meets_the_rules(specification):
            assert (found.names, found.rank) == ([], len(specification.free_ties())), text
        counts[meets_the_rules(specification)] += meets_the_rules(specification) or bool(found.names)
    assert min(counts.values()) > 20


def test_null_space_of_a_large_matrix():
    rng = np.random.default_rng(0)
    left, right = rng.integers(0, modular.PRIME, (130, 100)), rng.integers(0, modular.PRIME, (100, 110))
    matrix = modular.product(left, right)
    assert (matrix == left @ right % modular.PRIME).all()
    null = modular.null_space(matrix)
    assert null.shape == (110, 10) and not (matrix @ null % modular.PRIME).any()


def test_gibbs_names_what_its_own_rows_cannot_determine():
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((40, 2)), columns=["a", "b"])
    posterior = gibbs("a <-> b", frame.mask(np.arange(40)[:, None] % 2 == [0, 1]), 20, seed=1, jobs=1)
    assert any("cannot determine a <-> b" in warning for warning in posterior.warnings)


def test_gibbs_says_when_a_model_is_too_large_to_check(monkeypatch):
    monkeypatch.setattr("dmgpy.mixed.model.identification.rank.MOST_PARAMETERS", 3)
    frame = pd.DataFrame(np.random.default_rng(0).standard_normal((40, 2)), columns=["a", "b"])
    assert "not checked" in gibbs("F -> a\nF -> b", frame, 20, seed=1, jobs=1).warnings[0]


def test_a_covariance_matrix_cannot_hold_an_intercept_off_zero():
    matrix = CovarianceData(pd.DataFrame(np.eye(2), ["a", "b"], ["a", "b"]), 200)
    with pytest.raises(InputError, match="_INT -> b is fixed at 2, but a covariance matrix has no means"):
        build_problem("a -> b\n_INT -> b = 2", matrix)
