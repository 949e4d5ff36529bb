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


class Block(NamedTuple):
    """Room to work on some points at once. They are columns, so that the inner loops are long and plain."""

    points: Matrix  # (2, n_free, BLOCK): as they are, and out of the flow
    offsets: Matrix  # (n_free, BLOCK), from one component's mean, of the points near it
    near: Indices  # which points those are
    work: Matrix  # (6, BLOCK)
    vector: Vector  # (n_free,)


WHITE, SQUARED, MOST, TOP, TOTAL, JACOBIAN = range(6)  # rows of `Block.work`


def _new_block(n_free: int) -> Block:
    points, near = np.empty((3, n_free, BLOCK)), np.empty(BLOCK, np.int64)
    return Block(points[:2], points[2], near, np.empty((6, BLOCK)), np.empty(n_free))


def _distances(parts: Gaussians, k: int, periodic: Indices, points: Matrix, n: int, block: Block) -> int:
    """Find the squared distances from component k of the points that may be within MOST; count them."""
    mean, whitener, near, offsets = parts.means[k], parts.whiteners[k], block.near, block.offsets
    white, squared, most = block.work[WHITE], block.work[SQUARED], block.work[MOST]
    count, j = 0, parts.narrowest[k]
    for b in range(n):
        near[count] = b
        count += _turn(points[j, b] - mean[j], periodic[j]) ** 2 <= most[b] * parts.widths[k, j] ** 2
    for b in range(count):
        squared[b] = 0.0
    for i in range(mean.size if count else 0):
        row, source, centre, wraps = offsets[i], points[i], mean[i], periodic[i]
        if count == n and not wraps:
            for b in range(count):
                row[b] = source[b] - centre
        else:
            for b in range(count):
                row[b] = _turn(source[near[b]] - centre, wraps)
        for b in range(count):
            white[b] = 0.0
        for j in range(0, i + 1, 2):
            one, two = offsets[j], offsets[min(j + 1, i)]
            first, second = whitener[j, i], whitener[j + 1, i] if j < i else 0.0
            for b in range(count):
                white[b] += first * one[b] + second * two[b]
        for b in range(count):
            squared[b] += white[b] * white[b]
    return count


@compiled
def _fill_densities(
    mixture: Mixture,
    periodic: Indices,
    points: Matrix,
    uniforms: Vector,
    labels: Indices,
    out: Matrix,
    block: Block,
) -> None:
    parts, work, n_free = mixture.components, block.work, points.shape[1]
    half, cut_off = 0.5 * n_free, CUT_OFF * n_free
    tail_scale = math.log(TAIL_SHARE / (1.0 - TAIL_SHARE)) + math.lgamma(half + 2.0) - half * math.log(2.0)
    for first in range(0, len(points), BLOCK):
        n = min(BLOCK, len(points) - first)
        for b in range(n):
            for i in range(n_free):
                block.points[0, i, b] = block.vector[i] = points[first + b, i]
            work[MOST, b], work[TOP, b], work[TOTAL, b], work[JACOBIAN, b] = cut_off, -1e300, 0.0, 0.0
            if mixture.flow.knots.shape[1] > 2:
                work[JACOBIAN, b] = forward(mixture.flow, block.vector)
                for i in range(n_free):
                    block.points[1, i, b] = block.vector[i]
        for k in range(mixture.log_weights.size):
            in_flow = mixture.in_flow[k]
            height = mixture.log_weights[k] - parts.log_volumes[k] + math.log(1.0 - TAIL_SHARE)
            for m in range(_distances(parts, k, periodic, block.points[in_flow], n, block)):
                b, squared = block.near[m], work[SQUARED, m]
                if not squared <= cut_off:
                    continue
                row, base = first + b, height + in_flow * work[JACOBIAN, b]
                core, tail = -0.5 * squared, tail_scale - (half + 2.0) * math.log(1.0 + 0.25 * squared)
                largest = base + (core if core > tail else tail)
                if largest > work[TOP, b]:
                    # The sum is kept relative to the largest term so far.
                    work[TOTAL, b] *= _exp(work[TOP, b] - largest)
                    work[TOP, b] = largest
                term = _exp(base + core - work[TOP, b]) + _exp(base + tail - work[TOP, b])
                work[TOTAL, b] += term
                chosen = labels[row] == k
                if uniforms.size and term:
                    # Each component takes the point from those before with its share of the sum so far.
                    share = term / work[TOTAL, b]
                    chosen = uniforms[row] < share
                    uniforms[row] = (
                        uniforms[row] / share if chosen else (uniforms[row] - share) / (1.0 - share)
                    )
                if chosen:
                    labels[row], out[row, DISTANCE], out[row, LOG_JACOBIAN] = (
                        k,
                        squared,
                        in_flow * work[JACOBIAN, b],
                    )
                    out[row, LOG_RESPONSIBILITY] = work[TOP, b] + np.log(term)
        for b in range(n):
            out[first + b, LOG_DENSITY] = work[TOP, b] + np.log(work[TOTAL, b])
            out[first + b, LOG_RESPONSIBILITY] -= out[first + b, LOG_DENSITY] if work[TOTAL, b] else 0.0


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
    uniforms = np.zeros(0) if given or choice is None else choice.copy()
    out = np.zeros((n, 4))
    out[:, LOG_RESPONSIBILITY] = -math.inf
    _fill_densities(
        mixture, periodic, np.ascontiguousarray(points), uniforms, labels, out, _new_block(n_free)
    )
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
    block: Block,
) -> None:
    for first in range(0, len(points), BLOCK):
        n = min(BLOCK, len(points) - first)
        for b in range(n):
            for i in range(points.shape[1]):
                block.points[0, i, b] = points[first + b, i]
        for k in range(heights.size):
            for b in range(n):
                block.work[MOST, b] = 2.0 * (heights[k] - out[first + b])
            for m in range(_distances(parts, k, periodic, block.points[0], n, block)):
                row, value = first + block.near[m], heights[k] - 0.5 * block.work[SQUARED, m]
                if value > out[row]:
                    labels[row], out[row] = k, value


def highest(
    parts: Gaussians, heights: Vector, periodic: Indices, points: Matrix, floor: float = -1e300
) -> tuple[Indices, Vector]:
    """Return the highest Gaussian at each point, or -1 below `floor`, and ln of its height there."""
    labels, out = np.full(len(points), -1), np.full(len(points), floor)
    _fill_highest(
        parts, heights, periodic, np.ascontiguousarray(points), labels, out, _new_block(periodic.size)
    )
    return labels, out
