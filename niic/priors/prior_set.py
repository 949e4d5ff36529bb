"""The priors of all of a model's parameters."""

import copy
import math
from collections.abc import Collection, Mapping
from typing import Any

import numpy as np

from niic.compile.jit import compiled
from niic.errors import InputError
from niic.limits import MAX_PARAMETERS
from niic.priors import coordinates, entries
from niic.priors.by_name import Parameter, UnknownArgument
from niic.priors.density import quantile, to_theta
from niic.priors.dependent import dependent, is_dependent
from niic.priors.distributions import Distribution, Uniform, describe, wraps
from niic.priors.entries import UNBOUNDED, PriorEntry
from niic.priors.inverse import to_coordinates
from niic.priors.joint import SCORE
from niic.priors.transform import Step, Transform, blamed, earlier_values
from niic.priors.unit_cube import PriorTransform, unit_map
from niic.state import Matrix, Prior, Vector

CHECK_DRAWS = 200  # a fault of the user's functions in 2% of the prior then shows 98 times in 100


class Priors:
    """The checked priors of all parameters, in order.

    `given` is the user's dictionary, or a `PriorTransform`. Each value of theta starts as an independent
    draw, which is its base. Where priors tie parameters together, `transform` then maps the bases to theta.
    The vectors named in `exchangeable` get coordinates that can trade places, if their priors allow it.
    """

    def __init__(self, given: Mapping[str, Any] | PriorTransform, exchangeable: Collection[str] = ()) -> None:
        self.given = given
        self.names: list[str] = []  # one for each value of theta, such as "z[0]"
        self.parameters: dict[str, Parameter] = {}  # by the names that were given, such as "z"
        self._bases: list[Distribution] = []
        self._descriptions: list[dict[str, Any]] = []
        self._steps: list[Step] = []
        self._example = np.empty(0)  # one draw of the first values, for the functions that need them
        if isinstance(given, PriorTransform):
            self._add_unit_cube(given)
        else:
            _check_names(given)
            for name, value in given.items():
                self._add(name, self._entry(name, value, name in exchangeable))
        self.transform = Transform(self._steps, self.names) if self._steps else None
        self._own = np.ones(len(self.names), dtype=bool)  # where the base is the value itself
        for step in self._steps:
            self._own[step.places] = False

        ends = np.array([(each["lower"], each["upper"]) for each in self._descriptions], dtype=float)
        self.bounds = np.where(np.isnan(ends), [-math.inf, math.inf], ends)
        self.free = np.array([each.lower < each.upper for each in self._bases])  # has a coordinate
        if not self.free.any():
            raise InputError("Every parameter is fixed, so there is nothing to sample. Give one a range.")
        self.periods = [(each.lower, each.upper) if wraps(each) else None for each in self._bases]
        self.ranges = self._ranges()
        self.functions = self.transform.functions if self.transform else ()  # the user's own
        places = range(len(self.names))
        self.computed = {
            i for step in self._steps if step.map.source for i in places[step.places]
        }  # by those
        if self.transform and self.functions:
            for theta in self.draw_bases(CHECK_DRAWS, np.random.default_rng(0)):
                self.transform(theta, strict=True)

    def fixing(self, bases: Mapping[int, float]) -> Priors:
        """Return the same priors, with the bases at these places fixed at these values."""
        other = copy.copy(self)
        other._bases = [
            Uniform(bases[i], bases[i]) if i in bases else each for i, each in enumerate(self._bases)
        ]
        other.free = self.free & ~np.isin(np.arange(self.free.size), list(bases))
        return other

    def describe(self) -> list[dict[str, Any]]:
        """Return the priors fit for JSON, where a missing bound is None."""
        return [{"name": name, **each} for name, each in zip(self.names, self._descriptions)]

    def draw(self, n: int, rng: np.random.Generator) -> Matrix:
        """Return `n` independent thetas, shape (n, n_parm)."""
        thetas = self.draw_bases(n, rng)
        if self.transform:
            for theta in thetas:
                self.transform(theta, strict=True)
        return thetas

    def draw_bases(self, n: int, rng: np.random.Generator) -> Matrix:
        return _draw(coordinates.natural(self._bases, self._own), n, rng)

    def natural(self) -> Prior:
        """Return the prior whose coordinates are the free parameters, unless a transform gives those."""
        return self.with_transform(coordinates.natural(self._bases, self._own))

    def standard(self) -> Prior:
        """Return the prior in coordinates that are each uniform on [0, 1] or a unit normal, perhaps cut."""
        return self.with_transform(coordinates.standard(self._bases))

    def coordinates(self, thetas: Matrix) -> Matrix:
        """Return the standard coordinates, shape (n, n_free), of `thetas`, shape (n, n_parm).

        A theta outside the prior gives a row of NaN. Periodic values wrap, and fixed ones are ignored.
        A whole number maps to the middle of its step.
        """
        values = np.array(thetas, dtype=float)
        bounds = np.array([(each.lower, each.upper) for each in self._bases])
        if self.transform:
            values[:, self._own & ~self.free] = bounds[self._own & ~self.free, 0]
            for row in values:
                row[:] = self.transform.invert(row)
        points = to_coordinates(self.standard(), bounds, values)
        points[np.isnan(points).any(axis=1)] = math.nan
        return points

    def natural_coordinates(self, theta: Vector) -> Vector:
        """Return one theta's coordinates in `natural`. They hold NaN if a transform cannot give it."""
        if not self.transform:
            return theta[self.free]
        return np.where(self._own[self.free], theta[self.free], self.coordinates(theta[None])[0])

    def can_exchange(self, one: list[int], other: list[int]) -> bool:
        """Say whether exchanging the coordinates of these places exchanges their values and nothing else."""
        if any(describe(self._bases[i]) != describe(self._bases[j]) for i, j in zip(one, other)):
            return False
        order = np.arange(len(self.names))
        order[one + other] = other + one
        for theta in self.draw_bases(8, np.random.default_rng(0)) if self.transform else ():
            assert self.transform
            exchanged = theta[order]
            self.transform(theta)
            self.transform(exchanged)
            if not np.allclose(exchanged, theta[order], rtol=1e-9, atol=0.0):
                return False
        return True

    def with_transform(self, prior: Prior) -> Prior:
        address, data = (self.transform.address, self.transform.data) if self.transform else (0, 0)
        return prior._replace(transform=address, transform_data=data)

    def _ranges(self) -> Vector:
        """Return the span of each natural coordinate: of its central 99.9% if the prior lacks a bound."""
        natural, ranges = self.natural(), np.zeros(len(self.names))
        ranges[natural.slot] = natural.upper - natural.lower
        with np.errstate(all="ignore"):
            for i, slot in enumerate(natural.slot):
                if math.isinf(self._bases[slot].upper - self._bases[slot].lower):
                    span = quantile(natural, i, 0.9995) - quantile(natural, i, 5e-4)
                    ranges[slot] = max(span, float("whole" in self._descriptions[slot]))
        return ranges

    def _entry(self, name: str, value: Any, exchangeable: bool) -> PriorEntry:
        label = f"The prior of {name}"
        if not is_dependent(value):
            try:
                return entries.entry(value, exchangeable)
            except InputError as error:
                raise InputError(f"{label} {error}") from None
        theta = self._extend_example()
        try:
            found, (_, size, whole) = dependent(value, self.parameters, theta)
        except UnknownArgument as unknown:
            raise InputError(f"{label} {self._unknown(name, unknown.args[0])}") from None
        except (Exception, SystemExit) as error:
            raise blamed(label, error, earlier_values(value, self.names, theta)) from error
        described = {"kind": "dependent", **UNBOUNDED} | ({"whole": True} if whole else {})
        return PriorEntry([SCORE] * (size or 1), [described] * (size or 1), size is not None, found)

    def _unknown(self, name: str, argument: str) -> str:
        if argument == name:
            return "depends on itself. Its function may take only parameters that come before it."
        if argument in self.given:
            return (
                f"depends on {argument}, which comes after it. Move {argument} before {name} in the priors."
            )
        earlier = ", ".join(self.parameters) or "there is none"
        return f"is a function of {argument}, which is not the name of an earlier parameter ({earlier:.200})."

    def _extend_example(self) -> Vector:
        done, rng = self._example.size, np.random.default_rng(self._example.size)
        theta = np.append(self._example, _draw(coordinates.standard(self._bases[done:]), 1, rng))
        Transform([step for step in self._steps if step.places.start >= done], self.names)(theta, strict=True)
        self._example = theta
        return theta

    def _add(self, name: str, entry: PriorEntry) -> None:
        count, whole = len(entry.bases), "whole" in entry.descriptions[0]
        parameter = Parameter(len(self.names), count if entry.is_vector else None, whole)
        names = [f"{name}[{k}]" for k in range(count)] if entry.is_vector else [name]
        if twice := set(names).intersection(self.names):
            raise InputError(f"{min(twice)} names two parameters. Rename one of them.")
        self.parameters[name] = parameter
        self.names += names
        _check_count(len(self.names))
        self._bases += entry.bases
        self._descriptions += [
            each | {"vector": name} if entry.is_vector else each for each in entry.descriptions
        ]
        if entry.map:
            self._steps.append(Step(f"The prior of {name}", parameter.places, entry.map))

    def _add_unit_cube(self, given: PriorTransform) -> None:
        if not callable(given.function):
            raise InputError(
                f"prior_transform must be a function of the unit cube, not {given.function!r:.80}."
            )
        if not (isinstance(given.names, list | tuple | np.ndarray) and len(given.names)):
            raise InputError(
                'prior_transform needs the names of the values that it returns, such as names=["m", "b"] in '
                f"Python or NAMES in user_prior.py, not {given.names!r:.80}."
            )
        _check_names(dict.fromkeys(given.names))
        for name in given.names:
            self._add(str(name), PriorEntry([Uniform(0.0, 1.0)], [{"kind": "transform", **UNBOUNDED}], False))
        self._steps.append(
            Step("prior_transform", slice(0, len(self.names)), unit_map(given.function, len(self.names)))
        )


