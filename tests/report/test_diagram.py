import re
from itertools import combinations, groupby
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import dmgpy
from dmgpy import InputError
from dmgpy.graphs.mixed import MixedGraph
from dmgpy.report.diagram import diagram_panels, path_diagram
from dmgpy.report.plots import interval_plot, residual_plot, trace_plot
from tests.report.models import MODELS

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


def check_layout(graph, latent=(), **options):
    """Returns the number of labels left out."""
    names = [f"{a} -> {b}" for a, b in graph.directed.edges] + [f"{b} <-> {a}" for a, b in graph.bidirected.edges]
    svg = path_diagram(graph, latent, dict.fromkeys(names, "-0.25"), **options)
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
@given(PAIRS, PAIRS, st.sets(st.sampled_from("abcd")), st.sampled_from([1, 30]), st.integers(0, 4))
def test_nothing_overlaps_in_any_graph(directed, bidirected, latent, length, n_positions):
    def long(edges):
        return [(a * length, b * length) for a, b in edges]

    graph = MixedGraph(["alone"], long(directed), long(bidirected))
    positions = {name: divmod(k, 2) for k, name in enumerate(graph.vertices[:n_positions])}
    check_layout(graph, [name * length for name in latent], positions=positions)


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


def test_a_figure_converts_at_its_size_with_names_as_text():
    diagram = path_diagram(MixedGraph([], [(NASTY[0], name) for name in NASTY[1:5]]))
    width = float(ElementTree.fromstring(diagram).get("width").removesuffix("pt"))
    png = diagram.to_png(dpi=144)
    assert png.startswith(b"\x89PNG") and int.from_bytes(png[16:20]) == pytest.approx(2 * width, abs=1)
    assert re.search(rb"/MediaBox \[0 0 (\d+)", diagram.to_pdf())[1] == b"%d" % width
    with pytest.raises(InputError, match="dpi"):
        diagram.to_png(dpi=0)


def drawn(text, **options):
    implied = dmgpy.graph(text)
    return path_diagram(implied.graph, implied.latent, **options)


@pytest.mark.parametrize("kind", MODELS)
def test_each_kind_of_model_has_every_label_and_no_edge_behind_a_variable(kind):
    implied = dmgpy.graph(MODELS[kind])
    assert check_layout(implied.graph, implied.latent) == 0
    svg = drawn(MODELS[kind])
    boxes = {group.find("{*}title").text: box(group) for group in groups(svg, "variable")}
    t = np.linspace(0, 1, 50)[:, None]
    for edge in groups(svg, "edge"):
        a, b, c, d = np.array(re.findall(r"(-?[\d.]+),(-?[\d.]+)", edge.find("{*}path").get("d")), dtype=float)
        curve = (1 - t) ** 3 * a + 3 * t * (1 - t) * ((1 - t) * b + t * c) + t**3 * d
        for name in boxes.keys() - edge.find("{*}title").text.split():
            assert not ((curve > boxes[name][:2]) & (curve < boxes[name][2:])).all(axis=1).any()


@pytest.mark.parametrize(
    "text, rows",
    [
        (MODELS["growth with covariates"], ["age sex", "i s", "t1 t2 t3 t4", "c1 c2 c3 c4"]),
        (MODELS["parallel growth"], ["t1 t2 t3 t4", "i s", "i2 s2", "u1 u2 u3 u4"]),
        (MODELS["three cross-lagged"], ["x1 x2 x3", "m1 m2 m3", "y1 y2 y3"]),
        (
            MODELS["random intercepts"],
            ["RIx", "x1 x2 x3 x4", "wx1 wx2 wx3 wx4", "wy1 wy2 wy3 wy4", "y1 y2 y3 y4", "RIy"],
        ),
        ("a_post + b_post ~ a_pre + b_pre", ["a_pre a_post", "b_pre b_post"]),
        ("T10x1 + T10x2 ~ T9x1 + T9x2", ["T9x1 T10x1", "T9x2 T10x2"]),
        (MODELS["parallel mediation"], ["M1", "X Y", "M2"]),
    ],
)
def test_waves_and_paths_run_from_left_to_right(text, rows):
    ordered = sorted((y, x, name) for name, (x, y) in drawn(text).positions.items())
    assert [" ".join(name for *_, name in row) for _, row in groupby(ordered, lambda point: point[0])] == rows


def test_positions_keep_their_proportions_and_indicators_follow():
    wanted = {"ind60": (0.1, 0), "dem60": (0, 0.1), "dem65": (0.2, 0.1)}
    diagram = drawn(MODELS["sem"], positions=wanted)
    top, left, right = (complex(*diagram.positions[name]) for name in wanted)
    assert (right - left) / (top - left) == pytest.approx(0.2 / (0.1 - 0.1j), abs=0.01) and right.real > left.real
    assert diagram.positions["x2"][1] < top.imag < left.imag < diagram.positions["y1"][1]
    assert drawn(MODELS["sem"]).with_positions(wanted) == diagram


@pytest.mark.parametrize(
    "positions, message",
    [
        ({"x": (0, 0)}, "not in the diagram.*X"),
        ({"X": (1, 1), "Y": (1, 1)}, "X and Y are too close"),
        ({"X": (0, 0), "M": (1e-9, 0), "Y": (1, 1)}, "too close"),
        ({"X": (0, np.nan)}, "finite"),
        ({"X": (0, 1, 2)}, "`positions`"),
    ],
)
def test_bad_positions_are_refused(positions, message):
    with pytest.raises(InputError, match=message):
        drawn("X -> M\nM -> Y", positions=positions)


@pytest.mark.parametrize("stacked", [False, True])
def test_panels_share_positions_or_stand_one_above_another(stacked):
    svg = diagram_panels({NASTY[4]: drawn(MODELS["cfa"]), "b": drawn(MODELS["second-order"])}, stacked=stacked)
    assert {NASTY[4], "b"} <= set(words(svg))
    first, second = (np.array([box(group) for group in groups(svg, "variable")][part]) for part in np.s_[:12, 12:])
    axis = int(stacked)
    assert first[:, 2 + axis].max() < second[:, axis].min()
    if not stacked:
        assert np.ptp(second[:12] - first, axis=0).max() < 0.3 and second[0, 1] == first[0, 1]


def test_a_network_has_no_heads_and_shows_weights():
    graph = MixedGraph(["alone"], [], [("a", "b"), ("b", "c")])
    svg = path_diagram(graph, undirected=True, weights={"b <-> a": -2, "b <-> c": 1})
    strong, weak = (edge.find("{*}path") for edge in groups(svg, "edge"))
    assert "polygon" not in svg and strong.get("stroke") != weak.get("stroke")
    assert float(strong.get("stroke-width")) > float(weak.get("stroke-width"))
