"""The check that several workers, calling the model at the same time, get the ln L that one gets alone."""

import itertools
import math
import time
from typing import NamedTuple

import numpy as np

from niic.errors import InputError
from niic.parallel.base import Model
from niic.state import CALLBACK, OK, Target, Vector, new_value

DRAWS = 200  # from the prior, among which to seek points where ln L is finite
SEEK_SECONDS = 1.0
POINTS = 2  # workers that spoil each other's values show it only if they are at different points
OVERLAP_SECONDS = 0.2  # for which each worker goes on calling, so that the calls surely overlap
QUICKEST_FILE = 1e-5  # seconds; a quicker call has written no file, so calls need not overlap

CLASH = (
    "The usual cause is a file of a fixed name that the model writes and reads. Give each call a file of "
    "its own, for example with tempfile, or use one worker."
)
IF_ALONE_WORKS = "If one worker runs the model without this error, look for a file that all of them write."


class Trial(NamedTuple):
    """What the leader found while no other worker was calling the model."""

    thetas: list[Vector]
    values: list[float]
    seconds: float

    def differs(self, target: Target, worker: int) -> str | None:
        """Call the model again and again, and describe the first value that is not the leader's."""
        began = time.perf_counter()
        for count in itertools.count() if self.thetas else ():
            if count >= len(self.thetas) and time.perf_counter() > began + self.seconds:
                break
            k = (worker + count) % len(self.thetas)
            theta, alone = self.thetas[k], self.values[k]
            if not _close(found := _value(target.likelihood, target, theta), alone):
                outcome = "the call fails" if found is None else f"it is {found}"
                return f"at {theta.tolist()} ln L is {alone} for the first worker alone, but {outcome}"
        return None


def trial(model: Model, target: Target) -> Trial:
    """A model that gives another value at each call cannot be checked, so its trial has no points."""
    found: list[tuple[Vector, float]] = []
    deadline = time.perf_counter() + SEEK_SECONDS + POINTS * model.seconds_per_call
    for theta in model.priors.draw(DRAWS, np.random.default_rng(0)):
        allowed = not target.factor or _finite(_value(target.factor, target, theta))
        if allowed and (value := _value(target.likelihood, target, theta)) is not None:
            found.append((theta, value))
        if sum(_finite(value) for _, value in found) == POINTS or time.perf_counter() > deadline:
            break
    found = sorted(found, key=lambda pair: not _finite(pair[1]))[:POINTS]
    if found and not _close(_value(target.likelihood, target, found[0][0]), found[0][1]):
        found = []
    overlap = not model.thread_safe and model.seconds_per_call > QUICKEST_FILE
    return Trial([theta for theta, _ in found], [value for _, value in found], OVERLAP_SECONDS * overlap)


def clash(difference: str) -> InputError:
    return InputError(f"The workers spoil each other's values: {difference} when others work too. {CLASH}")


def _value(address: int, target: Target, theta: Vector) -> float | None:
    point, value = theta.copy(), new_value()
    status = CALLBACK(address)(point.ctypes.data, target.data, value.ctypes.data)
    return float(value[0]) if status == OK else None


def _finite(value: float | None) -> bool:
    return value is not None and math.isfinite(value)


def _close(value: float | None, alone: float) -> bool:
    """Another processor, or another number of BLAS threads, may change the last digits."""
    if value is None:
        return False
    return math.isclose(value, alone, rel_tol=1e-7, abs_tol=1e-7) or (math.isnan(value) and math.isnan(alone))
