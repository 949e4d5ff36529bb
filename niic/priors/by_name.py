"""Calling a user's function with parameters by name.

The call is written out as source text, such as `function(theta[0], theta[1:9])`, which numba compiles
to the same code as unpacking by hand. The text holds only indices and the function's own argument names.
"""

import annotationlib
import inspect
import types
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from niic.compile.fingerprint import undecorated
from niic.errors import GENERATED


class Parameter(NamedTuple):
    """Where one named prior lies in theta."""

    first: int
    size: int | None  # None for a single number
    whole: bool

    @property
    def places(self) -> slice:
        return slice(self.first, self.first + (self.size or 1))

    def code(self, many: bool = False) -> str:
        """Return the expression for its value. If `many`, theta has a row for each of several points."""
        index = f"{self.first}:{self.places.stop}" if self.size else str(self.first)
        if many or self.size:
            return f"theta[{':, ' * many}{index}]" + ".astype(np.int64)" * self.whole
        return f"int(theta[{index}])" if self.whole else f"theta[{index}]"


class UnknownArgument(Exception):
    """The function needs an argument, named in `args[0]`, for which there is no value."""


def declared(function: Callable[..., Any]) -> inspect.Signature:
    """Annotations may name things that exist only for a type checker, so they are left as text."""
    return inspect.signature(function, annotation_format=annotationlib.Format.STRING)


def signature(function: Callable[..., Any]) -> Mapping[str, inspect.Parameter]:
    try:
        return declared(undecorated(function)).parameters
    except ValueError:  # a built-in that does not tell
        return {}


def bind(function: Callable[..., Any], known: Mapping[str, str], spare: Sequence[str] = ()) -> list[str]:
    """Return the expression for each argument: from `known` by its name, or else the next of `spare`."""
    codes, left, in_order = [], list(spare), True
    for name, argument in signature(function).items():
        if argument.kind in (argument.VAR_POSITIONAL, argument.VAR_KEYWORD):
            continue
        in_order &= argument.kind != argument.KEYWORD_ONLY
        if name in known or (left and in_order):
            code = known[name] if name in known else left.pop(0)
            codes.append(code if in_order else f"{name}={code}")
        elif argument.default is argument.empty:
            raise UnknownArgument(name)
        else:
            in_order = False
    return codes + left


def without_star(function: Any) -> Any:
    """Return a function whose keyword-only arguments are ordinary ones, which numba needs."""
    if not isinstance(function, types.FunctionType):
        return function
    code = function.__code__
    if not code.co_kwonlyargcount or code.co_flags & inspect.CO_VARARGS:
        return function
    names = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    defaults = (*(function.__defaults__ or ()), *map((function.__kwdefaults__ or {}).get, names))
    code = code.replace(co_argcount=code.co_argcount + len(names), co_kwonlyargcount=0)
    return types.FunctionType(code, function.__globals__, function.__name__, defaults, function.__closure__)


def generate(arguments: Sequence[str], lines: Sequence[str], scope: Mapping[str, Any]) -> Callable[..., Any]:
    """Return the function of theta and `arguments` that has this body and these globals."""
    text = "\n    ".join([f"def call({', '.join(['theta', *arguments])}):", *lines])
    namespace = {"np": np, **scope}
    exec(compile(text, GENERATED, "exec"), namespace)
    return namespace["call"]  # type: ignore[no-any-return]
