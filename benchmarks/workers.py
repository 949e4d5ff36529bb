"""What more workers gain: whole runs on processes and ranks, and the calls that must follow one another.

PROBLEMS is the folder that problems.py describes. Its transit needs batman-package.
"""

import argparse
import importlib.util
import json
import math
import statistics
import sys
import time
import timeit
import zlib
from pathlib import Path
from typing import NamedTuple

import numpy as np
import rig

import niic

START_CALLS = 12  # that follow one another as a slow model is loaded and its workers are checked
LINE = {"slope": (-5, 5), "offset": (-10, 10), "noise": niic.LogUniform(0.1, 5)}


def costly(folder: Path, name: str) -> dict:
    spec = importlib.util.spec_from_file_location("costly", folder / "costly" / "models.py")
    spec.loader.exec_module(module := importlib.util.module_from_spec(spec))
    return getattr(module, name)()


def sleeping(folder: Path, seconds: float, spread: float) -> dict:
    """Lynx-hare with a mean cost of `seconds`, which varies between points by up to a factor of `spread`."""
    model = costly(folder, "lynx_hare")
    quick = model["log_likelihood"]
    mean = (spread - 1) / math.log(spread) if spread > 1 else 1.0

    def log_likelihood(theta, data):
        time.sleep(seconds * spread ** (zlib.crc32(theta.tobytes()) / 2**32) / mean)
        try:
            with np.errstate(all="ignore"):
                return quick(theta.tolist(), data)  # Python's floats leave more of two cores to the others
        except ArithmeticError, ValueError:
            return -math.inf

    return model | {"log_likelihood": log_likelihood}


def busy(passes: int) -> dict:
    """A line fit in plain Python, with loops that make it as slow as wanted."""
    points = [(x, 2 * x + 1 + math.cos(7 * x)) for x in np.linspace(0, 10, 20).tolist()] * passes

    def log_likelihood(theta):
        slope, offset, noise = theta.tolist()
        squares = sum((y - slope * x - offset) ** 2 for x, y in points) / passes
        return -0.5 * squares / noise**2 - 20 * math.log(noise)

    return {"log_likelihood": log_likelihood, "priors": LINE}


def child(model: str, arguments: list, keys: dict) -> None:
    given = sleeping(Path(arguments[0]), *arguments[1:]) if model == "sleeping" else busy(*arguments)
    began = []
    if niic.rank() == 0:
        from niic.runs import loop

        real = loop.sample
        loop.sample = lambda *arguments: (began.append(time.perf_counter()), real(*arguments))[1]
    result = niic.sample(**given, **keys, progress=False)
    if began:
        sampling, calls = time.perf_counter() - began[0], result.summary()["likelihood_calls"]
        print(json.dumps([sampling, calls, zlib.crc32(result.samples.tobytes()), result.converged]))


class Run(NamedTuple):
    seconds: float  # from the start of Python to its end
    sampling: float  # from when all workers were ready
    calls: int
    checksum: int
    converged: bool


def whole_run(ranks: int, *task: object) -> Run:
    command = [*(rig.mpirun(ranks) if ranks else []), sys.executable, __file__, "child", json.dumps(task)]
    began = time.perf_counter()
    done = rig.finish(rig.start(command, Path.cwd()), 3600)
    if done.returncode:
        raise SystemExit(done.stderr)
    return Run(time.perf_counter() - began, *json.loads(done.stdout))


def sleep(options: argparse.Namespace) -> None:
    keys = {"seed": options.seed} | ({"search": options.search} if options.search else {})
    whole_run(
        0, "sleeping", [str(options.problems), 0, 1], keys | {"processes": 2, "max_calls": 2000}
    )  # compiles
    for kind, spread in ((kind, spread) for kind in options.kinds for spread in options.spreads):
        count = {"processes": 32, "ranks": 64}[kind]
        more = {"processes": count} if kind == "processes" else {}
        task = "sleeping", [str(options.problems), options.seconds, spread], keys | more
        run = whole_run(0 if more else count, *task)
        work = run.calls * options.seconds
        print(
            f"{count} {kind}, cost varying {spread:g}-fold: {run.calls:,} calls in {run.seconds:.1f} s, "
            f"{work / run.seconds:.1f} times, or {work / run.sampling:.1f} once the workers had started; "
            f"converged {run.converged}, draws {run.checksum:08x}",
            flush=True,
        )


