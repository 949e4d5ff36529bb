"""Mixtures of Gaussians in compiled code: their density, and steps in the shape of one component.

A component is a Gaussian with a share of Student's t of the same shape, so that no tail is out of reach.
It is cut off very far from its mean, and half a turn from it along a periodic coordinate, which runs from
0 to 1. Draws beyond either cut are rejected, so the density is exact although it integrates to under one.
Some components describe the points as they are, and others what the mixture's flow makes of them.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.compile import LANES
from niic.compile.abi import lasting
from niic.compile.jit import compiled, fused, inline
from niic.compile.lanes import (
    Lanes,
    any_lane,
    fill_lanes,
    load_lanes,
    offsets_from,
    repeated,
    store_lanes,
    where,
)
from niic.kernel.elementary import decay, ln
from niic.kernel.flow import Flow, backward, forward, identity
from niic.state import Indices, Matrix, Vector

TAIL_SHARE = 0.08  # of Student's t with four degrees of freedom
CUT_OFF = 100.0  # squared distance for each dimension; it lets a far component be skipped at a glance
NEGLIGIBLE_TERM = 1e-16  # of the largest so far; no uniform number could draw such a component

# Columns of the result of `densities`.
LOG_DENSITY, LOG_RESPONSIBILITY, DISTANCE, LOG_JACOBIAN = range(4)
NONE, GIVEN, DRAWN = range(3)  # how it chooses the component that the last three are about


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


# The rows of the room in which a point for each lane is worked on. Three sets of rows follow, each with one
# for every coordinate: the points as they are, as they come out of the flow, and as offsets from a mean.
JACOBIAN, UNIFORM, LABEL, TOP, TOTAL, OWN_HEIGHT, OWN_FACTOR, OWN_DISTANCE, POINTS = range(9)


def _room(n_free: int) -> Matrix:
    return np.empty((POINTS + 3 * n_free, LANES))


@inline
def _offsets(parts: Gaussians, k: int, i: int, periodic: Indices, work: Matrix, first: int) -> Lanes:
    return offsets_from(parts.means[k, i], load_lanes(work, first + i), periodic[i])


@inline
@fused
def _distances(parts: Gaussians, k: int, periodic: Indices, work: Matrix, first: int, most: Lanes) -> Lanes:
    """Return the squared distances from component k of the points from the row `first` of the room.

    If one coordinate shows them all to be beyond `most`, return infinity.
    """
    n_free, j = periodic.size, parts.narrowest[k]
    offsets, kept = _offsets(parts, k, j, periodic, work, first), POINTS + 2 * n_free
    if not any_lane(offsets * offsets <= most * (parts.widths[k, j] * parts.widths[k, j])):
        return repeated(math.inf)
    for i in range(n_free):
        store_lanes(work, kept + i, _offsets(parts, k, i, periodic, work, first))
    # Two axes at a time share their loads. The first has only one coordinate, and goes alone if need be.
    white = load_lanes(work, kept) * (parts.whiteners[k, 0, 0] * (n_free % 2))
    squared = white * white
    for i in range(n_free % 2, n_free, 2):
        one = other = repeated(0.0)
        for j in range(i + 2):
            offsets = load_lanes(work, kept + j)
            one = one + offsets * parts.whiteners[k, j, i]
            other = other + offsets * parts.whiteners[k, j, i + 1]
        squared = squared + one * one + other * other
    return squared


@inline
@fused
def _add_component(k: int, height: Lanes, factor: Lanes, squared: Lanes, work: Matrix, mode: int) -> None:
    """Add `factor` times e^`height` to the sums, which are relative to their largest terms."""
    top, total = load_lanes(work, TOP), load_lanes(work, TOTAL)
    higher, fall = height > top, decay(height - top)
    term, rest = where(higher, factor, factor * fall), where(higher, total * fall, total)
    store_lanes(work, TOP, where(higher, height, top))
    store_lanes(work, TOTAL, rest + term)
    if mode == DRAWN:
        # Each component takes the point from those before with its share of the sum so far.
        uniform = load_lanes(work, UNIFORM)
        place = where(term > NEGLIGIBLE_TERM, uniform * (rest + term), math.inf)
        fresh = where(place <= term, place, place - term) / where(place <= term, term, rest)
        store_lanes(work, UNIFORM, where(term > NEGLIGIBLE_TERM, fresh, uniform))
        store_lanes(work, LABEL, where(place <= term, float(k), load_lanes(work, LABEL)))
    if mode != NONE:
        own = load_lanes(work, LABEL) == float(k)
        store_lanes(work, OWN_HEIGHT, where(own, height, load_lanes(work, OWN_HEIGHT)))
        store_lanes(work, OWN_FACTOR, where(own, factor, load_lanes(work, OWN_FACTOR)))
        store_lanes(work, OWN_DISTANCE, where(own, squared, load_lanes(work, OWN_DISTANCE)))


@fused
def _sum_components(mixture: Mixture, periodic: Indices, work: Matrix, mode: int) -> None:
    parts, half, cut_off = mixture.components, 0.5 * periodic.size, repeated(CUT_OFF * periodic.size)
    tail_scale = math.log(TAIL_SHARE / (1.0 - TAIL_SHARE)) + math.lgamma(half + 2.0) - half * math.log(2.0)
    for k in range(mixture.log_weights.size):
        in_flow = mixture.in_flow[k]
        squared = _distances(parts, k, periodic, work, POINTS + in_flow * periodic.size, cut_off)
        if any_lane(squared <= cut_off):
            core, tail = -0.5 * squared, tail_scale - (half + 2.0) * ln(1.0 + 0.25 * squared)
            height = where(core > tail, core, tail) + (mixture.log_weights[k] - parts.log_volumes[k])
            height = where(
                squared <= cut_off, height + load_lanes(work, JACOBIAN) if in_flow else height, -math.inf
            )
            _add_component(k, height, 1.0 + decay(core - tail), squared, work, mode)


@compiled
def _fill_densities(
    mixture: Mixture,
    periodic: Indices,
    points: Matrix,
    mode: int,
    choices: Vector,
    out: Matrix,
    work: Matrix,
    mapped: Vector,
) -> None:
    """`choices` are components or uniform numbers, as `mode` says, and are replaced by the components."""
    n_free = points.shape[1]
    for first in range(0, len(points), LANES):
        n = fill_lanes(points, first, work[POINTS:])
        for b in range(LANES):
            choice = choices[first + b] if b < n and mode != NONE else -1.0
            work[UNIFORM, b], work[LABEL, b] = choice, choice if mode == GIVEN else -1.0
            work[TOP, b], work[TOTAL, b], work[JACOBIAN, b] = -1e300, 0.0, 0.0
            work[OWN_HEIGHT, b], work[OWN_FACTOR, b], work[OWN_DISTANCE, b] = -math.inf, 1.0, 0.0
            if mixture.flow.knots.shape[1] > 2:
                for i in range(n_free):
                    mapped[i] = work[POINTS + i, b]
                work[JACOBIAN, b] = forward(mixture.flow, mapped) if b < n else 0.0
                for i in range(n_free):
                    work[POINTS + n_free + i, b] = mapped[i]
        _sum_components(mixture, periodic, work, mode)
        for b in range(n):
            row, label = first + b, int(work[LABEL, b])
            total = work[TOP, b] + np.log(work[TOTAL, b])
            out[row, LOG_DENSITY] = total + math.log(1.0 - TAIL_SHARE)
            if mode != NONE:
                choices[row] = label
            if work[OWN_HEIGHT, b] > -math.inf:
                out[row, LOG_RESPONSIBILITY] = work[OWN_HEIGHT, b] + np.log(work[OWN_FACTOR, b]) - total
                out[row, DISTANCE] = work[OWN_DISTANCE, b]
                out[row, LOG_JACOBIAN] = mixture.in_flow[label] * work[JACOBIAN, b]
            else:
                out[row, LOG_RESPONSIBILITY], out[row, DISTANCE], out[row, LOG_JACOBIAN] = -math.inf, 0.0, 0.0


def densities(
    mixture: Mixture, periodic: Indices, points: Matrix, choice: np.ndarray | None = None
) -> tuple[Matrix, Indices]:
    """Return four columns for each point, and the component that the last three are about.

    They are ln of the mixture's density; ln of the chance that this component made the point; the squared
    distance from it; and ln of the Jacobian of its flow. `choice` holds the components, or else uniform
    numbers with which to draw them by that chance. A point beyond all components gets -1.
    """
    (n, n_free), mode = points.shape, NONE if choice is None else GIVEN if choice.dtype.kind == "i" else DRAWN
    choices, out = np.empty(0) if choice is None else choice.astype(float), np.empty((n, 4))
    points = np.ascontiguousarray(points)
    _fill_densities(mixture, periodic, points, mode, choices, out, _room(n_free), np.empty(n_free))
    return out, choices.astype(np.int64)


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
) -> None:
    """`out` comes filled with the floor."""
    for first in range(0, len(points), LANES):
        n = fill_lanes(points, first, work[POINTS:])
        top, label = repeated(out[first]), repeated(-1.0)
        for k in range(heights.size):
            value = heights[k] - 0.5 * _distances(parts, k, periodic, work, POINTS, 2.0 * (heights[k] - top))
            top, label = where(value > top, value, top), where(value > top, float(k), label)
        store_lanes(work, TOP, top)
        store_lanes(work, LABEL, label)
        for b in range(n):
            out[first + b], labels[first + b] = work[TOP, b], int(work[LABEL, b])


def highest(
    parts: Gaussians, heights: Vector, periodic: Indices, points: Matrix, floor: float = -1e300
) -> tuple[Indices, Vector]:
    """Return the highest Gaussian at each point, or -1 below `floor`, and ln of its height there."""
    labels, out = np.full(len(points), -1), np.full(len(points), floor)
    _fill_highest(parts, heights, periodic, np.ascontiguousarray(points), labels, out, _room(periodic.size))
    return labels, out
