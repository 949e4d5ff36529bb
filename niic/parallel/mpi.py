"""Joining the ranks of a launcher, and passing messages without hogging a core."""

import contextlib
import functools
import os
import pickle
import site
import subprocess
import sys
import threading
import time
import traceback
import warnings
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any

from niic.errors import MachineError
from niic.parallel import blas_threads
from niic.parallel.launcher import Launcher, allowed_cores, cores, unless_set
from niic.parallel.signals import Signals

if TYPE_CHECKING:
    from niic.state import Matrix

WINDOW = 1 << 19  # doubles of shared memory for the board; a larger board goes by messages
EAGER = 2e-3  # seconds for which a rank with a core to itself polls without sleeping
LONGEST_SLEEP = 0.005
SPARE_SLEEP = 0.03  # a rank that has no core of its own interrupts a working one each time it looks
ALONE = "To run this process on its own, set NIIC_MPI=0."
PATIENCE = 3  # seconds for which rank 0 waits for the others before it says so
WATCH_SECONDS = 1.0  # between two looks at whether a neighbouring rank is alive


def _places(version: str | None) -> str:
    """Return where to seek a libmpi: a wheel's, the system's, Debian's MPICH, then any that is there."""
    prefixes = [os.path.join(prefix, "lib") for prefix in (sys.prefix, site.getuserbase())]
    name = ("libmpi.{}.dylib" if sys.platform == "darwin" else "libmpi.so.{}").format(version)
    matching = [*(os.path.join(prefix, name) for prefix in prefixes), name, name.replace("mpi", "mpich")]
    return os.pathsep.join([*matching, *prefixes, ""] if version else [*prefixes, ""])


def _started(launcher: Launcher) -> str:
    what = f"{launcher.size} ranks" if launcher.size else "this process as a rank"
    return f"{launcher.name} started {what} ({launcher.variable})"


@contextlib.contextmanager
def _saying_if_slow(launcher: Launcher) -> Iterator[None]:
    """Explain a long wait. That takes another process, since MPI holds the interpreter while it starts."""
    if launcher.rank:
        yield
        return
    line = f"{_started(launcher)}, and niic is waiting for the others to run it too. {ALONE}"
    code = f"import select, sys; select.select([0], [], [], {PATIENCE})[0] or sys.exit(sys.argv[1])"
    with subprocess.Popen([sys.executable, "-IS", "-c", code, line], stdin=subprocess.PIPE) as timer:
        try:
            yield
        finally:
            timer.kill()


def _alive(pid: int) -> bool:
    try:
        os.kill(pid, 0)
    except OSError:
        return False
    return True


def _start(launcher: Launcher) -> Any:
    """Start the MPI library that speaks to this launcher, unless the user has chosen or started one."""
    import mpi4py

    if "mpi4py.MPI" not in sys.modules:
        mpi4py.rc(initialize=False, finalize=True)
    try:
        with unless_set("MPI4PY_LIBMPI", _places(launcher.library)):
            from mpi4py import MPI
    except (ImportError, RuntimeError) as error:
        raise MachineError(
            f"{_started(launcher)}, but mpi4py finds no MPI library for it. "
            f"Load your cluster's MPI module, or install niic[mpi] and use its mpirun. {ALONE}\n{error}"
        ) from None
    if not MPI.Is_initialized():
        # Open MPI 5 prints errors as it tries UCX for the shared window. A mismatch gets our own message.
        with unless_set("OMPI_MCA_osc", "^ucx"), warnings.catch_warnings(action="ignore"):
            MPI.Init_thread(MPI.THREAD_SERIALIZED)
    return MPI


