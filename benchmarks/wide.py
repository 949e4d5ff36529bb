"""Every command and API call, for each kind of likelihood, on small and large inputs.

Each cell is processor seconds and peak megabytes, with a warm cache except in "first run". A command is a
whole process. The API calls of a case share one process, so their memory is the peak so far. Runs use one
thread, so that "In model", the share of a run that goes to the likelihood, shows what niic itself costs.
"""

import argparse
import fnmatch
import json
import os
import subprocess
import sys
import tempfile
import unittest.mock
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rig

from niic.runs.job import from_ini

# Each line of data measures one parameter, so the posterior is a Gaussian whatever the sizes.
LOOP = """\
def log_likelihood(theta, data):
    total = 0.0
    for i in range(len(data)):
        total += (data[i, 1] - theta[int(data[i, 0])]) ** 2
    return -0.5 * total
"""
ARRAYS = """\
import numpy as np
def prepare(table):
    return table[:, 0].astype(np.int64), table[:, 1].copy()
def log_likelihood(theta, data):
    return -0.5 * np.sum((data[1] - theta[data[0]]) ** 2)
"""
PYTHON = "from scipy.linalg import norm\n" + ARRAYS.replace(
    "np.sum((data[1] - theta[data[0]]) ** 2)", "norm(data[1] - theta[data[0]]) ** 2"
)
SLOW = "import time\n" + PYTHON.replace("    return -0.5", "    time.sleep(0.01)\n    return -0.5")
C = """\
double logll_beta(double *theta, int lines, double *data, double beta) {
    double total = 0;
    for (int i = 0; i < lines; i++) {
        double miss = data[2 * i + 1] - theta[(int)data[2 * i]];
        total += miss * miss;
    }
    return -0.5 * beta * total;
}
"""
VECTORIZED = "VECTORIZED = True\n" + ARRAYS.replace(
    "theta[data[0]]) ** 2)", "theta[:, data[0]]) ** 2, axis=1)"
)
BY_NAME = ARRAYS.replace("theta", "p")
# Here the rows are a spectrum of pure noise, and "parameters" is the most lines that it may have.
LINES = """\
import math
def log_likelihood(n, centre, height, data):
    total = 0.0
    for i in range(len(data)):
        miss = data[i, 1]
        for k in range(n):
            miss -= height[k] * math.exp(-0.5 * (60 * i / len(data) - centre[k]) ** 2)
        total += miss * miss
    return -0.5 * total
"""
BLOBS = "DERIVED = ['misfit']\n" + LOOP.replace("-0.5 * total", "-0.5 * total, total")
BLOBS += "def pointwise(theta, data):\n    return -0.5 * (data[:, 1] - theta[data[:, 0].astype(int)]) ** 2\n"
KINDS = {"loop": LOOP, "arrays": ARRAYS, "Python": PYTHON, "10 ms": SLOW, "C": C, "vectorized": VECTORIZED}
KINDS |= {"vector": BY_NAME, "hierarchy": BY_NAME, "count": LINES, "quick": LOOP, "2 processes": PYTHON}
KINDS |= {"blobs": BLOBS, "whole": BY_NAME, "ordered": BY_NAME}
PRIORS = {
    "whole": '{"p": Vector(Integer(-10, 10), N)}',
    "ordered": '{"p": Ordered((-10, 10), N)}',
    "vector": '{"p": Vector((-10, 10), N)}',
    "hierarchy": '{"sd": (0, 10), "p": lambda sd: Vector(Normal(0, sd), N)}',
    "count": '{"n": Integer(0, N), "centre": Vector((0, 60), N), "height": Vector((0, 10), N)}\n'
    'EXCHANGEABLE, COUNT = [("centre", "height")], "n"',
}
PRIOR = "from niic import Integer, Normal, Ordered, Vector\nN = {}\ndef priors(ini):\n    return {}\n"
SEPARATE = '{f"p{i}": (-10, 10) for i in range(N)}'


class Case(NamedTuple):
    kind: str
    parameters: int
    rows: int
    chains: int = 0  # 0 for auto
    steps: int = 0

    def __str__(self) -> str:
        how = f"{self.chains} × {self.steps:,}" if self.chains else "auto"
        return f"{self.kind}, {self.parameters}, {self.rows:,}, {how}"


