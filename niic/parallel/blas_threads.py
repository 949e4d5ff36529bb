"""The threads that BLAS and OpenMP start by themselves."""

import contextlib
import functools
import importlib
import os
import sys
from typing import Any

from niic.parallel.launcher import unless_set

VARIABLES = (
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "GOTO_NUM_THREADS",
    "MKL_NUM_THREADS",
    "BLIS_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)


def set_by_user() -> bool:
    return any(os.environ.get(name) for name in VARIABLES)


def import_numpy_idle() -> None:
    """Import NumPy without its BLAS starting a spinning thread for each core, which every rank would do.

    `sharing` later gives it the rank's share.
    """
    if not set_by_user():
        with unless_set("OPENBLAS_NUM_THREADS", "1"):
            importlib.import_module("numpy")


@functools.lru_cache(maxsize=1)
def _controller(modules: int) -> Any:
    """Find the loaded libraries. That takes milliseconds, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController()


def sharing(threads: int) -> contextlib.AbstractContextManager[Any]:
    """Keep the libraries to one worker's share of the cores, unless the user has chosen for them."""
    if set_by_user():
        return contextlib.nullcontext()
    return _controller(len(sys.modules)).limit(limits=max(threads, 1))
