"""Workers in one process. The calling thread is the first of them, and often the only one."""

import contextlib
import threading
import time
from collections.abc import Callable
from queue import SimpleQueue

import numpy as np

from niic.kernel import barrier
from niic.kernel.loop import alone, shares
from niic.parallel import blas_threads, launcher
from niic.parallel.base import Explain, Order, Outcome, combine, work
from niic.parallel.thread_count import Headcount
from niic.state import CALLS, Link, Target


class Threads:
    """A team of exactly `size` threads or, given the cost of a call, of as many of them as pay off."""

    def __init__(self, target: Target, explain: Explain, size: int, seconds_per_call: float | None) -> None:
        self.target, self.explain, self.size = target, explain, size
        self._seconds_per_call = seconds_per_call if size > 1 else None
        self._headcount: Headcount | None = None
        self._helpers: list[tuple[threading.Thread, SimpleQueue]] = []
        self._done: SimpleQueue[tuple[int, Outcome | BaseException]] = SimpleQueue()
        self._cores = launcher.cores()
        self._limits = contextlib.ExitStack()

    def __enter__(self) -> "Threads":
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

    def run(self, order: Order) -> Outcome:
        if self._seconds_per_call is None:
            return self._run_on(self.size, order)
        stack, plan = order.stack, order.stack.plan
        per_batch = int(np.minimum(plan.effort, plan.batch).sum())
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
        while len(self._helpers) < len(links) - 1:
            inbox: SimpleQueue = SimpleQueue()
            thread = threading.Thread(target=self._serve, args=(inbox,), name="niic", daemon=True)
            thread.start()
            self._helpers.append((thread, inbox))
        try:
            for link, (_thread, inbox) in zip(links[1:], self._helpers):
                inbox.put((order, link))
            outcomes = {0: work(self.target, self.explain, order, links[0])}
        except BaseException:
            barrier.withdraw(board)
            raise
        for _ in links[1:]:
            worker, outcome = self._done.get()
            if isinstance(outcome, BaseException):
                raise outcome
            outcomes[worker] = outcome
        return combine([outcomes[link.worker] for link in links])

    def _serve(self, inbox: SimpleQueue) -> None:
        for order, link in iter(inbox.get, None):
            try:
                self._done.put((link.worker, work(self.target, self.explain, order, link)))
            except BaseException as error:
                barrier.withdraw(link.board)
                self._done.put((link.worker, error))