CASES = [
    Case("loop", 1, 10),
    Case("loop", 1, 10, 2, 2_000_000),
    Case("loop", 10, 100, 128, 20_000),
    Case("loop", 100, 100, 8, 20_000),
    Case("loop", 30, 300),
    Case("loop", 100, 100),
    Case("loop", 3, 1_000_000, 2, 1000),
    Case("arrays", 3, 10_000),
    Case("C", 6, 1000),
    Case("Python", 3, 100),
    Case("10 ms", 3, 10, 2, 100),
    Case("quick", 30, 300),
    Case("2 processes", 3, 100),
    Case("vectorized", 3, 100),
    Case("vectorized", 30, 3000),
    Case("vector", 3, 100),
    Case("vector", 100, 100),
    Case("hierarchy", 6, 12),
    Case("hierarchy", 80, 160),
    Case("whole", 8, 16),
    Case("ordered", 8, 16),
    Case("blobs", 3, 1000),
    Case("count", 1, 60),
    Case("count", 3, 240),
]

API = """
import json, resource, sys, time
from concurrent.futures import ProcessPoolExecutor
import niic, numpy as np, user_logll as model, user_prior
table, keys = np.loadtxt("data.dat"), json.loads(sys.argv[1])
data = model.prepare(table) if hasattr(model, "prepare") else table
priors = user_prior.priors(None)
for module, name in [(model, "VECTORIZED"), (user_prior, "EXCHANGEABLE"), (user_prior, "COUNT")]:
    keys |= {name.lower(): getattr(module, name)} if hasattr(module, name) else {}
def timed(name, call):
    begun = time.process_time()
    value = call()
    print(json.dumps([name, time.process_time() - begun, resource.getrusage(0).ru_maxrss / 1024]))
    return value
keys |= {"progress": False}
keys |= {"derived_names": model.DERIVED, "pointwise": model.pointwise} if hasattr(model, "DERIVED") else {}
def sample(priors, **more):
    return niic.sample(model.log_likelihood, priors, data, **keys | more)
result = timed("sample", lambda: sample(priors))
if keys["algorithm"] == "auto":
    timed("refit", lambda: sample(priors, start=result, search="quick"))
if keys.get("processes"):
    with ProcessPoolExecutor(keys.pop("processes")) as pool:
        timed("pool", lambda: sample(priors, pool=pool))
if list(priors) == ["p0", "p1", "p2"] and keys["algorithm"] == "auto" and not keys.get("vectorized"):
    timed("transform", lambda: sample(None, prior_transform=lambda u: 20 * u - 10, names=list(priors)))
timed("summary", result.summary)
timed("load", lambda: niic.load("results").samples)
timed("to_arviz", result.to_arviz)
timed("table", lambda: result.export("api.tex"))
timed("mode", lambda: result.mode(0).samples)
if "count" in keys:
    timed("given", lambda: result.given(1).summary())
timed("plot_corner", result.plot_corner)
if list(priors) == ["p0"]:
    timed("grid", lambda: niic.grid(model.log_likelihood, priors, data))
"""
# A process inherits its parent's peak memory, so each is started from a small one.
WATCH = """
import resource, subprocess, sys
subprocess.run(sys.argv[1:], stdout=sys.stderr, check=True)
used = resource.getrusage(resource.RUSAGE_CHILDREN)
print([used.ru_utime + used.ru_stime, used.ru_maxrss / 1024])
"""
COMMANDS = ["init", "prior", "check", "run", "summary", "plot", "export", "table", "compare", "grid"]
COMMANDS += ["refit", "overlay", "first run"]
CALLS = ["sample", "summary", "load", "to_arviz", "table", "mode", "plot_corner", "grid"]
CALLS += ["refit", "pool", "transform", "given"]


def cell(seconds: float, megabytes: float) -> str:
    return f"{seconds:.2f} / {megabytes:.0f}"


def watched(folder: Path, *words: str) -> subprocess.CompletedProcess:
    outcome = rig.finish(rig.start([sys.executable, "-S", "-c", WATCH, *words], folder), 900)
    if outcome.returncode:
        raise SystemExit(outcome.stderr)
    return outcome


def command(folder: Path, *words: str) -> tuple[float, float]:
    return json.loads(watched(folder, *rig.NIIC, *words).stdout)


