"""The phases that draw from the posterior: walks under a frozen mixture, and annealing if those go badly."""

import math
from collections.abc import Callable

import numpy as np

from niic.algorithms.auto import annealing, climbing, constants, peaks, proposal, sampling, verdict
from niic.algorithms.auto.blocks import landings, product_fit
from niic.algorithms.auto.records import stack, take
from niic.algorithms.auto.sampling import WALKERS, Checks, PooledDraws, Proposal, Walk
from niic.algorithms.auto.space import Calls, Space
from niic.algorithms.auto.state import CheckedWalk, Problem, State
from niic.state import Matrix
from niic.stats.convergence import diagnose


def walk(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Go on with the latest walk if that is the cheaper way to pass the checks, and else begin a new one."""
    before, best = state.latest, state.draws
    if before and (steps := _steps_to_add(problem, state, before)):
        steps = min(steps, _steps_at_once(before.walk.proposal, before.walk.local_share))
        walk, pool = yield from sampling.advance(problem.space, state.blocks, before.walk, steps, rng)
        walk = sampling.thinned(walk, max(2 * constants.SAVED_STEPS, 12 * problem.target_ess // WALKERS))
        born, state.total_steps = before.born, state.total_steps + steps
    else:
        (walk, pool), born = (yield from _begin(problem, state, rng)), state.step
    size = problem.space.size
    most = min(constants.POOL_POINTS + 10 * size**2, 3 * constants.BATCH_NUMBERS // size)
    state.pool = sampling.merged([state.pool, pool] if state.pool else [pool], most, rng)
    search = state.block_search
    background = landings.in_background(problem.space, search.rough, walk) if search else None
    state.latest = latest = CheckedWalk(
        walk._replace(outliers=take(walk.outliers, slice(0))),
        check(problem, walk),
        born,
        state.step,
        background,
        before.scouted if before and before.born == born else None,
    )
    state.better = None
    state.peaks = peaks.connected(problem.space, state.peaks, walk.trace.sample.points)
    yield from _climb_from_outliers(problem, state, walk)

    failed = verdict.failures(problem, state, latest)
    if verdict.settled(failed) and walk.steps > 1:
        value, error = walk.evidence()
        state.least_evidence = max(
            state.least_evidence, value - constants.SCORE_LIMIT * error - latest.checks.fringe
        )
    elif failed.keys() & {"far", "drift", "lost"} and walk.steps > 1:
        state.trouble += 1 + (latest.checks.far > constants.BADLY_FAR)
    if best and best.born != born and best.rough_members == latest.rough_members:
        state.better = best if _rank(problem, state, best) > _rank(problem, state, latest) else None


def _rank(problem: Problem, state: State, draws: CheckedWalk) -> tuple[bool, bool, float]:
    failed = verdict.failures(problem, state, draws)
    return not failed, not failed.keys() & {"new", "lost"}, draws.checks.ess


def steps_lacking(problem: Problem, draws: CheckedWalk) -> int:
    """Return the further steps after which a walk should have enough effective draws and a precise ln Z."""
    by_error = (draws.walk.evidence().error / constants.EVIDENCE_ERROR) ** 2
    factor = max(
        constants.ESS_AIM * problem.target_ess / max(draws.checks.ess, 1.0),
        min(by_error, 1e6),
        constants.LEAST_EXTENSION,
    )
    return math.ceil(draws.walk.steps * (factor - 1))


def _is_mature(state: State, draws: CheckedWalk) -> bool:
    """A product that rests on thousands of draws cannot be bettered, and only a long walk shows coverage."""
    earlier = state.total_steps - draws.walk.steps
    rich = state.pool is not None and state.pool.weights.sum() > constants.MATURE_DRAWS
    long_enough = earlier > constants.MATURE_STEPS and draws.walk.steps < constants.LONGEST_WALK * earlier
    return bool(draws.walk.product and rich and long_enough)


def _steps_to_add(problem: Problem, state: State, draws: CheckedWalk) -> int:
    failed, taken = verdict.failures(problem, state, draws), draws.walk.steps
    if "new" in failed or state.annealed or not state.pool:
        return 0
    if state.block_search and not draws.walk.product:
        return 0
    if _is_mature(state, draws) and not failed.keys() & {"drift", "lost"}:
        for_coverage = taken // 3 if "far" in failed else 0
        return max(min(steps_lacking(problem, draws), taken), for_coverage, state.planned_steps - taken)
    steps = steps_lacking(problem, draws) if verdict.settled(failed) else 0
    efficient = draws.checks.ess >= constants.GOOD_EFFICIENCY * taken * WALKERS
    afresh = constants.FIRST_STEPS + problem.target_ess / (constants.GOOD_EFFICIENCY * WALKERS)  # at the best
    worth_it = efficient or steps <= max(constants.GROWTH * state.total_steps, afresh)
    return max(steps * worth_it, state.planned_steps - taken)


def _begin(problem: Problem, state: State, rng: np.random.Generator) -> Calls[tuple[Walk, PooledDraws]]:
    space, last = problem.space, state.latest
    new_share = verdict.new_share(problem, state, last) if last else 1.0
    if new_share > constants.AFRESH and not state.annealed:
        state.pool, state.total_steps = None, 0
        state.block_search = state.block_search and landings.renewed(
            state.block_search, state.blocks, state.peaks.best
        )
    steps = max(
        constants.FIRST_STEPS * (3 if state.pool else 2) // 2 + space.size // 4,
        int(constants.GROWTH * state.total_steps),
    )
    offered, local_share, origins = yield from _plan(space, state, new_share, rng)
    top = yield from space.evaluate(state.seeds.shapes.means[[state.seeds.log_masses.argmax()]])
    at_once = 1 if problem.draws_first and not last else _steps_at_once(offered, local_share)
    walk, pool = yield from sampling.begin(
        space, state.blocks, offered, origins, top, steps, local_share, rng, at_once
    )
    state.planned_steps, state.total_steps = steps - sampling.burn_in(steps), state.total_steps + steps
    # Earlier draws came from a poorer mixture, so they fade.
    state.pool, state.annealed = state.pool and state.pool._replace(weights=0.5 * state.pool.weights), False
    return walk, pool


def _plan(
    space: Space, state: State, new_share: float, rng: np.random.Generator
) -> Calls[tuple[Proposal, float, PooledDraws | None]]:
    """Return the proposal for a new walk, its share of local steps, and the draws that it starts from."""
    last = state.latest
    if state.by_blocks:
        offered = yield from product_fit.by_blocks(space, state, new_share, rng)
        # The shares of modes that are seldom left take long to settle, and only the walkers have got so far.
        if last and state.total_steps and not state.annealed:
            walkers = PooledDraws(last.walk.walkers.sample, np.ones(WALKERS), np.arange(WALKERS))
            return offered, constants.SWEEP_SHARE, walkers
        return offered, constants.SWEEP_SHARE, state.pool
    if not (state.pool and last):
        mixture = proposal.first(space, state.seeds, state.shoulders, state.start, state.blocks, rng)
        state.start = state.start[:0]
        return Proposal(mixture), constants.LOCAL_SHARE, state.pool
    edges = proposal.emphasised(space, state.pool, last.walk)
    mixture = proposal.refined(space, state.seeds, state.shoulders, edges, new_share, state.trouble > 1, rng)
    if state.trouble > 1:
        mixture = proposal.patched(space, mixture, state.pool, last.walk.evidence().value, rng)
    if last.checks.fringe > constants.SPREADING:
        return Proposal(mixture), constants.BUSY_LOCAL_SHARE, edges
    return Proposal(mixture), constants.LOCAL_SHARE, state.pool


def _steps_at_once(offered: Proposal, local_share: float) -> int:
    return math.ceil(constants.STEPS_AT_ONCE * WALKERS / offered.step_calls(local_share))


def _climb_from_outliers(problem: Problem, state: State, walk: Walk) -> Calls[None]:
    """Examine the proposals that the mixture explained least, and a draw that is higher than every peak."""
    limit = (
        walk.evidence().value
        + math.log(constants.OUTLIER_WEIGHT)
        + 2 * constants.COVERED_PER_DIMENSION * problem.space.size
    )
    best = take(walk.trace.sample, [walk.trace.sample.log_posterior.argmax()])
    origins = [
        take(walk.outliers.sample, walk.outliers.log_weights > limit),
        take(best, best.log_posterior > state.peaks.best + constants.SAME_HEIGHT),
    ]
    yield from climbing.climb_and_follow(problem, state, stack(origins))


def chains(walk: Walk, to_thetas: Callable[[Matrix], Matrix]) -> np.ndarray:
    """Return the thetas, shape (CHAINS, n, n_parm). A chain is the steps of one walker after another."""
    thetas = to_thetas(np.vstack(list(walk.series(walk.trace.sample.points))))
    return thetas.reshape(constants.CHAINS, -1, thetas.shape[1])


def check(problem: Problem, walk: Walk) -> Checks:
    excess = walk.series(walk.trace.log_weights) - walk.evidence().value
    ess, rhat = float(sampling.rough_ess(problem.space, walk).min()), math.inf
    if ess > constants.NEARLY * problem.target_ess or problem.space.size <= constants.SHARED_AXES:
        found, free = (
            diagnose(
                chains(walk, problem.space.thetas),
                problem.priors.periods,
                problem.blocks,
                problem.priors.computed,
            ),
            problem.priors.free,
        )
        ess, rhat = float(found.ess[free].min()), float(found.rhat[free].max())

    mixed, unmixed = sampling.mixed_limit(excess)
    far, fringe = float(sampling.stranded(excess, mixed).mean()), float(np.mean(excess > unmixed))
    return Checks(ess, rhat, far, fringe, sampling.drift(walk))


def anneal(problem: Problem, state: State, rng: np.random.Generator) -> Calls[None]:
    """Each attempt takes four times the steps of the one before."""
    steps = (3 * constants.FIRST_STEPS + problem.space.size) // 2 * 4**state.anneals
    pool = yield from annealing.anneal(problem.space, state.blocks, steps, rng)
    state.anneals, state.trouble = state.anneals + 1, 2
    if pool:
        old = state.pool
        if old and state.latest and state.latest.checks.far < constants.BADLY_FAR:
            state.pool = stack(
                [pool, old._replace(weights=old.weights * min(1, pool.weights.sum() / old.weights.sum()))]
            )
        else:
            state.pool = pool
        draws, state.annealed = take(pool.sample, sampling.resample(pool.weights, 8 * WALKERS, rng)), True
        yield from climbing.climb(problem, state, take(draws, slice(constants.OUTLIERS)), False)
        state.peaks = peaks.connected(problem.space, state.peaks, draws.points)
