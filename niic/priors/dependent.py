"""A prior that is a function of earlier parameters.

Its coordinates are unit normals whatever the earlier values are, which is the non-centred form.
"""

import functools
import math
import numbers
import types
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from niic.compile.fingerprint import reached, undecorated
from niic.errors import InputError
from niic.priors import by_name, joint, scores
from niic.priors.by_name import Parameter
from niic.priors.discrete import is_discrete
from niic.priors.distributions import KINDS, Integer, Ordered, Uniform, Vector, length, wraps
from niic.priors.joint import NUMBERS, Map
from niic.stats.normal import normal_score

# numba cannot make instances of the classes, so compiled code calls these in their place.
STAND_INS = {**NUMBERS, Vector: scores.vector, Ordered: scores.ordered}


def is_dependent(value: Any) -> bool:
    return callable(value) and not isinstance(value, type) and not hasattr(value, "rvs")


def dependent(function: Any, earlier: Mapping[str, Parameter], theta: np.ndarray) -> tuple[Map, Parameter]:
    """Return the map, and the place of its values, whose number is learnt from the earlier `theta`."""
    # A vector is copied, because the function may change what it is given.
    known = {name: each.code() + ".copy()" * bool(each.size) for name, each in earlier.items()}
    lines = [f"return function({', '.join(by_name.bind(function, known))})"]
    given = by_name.generate((), lines, {"function": function})
    size, prior = _split(given(theta))
    parameter = Parameter(theta.size, size, isinstance(prior, Integer) or is_discrete(prior))
    compilable = None
    if isinstance(undecorated(function), types.FunctionType) and _is_built_in(prior):
        twin = by_name.generate(
            (), lines, {"function": _with_stand_ins(by_name.without_star(undecorated(function)))}
        )
        compilable = Map(_from_scores(prior), scores.to_scores, twin)
    forward, backward = (functools.partial(each, parameter) for each in (_forward, _backward))
    return Map(forward, backward, given, compilable, function), parameter


def _split(prior: Any) -> tuple[int | None, Any]:
    """Return the number of values, if it is a vector, and their prior."""
    if isinstance(prior, Vector | Ordered):
        return length(prior), prior.prior
    if joint.family(prior) in ("multivariate_normal", "dirichlet"):
        return len(prior.alpha if joint.family(prior) == "dirichlet" else prior.mean), prior
    return None, prior


def _is_built_in(prior: Any) -> bool:
    return type(prior) in NUMBERS or (isinstance(prior, tuple | list) and len(prior) == 2)


def _from_scores(prior: Any) -> Callable[[np.ndarray, scores.Numbers], None]:
    fields = vars(prior).values() if type(prior) in NUMBERS else prior
    return (
        scores.from_scores if all(np.ndim(each) == 0 for each in fields) else scores.from_scores_with_arrays
    )


def _with_stand_ins(function: types.FunctionType) -> types.FunctionType:
    def replaced(value: Any) -> Any:
        if isinstance(value, types.ModuleType) and value.__name__ == "niic":
            value = types.ModuleType("niic")
            vars(value).update({kind.__name__: stand_in for kind, stand_in in STAND_INS.items()})
        return STAND_INS.get(value, value) if isinstance(value, type) else value

    code, scope = function.__code__, {name: replaced(value) for name, value in reached(function).items()}
    cells = tuple(types.CellType(scope.get(name)) for name in code.co_freevars)
    return types.FunctionType(code, scope, function.__name__, function.__defaults__, cells)


