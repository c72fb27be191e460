"""The defaults against lavaan's own parameter tables, which lavaan_tables.R wrote; and when a text must choose them."""

import re
from pathlib import Path

import networkx as nx
import pandas as pd
import pytest

from dmgpy import Model
from dmgpy.errors import InputError
from dmgpy.mixed.model.matching import specify
from dmgpy.syntax.lavaan import parse_lavaan

BLOCKS = [
    block.splitlines() for block in Path(__file__).with_name("lavaan_tables.txt").read_text("utf-8").split("\n\n")[1:]
]
HEADER = pd.DataFrame(columns=[f"{letter}{k}" for letter in "xy" for k in range(1, 10)], dtype=float)


def lavaans(names, signs):
    """Each parameter that is not 0, with its value or the parameters that it is equal to."""
    signs = dict(zip(names.split(), re.findall(r"\[.*?\]|.", signs), strict=True))
    table = {}
    for name, sign in signs.items():
        if sign == "." or sign.isalpha():
            table[name] = {other for other in signs if other == name or signs[other] == sign != "."}
        elif sign != "0":
            table[name] = float(sign.strip("[]"))
    return table


def ours(specification):
    def name(parameter):
        if parameter.arrow == "<->":
            return ":".join(sorted((parameter.source, parameter.target)))
        return f"{parameter.source.replace('_INT', '1')}>{parameter.target}"

    return {
        name(parameter): {*map(name, tie)} if parameter.value is None else round(parameter.value, 9)
        for tie in specification.ties()
        for parameter in tie
        if parameter.value != 0
    }


def impossible_covariances(table):
    """Those of a variable whose variance is 0, which no distribution has."""
    pairs = [name.split(":") for name in table if ":" in name]
    return [(one, other) for one, other in pairs if not {f"{one}:{one}", f"{other}:{other}"} <= table.keys()]


def has_constant_column(text, table):
    varying = {name.split(":")[0] for name in table if len(set(name.split(":"))) == 1 and ":" in name}
    arrows = nx.DiGraph(name.split(">") for name in table if ">" in name)
    varying |= {child for name in varying if name in arrows for child in nx.descendants(arrows, name)}
    return not varying.issuperset(re.findall(r"[xy]\d", text))


def is_written(covariance, text):
    one, other = covariance
    for left, right in re.findall(r"(\w+) ~ ?~ ([^;]+)", text):
        names = re.findall(r"(\w+)(?: \+|$)", right)
        if (left == one and other in names) or (left == other and one in names):
            return True
    return False


@pytest.mark.parametrize("call", range(6), ids=["sem", "cfa", "growth", "lavaan", "sem switches", "lavaan switches"])
def test_free_fixed_and_tied_parameters_are_lavaans(call):
    """Where lavaan's parameters belong to no distribution, the model is refused or the defaults leave some out."""
    n_equal = 0
    for text, names, *rows in BLOCKS:
        defaults, signs = rows[call].split()
        model, expected = Model.from_lavaan(text, defaults=defaults), lavaans(names, signs)
        impossible = impossible_covariances(expected)
        try:
            specification = specify(model, HEADER)
        except InputError as error:
            assert "is fixed at 0" in error.cause
            assert has_constant_column(text, expected) or any(is_written(pair, text) for pair in impossible), text
            continue
        for pair in impossible:
            del expected[":".join(pair)]
        assert ours(specification) == expected, (text, defaults)
        assert bool(impossible) == any("allows no covariance" in warning for warning in specification.warnings)
        n_equal += not impossible
    assert n_equal >= 200


def listed(names, modifier=""):
    return "".join(f"; {name} ~~ {modifier}{name}" for name in names.split())


GROWTH = "i =~ 1*x1 + 1*x2 + 1*x3; s =~ 0*x1 + 1*x2 + 2*x3"
PANEL = "trait =~ 1*x1 + 1*x2 + 1*x3; u =~ 1*x1; v =~ 1*x2; w =~ 1*x3; v ~ u; w ~ v"
FACTORS = "f =~ 1*x1 + x2 + x3; g =~ 1*x4 + x5 + x6"


@pytest.mark.parametrize(
    ("function", "text"),
    [
        ("growth", GROWTH),
        ("growth", GROWTH + "; i + s ~ y1; s ~ 1"),
        ("growth", GROWTH + "; x1 + x2 + x3 ~ 0*1"),
        ("growth", "level =~ x1 + 1*x2 + 1*x3 + 1*x4; shape =~ 0*x1 + x2 + x3 + 1*x4"),
        ("growth", "level =~ 1*x1 + 1*x2 + 1*x3; trend =~ 1*x2 + 2*x3"),
        ("growth", "level =~ 1*x1 + 1*x2 + 1*x3; trend =~ -1*x1 + 0*x2 + 1*x3"),
        ("growth", "i =~ 1*x1 + 1*x2 + 1*x3"),
        ("growth", FACTORS + "; level =~ 1*f + 1*g; change =~ 0*f + 1*g"),
        ("lavaan", PANEL + listed("trait u v w")),
        ("lavaan", PANEL.replace("1*x2 + 1*x3", "x2 + x3")),
        ("lavaan", PANEL + listed("trait u v w") + listed("x1 x2 x3", "e*")),
        ("lavaan", FACTORS + listed("f g x1 x2 x3 x4 x5 x6")),
        ("lavaan", "f =~ a*x1 + b*x2 + c*x3; f ~~ 1*f" + listed("x1 x2 x3")),
        ("lavaan", "y1 + y2 ~ x1" + listed("y1 y2")),
    ],
)
def test_a_text_for_growth_or_lavaan_must_say_so(function, text):
    with pytest.raises(InputError, match=f"^model, line 1: .*`defaults {function}`.*--defaults {function}"):
        Model.from_lavaan(text)
    for choice in (function, "sem"):
        assert parse_lavaan(f"{text}\ndefaults {choice}") == Model.from_lavaan(text, defaults=choice).statements


