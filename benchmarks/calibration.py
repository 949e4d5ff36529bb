"""Is `auto` right when it says so? Runs it, with default settings, on problems whose answers are exact.

python benchmarks/calibration.py                        every problem that makes its own data
python benchmarks/calibration.py --problems PROBLEMS    also five that need the public data in exact/
python benchmarks/calibration.py random --seeds 200     a new search for a signal with each seed
"""

import argparse
import concurrent.futures
import functools
import math
import runpy
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
from exact import Problem, Truth
from published import PUBLISHED
from signals import SIGNALS, random_search
from targets import TARGETS, Known

import niic

WITH_PUBLIC_DATA = ["mrna", "galaxy", "galaxy-declared", "schools", "coal-3"]
NEEDLE = "brewer-20"  # no method finds it blind


class Outcome(NamedTuple):
    converged: bool
    calls: int
    seconds: float
    miss: float = math.nan  # of ln Z
    error: float = math.nan  # as the run states it
    score: float = math.nan  # the miss over that error and the exact answer's own
    gap: float = math.nan  # the largest between a marginal's cumulative distribution and the exact one
    lost: float = math.nan  # the mass of the modes that got under a tenth of their due of ten draws or more
    unseen: float = math.nan  # the run's own bound on that

    @property
    def wrong(self) -> bool:
        return self.converged and not (abs(self.score) <= 4 and self.gap <= 0.05 and self.lost <= 0.05)


def as_problem(known: Known) -> Problem:
    truth = Truth(known.log_evidence, {}, np.array(known.weights) if known.modes else None)
    return Problem("", known.log_likelihood, known.priors, lambda: truth, known.data, known.modes)


def attempt(problem: Problem, truth: Truth, seed: int, **settings) -> Outcome:
    begun, settings = time.process_time(), problem.options | {"progress": False, "threads": 1} | settings
    result = niic.sample(problem.log_likelihood, problem.priors, problem.data, seed=seed, **settings)
    seconds, summary = time.process_time() - begun, result.summary()
    if not result.converged:
        return Outcome(False, summary["likelihood_calls"], seconds)
    draws, lost = result.samples, 0.0
    columns, levels = (
        dict(zip(problem.priors, problem.view(draws).T)),
        (np.arange(len(draws)) + 0.5) / len(draws),
    )
    gaps = [
        abs(np.interp(np.sort(columns[k]), *table) - levels).max() for k, table in truth.marginals.items()
    ]
    if truth.weights is not None:
        labels = (
            np.searchsorted(truth.cuts[1], columns[truth.cuts[0]]) if truth.cuts else problem.label(draws)
        )
        shares, due = np.bincount(labels, minlength=truth.weights.size) / len(draws), truth.weights
        lost, gaps = (
            due[(shares < 0.1 * due) & (due * len(draws) >= 10)].sum(),
            [*gaps, abs(shares - due).max()],
        )
    miss, error = result.log_evidence - truth.log_z, result.log_evidence_error
    score, unseen = miss / math.hypot(error, truth.error), summary["search"]["unseen_mass"]
    return Outcome(
        True, summary["likelihood_calls"], seconds, miss, error, score, max(gaps, default=0.0), lost, unseen
    )


def builders(folder: Path | None) -> dict:
    found = (
        {name: lambda make=make: as_problem(make()) for name, make in TARGETS.items()} | PUBLISHED | SIGNALS
    )
    if folder:
        theirs = runpy.run_path(str(folder / "exact" / "problems.py"))["PROBLEMS"]
        found |= {name: theirs[name] for name in WITH_PUBLIC_DATA}
    return found


def run(folder: Path | None, budgets: dict, name: str, seeds: range) -> list[Outcome]:
    problem = random_search(seeds[0]) if name == "random" else builders(folder)[name]()
    truth = problem.truth()
    return [attempt(problem, truth, seed, **budgets) for seed in seeds]


HEADS = ["Problem", "Converged", "Wrong", "ln Z within 2 errors", "Median error", "Worst miss in errors"]
HEADS += ["Lost mass within bound", "Median calls", "Median seconds"]


def row(name: str, outcomes: list[Outcome]) -> str:
    done = [outcome for outcome in outcomes if outcome.converged]
    cells = [
        f"{len(done)}/{len(outcomes)}",
        str(sum(o.wrong for o in done)),
        f"{sum(abs(o.score) <= 2 for o in done)}/{len(done)}",
        f"{np.median([o.error for o in done] or [math.nan]):.3f}",
        f"{max((o.score for o in done), key=abs, default=math.nan):+.1f}",
        f"{sum(o.lost <= o.unseen for o in done)}/{len(done)}",
        f"{np.median([o.calls for o in outcomes]):,.0f}",
        f"{np.median([o.seconds for o in outcomes]):.2f}",
    ]
    return f"| {name} | {' | '.join(cells)} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(["random", *builders(None)]))
    parser.add_argument("--problems", type=Path)
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=1001)
    parser.add_argument("--max-calls", type=float, default=2e7)
    parser.add_argument("--max-seconds", type=float, help="a run that takes longer counts as not converged")
    parser.add_argument("--jobs", type=int, default=1)
    options = parser.parse_args()
    seeds, jobs = range(options.first_seed, options.first_seed + options.seeds), []
    for name in options.names or [name for name in builders(options.problems) if name != NEEDLE]:
        jobs += [(name, seeds[k : k + 1]) for k in range(len(seeds))] if name == "random" else [(name, seeds)]
    print(f"| {' | '.join(HEADS)} |\n{'|---' * len(HEADS)}|")
    everything, budgets = [], {"max_calls": options.max_calls, "max_seconds": options.max_seconds}
    with concurrent.futures.ProcessPoolExecutor(options.jobs) as pool:
        results = pool.map(functools.partial(run, options.problems, budgets), *zip(*jobs))
        for (name, own), outcomes in zip(jobs, results):
            print(row(f"{name} {own[0]}" if name == "random" else name, outcomes), flush=True)
            everything += outcomes
    print(row("**All**", everything))


if __name__ == "__main__":
    main()
