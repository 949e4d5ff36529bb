"""The user's own workers."""

import multiprocessing
import os
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor

import pytest

import niic
from niic.parallel import pool as pools

PRIORS = {"x": (-5, 5), "y": (-5, 5)}
CLASSIC = {"algorithm": "classic", "n_beta": 3, "n_iter": 130, "n_iter_a_stack": 50, "n_iter_in_tune": 10}
RUNS = [CLASSIC | {"n_stoptune": 60, "i_save_begin": 0, "thin": 3}, {"search": "quick", "target_ess": 400}]


@pytest.fixture(autouse=True)
def share_even_quick_work(monkeypatch):
    monkeypatch.setattr(pools, "SHORTEST_PIECE", 1e-7)


@pytest.fixture(scope="module")
def executor():
    with ProcessPoolExecutor(2, multiprocessing.get_context("spawn")) as started:
        yield started


class Recording:
    """Notes the tasks. If `remote`, the workers cannot read the leader's files."""

    def __init__(self, pool, remote=False):
        self.pool, self.remote, self.tasks = pool, remote, []

    def map(self, function, tasks):
        self.tasks += tasks
        return self.pool.map(function, [task._replace(path="") if self.remote else task for task in tasks])


def same_as_alone(pool, keys):
    centre = [1.0]  # a list keeps it plain Python

    def log_likelihood(theta):
        return -0.5 * ((theta[0] - centre[0]) ** 2 + theta[1] ** 2)

    one, many = (niic.sample(log_likelihood, PRIORS, seed=1, pool=each, **keys) for each in (None, pool))
    return len(one.samples) and one.samples.tobytes() == many.samples.tobytes()


@pytest.mark.parametrize(("keys", "remote"), [(RUNS[0], False), (RUNS[1], True)])
def test_an_executor_gives_the_same_bytes_and_few_tasks_carry_the_model(executor, keys, remote):
    pool = Recording(executor, remote)
    assert same_as_alone(pool, keys) and len(pool.tasks) > 20
    carrying = sum(task.recipe is not None for task in pool.tasks)
    assert 0 < carrying < len(pool.tasks) / 4 if remote else carrying == 0


def test_a_dask_cluster_gives_the_same_bytes():
    distributed = pytest.importorskip("distributed")
    local = {"n_workers": 2, "threads_per_worker": 1, "host": "127.0.0.1", "dashboard_address": None}
    with distributed.LocalCluster(**local) as cluster, distributed.Client(cluster) as client:
        assert same_as_alone(client.get_executor(), RUNS[1])
        with pytest.raises(niic.InputError, match="get_executor"):
            same_as_alone(client, RUNS[0])


def test_threads_of_a_pool_take_turns_in_a_plain_model(capsys):
    state = {}

    def log_likelihood(theta):
        state["x"] = theta[0]
        time.sleep(1e-4)
        return -(state["x"] ** 2)

    with ThreadPoolExecutor(3) as pool:
        one, many = (niic.sample(log_likelihood, PRIORS, seed=1, pool=p, **RUNS[0]) for p in (None, pool))
    assert one.samples.tobytes() == many.samples.tobytes() and "take turns" in capsys.readouterr().err


def test_workers_with_other_values_are_refused(executor):
    leader = os.getpid()
    with pytest.raises(niic.InputError, match="does not give the values of one worker"):
        niic.sample(lambda theta: float(os.getpid() == leader), PRIORS, pool=executor)


def test_a_pool_that_breaks_is_explained():
    with ThreadPoolExecutor(1) as closed:
        pass
    with pytest.raises(niic.MachineError, match="pool failed with RuntimeError"):
        same_as_alone(closed, RUNS[0])
