"""Many climbs at once, by Newton's method on finite differences of the log posterior.

Each climber carries axes along which the log posterior falls by about a half at a distance of 1. The
differences are taken along them, so they suit any scale, follow a thin ridge and step over noise, and at
the peak the axes are the Laplace approximation. Cross terms cost n²/2 calls against 2n for the diagonal, so
they are measured only when the diagonal steps since the last time have cost as much, or have stalled.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants
from niic.algorithms.auto.records import put, stack, take
from niic.algorithms.auto.space import Calls, Space
from niic.state import Indices, Matrix, Vector

STEP_LENGTHS = np.array([4.0, 2.0, 1.0, 0.5, 0.2, 0.05])  # tried at once, in units of Newton's step
CURVE_LENGTHS = np.array([8.0, 4.0, 2.0, 1.0])
LEAVING = 8  # steps along a ridge after which a place has been left behind


class Climbers(NamedTuple):
    points: Matrix  # (n, n_free)
    log_posterior: Vector
    axes: Matrix  # (n, n_axes, n_free); with fewer axes than coordinates, the rest are held


class Climbs(NamedTuple):
    ends: Climbers
    known: Indices  # the known peak that each reached, or -1
    path: Climbers  # the quadratics met on the way, each with the height that it predicted


def start(
    space: Space, points: Matrix, log_posterior: Vector, free: Indices | None = None
) -> Calls[Climbers]:
    """Find the scale of each free coordinate, from below so that a period is never stepped over."""
    axes = np.tile(
        np.diag(constants.FIRST_AXIS * space.spread)[space.columns if free is None else free],
        (len(points), 1, 1),
    )
    climbers = Climbers(points, log_posterior, axes)
    for _ in range(2):
        _, curvatures, _, _ = yield from _differences(space, climbers)
        axes /= np.sqrt(np.maximum(np.abs(curvatures) + _prior_curvatures(space, axes), 100.0**-2))[..., None]
    return climbers


def climb(
    space: Space,
    climbers: Climbers,
    best: float = -math.inf,
    recognise: Callable[[Matrix, Vector], Indices] | None = None,
    iterations: int = constants.CLIMB_ITERATIONS,
) -> Calls[Climbs]:
    """Climb until each has stalled or is recognised. Those far below `best` are given up sooner."""
    n, n_axes, _ = climbers.axes.shape
    ends, path = take(climbers, np.arange(n)), [take(climbers, slice(0))]
    known, stalls, diagonal_steps, trust = np.full(n, -1), np.zeros(n, int), np.zeros(n, int), np.ones(n)
    active = np.arange(n)
    for iteration in range(iterations):
        now = take(ends, active)
        full = (
            (4 * (diagonal_steps[active] + 1) >= n_axes - 2)
            | (stalls[active] > 0)
            | (iteration == iterations - 1)
        )
        axes, slopes, settled, neighbours = yield from _quadratics(space, now, full)
        trials, values, lengths = yield from _line_search(
            space,
            now._replace(axes=axes),
            trust[active, None] * slopes,
            iteration >= constants.STRAIGHT_ITERATIONS,
        )
        rows, chosen = np.arange(active.size), values.argmax(axis=1)
        options = stack([now, neighbours, Climbers(trials[rows, chosen], values[rows, chosen], axes)])
        after = take(options, options.log_posterior.reshape(3, -1).argmax(axis=0) * active.size + rows)
        stretches = space.slopes(now.points) / space.slopes(after.points)
        after = Climbers(space.wrap(after.points), after.log_posterior, _stretched(space, axes, stretches))
        put(ends, active, after)
        improved = values[rows, chosen] > now.log_posterior
        trust[active] = np.minimum(trust[active] * np.where(improved, 2 * lengths[chosen], 0.05), 1.0)
        if n * iterations * axes[0].size < constants.PATH_NUMBERS:
            predicted = now.log_posterior + 0.5 * (slopes * slopes).sum(axis=1)
            path.append(after._replace(log_posterior=np.minimum(after.log_posterior, predicted)))

        best = max(best, after.log_posterior.max())
        least = np.maximum(constants.LEAST_GAIN, constants.LEAST_PROGRESS * (best - after.log_posterior))
        # Steps towards a bound or away from it are short, however much lies beyond them.
        least[np.abs(np.log(stretches)).max(axis=1) > constants.MARGIN_MOVE] = constants.LEAST_GAIN
        stalled = after.log_posterior - now.log_posterior < least
        stalls[active] = np.where(stalled, stalls[active] + 1, 0)
        diagonal_steps[active] = np.where(full, 0, diagonal_steps[active] + 1)
        if recognise:
            known[active] = recognise(after.points, after.log_posterior)
        done = full & stalled & ((settled & (trust[active] > 0.01)) | (stalls[active] >= constants.STALLS))
        active = active[~done & (known[active] < 0)]
        if not active.size:
            break
    return Climbs(ends, known, stack(path))


def follow(
    space: Space, tops: Climbers, recognise: Callable[[Matrix, Vector], Indices]
) -> Calls[tuple[Climbers, Indices]]:
    """Step both ways along the longest axes and climb back across them, for as long as the height is kept.

    A ridge also ends at a known peak, or where it has been before.
    Return every place reached, and which of `tops` it came from.
    """
    _, lengths, directions = np.linalg.svd(tops.axes / space.spread)
    axes, origins = lengths[..., None] * directions, np.tile(np.arange(len(tops.points)), 2)
    steps, across, points = (
        0.5 * np.vstack([axes[:, 0], -axes[:, 0]]),
        axes[origins, 1:],
        tops.points[origins],
    )
    places = [(take(tops, slice(0)), origins[:0])]
    visited = points[:0]
    for hop in range(constants.RIDGE_STEPS):
        ahead = space.wrap(points + steps * space.spread)
        heights = yield from space.log_posterior(ahead)
        across -= (across @ steps[..., None]) * steps[:, None] / (steps * steps).sum(axis=1)[:, None, None]
        possible = np.flatnonzero(heights > -math.inf)
        if not possible.size:
            break
        climbs = yield from climb(
            space, take(Climbers(ahead, heights, across * space.spread), possible), iterations=2
        )
        kept = climbs.ends.log_posterior > tops.log_posterior[origins[possible]] - constants.SAME_HEIGHT
        after, rows = take(climbs.ends, kept), possible[kept]
        # The next step goes on as this one went, and is longer if the ridge bent little.
        growth = np.where(after.log_posterior - heights[rows] < 0.3, 1.3, 0.7)[:, None]
        steps = growth * space.offsets(after.points, points[rows]) / space.spread
        points, across, origins = after.points, after.axes / space.spread, origins[rows]
        places.append((after._replace(axes=np.hstack([steps[:, None] * space.spread, after.axes])), origins))
        if hop >= LEAVING:
            visited = np.vstack([visited, places[-LEAVING][0].points])
            gaps = (space.offsets(points[:, None], visited) / space.spread) ** 2
            onward = gaps.sum(axis=2).min(axis=1, initial=math.inf) > (steps * steps).sum(axis=1)
            onward &= recognise(points, after.log_posterior) < 0
            points, steps, across, origins = points[onward], steps[onward], across[onward], origins[onward]
    ends, sources = map(stack, zip(*places))
    return ends, sources


def _line_search(
    space: Space, now: Climbers, steps: Matrix, bending: bool
) -> Calls[tuple[Matrix, Matrix, Vector]]:
    """Try multiples of steps given along the axes. Return the points, their values and the multiples.

    With `bending`, also try the parabola that the slopes a step ahead point to (Transtrum and Sethna 2012).
    """
    straight = (steps[:, None] @ now.axes) * STEP_LENGTHS[:, None]
    if not bending:
        trials = space.shifted(now.points, straight)
        return trials, (yield from space.log_posterior(trials)), STEP_LENGTHS
    h, sizes = constants.DIFFERENCE_STEP, np.linalg.norm(steps, axis=1, keepdims=True) + 1e-100
    ahead = steps / np.minimum(sizes, 1.0)
    probe = ahead[:, None] @ now.axes
    trials = space.shifted(now.points, np.hstack([straight, probe, probe + h * now.axes]))
    values, count = (yield from space.log_posterior(trials)), STEP_LENGTHS.size
    with np.errstate(invalid="ignore"):
        slopes = np.nan_to_num(
            (values[:, count + 1 :] - values[:, [count]]) / h + h / 2, posinf=0.0, neginf=0.0
        ).clip(-1e50, 1e50)
    bend = slopes - steps * (slopes * steps).sum(axis=1, keepdims=True) / sizes**2
    curved = space.shifted(
        now.points, CURVE_LENGTHS[:, None] * probe + CURVE_LENGTHS[:, None] ** 2 * (bend[:, None] @ now.axes)
    )
    values = np.hstack([values[:, :count], (yield from space.log_posterior(curved))])
    return np.hstack([trials[:, :count], curved]), values, np.append(STEP_LENGTHS, CURVE_LENGTHS)


def _stretched(space: Space, axes: Matrix, stretches: Matrix) -> Matrix:
    """Carry axes to where each coordinate is stretched by so much more.

    Nearer a bound, ln of the Jacobian curves more. Adding that curvature shortens only the direction across
    the bound. Shortening every axis that points partly that way would leave none to move along the bound.
    """
    axes = axes * stretches[:, None]
    added = axes * (2 / space.limits[2] * np.sqrt(np.maximum(1 - stretches**-2, 0.0)))[:, None]
    if (rows := np.flatnonzero((added * added).sum(axis=(1, 2)) > 1)).size:
        turns, sizes, _ = np.linalg.svd(added[rows], full_matrices=False)
        axes[rows] = (turns / np.hypot(1, sizes)[:, None]) @ turns.transpose(0, 2, 1) @ axes[rows]
    # No axis may be longer than the prior is wide.
    return axes / np.maximum(np.abs(axes / space.spread).max(axis=2, keepdims=True) / 2, 1.0)  # type: ignore[no-any-return]


def _prior_curvatures(space: Space, axes: Matrix) -> Matrix:
    """A flat prior has no curvature, but no axis should outgrow it."""
    return (axes * axes) @ (~space.normal / space.spread**2)  # type: ignore[no-any-return]


def _differences(space: Space, climbers: Climbers) -> Calls[tuple[Matrix, Matrix, Matrix, Climbers]]:
    """Return the slope, downward curvature and rise a step forward along each axis, and the best points."""
    h, rows = constants.DIFFERENCE_STEP, np.arange(len(climbers.points))
    sides = space.shifted(climbers.points, h * np.hstack([climbers.axes, -climbers.axes]))
    heights = yield from space.log_posterior(sides)
    rises, best = np.array(np.hsplit(heights - climbers.log_posterior[:, None], 2)), heights.argmax(axis=1)
    # A wall counts as a steep fall beyond the other side's slope, so the axis shrinks until it fits.
    others = np.where(np.isfinite(rises[::-1]), rises[::-1], 0.0)
    forward, back = np.where(np.isfinite(rises), rises, -np.abs(others) - 1.0).clip(-1e100, 1e100)
    neighbours = Climbers(sides[rows, best], heights[rows, best], climbers.axes)
    return (forward - back) / (2 * h), -(forward + back) / h**2, rises[0], neighbours


def _quadratics(
    space: Space, now: Climbers, full: np.ndarray
) -> Calls[tuple[Matrix, Matrix, np.ndarray, Climbers]]:
    """Return new axes, the slopes along them, whether they changed little, and the best points tried."""
    slopes, curvatures, rises, neighbours = yield from _differences(space, now)
    h, (_, n_axes, n_free) = constants.DIFFERENCE_STEP, now.axes.shape
    axes, curvatures_new = now.axes.copy(), curvatures + _prior_curvatures(space, now.axes)
    if full.any() and n_axes > 1:
        chosen = take(now, full)
        first, second = np.tril_indices(n_axes, -1)
        pieces = math.ceil(first.size * len(chosen.points) * n_free / constants.BATCH_NUMBERS)
        corners = []
        for i, j in zip(np.array_split(first, pieces), np.array_split(second, pieces)):
            points = space.shifted(chosen.points, h * (chosen.axes[:, i] + chosen.axes[:, j]))
            corners.append((yield from space.log_posterior(points)) - chosen.log_posterior[:, None])
        cross = (rises[full][:, first] + rises[full][:, second] - np.hstack(corners)) / h**2
        hessians = (chosen.axes * (~space.normal / space.spread**2)) @ chosen.axes.transpose(0, 2, 1)
        hessians[:, first, second] += np.where(np.abs(cross) < 1e100, cross, 0.0)
        hessians[:, np.arange(n_axes), np.arange(n_axes)] = curvatures_new[full]
        curvatures_new[full], turns = np.linalg.eigh(hessians)
        axes[full] = turns.transpose(0, 2, 1) @ chosen.axes
        slopes[full] = np.einsum("kab,ka->kb", turns, slopes[full])
    # Taking the size of a negative curvature leads away from a saddle (Dauphin and others 2014).
    scales = np.clip(np.abs(curvatures_new) ** 0.5, 1 / constants.AXIS_GROWTH, constants.AXIS_SHRINKAGE)
    settled: np.ndarray = np.asarray(((curvatures_new > 0.25) & (curvatures_new < 4.0)).all(axis=1))
    return (
        axes / scales[..., None],
        slopes / np.maximum(scales, np.abs(curvatures_new) / scales),
        settled,
        neighbours,
    )