def count(options: argparse.Namespace) -> None:
    import problems

    from niic.parallel.threads import Threads

    calls, real = [], Threads.evaluate

    def counted(team, points):
        values = real(team, points)
        calls.append(values.calls)
        return values

    Threads.evaluate = counted
    sizes, keys = (8, 32, 64, 256, 1024), {"search": options.search} if options.search else {}
    print(f"{'':10} {'calls':>10} {'batches':>8}", *(f"{size:6}" for size in sizes), " converged")
    for name in options.names:
        given = (
            problems.load(options.problems, name).arguments
            if name == "hd164922"
            else costly(options.problems, name)
        )
        calls.clear()
        with np.errstate(all="ignore"):
            summary = niic.sample(**given, **keys, seed=options.seed, progress=False).summary()
        gains = [sum(calls) / (START_CALLS + sum(-(-each // size) for each in calls)) for size in sizes]
        print(
            f"{name:10} {sum(calls):10,} {len(calls):8,}",
            *(f"{gain:6.1f}" for gain in gains),
            "",
            summary["converged"],
            flush=True,
        )


def cores(options: argparse.Namespace) -> None:
    def cost(passes: int) -> float:
        function, theta = busy(passes)["log_likelihood"], np.array([2.0, 1.0, 1.0])
        return min(timeit.repeat(lambda: function(theta), number=100, repeat=10)) / 100

    passes = round(50 * 100e-6 / cost(50))
    print(f"plain Python, {1e6 * cost(passes):.0f} µs a call")
    classic = {"algorithm": "classic", "n_beta": 8, "n_iter": options.calls // 8, "n_stoptune": 0}
    runs = {"auto": {}, "auto, longer": {"target_ess": options.calls // 2}, "classic": classic}
    whole_run(0, "busy", [1], {"processes": 2, "seed": options.seed})  # compiles
    whole_run(0, "busy", [1], classic | {"n_iter": 100})
    for name, keys in runs.items():
        rounds = [
            [whole_run(0, "busy", [passes], keys | {"processes": n, "seed": options.seed}) for n in (1, 2)]
            for _ in range(options.repeats)
        ]
        one, two = (statistics.median(run[0] for run in runs) for runs in zip(*rounds))
        same = len({run.checksum for pair in rounds for run in pair}) == 1
        print(
            f"{name:13} {rounds[0][0].calls:8,} calls: {one:.2f} s on one process, {two:.2f} s on two, "
            f"{one / two:.2f} times; same draws {same}",
            flush=True,
        )


def vectorized(options: argparse.Namespace) -> None:
    from niic.parallel.threads import Threads

    x = np.linspace(0, 10, 100)
    y = 2 * x + 1 + np.cos(7 * x)
    spent, real = {"model": 0.0, "seam": 0.0}, Threads.evaluate

    def timed(name, function):
        def call(*arguments):
            began = time.process_time()
            value = function(*arguments)
            spent[name] += time.process_time() - began
            return value

        return call

    def log_likelihood(theta):
        squares = ((y - theta[:, :1] * x - theta[:, 1:2]) ** 2).sum(axis=1)
        return -0.5 * squares / theta[:, 2] ** 2 - x.size * np.log(theta[:, 2])

    Threads.evaluate, function = timed("seam", real), timed("model", log_likelihood)
    for name, keys in {"warming up": {}, "default": {}, "longer": {"target_ess": 200_000}}.items():
        spent.update(model=0.0, seam=0.0)
        began = time.process_time()
        result = niic.sample(
            lambda theta: function(theta), LINE, vectorized=True, seed=options.seed, progress=False, **keys
        )
        whole, calls = time.process_time() - began, result.summary()["likelihood_calls"]
        model, seam, rest = (
            1e6 * each / calls
            for each in (spent["model"], spent["seam"] - spent["model"], whole - spent["seam"])
        )
        figures = f"model {model:.2f}, passing points {seam:.2f}, the rest of auto {rest:.2f}"
        print(f"{name:10} {calls:9,} points, µs each: {figures}")


def main() -> None:
    if sys.argv[1:2] == ["child"]:
        return child(*json.loads(sys.argv[2]))
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("measure", choices=["sleep", "count", "cores", "vectorized"])
    parser.add_argument("problems", type=Path, nargs="?", metavar="PROBLEMS", help="for sleep and count")
    parser.add_argument("--seed", type=int, default=101)
    parser.add_argument("--search", help="as in niic.sample")
    parser.add_argument("--seconds", type=float, default=0.1, help="the mean sleep of a call")
    parser.add_argument("--kinds", nargs="+", choices=["processes", "ranks"], default=["processes", "ranks"])
    parser.add_argument("--spreads", nargs="+", type=float, default=[1, 10])
    parser.add_argument("--names", nargs="+", default=["lynx_hare", "k2_131", "transit", "hd164922"])
    parser.add_argument(
        "--calls", type=int, default=100_000, help="about so many in the longer runs of cores"
    )
    parser.add_argument("--repeats", type=int, default=3)
    options = parser.parse_args()
    globals()[options.measure](options)


if __name__ == "__main__":
    main()
