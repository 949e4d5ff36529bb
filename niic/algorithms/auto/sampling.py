"""Exact draws and ln Z from many Metropolis chains, the walkers, under one frozen mixture.

Most steps propose an independent draw from the mixture. Those do not depend on where the walkers are, so
thousands are evaluated at once and then accepted in order. The other steps are local, and can leave the
mixture where it lacks a tail, a neck or an arc.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto import constants, moves
from niic.algorithms.auto.blocks import pivots, sweeps
from niic.algorithms.auto.blocks import product as products
from niic.algorithms.auto.blocks.product import Product
from niic.algorithms.auto.fit import kish_size
from niic.algorithms.auto.records import put, stack, take
from niic.algorithms.auto.space import Calls, Sample, Space
from niic.kernel.gaussians import (
    Mixture,
    draw,
    log_density,
)
from niic.state import LOG_LIKELIHOOD, Indices, Matrix, Vector
from niic.stats.jackknife import Estimate

WALKERS = constants.WALKERS


class Weighed(NamedTuple):
    sample: Sample
    log_weights: Vector  # ln of the posterior over the mixture's density


class PooledDraws(NamedTuple):
    """Weighted draws from the posterior, to which the next mixture is fitted."""

    sample: Sample
    weights: Vector  # they add up to the number of independent draws that the pool is worth
    walkers: Indices  # to which each was offered; the draws of different walkers are independent

    def at(self, points: Matrix) -> PooledDraws:
        """Return the same draws in other coordinates."""
        return self._replace(sample=self.sample._replace(points=points))


class Checks(NamedTuple):
    ess: float  # the least over the parameters
    rhat: float  # the largest
    far: float  # share of the draws where the mixture is nearly absent
    fringe: float  # and where it is thin
    drift: float  # between the walkers' first and second halves, in standard errors


class Proposal(NamedTuple):
    """What the independent proposals are drawn from."""

    mixture: Mixture
    product: Product | None = None

    def draw(self, space: Space, n: int, rng: np.random.Generator) -> Matrix:
        if not self.product:
            return draw(self.mixture, space.periodic, n, rng)
        points, rows = np.empty((n, space.size)), rng.random(n) < self.product.share
        points[rows] = products.draw(self.product, space.periodic, int(rows.sum()), rng)
        points[~rows] = draw(self.mixture, space.periodic, int((~rows).sum()), rng)
        return points

    def step_calls(self, local_share: float) -> float:
        """Return about how many calls a step of all the walkers takes."""
        return WALKERS * (1 + local_share * (sweeps.length(self.product) - 1 if self.product else 0))

    def log_density(self, space: Space, points: Matrix) -> Vector:
        whole = log_density(self.mixture, space.periodic, points)
        if not self.product:
            return whole
        by_slots, share = products.log_density(self.product, space.periodic, points), self.product.share
        return np.logaddexp(whole + math.log(1 - share), by_slots + math.log(share))  # type: ignore[no-any-return]


class Walk(NamedTuple):
    mixture: Mixture
    walkers: Weighed
    trace: Weighed  # every `stride`-th step, with all the walkers at one step in a row
    stride: int
    steps: int  # since the burn-in
    local_share: float  # of the steps
    centre: float  # of the bridge; any value is valid, and one near ln Z is efficient
    sums: Matrix  # (3, WALKERS): both sides of the bridge, and the independent proposals accepted
    independent_steps: int
    outliers: Weighed  # the proposals that the mixture explained least
    nan_border: Matrix  # none or one point in the mixture's bulk where the model gave NaN
    product: Product | None = None  # with one, a local step is a sweep through the blocks

    @property
    def proposal(self) -> Proposal:
        return Proposal(self.mixture, self.product)

    def evidence(self) -> Estimate:
        """Return ln Z by bridge sampling (Meng and Wong 1996), with an error from the walkers' scatter."""
        there, back = self.sums[:2]
        if not there.sum() * back.sum() > 0:
            return Estimate(self.centre, math.inf)
        scatter = (there / there.mean() - back / back.mean()).std(ddof=1)
        return Estimate(self.centre + math.log(there.sum() / back.sum()), scatter / math.sqrt(WALKERS))

    def acceptance(self) -> float:
        return float(self.sums[2].mean() / max(self.independent_steps, 1))

    def series(self, column: np.ndarray) -> np.ndarray:
        """Return a column of the trace by walker, with shape (WALKERS, saved steps, ...)."""
        return column.reshape(-1, WALKERS, *column.shape[1:]).swapaxes(0, 1)


def _evaluate(space: Space, blocks: Indices, points: Matrix) -> Calls[Sample]:
    """Points whose blocks are out of order are rejected, so the others stand for every order."""
    if len(blocks):
        points[(np.diff(points[:, blocks[:, 0]], axis=1) < 0).any(axis=1), 0] = math.nan
    return space.evaluate(points)


