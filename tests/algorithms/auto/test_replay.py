"""A step that is cut off goes on from its journal, and never takes the value of another point."""

import numpy as np

from niic.algorithms.auto.replay import Journal, ResumableStep

EMPTY = Journal(np.zeros(0, np.int64), np.zeros((0, 2)))


def halving(start, seen):
    points = np.array([[start], [np.nan], [2.0], [3.0]])
    for _ in range(3):
        rows = yield points
        seen.append(rows[:, 0].tolist())
        points = np.where(np.isfinite(rows[:, :1]), rows[:, :1] / 2, np.nan)


def serve(step, most=99):
    calls = 0
    while len(step.points) and calls < most:
        step.absorb(step.points[:1].repeat(2, axis=1))
        calls += 1
    return calls


def test_any_cut_gives_the_same_values_with_no_call_repeated():
    whole = []
    assert serve(ResumableStep(halving(1.0, whole), EMPTY)) == 9 and whole[2] == [0.25, -np.inf, 0.5, 0.75]
    for cut in range(9):
        first, seen = ResumableStep(halving(1.0, []), EMPTY), []
        serve(first, cut)
        assert serve(ResumableStep(halving(1.0, seen), first.journal())) == 9 - cut and seen == whole


def test_other_points_are_evaluated_afresh():
    first, seen = ResumableStep(halving(1.0, []), EMPTY), []
    serve(first, 7)
    assert serve(ResumableStep(halving(8.0, seen), first.journal())) == 9 and seen[0][0] == 8.0
