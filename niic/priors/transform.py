"""The map from independent values to theta, for priors that tie parameters together."""

import ctypes
import math
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import numpy as np

from niic.errors import InputError, NiicError, raised_by
from niic.priors import by_name
from niic.priors.joint import Map
from niic.state import CALLBACK, OK, RAISED, Vector


class Step(NamedTuple):
    label: str  # for messages, such as "The prior of z"
    places: slice  # in theta
    map: Map

    def argument(self, theta: Vector) -> Any:
        return self.map.argument(theta) if callable(self.map.argument) else self.map.argument


class Transform:
    """Steps that each replace some values of theta, in order, so that later ones can read earlier ones.

    The kernel calls it at `address`, which leads to the interpreter until `use` is given machine code.
    """

    def __init__(self, steps: Sequence[Step], names: Sequence[str]) -> None:
        self.steps, self.names = steps, names
        self.raised: BaseException | None = None  # by the interpreter, when the kernel last called it in vain
        self.compiled, self.data, self.seconds = False, 0, 0.0
        self._owner: Any = CALLBACK(self._callback)
        self.address = ctypes.cast(self._owner, ctypes.c_void_p).value or 0

    def use(self, address: int, data: int, owner: object) -> None:
        self.compiled, self.address, self.data, self._owner = True, address, data, owner

    def _callback(self, theta: int, _: int, value: int) -> int:
        try:
            values = np.ctypeslib.as_array((ctypes.c_double * len(self.names)).from_address(theta))
            ctypes.c_double.from_address(value).value = self(values)
        except BaseException as error:
            self.raised = error
            return RAISED
        return OK

    @property
    def functions(self) -> tuple[Any, ...]:
        """The user's own code in it."""
        return tuple(step.map.source for step in self.steps if step.map.source)

    def __call__(self, theta: Vector, strict: bool = False) -> float:
        """Change theta in place and return 0, or NaN if it is not all real, which `strict` refuses."""
        with np.errstate(all="ignore"):
            for step in self.steps:
                values, before = theta[step.places], theta[: step.places.stop].copy()
                try:
                    step.map.forward(values, step.argument(theta))
                except (Exception, SystemExit) as error:
                    if strict or not isinstance(error, ArithmeticError):
                        raise blamed(step.label, error, self._where(step, before)) from error
                    values[:] = math.nan  # as machine code gives NaN or infinity there
                if not np.isfinite(values).all():
                    if strict:
                        raise self._not_real(step, before, theta)
                    theta[step.places.stop :] = math.nan
                    return math.nan
        return 0.0

    def invert(self, theta: Vector) -> Vector:
        """Return the independent values behind theta, with NaN among them if it is outside the prior."""
        values = theta.copy()
        with np.errstate(all="ignore"):
            for step in self.steps:
                try:
                    step.map.backward(values[step.places], step.argument(theta))
                except Exception:  # the user's function need not be defined outside the prior
                    values[step.places] = math.nan
        return values

    def compilable(self) -> tuple[Callable[..., float], tuple[Any, ...]] | None:
        """Return the same transform as `function(theta, data)` for numba, and its data, if there is one."""
        lines: list[str] = []
        scope: dict[str, Any] = {}
        data: list[Any] = []
        for k, (_, places, found) in enumerate(self.steps):
            usable = found.compilable if found.source else found
            if usable is None:
                return None
            scope[f"step{k}"] = usable.forward
            if callable(usable.argument):
                scope[f"prior{k}"], argument = usable.argument, f"prior{k}(theta)"
            else:
                argument = f"data[{len(data)}]"
                data.append(usable.argument)
            lines.append(f"step{k}(theta[{places.start}:{places.stop}], {argument})")
        lines.append("return zero_if_finite(theta)")
        return by_name.generate(["data"], lines, scope | {"zero_if_finite": _zero_if_finite}), (*data, None)

    def _where(self, step: Step, before: Vector) -> str:
        if not callable(step.map.argument):
            return f"u = {before[step.places].tolist()}"
        return earlier_values(step.map.source, self.names, before[: step.places.start])

    def _not_real(self, step: Step, before: Vector, theta: Vector) -> InputError:
        place = step.places.start + int(np.argmin(np.isfinite(theta[step.places])))
        found = f"{self.names[place]} = {theta[place]} at {self._where(step, before)}"
        if not callable(step.map.argument):
            return InputError(f"{step.label} gives {found}. It must map all of the cube to real numbers.")
        with np.printoptions(legacy="1.21"):  # which shows a float as a bare number
            prior = repr(step.argument(theta))
        return InputError(
            f"{step.label} gives {found}, where it is {prior:.200}. It must be a valid "
            "prior for all values of the earlier parameters: narrow theirs, or change the function."
        )


def _zero_if_finite(theta: Vector) -> float:
    for k in range(theta.size):
        if not math.isfinite(theta[k]):
            return math.nan
    return 0.0


def earlier_values(function: Any, names: Sequence[str], theta: Vector) -> str:
    read = by_name.signature(function)
    return ", ".join(
        f"{name} = {value:.6g}" for name, value in zip(names, theta) if name.split("[")[0] in read
    )


def blamed(label: str, error: BaseException, point: str) -> NiicError:
    """Give the name of the prior to whatever went wrong in it."""
    return InputError(f"{label} {error}") if isinstance(error, InputError) else raised_by(label, error, point)