def independent(
    space: Space, blocks: Indices, proposal: Proposal, n: int, rng: np.random.Generator
) -> Calls[Weighed]:
    return weigh(space, proposal, (yield from _evaluate(space, blocks, proposal.draw(space, n, rng))))


def weigh(space: Space, proposal: Proposal, sample: Sample) -> Weighed:
    possible, log_weights = sample.log_posterior > -math.inf, sample.log_posterior.copy()
    log_weights[possible] -= np.maximum(proposal.log_density(space, sample.points[possible]), -1e100)
    return Weighed(sample, log_weights)


def _logistic(x: np.ndarray) -> np.ndarray:
    return 0.5 + 0.5 * np.tanh(0.5 * x)


def _solve_bridge(proposed: Vector, held: Vector) -> float:
    """Return the ln Z at which the two sides of the bridge agree, from the ln weights on each."""
    finite = np.concatenate([proposed[proposed > -math.inf], held[held < 1e99]])
    low, high = np.quantile(finite, 0.01) - 20, finite.max() + 20
    while high - low > 0.1 + 1e-12 * abs(high):
        middle = (low + high) / 2
        too_low = np.logaddexp.reduce(-np.logaddexp(0, middle - proposed)) - math.log(
            proposed.size
        ) > np.logaddexp.reduce(-np.logaddexp(0, held - middle)) - math.log(held.size)
        low, high = (middle, high) if too_low else (low, middle)
    return float(low)


def resample(weights: Vector, n: int, rng: np.random.Generator) -> Indices:
    cumulative = np.cumsum(weights)
    return rng.permutation(np.searchsorted(cumulative, (rng.random() + np.arange(n)) / n * cumulative[-1]))


def burn_in(steps: int) -> int:
    return max(2, int(constants.BURN_IN * steps))


def begin(
    space: Space,
    blocks: Indices,
    proposal: Proposal,
    pool: PooledDraws | None,
    fallback: Sample,
    steps: int,
    local_share: float,
    rng: np.random.Generator,
    at_once: int = constants.STEPS_AT_ONCE,
) -> Calls[tuple[Walk, PooledDraws]]:
    """Place the walkers and burn them in for a walk of so many steps. Take up to `at_once` of the rest."""
    unsaved, proposed = burn_in(steps), []
    if pool is None:
        proposed.append((yield from independent(space, blocks, proposal, 2 * WALKERS, rng)))
        options, unsaved = stack([*proposed, weigh(space, proposal, fallback)]), unsaved - 2
        # Capping the weights keeps the walkers from all starting at one point.
        cap = np.sort(options.log_weights[options.log_weights > -math.inf])[-8:][0]
        walkers = take(options, resample(np.exp(np.minimum(options.log_weights, cap) - cap), WALKERS, rng))
    else:
        walkers = weigh(space, proposal, take(pool.sample, resample(pool.weights, WALKERS, rng)))
    nothing, sums = take(walkers, slice(0)), np.zeros((3, WALKERS))
    walk = Walk(
        proposal.mixture,
        walkers,
        nothing,
        steps,
        0,
        min(local_share, 0.5),
        0.0,
        sums,
        0,
        nothing,
        nothing.sample.points,
        proposal.product,
    )
    walk, latest = yield from _steps(space, blocks, walk, unsaved, rng)
    first = stack(proposed + latest)
    centre = _solve_bridge(first.log_weights[: 8 * WALKERS], walk.walkers.log_weights)
    steps -= burn_in(steps)
    stride = math.ceil(steps / constants.SAVED_STEPS)
    walk = walk._replace(
        stride=stride,
        steps=0,
        local_share=local_share,
        centre=centre + constants.BRIDGE_OFFSET,
        sums=sums,
        independent_steps=0,
    )
    return (yield from advance(space, blocks, walk, min(steps, at_once), rng, first))


