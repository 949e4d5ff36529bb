"""One round of `auto`: how it is laid out, what it recorded, and the tuning learnt from it.

Rungs are in ladder order, each ladder from beta = 0 to 1. A level is one beta on all the ladders.
"""

import math
from typing import NamedTuple

import numpy as np

from niic.algorithms.auto.gaussians import Cloud
from niic.algorithms.auto.ladder import barriers, respace
from niic.algorithms.auto.move_weights import AT_OUTSET, learn_odds, redraw_picks
from niic.algorithms.auto.reference import Reference, gather, learn_reference, repeats
from niic.kernel.rng import new_chains
from niic.state import (
    ARCHIVE_BACK,
    ARCHIVE_RUNG,
    ARCHIVE_STATE,
    ARCHIVE_THERE,
    EVEN_ODD,
    JUMP,
    JUMPS,
    LOG_LIKELIHOOD,
    LOG_PRIOR,
    MOVE_DISTANCE,
    POINT,
    SWAP_CHANCE,
    SWAPS_TRIED,
    Chains,
    Indices,
    Matrix,
    Moves,
    Plan,
    Prior,
    Stack,
    Tuning,
    Vector,
)
from niic.stats.evidence import Estimate, bridge
from niic.stats.labels import sort_blocks
from niic.stats.modes import group_components

LADDERS = 4
HOT_COMPONENTS, COLD_COMPONENTS = 6, 256
LIKELIHOOD, COORDINATES = ARCHIVE_STATE + LOG_LIKELIHOOD, ARCHIVE_STATE + POINT


class Space(NamedTuple):
    periodic: Indices
    bounded: np.ndarray  # whether a coordinate ends at 0 and 1
    blocks: Indices
    widths: Vector  # of the prior

    @classmethod
    def of(cls, prior: Prior, blocks: Indices) -> "Space":
        bounded = (prior.lower == 0) & (prior.upper == 1) & (prior.periodic == 0)
        return cls(prior.periodic, bounded, blocks, np.minimum(0.29 * (prior.upper - prior.lower), 1.0))

    def alike(self, widths: Vector) -> Vector:
        """Give exchangeable coordinates one width, since a chain holds its blocks in any order."""
        widths = widths.copy()
        if len(self.blocks):
            widths[self.blocks] = np.exp(np.log(widths[self.blocks]).mean(axis=0))
        return widths


