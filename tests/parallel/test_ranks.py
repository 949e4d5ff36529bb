"""Real ranks under a real launcher."""

import json
import os
import signal
import sys

import pytest
import rig

import niic
from niic.parallel import blas_threads, launcher

pytestmark = pytest.mark.mpi

KINDS = [(algorithm, form) for algorithm in ("classic", "auto") for form in ("text", "npy")]


def script(project, ranks, code, env=None):
    (project.folder / "script.py").write_text(code)
    return rig.finish(rig.start([*rig.mpirun(ranks), sys.executable, "script.py"], project.folder, env))


EVERY_KIND = f"""
import niic
for algorithm, form in {KINDS}:
    niic.run(algorithm + ".ini", chain_format=form, results_dir=algorithm + form + "-ranks")
"""
ALL_WORK = """
from niic.parallel import launcher, mpi
if launched := launcher.detect():
    mpi.world(launched).with_cores = launched.size  # as if each rank had a core
"""
APART = "import niic.parallel.mpi\nniic.parallel.mpi.WINDOW = 1  # no board fits, as between hosts\n"


@pytest.mark.parametrize(("ranks", "apart"), [*((n, False) for n in (1, 2, 3, 8, 9)), (3, True)])
def test_any_number_of_ranks_gives_the_same_bytes(project, ranks, apart):
    for algorithm, form in KINDS:
        project.configure(algorithm).ini.rename(project.folder / f"{algorithm}.ini")
        niic.run(
            project.folder / f"{algorithm}.ini", chain_format=form, results_dir=algorithm + form, threads=1
        )
    done = script(project, ranks, APART * apart + ALL_WORK + EVERY_KIND)
    assert done.returncode == 0, done.stderr
    for name in map("".join, KINDS):
        assert project.output(name + "-ranks") == project.output(name)


def test_the_command_speaks_once_and_idle_ranks_do_no_harm(project):
    project.configure(N_beta=2, unheard_of=1)
    niic.run(project.ini, results_dir="alone")
    done = project.run(ranks=4)
    assert done.returncode == 0 and project.output() == project.output("alone")
    parts = (", 4 ranks.", "2 of the 4 ranks cannot be used", "unheard_of", "step 0 of", "\r")
    assert [done.stderr.count(part) for part in parts] == [1, 1, 1, 1, 0]
    assert done.stdout.count("Swap rates") == 1


SPARE = """
import sys, niic
from niic.cli.main import main
from niic.parallel import mpi
mpi.cores = lambda: 2
try:
    main()
finally:
    open(f"{niic.rank()}.{'numpy' in sys.modules}", "w")
"""


@pytest.mark.skipif("NIIC_TEST_MPIRUN" in os.environ, reason="another launcher may bind ranks to cores")
def test_ranks_beyond_the_cores_do_not_even_load_a_compiled_model(project):
    niic.run(project.ini, results_dir="alone")
    done = rig.finish(rig.start([*rig.mpirun(4), sys.executable, "-c", SPARE, "run"], project.folder))
    assert done.returncode == 0 and project.output() == project.output("alone")
    assert done.stderr.count("2 of the 4 ranks cannot be used") == 1
    assert all((project.folder / f"{rank}.{rank < 2}").exists() for rank in range(4))


def test_idle_ranks_stay_out_of_meetings_held_by_message(project):
    niic.run(project.configure(N_beta=2).ini, results_dir="alone")
    done = script(project, 3, APART + ALL_WORK + "niic.run()")
    assert done.returncode == 0 and project.output() == project.output("alone")


@pytest.mark.parametrize(
    ("options", "message"), [(["--set", "N_iters=5"], "N_iters"), (["--resum"], "No such option")]
)
def test_a_mistake_is_reported_once(project, options, message):
    done = project.run(*options, ranks=3)
    assert done.returncode == 2 and done.stderr.count(message) == 1 and "Traceback" not in done.stderr
    assert not (project.folder / "results").exists()


@pytest.mark.parametrize(
    ("fault", "message"),
    [("raise", "ArithmeticError: the integrator"), ("exit", "SystemExit"), ("load", "OSError: the table")],
)
def test_a_failure_on_one_rank_ends_all_and_the_checkpoint_stays_usable(project, fault, message):
    project.configure(N_iter=1200).model.write_text(rig.FAULTY)
    niic.run(project.ini, max_calls=2000)
    done = project.run("--resume", ranks=4, env={"FAULT": fault, "FAULTY_RANK": 2})
    assert done.returncode == 1 and done.stderr.count(message) == 1 and "user_logll.py" in done.stderr
    assert os.path.dirname(niic.__file__) not in done.stderr
    niic.run(project.ini, resume=True)
    niic.run(project.ini, results_dir="unbroken")
    assert project.output() == project.output("unbroken")


LAGGING = """
import random, time, niic
from niic.parallel import base, mpi

def late(function):
    return lambda *arguments: (time.sleep(random.uniform(0, 0.002)), function(*arguments))[1]

if niic.rank() == 1:
    base.run_leg, mpi.World.send = late(base.run_leg), late(mpi.World.send)
for i in range(20):
    niic.run(results_dir=i, checkpoint_seconds=0.05)
"""


