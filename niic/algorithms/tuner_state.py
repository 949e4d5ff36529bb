"""A tuner's state as the flat set of named arrays that a checkpoint holds.

What an algorithm stores has a version. Whoever changes its names, shapes or meaning raises that version,
and adds a function that turns the arrays of the version before into the new ones.
"""

import dataclasses
import types
import typing
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

Arrays = dict[str, np.ndarray]


class UnfitState(Exception):
    """The arrays of a checkpoint are not those that the algorithm stores. The message says how."""


def versioned(arrays: Arrays, version: int) -> Arrays:
    return {"version": np.array(version), **arrays}


def migrated(saved: Arrays, version: int, migrations: Mapping[int, Callable[[Arrays], Arrays]]) -> Arrays:
    """Return the arrays as `version` has them. `migrations[n]` turns those of version n into n + 1."""
    arrays = dict(saved)
    found = int(arrays.pop("version", 1))  # the first version did not say
    if found > version:
        raise UnfitState(f"a newer niic stored its state as version {found}, and this one reads {version}")
    for step in range(found, version):
        arrays = migrations[step](arrays)
    return arrays


def check_shapes(arrays: Arrays, shapes: Mapping[str, tuple[int, ...]]) -> None:
    """Refuse unless each of these arrays is there, with this shape."""
    for name, shape in shapes.items():
        if (found := _array(arrays, name).shape) != shape:
            raise UnfitState(f"its array {name} has the shape {found}, where the run needs {shape}")


def flatten(record: Any, prefix: str = "") -> Arrays:
    """Return the fields of nested records and tuples of them, under names such as "stack.clock"."""
    arrays: Arrays = {}
    for name in _fields(type(record)):
        value = getattr(record, name)
        if _fields(type(value)):
            arrays |= flatten(value, f"{prefix}{name}.")
        elif isinstance(value, tuple):
            for k, item in enumerate(value):
                arrays |= flatten(item, f"{prefix}{name}.{k}.")
        elif value is not None:
            arrays[prefix + name] = np.array(value)
    return arrays


def rebuild[T](kind: type[T], arrays: Arrays, prefix: str = "") -> T:
    """Undo `flatten`."""
    values: dict[str, Any] = {}
    for name, hint in _fields(kind).items():
        key = prefix + name
        optional = typing.get_origin(hint) in (types.UnionType, typing.Union)
        member = typing.get_args(hint)[0] if optional else hint
        if optional and not any(saved == key or saved.startswith(key + ".") for saved in arrays):
            values[name] = None
        elif typing.get_origin(member) is tuple:
            count = len({saved[len(key) :].split(".")[1] for saved in arrays if saved.startswith(key + ".")})
            values[name] = tuple(
                rebuild(typing.get_args(member)[0], arrays, f"{key}.{k}.") for k in range(count)
            )
        elif _fields(member):
            values[name] = rebuild(member, arrays, key + ".")
        else:
            array = _array(arrays, key)
            values[name] = np.array(array) if array.ndim else array.item()
    return kind(**values)


def _array(arrays: Arrays, name: str) -> np.ndarray:
    if name not in arrays:
        raise UnfitState(f"it has no array {name}")
    return arrays[name]


def _fields(kind: Any) -> dict[str, Any]:
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    return typing.get_type_hints(kind) if is_record else {}
