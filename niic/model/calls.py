"""How a user's function is called: with theta, or with parameters by name."""

import functools
import inspect
import types
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

import numpy as np

from niic.compile.fingerprint import undecorated
from niic.errors import InputError
from niic.model.arguments import accepts, read_only
from niic.model.checked import SWITCH
from niic.priors import by_name
from niic.priors.prior_set import Priors
from niic.state import Vector

TRIES = 8  # draws at which a function may fail before a way of calling it is given up


class Inputs(NamedTuple):
    """What a function may take besides the parameters."""

    data: Any = None
    args: tuple[Any, ...] = ()
    kwargs: Mapping[str, Any] = {}
    data_name: str = "data"

    def choices(self) -> list[Inputs]:
        """Return what to offer a function that may do without the data, or without args and kwargs."""
        return [self, Inputs(self.data), Inputs(None, self.args, self.kwargs), Inputs()]


class Call(NamedTuple):
    """`function(theta, *arguments)` calls the user's function, and may be that function itself."""

    function: Callable[..., Any]
    arguments: tuple[Any, ...]

    def __call__(self, theta: Vector) -> Any:
        return self.function(theta, *self.arguments)


def inputs(data: Any, args: Any, kwargs: Any) -> Inputs:
    args, kwargs = () if args is None else args, {} if kwargs is None else kwargs
    if not isinstance(args, tuple | list):
        raise InputError(
            f"args must be a tuple or a list, such as (x, y) or (x,), not a {type(args).__name__}."
        )
    if not (
        isinstance(kwargs, Mapping) and all(isinstance(key, str) and key.isidentifier() for key in kwargs)
    ):
        raise InputError(
            f"kwargs must be a dictionary whose keys are names of arguments, not {kwargs!r:.80}."
        )
    return Inputs(data, read_only(tuple(args)), {key: read_only(value) for key, value in kwargs.items()})


