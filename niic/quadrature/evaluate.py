"""From a model to its posterior on a grid."""

import functools
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING

import numpy as np

from niic.errors import InputError
from niic.kernel.evaluate import thetas
from niic.parallel.base import Team
from niic.parallel.threads import Threads
from niic.quadrature.posterior import CubeDensity
from niic.quadrature.refine import Integral, integrate
from niic.state import Matrix, Prior, Vector
from niic.stats.cells import Cells, EvaluatedGrid

if TYPE_CHECKING:
    from niic.model.model import Model

POINTS = {1: 10_000, 2: 500, 3: 100}  # along each axis, by the number of free parameters
FEWEST_POINTS = 5
MOST_POINTS = 16_000_000  # in all
REACHES = (8.0, 40.0, 400.0, 4000.0)  # standard deviations of a prior with no bound, tried in turn
TRUSTED_ERROR = 0.02
NEGLIGIBLE = 1e-3  # the share of the mass, where it is thinnest, beside which NaN does no harm


def _one_thread(model: Model, prior: Prior) -> Threads:
    return Threads(model.target(prior), model.error, 1, None)


def evaluate(
    model: Model,
    points: int | None = None,
    workers: Callable[[Model, Prior], AbstractContextManager[Team]] = _one_thread,
) -> EvaluatedGrid:
    """Integrate over a grid that is even in each parameter, or in its logarithm or normal score."""
    priors = model.priors
    if priors.transform or any(each.get("whole") and not each["fixed"] for each in priors.describe()):
        raise InputError(
            "A grid needs continuous parameters whose priors are independent. Sample this model."
        )
    free = np.flatnonzero(priors.free).tolist()
    points = _checked(points, len(free))
    prior = priors.standard()
    with workers(model, prior) as team:
        posterior, found, escapes = _cover(model, team, prior, points)
        log_evidence, error = found.log_value, found.error
        if model.factor:
            _, whole, _ = _cover(model, team, prior, points, factor_only=True)
            log_evidence, error = log_evidence - whole.log_value, error + whole.error

    reasons, notes = [], []
    if not error < TRUSTED_ERROR:
        reasons.append(
            "The posterior is too thin or too rough for a grid, even after refining it as far as it goes. "
            "Sample it with `niic run`."
        )
    if escapes:
        reasons.append("The posterior lies beyond the grid, in the far tail of a prior. Check the priors.")
    cells = found.cells
    if blocks := [free.index(block[0]) for block in model.blocks if block[0] in free and not model.count]:
        cells = _sorted(cells, blocks)
        notes.append(
            f"Exchangeable blocks are sorted so that {' < '.join(priors.names[free[i]] for i in blocks)}."
        )
    # The result outlives the model, so it holds only the map.
    to_theta = functools.partial(_to_theta, prior, posterior.lower, posterior.span)
    parts = cells.parts()
    volumes = (to_theta((cells.number + 1) / parts) - to_theta(cells.number / parts))[:, free]
    with np.errstate(divide="ignore"):
        heights = np.log(cells.mass) - np.log(volumes).sum(axis=1)
    densest = [np.where(np.isfinite(heights), heights, -np.inf).argmax()]
    best = to_theta((cells.number[densest] + 0.5) / parts[densest])[0]
    model.recheck(best[None])
    nans = np.vstack([np.empty((0, len(free))), *posterior.nans])
    border = _bordering(nans, found.cells) if len(nans) else nans
    return EvaluatedGrid(
        names=list(priors.names),
        free=free,
        periods=[priors.periods[i] for i in free],
        to_theta=to_theta,
        cells=cells,
        log_evidence=log_evidence,
        error=error,
        best=best,
        best_log_likelihood=model.log_likelihood.value(best),
        calls=posterior.calls,
        nan_calls=len(nans),
        nan_point=to_theta(nans[:1])[0] if len(nans) else None,
        nan_border=to_theta(border[:1])[0].tolist() if len(border) else None,
        refinements=found.refinements,
        reasons=reasons,
        notes=notes,
    )


def _checked(points: int | None, dimensions: int) -> int:
    if dimensions not in POINTS:
        raise InputError(
            f"A grid takes 1 to 3 free parameters, and this model has {dimensions}: the cost multiplies with "
            "each. Sample it with `niic run` (in Python, niic.sample), or fix the others."
        )
    if points is None:
        return POINTS[dimensions]
    most = int(MOST_POINTS ** (1 / dimensions) + 1e-6)
    if not isinstance(points, int | np.integer) or not FEWEST_POINTS <= points <= most:
        raise InputError(
            f"points = {points!r} does not suit a grid of {dimensions} free parameters. Give a whole number "
            f"from {FEWEST_POINTS} to {most:,}; the grid refines itself where the mass is."
        )
    return int(points)


def _cover(
    model: Model, team: Team, prior: Prior, points: int, factor_only: bool = False
) -> tuple[CubeDensity, Integral, bool]:
    """Integrate over ever more of the priors' tails, and say whether the mass still presses on the edge."""
    calls = 0
    for reach in REACHES:
        lower = np.maximum(prior.lower, np.minimum(prior.upper, 0.0) - reach)
        upper = np.minimum(prior.upper, np.maximum(prior.lower, 0.0) + reach)
        posterior = CubeDensity(model, team, prior, lower, upper, factor_only)
        found = integrate(posterior, lower.size, points)
        calls = posterior.calls = calls + posterior.calls
        if found is None:
            raise model.never_finite("on the grid, which may need more points")
        centres = (found.cells.number + 0.5) / found.cells.parts()
        rim = max(0.02, 1 / points)
        outer = ((centres < rim) & (lower > prior.lower)) | ((centres > 1 - rim) & (upper < prior.upper))
        escapes = bool(found.cells.mass[outer.any(axis=1)].sum() > 1e-6)
        if not escapes:
            break
    assert found
    return posterior, found, escapes


def _bordering(nans: Matrix, cells: Cells) -> Matrix:
    """Return the points among `nans` that lie next to a cell of the posterior, the densest cell's first."""
    from scipy.spatial import KDTree

    parts = cells.parts()
    order = np.argsort(-cells.mass * parts.prod(axis=1))
    bulk = order[: 1 + np.searchsorted(cells.mass[order].cumsum(), 1 - NEGLIGIBLE)]
    centres = (cells.number[bulk] + 0.5) / parts[bulk]
    _, found = KDTree(nans).query(centres, distance_upper_bound=5 / cells.points)
    nearest = nans[np.minimum(found, len(nans) - 1)]
    # A neighbour that was not refined with the cell has its centre up to two widths away.
    return nearest[(np.abs(nearest - centres) * parts[bulk] < 2.5).all(axis=1)]


def _sorted(cells: Cells, axes: list[int]) -> Cells:
    """Move each cell to where its coordinates on these axes, which have one prior, are in order."""
    order = np.tile(np.arange(cells.number.shape[1]), (cells.mass.size, 1))
    order[:, axes] = np.array(axes)[((cells.number + 0.5) / cells.parts())[:, axes].argsort(axis=1)]
    rows = np.arange(cells.mass.size)[:, None]
    return cells._replace(
        number=cells.number[rows, order], level=cells.level[rows, order], tilt=cells.tilt[rows, order]
    )


def _to_theta(prior: Prior, lower: Vector, span: Vector, units: Matrix) -> Matrix:
    return thetas(prior, lower + units * span)
