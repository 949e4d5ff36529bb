"""What the environment says about where this process runs. Importing this loads neither MPI nor NumPy."""

import contextlib
import math
import os
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple


class Launcher(NamedTuple):
    name: str
    variable: str  # the one by which it is known
    size: int | None  # None where only MPI can tell
    rank: int | None
    library: str | None  # the major version of the libmpi that speaks to it, if that is known


OPEN_MPI, MPICH = "40", "12"
# Each has a name, the variables of its size and rank, and a library. Under Slurm, mpirun starts its own
# helpers with srun, so its variables come first.
KNOWN = [
    ("Open MPI's launcher", "OMPI_COMM_WORLD_SIZE", "OMPI_COMM_WORLD_RANK", OPEN_MPI),
    ("An MPICH-style launcher", "PMI_SIZE", "PMI_RANK", MPICH),
    ("An MPICH-style launcher", None, "PMI_ID", MPICH),
    ("Cray's launcher", None, "PALS_RANKID", MPICH),
    ("Slurm's srun", "SLURM_STEP_NUM_TASKS", "SLURM_PROCID", None),
    ("An MPICH-style launcher", None, "PMI_RANK", MPICH),
    ("A PMIx launcher", None, "PMIX_RANK", None),
]


def detect() -> Launcher | None:
    """Return the launcher that may have started this process as one of several.

    NIIC_MPI=0 ignores any launcher, and NIIC_MPI=1 assumes one.
    """
    choice = os.environ.get("NIIC_MPI")
    if choice == "0":
        return None
    for name, size, rank, library in KNOWN:
        if _number(size or rank) is not None:
            # Open MPI always speaks PMIx. MPICH does only if it was built to, and its wheel was not.
            library = library or (OPEN_MPI if "PMIX_RANK" in os.environ else None)
            if (found := Launcher(name, size or rank, _number(size), _number(rank), library)).size != 1:
                return found
            break
    return Launcher("The launcher", "NIIC_MPI", None, None, None) if choice == "1" else None


def _number(variable: str | None) -> int | None:
    text = os.environ.get(variable or "", "")
    return int(text) if text.isdecimal() else None


@contextlib.contextmanager
def unless_set(name: str, value: str) -> Iterator[None]:
    """Give an environment variable this value for a while, if the user has given it none."""
    with contextlib.ExitStack() as undo:
        if name not in os.environ:
            os.environ[name] = value
            undo.callback(os.environ.pop, name)
        yield


def allowed_cores() -> frozenset[int]:
    if hasattr(os, "sched_getaffinity"):
        return frozenset(os.sched_getaffinity(0))
    return frozenset(range(os.cpu_count() or 1))


def cores() -> int:
    """Return how many cores this process may keep busy, within a container's quota."""
    count = len(allowed_cores())
    try:
        quota, period = Path("/sys/fs/cgroup/cpu.max").read_text().split()
        return min(count, math.ceil(int(quota) / int(period)))
    except OSError, ValueError:
        return count