class Caller:
    """Finds how each function of one model is to be called."""

    def __init__(self, priors: Priors) -> None:
        self.priors = priors
        self.notes: list[str] = []

    def call(self, name: str, function: Any, choices: list[Inputs], sizes: Collection[int] = (1,)) -> Call:
        """Return the call that passes the first of `choices` that the function can take.

        `sizes` are the numbers of values that it may return. They tell which call is meant where both fit.
        """
        if not callable(function):
            raise InputError(f"{name} must be a function, but it is a {type(function).__name__}.")
        parameters, signature = self.priors.parameters, by_name.signature(function)
        if choices[0].args and "data" not in signature:  # an empty table must not take the place of an arg
            choices = [each for each in choices if not _is_empty(each.data)] or choices
        named = [each for each in signature if each in parameters]
        required = [each for each in named if signature[each].default is inspect.Parameter.empty]
        first = next(iter(signature), "")
        whole = next(filter(None, (_with_theta(function, each) for each in choices)), None)
        if whole and not (required or first in parameters):
            return whole
        if not named:
            raise self._misfit(name, function, choices[0])
        if whole and first not in (*parameters, choices[0].data_name) and choices[0].args:
            return whole
        try:
            each = self._by_name(name, function, choices)
        except InputError:
            usual = first == "theta" or list(signature)[1:2] == [choices[0].data_name]
            if whole and (usual or self._values(whole, sizes) is not None):
                return whole
            raise
        if whole is None or first not in parameters or parameters[first].whole:
            return each
        if size := parameters[first].size:
            if first == "theta" and len(named) == 1 and len(parameters) > 1:
                self.notes.append(
                    f"{name} receives by name the vector theta: its {size} values, and no others."
                )
            return each
        return self._working(name, first, whole, each, sizes, len(named))

    def with_rows(self, name: str, function: Any, choices: list[Inputs]) -> Call:
        """Return the call of a vectorized function. A parameter by name has a first axis over the points."""
        if not callable(function):
            raise InputError(f"{name} must be a function, but it is a {type(function).__name__}.")
        parameters, arguments = self.priors.parameters, list(by_name.signature(function))
        first, named = parameters.get(arguments[0] if arguments else ""), parameters.keys() & arguments
        whole = next(filter(None, (_with_theta(function, each) for each in choices)), None)
        if whole and not (first and (first.size or first.whole or len(named) > 1)):
            return whole
        if not named:
            raise self._misfit(name, function, choices[0])
        return self._by_name(name, function, choices, many=True)

    def _working(
        self, name: str, first: str, whole: Call, each: Call, sizes: Collection[int], named: int
    ) -> Call:
        """Choose where a first argument such as `x` could be all of theta, or the parameter of that name."""
        by_names = self._values(each, sizes)
        if by_names is None and named == 1:
            return whole
        if by_names is not None and named > 1 and whole.arguments and _is_empty(whole.arguments[0]):
            return each  # its second argument cannot be meant for a table that is empty
        by_theta = self._values(whole, sizes)
        if by_theta is None:
            return each
        if by_names is not None:
            if len(self.priors.names) == 1 and np.array_equal(by_theta, by_names, equal_nan=True):
                return each
            self.notes.append(
                f"{name} receives all of theta as its argument {first}. To give it only that parameter, "
                f"put a * before its arguments: (*, {first}, ...)."
            )
        return whole

    def _values(self, call: Call, sizes: Collection[int]) -> Vector | None:
        """Return what the call gives at the first draw at which it works, if there is one."""
        for theta in self.priors.draw(TRIES, np.random.default_rng(0)):
            try:
                with np.errstate(all="ignore"):
                    found = call(theta)
                values = np.hstack([*found.values()] if isinstance(found, dict) else [found]).astype(float)
            except Exception, SystemExit:
                continue
            if values.size in sizes and found is not None:
                return values
        return None

    def _by_name(self, name: str, function: Any, choices: list[Inputs], many: bool = False) -> Call:
        problems = []
        for given in choices:
            known = {key: parameter.code(many) for key, parameter in self.priors.parameters.items()}
            values = {given.data_name: given.data} if given.data is not None else {}
            values = {key: value for key, value in values.items() if key in by_name.signature(function)}
            arguments = (*values.values(), *given.kwargs.values(), *given.args)
            slots = [f"given{k}" for k in range(len(arguments))]
            keywords = dict(zip([*values, *given.kwargs], slots))
            try:
                codes = by_name.bind(function, known | keywords, slots[len(keywords) :])
            except by_name.UnknownArgument as unknown:
                problems.append(self._unknown(name, unknown.args[0], given))
                continue
            codes += [
                f"{key}={keywords[key]}" for key in given.kwargs if key not in by_name.signature(function)
            ]
            keys = [code.partition("=")[0] for code in codes if "=" in code]
            if accepts(function, len(codes) - len(keys), keys):
                return Call(_adapter(function, slots, codes), arguments)
            problems.append(InputError(f"{name} takes parameters by name, but not all of args and kwargs."))
        raise problems[0]

    def _unknown(self, name: str, argument: str, given: Inputs) -> InputError:
        if argument == given.data_name == "data" and name != "log_prior_factor":
            return InputError(f"{name} takes data, but no data was given. Pass it as data=...")
        other = f" The only other name that it may take is {given.data_name}." * (given.data is not None)
        listed = ", ".join(self.priors.parameters)
        return InputError(
            f"{name} takes {argument}, which is not the name of a prior ({listed:.300}).{other}"
        )

    def _misfit(self, name: str, function: Any, given: Inputs) -> InputError:
        if given.args or given.kwargs:
            passed = [
                "theta",
                *["data"] * (given.data is not None),
                *[f"{len(given.args)} args"] * bool(given.args),
            ]
            passed += [f"{key}=..." for key in given.kwargs]
            return InputError(
                f"{name} takes ({', '.join(by_name.signature(function))}), but would be called with "
                f"({', '.join(passed)}). Make args and kwargs fit it."
            )
        if name == "log_prior_factor":
            return InputError(f"{name} must be a function of (theta), or of parameters by name.")
        if given.data_name != "data":
            return InputError(f"{name} must be a function of (theta, x), or of x and parameters by name.")
        if given.data is not None and accepts(function, 1):
            return InputError(f"There is data, but {name} takes only theta. Define {name}(theta, data).")
        if accepts(function, 2):
            return InputError(f"{name} takes (theta, data), but no data was given. Pass it as data=...")
        return InputError(
            f"{name} must take (theta, data), or (theta) when there is no data, or parameters by name "
            f"({', '.join(self.priors.parameters):.300}). Further arguments are passed with args=(...)."
        )


def _with_theta(function: Any, given: Inputs) -> Call | None:
    arguments = (*[given.data] * (given.data is not None), *given.args)
    if not accepts(function, 1 + len(arguments), given.kwargs):
        return None
    if not given.kwargs:
        return Call(function, arguments)
    slots = [f"given{k}" for k in range(len(arguments) + len(given.kwargs))]
    keywords = [f"{key}={slot}" for key, slot in zip(given.kwargs, slots[len(arguments) :])]
    adapter = _adapter(function, slots, ["theta", *slots[: len(arguments)], *keywords])
    return Call(adapter, (*arguments, *given.kwargs.values()))


def _adapter(function: Any, slots: list[str], codes: list[str]) -> Callable[..., Any]:
    """Return a function that makes this call, and is compiled if and as the user's own would be."""
    plain = undecorated(function)
    scope = {
        "function": by_name.without_star(function),
        SWITCH: getattr(plain, "__globals__", {}).get(SWITCH, "fast"),
    }
    adapter = by_name.generate(slots, [f"return function({', '.join(codes)})"], scope)
    if isinstance(plain, types.FunctionType):
        return adapter
    # The note that says why this is not compiled gives the name of its type, which should be the user's.
    return type(type(plain).__name__, (functools.partial,), {})(adapter)  # type: ignore[no-any-return]


def _is_empty(data: Any) -> bool:
    return isinstance(data, np.ndarray) and not data.size
