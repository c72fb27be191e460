import numpy as np
import pandas as pd
import pytest

from dmgpy import InputError, Model
from dmgpy.mixed.checking import check
from dmgpy.mixed.model.matching import specify
from dmgpy.syntax.tetrad import parse_tetrad

FRAME = pd.DataFrame(np.random.default_rng(0).standard_normal((30, 5)) * [1, 2, 3, 4, 5], columns=list("abcde"))


def test_a_cycle_is_a_finding():
    result = check("a -> b\nb -> c\nc -> a\nd -> a")
    assert not result.acyclic and result.cycle == ["a", "b", "c"]
    assert "`cyclic`" in result.warnings[0] and "a -> b -> c -> a" in repr(result)
    assert check("cyclic\na -> b\nb -> c\nc -> a\nd -> a").warnings == []


def test_classes_and_witnesses():
    square, path, star = (
        check("\n".join(f"{u} <-> {v}" for u, v in edges.split()), FRAME)
        for edges in ("ab bc cd da", "ab bc cd", "ab ac ad")
    )
    assert [(own.decomposable, own.homogeneous) for own in (square, path, star)] == [(0, 0), (1, 0), (1, 1)]
    assert sorted(square.chordless_cycle) == list("abcd") and square.elimination_order is None
    assert "".join(path.induced_path) in ("abcd", "dcba") and path.hasse_order is None
    assert star.hasse_order[-1] == "a" and star.districts == [list("abcd"), ["e"]]


@pytest.mark.parametrize("data", [None, FRAME[:0], FRAME.assign(b=FRAME.b > 0)], ids=["no data", "header", "rows"])
def test_identification_needs_no_rows(data):
    result = check(Model("latent F\nF -> a\nF -> b", ordinal="b"), data)
    assert result.unidentified == ["F -> b", "a <-> a", "F <-> F", "b | t1" if result.has_rows else "b | t"]


def test_priors_in_force():
    model = Model("F -> a\nF -> b = k\nF -> c = k\nF -> d\na <-> d", "F -> d 2 0.5\na <-> a 3")
    priors, standardised = check(model, FRAME).priors, check(model, FRAME[:0]).priors
    assert priors["F -> b"] == "uniform direction, with the other loadings of F"
    assert priors["F <-> F"] == f"{FRAME.a.var():.4g} F(2, 2), rescaled with F"
    assert check("a -> b", FRAME).priors["a -> b"] == f"N(0, {FRAME.b.var() / FRAME.a.var():.4g})"
    assert standardised["b <-> b"] == "1 F(2, 2)"
    assert priors["d <-> d"] == f"GIW(a = 6), U ~ Exponential(mean {2 * FRAME.d.var():.4g})"
    for own in (priors, standardised):
        found = [own[name] for name in ("F -> a", "F -> c", "F -> d", "a <-> a")]
        assert found == ["fixed at 1, by default", "equal to F -> b", "N(2, 0.5)", "GIW(a = 6), U = 3"]
    assert check(Model("a -> b", "df 3")).priors["a <-> a"] == "GIW(a = 7), U = 1"


def test_bad_priors_are_refused_without_rows():
    with pytest.raises(InputError, match="not positive definite"):
        check(Model("a <-> b", "df 3\na <-> b 5"))


def test_a_fault_in_the_rows_is_a_finding():
    result = check("a -> b", FRAME.assign(b=1.0))
    assert result.acyclic and "constant" in result.warnings[0]


def test_rows_show_pairs_never_seen_together():
    frame = FRAME[["a", "b"]].mask(np.arange(30)[:, None] % 2 == [0, 1])
    assert check("a <-> b", frame).unidentified == ["a <-> b"] and check("a <-> b", frame[:0]).unidentified == []


def test_a_model_too_large_to_check_says_so(monkeypatch):
    monkeypatch.setattr("dmgpy.mixed.model.identification.rank.MOST_PARAMETERS", 3)
    result = check("latent F\nF -> a\nF -> b")
    assert result.unidentified is None and "not checked" in result.warnings[0]


@pytest.mark.parametrize(
    "model",
    [
        Model.from_lavaan("F =~ b + k*a + k*c\nd ~ F + e\ne ~ d\nr := 2*k", ordinal="a"),
        Model.from_lavaan("F =~ a + b\nG =~ c + d\nF ~~ 0*G", std_lv=True),
        Model("F -> c\nF -> a\nF -> b\nvariables e\nordinal a:b", std_lv=True),
    ],
)
def test_an_exported_graph_is_the_same_model(model):
    def described(specification):
        own = [(p.name, p.value, p.label) for p in specification.parameters]
        return own, specification.ordinal, specification.definitions

    result = check(model, FRAME[:0])
    assert described(specify(Model(result.to_graph()), FRAME)) == described(result.specification)
    tetrad, graph = check(parse_tetrad(result.to_tetrad())).specification, result.specification.graph
    assert tetrad.latent == result.specification.latent and set(tetrad.variables) == set(graph.vertices)
    assert (
        tetrad.graph.directed.edges == graph.directed.edges and tetrad.graph.bidirected.edges == graph.bidirected.edges
    )
