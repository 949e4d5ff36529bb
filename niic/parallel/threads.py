"""Workers in one process. The calling thread is the first of them, and often the only one."""

import contextlib
import functools
import threading
import time
from collections.abc import Callable, Sequence
from queue import SimpleQueue

import numpy as np

from niic.kernel import barrier
from niic.kernel.loop import alone, shares
from niic.parallel import batches, blas_threads, launcher
from niic.parallel.base import Explain, Order, Outcome, combine, work
from niic.parallel.thread_count import Headcount
from niic.state import CALLS, Link, Points, Target, Values

SHORTEST_PIECE = 3e-4  # seconds; waking a thread and the Python around a piece take a quarter of this


class Threads:
    """A team of exactly `size` threads or, given the cost of a call, of as many of them as pay off."""

    signal = 0

    def __init__(self, target: Target, explain: Explain, size: int, seconds_per_call: float | None) -> None:
        self.target, self.explain, self.size = target, explain, size
        self._seconds_per_call = seconds_per_call if size > 1 else None
        self._headcount: Headcount | None = None
        self._helpers: list[tuple[threading.Thread, SimpleQueue]] = []
        self._batches = batches.Batches(target, explain, self._spread, SHORTEST_PIECE)
        self._cores = launcher.cores()
        self._limits = contextlib.ExitStack()

    def __enter__(self) -> Threads:
        if self.size > 1:
            self._limits.enter_context(blas_threads.sharing(self._cores // self.size))
        return self

    def __exit__(self, *_: object) -> None:
        with self._limits:
            for _thread, inbox in self._helpers:
                inbox.put(None)
            for thread, _inbox in self._helpers:
                thread.join()

    def on_each_host(self, action: Callable[[], None]) -> None:
        action()

    def evaluate(self, points: Points) -> Values:
        return self._batches.evaluate(points, self.size)

    def _spread(self, points: Points, cuts: list[int], threads: int) -> list[batches.Piece]:
        counter = np.zeros(1)
        task = functools.partial(batches.take_pieces, self.target, self.explain, points, cuts, counter)
        taken = self._at_once([task] * threads, lambda: batches.advance(counter, batches.EXHAUSTED))
        return [piece for pieces in taken for piece in pieces]

    def run(self, order: Order) -> Outcome:
        if self._seconds_per_call is None:
            return self._run_on(self.size, order)
        stack, plan = order.stack, order.stack.plan
        per_batch = plan.batch * stack.tuning.betas.size
        self._headcount = self._headcount or Headcount(self.size, self._seconds_per_call, per_batch)
        kind = (per_batch, plan.n_swaps, plan.chain.max() >= 0 and stack.chains.clock[0] >= plan.save_from)
        threads = self._headcount.choose(kind, order.steps * per_batch / plan.batch)
        began = time.perf_counter()
        outcome = self._run_on(threads, order)
        calls = outcome.leg.tally[:, CALLS].sum() - stack.tally[:, CALLS].sum()
        self._headcount.note(kind, threads, time.perf_counter() - began, calls)
        return outcome

    def _run_on(self, threads: int, order: Order) -> Outcome:
        if threads == 1:
            return work(self.target, self.explain, order, alone(order.stack))
        parts = shares(order.stack, threads)
        board = np.empty(barrier.board_size(order.stack))
        barrier.clear(board, crowded=len(parts) > self._cores)
        links = [Link(*part, worker, len(parts), board, 0) for worker, part in enumerate(parts)]
        tasks = [functools.partial(work, self.target, self.explain, order, link) for link in links]
        return combine(self._at_once(tasks, lambda: barrier.withdraw(board)))

    def _at_once[T](self, tasks: Sequence[Callable[[], T]], abandon: Callable[[], object]) -> list[T]:
        """Give each task a thread. If one raises, `abandon` must make the others return soon."""
        while len(self._helpers) < len(tasks) - 1:
            inbox: SimpleQueue = SimpleQueue()
            thread = threading.Thread(target=_serve, args=(inbox,), name="niic", daemon=True)
            thread.start()
            self._helpers.append((thread, inbox))
        answers: list[SimpleQueue] = [SimpleQueue() for _ in tasks[1:]]
        try:
            for task, answer, (_thread, inbox) in zip(tasks[1:], answers, self._helpers):
                inbox.put((task, abandon, answer))
            results = [tasks[0](), *(answer.get() for answer in answers)]
        except BaseException:
            abandon()
            raise
        for result in results:
            if isinstance(result, BaseException):
                raise result
        return results


def _serve(inbox: SimpleQueue) -> None:
    for task, abandon, answer in iter(inbox.get, None):
        try:
            answer.put(task())
        except BaseException as error:
            abandon()
            answer.put(error)
