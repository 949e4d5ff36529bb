"""The data, as the user's functions receive it."""

import dataclasses
import hashlib
import numbers
from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any

import numpy as np

from niic.priors import by_name


def read_only(data: Any) -> Any:
    """Return `data` with each array contiguous and locked. The caller's own arrays stay writeable."""
    if isinstance(data, list) and data:
        if all(isinstance(item, numbers.Real) for item in data):
            return read_only(np.array(data))
        if all(isinstance(item, list) and len(item) == len(data[0]) for item in data):
            table = np.array(data, dtype=object)
            if all(isinstance(cell, numbers.Real) for cell in table.flat):
                return read_only(np.array(data))
        if all(isinstance(item, np.ndarray | numbers.Real) for item in data):
            return read_only(tuple(data))
    if isinstance(data, tuple):
        items = [read_only(item) for item in data]
        return data._make(items) if hasattr(data, "_make") else tuple(items)
    if type(data) in (np.ndarray, np.memmap):
        view = np.require(data, data.dtype.newbyteorder("="), ["C", "A", "E"]).view()
        if view.nbytes < 2**22 and not view.dtype.hasobject:
            # A vector load that straddles two cache lines costs twice as much.
            room = np.empty(view.nbytes + 64, np.uint8)
            view = np.ndarray(view.shape, view.dtype, room, -room.ctypes.data % 64)
            view[...] = data
        view.flags.writeable = False
        return view
    return data


def digest(data: Any) -> str:
    """Return a hash of the data's content that is the same on every host."""
    if isinstance(data, tuple):
        content = " ".join(map(digest, data)).encode()
    elif isinstance(data, dict):
        content = digest(tuple(data.items())).encode()
    elif isinstance(data, SimpleNamespace):
        return digest(vars(data))
    elif dataclasses.is_dataclass(data) and not isinstance(data, type):
        return digest({field.name: getattr(data, field.name, None) for field in dataclasses.fields(data)})
    elif isinstance(data, np.ndarray) and hasattr(data, "mask"):
        return digest((np.ma.getmaskarray(data), np.ma.compressed(data)))
    elif isinstance(data, np.ndarray) and not data.dtype.hasobject:
        body = hashlib.sha256(np.ascontiguousarray(data).reshape(-1).view(np.uint8).data).hexdigest()
        content = f"{data.dtype} {data.shape} {body}".encode()
    elif data is None or isinstance(data, numbers.Number | str):
        content = str(data).encode()
    elif isinstance(data, np.ndarray | list):
        content = digest(tuple(data if isinstance(data, list) else data.flat)).encode()
    elif hasattr(data, "__array__"):
        return digest(np.asarray(data))
    else:
        # An object of any other kind is known only by the values that the model computes from it.
        content = type(data).__qualname__.encode()
    return hashlib.sha256(content).hexdigest()


def accepts(function: Callable[..., Any], count: int, keys: Collection[str] = ()) -> bool:
    """Say whether `function` can be called with so many positional arguments, and these keywords."""
    try:
        by_name.declared(getattr(function, "py_func", function)).bind(*range(count), **dict.fromkeys(keys))
    except TypeError:
        return False
    except ValueError:  # a built-in that does not tell
        pass
    return True
