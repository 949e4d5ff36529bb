"""Signals, budgets, a full disk, a failing model and a busy folder."""

import errno
import resource
import signal
import subprocess
import sys
import threading

import pytest
import rig

import niic
from niic.storage import checkpoint, lock, printf

ENDLESS = {"classic": {"N_iter": 10**7, "Thin": 50}, "auto": {"Target_ESS": 10**8}}


def goes_on_to_the_same_bytes(project, **keys):
    niic.run(project.ini, resume=True, **keys)
    niic.run(project.ini, results_dir="unbroken", **keys)
    return project.output() == project.output("unbroken")


@pytest.mark.parametrize(
    ("name", "algorithm"), [("SIGINT", "auto"), ("SIGTERM", "classic"), ("SIGUSR1", "auto")]
)
def test_a_signal_checkpoints_and_stops(project, name, algorithm):
    project.configure(algorithm, **ENDLESS[algorithm]).write_data(5000)
    process = project.start()
    rig.wait_until(lambda: project.calls() >= 0, process)
    process.send_signal(signal.Signals[name])
    done = rig.finish(process)
    assert done.returncode == 128 + signal.Signals[name]
    assert (
        f"Stopped by {name}" in done.stderr and "--resume" in done.stderr and "Traceback" not in done.stderr
    )
    assert (project.record()["status"], project.record()["stopped_by"]) == ("stopped", name)
    assert goes_on_to_the_same_bytes(project, max_calls=project.calls() + 50_000)


def test_a_second_ctrl_c_does_not_wait_for_the_model(project, monkeypatch):
    monkeypatch.setattr("niic.parallel.signals.ECHO", 0.0)
    project.model.write_text(rig.FAULTY)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
        patch.setenv("FAULT", "hang")
        niic.run(project.ini)
    assert stop.value.result.status == "stopped"
    assert project.record()["stopped_by"] == "SIGINT" and goes_on_to_the_same_bytes(project)


def test_max_seconds_stops_in_the_middle_of_an_endless_stack(project):
    project.configure(N_iter=10**8, n_iter_a_stack=10**8, Thin=1000, Max_seconds=0.05)
    assert niic.run(project.ini).status == "stopped"
    assert project.record()["stopped_by"] == "Max_seconds"
    assert goes_on_to_the_same_bytes(project, max_calls=project.calls() + 50_000, max_seconds=1000)


def test_a_live_folder_is_refused_and_a_dead_run_never_blocks(project):
    project.configure(N_iter=10**8, n_iter_a_stack=10**8, Thin=1000, Checkpoint_seconds=0.01).write_data(5000)
    results, process = project.folder / "results", project.start("--threads", "1")
    try:
        rig.wait_until(lambda: project.calls() > 10_000, process)  # checkpoints come within a stack
        process.send_signal(signal.SIGSTOP)
        assert lock.is_live(results)
        for options in ({"resume": True}, {"overwrite": True}):
            with pytest.raises(niic.InputError, match="Another run is writing"):
                niic.run(project.ini, **options)
    finally:
        rig.kill(process)
    assert not lock.is_live(results)
    assert niic.run(project.ini, resume=True, max_calls=project.calls() + 1000).status == "stopped"


def test_a_folder_is_also_locked_against_its_own_process(tmp_path):
    held = lock.Lock(tmp_path)
    with pytest.raises(niic.InputError, match="Another run"):
        lock.Lock(tmp_path)
    assert lock.is_live(tmp_path)
    held.release()
    assert not lock.is_live(tmp_path)


@pytest.mark.parametrize("chain_format", ["text", "npy"])
def test_a_file_that_cannot_grow_stops_the_run_and_leaves_it_resumable(project, chain_format):
    project.configure(Chain_Format=chain_format)
    niic.run(project.ini, max_calls=100)

    def limit():
        resource.setrlimit(resource.RLIMIT_FSIZE, (100_001, 100_001))

    command = [*rig.NIIC, "run", str(project.ini), "--resume", "--threads", "2"]
    done = subprocess.run(command, preexec_fn=limit, capture_output=True, text=True, timeout=rig.TIMEOUT)
    assert done.returncode == 1 and "Traceback" not in done.stderr
    assert done.stderr.count("Cannot write") == 1 and "Make room, then go on with --resume" in done.stderr
    assert project.record()["status"] == "failed" and project.calls() > 100
    assert goes_on_to_the_same_bytes(project)


