"""Nothing above `mixed/observation` asks whether data are complete, missing, ordinal or a matrix."""

import ast
import re
from pathlib import Path

import pytest

import dmgpy
from dmgpy.mixed.observation import choose
from dmgpy.mixed.observation.base import Observations

PACKAGE = Path(dmgpy.__file__).parent
BELOW = ("observation", "target", "model", "kernels")
ABOVE = [path for path in PACKAGE.glob("mixed/**/*.py") if path.relative_to(PACKAGE).parts[1] not in BELOW]
ABOVE += [path for folder in ("report", "files", "cli") for path in PACKAGE.glob(f"{folder}/**/*.py")]
ABOVE.remove(PACKAGE / "files/statistical.py")  # whose `levels` are those of a factor in a file
ABOVE.remove(PACKAGE / "report/chain.py")  # whose `coding` is that of a chain graph's predictors


def subclasses(base):
    return {kind for child in base.__subclasses__() for kind in (child, *subclasses(child))}


KINDS = {kind.__name__ for kind in subclasses(Observations)} | {"MarginalDensity", "ProbitDensity", "FimlLikelihood"}
KINDS |= {"DevianceCheck", "PairwiseCheck", "GaussianDensities", "SimulatedDensities", "PropagatedDensities"}
SIGNS = {"n_missing", "missing_cells", "sufficient", "is_complete", "has_means", "pair_counts", "together", "counts"}
SIGNS |= {"ordinal", "levels", "thresholds", "cuts", "coding", "rows_to_augment", "expectation_step"}
SIGNS |= {"mean_weight", "scale_free", "CovarianceData"}
"""Names that give the kind of data away. They may be computed with, but not branched on."""


def signs_in(node):
    """Counting the thresholds, or looking for NaN in the rows, is asking too."""
    names = {part.attr for part in ast.walk(node) if isinstance(part, ast.Attribute) and not is_option(part)}
    names |= {part.id for part in ast.walk(node) if isinstance(part, ast.Name) and part.id == "CovarianceData"}
    keys = (part.slice for part in ast.walk(node) if isinstance(part, ast.Subscript))
    names |= {key.value for key in keys if isinstance(key, ast.Constant)}
    disguise = re.search(
        r"of_kind\('threshold'\)|(isnan|isna|notna|isfinite)\b.*(observations|\.rows\()", ast.unparse(node)
    )
    return names & SIGNS or disguise


def is_option(attribute):
    """What the user wrote, as `model.ordinal`, is read before there are observations."""
    return ast.unparse(attribute.value).split(".")[-1] in ("model", "options", "given")


def conditions(scope):
    for node in ast.walk(scope):
        match node:
            case ast.If() | ast.IfExp() | ast.While() | ast.Assert():
                yield node.test
            case ast.comprehension():
                yield from node.ifs
            case ast.Match():
                yield node.subject
            case ast.BoolOp() | ast.UnaryOp(op=ast.Not()) | ast.Compare() | ast.Call(func=ast.Name(id="bool")):
                yield node


def questions(source):
    """The lines that name a kind, or that branch on a sign of one, directly or through a local variable."""
    tree = ast.parse(source)
    names = ("id", "attr", "name")
    lines = {node.lineno for node in ast.walk(tree) if any(getattr(node, key, None) in KINDS for key in names)}
    for function in (node for node in ast.walk(tree) if isinstance(node, ast.FunctionDef)):
        aliases = set()
        for assignment in (node for node in ast.walk(function) if isinstance(node, ast.Assign)):
            sides = assignment.targets[0], assignment.value
            unpacks = all(isinstance(side, ast.Tuple) for side in sides)
            for target, value in zip(*(side.elts for side in sides), strict=False) if unpacks else [sides]:
                is_copy = not isinstance(value, ast.Call) or ast.unparse(value.func) in ("len", "sum", "any", "all")
                if isinstance(target, ast.Name) and is_copy and not isinstance(value, ast.Dict) and signs_in(value):
                    aliases.add(target.id)
        for test in conditions(function):
            if signs_in(test) or aliases & {node.id for node in ast.walk(test) if isinstance(node, ast.Name)}:
                lines.add(test.lineno)
    return [source.splitlines()[number - 1].strip() for number in sorted(lines)]


def test_nothing_above_the_observations_asks_how_the_data_are_observed():
    found = {path.relative_to(PACKAGE).as_posix(): questions(path.read_text("utf-8")) for path in ABOVE}
    assert len(found) > 60 and choose.OrdinalRows.__name__ in KINDS
    assert {name: lines for name, lines in found.items() if lines} == {}


@pytest.mark.parametrize(
    "line",
    [
        "if block.n_missing: pass",
        "x = 1 if problem.specification.ordinal else 2",
        "x = [block for block in blocks if block.moments.sufficient]",
        "x = isinstance(block, CovarianceMatrix)",
        "if isinstance(data, CovarianceData): pass",
        "x = 'text' * bool(block.coding.levels)",
        "x = block.rows_to_augment is None",
        "x = moments.has_means and 3",
        "a, count = 1, len(specification.of_kind('threshold'))\n    while count: pass",
        "if np.isnan(observations.values).any(): pass",
        "if summary['missing_cells']: pass",
        "from dmgpy.mixed.observation.ordinal.probit import ProbitDensity",
    ],
)
def test_each_way_of_asking_would_be_found(line):
    assert questions(f"def function():\n    {line}")
