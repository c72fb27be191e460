import pytest

from dmgpy.errors import InputError
from dmgpy.syntax.graph import format_graph, parse_graph
from dmgpy.syntax.lavaan import parse_lavaan
from dmgpy.syntax.statements import Edge


def test_defaults_become_statements():
    graph = "cyclic\nlatent f\nvariables a\nvariables b\nf -> a = free\nf -> b = free\n"
    graph += "f <-> f = 1\n_INT -> f\na <-> b = 0"
    *statements, record = parse_lavaan("f =~ NA*a + b; f ~~ 1*f; f ~ 1; a ~~ 0*b")
    assert statements == parse_graph(graph) == parse_graph(format_graph(statements))
    assert [edge.name for edge in record.added] == ["a <-> a", "b <-> b", "_INT -> a", "_INT -> b"]


def test_layout_does_not_matter_but_lines_are_known():
    text = "# one; two\r\nf=~x1 + ! three\n\n\tx2\n + NA*a*x3;;y1 + y2~f\nd := a *\n 2 # four"
    assert parse_lavaan(text) == parse_lavaan("f =~ x1 + x2 + NA*x3 + a*x3\ny1 ~ f\ny2 ~ f\nd := a*2")
    assert [edge.place.line for edge in parse_lavaan(text) if isinstance(edge, Edge)][:3] == [2, 4, 5]


def test_names_of_any_kind():
    edges = [edge for edge in parse_lavaan("f =~ `a; #b|c` + 1st + e\u0301.2 + हिंदी + group") if isinstance(edge, Edge)]
    assert [edge.target for edge in edges] == ["a; #b|c", "1st", "é.2", "हिंदी", "group"]


def test_equalities_join_labels():
    model = "y ~ a*x1 + b*x2 + c*x3 + e*x4\nd := b + c\n"
    joined = parse_lavaan(model + "a == b\nc == b\ne == 2")
    assert joined == parse_lavaan("y ~ a*x1 + a*x2 + a*x3 + 'e'*2*x4\nd := a + a")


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
        ('y ~ equal("f=~x3")*x', "no parameter `f=~x3`"),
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
        ("g ~= x", "operator as `=~`"),
        ("y ~ (1/0)*x", "not a finite number"),
        ("y ~ (2*a)*x", "arithmetic on the name a"),
        ("y ~ x - z", "unexpected `-`"),
        ("y ~ -x", "where a variable should stand"),
        ("y ~ log(x)", "where a variable should stand"),
        ("y ~ b*x*z", "interaction"),
        ("d := pnorm(a, 1, 2)", "3 arguments"),
        ("defaults grwoth", "Write growth"),
        ("defaults lavaan,autovar", "Write auto.var"),
        ("defaults lavaan,auto.var=2", "TRUE or FALSE"),
    ],
)
def test_what_is_not_supported_is_refused_by_name(line, message):
    with pytest.raises(InputError, match=f"^m.lav, line 2: .*{message}"):
        parse_lavaan(f"f =~ x1 + a*x2\n{line}", "m.lav")
