"""The fastest build of a user's function that gives the interpreter's values."""

import itertools
import math
import sys
import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from types import FrameType
from typing import Any

import numpy as np

from niic import watchdog
from niic.compile import BUILDS, Refusal, live_arrays, model_code
from niic.compile.fingerprint import LIBRARIES, undecorated
from niic.errors import InputError, ModelError
from niic.model import errors
from niic.model.callbacks import Callback, UserFunction, interpreted, machine_code, or_interpreted, rejectable
from niic.state import Matrix, Vector

SWITCH = "NIIC_COMPILE"
WHOLE_NUMBERS = "a whole number outgrows 64 bits or is raised to a negative power"

# The choice of a build must not depend on the clock, so its checks are limited by counts.
POINTS = 32  # at which the fast build is compared with the strict one
INTERPRETED_POINTS = 8  # at which the strict build is compared with the interpreter...
SOME_LINES = 50_000  # ...but no more are begun once it has run so many lines, about 10 ms
MOST_LINES = 10_000_000  # one interpreted call is abandoned after so many, a second or two
# Seconds for which code that is not compiled is tried at new points, once it has been finite at one.
BUDGET = 0.005

Draws = Callable[[], Iterator[Vector]]
Tolerance = Callable[[float], float]


def _rounding(value: float) -> float:
    # Far from the peak, an error of d sigma in each residual moves ln L by about d sqrt(2 |ln L|).
    return 1e-6 * math.sqrt(1.0 + abs(value)) + 1e-12 * abs(value)


def _harmless(value: float) -> float:
    """What changes the density by under 1%. A finished run is not failed for less."""
    return 0.01 + 1e-12 * abs(value)


def meaning(value: float) -> float:
    """The interpreter has its own order of sums, and keeps float32. Other differences are gross."""
    return 0.01 + 1e-5 * abs(value)


class _OnlyWhenCompiled(ModelError):
    pass


class _Abandoned(BaseException):
    pass


