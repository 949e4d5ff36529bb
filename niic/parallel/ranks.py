"""Workers that each have a process: MPI's ranks, or niic's own. Rank 0 leads, and works like the others."""

import contextlib
import math
import pickle
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple, Protocol, cast

import numpy as np

from niic import watchdog
from niic.errors import InputError, MachineError, NiicError
from niic.kernel import barrier
from niic.kernel.loop import shares
from niic.parallel import agreement, batches, between_hosts, blas_threads
from niic.parallel.base import Explain, Model, Order, Outcome, combine, work
from niic.parallel.signals import Signals
from niic.state import Link, Points, Prior, Target, Values

if TYPE_CHECKING:
    from niic.parallel import mpi

SHORTEST_PIECE = 1e-3  # seconds; a message there and back takes a tenth of this
ROLL_CALL_SECONDS = 1.0  # idle ranks are asked this often whether a signal has reached them
POINTS_AT = 16  # on the board, the counter of pieces has a cache line to itself


class World(Protocol):
    """One process's view of them all. Only MPI's may lack a board that is large enough."""

    rank: int
    size: int
    host: int  # the first rank on this one's host
    with_cores: int  # the ranks from this one on are spare, and sleep until they are sent None
    cores: float  # this rank's share
    board: Any  # memory that all ranks share
    member: str  # what a message calls one of them
    if_different: str  # advice for when they turn out to have different models

    def enlist(self, ranks: int) -> None: ...

    def send(self, message: object, ranks: Iterable[int]) -> None: ...

    def collect(self, ranks: Sequence[int]) -> list[Any]: ...

    def guard(self) -> contextlib.AbstractContextManager[None]:
        """End all ranks on a failure that they cannot be told of, lest they wait for ever."""


class Begin(NamedTuple):
    prior: Prior
    builds: dict[str, str]
    size: int


class Share(NamedTuple):
    order: Order
    parts: list[tuple[int, int]]


class Batch(NamedTuple):
    """Points that lie on the board, for any rank to take."""

    shape: tuple[int, ...]
    factor_only: bool
    cuts: list[int]


class Taken(NamedTuple):
    pieces: list[batches.Piece]
    signal: int = 0


class Ending(NamedTuple):
    value: Any
    error: BaseException | None


