"""The threads that BLAS and OpenMP start by themselves.

The sums of BLAS change with its number of threads, so linear algebra that shapes a run goes inside

    with blas_threads.one_thread():
        ...

That takes microseconds, may be nested, and may be used by several threads at once. A library is held from
the first such block that begins after its import, so import scipy.linalg before the block and not in it.
"""

import contextlib
import functools
import importlib
import os
import sys
import threading
from collections.abc import Iterator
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


def one_thread() -> contextlib.AbstractContextManager[None]:
    """Hold the libraries at one thread, whatever the user has chosen for them."""
    return _limit(1)


def sharing(threads: int) -> contextlib.AbstractContextManager[None]:
    """Keep the libraries to one worker's share of the cores, unless the user has chosen for them."""
    return contextlib.nullcontext() if set_by_user() else _limit(max(threads, 1))


_lock = threading.Lock()
_limits: list[tuple[int, int]] = []  # those in force, each with the thread that asked for it
_before: dict[str, tuple[Any, int]] = {}  # by path, each library that is held and the count that it had


@functools.lru_cache(maxsize=1)
def _libraries(modules: int) -> list[Any]:
    """Find the loaded libraries. That takes milliseconds, so it is done again only after an import."""
    from threadpoolctl import ThreadpoolController

    return ThreadpoolController().lib_controllers


@contextlib.contextmanager
def _limit(threads: int) -> Iterator[None]:
    """The lowest limit in force applies, and the last to end puts back the counts that the first found."""
    mine = threads, threading.get_ident()
    with _lock:
        libraries = _libraries(len(sys.modules))
        _limits.append(mine)
        for library in libraries:
            _before.setdefault(library.filepath, (library, library.num_threads))
            _set(library, min(_limits)[0])
    try:
        yield
    finally:
        with _lock:
            _limits.remove(mine)
            own = [limit for limit, thread in _limits if thread == mine[1]]
            for library, count in _before.values():
                _set(library, min(_limits)[0] if _limits else count)
                if len(own) < len(_limits) and _counts_by_thread(library):
                    _set(library, min(own, default=count))
            if not _limits:
                _before.clear()


def _counts_by_thread(library: Any) -> bool:
    """OpenMP has a count for each thread and OpenBLAS one for the process, but builds vary."""
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as fresh:
        return bool(fresh.submit(lambda: library.num_threads).result() != library.num_threads)


def _set(library: Any, threads: int) -> None:
    # For OpenBLAS, the public method of threadpoolctl 3.8 obeys only the first thread that ever called it.
    getattr(library, "_real_set_num_threads", library.set_num_threads)(threads)
