"""The priors of all of a model's parameters."""

import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from niic.compile.jit import compiled
from niic.errors import InputError
from niic.limits import MAX_PARAMETERS
from niic.priors import coordinates
from niic.priors.density import quantile, to_theta
from niic.priors.distributions import checked, describe, wraps
from niic.priors.inverse import to_coordinates
from niic.state import Matrix, Prior


class Priors:
    """The checked priors of all parameters, in order.

    A value of the mapping is a `Uniform`, `LogUniform` or `Normal`, a pair of bounds, a frozen continuous
    scipy.stats distribution, or a number, which fixes the parameter.
    """

    def __init__(self, mapping: Mapping[str, Any]) -> None:
        _check_names(mapping)
        self.names = list(mapping)
        self._distributions = [checked(name, value) for name, value in mapping.items()]
        self.bounds = np.array([(each.lower, each.upper) for each in self._distributions])
        self.free = self.bounds[:, 0] < self.bounds[:, 1]
        if not self.free.any():
            raise InputError("Every parameter is fixed, so there is nothing to sample. Give one a range.")
        self.periods = [(each.lower, each.upper) if wraps(each) else None for each in self._distributions]
        self.ranges = self.bounds[:, 1] - self.bounds[:, 0]
        natural = self.natural()
        with np.errstate(all="ignore"):
            for i, slot in enumerate(natural.slot):
                if math.isinf(self.ranges[slot]):
                    self.ranges[slot] = quantile(natural, i, 0.9995) - quantile(natural, i, 5e-4)

    def describe(self) -> list[dict[str, Any]]:
        """Return the priors fit for JSON, where a missing bound is None."""
        return [{"name": name, **describe(each)} for name, each in zip(self.names, self._distributions)]

    def draw(self, n: int, rng: np.random.Generator) -> Matrix:
        """Return `n` independent thetas, shape (n, n_parm)."""
        uniforms = np.maximum(rng.random((n, int(self.free.sum()))), 2.0**-54)
        thetas = np.empty((n, len(self.names)))
        # The few draws that check a model are not worth a compilation.
        fill = _fill if uniforms.size <= 20_000 else _compiled_fill
        with np.errstate(all="ignore"):
            fill(self.natural(), uniforms, thetas)
        return thetas

    def natural(self) -> Prior:
        """Return the prior whose coordinates are the free parameters themselves."""
        return coordinates.natural(self._distributions)

    def standard(self) -> Prior:
        """Return the prior in coordinates that are each uniform on [0, 1] or a unit normal, perhaps cut."""
        return coordinates.standard(self._distributions)

    def coordinates(self, thetas: Matrix) -> Matrix:
        """Return the standard coordinates, shape (n, n_free), of `thetas`, shape (n, n_parm).

        A theta outside the prior gives a row of NaN. Periodic values wrap, and fixed ones are ignored.
        """
        points = to_coordinates(self.standard(), self.bounds, np.asarray(thetas, dtype=float))
        points[np.isnan(points).any(axis=1)] = math.nan
        return points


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
    if len(mapping) > MAX_PARAMETERS:
        raise InputError(f"There are {len(mapping):,} parameters; niic takes at most {MAX_PARAMETERS:,}.")
    for name in mapping:
        if not isinstance(name, str) or not name.strip() or not name.isprintable():
            raise InputError(f'{name!r} cannot name a parameter. Use one line of text, such as "mass".')
