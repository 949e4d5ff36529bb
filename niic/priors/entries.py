"""One entry of the dictionary of priors: one parameter, or a vector of them."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np

from niic.errors import InputError
from niic.priors import joint
from niic.priors.dependent import is_dependent
from niic.priors.distributions import Distribution, Ordered, Uniform, Vector, checked, describe, length
from niic.priors.joint import NUMBERS, Map

UNBOUNDED = {"fixed": False, "lower": None, "upper": None, "periodic": False}


class PriorEntry(NamedTuple):
    bases: list[Distribution]  # independent priors, one for each value
    descriptions: list[dict[str, Any]]  # of each value, for run.json
    is_vector: bool
    map: Map | None = None  # from the independent values to its own, where they differ


def entry(value: Any, exchangeable: bool) -> PriorEntry:
    """Check an entry that does not depend on others."""
    if isinstance(value, Vector):
        bases = _elements(_inner(value), length(value))
        return PriorEntry(bases, list(map(describe, bases)), True)
    if isinstance(value, Ordered):
        prior = checked(_inner(value))
        bases, found = joint.ordered(prior, length(value))
        return PriorEntry(bases, [describe(prior) | {"ordered": True}] * len(bases), True, found)
    if (family := joint.family(value)) == "multivariate_normal":
        bases, found = joint.multivariate_normal(value)
        own = [
            {"mean": mean, "covariance": row} for mean, row in zip(value.mean.tolist(), value.cov.tolist())
        ]
    elif family == "dirichlet":
        bases, found = joint.dirichlet(value, exchangeable)
        own = [{"alpha": float(alpha), "lower": 0.0, "upper": 1.0} for alpha in value.alpha]
    else:
        prior = checked(value)
        return PriorEntry([prior], [describe(prior)], False)
    return PriorEntry(bases, [{"kind": family, **UNBOUNDED, **each} for each in own], True, found)


def _inner(vector: Vector | Ordered) -> Any:
    prior, name = vector.prior, type(vector).__name__
    if is_dependent(prior):
        raise InputError(f"has a function inside {name}. Put it outside: lambda ...: {name}(prior, n).")
    if isinstance(prior, Vector | Ordered) or joint.family(prior) in ("multivariate_normal", "dirichlet"):
        raise InputError(
            f"has a vector inside {name}, which takes the prior of one value. Make it one long one."
        )
    return prior


def _elements(prior: Any, n: int) -> list[Distribution]:
    """Return the prior of each value. Where a niic prior holds an array, each takes its own element."""
    prior = Uniform(*prior) if isinstance(prior, tuple | list) and len(prior) == 2 else prior
    fields = vars(prior) if type(prior) in NUMBERS else {}
    arrays = {name: np.asarray(value) for name, value in fields.items() if np.ndim(value)}
    for name, array in arrays.items():
        if array.shape != (n,):
            raise InputError(f"has {n} values, but its {name} has shape {array.shape}. Give 1 number or {n}.")
    if not arrays:
        return [checked(prior)] * n
    each = [{name: array[k] for name, array in arrays.items()} for k in range(n)]
    return [checked(dataclasses.replace(prior, **numbers)) for numbers in each]
