"""What a function reaches: its fingerprint for the cache, and a copy of it that numba can compile.

Both come from `reached`, and the copy sees nothing else, so no value can enter machine code without
having entered its key.
"""

import contextlib
import dis
import functools
import hashlib
import sys
import types
from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

import numpy as np

# numba has its own versions of these packages' functions. Their versions are part of every key.
_PINNED = sys.stdlib_module_names | {"numpy", "numba"}
LIBRARIES = _PINNED | {"scipy"}
_LOAD_GLOBAL = dis.opmap["LOAD_GLOBAL"]
_SCALARS = (str, int, float, complex, np.generic, np.dtype, slice, range, type(None), type(...))


class Fingerprint(NamedTuple):
    digest: str
    complete: bool  # False if some value is known only by its type, so that no code may be cached
    decorated: bool  # whether any function has one of numba's decorators


@functools.lru_cache(4096)
def _names(code: types.CodeType) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """Return the globals that `code` reads, and the names that may be attributes."""
    read, attributes, high = [], list(code.co_names), 0
    # By hand, because dis.get_instructions would take a tenth of a warm start.
    for op, argument in zip(code.co_code[::2], code.co_code[1::2]):
        if op == _LOAD_GLOBAL:
            read.append(code.co_names[(high | argument) >> 1])
        high = (high | argument) << 8 if op == dis.EXTENDED_ARG else 0
    for constant in code.co_consts:
        if isinstance(constant, types.CodeType):
            read += _names(constant)[0]
            attributes += _names(constant)[1]
    return tuple(dict.fromkeys(read)), tuple(dict.fromkeys(attributes))


def _rebound(code: types.CodeType) -> set[str]:
    return {op.argval for op in dis.get_instructions(code) if op.opname in ("STORE_GLOBAL", "STORE_DEREF")}


def reached(function: types.FunctionType) -> dict[str, Any]:
    """Return the global and enclosed variables that `function` reads."""
    scope = function.__globals__
    values = {name: scope[name] for name in _names(function.__code__)[0] if name in scope}
    for name, cell in zip(function.__code__.co_freevars, function.__closure__ or ()):
        with contextlib.suppress(ValueError):  # not assigned yet
            values[name] = cell.cell_contents
    return values


def undecorated(value: Any) -> Any:
    """Return the function inside one of numba's decorators, or else `value`."""
    if type(value).__module__.startswith("numba."):
        return getattr(value, "py_func", None) or getattr(value, "_pyfunc", None) or value
    return value


def _package(value: Any) -> str:
    if isinstance(value, types.FunctionType):
        name = value.__globals__.get("__name__")
    else:
        name = value.__name__ if isinstance(value, types.ModuleType) else getattr(value, "__module__", None)
    return "" if name == "__main__" else str(name).partition(".")[0]


def is_own(value: object) -> bool:
    """Say whether this is a function or module whose source is compiled, rather than known to numba."""
    return isinstance(value, types.FunctionType | types.ModuleType) and _package(value) not in LIBRARIES


def _members(module: types.ModuleType, attributes: Iterable[str]) -> dict[str, Any]:
    if _package(module) in ("numpy", "numba", "math", "cmath", "operator"):
        return {}
    return {name: getattr(module, name) for name in attributes if hasattr(module, name)}


def _is_table(value: object) -> bool:
    return type(value) is list and len(value) <= 200 and all(type(item) in (int, float) for item in value)


