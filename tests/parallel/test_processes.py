"""Worker processes that niic starts."""

import os
import signal
import subprocess
import sys
import threading
import time

import numpy as np
import pytest
import rig

import niic
from niic.parallel import launcher

SHORT = {"algorithm": "classic", "n_beta": 3, "n_iter": 60, "n_stoptune": 0, "i_save_begin": 0, "seed": 1}

# It notes each process that calls it, and misbehaves in the one that did not load it first.
SLOW = """\
import os, pathlib, subprocess, time

WORKER = os.environ.setdefault("FIRST", str(os.getpid())) != str(os.getpid())
FAULT = os.environ.get("FAULT")


def log_likelihood(theta, data):
    time.sleep(2e-4)
    if WORKER and os.path.exists("results/run.json"):
        if not os.path.exists("pids"):
            grandchild = subprocess.Popen(["sleep", "60"])
            pathlib.Path("pids").write_text(f"{os.getpid()} {grandchild.pid}")
        if FAULT == "raise":
            raise ArithmeticError("the integrator diverged")
        if FAULT == "die":
            os.kill(os.getpid(), 9)
    return -0.5 * float(theta @ theta)
"""


def living(project):
    """Return the states of the worker and of the process that its model started."""
    pids = (project.folder / "pids").read_text().replace(" ", ",")
    states = subprocess.run(["ps", "-o", "stat=", "-p", pids], capture_output=True, text=True).stdout
    return [state for state in states.split() if state[0] != "Z"]


def test_the_command_gives_the_same_bytes_and_names_workers_that_have_no_chain(project):
    niic.run(project.configure(N_beta=3).ini, results_dir="alone")
    done = project.run("--processes", "5")
    assert done.returncode == 0 and project.output() == project.output("alone")
    assert "2 of the 5 processes cannot be used" in done.stderr and "3 processes." in done.stderr


SCRIPT = """
import time, numpy as np, niic

class Fit:
    def log_likelihood(self, theta):
        time.sleep(1e-5)
        return -0.5 * ((theta[0] - self.centre) ** 2).sum()

def same(*model, **keys):
    one, two = (niic.sample(*model, processes=n, seed=1, **keys).samples for n in (1, 2))
    return len(one) > 0 and one.tobytes() == two.tobytes()

fit, scale = Fit(), 2.0
fit.centre = np.array([0.3, 0.4])
print(same(fit.log_likelihood, {"a": (-3, 3)}, search="quick", target_ess=400))
NIIC_COMPILE = "off"
tied = {"a": (-3, 3), "b": lambda a: niic.Normal(a, scale)}
print(same(lambda theta: -theta[1] ** 2, tied, algorithm="classic", n_beta=2, n_iter=100, n_stoptune=0))
"""


def test_a_script_needs_no_guard_and_may_give_methods_and_lambdas(tmp_path):
    (tmp_path / "fit.py").write_text(SCRIPT)
    done = rig.finish(rig.start([sys.executable, "fit.py"], tmp_path))
    assert (done.returncode, done.stdout) == (0, "True\nTrue\n"), done.stderr


def test_the_grid_is_the_same_on_processes(tmp_path):
    def log_likelihood(theta):
        (tmp_path / str(os.getpid())).touch()
        time.sleep(1e-4)
        return -0.5 * theta[0] ** 2

    one, two = (niic.grid(log_likelihood, {"x": (-5, 5)}, points=200, processes=n) for n in (1, 2))
    assert one.summary() == two.summary() and len(os.listdir(tmp_path)) == 2


@pytest.mark.parametrize(
    ("algorithm", "fault", "message"),
    [
        ("classic", "die", "worker process died of SIGKILL"),
        ("auto", "raise", "ArithmeticError: the integrator"),
    ],
)
def test_a_worker_that_fails_ends_the_run_and_leaves_no_process(project, algorithm, fault, message):
    project.configure(algorithm).model.write_text(SLOW)
    done = project.run("--processes", "2", env={"FAULT": fault})
    assert done.returncode == 1 and done.stderr.count(message) == 1, done.stderr
    assert project.record()["status"] == "failed" and not living(project)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_no_process_outlives_a_run_that_is_stopped_or_killed(project, number):
    project.configure(N_iter=10**6).model.write_text(SLOW)
    process = project.start("--processes", "2")
    rig.wait_until(lambda: (project.folder / "pids").exists() and project.calls() >= 0, process)
    process.send_signal(number)
    done = rig.finish(process, 30)  # which waits for all that hold its output open
    assert not living(project) and "Traceback" not in done.stderr
    assert project.record()["stopped_by"] == ("SIGINT" if number == signal.SIGINT else None)


def test_a_model_that_writes_a_fixed_file_is_refused_before_anything_is_written(tmp_path):
    def log_likelihood(theta):
        (tmp_path / f"{os.getpid()}.in").write_text(repr(float(theta[0])))
        os.replace(tmp_path / f"{os.getpid()}.in", tmp_path / "model.in")
        time.sleep(0.002)
        return -(float((tmp_path / "model.in").read_text()) ** 2)

    with pytest.raises(niic.InputError, match="spoil each other's values"):
        niic.sample(log_likelihood, {"x": (-1, 1)}, processes=2, results_dir=tmp_path / "results", **SHORT)
    assert not (tmp_path / "results").exists()


def test_a_slow_plain_model_gets_one_worker_and_a_line_about_more(monkeypatch, capsys):
    def log_likelihood(theta):
        callers.add((os.getpid(), threading.get_ident()))
        time.sleep(2e-4)
        return -(theta[0] ** 2)

    callers = set()
    monkeypatch.setattr(launcher, "cores", lambda: 8)
    niic.sample(log_likelihood, {"x": (-1, 1)}, **SHORT)
    assert len(callers) == 1 and capsys.readouterr().err.count("--processes 8") == 1


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"processes": 0}, "whole number"),
        ({"processes": 2, "threads": 2}, "only one of threads and processes"),
        ({"pool": 4}, "no method map"),
        ({"processes": 2, "data": threading.Lock()}, "cannot be sent to other processes.*lock"),
    ],
)
def test_a_request_that_cannot_be_met_is_explained(keys, message):
    with pytest.raises(niic.InputError, match=message):
        niic.sample(lambda theta, data=None: -np.sum(theta**2), {"x": (-1, 1)}, **keys)
