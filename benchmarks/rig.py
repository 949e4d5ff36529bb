"""A small project and real processes to run it in, for the benchmarks and the tests of whole runs."""

import contextlib
import hashlib
import json
import os
import shlex
import signal
import subprocess
import sys
import time
from pathlib import Path

import numpy as np

NIIC = [sys.executable, "-m", "niic"]
TIMEOUT = 180  # seconds after which a process counts as hung

LINE_FIT = """\
import numpy as np


def log_likelihood(theta, data):
    total = 0.0
    for i in range(len(data)):
        total += (data[i, 1] - theta[0] * data[i, 0] - theta[1]) ** 2
    return -0.5 * total / theta[2] ** 2 - len(data) * np.log(theta[2])
"""

KEYS = {
    "init_rand_seed": 7,
    "Data_file": "data.dat",
    **{"a_min": -5, "a_max": 5, "b_min": -10, "b_max": 10, "noise_min": 0.1, "noise_max": 5},
}
BY_ALGORITHM = {
    "classic": {
        **{"N_iter": 3000, "N_beta": 8, "n_iter_a_stack": 200, "n_iter_in_tune": 50, "i_save_begin": 0},
        **{"Tune_Ladder": 1, "N_stopTuneLadder": 700, "N_stoptune": 1100},
    },
    "auto": {"Target_ESS": 400},
}


def mpirun(ranks: int) -> list[str]:
    command = os.environ.get("NIIC_TEST_MPIRUN") or shlex.quote(str(Path(sys.executable).with_name("mpirun")))
    return [*shlex.split(command), "-n", str(ranks)]


class Project:
    def __init__(self, folder: Path, algorithm: str = "classic", lines: int = 20, **keys: object) -> None:
        self.folder, self.ini, self.model = folder, folder / "input.ini", folder / "user_logll.py"
        folder.mkdir(parents=True)
        self.model.write_text(LINE_FIT)
        self.write_data(lines)
        self.configure(algorithm, **keys)

    def write_data(self, lines: int) -> None:
        x = np.linspace(0, 10, lines)
        y = 2 * x + 1 + np.random.default_rng(1).normal(size=lines)
        np.savetxt(self.folder / "data.dat", np.column_stack([x, y]), "%.4f")

    def configure(self, algorithm: str = "classic", **keys: object) -> Project:
        keys = {"Algorithm": algorithm, **KEYS, **BY_ALGORITHM[algorithm], **keys}
        self.ini.write_text("".join(f"{key}: {value}\n" for key, value in keys.items()))
        return self

    def start(
        self, *options: str, ranks: int = 0, env: dict | None = None, **keys: object
    ) -> subprocess.Popen:
        """Start `niic run`, under the launcher if given a number of ranks."""
        overrides = [word for key, value in keys.items() for word in ("--set", f"{key}={value}")]
        command = [*NIIC, "run", "input.ini", *options, *overrides]
        return start([*mpirun(ranks), *command] if ranks else command, self.folder, env)

    def run(self, *options: str, **more: object) -> subprocess.CompletedProcess:
        return finish(self.start(*options, **more))

    def record(self, results: str = "results") -> dict:
        return json.loads((self.folder / results / "run.json").read_bytes())

    def calls(self, results: str = "results") -> int:
        """Return the likelihood calls at the last checkpoint, or -1 before the first."""
        try:
            return self.record(results)["report"]["likelihood_calls"]
        except FileNotFoundError:
            return -1

    def output(self, results: str = "results") -> dict:
        """Return what must not depend on workers or interruptions: the data files, and the report."""
        record = self.record(results)
        names = [name for name in record["files"] if "/" not in name]
        return {"report": record["report"], **{name: digest(self.folder / results / name) for name in names}}

    def everything(self, results: str = "results") -> dict:
        paths = sorted(path for path in (self.folder / results).rglob("*") if path.is_file())
        return {str(path): (digest(path), path.stat().st_mtime_ns) for path in paths}


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def start(command: list[str], folder: Path, env: dict | None = None) -> subprocess.Popen:
    """Start a process. A variable that `env` sets to None is left out of its environment."""
    variables = {
        name: str(value) for name, value in {**os.environ, **(env or {})}.items() if value is not None
    }
    pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    return subprocess.Popen(command, cwd=folder, env=variables, text=True, **pipes)


def finish(process: subprocess.Popen, timeout: float = TIMEOUT) -> subprocess.CompletedProcess:
    try:
        out, errors = process.communicate(timeout=timeout)
    except BaseException:
        kill(process)
        raise
    return subprocess.CompletedProcess(process.args, process.returncode, out, errors)


def wait_until(condition, process: subprocess.Popen) -> None:
    deadline = time.monotonic() + TIMEOUT
    while not condition():
        if process.poll() is not None or time.monotonic() > deadline:
            raise RuntimeError(f"The run did not get that far: {kill(process)}")
        time.sleep(0.002)


def family(root: int) -> list[int]:
    """Return a process and all its descendants. Launchers put ranks in process groups of their own."""
    listing = subprocess.run(["ps", "-A", "-o", "pid=,ppid="], capture_output=True, text=True, check=True)
    pairs = [tuple(map(int, line.split())) for line in listing.stdout.splitlines()]
    members = [root]
    for member in members:
        members += [pid for pid, parent in pairs if parent == member]
    return members


def kill(process: subprocess.Popen) -> str:
    """SIGKILL a run and its ranks, as a scheduler does, and return what it had said."""
    if process.poll() is None:
        for pid in reversed(family(process.pid)):
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGKILL)
    return process.communicate()[1]


# A plain Python model that misbehaves as the environment says, so that its text never changes.
FAULTY = """\
import os, random, signal, sys, time
import numpy as np

FAULT = os.environ.get("FAULT", "")
MINE = os.environ.get("FAULTY_RANK") == (os.environ.get("OMPI_COMM_WORLD_RANK") or os.environ.get("PMI_RANK"))
AT = int(os.environ.get("FAULTY_CALL", 500))
seen = set()
if MINE and FAULT == "load":
    raise OSError("the table of opacities is missing")


def log_likelihood(theta, data):
    # Only new points count, since the check of the workers repeats a few for as long as the clock says.
    is_new = MINE and theta.tobytes() not in seen
    if is_new:
        seen.add(theta.tobytes())
    if MINE and FAULT == "delay" and random.random() < 0.003:
        time.sleep(random.uniform(0, 0.002))
    if MINE and FAULT == "reseed":
        np.random.seed(0)
    if is_new and len(seen) == AT:
        if FAULT == "raise":
            raise ArithmeticError("the integrator diverged")
        if FAULT == "exit":
            sys.exit(0)
        while FAULT == "hang":
            os.kill(os.getpid(), signal.SIGINT)
            time.sleep(0.01)
        if FAULT.startswith("SIG"):
            os.kill(os.getpid(), getattr(signal, FAULT))
    a, b, c = theta.tolist()
    return -0.5 * (a * a + b * b + 9 * (c - 2) ** 2)
"""
