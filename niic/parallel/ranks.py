"""Workers that are MPI ranks. Rank 0 leads, and the others do as it says until it sends the ending."""

import collections
import contextlib
import ctypes
import math
import pickle
import time
import traceback
from collections.abc import Callable, Iterator
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from niic.errors import InputError, MachineError, NiicError
from niic.kernel import barrier
from niic.kernel.loop import shares
from niic.parallel import batches, blas_threads
from niic.parallel.base import Explain, Order, Outcome, combine, work
from niic.parallel.mpi import World
from niic.parallel.signals import Signals
from niic.state import CALLBACK, OK, Link, Points, Prior, Target, Values, Vector

SHORTEST_PIECE = 1e-3  # seconds; a message there and back takes a tenth of this
ROLL_CALL_SECONDS = 1.0  # idle ranks are asked this often whether a signal has reached them
FEW = 8  # between hosts, a leader of more ranks than this does nothing but keep them supplied
POINTS_AT = 16  # on the board, the counter of pieces has a cache line to itself


class Loaded(NamedTuple):
    """A follower's own copy of the model."""

    addresses: tuple[int, int, int]  # as in `Target`
    explain: Explain
    owner: object


class Begin(NamedTuple):
    prior: Prior
    theta: Vector  # a point at which all ranks must agree on the likelihood


class Share(NamedTuple):
    order: Order
    parts: list[tuple[int, int]]


class Batch(NamedTuple):
    """Points that lie on the board, for any rank to take."""

    shape: tuple[int, ...]
    factor_only: bool
    cuts: list[int]


class Parcel(NamedTuple):
    """One piece of a batch, sent to one rank."""

    points: Points
    first: int


class Ending(NamedTuple):
    value: Any
    error: BaseException | None


class Leader:
    """Rank 0's side: a `Team` from `begin` on. However the run ends, `end` must be called."""

    def __init__(self, world: World) -> None:
        self.world, self.size = world, world.size
        self._followers = range(1, world.size)
        self._hosts: list[int] | None = None
        self._worked = 1
        self.signal, self._heard = 0, time.monotonic()

    @contextlib.contextmanager
    def begin(self, target: Target, explain: Explain, theta: Vector) -> Iterator["Leader"]:
        self.target, self.explain = target, explain
        self._batches = batches.Batches(target, explain, self._spread, SHORTEST_PIECE)
        self._roll_call()
        self.world.send(Begin(target.prior, theta), self._followers)
        with blas_threads.sharing(int(self.world.cores)):
            with _or_abort(self.world):
                mine, again = _value(target, theta), _value(target, theta)
                theirs = self.world.collect(self._followers)
            for rank, value in zip(self._followers, theirs):
                if mine == again and not math.isclose(mine, value, rel_tol=1e-7, abs_tol=1e-7):
                    raise InputError(
                        f"The ranks have different models: at {theta.tolist()} ln L is {mine} on rank 0 "
                        f"and {value} on rank {rank}. They share one run, so need the same likelihood and "
                        "data; seed any data that the script simulates. For a separate run on each rank, set "
                        "NIIC_MPI=0."
                    )
            yield self

    def run(self, order: Order) -> Outcome:
        world, share = self.world, Share(order, shares(order.stack, self.size))
        busy = range(1, len(share.parts))
        self._worked = max(self._worked, len(share.parts))
        with _or_abort(world):
            if _fits(world, share):
                barrier.clear(np.frombuffer(world.board), crowded=world.cores < 1)
            world.send(share, busy)
            return combine([_work(world, self.target, self.explain, share), *world.collect(busy)])

    def evaluate(self, points: Points) -> Values:
        if overdue := time.monotonic() > self._heard + ROLL_CALL_SECONDS:
            self._heard = time.monotonic()
        return self._batches.evaluate(points, self.size, everyone=overdue)

    def _spread(self, points: Points, cuts: list[int], ranks: int) -> list[batches.Piece]:
        world, coordinates = self.world, points.coordinates
        with _or_abort(world):
            if 8 * (POINTS_AT + coordinates.size) > len(world.board):
                answers = self._by_message(points, cuts, ranks)
            else:
                board = np.frombuffer(world.board)
                board[0], board[POINTS_AT:][: coordinates.size] = 0, coordinates.ravel()
                batch = Batch(coordinates.shape, points.factor_only, cuts)
                world.send(batch, range(1, ranks))
                mine = _take(world, self.target, self.explain, batch)
                answers = [(mine, 0), *world.collect(range(1, ranks))]
        self.signal = self.signal or max(signal for _, signal in answers)
        return [piece for pieces, _ in answers for piece in pieces]

    def _by_message(self, points: Points, cuts: list[int], ranks: int) -> list[Any]:
        """Send a rank its next piece as it returns one. If the leader works too, each has one in reserve."""
        world, works = self.world, ranks <= FEW
        left = collections.deque(Parcel(batches.part(points, range(a, b)), a) for a, b in pairwise(cuts))
        free, due, answers = collections.deque([*range(1, ranks)] * (1 + works)), 0, []
        while left or due:
            while len(left) > works and free:
                world.post(left.popleft(), free.popleft())
                due += 1
            if rank := world.ready(wait=not (works and left)):
                answers.append(world.receive(rank))
                free.append(rank)
                due -= 1
            else:
                answers.append(([batches.evaluate_piece(self.target, self.explain, *left.popleft())], 0))
            if answers[-1][0][0].error:
                left.clear()
        return answers

    def on_each_host(self, action: Callable[[], None]) -> None:
        others = sorted(set((self._hosts or [])[: self._worked - 1]) - {0})
        with _or_abort(self.world):
            self.world.send(action, others)
            errors = [_attempt(action), *self.world.collect(others)]
        for error in filter(None, errors):
            raise error

    def end(self, value: Any, error: BaseException | None) -> None:
        with _or_abort(self.world):
            with contextlib.suppress(NiicError):
                self._roll_call()
            self.world.send(Ending(value, error and _portable(error)), self._followers)

    def _roll_call(self) -> None:
        """Wait until every rank has loaded the model or failed to."""
        if self._hosts is None:
            with _or_abort(self.world):
                answers = self.world.collect(self._followers)
            self._hosts = [host for host, _ in answers]
            for rank, (_, error) in zip(self._followers, answers):
                if error:
                    raise type(error)(f"On rank {rank}: {error}")


