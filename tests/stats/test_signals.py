"""Groups of like blocks in made-up draws, whose true shares are known."""

import numpy as np
import pytest

from niic.stats.signals import groups

N = 5000


def found(*columns):
    keys = np.column_stack(columns)
    return [(each.present.mean(), np.median(keys[each.present, each.blocks])) for each in groups(keys, 10.0)]


def test_a_spare_block_adds_only_the_peaks_that_stand_out():
    rng = np.random.default_rng(1)
    spare = np.where(rng.random(N) < 0.2, rng.normal(7, 0.01, N), rng.uniform(0, 10, N))
    assert found(spare, rng.normal(3, 0.002, N)) == [
        pytest.approx(each, abs=0.02) for each in ((1, 3), (0.2, 7))
    ]


def test_the_teeth_of_a_comb_are_one_signal_but_close_signals_are_two():
    rng = np.random.default_rng(2)
    one, other = rng.normal([[3.0], [3.01]], 0.0005, (2, N))
    assert [share for share, _ in found(np.where(rng.random(N) < 0.3, one, other))] == pytest.approx(
        [1], abs=0.01
    )
    assert found(one, other) == [pytest.approx(each, abs=0.005) for each in ((1, 3), (1, 3.01))]


def test_far_aliases_are_separate_and_unused_blocks_are_nothing():
    rng = np.random.default_rng(3)
    alias = rng.normal(np.where(rng.random(N) < 0.6, 2, 8), 0.01)
    assert found(alias, np.full(N, np.nan)) == [
        pytest.approx(each, abs=0.03) for each in ((0.6, 2), (0.4, 8))
    ]


def test_signals_that_overlap_are_told_apart_by_their_order():
    rng = np.random.default_rng(4)
    (first, low), (second, high) = found(*rng.normal([[5.0], [5.1]], 0.1, (2, N)))
    assert min(first, second) > 0.95 and low < 5.02 < 5.08 < high
