"""Ranks that niic starts on this machine. They pass messages by pipes, and meet in shared memory.

loky starts them afresh, as macOS must, and without running the user's script again. They import this module
first, so it imports NumPy late: see `blas_threads.import_numpy_idle`.
"""

import contextlib
import gc
import mmap
import os
import pickle
import signal
import tempfile
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from multiprocessing import reduction
from multiprocessing.connection import Connection
from typing import TYPE_CHECKING, Any

from loky.backend import get_context

from niic.errors import MachineError
from niic.limits import MAX_CHAINS, MAX_PARAMETERS
from niic.parallel import blas_threads, launcher

if TYPE_CHECKING:
    from niic.parallel.base import Model
    from niic.parallel.ranks import Leader

BOARD_BYTES = 8 * 3 * MAX_CHAINS * MAX_PARAMETERS  # over two tables of states; only what is used takes memory
WATCH_SECONDS = 0.1  # between two looks at whether the workers are alive
EXIT_SECONDS = 5.0  # for which workers may tidy up at the end, before they are killed


class World:
    host, member = 0, "worker process"
    if_different = (
        "Each loads its own copy, so the model must not depend on random numbers drawn as it loads, on a "
        "file edited since, or on a global variable of another module that the script has changed."
    )

    def __init__(self, rank: int, size: int, pipes: dict[int, Connection], board: int) -> None:
        self.rank, self.size, self.pipes = rank, size, pipes
        self.with_cores = size  # the user asked for each of them
        self.board, self.cores = mmap.mmap(board, BOARD_BYTES), launcher.cores() / size

    def enlist(self, ranks: int) -> None:
        self.cores = launcher.cores() / ranks

    def send(self, message: object, ranks: Iterable[int]) -> None:
        content = pickle.dumps(message, pickle.HIGHEST_PROTOCOL)
        for rank in ranks:
            self.pipes[rank].send_bytes(content)

    def collect(self, ranks: Sequence[int]) -> list[Any]:
        return [pickle.loads(self.pipes[rank].recv_bytes()) for rank in ranks]

    def guard(self) -> contextlib.AbstractContextManager[None]:
        return contextlib.nullcontext()  # a follower that fails exits, which the leader sees


class _Parent(World):
    """The leader's view. It owns the other processes, and ends them all if one of them ends."""

    def __init__(self, size: int, board: int) -> None:
        super().__init__(0, size, {}, board)
        self.children: list[Any] = []
        self.broken = threading.Event()
        self._death = "stopped answering"
        self._lock = threading.Lock()

    def watch(self) -> None:
        while not self.broken.wait(WATCH_SECONDS):
            with self._lock:
                codes = [child.exitcode for child in self.children if child.exitcode is not None]
            if codes and not self.broken.is_set():
                code = codes[0]
                self._death = f"died of {signal.Signals(-code).name}" if code < 0 else f"exited with {code}"
                self.kill()

    def relay(self, number: int) -> None:
        """Pass on a signal, for a worker that is stuck in the model while the leader waits for it."""
        for child in [*self.children]:
            with contextlib.suppress(OSError):
                os.kill(child.pid, number)

    def kill(self, patience: float = 0.0) -> None:
        import numpy as np

        from niic.kernel import barrier

        self.broken.set()
        deadline = time.monotonic() + patience
        with self._lock:
            for child in self.children:
                child.join(max(deadline - time.monotonic(), 0))
                with contextlib.suppress(OSError):
                    os.killpg(child.pid, signal.SIGKILL)  # with whatever its model has started
                if child.exitcode is None:
                    os.kill(child.pid, signal.SIGKILL)
                child.join()
            self.children.clear()
        barrier.withdraw(np.frombuffer(self.board))  # the leader may be waiting for them at a meeting

    @contextlib.contextmanager
    def guard(self) -> Iterator[None]:
        try:
            yield
        except EOFError, ConnectionError:
            self.broken.wait(10 * WATCH_SECONDS)
            self.kill()
            raise MachineError(
                f"A worker process {self._death}. A crash in the model's compiled code does that, and so "
                "does a lack of memory."
            ) from None
        except BaseException:
            self.kill()
            raise


@contextlib.contextmanager
def started(size: int, load: Callable[[], Model]) -> Iterator[Leader]:
    """Start all but the first of so many workers, send `load` to each, and end them afterwards."""
    from niic import watchdog
    from niic.parallel import ranks

    context = get_context("loky")
    with contextlib.ExitStack() as held:
        board = held.enter_context(tempfile.TemporaryFile())
        board.truncate(BOARD_BYTES)
        world = _Parent(size, board.fileno())
        # Nothing is ever written to this pipe. It closes when this process ends, however that comes about.
        lifeline, _ = map(held.enter_context, context.Pipe(duplex=False))
        held.callback(world.kill, EXIT_SECONDS)
        watchdog.current().relay = world.relay
        with world.guard():
            for rank in range(1, size):
                world.pipes[rank], theirs = context.Pipe()
                held.enter_context(world.pipes[rank])
                with theirs:
                    world.children.append(_start(context, (rank, size, theirs, lifeline)))
            threading.Thread(target=world.watch, name="niic", daemon=True).start()
            for pipe, child in zip(world.pipes.values(), [*world.children]):
                reduction.send_handle(pipe, board.fileno(), child.pid)
            world.send(load, range(1, size))
        leader = ranks.Leader(world)
        try:
            yield leader
        finally:
            if not world.broken.is_set():
                world.broken.set()  # their exits are no longer news
                with contextlib.suppress(MachineError):
                    leader.end(None, None)


def _start(context: Any, arguments: tuple[Any, ...]) -> Any:
    """Ctrl-C is for the leader alone. A child is deaf to it until it has a process group of its own."""
    child = context.Process(target=_follow, args=arguments)
    mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
    try:
        child.start()
    except OSError as error:
        raise MachineError(f"Worker process {arguments[0]} could not start: {error.strerror}.") from None
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, mask)
    return child


def _follow(rank: int, size: int, pipe: Connection, lifeline: Connection) -> None:
    def end_with_leader() -> None:
        lifeline.poll(None)
        os.killpg(0, signal.SIGKILL)

    os.setpgid(0, 0)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    signal.pthread_sigmask(signal.SIG_UNBLOCK, [signal.SIGINT])
    threading.Thread(target=end_with_leader, daemon=True).start()
    os.environ["NIIC_MPI"] = "0"
    gc.set_threshold(50_000)  # imports make many objects and no garbage
    blas_threads.import_numpy_idle()

    from niic.parallel import ranks

    with contextlib.suppress(EOFError, ConnectionError):  # the leader has gone
        world = World(rank, size, {0: pipe}, reduction.recv_handle(pipe))
        ranks.follow(world, lambda: world.collect([0])[0]())
    gc.freeze()
