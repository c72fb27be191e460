"""The architecture of docs/architecture.md holds."""

import ast
import tomllib
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

import dmgpy

ROOT = Path(__file__).parents[1]
# For each package, its modules and folders from the top down. Each may import only those after it.
LAYERS = {
    "dmgpy": [
        "cli",
        "report",
        "files",
        "implications",
        "learning",
        "mixed",
        "chain",
        "covariance",
        "sampling",
        "graphs",
        "syntax",
        "data",
        "arguments",
        "results",
        "tables",
        "dense",
        "compiled",
        "kernel_cache",
        "spelling",
        "lazy",
        "errors",
    ],
    "dmgpy.mixed": [
        "invariance",
        "power",
        "analysis",
        "evidence",
        "fitting",
        "checking",
        "posterior",
        "held_out",
        "implied_summary",
        "estimates",
        "intraclass",
        "robust",
        "jackknife",
        "inference_data",
        "power_scaling",
        "model_warnings",
        "mcmc",
        "problem",
        "observation",
        "target",
        "model",
        "kernels",
    ],
    "dmgpy.chain": [
        "simulation",
        "experiments",
        "fitting",
        "results",
        "tables",
        "discoveries",
        "guess",
        "samplers",
        "hyperparameters",
        "priors",
        "independent",
        "laplace",
        "model",
        "parameters",
        "coding",
        "compositions",
        "labelled",
        "mgig",
        "matrices",
    ],
    "dmgpy.chain.experiments": [
        "design",
        "results",
        "bound",
        "baselines",
        "misspecification",
        "plan",
        "choices",
        "covariates",
        "regions",
        "problem",
        "limited",
        "search",
    ],
}


def module_name(path):
    return ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__")


MODULES = {module_name(path): ast.parse(path.read_text("utf-8")) for path in ROOT.glob("dmgpy/**/*.py")}


def imports(tree):
    """The package's own modules that a module imports, at its top or later."""
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module in MODULES:
            dotted = (f"{node.module}.{name.name}" for name in node.names)
            yield from (name if name in MODULES else node.module for name in dotted)
        elif isinstance(node, ast.Import):
            yield from (name.name for name in node.names if name.name in MODULES)


@pytest.mark.parametrize("package", LAYERS)
def test_imports_point_down_the_layers(package):
    inside = {
        name: name.removeprefix(f"{package}.").split(".")[0] for name in MODULES if name.startswith(f"{package}.")
    }
    inside.pop("dmgpy.__main__", None)
    assert set(inside.values()) <= set(LAYERS[package])
    depth = {name: LAYERS[package].index(layer) for name, layer in inside.items()} | {package: -1}
    pairs = [(name, imported) for name in inside for imported in imports(MODULES[name]) if imported in depth]
    assert [(name, imported) for name, imported in pairs if depth[imported] < depth[name]] == []


def test_imports_have_no_cycle():
    graph = {name: set(imports(tree)) - {name, "dmgpy"} for name, tree in MODULES.items()}
    assert len(list(TopologicalSorter(graph).static_order())) == len(MODULES)


def test_only_the_command_line_prints():
    printing = {name for name, tree in MODULES.items() for node in ast.walk(tree) if getattr(node, "id", "") == "print"}
    assert {name.split(".")[1] for name in printing} == {"cli"}


def test_every_public_name_is_there_and_in_the_manual():
    manual = (ROOT / "docs/python.md").read_text("utf-8")
    assert [name for name in dmgpy.__all__ if not getattr(dmgpy, name).__doc__ or f"`{name}" not in manual] == []


def test_the_wheel_lists_every_package():
    listed = tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"]
    found = {module_name(path) for path in ROOT.glob("dmgpy/**/__init__.py")}
    assert set(listed) == found | {"dmgpy.examples", "dmgpy.grammars"}
