"""`derived` and `predict`, which run in the interpreter on a few thousand draws after sampling."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from niic.errors import InputError, ModelError
from niic.model import errors
from niic.model.calls import Caller, Inputs
from niic.priors.by_name import signature
from niic.state import Matrix


def derived_names(function: Any, given: Any, parameters: Sequence[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name for name in names):
        raise InputError(f'DERIVED must be a list of names, such as ["mass", "ratio"], not {given!r:.80}.')
    if (function is None) != (not names):
        raise InputError("derived(theta, data) and its list of names, DERIVED, go together. One is missing.")
    for name in names:
        if name in parameters or names.count(name) > 1:
            raise InputError(f"DERIVED holds {name!r}, which already names something else. Rename it.")
    return tuple(names)


def derived(
    function: Any, names: Sequence[str], given: list[Inputs], caller: Caller
) -> Callable[..., Matrix]:
    call = None if function is None else caller.call("derived", function, given, [len(names)])
    parameters = caller.priors.names

    def one(theta: Any) -> Any:
        assert call is not None
        values = call(theta)
        return [values[name] for name in names] if isinstance(values, dict) else values

    def evaluate(thetas: Matrix) -> Matrix:
        if function is None:
            return np.empty((len(thetas), 0))
        return _rows("derived", one, thetas, len(names), "name in DERIVED", parameters)

    return evaluate


def predict(given: Any, caller: Caller) -> Callable[[Matrix, Any], Matrix] | None:
    if given is None:
        return None
    parameters, trial = caller.priors.names, np.linspace(1.0, 2.0, len(caller.priors.names) + 2)
    # The one argument that names no parameter is x, whatever it is called.
    others = (
        [name for name in signature(given) if name not in caller.priors.parameters] if callable(given) else []
    )
    x_name = others[0] if len(others) == 1 and others != ["data"] else "x"
    function, arguments = caller.call("predict", given, [Inputs(trial, data_name=x_name)], [1, trial.size])
    if not arguments:
        raise InputError("predict must take x as well as the parameters.")

    def evaluate(thetas: Matrix, x: Any) -> Matrix:
        def one(theta: Any) -> Any:
            try:
                curve = function(theta.copy(), np.array(x))
            except (TypeError, ValueError):  # written for one x at a time
                return [function(theta.copy(), each) for each in x]
            return np.full(len(x), curve) if np.ndim(curve) == 0 else curve

        return _rows("predict", one, thetas, len(x), "x", parameters)

    return evaluate


def _rows(
    name: str, one: Callable[[Any], Any], thetas: Matrix, width: int, each: str, parameters: Sequence[str]
) -> Matrix:
    out = np.empty((len(thetas), width))
    with np.errstate(all="ignore"):
        for row, theta in enumerate(thetas):
            try:
                values = np.asarray(one(np.array(theta)), dtype=float)
            except (Exception, SystemExit) as error:
                raise errors.raised(name, error, errors.show_point(parameters, theta)) from error
            if values.size != width:
                raise ModelError(
                    f"{name} returned {values.size} values. It needs one for each {each}: {width}."
                )
            out[row] = values.ravel()
    return out
