"""Results with known contents, written without the sampler, in niic's layout or Nii-C's."""

import json

import numpy as np

from niic.priors.entries import UNBOUNDED
from niic.results.result import Result

COMB_PERIODS, COMB_WEIGHTS = np.array([4.761, 4.773, 4.786]), [0.3, 0.6, 0.1]


def rows(thetas, first=1, thin=1, log_posterior=None):
    """Return a chain's rows for these draws, shape (n, n_parm)."""
    if log_posterior is None:
        log_posterior = np.zeros(len(thetas))
    moved = np.concatenate([[0], np.diff(thetas, axis=0).any(axis=1).cumsum()])[: len(thetas)]
    return np.column_stack([thetas, log_posterior, first + thin * np.arange(len(thetas)), moved])


def as_text(rows):
    line = "%.12e  " * (rows.shape[1] - 3) + "%f  %d  %d  \n"
    return line * len(rows) % tuple(rows.ravel().tolist())


def gaussian(chains=1, n=2000, n_parm=2, seed=0, **options):
    """Return chains of independent draws from a unit normal."""
    draws = np.random.default_rng(seed).normal(size=(chains, n, n_parm))
    return [rows(thetas, log_posterior=-0.5 * (thetas**2).sum(axis=1), **options) for thetas in draws]


def record(chains, algorithm="classic", names=None, priors=(), settings=(), report=(), **top):
    names = names or [f"x{i}" for i in range(chains[0].shape[1] - 3)]
    betas = [1.0] * len(chains)
    return {
        "format": 1,
        "algorithm": algorithm,
        "status": "finished",
        "stopped_by": None,
        "settings": {"target_ess": 2000, "n_swap": 1, "chain_format": "text", **dict(settings)},
        "names": names,
        "priors": [{"name": name, **UNBOUNDED, **dict(priors).get(name, {})} for name in names],
        "exchangeable": [],
        "hashes": {"data": "same"},
        "chains": [{"file": f"chain{k}.dat", "beta": 1.0} for k in range(len(chains))],
        "report": {"betas": betas, "ladder": betas, "tuning_end": 0, "reasons": [], **dict(report)},
        **top,
    }


def in_memory(chains, history=None, **options):
    return Result.from_memory(record(chains, **options), dict(enumerate(chains)), history or {})


def write(folder, chains, **options):
    folder.mkdir(exist_ok=True)
    (folder / "run.json").write_text(json.dumps(record(chains, **options)))
    for k, chain in enumerate(chains):
        (folder / f"chain{k}.dat").write_text(as_text(chain))
    return folder


def append_as_nii_c(folder, chains, betas, stack, tuned_stacks=0, name="chain{}.dat"):
    """Add a run to `folder` as Nii-C would, with a random first row and widths that change at first."""
    folder.mkdir(exist_ok=True)
    n_parm, stacks = chains[0].shape[1] - 3, int(chains[0][-1, -2]) // stack

    def add(file, text):
        with (folder / file).open("a") as handle:
            handle.write(text)

    add("Beta_Values_in_stack.dat", ("".join(f"{beta:f} " for beta in betas) + "\n") * stacks)
    for k, chain in enumerate(chains):
        add(name.format(k), as_text(np.array([[1000.0] * n_parm + [-1e9, 0, 0]])) + as_text(chain))
        widths = [1.0] + [1.0 + min(s, tuned_stacks) for s in range(stacks)]
        add(f"gaussian_prop.chain{k}", "".join(f"{width:.12e}   " * n_parm + "\n" for width in widths))
    return folder


def comb(chains=4, n=2000):
    """Return chains of which x0 has three peaks, and x1 has one."""
    rng = np.random.default_rng(0)
    z, peak = rng.normal(size=(chains, n, 2)), rng.choice(3, (chains, n), p=COMB_WEIGHTS)
    heights = np.log(COMB_WEIGHTS)[peak] - 0.5 * (z**2).sum(axis=2)
    thetas = np.stack([COMB_PERIODS[peak] + 0.0008 * z[..., 0], z[..., 1]], axis=-1)
    return [rows(each, log_posterior=height) for each, height in zip(thetas, heights)]