def follow(world: World, load: Callable[[], Loaded]) -> Ending:
    with Signals() as signals, _or_abort(world), contextlib.ExitStack() as limits:
        try:
            loaded = load()
        except NiicError as error:
            world.send((world.host, _portable(error)), [0])
        else:
            world.send((world.host, None), [0])
        while not isinstance(message := world.receive(0), Ending):
            answer: object
            if isinstance(message, Begin):
                target = Target(*loaded.addresses, message.prior)
                limits.enter_context(blas_threads.sharing(int(world.cores)))
                answer = _value(target, message.theta)
            elif isinstance(message, Share):
                answer = _work(world, target, loaded.explain, message)._replace(signal=signals.received)
            elif isinstance(message, Batch):
                answer = _take(world, target, loaded.explain, message), signals.received
            elif isinstance(message, Parcel):
                answer = [batches.evaluate_piece(target, loaded.explain, *message)], signals.received
            else:
                answer = _attempt(message)
            world.send(answer, [0])
        return message


def _take(world: World, target: Target, explain: Explain, batch: Batch) -> list[batches.Piece]:
    board = np.frombuffer(world.board)
    points = Points(board[POINTS_AT:][: math.prod(batch.shape)].reshape(batch.shape), batch.factor_only)
    return batches.take_pieces(target, explain, points, batch.cuts, board)


def _fits(world: World, share: Share) -> bool:
    return 8 * barrier.board_size(share.order.stack) <= len(world.board)


def _work(world: World, target: Target, explain: Explain, share: Share) -> Outcome:
    order, parts = share
    first, last = parts[world.rank]
    link = Link(first, last, world.rank, len(parts), np.frombuffer(world.board), 0)
    if not _fits(world, share):
        link = link._replace(board=np.zeros(barrier.board_size(order.stack)))
        gather = world.gatherer(barrier.board_rows(order.stack, link), parts)

        @CALLBACK
        def callback(*_: int) -> int:
            try:
                gather()
            except BaseException:
                _abort(world)
            return OK

        link = link._replace(gather=ctypes.cast(callback, ctypes.c_void_p).value or 0)
    return work(target, explain, order, link)


def _value(target: Target, theta: Vector) -> float:
    point, value = theta.copy(), np.zeros(1)
    status = CALLBACK(target.likelihood)(point.ctypes.data, target.data, value.ctypes.data)
    return float(value[0]) if status == OK else math.nan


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


@contextlib.contextmanager
def _or_abort(world: World) -> Iterator[None]:
    """End the whole job on a failure that the other ranks cannot be told of, lest they wait for ever."""
    try:
        yield
    except KeyboardInterrupt:
        world.abort(130)
    except BaseException:
        _abort(world)


def _abort(world: World) -> None:
    traceback.print_exc()
    world.abort(1)
