"""The decorators that mark compiled code. None of them imports numba."""

import ctypes
import functools
from collections.abc import Callable, Hashable
from typing import Any

from niic.compile import cache, public_numba
from niic.compile.abi import pack
from niic.compile.fingerprint import fingerprint

_RESULTS: dict[Any, Any] = {None: ctypes.c_int64, int: ctypes.c_int64, float: ctypes.c_double}


def inline[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Mark a small function to be folded into its compiled callers. Python can still call it."""
    vars(function)["niic_inline"] = True
    return function


def fused[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function whose compiled copy may multiply and add in one step, which changes its last digits."""
    vars(function)["niic_fused"] = True
    return function


def primitive[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Mark a function whose compiled body is the LLVM code of the same name in intrinsics.py."""
    vars(function)["niic_primitive"] = function.__name__
    return function


def compiled[**P, R](function: Callable[P, R]) -> Callable[P, R]:
    """Make `function` run as machine code, without the GIL, when Python calls it.

    The plain functions that it calls are compiled with it. It takes positional arrays, numbers, None and
    tuples of them, returns an int, a float or None, and neither allocates nor checks bounds.
    """
    returns = function.__annotations__["return"]
    prototype = ctypes.CFUNCTYPE(_RESULTS[returns], ctypes.c_char_p)

    @functools.cache
    def specialise(layout: Hashable) -> Any:
        """Return the entry point for arguments of this layout, or None if only public numba is to be had."""

        def build() -> cache.ObjectCode:
            with public_numba.jit_enabled():
                from niic.compile import lowering

                return lowering.entry_point(function, layout, returns)

        if public_numba.requested():
            return None
        key = fingerprint((function, layout, str(returns)))
        assert key.complete, f"{function.__name__} reaches a value that cannot be put in a cache key"
        try:
            code = cache.link(key, build)
        except Exception as error:  # numba's internals may change with any release
            public_numba.warn(error)
            return None
        entry = prototype(code.addresses["entry"])
        entry.owner = code  # type: ignore[attr-defined]
        return entry

    @functools.wraps(function)
    def call(*args: Any) -> Any:
        image, layout = pack(args)
        entry = specialise(layout)
        result = entry(image) if entry else public_numba.dispatcher(function, layout, args)(*args)
        return None if returns is None else result

    return call  # type: ignore[return-value]
