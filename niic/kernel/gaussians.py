"""Mixtures of Gaussians in compiled code: their density, and steps in the shape of one component.

A component is a Gaussian with a share of Student's t of the same shape, so that no tail is out of reach.
It is cut off very far from its mean, and half a turn from it along a periodic coordinate, which runs from
0 to 1. Draws beyond either cut are rejected, so the density is exact although it integrates to under one.
Some components describe the points as they are, and others what the mixture's flow makes of them.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.compile.abi import lasting
from niic.compile.jit import compiled, fused, inline
from niic.kernel.elementary import decays, logs
from niic.kernel.flow import Flow, backward, forward, identity
from niic.state import Indices, Matrix, Vector

TAIL_SHARE = 0.08  # of Student's t with four degrees of freedom
CUT_OFF = 100.0  # squared distance for each dimension; it lets a far component be skipped at a glance
BLOCK = 128  # points; their offsets stay in the fastest cache for up to about 30 coordinates

# Columns of the result of `densities`.
LOG_DENSITY, LOG_RESPONSIBILITY, DISTANCE, LOG_JACOBIAN = range(4)


class Gaussians(NamedTuple):
    means: Matrix  # (n, n_free)
    roots: Matrix  # (n, n_free, n_free), upper triangular; a draw is the mean + unit normals @ root
    whiteners: Matrix  # their inverses
    log_volumes: Vector  # ln of the integral of each, if its height were 1
    widths: Matrix  # (n, n_free), the standard deviation of each coordinate
    narrowest: Indices  # the coordinate with the least of those


@lasting
class Mixture(NamedTuple):
    components: Gaussians
    log_weights: Vector
    in_flow: Indices  # 1 for a component that describes what comes out of the flow
    flow: Flow


def gaussians(means: Matrix, roots: Matrix) -> Gaussians:
    diagonals = np.abs(np.diagonal(roots, axis1=1, axis2=2))
    log_volumes = np.log(diagonals).sum(axis=1) + 0.5 * means.shape[1] * math.log(2 * math.pi)
    widths = np.sqrt((roots * roots).sum(axis=1))
    means, roots = np.ascontiguousarray(means), np.ascontiguousarray(roots)
    whiteners: np.ndarray = np.linalg.inv(roots)
    return Gaussians(means, roots, whiteners, log_volumes, widths, widths.argmin(axis=1))


def plain_mixture(components: Gaussians, log_weights: Vector) -> Mixture:
    return Mixture(
        components, log_weights, np.zeros(log_weights.size, np.int64), identity(components.means.shape[1])
    )


@inline
def _turn(offset: float, periodic: int) -> float:
    """Return the shorter way round."""
    return offset - np.floor(offset + 0.5) if periodic else offset


# The rows of the room in which some points are worked on at once. They are columns there, so that the inner
# loops are long and plain. Three sets of rows follow, each with one for every coordinate: the points as they
# are, as they come out of the flow, and as offsets from one component's mean.
WHITE, SQUARED, MOST, TOP, TOTAL, JACOBIAN, HEIGHT, TERM, SPARE, _, POINTS = range(11)


def _room(n_free: int) -> tuple[Matrix, Indices]:
    return np.empty((POINTS + 3 * n_free, max(BLOCK, n_free))), np.empty(BLOCK, np.int64)


@fused
def _distances(
    parts: Gaussians, k: int, periodic: Indices, first: int, n: int, work: Matrix, near: Indices
) -> int:
    """Find the squared distances from component k of the points that may be within MOST; count them.

    The points start at the row `first`. `near` gets the numbers of those that are counted.
    """
    mean, whitener, j = parts.means[k], parts.whiteners[k], parts.narrowest[k]
    white, squared, most, offsets = work[WHITE], work[SQUARED], work[MOST], work[POINTS + 2 * mean.size :]
    source, centre, turns, variance, count = (
        work[first + j],
        mean[j],
        float(periodic[j]),
        parts.widths[k, j] ** 2,
        0,
    )
    for b in range(n):
        offset = source[b] - centre
        offset -= turns * np.floor(offset + 0.5)
        white[b], squared[b] = most[b] * variance - offset * offset, 0.0
        count += white[b] >= 0.0
    if count == 0:
        return 0
    # Picking points out costs more than working on a few too many.
    every, count = 2 * count > n, 0
    for b in range(n):
        near[count] = b
        count += every or white[b] >= 0.0
    for i in range(mean.size):
        row, source, centre, turns = offsets[i], work[first + i], mean[i], float(periodic[i])
        for b in range(0 if every else count):
            white[b] = source[near[b]]
        source = source if every else white
        for b in range(count):
            offset = source[b] - centre
            row[b] = offset - turns * np.floor(offset + 0.5)
        for b in range(count):
            white[b] = row[b] * whitener[i, i]
        for j in range(0, i, 2):
            one, two = offsets[j], offsets[j + 1]
            former, latter = whitener[j, i], whitener[j + 1, i] if j + 1 < i else 0.0
            for b in range(count):
                white[b] += former * one[b] + latter * two[b]
        for b in range(count):
            squared[b] += white[b] * white[b]
    return count


@fused
def _add_terms(n_free: int, count: int, work: Matrix, near: Indices, every: bool) -> None:
    """Add one component, whose ln height is in HEIGHT, to the sums. They are relative to their largest terms.

    TERM gets the component's own, relative to that.
    """
    half, cut_off = 0.5 * n_free, CUT_OFF * n_free
    tail_scale = math.log(TAIL_SHARE / (1.0 - TAIL_SHARE)) + math.lgamma(half + 2.0) - half * math.log(2.0)
    squared, heights, terms, falls = work[SQUARED], work[HEIGHT], work[TERM], work[WHITE]
    for m in range(count):
        terms[m] = 1.0 + 0.25 * squared[m]
    logs(terms, count)
    for m in range(count):
        core, tail, height = -0.5 * squared[m], tail_scale - (half + 2.0) * terms[m], heights[m]
        height += core if core > tail else tail
        heights[m], terms[m] = height if core >= -0.5 * cut_off else -math.inf, core - tail
    decays(terms, count)
    # The sums of points that were picked out are worked on side by side too, and put back.
    tops, totals = (work[TOP], work[TOTAL]) if every else (work[SPARE], work[SPARE + 1])
    for m in range(0 if every else count):
        tops[m], totals[m] = work[TOP, near[m]], work[TOTAL, near[m]]
    for m in range(count):
        falls[m] = heights[m] - tops[m]
    decays(falls, count)
    for m in range(count):
        height, top, fall = heights[m], tops[m], falls[m]
        terms[m] = (1.0 + terms[m]) * (1.0 if height > top else fall)
        tops[m], falls[m] = height if height > top else top, fall if height > top else 1.0
    for m in range(count):
        totals[m] = totals[m] * falls[m] + terms[m]
    for m in range(0 if every else count):
        work[TOP, near[m]], work[TOTAL, near[m]] = tops[m], totals[m]


@compiled
def _fill_densities(
    mixture: Mixture,
    periodic: Indices,
    points: Matrix,
    uniforms: Vector,
    labels: Indices,
    out: Matrix,
    work: Matrix,
    near: Indices,
) -> None:
    parts, n_free = mixture.components, points.shape[1]
    vector = work[WHITE, :n_free]
    for first in range(0, len(points), BLOCK):
        n = min(BLOCK, len(points) - first)
        for b in range(n):
            for i in range(n_free):
                work[POINTS + i, b] = vector[i] = points[first + b, i]
            work[MOST, b], work[TOP, b], work[TOTAL, b], work[JACOBIAN, b] = (
                CUT_OFF * n_free,
                -1e300,
                0.0,
                0.0,
            )
            if mixture.flow.knots.shape[1] > 2:
                work[JACOBIAN, b] = forward(mixture.flow, vector)
                for i in range(n_free):
                    work[POINTS + n_free + i, b] = vector[i]
        for k in range(mixture.log_weights.size):
            in_flow = mixture.in_flow[k]
            height = mixture.log_weights[k] - parts.log_volumes[k] + math.log(1.0 - TAIL_SHARE)
            count = _distances(parts, k, periodic, POINTS + in_flow * n_free, n, work, near)
            for m in range(count):
                work[HEIGHT, m] = height + work[JACOBIAN, near[m]] if in_flow else height
            if count:
                _add_terms(n_free, count, work, near, count == n)
            for m in range(count if labels.size else 0):
                b, term = near[m], work[TERM, m]
                row = first + b
                chosen = labels[row] == k and term > 0.0
                if uniforms.size and term > 1e-16:
                    # Each component takes the point from those before with its share of the sum so far.
                    share = term / work[TOTAL, b]
                    chosen = uniforms[row] < share
                    uniforms[row] = (
                        uniforms[row] / share if chosen else (uniforms[row] - share) / (1.0 - share)
                    )
                if chosen:
                    labels[row], out[row, DISTANCE] = k, work[SQUARED, m]
                    out[row, LOG_JACOBIAN] = in_flow * work[JACOBIAN, b]
                    out[row, LOG_RESPONSIBILITY] = work[TOP, b] + np.log(term)
        for b in range(n):
            out[first + b, LOG_DENSITY] = work[TOP, b] + np.log(work[TOTAL, b])
            out[first + b, LOG_RESPONSIBILITY] -= out[first + b, LOG_DENSITY] if work[TOTAL, b] else 0.0


def densities(
    mixture: Mixture, periodic: Indices, points: Matrix, choice: np.ndarray | None = None
) -> tuple[Matrix, Indices]:
    """Return four columns for each point, and the component that the last three are about.

    They are ln of the mixture's density; ln of the chance that this component made the point; the squared
    distance from it; and ln of the Jacobian of its flow. `choice` holds the components, or else uniform
    numbers with which to draw them by that chance. A point beyond all components gets -1.
    """
    n, n_free = points.shape
    given = choice is not None and choice.dtype.kind == "i"
    labels = np.array(choice if given else np.full(0 if choice is None else n, -1), np.int64)
    uniforms = np.zeros(0) if given or choice is None else choice.copy()
    out = np.zeros((n, 4))
    out[:, LOG_RESPONSIBILITY] = -math.inf
    _fill_densities(mixture, periodic, np.ascontiguousarray(points), uniforms, labels, out, *_room(n_free))
    return out, labels


def log_density(mixture: Mixture, periodic: Indices, points: Matrix) -> Vector:
    return densities(mixture, periodic, points)[0][:, LOG_DENSITY]


@compiled
def _fill_steps(
    mixture: Mixture,
    periodic: Indices,
    labels: Indices,
    keep: Vector,
    noise: Matrix,
    points: Matrix,
    z: Vector,
) -> None:
    for row in range(len(points)):
        k, x = labels[row], points[row]
        mean, root = mixture.components.means[k], mixture.components.roots[k]
        if mixture.in_flow[k] and keep[row]:
            forward(mixture.flow, x)
        for i in range(x.size):
            z[i] = keep[row] * _turn(x[i] - mean[i], periodic[i])
        for j in range(x.size):
            line, rest, size = root[j, j:], z[j:], noise[row, j]
            for i in range(rest.size):
                rest[i] += size * line[i]
        beyond = False
        for i in range(x.size):
            beyond |= periodic[i] and abs(z[i]) >= 0.5 and keep[row] < 1.0
            x[i] = mean[i] + z[i] - (np.floor(mean[i] + z[i]) if periodic[i] else 0.0)
        if mixture.in_flow[k]:
            backward(mixture.flow, x)
        if beyond:
            x[0] = math.nan


def component_steps(
    mixture: Mixture, periodic: Indices, labels: Indices, points: Matrix, keep: Vector, noise: Matrix
) -> Matrix:
    """Keep a share of each point's offset from its component's mean, and add noise in that component's shape.

    With `keep` at 0 this is a draw from the component, at 1 a random walk, and in between a pCN step.
    A step that must be rejected starts with NaN.
    """
    moved = np.array(points, order="C")
    _fill_steps(mixture, periodic, labels, keep, noise, moved, np.empty(points.shape[1]))
    return moved


def draw(mixture: Mixture, periodic: Indices, n: int, rng: np.random.Generator) -> Matrix:
    """Return draws from the mixture. One that falls beyond a cut starts with NaN."""
    n_free = periodic.size
    cumulative = np.cumsum(np.exp(mixture.log_weights))
    labels = np.searchsorted(cumulative, rng.random(n) * cumulative[-1])
    noise, heavy = rng.standard_normal((n, n_free)), np.flatnonzero(rng.random(n) < TAIL_SHARE)
    noise[heavy] *= np.sqrt(4.0 / rng.chisquare(4.0, (heavy.size, 1)))
    points = component_steps(mixture, periodic, labels, np.zeros((n, n_free)), np.zeros(n), noise)
    points[heavy[(noise[heavy] ** 2).sum(axis=1) > n_free * CUT_OFF], 0] = math.nan
    return points


@compiled
def _fill_highest(
    parts: Gaussians,
    heights: Vector,
    periodic: Indices,
    points: Matrix,
    labels: Indices,
    out: Vector,
    work: Matrix,
    near: Indices,
) -> None:
    for first in range(0, len(points), BLOCK):
        n = min(BLOCK, len(points) - first)
        for b in range(n):
            for i in range(points.shape[1]):
                work[POINTS + i, b] = points[first + b, i]
        for k in range(heights.size):
            for b in range(n):
                work[MOST, b] = 2.0 * (heights[k] - out[first + b])
            for m in range(_distances(parts, k, periodic, POINTS, n, work, near)):
                row, value = first + near[m], heights[k] - 0.5 * work[SQUARED, m]
                if value > out[row]:
                    labels[row], out[row] = k, value


def highest(
    parts: Gaussians, heights: Vector, periodic: Indices, points: Matrix, floor: float = -1e300
) -> tuple[Indices, Vector]:
    """Return the highest Gaussian at each point, or -1 below `floor`, and ln of its height there."""
    labels, out = np.full(len(points), -1), np.full(len(points), floor)
    _fill_highest(parts, heights, periodic, np.ascontiguousarray(points), labels, out, *_room(periodic.size))
    return labels, out
