"""kima on the data and priors of planets.py, with checks that its likelihood and priors are ours.

python benchmarks/beside_kima.py PROBLEMS hd10180 --steps 40000 --seeds 3        also toi-141

It also times both to the known signals: kima until one of its samples holds them all, which is before its
answer does, and niic until its provisional answer gives each a probability above one half.
"""

import argparse
import contextlib
import io
import runpy
import tempfile
import time
from pathlib import Path

import kima
import numpy as np
from kima.distributions import Fixed, LogUniform, Uniform
from planets import MODEL, Star, arguments, star
from scipy import stats

import niic

SIGNALS = {"toi-141": [1.009, 4.78], "hd10180": [5.7597, 16.355, 49.74, 122.76, 602, 2280]}
TOLERANCES = {"toi-141": 0.01, "hd10180": np.array([0.01, 0.01, 0.01, 0.02, 0.05, 0.15])}  # of the periods


def their_model(found: Star) -> kima.RVmodel:
    """kima's offsets are from the last instrument. Where the posterior is, their prior equals ours."""
    parts = [found.table[found.table[:, 3] == k].T.tolist() for k in np.unique(found.table[:, 3])]
    columns = list(zip(*parts))[:3] if len(parts) > 1 else parts[0][:3]
    names = {"instruments": [f"i{k}" for k in range(len(parts))]} if len(parts) > 1 else {}
    model = kima.RVmodel(fix=False, npmax=found.most, data=kima.RVData(*columns, **names))
    model.Cprior, model.Jprior = Uniform(-20, 20), Uniform(0, found.jitter)
    if len(parts) > 1:
        model.stellar_jitter_prior = Fixed(0)
        model.individual_offset_prior = [Uniform(-20, 20) for _ in parts[1:]]
    model.conditional.Pprior = LogUniform(*found.periods)
    model.conditional.Kprior, model.conditional.eprior = Uniform(0, found.amplitude), Uniform(0, 0.5)
    return model


def our_theta(sample: np.void, found: Star, epoch: float) -> np.ndarray:
    def column(stem: str) -> np.ndarray:
        return np.array([sample[name] for name in sample.dtype.names if name.rstrip("0123456789") == stem])

    periods, omega = column("P").clip(min=1e-9), column("w")
    longitudes = column("phi") + omega + 2 * np.pi * (found.table[:, 0].mean() - epoch) / periods
    orbits = np.column_stack([periods, column("K"), column("ecc"), omega, longitudes])
    offsets = np.append(column("offset"), 0) + sample["vsys"]
    jitters = np.append(column("jitter"), column("extra_sigma"))[-offsets.size :]
    return np.concatenate([orbits.ravel(), np.column_stack([offsets, jitters]).ravel(), [sample["Np"]]])


def timed(model: kima.RVmodel, steps: int, seed: int, **keys) -> tuple[float, np.ndarray]:
    begun = time.process_time()
    kima.run(model, steps=steps, seed=seed, print_thin=steps, **keys)
    return time.process_time() - begun, np.genfromtxt("sample.txt", names=True)


def has_signals(name: str, periods: np.ndarray) -> np.ndarray:
    return (abs(periods[..., None] / SIGNALS[name] - 1) < TOLERANCES[name]).any(axis=-2).all(axis=-1)


def prior_gap(found: Star) -> float:
    """Return the largest gap between a distribution function of kima's draws from its prior and ours."""
    samples = timed(their_model(found), 20_000, 1, max_num_levels=1)[1]
    priors = {"P1": stats.loguniform(*found.periods), "K1": stats.uniform(0, found.amplitude)}
    priors |= {"ecc1": stats.uniform(0, 0.5)} | dict.fromkeys(["w1", "phi1"], stats.uniform(0, 2 * np.pi))
    for name in samples.dtype.names:
        if name.startswith(("offset", "vsys", "jitter")):
            priors[name] = stats.uniform(0, found.jitter) if "jitter" in name else stats.uniform(-20, 40)
    counts = np.bincount(samples["Np"].astype(int)) / samples.size
    gaps = [
        stats.kstest(samples[name][samples["Np"] > 0], prior.cdf).statistic for name, prior in priors.items()
    ]
    return max(*gaps, abs(np.cumsum(counts - 1 / (found.most + 1))).max())


def our_time(folder: Path, name: str, seed: int) -> str:
    """Start afresh with ever more calls. The first tries also compile."""
    for calls in np.geomspace(2e5, 2e7, 21).astype(int).tolist():
        begun = time.process_time()
        result = niic.sample(
            **arguments(folder, name, None), seed=seed, max_calls=calls, threads=1, progress=False
        )
        likely = [each for each in result.summary()["signals"] or () if each["probability"] > 0.5]
        if has_signals(name, np.array([each["parameters"]["P"]["q50"] for each in likely])):
            return f"after {time.process_time() - begun:.1f} s and {calls:,} calls"
    return "never"


def report(name: str, found: Star, steps: int, seed: int) -> None:
    model, ours = their_model(found), runpy.run_path(str(MODEL))
    seconds, samples = timed(model, steps, seed)
    heights, data = np.loadtxt("sample_info.txt")[:, 1], ours["prepare"](found.table)
    thetas = np.array([our_theta(sample, found, model.data.M0_epoch) for sample in samples])
    gap = max(
        abs(ours["log_likelihood"](thetas[k], data) - heights[k]) for k in range(0, steps, steps // 100)
    )
    held = has_signals(name, thetas[:, : 5 * found.most : 5])
    with contextlib.redirect_stdout(io.StringIO()):
        result = kima.load_results(model)
    first = f"after {timed(their_model(found), held.argmax() + 1, seed)[0]:.1f} s" if held.any() else "never"
    shares = np.bincount(result.Np.astype(int), minlength=found.most + 1) / result.Np.size
    print(
        f"{name}-seed{seed}, {seconds:.0f} s: ln Z = {result.evidence:.2f}, {result.Np.size} effective draws"
    )
    print(f"  counts: {shares.round(2)}; best ln L {heights.max():.1f}; all signals {first}")
    print(f"  largest difference from our ln L: {gap:.1g}", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("problems", type=Path)
    parser.add_argument("name", choices=SIGNALS)
    parser.add_argument("--steps", type=int, default=40000)
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=101)
    options = parser.parse_args()
    found = star(options.problems, options.name)
    folder = options.problems.resolve()
    with tempfile.TemporaryDirectory() as scratch, contextlib.chdir(scratch):
        print(f"Largest gap between the priors' distribution functions: {prior_gap(found):.3f}")
        for seed in range(options.first_seed, options.first_seed + options.seeds):
            report(options.name, found, options.steps, seed)
            print(f"  niic has all signals {our_time(folder, options.name, seed)}", flush=True)


if __name__ == "__main__":
    main()
