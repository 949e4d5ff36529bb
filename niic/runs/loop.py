"""The loop of a run: a short piece of work on the team, then signals, budgets, progress and checkpoints."""

import math
import signal
import time
from collections.abc import Callable
from typing import NamedTuple, cast

from niic.algorithms.base import AnyTuner, PointTuner, Progress, StackTuner
from niic.errors import NiicError
from niic.kernel.loop import bytes_per_step
from niic.parallel.base import Order, Team
from niic.parallel.batches import part
from niic.parallel.signals import Signals
from niic.storage.sinks import Sink, edited

LEG_SECONDS, SHORTEST_LEG = 0.2, 0.005  # of a leg, and of a slice of a batch of points
CROWD = 32  # the leader briefs each worker for a leg, so beyond this many the legs grow longer
LEG_BYTES = 4 << 20  # of saved rows, for each worker
CHEAPEST_CALL = 1e-7
CALLS_PER_WORKER = 8  # in a slice at the least, since its last calls leave some workers idle
WHOLE_BATCH = 1.5  # a batch of up to so many slices is not cut, which would leave a short last one

WORK_PER_CHECKPOINT = 2  # however often they are asked for, checkpoints leave most of the time to the run
# New draws are worth a checkpoint before one is due, so that a running fit can be looked at.
FIRST_DRAWS_SECONDS = 2.0  # the least wait for it, which spares a short run
WORK_PER_NEW_DRAWS = 20  # these checkpoints then take at most a twentieth of the time


class Limits(NamedTuple):
    calls: int
    deadline: float  # on `time.monotonic`
    checkpoint_seconds: float


class Stop(NamedTuple):
    status: str  # "finished", "stopped" or "failed"
    stopped_by: str | None = None  # the name of a signal, or the key of a budget
    error: NiicError | None = None


def sample(
    tuner: AnyTuner,
    team: Team,
    sink: Sink,
    limits: Limits,
    signals: Signals,
    seconds_per_call: float,
    show: Callable[[Callable[[], Progress]], None],
) -> Stop:
    """Run until the tuner is done or something stops it. The caller writes the last checkpoint."""
    cost = max(seconds_per_call, CHEAPEST_CALL)
    work = (
        _Slices(cast(PointTuner, tuner), team, cost)
        if edited(tuner)
        else _Legs(cast(StackTuner, tuner), team, sink, cost)
    )
    longest, now = LEG_SECONDS * max(1, team.size / CROWD), time.monotonic()
    due, draws_due = now + limits.checkpoint_seconds, now + FIRST_DRAWS_SECONDS
    try:
        while tuner.proceed():
            now, allowed = time.monotonic(), work.allowed(limits.calls)
            if signals.received:
                return Stop("stopped", signal.Signals(signals.received).name)
            if allowed <= 0:
                return Stop("stopped", "Max_calls")
            if now >= limits.deadline:
                return Stop("stopped", "Max_seconds")
            if now >= due or (now >= draws_due and sink.lacks_draws(tuner)):
                sink.checkpoint(tuner, team.on_each_host)
                took = time.monotonic() - now
                now += took
                due = now + max(limits.checkpoint_seconds, took * WORK_PER_CHECKPOINT)
                draws_due = now + max(FIRST_DRAWS_SECONDS, took * WORK_PER_NEW_DRAWS)
            show(tuner.progress)

            seconds = min(longest, max(min(due, limits.deadline) - now, SHORTEST_LEG))
            try:
                elsewhere = work.advance(seconds, allowed)
            except KeyboardInterrupt:
                return Stop("stopped", "SIGINT")
            signals.received = signals.received or elsewhere
    except NiicError as error:
        return Stop("failed", None, error)
    return Stop("finished")


class _Legs:
    """Cuts a tuner's stacks into legs."""

    def __init__(self, tuner: StackTuner, team: Team, sink: Sink, seconds_per_call: float) -> None:
        self._tuner, self._team, self._sink, self._cost = tuner, team, sink, seconds_per_call

    def allowed(self, max_calls: int) -> int:
        """Return how many steps the budget is sure to cover."""
        return (max_calls - self._tuner.calls) // self._tuner.stack.tuning.betas.size

    def advance(self, seconds: float, allowed: int) -> int:
        """Work for about so long, and return any signal that reached another process."""
        tuner, began = self._tuner, time.monotonic()
        stack, calls = tuner.stack, tuner.calls
        timely = math.ceil(seconds / self._cost) // stack.tuning.betas.size
        room = int(LEG_BYTES * self._team.size / max(bytes_per_step(tuner.target, stack), 1))
        steps = min(max(min(timely, room), 1), allowed, stack.plan.end - int(stack.chains.clock[0]))
        outcome = self._team.run(Order(stack, steps, self._sink.writer()))
        if outcome.error:
            raise outcome.error
        tuner.absorb(outcome.leg)
        self._sink.add(outcome.stored, tuner)
        self._cost = (time.monotonic() - began) / max(tuner.calls - calls, 1)
        return outcome.signal


class _Slices:
    """Cuts a tuner's batches of points into slices, with the methods of `_Legs`."""

    def __init__(self, tuner: PointTuner, team: Team, seconds_per_call: float) -> None:
        self._tuner, self._team, self._unit = tuner, team, tuner.target.points_per_call
        # The team's seconds a call, by `Points.factor_only`. Those of the factor alone are not known yet.
        self._cost = {False: seconds_per_call / team.size, True: LEG_SECONDS}

    def allowed(self, max_calls: int) -> int:
        return max_calls - self._tuner.budgeted_calls

    def advance(self, seconds: float, allowed: int) -> int:
        points, team = self._tuner.points, self._team
        count = len(points.coordinates)
        least = 1 if team.size == 1 else CALLS_PER_WORKER * team.size
        length = max(int(seconds / self._cost[points.factor_only]) // self._unit, least) * self._unit
        length = min(count if count <= WHOLE_BATCH * length else length, allowed)
        began = time.monotonic()
        values = team.evaluate(points if length == count else part(points, range(length)))
        if values.calls:
            self._cost[points.factor_only] = max((time.monotonic() - began) / values.calls, 1e-9)
        self._tuner.absorb(values)
        return team.signal