def measure(case: Case, folder: Path) -> tuple[list[str], list[str]]:
    which = np.arange(case.rows) % case.parameters
    table = np.column_stack([which, np.random.default_rng(case.rows).normal(size=case.rows)])
    np.savetxt(folder / "data.dat", table, ["%d", "%.6f"])
    (folder / ("user_logll.c" if case.kind == "C" else "user_logll.py")).write_text(KINDS[case.kind])
    # Tuning is off: its trials grow as parameters × chains², and would hide all else.
    classic = {"algorithm": "classic", "n_beta": case.chains, "n_iter": case.steps, "n_stoptune": 0}
    keys = classic if case.chains else {"search": "quick"} if case.kind == "quick" else {}
    keys = {"algorithm": "auto", "init_rand_seed": 1, **keys}
    lines = [f"{key}: {value}" for key, value in keys.items()] + ["Data_file: data.dat"]
    lines += [f"p{i}_min: -10\np{i}_max: 10" for i in range(case.parameters)]
    (folder / "input.ini").write_text("\n".join(lines))

    workers, count = ("processes", 2) if case.kind == "2 processes" else ("threads", 1)
    run = ["run", f"--{workers}", str(count), "--overwrite"]
    done = {
        "init": command(folder, "init", "new", "-n", str(case.parameters)),
        "prior": command(folder, "prior"),
    }
    (folder / "user_prior.py").write_text(PRIOR.format(case.parameters, PRIORS.get(case.kind, SEPARATE)))
    jobs = {"check": ["check"], "run": run}
    jobs |= {name: [name, "results"] for name in ("summary", "plot")}
    jobs |= {"export": ["export", "results", "draws.npz"], "table": ["export", "results", "table.tex"]}
    command(folder, *run, "--set", "Max_calls=300" if case.chains else "Max_calls=60000")
    if not case.chains:
        command(folder, *run, "--set", "results_dir=other", "--set", "Max_calls=60000")
        jobs["compare"] = ["compare", "results", "other"]
        jobs["refit"] = [
            *run,
            "--set",
            "results_dir=refit",
            "--set",
            "Start=results",
            "--set",
            "Search=quick",
        ]
    if case.kind == "vector":
        jobs["overlay"] = ["plot", "results", "other", "--out", "figures"]
    if (case.kind, case.parameters) == ("loop", 1):
        command(folder, "grid")
        jobs["grid"] = ["grid"]
        with unittest.mock.patch.dict(os.environ, NIIC_CACHE_DIR=str(folder / "cache")):
            done["first run"] = command(folder, *run)
    done |= {name: command(folder, *words) for name, words in jobs.items()}
    calls = json.loads((folder / "results/run.json").read_bytes())["report"]["likelihood_calls"]
    cost = from_ini(folder / "input.ini", []).load(lambda note: None).seconds_per_call
    by_command = [cell(*done[name]) if name in done else "" for name in COMMANDS]
    by_command += [f"{calls:,}", f"{cost * 1e6:,.2f}", f"{calls * cost / done['run'][0]:.0%}"]
    if case.kind == "C":
        return by_command, []
    outcome = watched(folder, sys.executable, "-c", API, json.dumps(keys | {workers: count}))
    lines = [json.loads(line) for line in outcome.stderr.splitlines() if line.startswith('["')]
    called = {name: cell(*figures) for name, *figures in lines}
    return by_command, [called.get(name, "") for name in CALLS]


def show(heads: list[str], rows: dict[Case, list[str]]) -> None:
    print(f"\n| Kind, parameters, rows, run | {' | '.join(heads)} |\n{'|---' * (len(heads) + 1)}|")
    print("\n".join(f"| {case} | {' | '.join(cells)} |" for case, cells in rows.items() if cells))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("patterns", nargs="*", default=["*"], help="; ".join(map(str, CASES)))
    patterns, commands, calls = parser.parse_args().patterns, {}, {}
    for case in CASES:
        if any(fnmatch.fnmatch(str(case), pattern) for pattern in patterns):
            with tempfile.TemporaryDirectory() as scratch:
                commands[case], calls[case] = measure(case, Path(scratch))
            print(case, commands[case], calls[case], file=sys.stderr, flush=True)
    show([*COMMANDS, "Calls", "µs a call", "In model"], commands)
    show(CALLS, calls)


if __name__ == "__main__":
    main()
