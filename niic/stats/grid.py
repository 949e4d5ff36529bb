"""The posterior of a grid: its marginals, joint densities and draws."""

from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from niic.state import Matrix, Vector
from niic.stats import cells
from niic.stats.digits import QUANTILES
from niic.stats.labels import circular_mean, unwrap


class Marginal(NamedTuple):
    """One parameter's distribution over the whole grid. The points crowd where the grid was refined."""

    x: Vector
    density: Vector
    cdf: Vector


class JointDensity(NamedTuple):
    """The mean posterior density in each box of a regular lattice."""

    edges: list[Vector]  # along each axis
    density: Matrix  # indexed in the order of the axes

    @property
    def centres(self) -> list[Vector]:
        return [(edges[:-1] + edges[1:]) / 2 for edges in self.edges]

    @property
    def mass(self) -> Matrix:
        return self.density * _volumes(self.edges)


class GridPosterior:
    """The posterior of one to three free parameters, by brute force."""

    def __init__(self, grid: cells.EvaluatedGrid) -> None:
        self.grid = grid
        self.names = grid.names
        self.free_names = [grid.names[i] for i in grid.free]
        self.log_evidence, self.log_evidence_error = grid.log_evidence, grid.error
        self.converged = not grid.reasons
        self.best = dict(zip(grid.names, grid.best.tolist()))  # the point of highest density

    def marginal(self, name: str) -> Marginal:
        _, edges, below = self._distributions[self._axis(name)]
        wide = np.diff(edges) > 0
        centres, density = (edges[:-1] + edges[1:])[wide] / 2, np.diff(below)[wide] / np.diff(edges)[wide]
        return Marginal(centres, density, np.interp(centres, edges, below))

    def joint(self, *names: str, zoom: bool = False, bins: int | None = None) -> JointDensity:
        """Return the density of these parameters (by default all that are free), the others summed over.

        The boxes are those of the first grid or, with `zoom`, as many spread over the bulk of the mass.
        """
        found = self.grid.cells
        axes = [self._axis(name) for name in names or self.free_names]
        bins = bins or found.points
        start, end = np.array([self._bulk(axis) if zoom else (0.0, 1.0) for axis in axes]).T
        index, parts = found.number[:, axes], found.parts()[:, axes]
        lower, upper = (((index + side) / parts - start) / (end - start) * bins for side in (0, 1))
        mass = cells.rasterise(found.mass, lower, upper, (bins,) * len(axes))
        edges = [self._values(axis, np.linspace(a, b, bins + 1)) for axis, a, b in zip(axes, start, end)]
        volumes = _volumes(edges)
        return JointDensity(edges, np.divide(mass, volumes, out=np.zeros_like(mass), where=volumes > 0))

    def draws(self, n: int, seed: int | None = None) -> Matrix:
        """Return `n` independent draws from the joint posterior, shape (n, parameters)."""
        return self.grid.to_theta(cells.draw(self.grid.cells, n, np.random.default_rng(seed)))

    def mean_field_draws(self, n: int, seed: int | None = None) -> Matrix:
        """Return draws from the product of the marginals: an approximation that ignores all correlation."""
        rng = np.random.default_rng(seed)
        units = [np.interp(rng.random(n), below, places) for places, _, below in self._distributions]
        return self.grid.to_theta(np.column_stack(units))

    def _axis(self, name: str) -> int:
        if name not in self.free_names:
            raise KeyError(f"{name!r} is not a free parameter; those are {', '.join(self.free_names)}.")
        return self.free_names.index(name)

    def _values(self, axis: int, places: Vector) -> Vector:
        units = np.full((places.size, len(self.free_names)), 0.5)
        units[:, axis] = places
        return self.grid.to_theta(units)[:, self.grid.free[axis]]

    @cached_property
    def _distributions(self) -> list[tuple[Vector, Vector, Vector]]:
        """For each axis: places in the unit interval, the parameter's values there, and the mass below."""
        found = [cells.distribution(self.grid.cells, axis) for axis in range(len(self.free_names))]
        return [(places, self._values(axis, places), below) for axis, (places, below) in enumerate(found)]

    def _bulk(self, axis: int) -> tuple[float, float]:
        places, edges, below = self._distributions[axis]
        least, low, high, most = np.interp([5e-4, 0.01, 0.99, 1 - 5e-4], below, edges)
        # Heavy tails would leave the bulk a sliver.
        low, high = max(least, 2 * low - high), min(most, 2 * high - low)
        start, end = np.interp([low - 0.1 * (high - low), high + 0.1 * (high - low)], edges, places)
        return start, end

    def describe(self, name: str) -> dict[str, Any]:
        """Return a free parameter's mean, standard deviation and quantiles."""
        axis = self._axis(name)
        _, edges, below = self._distributions[axis]
        period = self.grid.periods[axis]
        x, half, mass = (edges[:-1] + edges[1:]) / 2, np.diff(edges) / 2, np.diff(below)
        mean = circular_mean(x, period, mass) if period else float((x * mass).sum())
        x = unwrap(x, period, mean)
        order = np.argsort(x, kind="stable")
        scale = np.abs(x - mean)[mass > 0].max() or 1.0
        ends = np.append((x - half)[order[0]], (x + half)[order])
        quantiles = np.interp(list(QUANTILES.values()), np.append(0.0, mass[order].cumsum()), ends)
        entry = {"mean": mean, "sd": scale * np.sqrt((((x - mean) / scale) ** 2 * mass).sum())}
        return entry | dict(zip(QUANTILES, quantiles)) | ({"periodic": period} if period else {})


def _volumes(edges: list[Vector]) -> Matrix:
    return np.prod(np.meshgrid(*map(np.diff, edges), indexing="ij", copy=False), axis=0)
