"""Solve real problems with default settings, and print each result beside its reference.

python benchmarks/real.py FOLDER                              every problem, one seed
python benchmarks/real.py FOLDER hd164922 --seeds 10 --dynesty
python benchmarks/real.py FOLDER fit_orbit --seeds 10 --max-calls 4e6
python benchmarks/real.py FOLDER 'eprv3-*' --seeds 3

problems.py says what FOLDER holds. Times leave out compiling.
"""

import argparse
import fnmatch
import math
import statistics
import time

import numpy as np
import problems
from samplers import as_loaded

import niic

QUICK = ["k2-24", "eprv3-1-0", "kidscore_momiq", "BoxBOD"]


def show(checks):
    """Print the checks, and return whether all were met."""
    for what, found, reference, passed in checks:
        mark = "" if passed is None else "ok" if passed else "MISSED"
        print(f"    {what:42} {found:12.7g}   {reference:32} {mark}")
    return all(check.passed is None or check.passed for check in checks)


def run_niic(name, problem, seeds, **settings):
    niic.sample(**problem.arguments, seed=1, max_calls=50_000, progress=False)
    solved, wrong, calls, times, evidences = 0, 0, [], [], []
    for seed in seeds:
        start = time.perf_counter()
        result = niic.sample(**problem.arguments, seed=seed, progress=False, **settings)
        times.append(time.perf_counter() - start)
        summary = result.summary()
        calls.append(summary["likelihood_calls"])
        verdict = "converged" if result.converged else "not converged"
        if result.log_evidence is not None:
            verdict += f", ln Z = {result.log_evidence:.3f} ± {result.log_evidence_error:.3f}"
        print(f"{name}, seed {seed}: {calls[-1]:,} calls, {times[-1]:.2f} s, {verdict}", flush=True)
        if len(result.samples):
            right = show(problem.compare(result))
            solved += result.converged and right
            wrong += result.converged and not right
        else:
            print(f"    stopped before its first draws; best ln L {summary['best']['log_likelihood']}")
        if result.converged:
            evidences.append(result.log_evidence)
    spread = f"{np.ptp(evidences):.3f}" if len(evidences) > 1 else "-"
    middle = f"{statistics.median(calls):12,.0f} {statistics.median(times):8.2f}"
    return f"{name:28} {solved:3}/{len(seeds):<3} {wrong:6} {middle} {spread:>10}"


def run_dynesty(problem, function, label, seeds):
    """Run dynesty's static sampler with its defaults, on one core, on the likelihood as niic compiles it."""
    import dynesty

    log_likelihood, priors = as_loaded(function, problem.arguments["priors"], problem.arguments["data"])
    lower, upper = priors.bounds.T
    logarithmic = np.array([prior["kind"] == "log-uniform" for prior in priors.describe()])
    ratio = np.where(logarithmic, upper / np.where(logarithmic, lower, 1.0), 1.0)
    periodic = [k for k, period in enumerate(priors.periods) if period]

    def transform(u):
        return np.where(logarithmic, lower * ratio**u, lower + (upper - lower) * u)

    solved, calls, times = 0, [], []
    for seed in seeds:
        rng, start = np.random.default_rng(seed), time.process_time()
        sampler = dynesty.NestedSampler(log_likelihood, transform, lower.size, periodic=periodic, rstate=rng)
        sampler.run_nested(print_progress=False)
        times.append(time.process_time() - start)
        calls.append(sampler.ncall)
        results = sampler.results
        evidence = f"ln Z = {results.logz[-1]:.2f} ± {results.logzerr[-1]:.2f}"
        print(f"{label}, seed {seed}: {calls[-1]:,} calls, {times[-1]:.1f} s, {evidence}", flush=True)
        solved += show(problems.hd_checks(results.samples_equal(rng), results.logz[-1]))
    middle = f"{statistics.median(calls):12,.0f} {statistics.median(times):8.2f}"
    return f"{label:28} {solved:3}/{len(seeds):<3} {len(seeds) - solved:6} {middle} {'-':>10}"


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder")
    parser.add_argument(
        "names", nargs="*", default=["*"], help=f"patterns among {', '.join(problems.BUILDERS)}"
    )
    parser.add_argument("--seeds", type=int, default=1, help="how many")
    parser.add_argument("--first-seed", type=int, default=1)
    parser.add_argument("--threads", type=int)
    parser.add_argument("--max-calls", type=float, default=math.inf)
    parser.add_argument(
        "--dynesty", type=int, nargs="?", const=3, default=0, metavar="SEEDS", help="on hd164922"
    )
    parser.add_argument("--quick", action="store_true", help=f"only {', '.join(QUICK)}")
    options = parser.parse_args()
    patterns = QUICK if options.quick else options.names
    names = [name for name in problems.BUILDERS if any(fnmatch.fnmatch(name, each) for each in patterns)]
    if not names:
        parser.error("no problem has such a name")
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    budget = {"max_calls": int(options.max_calls)} if options.max_calls < math.inf else {}

    rows = []
    for name in names:
        problem = problems.load(options.folder, name)
        if seeds:
            rows.append(run_niic(name, problem, seeds, threads=options.threads, **budget))
        if name == "hd164922" and options.dynesty:
            theirs = range(options.first_seed, options.first_seed + options.dynesty)
            rows.append(
                run_dynesty(problem, problems.hd_newton_likelihood, "dynesty, Newton's solver", theirs)
            )
            rows.append(run_dynesty(problem, problems.hd_likelihood, "dynesty, same likelihood", theirs))
    print("\nSolved: converged and right. Wrong: converged but missed. Calls and seconds are medians.")
    print(
        f"{'':28} {'solved':>7} {'wrong':>6} {'calls':>12} {'seconds':>8} {'ln Z range':>10}", *rows, sep="\n"
    )


if __name__ == "__main__":
    main()