@dataclass
class Routine:
    """A function that the kernel can call, and the slower builds that vouch for it."""

    name: str
    names: Sequence[str]  # of the parameters
    kind: str  # "compiled", "python" or "c"
    callback: Callback
    source: UserFunction | None = None
    strict: Callback | None = None  # compiled with every operation rounded as written
    notes: list[str] = field(default_factory=list)
    repeatable: bool = True
    seconds: float = 0.0
    too_slow_to_interpret: bool = False
    audit: Callable[[Matrix], None] | None = None  # raises on a stray index in code that checks none
    _lines: int = 0  # interpreted so far
    _probed: Vector | None = None

    def __post_init__(self) -> None:
        watchdog.current().names = self.names

    @property
    def build(self) -> str:
        """One of "fast", "strict", "python" and "c"."""
        if self.kind != "compiled":
            return self.kind
        return "strict" if self.callback is self.strict else "fast"

    def use(self, build: str) -> list[str]:
        """Go over to the build that a run began with. Return a note if the checks have ruled it out here."""
        if self.source is not None and self.strict is not None and build == "python":
            self.kind, self.callback, self.strict = "python", interpreted(self.source), None
            if self._probed is not None:
                self.probe(self._probed)
        elif self.strict is not None and build == "strict":
            self.callback = self.strict
        elif build != self.build:
            return [
                f"{self.name} began with the {build} build and goes on with the {self.build} one, so the "
                "draws will not be byte for byte those of an unbroken run."
            ]
        return []

    def value(self, theta: Vector, build: Callback | None = None) -> float:
        """Return the value at theta, or raise the error that a run would stop with."""
        value = (build or self.callback)(theta)
        if value is None:
            raise self.fault(theta)
        if value == math.inf:
            raise errors.infinite(self.name, errors.show_point(self.names, theta))
        return value

    def replay(self, theta: Vector) -> BaseException | None:
        """Return what the interpreter raises at theta, if anything."""
        try:
            with np.errstate(all="ignore"):
                if self.source is not None:
                    self.source(theta)
        except BaseException as error:
            return error
        return None

    def fault(self, theta: Vector) -> ModelError:
        """Explain why the callback failed at theta. Machine code has no traceback, but a replay has."""
        point = errors.show_point(self.names, theta)
        error = self.callback.exception_at(theta) or self.replay(theta)
        if error is not None:
            return errors.raised(self.name, error, point)
        if self.audit is not None:
            try:
                self.audit(theta[None])
            except ModelError as stray:
                return stray
        if self.kind == "compiled":
            advice = (
                f"The interpreter does not fail there. Most likely {WHOLE_NUMBERS}: write 10.0 ** n for "
                f'10 ** n, or put {SWITCH} = "off" beside the function.'
            )
            return _OnlyWhenCompiled(f"The machine code of {self.name} failed at {point}. {advice}")
        advice = "It called exit." if self.kind == "c" else "It does not fail there when called again."
        return ModelError(f"{self.name} failed at {point}. {advice}")

    def with_arguments(self, source: UserFunction) -> Callback:
        """Return the same build, for other values of the floats among its arguments."""
        return machine_code(source, self.strict.address, self.strict) if self.strict else interpreted(source)

    def survey(self, draws: Draws, build: Callback | None = None) -> tuple[Matrix, Vector]:
        """Evaluate the first points, and return those with their values, the highest first."""
        points, values, finite = [], [], 0
        start = time.perf_counter()
        for theta in draws():
            points.append(theta)
            values.append(self.value(theta, build))
            finite += math.isfinite(values[-1])
            # A model may be finite on only a small part of the prior.
            late = time.perf_counter() - start > (BUDGET if finite else 100 * BUDGET)
            if finite == POINTS or (late if self.strict is None else finite and len(points) >= 4 * POINTS):
                break
        order = np.argsort(-np.array(values), kind="stable")
        return np.reshape(points, (-1, len(self.names)))[order], np.array(values)[order]

    def probe(self, theta: Vector) -> None:
        """Time a call, and see whether the same point gives the same value."""
        self._probed, values, seconds = theta, [], []
        for _ in range(2):
            start = time.perf_counter()
            values.append(self.value(theta))
            seconds.append(time.perf_counter() - start)
        self.seconds = min(seconds)
        if self.seconds < 1e-4:
            self.seconds = self.callback.seconds(theta, 8)
        if differ(values[0], values[1], lambda value: 1e-12 * abs(value)):
            self.repeatable = False
            self.notes.append(
                f"{self.name} returned {values[0]!r} and then {values[1]!r} for the same point. A run cannot "
                "be repeated, and is right only if the noise in L itself, not in ln L, averages to zero."
            )

    def recheck(self, thetas: Matrix) -> None:
        """Compare the builds where it matters, at draws from the posterior."""
        if self.audit is not None:
            self.audit(thetas)
        if self.strict is None or not self.repeatable or not len(thetas):
            return
        found = self._against_strict(thetas, _harmless)
        mode = "strict" if found else "off"
        found = found or self._against_interpreter(thetas)
        if found:
            raise ModelError(
                f"The results cannot be trusted: {found}. "
                f'Put {SWITCH} = "{mode}" beside the function and run again.'
            )

    def changed(self, thetas: Matrix, before: Vector) -> str | None:
        """Describe a point at which the value is no longer what it was, if there is one.

        A solver that fails may leave another value each time. Such a point shows nothing.
        """

        def close(value: float) -> float:
            return 1e-7 + 1e-10 * abs(value)

        for theta, old in zip(thetas, before.tolist()) if self.repeatable else ():
            now = self.value(theta)
            if differ(now, old, close) and not any(
                differ(each, now, close) for each in self._again(theta, thetas)
            ):
                return f"at {errors.show_point(self.names, theta)}, ln L was {old!r} and is now {now!r}"
        return None

    def _again(self, theta: Vector, others: Matrix) -> Iterator[float]:
        """Yield the value after each of some other calls, since what they leave in memory may shape it."""
        for other in others[:4]:
            self.callback(other)
            yield self.value(theta)

    def check_indices(self, thetas: Matrix) -> None:
        """Interpret the source, looking only for an index out of range."""
        for theta in _within(thetas[:INTERPRETED_POINTS], BUDGET):
            try:
                if not self.too_slow_to_interpret:
                    self._interpret(theta)
            except IndexError as error:  # whatever On_error says, since the decorated helper would not raise
                raise errors.raised(self.name, error, errors.show_point(self.names, theta)) from error
            except Exception, SystemExit:  # it may need its decorators
                return

    def _against_strict(self, points: Matrix, tolerance: Tolerance) -> str | None:
        assert self.strict is not None
        if self.callback is not self.strict:
            for theta in points:
                fast, exact = self.callback(theta), self.value(theta, self.strict)
                if fast is None or self._apart(theta, fast, exact, tolerance):
                    point = errors.show_point(self.names, theta)
                    return f"the fast build of {self.name} gives {fast!r} for {exact!r} at {point}"
        return None

    def _against_interpreter(self, points: Matrix) -> str | None:
        assert self.source is not None
        enough = self._lines + SOME_LINES
        for theta in points[:INTERPRETED_POINTS]:
            if self.too_slow_to_interpret or self._lines > enough:
                break
            built = self.value(theta, self.strict)
            try:
                true = self._interpret(theta)
            except (Exception, SystemExit) as error:
                # Where the math module raises, machine code goes on with NaN or infinity, as C and NumPy do.
                if _is_arithmetic(error):
                    continue
                if not (self.source.reject and rejectable(error)):
                    raise errors.raised(self.name, error, errors.show_point(self.names, theta)) from error
                true = math.nan
            if true is not None and self._apart(theta, built, true, meaning):
                point = errors.show_point(self.names, theta)
                return (
                    f"compiled, {self.name} gives {built!r} where the interpreter gives {true!r}, at {point}"
                )
        return None

    def _interpret(self, theta: Vector) -> float | None:
        """Return the interpreter's value, or None if that takes too many lines of the user's code."""
        assert self.source is not None
        limit, former = self._lines + MOST_LINES, sys.gettrace()

        def count(frame: FrameType, event: str, _: object) -> Any:
            if event == "call" and frame.f_globals.get("__name__", "").partition(".")[0] in LIBRARIES:
                return None
            self._lines += 1
            if self._lines > limit:
                raise _Abandoned
            return count

        with np.errstate(all="ignore"):
            sys.settrace(count)
            try:
                return self.source(theta)
            except _Abandoned:
                self.too_slow_to_interpret = True
                return None
            finally:
                sys.settrace(former)

    def _apart(self, theta: Vector, value: float, exact: float, tolerance: Tolerance) -> bool:
        if not differ(value, exact, tolerance):
            return False
        # A difference like that made by the last bits of theta says nothing against either build.
        assert self.strict is not None
        signs = np.random.default_rng(0).choice([-1.0, 1.0], (4, theta.size))
        nearby = [self.strict(theta + 2.0 * sign * np.spacing(theta)) for sign in signs] + [
            self.strict(theta)
        ]
        finite = [other for other in nearby if other is not None and math.isfinite(other)]
        noise = min(4.0 * (max(finite) - min(finite)), 1e4 * tolerance(exact)) if finite else 0.0
        return differ(value, exact, lambda _: noise)


