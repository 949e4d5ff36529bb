"""A user's function behind the address that the kernel calls, as machine code or as plain Python."""

import ctypes
import math
import numbers
import reprlib
import time
import types
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from niic import watchdog
from niic.compile import retry
from niic.compile.abi import pack
from niic.compile.fingerprint import fingerprint, translate, undecorated
from niic.state import CALLBACK, OK, RAISED, Vector, new_value


class NotANumber(Exception):
    """The user's function returned something else."""

    def __init__(self, found: str, wanted: str = "one real number on every path") -> None:
        super().__init__(found)
        self.wanted = wanted


def rejectable(error: BaseException | None) -> bool:
    """A wrong type of result, a lack of memory and a request to exit say nothing about the point."""
    return isinstance(error, Exception) and not isinstance(error, NotANumber | MemoryError)


def number(value: object) -> float:
    if isinstance(value, np.ndarray) and value.size == 1:
        value = value.item()
    if isinstance(value, numbers.Real):
        return float(value)
    shape = getattr(value, "shape", None)
    if shape == () and not np.iscomplexobj(np.asarray(value)):  # a scalar of JAX, PyTorch and the like
        return float(value)  # type: ignore[arg-type]
    if isinstance(value, tuple):
        raise NotANumber(
            reprlib.repr(value), "one real number, unless derived_names or DERIVED names the others"
        )
    raise NotANumber(f"an array of shape {tuple(shape)}" if shape else reprlib.repr(value))


def with_blobs(result: Any, n_blobs: int) -> list[float]:
    """Return ln L and the blobs that follow it. A point that is impossible needs none."""
    first, *rest = result if isinstance(result, tuple | list) or np.ndim(result) else [result]
    if not (value := number(first)) > -math.inf:
        return [value] + [math.nan] * n_blobs
    blobs = np.hstack([np.empty(0), *rest])
    if blobs.size != n_blobs or blobs.dtype.kind != "f":
        raise NotANumber(
            reprlib.repr(result), f"ln L and then a real number for each derived name: {n_blobs}"
        )
    return [value, *blobs.tolist()]


@dataclass(frozen=True)
class UserFunction:
    """A function as the user wrote it, with the arguments that follow theta."""

    name: str
    function: Callable[..., Any]
    arguments: tuple[Any, ...]
    n_parm: int
    reject: bool = False  # whether an exception counts as NaN
    n_blobs: int = 0  # numbers that it returns after ln L

    def __call__(self, theta: Vector) -> float:
        result = self.function(np.array(theta, dtype=float), *self.arguments)
        return with_blobs(result, self.n_blobs)[0] if self.n_blobs else number(result)

    def without_decorators(self) -> UserFunction:
        """Return a copy that the interpreter runs all of, checking every index, or `self` if it is one."""
        function = undecorated(self.function)
        if isinstance(function, types.FunctionType) and fingerprint(self.function).decorated:
            return replace(self, function=translate(function, lambda twin: twin, {}))
        return self


@dataclass(frozen=True)
class Callback:
    """A C function as `state.Target` describes it."""

    address: int
    data: int = 0
    owner: object = None  # whatever must stay alive for the two addresses to be valid
    raised: dict[int, BaseException] = field(default_factory=dict)  # by hash of theta's bytes, where known

    def __call__(self, theta: Vector) -> float | None:
        """Return the value at theta, or None if the function raised."""
        values = self.values(theta)
        return None if values is None else float(values[0])

    def values(self, theta: Vector) -> Vector | None:
        """Return an array that starts with the value and any blobs."""
        watched, value = watchdog.record(theta), new_value()
        watched[0] += 1.0
        status = CALLBACK(self.address)(watched[1:].ctypes.data, self.data, value.ctypes.data)
        watched[0] += 1.0  # a stored traceback may keep this frame alive
        return value if status == OK else None

    def seconds(self, theta: Vector, calls: int) -> float:
        """Return the time of one call, less that of calling it from Python."""
        call, value = CALLBACK(self.address), new_value()
        points = np.tile(np.asarray(theta, dtype=float), (calls, 1))
        arguments = [(point.ctypes.data, self.data, value.ctypes.data) for point in points]

        def fastest(function: Any) -> float:
            times = []
            for each in arguments:
                start = time.perf_counter()
                function(*each)
                times.append(time.perf_counter() - start)
            return min(times)

        idle = ctypes.cast(ctypes.CDLL(None).labs, CALLBACK)
        return max(fastest(call) - fastest(idle), 1e-8)

    def exception_at(self, theta: Vector) -> BaseException | None:
        return self.raised.get(hash(np.asarray(theta, dtype=float).tobytes()))


def machine_code(source: UserFunction, address: int, owner: object) -> Callback:
    """Return the callback that passes the function's arguments to one of its compiled builds."""
    image, _ = pack((np.empty(source.n_parm), *source.arguments))
    memory = np.frombuffer(image, np.int64).copy()
    return Callback(address, memory.ctypes.data, (owner, memory, source.arguments))


def interpreted(source: UserFunction) -> Callback:
    function, arguments, vector = source.function, source.arguments, ctypes.c_double * source.n_parm
    raised: dict[int, BaseException] = {}
    # Wrapping an address costs more than the call itself, and a worker passes the same two every time.
    known: dict[int, tuple[Vector, ctypes.c_double, int]] = {}
    count, n_blobs, values = len(arguments), source.n_blobs, ctypes.c_double * (1 + source.n_blobs)

    def callback(theta: int, _: int, value: int) -> int:
        wrapped = known.get(theta)
        if wrapped is None or wrapped[2] != value:
            if len(known) > 1000:
                known.clear()
            point = np.ctypeslib.as_array(vector.from_address(theta))
            wrapped = known[theta] = point, ctypes.c_double.from_address(value), value
        point, out, _ = wrapped
        try:
            # A copy, because the function may keep its argument. A call with * takes twice as long.
            if count == 1:
                result = function(point.copy(), arguments[0])
            else:
                result = function(point.copy(), *arguments) if count else function(point.copy())
            if n_blobs:
                values.from_address(value)[:] = [*with_blobs(result, n_blobs)]
            else:
                out.value = result if isinstance(result, float) else number(result)
        except BaseException as error:
            if not (source.reject and rejectable(error)):
                raised[hash(point.tobytes())] = error
                return RAISED
            out.value = math.nan
        return OK

    pointer = CALLBACK(callback)
    return Callback(ctypes.cast(pointer, ctypes.c_void_p).value or 0, owner=pointer, raised=raised)


def or_interpreted(built: Callback, source: UserFunction, tracked: bool) -> Callback:
    """Return a callback that leaves to the interpreter each point at which the machine code fails."""
    second = interpreted(source)
    code = retry.either(built.address, second.address, source.n_parm, tracked)
    return Callback(code.addresses["either"], built.data, (code, built, second), second.raised)
