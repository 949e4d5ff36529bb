"""How many likelihood calls does `auto` need for a right answer, and how good is its answer at half of them?

    python benchmarks/calls.py PROBLEMS [NAME ...] [--search quick] [--half] [--refit]

PROBLEMS holds costly/models.py, with its public data. The transit needs batman-package.
"""

import argparse
import runpy
import time
from pathlib import Path

import numpy as np
import targets

import niic

# ln Z of the costly models, on which two methods agree to 0.02.
COSTLY = {"lynx_hare": 18.97, "k2_131": -256.62, "transit": 11383.97}
EXACT = {
    "regression": targets.regression,
    "two-gaussians-10": targets.two_gaussians,
    "gaussian-50": targets.TARGETS["gaussian-50"],
    "gaussian-100": lambda: targets.gaussian(100, 1e-2),
    "gaussian-300": lambda: targets.gaussian(300, 1e-1),
}


def load(folder, name):
    """Return the arguments of `niic.sample`, ln Z and its error."""
    if name in COSTLY:
        return runpy.run_path(str(folder / "costly" / "models.py"))[name](), COSTLY[name], 0.02
    known = EXACT[name]()
    return (
        {"log_likelihood": known.log_likelihood, "priors": known.priors, "data": known.data},
        known.log_evidence,
        0.0,
    )


def shift_at_half(arguments, result, calls):
    """Return the largest shift of a mean, in standard deviations, if the run stops at half of its calls."""
    early = niic.sample(**arguments, max_calls=calls // 2).samples
    return (
        abs((early.mean(0) - result.samples.mean(0)) / result.samples.std(0)).max() if len(early) else np.inf
    )


def refitted(model, seed):
    """Return the same model with data that differ by 1%, or else a prior, and a start from the old fit."""
    start, changed = niic.sample(**model, seed=seed, progress=False, threads=1), {}
    if isinstance(model.get("data"), np.ndarray):
        noise = np.random.default_rng(seed).normal(size=model["data"].shape)
        changed["data"] = model["data"] * (1 + 0.01 * noise)
    else:
        name, (low, high) = next(each for each in model["priors"].items() if isinstance(each[1], tuple))
        changed["priors"] = model["priors"] | {name: (low, high + 0.2 * (high - low))}
    return model | changed | {"start": start}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="*", default=[*EXACT, *COSTLY])
    parser.add_argument("--search", default="normal")
    parser.add_argument("--half", action="store_true")
    parser.add_argument("--refit", action="store_true", help="ln Z is then unknown, and is not checked")
    parser.add_argument("--seeds", type=int, default=10)
    options = parser.parse_args()
    print(f"| Problem | Right | Median calls | Median seconds | Worst shift at half |\n{'|---' * 5}|")
    for name in options.names:
        (model, log_evidence, error), rows = load(options.folder, name), []
        for seed in range(2001, 2001 + options.seeds):
            arguments = refitted(model, seed) if options.refit else model
            arguments = arguments | {"seed": seed, "search": options.search, "progress": False, "threads": 1}
            begun = time.process_time()
            result = niic.sample(**arguments)
            seconds, calls = time.process_time() - begun, result.summary()["likelihood_calls"]
            right = abs(result.log_evidence - log_evidence) < 4 * np.hypot(result.log_evidence_error, error)
            rows.append(
                [
                    result.converged and (right or options.refit),
                    calls,
                    seconds,
                    shift_at_half(arguments, result, calls) if options.half else np.nan,
                ]
            )
        right, calls, seconds, shifts = np.array(rows).T
        cells = f"{right.sum():.0f}/{right.size} | {np.median(calls):,.0f} | {np.median(seconds):.2f}"
        print(f"| {name} | {cells} | {shifts.max():.2f} |", flush=True)


if __name__ == "__main__":
    main()