def _forward(parameter: Parameter, values: np.ndarray, given: Any) -> None:
    size, prior = _split(given)
    if size != parameter.size:
        sizes = [f"a vector of {each}" if each else "one value" for each in (parameter.size, size)]
        raise InputError(f"is {sizes[0]} at one point and {sizes[1]} at another. Its length cannot change.")
    if _is_built_in(prior):
        _from_scores(prior)(values, _numbers(given, prior, values.size))
    elif isinstance(prior, numbers.Real):
        values[:] = prior
    elif joint.family(given) == "multivariate_normal":
        inner = joint.multivariate_normal(given).map
        inner.forward(values, inner.argument)
    elif joint.family(given) == "dirichlet":
        values[:-1] = _quantiles(_odds(given), values[:-1])
        joint.break_stick(values, None)
    else:
        if isinstance(prior, type) or not hasattr(prior, "support"):
            raise InputError(f"is {prior!r:.80}. Its function must return {KINDS}")
        _check_shapes(given, [np.shape(prior.support()[0])], values.size)
        if isinstance(given, Ordered):
            scores.order(values)
        values[:] = _quantiles(prior, values)
    if parameter.whole and (values % 1 > 0).any():
        raise InputError("gives whole numbers at one point and fractions at another. Keep to one kind.")


def _backward(parameter: Parameter, values: np.ndarray, given: Any) -> None:
    _, prior = _split(given)
    if _is_built_in(prior):
        scores.to_scores(values, _numbers(given, prior, values.size))
    elif isinstance(prior, numbers.Real):
        values[:] = np.where(np.isclose(values, float(prior), atol=0.0), 0.0, math.nan)
    elif joint.family(given) == "multivariate_normal":
        inner = joint.multivariate_normal(given).map
        inner.backward(values, inner.argument)
    elif joint.family(given) == "dirichlet":
        joint.mend_stick(values, None)
        values[:] = [*_scores(_odds(given), values[:-1], False), 0.0]
    else:
        values[:] = _scores(prior, values, isinstance(given, Ordered))
        if isinstance(given, Ordered):
            scores.unorder(values)


def _numbers(given: Any, prior: Any, size: int) -> scores.Numbers:
    prior = prior if type(prior) in NUMBERS else Uniform(*prior)
    if wraps(prior):
        raise InputError("is periodic, which a prior that depends on other parameters cannot be.")
    fields = {name: np.asarray(value, dtype=float) for name, value in vars(prior).items()}
    _check_shapes(given, [each.shape for each in fields.values()], size)
    found = NUMBERS[type(prior)](**fields)
    return scores.ordered(found, size) if isinstance(given, Ordered) else found


def _check_shapes(given: Any, shapes: list[tuple[int, ...]], size: int) -> None:
    for shape in shapes:
        if shape not in ((), (size,) if isinstance(given, Vector) else ()):
            raise InputError(
                f"holds an array of shape {shape}. Only the prior inside a Vector(prior, n) may hold arrays, "
                "and each must have n values."
            )


def _odds(dirichlet: Any) -> Any:
    from scipy import stats

    return stats.betaprime(*joint.stick_shapes(np.asarray(dirichlet.alpha, dtype=float)))


def _methods(prior: Any, old: tuple[str, str], new: tuple[str, str]) -> list[Callable[..., Any]]:
    """Return two methods of a scipy distribution, whose newer classes have other names for them."""
    return [getattr(prior, name) for name in (new if hasattr(prior, "icdf") else old)]


def _quantiles(prior: Any, z: np.ndarray) -> np.ndarray:
    from scipy.special import ndtr

    from_below, from_above = _methods(prior, ("ppf", "isf"), ("icdf", "iccdf"))
    # A probability of 0 would give the number below a discrete distribution's first.
    tails = np.maximum(ndtr(-np.abs(z)), scores.TINY)
    below = z < 0.0  # scipy is slow, so it is asked only for a side that is needed
    return np.where(below, from_below(tails) if below.any() else 0, 0 if below.all() else from_above(tails))


def _scores(prior: Any, values: np.ndarray, in_order: bool) -> np.ndarray:
    below, above = (method(values) for method in _methods(prior, ("cdf", "sf"), ("cdf", "ccdf")))
    if is_discrete(prior):
        possible = prior.pmf(values)
        back = possible * (values + 0.5 - scores.within_steps(values, in_order))
        below, above = below - back, above + back
    else:
        possible = prior.logpdf(values) > -math.inf
    return np.where(possible > 0, list(map(normal_score, np.log(below), np.log(above))), math.nan)
