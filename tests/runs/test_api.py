import os
import signal
import sys
import threading

import numpy as np
import pytest
import rig
import threadpoolctl

import niic
from niic.runs import loop

BOX = {"x": (-10, 10), "y": (-10, 10)}
CLASSIC = {"algorithm": "classic", "n_iter": 4000, "n_beta": 3, "i_save_begin": 2000}


def gaussian(theta):
    return -0.5 * (theta[0] ** 2 + theta[1] ** 2)


def signalling(number, at):
    calls = iter(range(10**9))

    def log_likelihood(theta):
        if next(calls) == at:
            if number is None:
                raise KeyboardInterrupt
            os.kill(os.getpid(), number)
        return gaussian(theta)

    return log_likelihood


@pytest.mark.parametrize("keys", [{}, CLASSIC], ids=["auto", "classic"])
def test_memory_and_a_folder_hold_the_same_run(tmp_path, monkeypatch, capsys, keys):
    monkeypatch.chdir(tmp_path)
    kept = niic.sample(gaussian, BOX, seed=1, progress=False, **keys)
    assert not os.listdir() and capsys.readouterr() == ("", "")
    niic.sample(gaussian, BOX, seed=1, results_dir="out", chain_format="npy", threads=3, **keys)
    stored = niic.load("out")
    assert kept.summary()["algorithm"] == keys.get("algorithm", "auto")
    assert kept.names == ["x", "y"] and kept.samples.shape[0] > 1000
    np.testing.assert_array_equal(kept.samples, stored.samples)
    assert kept.summary() == stored.summary()


def test_run_takes_keys_as_python_values(project):
    niic.run(project.ini, beta_values=np.array([0.1, 1.0]), n_beta=2, tune_ladder=False, seed=3, b_max=20.5)
    record = project.record()
    assert (record["report"]["betas"], record["seed"], record["priors"][1]["upper"]) == ([0.1, 1], 3, 20.5)


@pytest.mark.parametrize("number", [signal.SIGINT, None], ids=["signal", "exception"])
def test_ctrl_c_stops_a_script_and_keeps_the_draws(number):
    keys = {**CLASSIC, "n_iter": 10**7, "n_stoptune": 0, "i_save_begin": 0, "seed": 1, "n_iter_a_stack": 500}
    with pytest.raises(KeyboardInterrupt) as stop:
        niic.sample(signalling(number, 9000), BOX, **keys)
    result = stop.value.result.discard(0)
    assert result.status == "stopped" and not result.converged and 2000 < len(result.samples) < 10**6
    whole = niic.sample(signalling(number, -1), BOX, **{**keys, "n_iter": len(result.samples)})
    np.testing.assert_array_equal(result.samples, whole.discard(0).samples)


def test_ctrl_c_stops_a_script_also_when_it_comes_as_a_run_ends(monkeypatch):
    def interrupted_too_late(*arguments, real=loop.sample):
        stop = real(*arguments)
        signal.raise_signal(signal.SIGINT)
        return stop

    monkeypatch.setattr(loop, "sample", interrupted_too_late)
    with pytest.raises(KeyboardInterrupt) as stop:
        niic.sample(gaussian, BOX, **CLASSIC)
    assert stop.value.result.status == "finished"


def test_ctrl_c_gives_a_notebook_its_result(monkeypatch):
    monkeypatch.setattr(sys, "ps1", "In : ", raising=False)  # as IPython sets it
    result = niic.sample(signalling(signal.SIGINT, 9000), BOX, **CLASSIC | {"n_iter": 10**7})
    assert result.status == "stopped"


def test_a_late_failure_hands_over_the_draws_so_far():
    calls = iter(range(20_000))
    with pytest.raises(niic.ModelError, match="StopIteration") as failure:
        niic.sample(
            lambda theta: gaussian(theta) + 0 * next(calls), BOX, **CLASSIC | {"n_iter": 10**5}, n_stoptune=0
        )
    assert failure.value.result.status == "failed" and len(failure.value.result.discard(0).samples) > 2000


def test_sigterm_ends_the_script_after_a_checkpoint(tmp_path):
    with pytest.raises(SystemExit) as stop:
        niic.sample(signalling(signal.SIGTERM, 5000), BOX, results_dir=tmp_path, seed=1)
    assert stop.value.code == 143 and niic.load(tmp_path).status == "stopped"


def test_the_callers_global_state_is_left_alone():
    def state():
        handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM, signal.SIGUSR1)]
        pools = {pool["filepath"]: pool["num_threads"] for pool in threadpoolctl.threadpool_info()}
        process = (dict(os.environ), os.getcwd(), list(sys.path), sys.excepthook, threading.active_count())
        return handlers, pools, process, np.random.get_state()[1].tolist(), np.geterr()

    niic.sample(gaussian, BOX, seed=1, max_calls=1000)  # may load libraries
    before = state()
    niic.sample(gaussian, BOX, threads=2)
    assert state() == before


def test_it_runs_outside_the_main_thread():
    results = []
    thread = threading.Thread(target=lambda: results.append(niic.sample(gaussian, BOX, seed=1)))
    thread.start()
    thread.join()
    assert results[0].status == "finished"


def test_derived_quantities_are_kept_with_the_results(tmp_path):
    def derived(theta):
        return [theta[0] + theta[1]]

    for folder in (None, tmp_path):
        result = niic.sample(
            gaussian, BOX, derived=derived, derived_names=["sum"], seed=1, results_dir=folder
        )
        result = niic.load(folder) if folder else result
        np.testing.assert_allclose(result["sum"], result["x"] + result["y"], atol=1e-11)


@pytest.mark.parametrize(
    ("keys", "message"),
    [
        ({"threads": 0}, "threads = 0"),
        ({"threads": 10**6}, "threads = 1000000"),
        ({"resume": True}, "needs a results_dir"),
        ({"resume": True, "overwrite": True}, "only one"),
        ({"data_file": "xy.dat"}, "data="),
        ({"target_es": 5}, "target_ess"),
        ({**CLASSIC, "n_iter": 10**13, "max_calls": 10**15}, "of memory.*results_dir"),
    ],
)
def test_a_wrong_argument_is_refused(keys, message):
    with pytest.raises(niic.InputError, match=message):
        niic.sample(gaussian, BOX, **keys)


def test_every_public_name_resolves_and_importing_niic_is_light(tmp_path):
    assert all(getattr(niic, name) for name in niic.__all__) and callable(niic.grid)
    code = "import sys, niic.cli.main; print('numpy' in sys.modules)"
    assert rig.finish(rig.start([sys.executable, "-c", code], tmp_path)).stdout == "False\n"
