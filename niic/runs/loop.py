"""The loop over legs. Between two legs it attends to signals, budgets, progress and checkpoints."""

import math
import signal
import time
from collections.abc import Callable
from typing import NamedTuple

from niic.algorithms.base import Progress, Tuner
from niic.errors import NiicError
from niic.kernel.loop import bytes_per_step, steps_within
from niic.parallel.base import Order, Team
from niic.parallel.signals import Signals
from niic.storage.sinks import Sink

LEG_SECONDS, SHORTEST_LEG = 0.2, 0.005
WORK_PER_CHECKPOINT = 2  # however often they are asked for, checkpoints leave most of the time to the run
CROWD = 32  # the leader briefs each worker for a leg, so beyond this many the legs grow longer
LEG_BYTES = 4 << 20  # of saved rows, for each worker
CHEAPEST_CALL = 1e-7


class Limits(NamedTuple):
    calls: int
    deadline: float  # on `time.monotonic`
    checkpoint_seconds: float


class Stop(NamedTuple):
    status: str  # "finished", "stopped" or "failed"
    stopped_by: str | None = None  # the name of a signal, or the key of a budget
    error: NiicError | None = None


def sample(
    tuner: Tuner,
    team: Team,
    sink: Sink,
    limits: Limits,
    signals: Signals,
    seconds_per_call: float,
    show: Callable[[Callable[[], Progress]], None],
) -> Stop:
    """Run until the tuner is done or something stops it. The caller writes the last checkpoint."""
    cost = max(seconds_per_call, CHEAPEST_CALL)
    longest = LEG_SECONDS * max(1, team.size / CROWD)
    epoch, due = tuner.epoch, time.monotonic() + limits.checkpoint_seconds
    try:
        while tuner.proceed():
            if tuner.epoch != epoch:
                sink.start_afresh(tuner)
                epoch = tuner.epoch
            now, calls, stack = time.monotonic(), tuner.calls, tuner.stack
            if signals.received:
                return Stop("stopped", signal.Signals(signals.received).name)
            if limits.calls - calls < stack.tuning.betas.size:
                return Stop("stopped", "Max_calls")
            if now >= limits.deadline:
                return Stop("stopped", "Max_seconds")
            if now >= due:
                sink.checkpoint(tuner, team.on_each_host)
                took = time.monotonic() - now
                now += took
                due = now + max(limits.checkpoint_seconds, took * WORK_PER_CHECKPOINT)
            show(tuner.progress)

            seconds = min(longest, max(min(due, limits.deadline) - now, SHORTEST_LEG))
            room = LEG_BYTES * team.size / max(bytes_per_step(tuner.target, stack), 1)
            steps = min(steps_within(stack, min(math.ceil(seconds / cost), limits.calls - calls)), int(room))
            steps = min(max(steps, 1), stack.plan.end - int(stack.chains.clock[0]))
            try:
                outcome = team.run(Order(stack, steps, sink.writer()))
            except KeyboardInterrupt:
                return Stop("stopped", "SIGINT")
            if outcome.error:
                raise outcome.error
            signals.received = signals.received or outcome.signal
            tuner.absorb(outcome.leg)
            sink.add(outcome.stored, tuner)
            cost = (time.monotonic() - now) / max(tuner.calls - calls, 1)
    except NiicError as error:
        return Stop("failed", None, error)
    return Stop("finished")
