"""Compiled kernels on disk, each in a folder named for everything that its machine code depends on.

Numba's key covers only the kernel's file, so it misses a change to a callee, a constant or a tuple's fields in another.
Its cache also raises on a damaged file or a full disk. Here both are a miss.
"""

import hashlib
import inspect
import os
import pickle
import re
import shutil
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path
from types import CodeType
from typing import Any

import llvmlite
import numba
import numpy as np
import platformdirs
from numba.core import caching, compiler, serialize

UNUSED_DAYS = 30
"""A folder that no run has used for so long is removed when some kernel is next compiled."""


class KernelCache(caching.NullCache):
    """What a numba dispatcher asks before it compiles `function` for a signature, and tells afterwards."""

    def __init__(self, function: Callable) -> None:
        self.function = function

    def load_overload(self, signature: Any, context: Any) -> Any:
        context.refresh()
        with suppress(Exception):  # unpickling a damaged file can raise anything
            folder = self._folder(signature, context)
            checksum, payload = _files(folder).load(folder.name)
            if checksum == _digest(payload):  # damaged machine code would crash, or give wrong numbers
                return compiler.CompileResult._rebuild(context, *pickle.loads(payload))
        return None

    def save_overload(self, signature: Any, result: Any) -> None:
        if result.library.has_dynamic_globals:  # addresses in this process
            return
        payload = serialize.dumps(result._reduce())
        with suppress(OSError):
            folder = self._folder(signature, result.target_context)
            _prune(folder.parent)
            files = _files(folder)
            files.flush()  # the index may be damaged
            files.save(folder.name, (_digest(payload), payload))

    def _folder(self, signature: Any, context: Any) -> Path:
        """The kernel's folder in the first cache that can be written. It is marked as used now."""
        processor = context.codegen().magic_tuple()
        versions = sys.version, numba.__version__, llvmlite.__version__, np.__version__
        arguments = [_describe_type(argument) for argument in signature]
        key = _digest(repr((processor, versions, arguments, fingerprint(self.function))).encode())
        for root in _roots():
            with suppress(OSError):
                (root / key).mkdir(parents=True, exist_ok=True)
                os.utime(root / key)
                return root / key
        raise OSError("no cache folder can be written")


def fingerprint(function: Callable) -> str:
    """A hash of a kernel's bytecode and options, and of each function and constant that it reaches in its package.

    Comments, line numbers and the package's path do not count, and neither does code that the kernel never calls.
    """
    package, described = function.__module__.partition(".")[0], set()

    def describe(value: Any, names: tuple[str, ...] = ()) -> Any:
        """`names` are those that the calling code uses, which may be attributes of a module or a class."""
        if isinstance(value, np.ndarray):
            return str(value.dtype), value.shape, value.strides, _digest(value.tobytes())
        if isinstance(value, tuple):
            return getattr(value, "_fields", ()), [describe(item) for item in value]
        if isinstance(value, set | frozenset):
            return sorted(map(repr, value))
        if isinstance(value, CodeType):
            return value.co_code, value.co_names, value.co_varnames, describe(value.co_consts)
        if not hasattr(value, "__name__"):
            return repr(value)
        name = value.__name__ if inspect.ismodule(value) else f"{getattr(value, '__module__', '')}.{value.__name__}"
        if name.partition(".")[0] != package or (id(value), names) in described:
            return name
        described.add((id(value), names))
        if inspect.ismodule(value) or inspect.isclass(value):
            attributes = [describe(getattr(value, used), names) for used in names if hasattr(value, used)]
            return name, getattr(value, "_fields", ()), getattr(value, "_field_defaults", {}), attributes
        return name, describe_function(value)

    @cache
    def describe_function(wrapper: Any) -> str:
        plain = inspect.unwrap(wrapper)
        names = tuple(_names(plain.__code__))
        reached = [plain.__globals__[name] for name in names if name in plain.__globals__]
        reached += [cell.cell_contents for cell in plain.__closure__ or ()]
        options = describe(tuple(sorted(getattr(wrapper, "targetoptions", {}).items())))
        parts = [describe(plain.__code__), describe(plain.__defaults__), *(describe(value, names) for value in reached)]
        return _digest(repr((options, parts)).encode())

    return repr(describe(function))


def _names(code: CodeType) -> Iterator[str]:
    """The global names and attributes that some code uses, with those of the functions defined inside it."""
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)


def _describe_type(kind: Any) -> Any:
    """A numba type's name leaves out the fields of a named tuple, whose order the machine code depends on."""
    if hasattr(kind, "types"):  # a tuple
        home = kind.instance_class.__module__ if hasattr(kind, "instance_class") else None
        return str(kind), home, getattr(kind, "fields", ()), [_describe_type(member) for member in kind.types]
    return str(kind)


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:16]


def _files(folder: Path) -> Any:
    return caching.IndexDataCacheFile(str(folder), "kernel", source_stamp=None)


def _roots() -> list[Path]:
    roots = [os.environ.get("DMGPY_CACHE"), platformdirs.user_cache_dir("dmgpy"), Path(__file__).parent / "__pycache__"]
    return [Path(root) for root in roots if root]


@cache
def _prune(root: Path) -> None:
    """Remove long unused folders that are named by a key and hold compiled kernels, and nothing else."""
    oldest = time.time() - UNUSED_DAYS * 24 * 3600
    for folder in root.iterdir():
        with suppress(OSError):
            if re.fullmatch("[0-9a-f]{16}", folder.name) and folder.stat().st_mtime < oldest:
                files = [path for path in folder.rglob("*") if not path.is_dir()]
                if files and all({".nbi", ".nbc"} & set(path.suffixes) for path in files):
                    shutil.rmtree(folder)
