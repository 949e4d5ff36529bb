"""A batch of points gets the same values from every kind of worker."""

import sys

import pytest
import rig

SEAM = """
import math, time, numpy as np, niic
from niic.kernel.evaluate import values_at
from niic.parallel import between_hosts, mpi, threads
from niic.runs import job
from niic.runs.launch import together
from niic.state import Points, Target

def log_likelihood(theta):
    if theta[0] > 0.999:
        raise ArithmeticError
    time.sleep(0.002 * (theta[0] < 0.02))
    return math.nan if theta[1] > 0.9 else -theta[0] - theta[1] ** 2

def factor(theta):
    return -math.inf if theta[1] < 0.1 else -theta[0]

def make_job():
    return job.from_functions({}, log_likelihood, {"a": (0, 1), "b": (0, 1)}, None, factor)

def lead(leader):
    model = make_job().load(lambda note: None)
    target = Target(model.likelihood, model.factor, model.data, model.priors.standard())
    points = np.random.default_rng(1).uniform(0, 0.99, (3000, 2))
    alone = threads.Threads(target, model.error, 3, None)
    with leader.begin(model, target.prior) if leader else alone as team:
        for count, factor_only in [(3000, False), (3000, False), (500, True), (2, False), (0, False)]:
            batch = Points(points[:count], factor_only)
            found, exact = team.evaluate(batch), values_at(target, batch)
            assert found.rows.tobytes() == exact.rows.tobytes() and found.calls == exact.calls
        points[1500:] = 0.9999, 0.5
        points[1499] = 0.9995, 0.5
        try:
            team.evaluate(Points(points))
        except niic.ModelError as error:
            print(error)

together(make_job, lead)
"""


@pytest.mark.parametrize(
    ("ranks", "change"),
    [
        (0, ""),
        pytest.param(3, "mpi.WINDOW = 1000", marks=pytest.mark.mpi),  # too small for a whole batch
        pytest.param(3, "mpi.WINDOW = 1", marks=pytest.mark.mpi),  # as between hosts
        pytest.param(3, "mpi.WINDOW, between_hosts.FEW = 1, 2", marks=pytest.mark.mpi),
    ],
)
def test_the_values_and_the_first_failure_are_those_of_one_worker(tmp_path, ranks, change):
    (tmp_path / "seam.py").write_text(SEAM.replace("\ntogether(", f"\n{change}\ntogether("))
    launcher = rig.mpirun(ranks) if ranks else []
    done = rig.finish(rig.start([*launcher, sys.executable, "seam.py"], tmp_path), 60)
    assert done.returncode == 0, done.stderr
    assert "raised ArithmeticError at a = 0.9995," in done.stdout
