"""Mixtures of Gaussians in compiled code: their density, and steps in the shape of one component.

A component is a Gaussian with a share of Student's t of the same shape, so that no tail is out of reach.
It is cut off very far from its mean, and half a turn from it along a periodic coordinate, which runs from
0 to 1. Draws beyond either cut are rejected, so the density is exact although it integrates to under one.
Some components describe the points as they are, and others what the mixture's flow makes of them.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.compile.jit import compiled, inline
from niic.kernel.flow import Flow, backward, forward, identity
from niic.state import Indices, Matrix, Vector

TAIL_SHARE = 0.08  # of Student's t with four degrees of freedom
CUT_OFF = 400.0  # squared distance for each dimension; it lets a far component be skipped at a glance

# Columns of the result of `densities`.
LOG_DENSITY, LOG_RESPONSIBILITY, DISTANCE, LOG_JACOBIAN = range(4)


class Gaussians(NamedTuple):
    means: Matrix  # (n, n_free)
    roots: Matrix  # (n, n_free, n_free), upper triangular; a draw is the mean + unit normals @ root
    whiteners: Matrix  # their inverses
    log_volumes: Vector  # ln of the integral of each, if its height were 1
    widths: Matrix  # (n, n_free), the standard deviation of each coordinate
    narrowest: Indices  # the coordinate with the least of those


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


def _distance(parts: Gaussians, k: int, periodic: Indices, x: Vector, white: Vector, most: float) -> float:
    """Return the squared Mahalanobis distance of x from component k, or infinity if it is over `most`."""
    j = parts.narrowest[k]
    if _turn(x[j] - parts.means[k, j], periodic[j]) ** 2 > most * parts.widths[k, j] ** 2:
        return math.inf
    for i in range(x.size):
        white[i] = 0.0
    total = 0.0
    for j in range(x.size):
        offset, row, rest = _turn(x[j] - parts.means[k, j], periodic[j]), parts.whiteners[k, j, j:], white[j:]
        for i in range(rest.size):
            rest[i] += offset * row[i]
        total += white[j] * white[j]
        if total > most:
            return math.inf
    return total


@compiled
def _fill_densities(
    mixture: Mixture,
    periodic: Indices,
    points: Matrix,
    uniforms: Vector,
    labels: Indices,
    out: Matrix,
    vectors: Matrix,
    terms: Matrix,
) -> None:
    parts, scores, white, count = mixture.components, vectors[0], vectors[1], mixture.log_weights.size
    half = 0.5 * points.shape[1]
    tail_scale = math.log(TAIL_SHARE) + math.lgamma(half + 2.0) - half * math.log(2.0)
    for row in range(len(points)):
        x, log_jacobian, top, near = points[row], 0.0, -math.inf, 0
        if mixture.flow.knots.shape[1] > 2:
            for i in range(x.size):
                scores[i] = x[i]
            log_jacobian = forward(mixture.flow, scores)
        for k in range(count):
            squared = _distance(
                parts, k, periodic, scores if mixture.in_flow[k] else x, white, 2 * half * CUT_OFF
            )
            if squared < math.inf:
                base = mixture.log_weights[k] - parts.log_volumes[k] + mixture.in_flow[k] * log_jacobian
                terms[near, 0] = base + math.log(1.0 - TAIL_SHARE) - 0.5 * squared
                terms[near, 1] = base + tail_scale - (half + 2.0) * math.log(1.0 + 0.25 * squared)
                terms[near, 2], terms[near, 3] = squared, k
                top = max(top, terms[near, 0], terms[near, 1])
                near += 1
        total = 0.0
        for m in range(near):
            terms[m, 0] = _exp(terms[m, 0] - top) + _exp(terms[m, 1] - top)
            total += terms[m, 0]
        out[row, LOG_DENSITY], out[row, LOG_RESPONSIBILITY] = top + np.log(total), -math.inf
        left = uniforms[row] * total
        for m in range(near):
            k, left = int(terms[m, 3]), left - terms[m, 0]
            if labels[row] == k or (labels[row] < 0 and left < 0.0):
                labels[row], out[row, LOG_RESPONSIBILITY] = k, np.log(terms[m, 0] / total)
                out[row, DISTANCE], out[row, LOG_JACOBIAN] = terms[m, 2], mixture.in_flow[k] * log_jacobian
                break


@inline
def _exp(x: float) -> float:
    return math.exp(x) if x > -37.0 else 0.0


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
    labels = np.array(choice if given else np.full(n, -1), np.int64)
    uniforms = np.zeros(n) if given or choice is None else choice
    out, terms = np.zeros((n, 4)), np.empty((mixture.log_weights.size, 4))
    points = np.ascontiguousarray(points)
    _fill_densities(mixture, periodic, points, uniforms, labels, out, np.empty((2, n_free)), terms)
    return out, labels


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
    white: Vector,
) -> None:
    for row in range(len(points)):
        for k in range(heights.size):
            value = heights[k] - 0.5 * _distance(
                parts, k, periodic, points[row], white, 2 * (heights[k] - out[row])
            )
            if value > out[row]:
                labels[row], out[row] = k, value


def highest(
    parts: Gaussians, heights: Vector, periodic: Indices, points: Matrix, floor: float = -1e300
) -> tuple[Indices, Vector]:
    """Return the highest Gaussian at each point, or -1 below `floor`, and ln of its height there."""
    labels, out = np.full(len(points), -1), np.full(len(points), floor)
    _fill_highest(
        parts, heights, periodic, np.ascontiguousarray(points), labels, out, np.empty(periodic.size)
    )
    return labels, out
