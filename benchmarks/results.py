"""Time the grid, and the summaries and plots of a large results folder.

The folder is made of independent draws, in a temporary directory, at the given size and at a tenth of it.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np

import niic
from niic.inputs import data, ini
from niic.model import load
from niic.quadrature.evaluate import evaluate
from niic.results import report
from niic.results.grid import GridResult
from niic.storage.printf import chunks

LINE_FIT = Path(__file__).parents[1] / "examples" / "line_fit" / "input.ini"

# Parameters, chains, and how many of the chains have β = 1.
SHAPES = [(2, 5, 1), (2, 15, 15), (15, 1, 1)]


def time_grid() -> None:
    settings = ini.read(LINE_FIT, [])
    model = load.from_files(settings, data.read(settings.settings))
    times = []
    for _ in range(11):
        start = time.perf_counter()
        GridResult(evaluate(model, 500)).summary()
        times.append(time.perf_counter() - start)
    print(f"The line fit on a grid of 500 × 500, with its summary: {1000 * np.median(times[1:]):.1f} ms\n")


def make_folder(folder: Path, size: float, n_parm: int, chains: int, cold: int) -> None:
    rng = np.random.default_rng(0)
    n = int(size / chains / (20.5 * n_parm + 29))
    betas = [*np.geomspace(0.01, 0.5, chains - cold).tolist(), *[1.0] * cold]
    for k in range(chains):
        with (folder / f"chain{k}.dat").open("wb") as file:
            for first in range(1, n + 1, 100_000):
                steps = np.arange(first, min(first + 100_000, n + 1))
                thetas = rng.normal(size=(steps.size, n_parm))
                file.writelines(
                    chunks(np.column_stack([thetas, -0.5 * (thetas**2).sum(axis=1), steps, steps]))
                )
        (folder / f"gaussian_prop.chain{k}").write_text(("1.0   " * n_parm + "\n") * (n // 5000 + 1))
    (folder / "Beta_Values_in_stack.dat").write_text((" ".join(map(str, betas)) + "\n") * (n // 5000))
    record = {
        "format": 1,
        "algorithm": "classic",
        "status": "finished",
        "settings": {"n_iter_a_stack": 5000},
        "names": [f"x{i}" for i in range(n_parm)],
        "priors": [{"fixed": False}] * n_parm,
        "chains": [{"file": f"chain{k}.dat", "beta": beta} for k, beta in enumerate(betas)],
        "report": {"ladder": betas},
    }
    (folder / "run.json").write_text(json.dumps(record))


def measure(command: str, folder: Path, clock: str) -> list[str]:
    """Return the time and the peak memory of a whole process."""
    start = time.perf_counter()
    with subprocess.Popen(
        [sys.executable, "-m", "niic", command, folder], stdout=subprocess.DEVNULL
    ) as child:
        _, status, usage = os.wait4(child.pid, 0)
    if status:
        sys.exit(f"niic {command} failed")
    seconds = usage.ru_utime + usage.ru_stime if clock == "cpu" else time.perf_counter() - start
    return [f"{seconds:.2f} s", f"{usage.ru_maxrss / (1e6 if sys.platform == 'darwin' else 1e3):.0f} MB"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="one small folder")
    parser.add_argument("--gigabytes", type=float, default=1.5)
    parser.add_argument("--clock", choices=["wall", "cpu"], default="wall", help="cpu suits a busy machine")
    options = parser.parse_args()
    time_grid()
    sizes = [0.01] if options.quick else [options.gigabytes / 10, options.gigabytes]
    clock = time.process_time if options.clock == "cpu" else time.perf_counter
    rows = []
    for shape in SHAPES[: 1 if options.quick else None]:
        for size in sizes:
            with tempfile.TemporaryDirectory() as name:
                folder = Path(name)
                make_folder(folder, size * 1e9, *shape)
                start = clock()
                repr(niic.load(folder))
                closing = f"{1000 * (clock() - start):.0f} ms"
                timed = [*measure("summary", folder, options.clock), *measure("plot", folder, options.clock)]
                rows.append([f"{size:g} GB", *map(str, shape), closing, *timed])
    header = [
        "folder",
        "parameters",
        "chains",
        "at β = 1",
        "end of run",
        "summary",
        "memory",
        "plot",
        "memory",
    ]
    print("\n".join(report.table(header, rows)))


if __name__ == "__main__":
    main()
