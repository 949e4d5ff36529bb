"""How a batch of points is cut into pieces, which go to whichever worker is free, and put together again."""

import math
import time
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np

from niic.compile.jit import compiled
from niic.errors import NiicError
from niic.kernel.barrier import add_atomic
from niic.kernel.evaluate import values_at
from niic.kernel.vectorized import vectorized_values_at
from niic.parallel.base import Explain
from niic.state import Points, Target, Values, Vector

# A piece is this fraction of one worker's share of what is left, so that the last ones are short.
PIECE_OF_SHARE = 1 / 4
EXHAUSTED = 1 << 40  # added to a counter of pieces, it leaves none to take


class Piece(NamedTuple):
    first: int  # its first point's row in the batch
    values: Values
    seconds: float
    error: NiicError | None  # only the process that met a failure can explain it


def evaluate_piece(target: Target, explain: Explain, points: Points, first: int = 0) -> Piece:
    began = time.perf_counter()
    values = (vectorized_values_at if target.vectorized and not points.factor_only else values_at)(
        target, points
    )
    return Piece(first, values, time.perf_counter() - began, values.failure and explain(values.failure))


def part(points: Points, rows: range) -> Points:
    return points._replace(coordinates=points.coordinates[rows.start : rows.stop])


@compiled
def advance(counter: Vector, amount: int) -> int:
    """Add to a counter that threads or processes share, and return what it was."""
    return add_atomic(counter, 0, amount) - amount


def take_pieces(
    target: Target, explain: Explain, points: Points, cuts: list[int], counter: Vector
) -> list[Piece]:
    """Evaluate the next piece that no other worker has taken, until none is left or one has failed."""
    pieces = []
    while (number := advance(counter, 1)) < len(cuts) - 1:
        rows = range(cuts[number], cuts[number + 1])
        pieces.append(evaluate_piece(target, explain, part(points, rows), rows.start))
        if pieces[-1].error:
            advance(counter, EXHAUSTED)
    return pieces


Spread = Callable[[Points, list[int], int], Iterable[Piece]]  # given the cuts and the number of workers


class Batches:
    """Shares a batch among as many workers as its cost pays for, judging by the batch before."""

    def __init__(self, target: Target, explain: Explain, spread: Spread, shortest_piece: float) -> None:
        """`shortest_piece` is the work, in seconds, that repays handing it to another worker."""
        self._target, self._explain, self._spread, self._shortest = target, explain, spread, shortest_piece
        self._cost = {False: math.inf, True: math.inf}  # seconds a point, by `Points.factor_only`
        self.seconds = 0.0  # that all workers together have spent on pieces

    def evaluate(self, points: Points, most: int, everyone: bool = False) -> Values:
        """Use at most so many workers or, with `everyone`, exactly so many."""
        count, cost = len(points.coordinates), self._cost[points.factor_only]
        least = max(int(self._shortest / cost), self._target.points_per_call)
        workers = most if everyone else min(most, count // least)
        if workers <= 1 or not count:
            pieces = [evaluate_piece(self._target, self._explain, points)]
        else:
            pieces = list(
                self._spread(points, _cuts(count, workers, least, self._target.points_per_call), workers)
            )
        seconds = sum(piece.seconds for piece in pieces)
        self.seconds += seconds
        if count:
            self._cost[points.factor_only] = max(seconds / count, 1e-9)
        return _joined(pieces)


def _cuts(count: int, workers: int, least: int, unit: int) -> list[int]:
    cuts = [0]
    while left := count - cuts[-1]:
        length = max(least, int(PIECE_OF_SHARE * left / workers))
        cuts.append(cuts[-1] + min(left, length - length % unit))
    return cuts


def _joined(pieces: list[Piece]) -> Values:
    """Pieces are handed out in order, so the first failure is the one that a single worker would meet."""
    pieces.sort(key=lambda piece: piece.first)
    for piece in pieces:
        if piece.error:
            raise piece.error
    return concatenate([piece.values for piece in pieces])


def concatenate(parts: list[Values]) -> Values:
    if len(parts) == 1:
        return parts[0]
    return Values(np.concatenate([each.rows for each in parts]), sum(each.calls for each in parts), None)