def advance(
    space: Space,
    blocks: Indices,
    walk: Walk,
    steps: int,
    rng: np.random.Generator,
    proposed: Weighed | None = None,
) -> Calls[tuple[Walk, PooledDraws]]:
    """Take more steps, and return also what they add to the pool."""
    before = walk.trace.log_weights.size
    walk, latest = yield from _steps(space, blocks, walk, math.ceil(steps / walk.stride) * walk.stride, rng)
    proposed = stack([*latest, proposed] if proposed else latest or [take(walk.walkers, slice(0))])
    held, log_evidence = take(walk.trace, slice(before, None)), walk.evidence().value
    # Where the proposals hardly overlap the walkers, ln Z comes out far too low and would let in junk.
    log_evidence = max(log_evidence, float(np.median(held.log_weights)) - constants.BRIDGE_OFFSET)
    n_proposed, n_held = proposed.log_weights.size, held.log_weights.size
    worth = float(np.median(rough_ess(space, walk._replace(trace=held), by_slots=True)))

    # A state that a walker kept is one point, with the weight of all its repeats.
    moved = np.ones(n_held, bool)
    moved[WALKERS:] = held.sample.log_posterior[WALKERS:] != held.sample.log_posterior[:-WALKERS]
    moved[WALKERS:] |= (held.sample.points[WALKERS:] != held.sample.points[:-WALKERS]).any(axis=1)
    rows = walk.series(np.arange(n_held)).ravel()
    firsts = np.flatnonzero(moved[rows])
    both = stack([proposed, take(held, rows[firsts])])
    counts = np.append(np.ones(n_proposed), np.diff(firsts, append=n_held) * worth / n_held)
    # Both kinds count as draws from a blend of the mixture and the posterior, which bounds the weights.
    weights = counts * _logistic(both.log_weights - log_evidence + math.log(worth / max(n_proposed, 1)))
    weights *= min(kish_size(weights), worth + kish_size(weights[:n_proposed])) / weights.sum()
    return walk, take(
        PooledDraws(both.sample, weights, np.append(np.arange(n_proposed), rows[firsts]) % WALKERS),
        weights > 1e-3 * weights.mean(),
    )


