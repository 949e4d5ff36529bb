"""The kernel through numba's public `njit` alone, for when the internals that niic relies on have changed.

It gives the same numbers. It is compiled afresh in every process, and runs more slowly.
"""

import contextlib
import os
import threading
import warnings
from collections.abc import Callable, Hashable, Iterator
from typing import Any

from niic.compile.fingerprint import translate

SWITCH = "NIIC_PUBLIC_NUMBA"

_lock = threading.RLock()
_translated: dict[Any, Any] = {}
_ready: dict[Hashable, Any] = {}
_warned = threading.Event()


def requested() -> bool:
    return os.environ.get(SWITCH, "0") not in ("", "0")


def warn(error: Exception) -> None:
    if not _warned.is_set():
        cause = f"{type(error).__name__}: {error}".splitlines()[0]
        message = (
            f"niic compiles its sampler in a slower way, since the usual one failed here ({cause:.200}). "
            "The sampler is as right as ever. Reinstalling niic brings a version of numba that suits it."
        )
        warnings.warn(message, RuntimeWarning, stacklevel=1)
        _warned.set()


@contextlib.contextmanager
def jit_enabled() -> Iterator[None]:
    """Suspend NUMBA_DISABLE_JIT. It is set to debug a model, and the kernel cannot be interpreted."""
    from numba import config

    settings: Any = config
    with _lock:
        disabled, settings.DISABLE_JIT = settings.DISABLE_JIT, False
        try:
            yield
        finally:
            settings.DISABLE_JIT = disabled


def dispatcher(function: Callable[..., Any], layout: Hashable, args: tuple[Any, ...]) -> Any:
    """Return `function` compiled for these arguments, whose layout is given."""
    with _lock:
        if (function, layout) not in _ready:
            import numba

            with jit_enabled():
                root = translate(function, _decorate, _translated)
                root.compile(tuple(map(numba.typeof, args)))
            _ready[function, layout] = root
        return _ready[function, layout]


def _decorate(function: Any) -> Any:
    import numba

    from niic.compile import intrinsics

    if hasattr(function, "niic_primitive"):
        return getattr(intrinsics, function.niic_primitive)
    return numba.njit(error_model="numpy", nogil=True)(function)