@pytest.mark.parametrize(
    "text",
    [
        FACTORS,
        "f =~ 1*x1 + 1*x2 + 1*x3",
        "f =~ x1 + x2 + x3 + x4; style =~ 1*x1 + 1*x2 + 1*x3 + 1*x4; f ~~ 0*style",
        "f =~ 1*x1 + 1*x2 + 1*x3 + 1*x4; wording =~ 1*x1 + -1*x2 + 1*x3 + -1*x4",
        "f =~ x1 + x2 + 0*x3; g =~ 0*x1 + x3 + x4",
        "f =~ x1; g =~ x2; g ~ f",
        GROWTH + "; i + s ~ 1; x1 + x2 + x3 ~ 0*1",
        PANEL + listed("x1 x2 x3", "0*") + "; trait ~~ 0*u",
        PANEL + listed("x1 x2 x3", "e*"),
        FACTORS + "; trait =~ 1*f + 1*g; u =~ 1*f; v =~ 1*g; v ~ u; trait ~~ 0*u",
        FACTORS + listed("f g x1 x2 x3 x4 x5 x6") + "; f ~~ g",
        FACTORS.replace("1*", "") + listed("f g x1 x2 x3 x4 x5 x6"),
        FACTORS + listed("x1 x2 x3 x4 x5 x6"),
        "y1 + y2 ~ x1" + listed("y1 y2", "e*"),
        "y1 + y2 ~ x1; y1 ~~ a*y1; y2 ~~ b*y2; ratio := a / b",
        "y1 ~ 1 + x1" + listed("y1 x1"),
    ],
)
def test_a_text_for_sem_or_cfa_is_read_as_one(text):
    assert parse_lavaan(text) == Model.from_lavaan(text, defaults="sem").statements


def table_of(model):
    return ours(specify(model, HEADER))


@pytest.mark.parametrize("defaults", ["sem", "growth", "lavaan,auto.var,auto.cov.y", "sem,orthogonal"])
def test_a_graph_takes_the_same_defaults(defaults):
    graph = "f -> x1\nf -> x2\ng -> x3\ng -> x4\nh -> x5\nh -> x6\nf -> h\ny1 -> y3\ny2 -> y3\n"
    expected = table_of(Model("f =~ x1 + x2; g =~ x3 + x4; h =~ x5 + x6; h ~ f; y3 ~ y1 + y2", defaults=defaults))
    assert table_of(Model(graph, defaults=defaults)) == table_of(Model(f"{graph}defaults {defaults}")) == expected


def test_orthogonal_as_an_option_a_line_and_a_switch():
    expected = table_of(Model(FACTORS + "; f ~~ 0*g"))
    graph = "f -> x1\nf -> x2\nf -> x3\ng -> x4\ng -> x5\ng -> x6\ncorrelated f g\n"
    for text in (FACTORS + "\n", graph):
        assert table_of(Model(text, orthogonal=True)) == table_of(Model(text + "orthogonal")) == expected
    assert table_of(Model(FACTORS, defaults="cfa, orthogonal = TRUE")) == expected
    assert "f:g" in table_of(Model(FACTORS + "; f ~~ g", orthogonal=True))


def test_the_option_overrides_the_line_and_two_lines_must_agree():
    assert table_of(Model(GROWTH + "; defaults sem", defaults="growth")) == table_of(Model(GROWTH, defaults="growth"))
    with pytest.raises(InputError, match="line 2: `defaults growth` contradicts `defaults sem`"):
        Model(GROWTH + "; defaults sem\ndefaults growth")


def test_an_ordinal_variable_keeps_its_scale_without_auto_var():
    table = table_of(Model("f =~ 1*x1 + x2 + x3; f ~~ f; f ~ 0*1; ordinal x1:x3", defaults="lavaan"))
    assert [table[f"x{k}:x{k}"] for k in (1, 2, 3)] == [1, 1, 1]


def test_keyword_lines_in_lavaan_syntax():
    text = (
        "y1 ~ x1 + x2 +\n latent\nvariables x4\ny2 ~ y1\ncorrelated x1 x4 # as advised\nordinal y2 = no < yes\ncyclic"
    )
    specification = specify(Model(text), HEADER.assign(latent=0.0))
    assert {"x1:x2", "latent:x1", "x1:x4", "latent>y1"} <= ours(specification).keys()
    assert "x2:x4" not in ours(specification)
    assert list(specification.ordinal["y2"]) == ["no", "yes"]
    with pytest.raises(InputError, match=r"line 2: .*Remove `f ~~ 0\*g`"):
        Model(FACTORS + "; f ~~ 0*g\ncorrelated f g")
