"""The loop as a whole: every rung samples its own tempered target, however the work is cut."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from scipy import stats

from niic import state
from niic.algorithms.totals import after
from niic.compile.jit import compiled
from niic.kernel import loop, metropolis, rng, swap
from niic.kernel.barrier import board_size
from niic.kernel.evaluate import first_chains
from niic.model.load import from_functions

BETAS = np.array([0.0, 0.1, 0.4, 1.0])


def log_likelihood(theta):
    return -0.5 * theta[0] ** 2


@pytest.fixture(scope="module")
def target():
    model = from_functions(log_likelihood, {"x": (0, 6)}, None, None, ())
    yield state.Target(model.likelihood, model.factor, model.data, model.priors.natural())


def new_stack(target, rule, steps, thin=1):
    rungs = np.arange(BETAS.size)
    plan = state.Plan(steps, 50, 3, 2, rule, 2, rungs, 0, thin)
    tuning = state.Tuning(BETAS, np.array([[9.0], [5.0], [3.0], [2.0]]))
    return state.new_stack(first_chains(target, rungs.size, 11)[0], tuning, plan)


def least_p_value(target, rule):
    # The chains forget their past within a few steps, so draws 100 steps apart are independent.
    work = new_stack(target, rule, 1_000_000, thin=100)
    _, rows = loop.run_leg(target, work, loop.alone(work), work.plan.end)
    laws = [stats.truncnorm(0, 6 * b**0.5, scale=b**-0.5) if b else stats.uniform(0, 6) for b in BETAS]
    return min(stats.kstest(rows[rung][1:, 0], law.cdf).pvalue for rung, law in enumerate(laws))


@pytest.mark.parametrize("rule", [state.NEIGHBOURS, state.ANY_PAIR])
def test_each_rung_samples_its_tempered_target(target, rule):
    # Correct code fails 4 times in 10,000.
    assert least_p_value(target, rule) > 1e-4


def clamp(x, lower, upper):
    return min(max(x, lower), upper)


def eager(stream):
    return 0.1 * rng.uniform(stream)


@pytest.mark.parametrize(
    ("module", "name", "broken"), [(metropolis, "reflect", clamp), (swap, "uniform", eager)]
)
def test_the_same_check_catches_a_broken_move_or_swap(target, monkeypatch, module, name, broken):
    monkeypatch.setattr(module, name, broken)
    monkeypatch.setattr(loop, "_run", compiled(loop._run.__wrapped__))
    assert least_p_value(target, state.NEIGHBOURS) < 1e-9


def run(target, work, legs, workers):
    saved = []
    with ThreadPoolExecutor(workers) as pool:
        for steps in legs:
            shares = loop.shares(work, workers)
            board = np.zeros(board_size(work))
            links = [state.Link(*share, worker, len(shares), board, 0) for worker, share in enumerate(shares)]
            done = [pool.submit(loop.run_leg, target, work, link, steps) for link in links]
            work = after(work, loop.join([job.result()[0] for job in done]))
            saved += [job.result()[1] for job in done]
    return work, [np.vstack([rows[chain] for rows in saved if chain in rows]) for chain in range(BETAS.size)]


@pytest.mark.parametrize(
    ("legs", "workers"), [([1, 1, 48, 7, 243], 1), ([300], 2), ([101, 199], 3), ([5, 295], 6)]
)
def test_legs_and_workers_change_nothing(target, legs, workers):
    work = new_stack(target, state.ANY_PAIR, 300, thin=7)
    (whole, rows), (cut, cut_rows) = run(target, work, [300], 1), run(target, work, legs, workers)
    np.testing.assert_array_equal(cut_rows, rows)
    np.testing.assert_array_equal(cut.tally, whole.tally)
    np.testing.assert_array_equal(rows[0][:, 2], np.arange(0, 301, 7))


def test_a_row_holds_the_tempered_log_posterior_and_the_moves_accepted(target):
    work, rows = run(target, new_stack(target, state.NEIGHBOURS, 300), [300], 1)
    for rung, (x, log_posterior, _, accepted) in enumerate(np.transpose(rows, (0, 2, 1))):
        np.testing.assert_allclose(log_posterior, -math.log(6) - 0.5 * BETAS[rung] * x**2)
        assert (accepted[0], accepted[-1]) == (0, work.tally[rung, state.ACCEPTED])


def test_swaps_between_any_pair_book_only_true_neighbours(target):
    # The partners of rungs 0, 1 and 2 are equally likely, so the pairs get 2/9, 2/9 and 1/9 of the offers.
    work, _ = run(target, new_stack(target, state.ANY_PAIR, 30_000), [30_000], 1)
    tried, offers = work.tally[:-1, state.SWAPS_TRIED], 2 * work.chains.clock[2]
    # Correct code fails 1 time in 10,000.
    assert stats.chisquare([*tried, offers - tried.sum()], offers * np.array([2, 2, 1, 4]) / 9).pvalue > 1e-4
