from pathlib import Path

import pytest

from dmgpy.errors import InputError
from dmgpy.syntax.graph import format_graph, parse_graph
from dmgpy.syntax.lavaan import parse_lavaan
from dmgpy.syntax.statements import Edge, Latents, Variables

CASES = [block.split("\n", 1) for block in Path(__file__).with_name("lavaan_tables.txt").read_text().split("\n\n")[1:]]


def parameters(edges):
    """Each edge's value and label, leaving out free variances and zero covariances, which need no edge."""
    return {
        (edge.source, edge.target) if edge.arrow == "->" else frozenset((edge.source, edge.target)): setting
        for edge in edges
        if (setting := (edge.value, edge.label)) != (None if edge.source == edge.target else 0, None)
        or edge.arrow == "->"
    }


@pytest.mark.parametrize(("line", "table"), CASES, ids=[line for line, _ in CASES])
def test_the_parameters_are_those_of_lavaan(line, table):
    kind, text = line.split(":", 1)
    statements = parse_lavaan(text, std_lv=kind == "std.lv")
    rows, edges = [row.split("|") for row in table.split()], []
    for left, operator, right, value, label in rows:
        ends = {"=~": (left, "->", right), "~~": (left, "<->", right)}.get(operator, (right or "_INT", "->", left))
        if (operator, left) != ("=~", right):  # A latent with no indicators.
            edges.append(Edge(*ends, label or None, None if value == "free" else float(value)))
    assert parameters(edge for edge in statements if isinstance(edge, Edge)) == parameters(edges)
    latents = {row[0] for row in rows if row[1] == "=~"}
    for kind, names in ((Latents, latents), (Variables, {row[0] for row in rows} - latents)):
        assert {name for item in statements if isinstance(item, kind) for name in item.names} == names
    assert parse_graph(format_graph(statements)) == statements


def test_defaults_become_statements():
    graph = "cyclic\nlatent f\nvariables a\nvariables b\nf -> a = free\nf -> b = free\nf <-> f = 1\n_INT -> f"
    assert parse_lavaan("f =~ NA*a + b; f ~~ 1*f; f ~ 1; a ~~ 0*b") == parse_graph(graph)


def test_layout_does_not_matter_but_lines_are_known():
    text = "# one; two\r\nf=~x1 + ! three\n\n\tx2\n + NA*a*x3;;y1 + y2~f\nd := a *\n 2 # four"
    assert parse_lavaan(text) == parse_lavaan("f =~ x1 + x2 + NA*x3 + a*x3\ny1 ~ f\ny2 ~ f\nd := a*2")
    assert [edge.place.line for edge in parse_lavaan(text) if isinstance(edge, Edge)][:3] == [2, 4, 5]


def test_names_of_any_kind():
    edges = [edge for edge in parse_lavaan("f =~ `a; #b|c` + 1st + e\u0301.2 + हिंदी + group") if isinstance(edge, Edge)]
    assert [edge.target for edge in edges] == ["a; #b|c", "1st", "é.2", "हिंदी", "group"]


def test_equalities_join_labels():
    model = "y ~ a*x1 + b*x2 + c*x3 + e*x4\nd := b + c\n"
    assert parse_lavaan(model + "a == b\nc == b\ne == 2") == parse_lavaan("y ~ a*x1 + a*x2 + a*x3 + e*2*x4\nd := a + a")


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x1 | t1", "threshold"),
        ("f <~ x1 + x2", "formative"),
        ("x1 ~*~ x1", "scale factor"),
        ("a < 1", "inequality"),
        ("a > b", "inequality"),
        ("y ~ c(1, 2)*x", "several groups"),
        ("group: 1", "several groups"),
        ("level: 2", "multilevel"),
        ('efa("e")*f + efa("e")*g =~ x1', "exploratory"),
        ("y ~ x + x:z", "interaction"),
        ('y ~ equal("f=~x2")*x', "equal"),
        ('y ~ prior("normal(0,1)")*x', "prior"),
        ("y ~ other(1)*x", "other"),
        ("model <- '", "R code"),
        ("X -> Y", "arrow"),
        ("a == 2*b", "two labels"),
        ("a == z", "parameter's label"),
        ("x4", "unexpected `x4`"),
        ("y ~ x +", "incomplete"),
        ("y ~ x*2", "number 2"),
        ("y ~ y", "own parent"),
        ("y ~ 1*x + 2*x", "conflict"),
        ("y ~ 1*a*x + 2*a*z", "both 1 and 2"),
        ("y ~~ -1*y", "below zero"),
        ("g = ~ x", "no space inside"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(line, message):
    with pytest.raises(InputError, match=f"^m.lav, line 2: .*{message}"):
        parse_lavaan(f"f =~ x1 + a*x2\n{line}", "m.lav")
