import pytest

from dmgpy.errors import InputError
from dmgpy.syntax.graph import format_graph, parse_graph
from dmgpy.syntax.groups import statements_in_group
from dmgpy.syntax.lavaan import parse_lavaan
from dmgpy.syntax.statements import Constraint, Edge, Free, Threshold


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


def test_each_group_gets_the_defaults_of_its_text():
    text = "f =~ {}*x1 + {}*x2 + x3\nx1 ~~ {}*x2\nf ~~ {}*f\nx1 | {}*t1"
    settings = [("NA", "a", "0", "1", "0.5"), ("m", "b", "NA", "v", "t")]
    statements = parse_lavaan(text.format(*(f"c({one}, {other})" for one, other in zip(*settings, strict=True))))
    for number, setting in enumerate(settings, 1):
        assert statements_in_group(statements, "any", number) == parse_lavaan(text.format(*setting))


def test_a_line_for_a_group_replaces_that_for_all():
    statements = parse_graph('F -> x = 1\nF -> y\nF -> x @ "Grant White" = free\nF -> z @ B')
    assert statements_in_group(statements, "Grant White", 1) == parse_graph("F -> x = free\nF -> y")
    assert statements_in_group(statements, "B", 2) == parse_graph("F -> x = 1\nF -> y\nF -> z")


def test_every_kind_of_line_is_written_back():
    text = """group school; equal loadings, intercepts; free x3 ~ 1, f=~x2, u|t1; wiggle .1; independent x z
        f =~ NA*a*x1 + b*x2 + c(c1, c2)*x3 + u
        u | t*t1 + 0.5*t2
        f ~ x + z + x : z + group + free
        a == 3 - b - c1/2
        bigger := (a > b) * (a <= 2*c2)"""
    statements = [line for line in parse_lavaan(text) if not hasattr(line, "added")]
    assert parse_graph(format_graph(statements)) == statements
    expected = [Free("_INT", "->", "x3"), Free("t1", "|", "u"), Threshold("u", 2, value=0.5), Edge("x:z", "->", "f")]
    assert {*expected, Constraint((("a", 1), ("b", 1), ("c1", 0.5)), 3)} <= set(statements)


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("x1 | x2", "not a threshold"),
        ("f <~ x1 + x2", "formative"),
        ("x1 ~*~ x1", "scale factor"),
        ("a < 1", "inequality"),
        ("a > b", "inequality"),
        ("y ~ c(1, 2)*x + c(1, 2, 3)*z", "3 groups"),
        ("group: 1", "several groups"),
        ("level: 3", "no level called"),
        ('efa("e")*f + efa("e")*g =~ x1', "exploratory"),
        ("g =~ x1:x3", "product x1:x3"),
        ('y ~ equal("f=~x3")*x', "no parameter `f=~x3`"),
        ('y ~ prior("norml(0,1)")*x', "Write normal"),
        ('y ~ prior("dnorm(0,1e-2)")*x', "JAGS"),
        ('y ~ prior("normal(0,0)")*x', "sd of `normal` is 0"),
        ('y ~ prior("normal(0,1,2)")*x', "number of arguments"),
        ('y ~ prior("gamma(1,1)")*x', "prior of a coefficient"),
        ("y ~ prior(normal(0,1))*x", "no quotes"),
        ('y ~~ prior("cauchy(0,1)")*y', "which measure of spread"),
        ('y ~~ prior("beta(2,2)[sd]")*x', "it is for variances"),
        ('y ~~ prior("lkj(2)")*x', "whole correlation matrices"),
        ("prior loading normal(0, 1)", "Write loadings"),
        ("y ~ lower(0)*x", "bound"),
        ("y ~ other(1)*x", "other"),
        ("model <- '", "R code"),
        ("X -> Y", "arrow"),
        ("a == 2*b", "not a parameter's label"),
        ("a*a == 2", "linear"),
        ("equal loading", "Write loadings"),
        ("free x1 ~", "does not name a parameter"),
        ("wiggle 0", "not positive"),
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
