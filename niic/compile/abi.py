"""Python values laid out as numba lays them out, so that compiled code can take them by one address."""

import ctypes
import functools
import math
import struct
from collections.abc import Callable, Hashable
from typing import Any

import numpy as np

ADDRESS = 4  # the word of an array's image that points to its elements

_view: Callable[[Any], ctypes.c_char] = ctypes.c_char.from_buffer
_address, _word = ctypes.addressof, struct.Struct("q").pack


RECENT, RECENT_BYTES = 64, 1 << 19  # images that are kept, and the most memory that each may keep alive
_lasting: set[type] = set()
_recent: dict[int, tuple[object, bytes, Hashable]] = {}


def lasting[T: type](kind: T) -> T:
    """Mark a named tuple that goes to many small calls, which are quicker than packing it each time."""
    _lasting.add(kind)
    return kind


def _size(value: object) -> int:
    return sum(map(_size, value)) if isinstance(value, tuple) else getattr(value, "nbytes", 0)


@functools.lru_cache(4096)
def _header(dtype: np.dtype, shape: tuple[int, ...]) -> tuple[bytes, bytes, Hashable]:
    """Return the words of an array before and after its address, and its layout."""
    strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    before = struct.pack("4q", 0, 0, math.prod(shape), dtype.itemsize)
    after = struct.pack(f"{2 * len(shape)}q", *shape, *strides)
    return before, after, ("array", dtype.str if dtype.names is None else dtype, len(shape))


def pack(value: object) -> tuple[bytes, Hashable]:
    """Return the memory image of an array, a number, None or a nest of tuples of them, and its layout.

    Every field is eight bytes wide, so there is no padding. The image points into the arrays, which
    the caller must keep alive. `lowering.numba_type` turns the layout into the matching type.
    """
    if isinstance(value, np.ndarray):
        flags = value.flags
        if not flags.c_contiguous:
            raise TypeError("compiled code takes only C-contiguous arrays")
        before, after, layout = _header(value.dtype, value.shape)
        # The buffer gives the address five times as fast, but only of memory that can be written.
        address = _address(_view(value)) if flags.writeable and value.size else value.ctypes.data
        return before + _word(address) + after, layout
    if isinstance(value, tuple):
        if known := _recent.get(id(value)):
            return known[1:]
        images, layouts = zip(*map(pack, value)) if value else ((), ())
        image, layout = b"".join(images), (type(value), *layouts)
        if type(value) in _lasting and _size(value) < RECENT_BYTES:
            if len(_recent) >= RECENT:
                _recent.clear()
            _recent[id(value)] = value, image, layout
        return image, layout
    if isinstance(value, int | np.integer | np.bool_):
        return _word(int(value)), "int64"
    if isinstance(value, float | np.floating):
        return struct.pack("d", value), "float64"
    if value is None:
        return bytes(8), "none"
    raise TypeError(f"compiled code cannot take a {type(value).__name__}")
