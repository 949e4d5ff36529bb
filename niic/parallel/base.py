"""What a run asks of its workers together, and what each does with its share of a leg."""

from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from niic.errors import NiicError
from niic.kernel.loop import join, run_leg
from niic.state import Failure, Leg, Link, Matrix, Points, Prior, Stack, Target, Values

Explain = Callable[[Failure], NiicError]


class Model(Protocol):
    """What workers need of `niic.model.model.Model`, of which each process has its own copy."""

    priors: Any

    @property
    def thread_safe(self) -> bool: ...

    @property
    def seconds_per_call(self) -> float: ...

    @property
    def builds(self) -> dict[str, str]: ...

    def use_builds(self, builds: dict[str, str]) -> None: ...

    def target(self, prior: Prior) -> Target: ...

    def error(self, failure: Failure) -> NiicError: ...


class Order(NamedTuple):
    stack: Stack
    steps: int
    write: Callable[[int, Matrix], Any] | None  # stores one chain's rows; without it they are handed back


class Outcome(NamedTuple):
    leg: Leg
    stored: dict[int, Any]  # by chain, what `Order.write` returned, or the rows
    error: NiicError | None  # if there is one, the leg is to be thrown away
    signal: int = 0  # one that reached another process


class Team(Protocol):
    signal: int  # one that has reached another process, or 0

    @property
    def size(self) -> int: ...

    def run(self, order: Order) -> Outcome: ...

    def evaluate(self, points: Points) -> Values:
        """Return the model's values, or raise the NiicError that explains the first point that failed."""

    def on_each_host(self, action: Callable[[], None]) -> None:
        """Call `action` once on every host that has worked."""


def work(target: Target, explain: Explain, order: Order, link: Link) -> Outcome:
    leg, rows = run_leg(target, order.stack, link, order.steps)
    if leg.failure:
        return Outcome(leg, {}, explain(leg.failure))
    if leg.chains.clock[0] < order.stack.chains.clock[0] + order.steps:
        return Outcome(leg, {}, None)  # another worker failed, so the rows were never filled in
    if order.write is None:
        return Outcome(leg, rows, None)
    try:
        return Outcome(leg, {chain: order.write(chain, block) for chain, block in rows.items()}, None)
    except NiicError as error:
        return Outcome(leg, {}, error)


def combine(outcomes: list[Outcome]) -> Outcome:
    if len(outcomes) == 1:
        return outcomes[0]
    return Outcome(
        join([outcome.leg for outcome in outcomes]),
        {chain: value for outcome in outcomes for chain, value in outcome.stored.items()},
        next((outcome.error for outcome in outcomes if outcome.error), None),
        max(outcome.signal for outcome in outcomes),
    )
