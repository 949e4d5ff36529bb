import numpy as np
import pytest
import rig

import niic
from niic.parallel import base
from niic.parallel.thread_count import Headcount


@pytest.mark.parametrize("chain_format", ["text", "npy"])
@pytest.mark.parametrize("algorithm", ["classic", "auto"])
def test_any_number_of_threads_gives_the_same_bytes(project, algorithm, chain_format):
    project.configure(algorithm, Chain_Format=chain_format)
    for threads in (1, 2, 3, 8, 9, None):
        niic.run(project.ini, threads=threads, results_dir=threads or "default")
        assert project.output(str(threads or "default")) == project.output("1")
    niic.run(project.ini, seed=8)
    assert project.output() != project.output("1")


def test_chains_at_one_temperature_have_their_own_streams_whatever_the_model_seeds(project, monkeypatch):
    project.configure(Tune_Ladder=0, N_beta=3, Beta_Values="1, 1, 1", N_swap=0).model.write_text(rig.FAULTY)
    niic.run(project.ini, results_dir="plain", n_iter=500)
    monkeypatch.setenv("FAULT", "reseed")
    state = np.random.get_state()
    niic.run(project.ini, n_iter=500)
    np.random.set_state(state)
    output = project.output()
    assert output == project.output("plain") and len({output[f"chain{k}.dat"] for k in range(3)}) == 3


@pytest.mark.parametrize("worker", [0, 2])
def test_a_thread_that_cannot_run_does_not_leave_the_others_waiting(project, monkeypatch, worker):
    def run_leg(target, stack, link, steps, real=base.run_leg):
        if link.worker == worker:
            raise MemoryError
        return real(target, stack, link, steps)

    monkeypatch.setattr(base, "run_leg", run_leg)
    with pytest.raises(MemoryError):
        niic.run(project.ini, threads=3)


@pytest.mark.parametrize(
    ("likelihood", "cost", "best"),
    [
        (1e-8, lambda threads: 4e-8 * threads, 1),  # meeting costs more than it saves
        (1e-8, lambda threads: 4e-7 / threads + 2e-8 * threads, 4),  # text is the work
        (1e-4, lambda threads: 1e-4 / threads, 16),
        (1e-4, lambda threads: 1e-4 / min(threads, 2) * (1 + threads / 10), 2),  # others use the cores
    ],
)
def test_the_headcount_settles_on_the_fastest_and_wastes_little(likelihood, cost, best):
    headcount, spent, calls = Headcount(16, likelihood, 160), 0.0, 0.05 / cost(best)
    for _ in range(2000):
        threads = headcount.choose("kind", calls)
        headcount.note("kind", threads, calls * cost(threads), calls)
        spent += calls * cost(threads)
    assert headcount.count == best and spent < 1.04 * 2000 * 0.05
