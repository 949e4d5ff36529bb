"""One run, from its inputs to its result.

`launch` picks the leading process, on which `driver` has `start` open the run and `loop` carry it out.
"""

from typing import Any, NamedTuple


class Options(NamedTuple):
    """How a run is carried out. None of this changes its draws."""

    threads: int | None = None
    resume: bool = False
    overwrite: bool = False
    progress: bool | None = None  # None shows it only if the run is not over at once
    processes: int | None = None
    pool: Any = None
