"""A user's function as machine code, from the cache if it is there."""

import os
import struct
import types
from collections.abc import Callable
from typing import Any

import numpy as np

from niic.compile import Refusal, cache, fingerprint, live_arrays, public_numba, vectorise
from niic.compile.abi import ADDRESS, pack


def link(
    given: Callable[..., Any], arguments: tuple[Any, ...], width: int = 1, tracked: bool = False
) -> cache.LinkedCode:
    """Return the builds of a function, for arguments of these shapes. The first argument is theta.

    The function returns one number, or a tuple of `width` numbers. If `tracked`, it uses the allocator of
    `live_arrays`.
    """
    if os.environ.get("NUMBA_DISABLE_JIT", "0") not in ("", "0"):
        raise Refusal("NUMBA_DISABLE_JIT is set")
    if public_numba.requested():
        raise Refusal(f"{public_numba.SWITCH} is set")
    function = fingerprint.undecorated(given)
    if not (isinstance(function, types.FunctionType) and fingerprint.is_own(function)):
        raise Refusal(f"its type is {type(function).__name__}, and only a def or a lambda can be compiled")
    words = _constants(arguments)
    _, layout = pack(arguments)

    def build() -> cache.ObjectCode:
        from niic.compile import model_compiler

        return model_compiler.compile_model(function, layout, words, width)

    try:
        key = fingerprint.fingerprint((given, layout, words, width, vectorise.variants()))
        code = cache.link(key, build, live_arrays.address_of) if tracked else cache.link(key, build)
    except RecursionError:
        raise Refusal("it reaches too many other functions") from None
    except Exception as error:  # from the linker, or from a numba whose internals have changed
        raise Refusal(f"niic's compiler failed here ({type(error).__name__})") from None
    if code.refusal:
        raise Refusal(code.refusal)
    return code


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
