"""What ranks do by messages when they have no memory in common, or too little."""

import collections
import ctypes
from collections.abc import Callable
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from niic.kernel import barrier
from niic.parallel import batches
from niic.parallel.mpi import World
from niic.state import CALLBACK, OK, Link, Points, Stack

FEW = 8  # a leader of more ranks than this does nothing but keep them supplied


class Parcel(NamedTuple):
    """One piece of a batch, sent to one rank."""

    points: Points
    first: int


def deal(
    world: World, points: Points, cuts: list[int], ranks: int, evaluate: Callable[[Parcel], Any]
) -> list[Any]:
    """Send a rank its next piece as it returns one. If the leader works too, each has one in reserve."""
    works = ranks <= FEW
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
            answers.append(evaluate(left.popleft()))
        if answers[-1].pieces[0].error:
            left.clear()
    return answers


def gathering(world: World, stack: Stack, link: Link, parts: list[tuple[int, int]]) -> tuple[Link, object]:
    """Return a link whose meetings are all-gathers, and the callback that must stay alive for it."""
    link = link._replace(board=np.zeros(barrier.board_size(stack)))
    gather = world.gatherer(barrier.board_rows(stack, link), parts)

    @CALLBACK
    def callback(*_: int) -> int:
        with world.guard():
            gather()
        return OK

    return link._replace(gather=ctypes.cast(callback, ctypes.c_void_p).value or 0), callback