@pytest.mark.parametrize("algorithm", ["classic", "auto"])
def test_a_disk_too_full_even_for_a_checkpoint_keeps_the_one_before(project, monkeypatch, algorithm):
    def full(*_):
        raise OSError(errno.ENOSPC, "No space left on device")

    def chunks(rows, real=printf.chunks):
        yield from real(rows)
        patch.setattr("os.fsync", full)
        if algorithm == "classic":  # which writes each piece as it comes
            full()

    project.configure(algorithm)
    with monkeypatch.context() as patch, pytest.raises(niic.MachineError, match="No space left"):
        patch.setattr(printf, "chunks", chunks)
        niic.run(project.ini)
    assert not list((project.folder / "results").glob("*.tmp"))
    assert goes_on_to_the_same_bytes(project)


def test_a_write_lost_in_the_background_never_enters_a_checkpoint(project, monkeypatch):
    def fsync(descriptor):
        if threading.current_thread() is not threading.main_thread():
            raise OSError(errno.EIO, "Input/output error")

    with monkeypatch.context() as patch, pytest.raises(niic.MachineError, match="Input/output error"):
        patch.setattr("os.fsync", fsync)
        patch.setattr("niic.storage.folder.FLUSH_BYTES", 100_000)
        niic.run(project.ini)
    assert checkpoint.read(project.folder / "results/checkpoint").ends["chain0.dat"][0] == 0
    assert goes_on_to_the_same_bytes(project)


@pytest.mark.parametrize(("fault", "threads", "n_swap"), [("raise", 1, 7), ("exit", 3, 7), ("raise", 3, 0)])
def test_a_model_that_fails_late_leaves_its_work_usable(project, monkeypatch, fault, threads, n_swap):
    project.configure(N_swap=n_swap, N_stoptune=0).model.write_text(rig.FAULTY)
    with monkeypatch.context() as patch, pytest.raises(niic.ModelError, match=r"user_logll\.py"):
        patch.setenv("FAULT", fault)
        patch.setenv("FAULTY_CALL", "15000")
        niic.run(project.ini, threads=threads)
    assert project.record()["status"] == "failed" and project.calls() > 5000
    assert not niic.load(project.folder / "results").converged
    assert goes_on_to_the_same_bytes(project)


PEAK = """
import resource, sys, niic
niic.run("input.ini", n_iter=sys.argv[1], results_dir=sys.argv[1], threads=1)
print(resource.getrusage(resource.RUSAGE_SELF).ru_maxrss)
"""


def test_memory_and_checkpoints_do_not_grow_with_the_run(project):
    project.configure(N_beta=2, Chain_Format="npy")
    niic.run(project.ini)  # compiles
    peaks, sizes = [], []
    for steps in ("100000", "1000000"):
        peaks.append(int(rig.finish(rig.start([sys.executable, "-c", PEAK, steps], project.folder)).stdout))
        state = checkpoint.read(project.folder / steps / "checkpoint").state
        sizes.append(sum(array.nbytes for array in state.values()))
        for path in (project.folder / steps).glob("*.npy"):
            path.unlink()
    assert peaks[1] < 1.25 * peaks[0]  # holding the longer run's rows would double it
    assert sizes[0] == sizes[1]


def test_auto_sets_nothing_aside_for_a_huge_limit(project):
    project.configure("auto")
    niic.run(project.ini, max_calls=10**15, n_iter=10**9)
    niic.run(project.ini, max_calls=10**7, results_dir="modest")
    assert project.record()["status"] == "finished" and project.output() == project.output("modest")