class World:
    """All the ranks. Making it is a collective act."""

    member = "rank"
    if_different = (
        "Ranks share one run, so they need the same likelihood and data; seed any data that the script "
        "simulates. For a separate run on each rank, set NIIC_MPI=0."
    )

    def __init__(self, launcher: Launcher) -> None:
        self._mpi = mpi = _start(launcher)
        self.rank, self.size = mpi.COMM_WORLD.rank, mpi.COMM_WORLD.size
        if self.size != (launcher.size or self.size) or self.size <= (launcher.rank or 0):
            library = " ".join(mpi.Get_library_version().splitlines()[0].split(",")[0].split()).rstrip("\0")
            raise MachineError(
                f"{_started(launcher)}, but mpi4py sees "
                f"{self.size}: its MPI library ({library}) does not match the launcher, so the ranks would "
                "each run alone. Use that library's mpirun, set MPI4PY_LIBMPI to the path of the launcher's "
                f"libmpi, or give srun --mpi=pmix or --mpi=pmi2. {ALONE}"
            )
        self.cores = 0.0  # this rank's share
        # A communicator of our own keeps our messages apart from those of the user's script.
        self._comm, request = mpi.COMM_WORLD.Idup()
        self._wait(request.Test)
        self._posted: list[Any] = []  # a request keeps its buffer alive
        self._groups: dict[int, Any] = {self.size: self._comm}
        near = self._comm.Split_type(mpi.COMM_TYPE_SHARED)
        self.host = near.group.Translate_ranks([0], self._comm.group)[0]  # the first rank on this host
        self.board: Any = bytearray()  # memory that all ranks share, if they are on one host
        if near.size == self.size:
            self._window = mpi.Win.Allocate_shared(8 * WINDOW * (self.rank == 0), 8, comm=near)
            self.board = self._window.Shared_query(0)[0]
        mine = allowed_cores()
        allowed, counts, pids = zip(*near.allgather((mine, cores(), os.getpid())))
        self._cores, self._rivals = counts[near.rank], sum(bool(mine & theirs) for theirs in allowed)
        self.enlist(self.size)
        # Ranks from this number on are spare: they would only take turns on the cores of those before.
        crowded = near.size == self.size and len(set(allowed)) == 1
        self.with_cores = min(counts[0], self.size) if crowded else self.size
        # Ranks in containers of their own cannot see each other.
        self._neighbour = pids[near.rank - 1] if _alive(pids[near.rank - 1]) else os.getpid()

    def enlist(self, ranks: int) -> None:
        """Share the cores among so many ranks, since the others sleep."""
        self.cores = self._cores / min(self._rivals, ranks)

    def sleep_if_spare(self) -> Any:
        """Return the run's ending, or None if this rank is to work."""
        if self.rank < self.with_cores:
            return None
        self.enlist(self.size)
        with Signals(), self.guard():
            if (ending := self.collect([0], SPARE_SLEEP)[0]) is None:
                blas_threads.import_numpy_idle()
        return ending

    @contextlib.contextmanager
    def watching(self) -> Iterator[None]:
        """End the job if a rank on this host dies. By default srun lets the others wait for it for ever."""
        over = threading.Event()

        def watch() -> None:
            while not over.wait(WATCH_SECONDS):
                # The second wait lets a launcher act first, or this rank finish as its neighbour has.
                if not _alive(self._neighbour) and not over.wait(WATCH_SECONDS):
                    print(f"Error: a rank (process {self._neighbour}) has died.", file=sys.stderr)
                    self.abort(1)

        threading.Thread(target=watch, name="niic", daemon=True).start()
        try:
            yield
        finally:
            over.set()

    def send(self, message: object, ranks: Iterable[int]) -> None:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        requests = [self._comm.Isend(content, rank) for rank in ranks]
        self._wait(lambda: self._mpi.Request.Testall(requests), len(requests))

    def post(self, message: object, rank: int) -> None:
        """Send without waiting for the rank, which may be at work, to receive it."""
        self._posted = [request for request in self._posted if not request.Test()]
        self._posted.append(self._comm.Isend(pickle.dumps(message, pickle.HIGHEST_PROTOCOL), rank))

    def receive(self, rank: int) -> Any:
        return self.collect([rank])[0]

    def collect(self, ranks: Sequence[int], sleep: float = LONGEST_SLEEP) -> list[Any]:
        """Return the next message of each rank. They travel at once, since each may wait on a sleeper."""
        status, unheard = self._mpi.Status(), list(ranks)
        contents: dict[int, bytearray] = {}
        requests: list[Any] = []

        def complete() -> bool:
            for rank in list(unheard):
                if message := self._comm.Improbe(rank, status=status):
                    unheard.remove(rank)
                    contents[rank] = bytearray(status.count)
                    requests.append(message.Irecv(contents[rank]))
            return not unheard and self._mpi.Request.Testall(requests)

        self._wait(complete, sleep=sleep)
        return [pickle.loads(contents[rank]) for rank in ranks]

    def ready(self, wait: bool) -> int | None:
        """Return a rank that has sent a message, or None if there is none and one is not to `wait`."""
        status = self._mpi.Status()
        if wait:
            self._wait(lambda: self._comm.Iprobe(status=status))
        return status.source if wait or self._comm.Iprobe(status=status) else None

    def gatherer(self, table: Matrix, parts: list[tuple[int, int]]) -> Callable[[], None]:
        """Return a function by which the first ranks, each owning one of `parts`, complete `table`."""
        if len(parts) not in self._groups:
            self._groups[len(parts)] = self._comm.Create_group(self._comm.group.Incl(range(len(parts))))
        comm, width = self._groups[len(parts)], table.shape[1]
        counts = [(last - first) * width for first, last in parts]
        spec = (table, counts, [first * width for first, _ in parts], self._mpi.DOUBLE)
        return lambda: self._wait(comm.Iallgatherv(self._mpi.IN_PLACE, spec).Test, len(parts))

    def _wait(self, ready: Callable[[], Any], messages: int = 1, sleep: float = LONGEST_SLEEP) -> None:
        """Poll until `ready` gives something. MPI's own waits spin, which starves ranks that share a core."""
        began = time.perf_counter()
        # MPICH deals with one event a call, so a single poll between sleeps would take them in turn.
        while not any(ready() for _ in range(messages + 2)):
            waited = time.perf_counter() - began
            if self.cores < 1 or waited > EAGER:
                time.sleep(min(waited / 8, sleep))

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except KeyboardInterrupt:
            self.abort(130)
        except BaseException:
            traceback.print_exc()
            self.abort(1)

    def abort(self, status: int) -> None:
        sys.stdout.flush()
        sys.stderr.flush()
        self._mpi.COMM_WORLD.Abort(status)


@functools.cache
def world(launcher: Launcher) -> World:
    with _saying_if_slow(launcher):
        joined = World(launcher)
    former = sys.excepthook

    def end_all(kind: type[BaseException], error: BaseException, frames: Any) -> None:
        """Report an error that all ranks share only once, and let no rank wait for one that has died."""
        shared = getattr(error, "on_every_rank", False)
        if joined.rank == 0 or not shared:
            former(kind, error, frames)
        if not shared:
            joined.abort(1)

    sys.excepthook = end_all
    return joined