class Leader:
    """Rank 0's side: a `Team` from `begin` on. However the run ends, `end` must be called."""

    def __init__(self, world: World) -> None:
        self.world, self.size = world, world.with_cores
        self._hosts: list[int] | None = None
        self._worked = 1
        self.signal, self._heard = 0, time.monotonic()

    @property
    def _followers(self) -> range:
        return range(1, self.size)

    def usable(self, model: Model) -> int:
        """Compiled code only computes. Any other model may wait, and so gain from more ranks than cores."""
        return self.world.with_cores if model.thread_safe else self.world.size

    @contextlib.contextmanager
    def begin(self, model: Model, prior: Prior) -> Iterator[Leader]:
        with self.world.guard():
            self.world.send(None, range(self.size, self.usable(model)))
        self.size = self.usable(model)
        self.world.enlist(self.size)
        self.target, self.explain = model.target(prior), model.error
        self.batches = batches.Batches(self.target, self.explain, self._spread, SHORTEST_PIECE)
        self._roll_call()
        self._ask(Begin(prior, model.builds, self.size), self._followers)
        with blas_threads.sharing(int(self.world.cores)):
            self._check(agreement.trial(model, self.target))
            yield self

    def run(self, order: Order) -> Outcome:
        world, share = self.world, Share(order, shares(order.stack, self.size))
        busy = range(1, len(share.parts))
        self._worked = max(self._worked, len(share.parts))
        with world.guard():
            if _fits(world, share):
                barrier.clear(np.frombuffer(world.board), crowded=world.cores < 1)
            world.send(share, busy)
            return combine([_work(world, self.target, self.explain, share), *world.collect(busy)])

    def evaluate(self, points: Points) -> Values:
        count = len(points.coordinates)
        if 0 < self._room(points) < count:
            halves = (batches.part(points, rows) for rows in (range(count // 2), range(count // 2, count)))
            return batches.concatenate([self.evaluate(half) for half in halves])
        if overdue := time.monotonic() > self._heard + ROLL_CALL_SECONDS:
            self._heard = time.monotonic()
        return self.batches.evaluate(points, self.size, everyone=overdue)

    def on_each_host(self, action: Callable[[], None]) -> None:
        others = sorted(set((self._hosts or [])[: self._worked - 1]) - {0})
        with self.world.guard():
            self.world.send(action, others)
            errors = [_attempt(action), *self.world.collect(others)]
        for error in filter(None, errors):
            raise error

    def end(self, value: Any, error: BaseException | None) -> None:
        with self.world.guard():
            with contextlib.suppress(NiicError):
                self._roll_call()
            ending = Ending(value, error and _portable(error))
            self.world.send(ending, self._followers)
            if spare := range(self.size, self.world.size):
                self.world.send(tuple(ending), spare)  # they have not imported this module

    def _ask(self, message: object, ranks: Sequence[int]) -> list[Any]:
        with self.world.guard():
            self.world.send(message, ranks)
            return self.world.collect(ranks)

    def _roll_call(self) -> None:
        """Wait until every rank has loaded the model or failed to."""
        if self._hosts is None:
            with self.world.guard():
                answers = self.world.collect(self._followers)
            self._hosts = [host for host, _ in answers]
            for rank, (_, error) in zip(self._followers, answers):
                if error:
                    raise type(error)(f"On {self.world.member} {rank}: {error}\n{agreement.IF_ALONE_WORKS}")

    def _check(self, trial: agreement.Trial) -> None:
        world = self.world
        with world.guard():
            world.send(trial, self._followers)
            differences = [trial.differs(self.target, 0), *world.collect(self._followers)]
        for rank, difference in enumerate(differences):
            if difference and rank and (alone := self._ask(trial, [rank])[0]):
                raise InputError(
                    f"The workers have different models: {alone} on {world.member} {rank}. "
                    + world.if_different
                )
            if difference:
                raise agreement.clash(difference)

    def _room(self, points: Points) -> int:
        """Return how many points the board holds."""
        return max(len(self.world.board) // 8 - POINTS_AT, 0) // max(points.coordinates.shape[1], 1)

    def _spread(self, points: Points, cuts: list[int], ranks: int) -> list[batches.Piece]:
        world, coordinates = self.world, points.coordinates
        with world.guard():
            if self._room(points):
                board = np.frombuffer(world.board)
                board[0], board[POINTS_AT:][: coordinates.size] = 0, coordinates.ravel()
                batch = Batch(coordinates.shape, points.factor_only, cuts)
                world.send(batch, range(1, ranks))
                answers = [self._take(batch), *world.collect(range(1, ranks))]
            else:
                answers = between_hosts.deal(cast("mpi.World", world), points, cuts, ranks, self._take)
        self.signal = self.signal or max(answer.signal for answer in answers)
        return [piece for answer in answers for piece in answer.pieces]

    def _take(self, task: Batch | between_hosts.Parcel) -> Taken:
        return _take(self.world, self.target, self.explain, task)


@watchdog.watching()
def follow(world: World, load: Callable[[], Model]) -> Ending:
    with Signals() as signals, world.guard(), contextlib.ExitStack() as limits:
        try:
            model = load()
        except NiicError as error:
            world.send((world.host, _portable(error)), [0])
        else:
            world.send((world.host, None), [0])
        while not isinstance(message := world.collect([0])[0], Ending):
            answer: object = None
            if isinstance(message, Begin):
                world.enlist(message.size)
                model.use_builds(message.builds)
                target = model.target(message.prior)
                limits.enter_context(blas_threads.sharing(int(world.cores)))
            elif isinstance(message, agreement.Trial):
                answer = message.differs(target, world.rank)
            elif isinstance(message, Share):
                answer = _work(world, target, model.error, message)._replace(signal=signals.received)
            elif isinstance(message, Batch | between_hosts.Parcel):
                answer = _take(world, target, model.error, message)._replace(signal=signals.received)
            else:
                answer = _attempt(message)
            world.send(answer, [0])
        return message


def _take(world: World, target: Target, explain: Explain, task: Batch | between_hosts.Parcel) -> Taken:
    if isinstance(task, between_hosts.Parcel):
        return Taken([batches.evaluate_piece(target, explain, *task)])
    board = np.frombuffer(world.board)
    points = Points(board[POINTS_AT:][: math.prod(task.shape)].reshape(task.shape), task.factor_only)
    return Taken(batches.take_pieces(target, explain, points, task.cuts, board))


def _fits(world: World, share: Share) -> bool:
    return 8 * barrier.board_size(share.order.stack) <= len(world.board)


def _work(world: World, target: Target, explain: Explain, share: Share) -> Outcome:
    order, parts = share
    link = Link(*parts[world.rank], world.rank, len(parts), np.frombuffer(world.board), 0)
    if not _fits(world, share):
        link, _callback = between_hosts.gathering(cast("mpi.World", world), order.stack, link, parts)
    return work(target, explain, order, link)


def _attempt(action: Callable[[], None]) -> NiicError | None:
    try:
        action()
    except NiicError as error:
        return error
    return None


def _portable(error: BaseException) -> BaseException:
    try:
        return pickle.loads(pickle.dumps(error))
    except Exception:
        return MachineError(f"{type(error).__name__}: {error}")