def fingerprint(root: object, state: bool = True) -> Fingerprint:
    """Return a hash of every piece of code and every value that `root` reaches.

    Without `state`, it leaves out what may change between two calls of an unchanged model: lists,
    rebound variables and the insides of installed packages.
    """
    digest = hashlib.sha256()
    seen: dict[Any, int] = {}
    complete, decorated = True, False

    def add(value: Any, attributes: tuple[str, ...] = ()) -> None:
        nonlocal complete, decorated
        if undecorated(value) is not value:
            value, decorated = undecorated(value), True
        digest.update(type(value).__name__.encode())
        if isinstance(value, bytes):
            digest.update(b"%d:%b" % (len(value), value))
        elif isinstance(value, _SCALARS) and type(value).__module__.partition(".")[0] in (
            "builtins",
            "numpy",
        ):
            add(
                value.tobytes() + str(value.dtype).encode()
                if isinstance(value, np.generic)
                else ascii(value).encode()
            )
        elif isinstance(value, tuple) or (state and _is_table(value)):
            add(repr((len(value), getattr(value, "_fields", None))).encode())
            for item in value:
                add(item, attributes)
        elif isinstance(value, types.CodeType):
            counts = value.co_argcount, value.co_kwonlyargcount, value.co_flags
            add(repr((counts, value.co_names, value.co_varnames, value.co_freevars)).encode())
            add((value.co_code, value.co_exceptiontable, value.co_consts))
        elif isinstance(value, types.ModuleType):
            add(_package(value) and value.__name__)
            if seen.setdefault((value, attributes), place := len(seen)) == place:
                add(tuple(_members(value, attributes).items()), attributes)
            add(seen[value, attributes])
        elif is_own(value) and (state or "site-packages" not in value.__code__.co_filename):
            if seen.setdefault(value, place := len(seen)) == place:
                written = () if state else _rebound(value.__code__)
                marks = [mark for mark in vars(value).items() if mark[0].startswith("niic_")]
                add((value.__code__, value.__defaults__, *(value.__kwdefaults__ or {}).items(), *marks))
                used = [each for each in reached(value).items() if each[0] not in written]
                add(tuple(used), _names(value.__code__)[1])
            add(seen[value])
        elif type(value) is np.ndarray and not value.dtype.hasobject:
            add(repr((value.dtype, value.shape, np.isfortran(value))).encode() + value.tobytes())
        elif isinstance(value, frozenset):
            add(tuple(sorted(value, key=repr)))
        elif isinstance(value, type) and issubclass(value, tuple) and hasattr(value, "_fields"):
            add((value.__name__, value._fields, value.__new__.__defaults__))
        else:
            name = getattr(value, "__name__", None) if callable(value) else None
            home = sys.modules.get(getattr(value, "__module__", None) or "")
            pinned = (
                home is not None and _package(home) in _PINNED and getattr(home, str(name), None) is value
            )
            complete &= pinned
            add((type(value).__qualname__, str(name), home.__name__ if home and pinned else None))

    add(root)
    return Fingerprint(digest.hexdigest(), complete, decorated)


def translate(function: Any, decorate: Callable[[Any], Any], done: dict[Any, Any]) -> Any:
    """Return `decorate` of a copy of `function` that calls such copies of the functions it reaches.

    The copies have their own arrays, which `done` keeps alive.
    """

    def convert(value: Any, attributes: tuple[str, ...]) -> Any:
        value = undecorated(value)
        if isinstance(value, types.ModuleType) and is_own(value):
            if (value, attributes) not in done:
                twin = done[value, attributes] = types.ModuleType(value.__name__)
                for name, member in _members(value, attributes).items():
                    setattr(twin, name, convert(member, attributes))
            return done[value, attributes]
        if is_own(value):
            return translate(value, decorate, done)
        if isinstance(value, tuple) or _is_table(value):
            return getattr(value, "_make", tuple)(convert(item, attributes) for item in value)
        return value.copy("A") if type(value) is np.ndarray else value

    function = undecorated(function)
    if function not in done:
        code = function.__code__
        scope = {"__builtins__": function.__builtins__}
        cells = {name: types.CellType() for name in code.co_freevars}
        twin = types.FunctionType(
            code, scope, function.__name__, function.__defaults__, tuple(cells.values())
        )
        twin.__kwdefaults__ = function.__kwdefaults__
        vars(twin).update({name: mark for name, mark in vars(function).items() if name.startswith("niic_")})
        done[function] = decorate(twin)
        for name, value in reached(function).items():
            converted = convert(value, _names(code)[1])
            if name in cells:
                cells[name].cell_contents = converted
            else:
                scope[name] = converted
    return done[function]
