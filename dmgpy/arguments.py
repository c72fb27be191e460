"""Holding the arguments of public functions to their annotations. It loads no numeric library."""

import functools
import inspect
import math
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import fields
from numbers import Integral, Real
from types import NoneType, UnionType
from typing import Any, Literal, ParamSpec, TypeVar, Union, get_args, get_origin

from dmgpy.errors import InputError, listing

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")

_WORDS = {
    bool: "True or False",
    int: "a whole number",
    float: "a number",
    str: "text",
    Callable: "a function",
    Mapping: "a dict",
    tuple: "a pair",
}
_LISTS = (list, Sequence, Iterable)


class _Mismatch(Exception):
    """A value is not of the annotated type, and has no equal that is."""


def checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """Convert each argument to its annotated type, as 2.0 to 2 or an array to a list, or else raise InputError.

    An argument that is annotated `Any` or `object` is left to the function, as data is left to `as_data`.
    """
    signature = inspect.signature(function)

    @functools.wraps(function)
    def call(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Returned:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            bound.arguments[name] = _argument(name, value, signature.parameters[name].annotation)
        return function(*bound.args, **bound.kwargs)

    return call


def check_fields(instance: Any) -> None:
    """`checked`, for the `__post_init__` of a dataclass that users build."""
    for field in fields(instance):
        object.__setattr__(instance, field.name, _argument(field.name, getattr(instance, field.name), field.type))


def whole_number(value: Any, name: str, least: int = 1, most: float = math.inf) -> int:
    """A count from `least` to `most` as an int, or else InputError. `name` follows "the": "number of chains"."""
    try:
        number = _scalar(value, int)
    except _Mismatch:
        raise InputError(f"the {name} is {value!r}", f"Give a whole number, {least} or more") from None
    if number < least:
        raise InputError(f"the {name} is {number:,}", f"Give {least} or more")
    if number > most:
        raise InputError(f"the {name} is {number:,}", f"Give at most {most:,}")
    return number


def check_choice(name: str, choices: Collection[str], what: str) -> None:
    if name not in choices:
        raise InputError(f"there is no {what} called {name}", f"Choose one of {listing(choices)}")


def flag(name: str) -> str:
    """An argument's name as the command line spells it."""
    return "--" + name.replace("_", "-")


def _argument(name: str, value: Any, annotation: Any) -> Any:
    try:
        return _converted(value, annotation)
    except _Mismatch:
        is_short = isinstance(value, str | Real | NoneType | list | tuple) and len(repr(value)) <= 40
        found = repr(value) if is_short else f"of the type {type(value).__name__}"
        raise InputError(f"the argument `{name}` is {found}", f"Give {_description(annotation)}") from None


def _converted(value: Any, annotation: Any) -> Any:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        for part in parts:
            try:
                return _converted(value, part)
            except _Mismatch:
                continue
        raise _Mismatch
    if kind in (bool, int, float, str, Literal):
        return _scalar(value, str if kind is Literal else kind)
    if kind in _LISTS and parts:
        if isinstance(value, range):
            return value  # which may be too long to list
        return [_converted(item, parts[0]) for item in _items(value)]
    if kind is tuple and parts and ... not in parts:
        if len(items := _items(value)) != len(parts):
            raise _Mismatch
        return tuple(map(_converted, items, parts))
    if kind is Mapping and parts and hasattr(value, "items"):
        return {_converted(key, parts[0]): _converted(item, parts[1]) for key, item in value.items()}
    is_open = (
        kind in (Any, inspect.Parameter.empty) or not isinstance(kind, type) or getattr(kind, "_is_protocol", False)
    )
    if is_open or isinstance(value, kind):
        return value
    raise _Mismatch


def _scalar(value: Any, kind: type) -> Any:
    """A whole number passes for text, as it does for the name of a column."""
    if getattr(value, "shape", None) == ():  # NumPy's scalars
        value = value.item()
    if kind is str and isinstance(value, str | Integral) and not isinstance(value, bool):
        return str(value)
    if kind is bool and isinstance(value, Integral) and value in (0, 1):
        return bool(value)
    if isinstance(value, Real) and not isinstance(value, bool):
        if kind is float:
            return value if isinstance(value, int) else float(value)
        if kind is int and value % 1 == 0:
            return math.floor(value)
    raise _Mismatch


def _items(value: Any) -> list[Any]:
    """One name or number stands for a list of one."""
    if isinstance(value, str | Real) or getattr(value, "shape", None) == ():
        return [value]
    if not isinstance(value, Iterable) or isinstance(value, bytes | Mapping) or len(getattr(value, "shape", ())) > 1:
        raise _Mismatch
    return list(value)


def _description(annotation: Any) -> str:
    kind, parts = get_origin(annotation) or annotation, get_args(annotation)
    if kind in (Union, UnionType):
        return " or ".join(dict.fromkeys(_description(part) for part in parts if part is not NoneType))
    if kind is Literal:
        return f"one of {', '.join(map(str, parts))}"
    if kind in _LISTS:
        return {str: "a list of names", int: "a list of whole numbers"}.get(parts[0], "a list") if parts else "a list"
    return _WORDS.get(kind) or f"a {kind.__module__.partition('.')[0]} {kind.__name__}"
