import pytest
from hypothesis import given
from hypothesis import strategies as st

from dmgpy.errors import InputError
from dmgpy.syntax.priors import format_prior, parse_priors
from dmgpy.syntax.statements import CoefficientPrior, Degrees, ScalePrior
from tests.syntax.strategies import numbers, pairs, positives


def test_the_language():
    text = """# dmgBayes's prior
        df 3 per-district
        df->true 0 1E1   # names may be keywords
        X → Y\t−1 0 TRUE
        X -> Y -1 NA true
        _INT -> Y .5 2 false
        Y <-> Y 2 True
        X <-> Y -1
        Y <-> X -1
    """
    assert parse_priors(text) == [
        Degrees(3, per_district=True),
        CoefficientPrior("df", "true", 0, 10),
        CoefficientPrior("X", "Y", -1, 1, fixed=True),
        CoefficientPrior("_INT", "Y", 0.5, 2),
        ScalePrior("Y", "Y", 2, fixed=True),
        ScalePrior("X", "Y", -1),
    ]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("\ndf 0", "df is 0, which is not positive"),
        ("\ndf 3 per district", "df 3 per-district"),
        ("X -> Y 0 1\ndf 3", "Move it to the first line"),
        ("df 3\ndf 4", "contradicts `df 3` on line 1"),
        ("X -> Y 0 1\nX -> Y 0 1 true", "contradicts"),
        ("X <-> Y 1\nY <-> X 2", "contradicts"),
        ("\nX -> Y 0 -1", "variance of X -> Y is -1"),
        ("\nY <-> Y 0", "not positive"),
        ("\nX -> Y 0", "MEAN VARIANCE"),
        ("\nX -> Y 1 true", "variance is missing"),
        ("\nX -> Y 0 1 yes", "unexpected `yes`"),
        ("\nX <-> Y 0 1", "entry of U"),
        ("\nX -> Y 0,5 1", "with a point"),
        ("\nX -> Y nan 1", "not a finite number"),
        ("\nY <- X 0 1", "Arrows point right"),
    ],
)
def test_errors(text, message):
    with pytest.raises(InputError, match=f"^p, line 2: .*{message}"):
        parse_priors(text, "p")


@given(st.builds(Degrees, positives, st.booleans()), pairs, numbers, positives, st.booleans())
def test_print_then_parse(degrees, ends, mean, variance, fixed):
    statements = [degrees, CoefficientPrior(*ends, mean, variance, fixed), ScalePrior(*ends, mean, fixed)]
    assert parse_priors("\n".join(map(format_prior, statements))) == statements
