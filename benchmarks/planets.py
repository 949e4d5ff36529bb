"""How many planets? One run with a count on each public data set, and what to compare it with.

python benchmarks/planets.py PROBLEMS toi-141 --seeds 3       also eprv3-1, eprv3-2, eprv3-3 and hd10180
python benchmarks/planets.py PROBLEMS eprv3-1 --fixed 0 1 2   runs of those fixed sizes instead
python benchmarks/planets.py PROBLEMS hd10180 --max-calls 5e5 the provisional answer after so many calls

PROBLEMS holds eprv3/, and planets/ with rvs_toi141.dat from juliet and HD10180.kms.rv from kima.
"""

import argparse
import runpy
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import problems

import niic

MODEL = Path(__file__).parents[1] / "examples" / "radial_velocity" / "user_logll.py"


class Star(NamedTuple):
    table: np.ndarray  # time, velocity, error and instrument
    periods: tuple[float, float]
    amplitude: float  # the largest, as is the next
    jitter: float
    most: int  # planets


def star(folder: Path, name: str) -> Star:
    if name == "toi-141":
        rows = np.loadtxt(folder / "planets" / "rvs_toi141.dat", str)
        table = np.column_stack([rows[:, :3].astype(float), np.unique(rows[:, 3], return_inverse=True)[1]])
        return Star(table, (0.5, 100), 20, 15, 4)
    times, velocities, errors = np.loadtxt(folder / "planets" / "HD10180.kms.rv", usecols=(0, 1, 2)).T
    return Star(
        np.column_stack([times, 1000 * (velocities - 35.53), 1000 * errors, 0 * times]), (1.1, 1e4), 10, 10, 8
    )


def arguments(folder: Path, name: str, fixed: int | None) -> dict:
    """Return those of `niic.sample`. A fixed size is an ordinary model, with no count."""
    if name.startswith("eprv3"):
        most = 3 if fixed is None else fixed
        found = problems.load(folder, f"{name}-{most}").arguments
    else:
        table, periods, amplitude, jitter, most = star(folder, name)
        most, model, angle = most if fixed is None else fixed, runpy.run_path(str(MODEL)), problems.ANGLE
        priors, blocks = problems.planets(
            most, P=niic.LogUniform(*periods), K=(0, amplitude), e=(0, 0.5), w=angle, lam=angle
        )
        for k in range(int(table[:, 3].max()) + 1):
            priors |= {f"offset{k}": (-20, 20), f"jitter{k}": (0, jitter)}
        found = {"log_likelihood": model["log_likelihood"], "priors": priors | {"n": most}}
        found |= {"data": model["prepare"](table), "exchangeable": blocks or None}
    if fixed is None:
        found |= {"priors": found["priors"] | {"n": niic.Integer(0, most)}, "count": "n"}
    return found


def describe(result: niic.Result) -> str:
    summary, verdict = result.summary(), "converged" if result.converged else "NOT converged"
    lines = [f"{verdict} in {summary['likelihood_calls']:,} calls"]
    lines[0] += f", ln Z = {result.log_evidence:.3f} ± {result.log_evidence_error:.3f}"
    for each in filter(lambda each: each["log_evidence"], summary["counts"] or ()):
        evidence = "ln Z = {value:.3f} ± {error:.3f}".format(**each["log_evidence"])
        lines.append("{count}: {probability:.3f} ± {error:.3f}, ".format(**each) + evidence)
    for each in summary["signals"] or ():
        period = each["parameters"]["P"]
        lines.append(
            f"{period['q50']:.5g} d: {each['probability']:.2f}, {len(period.get('peaks', [0]))} peaks"
        )
    return "\n  ".join(lines)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", type=Path)
    parser.add_argument("names", nargs="+")
    parser.add_argument("--fixed", type=int, nargs="+", default=[None])
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=101)
    parser.add_argument("--max-calls", type=float, default=2e8)
    parser.add_argument("--threads", type=int, default=1)
    parser.add_argument("--keep", type=Path, help="a folder for the results, from which they resume")
    options = parser.parse_args()
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for name, fixed in ((name, fixed) for name in options.names for fixed in options.fixed):
            label, begun = f"{name}{'' if fixed is None else f'-{fixed}'}-seed{seed}", time.process_time()
            keys = {"results_dir": options.keep / label, "resume": True} if options.keep else {}
            keys |= {"seed": seed, "max_calls": options.max_calls, "threads": options.threads}
            result = niic.sample(**arguments(options.problems, name, fixed), **keys, progress=False)
            print(f"{label}, {time.process_time() - begun:.0f} s: {describe(result)}", flush=True)


if __name__ == "__main__":
    main()
