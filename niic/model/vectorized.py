"""A likelihood that takes many points, shape (n, n_parm), and returns n values."""

import ctypes
import itertools
import math
import time
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from niic.errors import InputError, ModelError
from niic.model import errors
from niic.model.callbacks import Callback, NotANumber, UserFunction, interpreted
from niic.model.checked import Draws, Routine, differ, meaning
from niic.state import CALLBACK, OK, Matrix, Vector

POINTS = 128  # in a call: enough to repay NumPy's overheads, and no more than a small batch of `auto`
MOST_POINTS = 1 << 16
COMPARED = 4  # points whose values in a full call must be those of a call each
ADVICE = "It is declared vectorized, so theta has a row for each point: the first parameter is theta[:, 0]."


class VectorizedRoutine(Routine):
    """Its `callback` takes one point, as any routine's does, and `many` takes `size` of them."""

    def __init__(self, source: UserFunction, size: int, names: Sequence[str]) -> None:
        one = replace(source, function=lambda theta, *_: _values(source, theta[None])[0])
        super().__init__(source.name, names, "python", interpreted(one), one)
        self.many, self.size = _many(source, self.callback, size), size


def points_per_call(vectorized: Any) -> int:
    """Return 0 if the likelihood takes a single point."""
    if isinstance(vectorized, bool | np.bool_):
        return POINTS * int(vectorized)
    if not (isinstance(vectorized, int | np.integer) and 0 <= vectorized <= MOST_POINTS):
        raise InputError(
            f"vectorized = {vectorized!r:.80} must be True, False, or the number of points in a call, up to "
            f"{MOST_POINTS:,}."
        )
    return POINTS if vectorized == 1 else int(vectorized)


def vectorized_build(
    source: UserFunction, size: int, names: Sequence[str], draws: Draws
) -> tuple[Routine, Matrix, Vector]:
    """Do as `checked.build` does."""
    routine = VectorizedRoutine(source, size, names)
    with np.errstate(all="ignore"):
        try:
            tried, values = routine.survey(draws)
        except ModelError as error:
            error.args = (f"{error}\n{ADVICE}",)
            raise
        if len(tried):
            routine.probe(tried[0])
            _check(routine, source, np.resize([*itertools.islice(draws(), COMPARED)], (size, len(names))))
    return routine, tried, values


def _values(source: UserFunction, thetas: Matrix) -> Matrix:
    """Return a row of ln L and any blobs for each point. A tuple holds the columns, and a list the rows."""
    result, shape = source.function(thetas.copy(), *source.arguments), (len(thetas), 1 + source.n_blobs)
    values = np.column_stack(result) if source.n_blobs and isinstance(result, tuple) else np.asarray(result)
    if shape not in (values.shape, (*values.shape, 1)) or values.dtype.kind not in "fiu":
        found = f"{values.dtype} values of shape {values.shape} for theta of shape {thetas.shape}"
        raise NotANumber(
            found, f"{'ln L and each derived value' if source.n_blobs else 'one real number'} for each point"
        )
    return values.reshape(shape)


def _check(routine: Routine, source: UserFunction, thetas: Matrix) -> None:
    """A sum over the wrong axis can give the right shape, and mixes the points."""
    alone = [routine.value(theta) for theta in thetas[:COMPARED]]
    try:
        together = _values(source, thetas)
        began = time.perf_counter()  # only now, since JAX compiles for each new shape
        _values(source, thetas)
    except Exception as error:
        if source.reject and any(map(math.isnan, alone)):
            return
        raise InputError(f"{errors.raised(source.name, error)}\n{ADVICE}") from error
    routine.seconds = (time.perf_counter() - began) / len(thetas)
    for theta, a, b in zip(thetas, together[:, 0].tolist(), alone):
        if routine.repeatable and differ(a, b, meaning):
            raise InputError(
                f"{source.name} gives {b!r} at {errors.show_point(routine.names, theta)} alone, but {a!r} "
                f"among other points. Look for a sum or a maximum with the wrong axis. {ADVICE}"
            )


def _many(source: UserFunction, one: Callback, size: int) -> Callback:
    """Return the callback that `state.Target.vectorized` describes."""
    width = 1 + source.n_blobs
    matrix, rows = ctypes.c_double * (size * source.n_parm), ctypes.c_double * (size * width)

    def callback(points: int, _: int, results: int) -> int:
        thetas = np.ctypeslib.as_array(matrix.from_address(points)).reshape(size, -1)
        out = np.ctypeslib.as_array(rows.from_address(results)).reshape(size, width)
        try:
            out[:] = _values(source, thetas)
        except Exception:
            out[:] = math.inf
            for k, theta in enumerate(thetas):  # to find the point, or to reject only that one
                if (values := one.values(theta)) is None:
                    break
                out[k] = values[:width]
        except BaseException as error:
            out[:], one.raised[hash(thetas[0].tobytes())] = math.inf, error
        return OK

    pointer = CALLBACK(callback)
    return Callback(ctypes.cast(pointer, ctypes.c_void_p).value or 0, owner=pointer)
