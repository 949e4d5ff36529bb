"""Exact draws from shapes whose modes are known.

A sample without a valley shows one about once in 10,000 directions, so about one seed in 100 fails.
"""

import numpy as np
import pytest

from niic.stats import modes
from niic.stats.modes import Modes

N = 8000


def normal(dimensions):
    z = np.random.default_rng(0).normal(size=(N, dimensions))
    return z, -0.5 * (z**2).sum(axis=1)


def find(x, log_density, periods=None):
    return Modes(x, log_density, periods or [None] * x.shape[1])


def banana():
    z, height = normal(2)
    return np.column_stack([z[:, 0], z[:, 0] ** 2 + 0.05 * z[:, 1]]), height


def funnel():
    z, height = normal(5)
    return np.column_stack([3 * z[:, 0], z[:, 1:] * np.exp(1.5 * z[:, :1])]), height - 6 * z[:, 0]


def ring(width=0.01):
    z, height = normal(1)
    angle = np.random.default_rng(1).uniform(0, 2 * np.pi, N)
    return (1 + width * z) * np.column_stack([np.cos(angle), np.sin(angle)]), height


def repeats():
    z, height = normal(2)
    counts = np.random.default_rng(1).zipf(2.0, N).clip(max=300)
    return z.repeat(counts, axis=0), height.repeat(counts)


def whole_numbers():
    z, height = normal(2)
    return np.column_stack([z[:, 0].round(), z[:, 1], np.full(N, 0.5)]), height


@pytest.mark.parametrize("shape", [banana, funnel, ring, lambda: ring(1e-5), repeats, whole_numbers])
def test_a_connected_shape_is_one_mode(shape):
    assert find(*shape()).count == 1


def test_a_ring_is_held_together_by_its_density(monkeypatch):
    monkeypatch.setattr(modes, "barriers", lambda found, *_: found)
    assert find(*ring()).count > 1


@pytest.mark.parametrize(
    ("centres", "weights"),
    [
        ([[0, 0], [5, 0]], [0.7, 0.3]),
        ([[0, 0], [0, 12]], [0.99, 0.01]),
        ([[0, 0], [0, 9], [9, 0], [9, 9]], [0.4, 0.3, 0.2, 0.1]),
        ([[0] * 10, [2] * 10], [0.7, 0.3]),
    ],
    ids=["touching", "light", "lattice", "apart only along a diagonal"],
)
def test_the_members_of_a_mixture_are_told_apart_heaviest_first(centres, weights):
    centres, member = np.array(centres), np.random.default_rng(1).choice(len(weights), N, p=weights)
    x = normal(centres.shape[1])[0] + centres[member]
    terms = np.log(weights) - 0.5 * ((x[:, None] - centres) ** 2).sum(axis=2)
    found = find(x, np.logaddexp.reduce(terms, axis=1))
    # The best possible cut misplaces 0.6% of the touching pair.
    assert found.count == len(weights) and (found.label(x) == member).mean() > 0.98


def test_every_one_of_many_narrow_aliases_is_found():
    (z, height), alias = normal(2), np.random.default_rng(1).integers(200, size=N)
    x = np.column_stack([1 / (0.1 + 0.01 * alias + 1e-5 * z[:, 0]), z[:, 1]])
    found = find(x, height)
    assert found.count == 200 == len(set(zip(found.label(x), alias)))
    assert list(found.peaks(x)) == [0] and np.array_equal(found.peaks(x)[0], 199 - alias)


def test_an_angle_on_the_seam_is_one_mode_and_its_mirror_image_another():
    z, height = normal(1)
    assert find(10 * z % 360, height, [(0, 360)]).count == 1
    assert find((10 * z + 180 * (np.arange(N) % 2)[:, None]) % 360, height, [(0, 360)]).count == 2


def test_flat_regions_with_a_gap_are_two_modes():
    x = np.random.default_rng(0).random((N, 1))
    assert find(x + 0.1 * (x > 0.5), np.zeros(N)).count == 2
