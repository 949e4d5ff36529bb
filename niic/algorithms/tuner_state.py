"""A tuner's state, which is nested records, as the flat set of plain arrays that a checkpoint holds."""

import dataclasses
import types
import typing
from typing import Any, TypeVar

import numpy as np

T = TypeVar("T")


def _fields(kind: Any) -> dict[str, Any]:
    is_record = dataclasses.is_dataclass(kind) or hasattr(kind, "_fields")
    return typing.get_type_hints(kind) if is_record else {}


def flatten(record: Any, prefix: str = "") -> dict[str, np.ndarray]:
    arrays: dict[str, np.ndarray] = {}
    for name in _fields(type(record)):
        value = getattr(record, name)
        if _fields(type(value)):
            arrays |= flatten(value, f"{prefix}{name}.")
        elif value is not None:
            arrays[prefix + name] = np.array(value)
    return arrays


def rebuild(kind: type[T], arrays: dict[str, np.ndarray], prefix: str = "") -> T:
    values: dict[str, Any] = {}
    for name, hint in _fields(kind).items():
        key = prefix + name
        optional = typing.get_origin(hint) in (types.UnionType, typing.Union)
        member = typing.get_args(hint)[0] if optional else hint
        if optional and not any(saved == key or saved.startswith(key + ".") for saved in arrays):
            values[name] = None
        elif _fields(member):
            values[name] = rebuild(member, arrays, key + ".")
        else:
            values[name] = np.array(arrays[key]) if arrays[key].ndim else arrays[key].item()
    return kind(**values)
