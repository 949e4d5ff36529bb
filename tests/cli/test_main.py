import json
import os
import pty
import subprocess
import sys
from unittest import mock

import made_up
import pytest
import rig

import niic
from niic.cli import main
from niic.results.progress import Display


@pytest.fixture
def command(project, monkeypatch, capsys):
    """Run a command in this process, and return its exit status, output and errors."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["niic", *arguments])
        with pytest.raises(SystemExit) as stop:
            main.main()
        return stop.value.code, *capsys.readouterr()

    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(main, "gc", mock.Mock())  # this process lives on
    return run


def test_a_run_shows_progress_and_ends_with_the_summary(command):
    status, out, errors = command("run", "input.ini")
    assert status == 0 and "seed 7" in errors and "step 0 of 3,000" in errors
    assert "noise" in out and "converged" in out.lower()
    assert command("run", "input.ini", "--overwrite", "--quiet") == (0, "", "")


def test_several_runs_are_plotted_together_where_the_user_says(command, tmp_path):
    runs = [str(made_up.write(tmp_path / name, made_up.gaussian(n_parm=1))) for name in ("one", "other")]
    assert "--out" in command("plot", *runs)[2]
    assert command("plot", *runs, "--out", "both")[:2] == (0, "both/corner.png\n")


def test_a_budget_ends_the_run_cleanly(command):
    status, out, errors = command("run", "input.ini", "--set", "Max_calls=5000")
    assert status == 0 and "not converged" in out.lower() and "--resume and a larger Max_calls" in errors


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["run", "missing.ini"], "missing.ini"),
        (["run", "input.ini", "--set", "N_iters=5"], "N_iter"),
        (["run", "input.ini", "--set", "Data_file=missing.dat"], "missing.dat"),
        (["run", "input.ini", "--threads", "0"], "--threads"),
        (["run", "input.ini", "--resume", "--overwrite"], "only one"),
        (["check", "input.ini", "--set", "N_iter=1e13", "--set", "Max_calls=1e15"], "would take"),
        (["summary", "results"], "does not exist"),
    ],
)
def test_a_mistake_gets_one_message_and_status_2_and_writes_nothing(command, project, arguments, message):
    status, out, errors = command(*arguments)
    assert (status, out, errors.count("Error")) == (2, "", 1) and message in errors
    assert not (project.folder / "results").exists()


def test_a_failing_model_gets_status_1_and_only_its_own_traceback(command, project, monkeypatch):
    project.model.write_text(rig.FAULTY)
    monkeypatch.setenv("FAULT", "raise")
    status, _, errors = command("run", "input.ini")
    assert status == 1 and "the integrator diverged" in errors and "user_logll.py" in errors
    assert os.path.dirname(niic.__file__) not in errors


@pytest.mark.parametrize("algorithm", ["classic", "auto"])
def test_check_describes_the_run_and_writes_nothing(command, project, algorithm):
    project.configure(algorithm, b_min=1, b_max=1)
    status, out, _ = command("check", "input.ini")
    assert status == 0 and not (project.folder / "results").exists()
    for part in (
        algorithm,
        "20 lines of 2 columns",
        "2 free",
        "b: fixed at 1",
        "numba",
        "s a call",
        {"classic": "Time", "auto": "Cost"}[algorithm],
        "Disk",
    ):
        assert part in out


def test_the_other_commands_work_on_a_new_project(command, project):
    assert command("init", "my demo")[1].endswith("niic run 'my demo/input.ini'\n")
    assert command("run", "my demo/input.ini")[0] == 0
    summary = json.loads(command("summary", "my demo/results", "--json")[1])
    assert summary == niic.load("my demo/results").summary()
    assert "slope" in command("summary", "my demo/results", "--burn", "10")[1]
    assert command("export", "my demo/results", "draws.csv")[0] == 0 and os.path.getsize("draws.csv")
    assert command("export", "my demo/results", "draws.csv")[0] == 2
    assert command("run", "my demo/input.ini", "--set", "results_dir=b", "--set", "init_rand_seed=2")[0] == 0
    assert "my demo/b" in command("compare", "my demo/results", "my demo/b", "--same-data")[1]
    grid = json.loads(command("grid", "my demo/input.ini", "--json", "--points", "40")[1])
    assert list(grid["parameters"]) == list(summary["parameters"])
    assert command("prior", "input.ini")[0] == 0 and "noise" in (project.folder / "user_prior.py").read_text()


LOADED = """
import sys
sys.modules["mpi4py"] = None  # as if there were no MPI library
from niic.cli.main import main
try:
    main()
finally:
    print(*sys.modules.keys() & {"numba", "scipy", "matplotlib", "rich"}, file=sys.stderr)
"""


@pytest.mark.parametrize("algorithm", ["classic", "auto"])
def test_a_warm_run_needs_neither_mpi_nor_the_heavy_libraries(project, algorithm):
    str(niic.run(project.configure(algorithm).ini, results_dir="first"))
    done = rig.finish(rig.start([sys.executable, "-c", LOADED, "run", "input.ini"], project.folder))
    assert done.returncode == 0 and done.stderr.endswith("\n\n"), done.stderr
    assert project.output() == project.output("first")


def test_a_terminal_gets_one_line_that_is_drawn_over_and_cleared(project):
    reader, terminal = pty.openpty()
    command = [*rig.NIIC, "run", "input.ini"]
    subprocess.run(command, cwd=project.folder, stdout=subprocess.DEVNULL, stderr=terminal, check=True)
    shown = os.read(reader, 1 << 16).decode()
    os.close(reader), os.close(terminal)
    assert shown.count("\n") == 1 and "\rtuning [................] 0%" in shown and shown.endswith("   \r")


def test_a_run_outlives_the_reader_of_its_output(project):
    process = project.start()
    process.stdout.close(), process.stderr.close()
    process.wait(rig.TIMEOUT)
    assert project.record()["status"] == "finished"


def test_a_pause_to_compile_gives_no_estimate_of_the_time_left(monkeypatch, capsys):
    display = Display(True, plain=True)
    for second, fraction in [(0, 0.0), (2, 0.3), (6, 0.30001), (14, 0.6)]:
        monkeypatch.setattr("time.monotonic", lambda second=second: second)
        display.show(lambda fraction=fraction: ("sampling", fraction, ""))
    assert ["left" in line for line in capsys.readouterr().err.splitlines()] == [False, False, False, True]


def test_a_log_gets_lines_ever_more_seldom_and_no_control_characters(monkeypatch, capsys):
    display = Display(True, plain=True)
    for second in range(300):
        monkeypatch.setattr("time.monotonic", lambda second=second: second)
        display.show(lambda second=second: ("sampling", second / 300, "\x1b[2J[bold]"))
    lines = capsys.readouterr().err.splitlines()
    assert len(lines) == 9 and lines[4] == "sampling 10%, 30 s, 4.5 min left: \\x1b[2J[bold]"
