"""What a model adds to its results: labels, units, and functions that the interpreter runs at the draws."""

import sys
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from niic.errors import InputError, ModelError
from niic.limits import MAX_BLOBS
from niic.model import errors
from niic.model.calls import Caller, Inputs
from niic.model.checked import Routine
from niic.priors.by_name import signature
from niic.priors.prior_set import Priors
from niic.state import Matrix, Vector

UNPAIRED = "derived(theta, data) and its list of names, DERIVED, go together. One is missing."


def derived_names(function: Any, given: Any, parameters: Sequence[str]) -> tuple[str, ...]:
    names = (given,) if isinstance(given, str) else given
    if not isinstance(names, list | tuple) or not all(isinstance(name, str) and name for name in names):
        raise InputError(f'DERIVED must be a list of names, such as ["mass", "ratio"], not {given!r:.80}.')
    if function is not None and not names:
        raise InputError(UNPAIRED)
    if function is None and len(names) > MAX_BLOBS:
        raise InputError(f"A likelihood can return at most {MAX_BLOBS:,} derived values, not {len(names):,}.")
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


def blobs(likelihood: Routine) -> Callable[[Matrix], Matrix]:
    """Return the function that asks the likelihood for its blobs, at draws that were saved without them."""
    if not (count := likelihood.source.n_blobs if likelihood.source else 0):
        raise InputError(UNPAIRED)

    def one(theta: Vector) -> Vector:
        if (values := likelihood.callback.values(theta)) is None:
            raise likelihood.fault(theta)
        return values[1 : 1 + count]

    return lambda thetas: np.reshape([one(theta) for theta in thetas], (-1, count))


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
            except TypeError, ValueError:  # written for one x at a time
                return [function(theta.copy(), each) for each in x]
            return np.full(len(x), curve) if np.ndim(curve) == 0 else curve

        return _rows("predict", one, thetas, len(x), "x", parameters)

    return evaluate


def pointwise(function: Any, given: list[Inputs], caller: Caller) -> Callable[[Matrix], Matrix] | None:
    if function is None:
        return None
    call, parameters = caller.call("pointwise", function, given, range(2, sys.maxsize)), caller.priors.names

    def evaluate(thetas: Matrix) -> Matrix:
        first = _rows("pointwise", lambda theta: np.size(call(theta)), thetas[:1], 1, "", parameters)
        if first[0, 0] < 2:
            raise InputError("pointwise must return ln L of each observation, not their sum.")
        return _rows("pointwise", call.__call__, thetas, int(first[0, 0]), "observation", parameters)

    return evaluate


def by_name(what: str, given: Any, priors: Priors, derived_names: Sequence[str]) -> dict[str, str]:
    """Check the labels or the units. What is given for a vector stands for each of its values."""
    given = {} if given is None else given
    if not isinstance(given, Mapping) or not all(
        isinstance(each, str) and each.isprintable() for each in given.values()
    ):
        raise InputError(
            f"{what} must be a dictionary of one line of text by name, not {given!r:.80}. "
            'Write LaTeX as r"$\\tau$".'
        )
    known, found = [*priors.names, *derived_names, "x", "y"], {}  # the last two are the data's
    for name, text in given.items():
        if what == "labels" and text.replace(r"\$", "").count("$") % 2:
            raise InputError(f"The label of {name}, {text}, has a dollar sign with no partner.")
        if name in known:
            found[name] = text
        elif name in priors.parameters:
            for k, member in enumerate(priors.names[priors.parameters[name].places]):
                found.setdefault(member, f"{text}[{k}]" if what == "labels" else text)
        else:
            raise InputError(f"{what} holds {name!r}, which is not among {', '.join(known):.300}.")
    return found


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
