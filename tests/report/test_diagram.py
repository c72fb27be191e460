from itertools import combinations
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from dmgpy import InputError
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report.diagram import path_diagram
from dmgpy.report.plots import interval_plot, residual_plot, trace_plot

NASTY = ["<b>", "$x$", "=1+1", 'a"&\\N', "</svg><script>alert(1)</script>", "収入"]


def groups(svg, kind):
    return ElementTree.fromstring(svg).findall(f"{{*}}g[@class='{kind}']")


def words(svg):
    return [own.text for own in ElementTree.fromstring(svg).findall(".//{*}text")]


def box(group):
    if (shape := group.find("{*}ellipse")) is not None:
        x, y, rx, ry = (float(shape.get(key)) for key in ("cx", "cy", "rx", "ry"))
        return x - rx, y - ry, x + rx, y + ry
    x, y, width, height = (float(group.find("{*}rect").get(key)) for key in ("x", "y", "width", "height"))
    return x, y, x + width, y + height


def check_layout(graph, latent=()):
    """Returns the number of labels left out."""
    names = [f"{a} -> {b}" for a, b in graph.directed.edges] + [f"{b} <-> {a}" for a, b in graph.bidirected.edges]
    svg = path_diagram(graph, latent, dict.fromkeys(names, "-0.25"))
    assert "nan" not in svg
    assert (len(groups(svg, "variable")), len(groups(svg, "edge"))) == (len(graph.vertices), len(names))
    boxes = [box(group) for kind in ("variable", "label") for group in groups(svg, kind)]
    left, top, width, height = map(float, ElementTree.fromstring(svg).get("viewBox").split())
    assert all(left <= a and top <= b and c <= left + width and d <= top + height for a, b, c, d in boxes)
    for one, other in combinations(boxes, 2):
        assert min(one[2], other[2]) <= max(one[0], other[0]) or min(one[3], other[3]) <= max(one[1], other[1])
    left_out = len(names) - len(groups(svg, "label"))
    assert (f"no room: {left_out}." in svg) == bool(left_out)
    return left_out


def test_the_democracy_model_and_fifty_indicators_have_every_label_clear():
    loadings = [("ind", f"x{k}") for k in range(3)] + [(f"dem{k // 4}", f"y{k}") for k in range(8)]
    paths = [("ind", "dem0"), ("ind", "dem1"), ("dem0", "dem1")]
    errors = [(f"y{a}", f"y{b}") for a, b in [(0, 4), (1, 3), (1, 5), (2, 6), (3, 7), (5, 7)]]
    assert check_layout(MixedGraph([], loadings + paths, errors), ["ind", "dem0", "dem1"]) == 0
    factors, loadings = [f"f{k}" for k in range(10)], [(f"f{k // 5}", f"y{k}") for k in range(50)]
    assert check_layout(MixedGraph([], loadings + list(zip(factors, factors[1:], strict=False))), factors) == 0
    assert check_layout(MixedGraph([], loadings, combinations(factors, 2)), factors) == 0


PAIRS = st.lists(st.permutations("abcdefgh").map(lambda own: tuple(own[:2])), max_size=12)


@settings(max_examples=30)
@given(PAIRS, PAIRS, st.sets(st.sampled_from("abcd")), st.sampled_from([1, 30]))
def test_nothing_overlaps_in_any_graph(directed, bidirected, latent, length):
    def long(edges):
        return [(a * length, b * length) for a, b in edges]

    check_layout(MixedGraph(["alone"], long(directed), long(bidirected)), [name * length for name in latent])


@pytest.mark.parametrize("latent", [[], ["<b>"]])
def test_names_stay_text(latent):
    graph = MixedGraph([], [(NASTY[0], name) for name in NASTY[1:]])
    svg = path_diagram(graph, latent, {"<b> -> $x$": "<i>&\x00"}, dashed=["<b> -> =1+1"])
    assert sorted(words(svg)) == sorted([*NASTY, "<i>& "])
    assert svg.count("dasharray") == 1


def test_names_stay_text_in_plots_and_points_stand_at_their_values():
    svg = interval_plot(pd.DataFrame([[k, k - 1.5, k + 1] for k in range(6)], NASTY))
    root = ElementTree.fromstring(svg)
    ticks = {own.text: own.get("x") for own in root.findall("{*}text")}
    circles = root.findall("{*}circle")
    assert [circles[k].get("cx") for k in (0, 2, 4)] == [ticks[k] for k in "024"]
    assert [own.get("fill") == "white" for own in circles] == [True, True, False, False, False, False]
    assert set(NASTY) <= set(words(svg))
    traces = trace_plot(dict.fromkeys(NASTY[:4], 1e8 + np.arange(8.0).reshape(2, 4)))
    assert {*NASTY[:4], "100000004"} <= set(words(traces))
    assert {*NASTY[:4], "0.12"} <= set(words(residual_plot(pd.DataFrame(0.123, NASTY[:4], NASTY[:4]))))


def test_a_graph_too_large_to_read_is_refused():
    with pytest.raises(InputError, match="too large to draw"):
        path_diagram(MixedGraph([], [], combinations(map(str, range(60)), 2)))