def test_a_rank_that_is_late_for_the_checks_of_convergence_changes_nothing(project):
    assert niic.run(project.configure("auto").ini).status == "finished"
    done = script(project, 4, LAGGING)
    assert done.returncode == 0, done.stderr
    assert [project.output(str(i)) for i in range(20)] == [project.output()] * 20


def test_a_rank_whose_model_dawdles_changes_nothing(project):
    project.configure("auto").model.write_text(rig.FAULTY)
    niic.run(project.ini, results_dir="prompt")
    assert project.run(ranks=4, env={"FAULT": "delay", "FAULTY_RANK": 1}).returncode == 0
    assert project.output() == project.output("prompt")


def test_sigusr1_then_a_kill_then_other_workers_reach_the_same_bytes(project):
    project.configure(N_iter=10**7, Thin=10).write_data(5000)
    process = project.start(ranks=3)
    rig.wait_until(lambda: project.calls() >= 0, process)
    process.send_signal(signal.SIGUSR1)
    done = rig.finish(process)
    assert done.returncode == 128 + signal.SIGUSR1 and done.stderr.count("Stopped by SIGUSR1") == 1
    calls = project.calls()
    process = project.start("--resume", ranks=2, Checkpoint_seconds=0.005)
    rig.wait_until(lambda: project.calls() > calls + 20_000, process)
    rig.kill(process)
    budget = 2 * project.calls()
    niic.run(project.ini, resume=True, max_calls=budget)
    niic.run(project.ini, results_dir="unbroken", max_calls=budget)
    assert project.output() == project.output("unbroken")


def test_a_signal_to_one_rank_stops_all(project):
    project.model.write_text(rig.FAULTY)
    done = project.run(ranks=2, env={"FAULT": "SIGTERM", "FAULTY_RANK": 1})
    assert done.returncode == 143 and project.record()["stopped_by"] == "SIGTERM"


@pytest.mark.parametrize("variable", ["SLURM_STEP_NUM_TASKS", "OMPI_COMM_WORLD_SIZE"])
def test_ranks_that_would_each_run_alone_stop_before_writing(project, variable):
    done = project.run(env={variable: 4})
    assert done.returncode == 1 and not (project.folder / "results").exists()
    assert (
        "started 4 ranks" in done.stderr and "mpi4py sees 1" in done.stderr and "Traceback" not in done.stderr
    )


def test_a_launcher_without_a_library_is_explained(project):
    done = project.run(ranks=2, env={"MPI4PY_LIBMPI": project.folder / "missing.so"})
    assert done.returncode == 1 and done.stderr.count("niic[mpi]") == 1 and "Traceback" not in done.stderr


THREADS = """
import json, numpy as np, niic, threadpoolctl

def counts():
    return [pool["num_threads"] for pool in threadpoolctl.threadpool_info() if "numpy" in pool["filepath"]]

def log_likelihood(theta):
    seen.append(counts())
    return -np.log(np.diag(np.linalg.cholesky(np.eye(300) * (1 + theta[0] ** 2)))).sum()

seen, before = [], counts()
niic.sample(log_likelihood, {"x": (-1, 1)}, algorithm="classic", n_beta=4, n_iter=20, n_stoptune=0, seed=1)
json.dump([before, seen[-12], counts()], open(f"{niic.rank()}.json", "w"))
"""


@pytest.mark.parametrize("chosen", [None, 2])
def test_library_threads_keep_to_each_ranks_share_unless_the_user_chose(project, chosen):
    env = dict.fromkeys(blas_threads.VARIABLES) | {"OMP_NUM_THREADS": chosen}
    # Four ranks of two spinning threads are as slow as this guards against, so they get a small matrix.
    done = script(project, 4, THREADS.replace("300", "30") if chosen else THREADS, env)
    assert done.returncode == 0, done.stderr
    for rank in range(4):
        before, during, after = json.loads((project.folder / f"{rank}.json").read_text())
        assert after == before
        assert during == before if chosen else during[0] <= max(launcher.cores() // 4, 1)


API = """
import numpy as np, niic

def log_likelihood(theta, data):
    return -0.5 * (theta[0] - data[0]) ** 2

result = niic.sample(log_likelihood, {"x": (-10, 10)}, np.ones(1), seed=1)
np.save(f"{niic.rank()}.npy", result.samples)
try:
    niic.sample(log_likelihood, {"x": (1, -1)}, np.ones(1))
except niic.InputError:
    niic.sample(log_likelihood, {"x": (-10, 10)}, np.full(1, 1.0 + niic.rank()))
"""


def test_a_script_gets_the_result_and_the_errors_on_every_rank(project):
    done = script(project, 3, API)
    assert done.returncode != 0 and done.stderr.count("The workers have different models") == 1
    together = {rig.digest(project.folder / f"{rank}.npy") for rank in range(3)}
    assert script(project, 1, API).returncode == 0
    assert together == {rig.digest(project.folder / "0.npy")}


def test_a_script_that_fails_between_two_runs_does_not_hang(project):
    code = "import niic\nniic.run()\nassert niic.rank() != 1, 'my own mistake'\nniic.run(overwrite=True)"
    done = script(project, 2, code)
    assert done.returncode != 0 and "my own mistake" in done.stderr