def _steps(
    space: Space, blocks: Indices, walk: Walk, steps: int, rng: np.random.Generator
) -> Calls[tuple[Walk, list[Weighed]]]:
    """Also return the last of the independent proposals."""
    clock = walk.steps + np.arange(steps + 1)
    is_local = np.diff(np.floor(clock * walk.local_share + 0.5)) > 0
    left, at_once = int((~is_local).sum()), max(constants.BATCH_NUMBERS // (WALKERS * max(space.size, 50)), 1)
    walkers, sums = take(walk.walkers, np.arange(WALKERS)), walk.sums.copy()
    trace, outliers, nan_border, waiting = [walk.trace], [walk.outliers], walk.nan_border, 0
    latest: list[Weighed] = []
    for step, local in zip(clock[1:], is_local):
        if local and walk.product:
            swept = yield from sweeps.sweep(space, walk.product, walkers.sample, rng)
            offer, log_ratios = weigh(space, walk.proposal, swept), np.zeros(WALKERS)
        elif local:
            offer, log_ratios = yield from local_offer(space, blocks, walk.mixture, walkers.sample, rng)
            outliers.append(take(offer, [offer.log_weights.argmax()]))
        else:
            if not waiting:
                waiting = min(left, at_once)
                batch = yield from independent(space, blocks, walk.proposal, waiting * WALKERS, rng)
                latest, left = [*latest[-1:], batch], left - waiting
                outliers.append(take(batch, np.argsort(batch.log_weights)[-constants.OUTLIERS :]))
                nan_border = (
                    nan_border if len(nan_border) else _nan_in_bulk(space, walk.proposal, batch, walkers)
                )
            waiting -= 1
            offer = take(batch, slice(waiting * WALKERS, (waiting + 1) * WALKERS))
            log_ratios = offer.log_weights - walkers.log_weights
            sums[0] += _logistic(offer.log_weights - walk.centre)
            sums[1] += _logistic(walk.centre - walkers.log_weights)
        accepted = np.flatnonzero(-rng.standard_exponential(WALKERS) < log_ratios)
        put(walkers, accepted, take(offer, accepted))
        sums[2, accepted] += not local
        if step % walk.stride == 0:
            trace.append(take(walkers, np.arange(WALKERS)))
    worst = stack(outliers)
    return walk._replace(
        walkers=walkers,
        trace=stack(trace),
        steps=walk.steps + steps,
        sums=sums,
        independent_steps=walk.independent_steps + int((~is_local).sum()),
        outliers=take(worst, np.argsort(worst.log_weights)[-constants.OUTLIERS :]),
        nan_border=nan_border,
    ), latest


def _nan_in_bulk(space: Space, proposal: Proposal, batch: Weighed, walkers: Weighed) -> Matrix:
    points = batch.sample.points[np.isnan(batch.sample.values[:, LOG_LIKELIHOOD])]
    if not len(points):
        return points
    log_densities = proposal.log_density(space, points)
    usual = np.quantile(walkers.sample.log_posterior - walkers.log_weights, constants.BULK)
    return points[np.argsort(-log_densities)[: int((log_densities > usual).any())]]


def local_offer(
    space: Space, blocks: Indices, mixture: Mixture, now: Sample, rng: np.random.Generator
) -> Calls[tuple[Weighed, Vector]]:
    """Give each walker one of the local moves. Return the proposals, and ln of their Metropolis ratios."""
    n = len(now.points)
    shaped = rng.random(n) < constants.SHAPED_SHARE
    proposal = moves.Proposal(np.empty(now.points.shape), np.empty(n), np.empty(n))
    put(proposal, shaped, moves.component_step(space.periodic, mixture, now.points[shaped], rng))
    put(proposal, ~shaped, moves.one_coordinate(space, blocks, mixture, now.points[~shaped], rng))
    points, log_hastings, log_densities = proposal
    points[~(log_hastings > -math.inf), 0] = math.nan
    sample = yield from _evaluate(space, blocks, points)
    log_ratios = sample.log_posterior - now.log_posterior + np.fmax(log_hastings, -math.inf)
    return Weighed(sample, sample.log_posterior - np.fmax(log_densities, -1e100)), log_ratios


def rough_ess(space: Space, walk: Walk, by_slots: bool = False) -> Vector:
    """Return each coordinate's effective sample size, from how much the walkers' means differ."""
    points = walk.trace.sample.points
    points = walk.series(
        pivots.in_slots(walk.product.pivots, points) if by_slots and walk.product else points
    )
    if space.periodic.any():
        points = np.where(space.periodic, np.cos(2 * np.pi * (points - points[0, 0]) + 1), points)
    points = points - points[0, 0]
    ess = WALKERS * points.var(axis=(0, 1)) / (points.mean(axis=1).var(axis=0) + 1e-300)
    return ess.clip(1, points.shape[0] * points.shape[1])  # type: ignore[no-any-return]


def share_above(log_weights: Matrix, limit: float) -> tuple[float, float]:
    """Return the share of the draws above a weight, and how many independent draws that share rests on."""
    above = log_weights > limit
    share = float(above.mean())
    return share, WALKERS * share * (1 - share) / (above.mean(axis=1).var() + 1e-300)


def mixed_limit(log_weights: Matrix) -> tuple[float, float]:
    """Return the highest ln weight that walkers often cross, and the first that they do not.

    Local steps sample the region below as any chain would, however thin the mixture is there. Neither is
    less than that of the fringe.
    """
    mixed = limit = math.log(constants.FRINGE_WEIGHT)
    while True:
        share, ess = share_above(log_weights, limit)
        if share < 0.5 and not (ess > constants.MIXED * WALKERS and ess * share > constants.VISITS):
            return mixed, limit
        if share >= 0.5 and log_weights.shape[1] < 2 * constants.MIXED:
            return mixed, limit
        mixed, limit = limit, max(limit + 1.0, float(np.median(log_weights)))


def stranded(log_weights: Matrix, limit: float) -> np.ndarray:
    """Say which draws are far above a weight, while their walker took much of the walk to come back below it.

    A walker that finds much mass beyond the mixture stays there. Short visits show that there is little.
    """
    away = log_weights > limit
    excursions = np.cumsum(~away | (np.arange(away.shape[1]) == 0))
    long = np.bincount(excursions, away.ravel()) >= constants.LONG_EXCURSION * away.shape[1]
    far = log_weights > limit + math.log(constants.FAR_WEIGHT / constants.FRINGE_WEIGHT)
    return long[excursions].reshape(away.shape) & far  # type: ignore[no-any-return]


def drift(walk: Walk) -> float:
    """Return how far the walkers' weights or heights moved between their halves, in standard errors."""
    weights, scores = walk.trace.log_weights - np.median(walk.trace.log_weights), []
    for series in map(walk.series, (weights.clip(-10, 10), walk.trace.sample.log_posterior)):
        half = max(series.shape[1] // 2, 1)
        changes = series[:, -half:].mean(axis=1) - series[:, :half].mean(axis=1)
        scores.append(abs(changes.mean()) / (changes.std() / math.sqrt(WALKERS) + 1e-6))
    return float(np.max(scores))


def thinned(walk: Walk, most: int) -> Walk:
    """Halve the trace if it has more than so many steps."""
    saved = walk.trace.log_weights.size // WALKERS
    if saved <= most:
        return walk
    rows = np.arange(saved * WALKERS).reshape(saved, WALKERS)[1::2].ravel()
    return walk._replace(trace=take(walk.trace, rows), stride=2 * walk.stride)


def merged(pools: list[PooledDraws], most: int, rng: np.random.Generator) -> PooledDraws:
    """Join pools, and keep about `most` points by Russian roulette on the lighter ones."""
    pool = stack(pools)
    if pool.weights.size <= most:
        return pool
    least = pool.weights.sum() / most
    keep = rng.random(pool.weights.size) * least < pool.weights
    return take(pool._replace(weights=np.maximum(pool.weights, least)), keep)