def _draw(prior: Prior, n: int, rng: np.random.Generator) -> Matrix:
    uniforms = np.maximum(rng.random((n, prior.slot.size)), 2.0**-54)
    thetas = np.empty((n, prior.template.size))
    # The few draws that check a model are not worth a compilation.
    fill = _fill if uniforms.size <= 20_000 else _compiled_fill
    with np.errstate(all="ignore"):
        fill(prior, uniforms, thetas)
    return thetas


def _fill(prior: Prior, uniforms: Matrix, thetas: Matrix) -> None:
    for row in range(uniforms.shape[0]):
        for i in range(uniforms.shape[1]):
            uniforms[row, i] = quantile(prior, i, uniforms[row, i])
        to_theta(prior, uniforms[row], thetas[row])


_compiled_fill = compiled(_fill)


def _check_names(mapping: Mapping[str, Any]) -> None:
    if not isinstance(mapping, Mapping) or not mapping:
        raise InputError(
            "The priors must be a dictionary with an entry for each parameter, such as "
            f'{{"a": (-20, 20), "d": LogUniform(0.01, 30)}}, not {mapping!r:.80}.'
        )
    _check_count(len(mapping))
    for name in mapping:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(f'{name!r} cannot name a parameter. Use one line of text, such as "mass".')


def _check_count(count: int) -> None:
    if count > MAX_PARAMETERS:
        raise InputError(f"There are {count:,} parameters; niic takes at most {MAX_PARAMETERS:,}.")
