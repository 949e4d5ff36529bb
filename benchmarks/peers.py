"""`auto` beside the Python samplers on cheap models: the same likelihood, one core each, tuning included.

Time is processor time. samplers.py has the peers' settings.
"""

import argparse
import time
from pathlib import Path

import numba
import numpy as np
import targets
from samplers import SAMPLERS, Answer, Cube
from threadpoolctl import threadpool_limits

import niic


class Box:
    """A target on the unit cube, compiled with the flags that niic uses, as the peers take it."""

    def __init__(self, known: targets.Known) -> None:
        self.known, self.n = known, len(known.priors)
        logs = np.array([isinstance(prior, niic.LogUniform) for prior in known.priors.values()])
        ends = np.array(
            [(p.lower, p.upper) if log else p for p, log in zip(known.priors.values(), logs)], float
        )
        ends[logs] = np.log(ends[logs])
        low, span, data = ends[:, 0].copy(), np.diff(ends)[:, 0].copy(), known.data
        fast = numba.njit(fastmath={"reassoc", "contract", "arcp", "nsz", "afn"}, error_model="numpy")
        inner = fast(known.log_likelihood)
        self.theta = theta = fast(lambda u: np.where(logs, np.exp(low + span * u), low + span * u))
        self.compiled = fast(lambda u: inner(theta(u), data) if u.min() >= 0 and u.max() <= 1 else -np.inf)
        self.compiled(np.full(self.n, 0.5))


def run_niic(known: targets.Known, seed: int) -> Answer:
    result = niic.sample(
        known.log_likelihood, known.priors, data=known.data, seed=seed, threads=1, progress=False
    )
    assert result.converged
    draws = result.samples.reshape(4, -1, len(known.priors))
    return Answer(draws, result.summary()["likelihood_calls"], result.log_evidence)


def measure(name: str, box: Box, seeds: range) -> str:
    rows = []
    for seed in seeds:
        begun = time.process_time()
        answer = (
            run_niic(box.known, seed) if name == "niic" else SAMPLERS[name](Cube(box.compiled, box.n), seed)
        )
        seconds, ess, known = time.process_time() - begun, answer.ess, box.known
        weight_miss = 0.0
        if known.modes:
            draws = answer.draws.reshape(-1, box.n)
            modes = known.modes(draws if name == "niic" else box.theta(draws))
            weight_miss = abs(np.average(modes == 0, weights=answer.weights) - known.weights[0])
        evidence_miss = abs(answer.log_evidence - known.log_evidence)
        rows.append(
            (seconds, answer.calls, ess, ess / seconds, answer.calls / ess, evidence_miss, weight_miss)
        )
    seconds, calls, ess, speed, cost = np.median(rows, axis=0)[:5]
    evidence_miss, weight_miss = np.max(rows, axis=0)[5:]
    cells = f"{seconds:.2f} | {calls:,.0f} | {ess:,.0f} | {speed:,.0f} | {cost:.1f}"
    return f"| {name} | {len(seeds)} | {cells} | {evidence_miss:.3f} | {weight_miss:.3f} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--problems", type=Path, help="the folder of real problems, for Nii-C's regression data"
    )
    parser.add_argument("--samplers", nargs="+", default=["niic", *SAMPLERS], choices=["niic", *SAMPLERS])
    parser.add_argument("--seeds", type=int, default=20, help="for niic")
    parser.add_argument("--peer-seeds", type=int, default=1)
    options = parser.parse_args()
    table = np.loadtxt(options.problems / "nii-c/regression/xy.dat") if options.problems else None
    for title, known in (
        ("Regression", targets.regression(table)),
        ("Two Gaussians", targets.two_gaussians()),
    ):
        begun = time.process_time()
        box = Box(known)
        middle = time.process_time()
        run_niic(known, 1)
        print(
            f"\n{title}. Compiling, left out below: {middle - begun:.1f} s for the peers' likelihood, ",
            end="",
        )
        print(f"{time.process_time() - middle:.1f} s for niic's first run.\n")
        heads = ["Sampler", "Seeds", "Seconds", "Calls", "ESS", "ESS/s", "Calls/ESS"]
        heads += ["Worst ln Z miss", "Worst weight miss"]
        print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
        for name in options.samplers:
            seeds = range(2001, 2001 + (options.seeds if name == "niic" else options.peer_seeds))
            with threadpool_limits(1):
                print(measure(name, box, seeds), flush=True)


if __name__ == "__main__":
    main()
