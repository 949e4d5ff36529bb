"""The likelihood calls of `auto` and of its peers, on models whose calls are costly.

    python benchmarks/frugality.py PROBLEMS [NAME ...]

PROBLEMS holds costly/models.py, with its public data. The transit needs batman-package. The reference is a
run of niic with ten times the draws. A sampler is right if its ln Z is within 1 of that, its means within a
quarter of a standard deviation, and its deviations within 25%. A peer is stopped at ten times the calls of
niic.
"""

import argparse
import runpy
import signal
from pathlib import Path

import numpy as np
from costly import OWN
from samplers import ESS, SAMPLERS, Cube, TooManyCalls, as_loaded

import niic
from niic.algorithms.auto.space import Space

PUBLIC = ["lynx_hare", "k2_131", "transit"]
PEERS = ["nautilus", "pocomc", "dynesty", "ultranest"]


def judged(draws, weights, log_evidence, reference):
    """Return the cells of a row that compare weighted draws with the reference."""
    mean = np.average(draws, 0, weights)
    deviation, exact = np.sqrt(np.average((draws - mean) ** 2, 0, weights)), reference.samples.std(0)
    shift, width = abs((mean - reference.samples.mean(0)) / exact).max(), abs(deviation / exact - 1).max()
    miss = log_evidence - reference.log_evidence
    return f"{miss:+.2f} | {shift:.2f} | {width:.0%} | {abs(miss) < 1 and shift < 0.25 and width < 0.25}"


def out_of_time(*_):
    raise TimeoutError


def compare(name, model, options):
    settings = {"threads": 1, "progress": False}
    reference = niic.sample(**model, **settings, seed=1, target_ess=10 * ESS)
    results = [niic.sample(**model, **settings, seed=options.seed + k) for k in range(5)]
    result = sorted(results, key=lambda each: each.summary()["likelihood_calls"])[2]
    summary, cells = result.summary(), judged(result.samples, None, result.log_evidence, reference)
    calls, ess = summary["likelihood_calls"], min(each["ess_bulk"] for each in summary["parameters"].values())
    print(f"| {name} | niic, the median of five | {calls:,} | {ess:,.0f} | {cells} |", flush=True)

    log_likelihood, priors = as_loaded(**model)
    space = Space(priors.standard())

    def thetas(points):
        return space.thetas(space.quantiles(space.columns, points))

    for peer in options.peers:
        cube = Cube(lambda u: np.fmax(log_likelihood(thetas(u[None])[0]), -np.inf), space.size, 10 * calls)
        signal.alarm(options.max_seconds)
        try:
            answer = SAMPLERS[peer](cube, options.seed)
        except (TooManyCalls, TimeoutError) as stop:
            print(f"| {name} | {peer} | stopped at {cube.calls:,}: {type(stop).__name__} |", flush=True)
            continue
        finally:
            signal.alarm(0)
        cells = judged(thetas(answer.draws[0]), answer.weights, answer.log_evidence, reference)
        print(f"| {name} | {peer} | {answer.calls:,} | {answer.ess:,.0f} | {cells} |", flush=True)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*PUBLIC, *OWN])
    parser.add_argument("--peers", nargs="*", default=PEERS, choices=PEERS)
    parser.add_argument("--seed", type=int, default=2001)
    parser.add_argument("--max-seconds", type=int, default=0, help="of each peer's run; 0 sets no limit")
    options = parser.parse_args()
    signal.signal(signal.SIGALRM, out_of_time)
    models = runpy.run_path(str(options.folder / "costly" / "models.py")) | OWN
    heads = ["Problem", "Sampler", "Calls", "ESS", "Miss of ln Z", "Worst mean", "Worst deviation", "Right"]
    print(f"| {' | '.join(heads)} |\n{'|---' * len(heads)}|")
    for name in options.names:
        compare(name, models[name](), options)


if __name__ == "__main__":
    main()
