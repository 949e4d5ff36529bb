"""How workers show each other their rungs after a batch.

The board starts with a few integers that make a barrier. Two tables of states follow and are used in
turn, so one barrier a batch is enough: nobody can get two meetings ahead of a reader.

A worker that has to wait looks for a while, then sleeps until the last one arrives. Merely yielding the
processor will not do: MPICH starts each rank in a session of its own, and Linux then takes a yield as
no reason to run another rank, which costs milliseconds a meeting.
"""

import math

import numpy as np

from niic.compile.jit import inline, primitive
from niic.compile.primitives import call_model
from niic.state import LOG_LIKELIHOOD, OK, Link, Matrix, Stack, Vector

ARRIVED, HELD, ASLEEP, LOOKS = range(4)  # arrivals and meetings so far; sleepers; looks before sleeping
TABLES = 16
PATIENT = 50_000  # about as long as it takes to wake an idle core
NEVER = 1 << 60


def board_size(stack: Stack) -> int:
    return TABLES + 2 * stack.chains.states.size


def clear(board: Vector, crowded: bool) -> None:
    """Make a board ready for a leg. It is `crowded` if the workers outnumber their cores."""
    board[:TABLES] = 0
    board.view(np.int64)[LOOKS] = 0 if crowded else PATIENT


def withdraw(board: Vector) -> None:
    """Fail every meeting to come, for a worker that cannot get to them."""
    board.view(np.int64)[HELD] = NEVER


def board_rows(stack: Stack, link: Link) -> Matrix:
    """Return the table that a `gather` callback must complete."""
    states = stack.chains.states
    return link.board[TABLES:][: states.size].reshape(states.shape)


@primitive
def load_word(array: Vector, index: int) -> int:
    """Read an element as an integer, and see all that was done before the `add_atomic` that made it."""
    raise NotImplementedError


@primitive
def add_atomic(array: Vector, index: int, amount: int) -> int:
    """Add to an element as an integer, in one order for all processors, and return the sum."""
    raise NotImplementedError


@primitive
def sleep_while(array: Vector, index: int, value: int) -> None:
    """If the element is `value`, sleep until `wake_all` or for 0.1 s. It may return early."""
    raise NotImplementedError


@primitive
def wake_all(array: Vector, index: int) -> None:
    raise NotImplementedError


@inline
def wait_for_all(board: Vector, workers: int, meeting: int) -> bool:
    if add_atomic(board, ARRIVED, 1) == meeting * workers:
        add_atomic(board, HELD, 1)
        if add_atomic(board, ASLEEP, 0):
            wake_all(board, HELD)
    looks = load_word(board, LOOKS)
    while load_word(board, HELD) < meeting:
        looks -= 1
        if looks < 0:
            add_atomic(board, ASLEEP, 1)
            sleep_while(board, HELD, meeting - 1)
            add_atomic(board, ASLEEP, -1)
    return load_word(board, HELD) < NEVER


@inline
def meet(link: Link, states: Matrix, meeting: int, healthy: bool) -> bool:
    """Complete `states` with the other workers' rungs. Return whether all workers can go on.

    Meetings count from 1. A worker that has failed says so with a NaN, which no state ever holds.
    """
    board = link.board
    n_rungs, width = states.shape
    table = board[TABLES + (0 if link.gather else (meeting & 1) * states.size) :]
    for rung in range(link.first, link.last):
        for column in range(width):
            table[rung * width + column] = states[rung, column]
    if not healthy:
        table[link.first * width + LOG_LIKELIHOOD] = math.nan
    if link.gather:
        healthy = call_model(link.gather, board, 0, board) == OK
    else:
        healthy = wait_for_all(board, link.workers, meeting)
    for rung in range(n_rungs):
        for column in range(width):
            states[rung, column] = table[rung * width + column]
        healthy &= not math.isnan(states[rung, LOG_LIKELIHOOD])
    return healthy