def differ(a: float, b: float, tolerance: Tolerance) -> bool:
    if math.isfinite(a) and math.isfinite(b):
        return abs(a - b) > tolerance(b)
    return not (a == b or not (a > -math.inf or b > -math.inf))  # NaN and -inf both mean impossible


def _is_arithmetic(error: BaseException) -> bool:
    text = str(error)
    domain = isinstance(error, ValueError) and ("math domain" in text or text.startswith("expected a"))
    return domain or type(error) in (OverflowError, ZeroDivisionError)


def _within(points: Matrix, seconds: float) -> Iterator[Vector]:
    deadline = time.perf_counter() + seconds
    for theta in points:
        yield theta
        if time.perf_counter() > deadline:
            return


def build(source: UserFunction, names: Sequence[str], draws: Draws) -> tuple[Routine, Matrix, Vector]:
    """Return the checked routine, and the points that it was tried at with their values, highest first."""
    mode = getattr(undecorated(source.function), "__globals__", {}).get(SWITCH, "fast")
    if mode not in ("fast", "strict", "off"):
        raise InputError(f'{SWITCH} = {mode!r} is not one of "fast", "strict" and "off".')
    try:
        if mode == "off":
            raise Refusal(f'{SWITCH} is "off"')
        routine, tried, values = _compiled(source, names, draws, mode)
    except Refusal as refusal:
        note = f"{source.name} runs as plain Python, which is fine. It is not compiled because {refusal}."
        routine = Routine(source.name, names, "python", interpreted(source), source, notes=[note])
        if (bare := source.without_decorators()) is not source:
            routine.audit = Routine(source.name, names, "python", routine.callback, bare).check_indices
    with np.errstate(all="ignore"):
        if routine.kind == "python":
            if routine.audit is not None:
                routine.audit(np.array(list(itertools.islice(draws(), INTERPRETED_POINTS))))
            tried, values = routine.survey(draws)
        if len(tried):
            routine.probe(tried[0])
    return routine, tried, values


def _compiled(
    source: UserFunction, names: Sequence[str], draws: Draws, mode: str
) -> tuple[Routine, Matrix, Vector]:
    arguments = (np.empty(source.n_parm), *source.arguments)
    code = model_code.link(source.function, arguments, 1 + source.n_blobs, tracked=source.reject)
    fast, strict = (machine_code(source, code.addresses[name], code) for name in BUILDS)
    plain = source.without_decorators()
    if source.reject:
        failures = (strict(theta) is None for theta in itertools.islice(draws(), POINTS))
        if live_arrays.leaks(code) and any(failures):
            raise Refusal("it often raises, and compiled code then never frees its lists and strings")
        # Only the interpreter can tell an exception from a limit of machine code, such as 64 bits.
        fast, strict = (or_interpreted(build, plain, live_arrays.tracks(code)) for build in (fast, strict))
    routine = Routine(source.name, names, "compiled", fast if mode == "fast" else strict, plain, strict)
    try:
        tried, values = routine.survey(draws, strict)
        found = routine._against_interpreter(tried)
    except _OnlyWhenCompiled:
        found = f"its machine code fails where the interpreter does not, as it does if {WHOLE_NUMBERS}"
    except ModelError as fault:
        # A function written for numba's decorator need not work without it.
        if plain is source or fault.__cause__ is None or isinstance(fault.__cause__, IndexError):
            raise
        found = f"without its decorators it raises {type(fault.__cause__).__name__}"
    if found:
        raise Refusal(found)
    if found := routine._against_strict(tried, _rounding):
        routine.callback = strict
        routine.notes.append(f"The fast build is dropped for one that rounds exactly as written: {found}.")
    return routine, tried, values