class Record(NamedTuple):
    """An archive, sorted out."""

    hot: np.ndarray  # (LADDERS, levels - 1, n, columns)
    cold: np.ndarray  # (LADDERS, n, columns), with the bridge sums since the row before

    @classmethod
    def of(cls, archive: Matrix, levels: int) -> "Record":
        rungs = archive[:, ARCHIVE_RUNG].astype(np.int16)
        order = rungs.argsort(kind="stable")
        is_cold = rungs[order] % levels == levels - 1
        hot, cold = archive[order[~is_cold]], archive[order[is_cold]]
        width = archive.shape[1]
        record = cls(
            hot.reshape(LADDERS, levels - 1, len(hot) // (LADDERS * (levels - 1)), width),
            cold.reshape(LADDERS, len(cold) // LADDERS, width),
        )
        for rows in record:
            sums = rows[..., ARCHIVE_THERE : ARCHIVE_BACK + 1]
            sums[...] = np.diff(sums, axis=-2, prepend=0.0)
        return record

    def by_level(self, most: int) -> np.ndarray:
        """Return at most so many evenly spaced rows of every rung, shape (LADDERS, levels, n, columns)."""
        n = min(most, self.hot.shape[2])
        hot, cold = (rows[..., np.arange(n) * rows.shape[-2] // n, :] for rows in self)
        return np.concatenate([hot, cold[:, None]], axis=1)

    def settled(self) -> "Record":
        """Leave out the first third, in which the chains adjust to the new ladder."""
        return Record(*(rows[..., rows.shape[-2] // 3 :, :] for rows in self))


def height(states: Matrix) -> Vector:
    """Return ln of prior times likelihood."""
    return states[:, LOG_LIKELIHOOD] + states[:, LOG_PRIOR]


def jumps_taken(stack: Stack) -> float:
    """Return the share of jumps accepted at beta = 1, which says how well the mixture fits."""
    cold = stack.tally[stack.plan.ladder - 1 :: stack.plan.ladder].sum(axis=0)
    return float(cold[MOVE_DISTANCE + JUMP] / (2 * stack.tuning.widths.shape[1] * max(cold[JUMPS], 1)))


def bridged(rows: np.ndarray, centre: float) -> Estimate:
    """Return the ln Z of rungs that share a mixture, from their rows of shape (ladders, n, columns)."""
    return bridge(rows[..., ARCHIVE_THERE], rows[..., ARCHIVE_BACK], centre)


def lay_out(levels: int, n_free: int, calls: float, cold_share: float) -> Plan:
    """Plan about so many calls, saving nothing, with this share of them at beta = 1."""
    batch = max(round((levels - 1) * cold_share / (1 - cold_share)), 1)
    is_cold = np.arange(LADDERS * levels) % levels == levels - 1
    effort = np.where(is_cold, batch, 1)
    batches = max(math.ceil(calls / effort.sum()), 6)
    cold_rows = min(calls * cold_share / 5, max(5000, n_free**2))
    hot_every = math.ceil(batches / kept_rows(levels, n_free)) * batch
    every = np.where(is_cold, math.ceil(batches * batch / cold_rows), hot_every)
    end = batches * batch
    return Plan(end, batch, batch, 0, EVEN_ODD, 1, levels, effort, np.full(effort.size, -1), 0, 1, every)


def hot_rows(levels: int, n_free: int) -> int:
    """Return how many states of each hot rung a mixture is fitted to."""
    return max(700 // levels, 4 * n_free, 50)


def kept_rows(levels: int, n_free: int) -> int:
    """Return how many are archived: more, since a scout needs only one to lie in a new basin."""
    return max(100_000 // (levels * (n_free + 4)), 3 * hot_rows(levels, n_free) // 2)


def first_tuning(betas: Vector, states: Matrix, space: Space) -> Tuning:
    points = sort_blocks(states[:, POINT:].copy(), space.blocks)
    cloud = Cloud(points, np.ones(len(points)), 1.0, space.periodic, space.widths)
    fit = learn_reference(cloud, np.zeros_like(space.bounded), 1, -1)
    parts, spans = gather([fit])
    odds, picks = np.cumsum(AT_OUTSET)[None], redraw_picks(space.widths, space.widths)
    moves = Moves(
        odds, spans, np.log([[0.9, 0.1]]), fit.warped[None], np.zeros(1), picks, space.blocks, parts
    )
    rungs = np.zeros(len(states), np.int64)
    return Tuning(np.tile(betas, LADDERS), space.widths[None][rungs], moves.of(rungs))


class Lesson(NamedTuple):
    """What a round teaches, before it is decided whether the ladders may share it."""

    betas: Vector
    nearest: Indices  # the old level that each new level carries on
    fits: list[Reference]
    visits: list[Matrix]  # for each level, (LADDERS, components): the draws that each ladder gave each one
    modes: Indices  # the mode that each component at beta = 1 belongs to
    odds: Matrix
    centres: Vector  # (LADDERS,), a guess at the ln Z of what each ladder has seen


def level_tally(stack: Stack) -> Matrix:
    return stack.tally.reshape(LADDERS, stack.plan.ladder, -1).sum(axis=0)


def study(stack: Stack, record: Record, trails: list[Matrix], space: Space) -> Lesson:
    """Learn from a round, and from the states that each ladder's scouts found beyond its mixture."""
    levels, n_free = stack.plan.ladder, space.widths.size
    tally = level_tally(stack)
    gaps = barriers(tally[:-1, SWAP_CHANCE] / tally[:-1, SWAPS_TRIED])
    betas, nearest = respace(stack.tuning.betas[:levels], gaps)
    # A chain that diffuses must cover about this distance for each independent draw.
    worth = tally[:, MOVE_DISTANCE:].sum(axis=1) / (4 * n_free) + LADDERS
    record = record.settled()
    points = sort_blocks(record.by_level(hot_rows(levels, n_free))[..., COORDINATES:], space.blocks)

    def fitted(points: np.ndarray, worth: float, level: int, bounded: np.ndarray, *limits: int) -> Reference:
        flat, widths = np.ascontiguousarray(points.reshape(-1, n_free)), stack.tuning.widths[level]
        cloud = Cloud(flat, 1 / repeats(flat, widths), worth / len(flat), space.periodic, widths)
        return learn_reference(cloud, bounded, *limits)

    # Neighbouring levels are much alike, so pairs of them share a mixture, fitted to all that lie near.
    pairs, unwarped = {}, np.zeros_like(space.bounded)
    for pair in np.unique(nearest[:-1] // 2).tolist():
        near, level = slice(max(2 * pair - 1, 0), 2 * pair + 3), min(2 * pair + 1, levels - 1)
        pairs[pair] = fitted(points[:, near], worth[near].sum(), level, unwarped, HOT_COMPONENTS, 0)
    own = record.cold[..., ARCHIVE_STATE:]
    states = np.concatenate([*own, *trails])
    cold_points, heights = sort_blocks(states[:, POINT:], space.blocks), height(states)
    owners = np.repeat(np.tile(np.arange(LADDERS), 2), [len(part) for part in (*own, *trails)])
    cold_worth = worth[-2:].sum() + sum(map(len, trails)) / n_free
    cold = fitted(cold_points, cold_worth, levels - 1, space.bounded, COLD_COMPONENTS, 2)
    fits = [pairs[level // 2] for level in nearest[:-1].tolist()]
    visits = [fit.claims.reshape(len(fit.claims), LADDERS, -1).sum(axis=2).T for fit in fits]
    fits.append(cold)
    visits.append(np.array([cold.claims[:, owners == ladder].sum(axis=1) for ladder in range(LADDERS)]))

    log_weights = (heights - cold.log_densities)[: LADDERS * own.shape[1]].reshape(LADDERS, -1)
    centres = np.median(log_weights, axis=1) + math.lgamma(len(space.blocks) + 1)
    odds = learn_odds(tally[nearest], space.periodic, space.blocks)
    return Lesson(betas, nearest, fits, visits, group_components(cold.claims.T, heights), odds, centres)


def apply(lesson: Lesson, space: Space, centre: float | None) -> Tuning:
    """Return the next tuning. Given a `centre`, the guess at ln Z, the ladders share all their finds.

    Without one they share the components' shapes, but each may jump only to those that it reached itself.
    """
    levels = lesson.betas.size
    parts, spans = gather(lesson.fits)
    shares = np.zeros((LADDERS, levels, 1 + spans[:, 1].max()))
    for level, visits in enumerate(lesson.visits):
        if centre is not None:
            visits = visits.sum(axis=0, keepdims=True)
        # Flattened, since a mode that was found late has had few visits whatever it weighs.
        weights = np.where(visits >= np.minimum(0.5, visits.max(axis=1, keepdims=True)), visits, 0.0) ** 0.8
        plain = 0.9 if level == 0 else 0.01
        shares[:, level, 0] = plain
        shares[:, level, 1 : 1 + weights.shape[1]] = (
            (1 - plain) * weights / weights.sum(axis=1, keepdims=True)
        )
    centres = np.zeros((LADDERS, levels))
    centres[:, -1] = lesson.centres if centre is None else centre
    widths = np.array([space.alike(fit.widths) for fit in lesson.fits])
    with np.errstate(divide="ignore"):
        log_shares = np.log(shares.reshape(LADDERS * levels, -1))
    moves = Moves(
        odds=np.tile(lesson.odds, (LADDERS, 1)),
        spans=np.tile(spans, (LADDERS, 1)),
        log_shares=log_shares,
        warped=np.tile([fit.warped for fit in lesson.fits], (LADDERS, 1)),
        log_evidence=centres.ravel(),
        picks=redraw_picks(widths[-1], space.widths),
        blocks=space.blocks,
        components=parts,
    )
    return Tuning(np.tile(lesson.betas, LADDERS), np.tile(widths, (LADDERS, 1)), moves)


def carry_on(stack: Stack, nearest: Indices, seed: int, number: int) -> Chains:
    """Return the chains of round `number`, each where the nearest rung of its own ladder stopped."""
    states = stack.chains.states.reshape(LADDERS, stack.plan.ladder, -1)[:, nearest]
    return new_chains(states.reshape(LADDERS * nearest.size, -1), seed, f"round {number}")
