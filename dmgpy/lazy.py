"""A package's public names, each imported on first use, so that `dmgpy --help` does not wait for the numeric stack."""

from collections.abc import Mapping
from importlib import import_module
from typing import Any


def import_public(package: str, name: str, homes: Mapping[str, str]) -> Any:
    """For a package's `__getattr__`: import `name` from the module that `homes` gives for it."""
    if name not in homes:
        raise AttributeError(f"module {package!r} has no attribute {name!r}")
    return getattr(import_module(f"{package}.{homes[name]}"), name)
