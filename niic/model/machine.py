"""A user's function as machine code, from the cache if it is there."""

import functools
import hashlib
import struct
import types
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np

from niic.compile import cache, fingerprint, vectorise
from niic.compile.abi import pack
from niic.model.callbacks import Callback, Source

BUILDS = ("fast", "strict")
ADDRESS = 4  # the word of an array's image that points to its elements


class Refusal(Exception):
    """The function cannot be compiled. The text goes on from "because"."""


def builds(source: Source) -> tuple[Callback, Callback, Source]:
    """Return the fast build, the strict build, and the function without any decorators of numba's."""
    function = fingerprint.undecorated(source.function)
    if not (isinstance(function, types.FunctionType) and fingerprint.is_own(function)):
        raise Refusal(f"its type is {type(function).__name__}, and only a def or a lambda can be compiled")
    arguments = (np.empty(source.n_parm), *source.arguments)
    words = _constants(arguments)
    _, layout = pack(arguments)

    def build() -> cache.ObjectCode:
        from niic.compile import model_compiler

        return model_compiler.compile_model(function, layout, words)

    try:
        key = fingerprint.fingerprint((source.function, layout, words, _recipe()))
        library = cache.link(key, build)
    except RecursionError:
        raise Refusal("it reaches too many other functions") from None
    except RuntimeError as error:  # from the linker
        raise Refusal(f"its machine code cannot be linked ({str(error).strip():.200})") from None
    if library.refusal:
        raise Refusal(library.refusal)
    fast, strict = (
        with_arguments(Callback(library.addresses[name], owner=library), source) for name in BUILDS
    )
    return fast, strict, without_decorators(source) if key.decorated else source


def without_decorators(source: Source) -> Source:
    """Return a copy that the interpreter runs all of, checking every index, or `source` if it is one."""
    function = fingerprint.undecorated(source.function)
    if isinstance(function, types.FunctionType) and fingerprint.fingerprint(source.function).decorated:
        return replace(source, function=fingerprint.translate(function, lambda twin: twin, {}))
    return source


def with_arguments(callback: Callback, source: Source) -> Callback:
    image, _ = pack((np.empty(source.n_parm), *source.arguments))
    memory = np.frombuffer(image, np.int64).copy()
    return Callback(callback.address, memory.ctypes.data, (callback.owner, memory, source.arguments))


def _constants(value: Any) -> tuple[int | None, ...]:
    """Return the words of `pack(value)` that go into the machine code, with None for the others.

    Knowing every shape and whole number lets the compiler prove most indices in range, and check the rest.
    """
    if isinstance(value, tuple):
        return tuple(word for item in value for word in _constants(item))
    if type(value) is np.ndarray and value.dtype.kind in "biufcV" and not value.dtype.hasobject:
        image, _ = pack(value)
        words: list[int | None] = list(struct.unpack(f"{len(image) // 8}q", image))
        words[ADDRESS] = None
        return tuple(words)
    if isinstance(value, float | np.floating):
        return (None,)
    if value is None or (isinstance(value, int | np.integer | np.bool_) and abs(int(value)) < 2**63):
        return (int(value or 0),)
    kind = f"an array of {value.dtype}" if type(value) is np.ndarray else f"a {type(value).__name__}"
    raise Refusal(f"its data holds {kind}, and compiled code takes only NumPy arrays, numbers and tuples")


@functools.cache
def _recipe() -> bytes:
    sources = b"".join(
        Path(cache.__file__).with_name(name).read_bytes()
        for name in ("model_compiler.py", "bounds_checks.py", "vectorise.py")
    )
    return hashlib.sha256(sources + repr(vectorise.variants()).encode()).digest()
