"""Write a small project of each algorithm, with its results, as this version of niic stores them.

    PYTHONPATH=benchmarks python tests/stored/write.py

Every later version must open and resume these folders. Run this for a new format, and leave the old ones.
"""

import itertools
import json
import shutil
from pathlib import Path

import rig

import niic
from niic.storage.layout import FORMAT

KEYS = {
    "classic": {"N_iter": 12_000, "N_beta": 3, "N_stoptune": 8000, "i_save_begin": 8000, "Thin": 40},
    "auto": {"Target_ESS": 100, "Chain_Format": "npy"},
}
COUNTING = {
    "input.ini": "Algorithm: auto\ninit_rand_seed: 1\nTarget_ESS: 100\nChain_Format: npy\n",
    "user_logll.py": "def log_likelihood(n, x):\n    return sum([1.0 - x[k] ** 2 / 2 for k in range(n)])\n",
    "user_prior.py": 'from niic import Integer, Vector\n\nEXCHANGEABLE, COUNT = [("x",)], "n"\n\n\n'
    'def priors(ini):\n    return {"n": Integer(0, 1), "x": Vector((-5, 5), 1)}\n',
}


def write_counting(folder):
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir()
    for name, text in COUNTING.items():
        (folder / name).write_text(text)
    result = niic.run(folder / "input.ini", max_calls=9000, progress=False)
    (folder / "results/checkpoint.previous").unlink()
    expected = {"counts": result.summary()["counts"], "mean": result.given(1)["x"].mean()}
    (folder / "expected.json").write_text(json.dumps(expected) + "\n")


if __name__ == "__main__":
    write_counting(Path(__file__).parent / f"counting-format{FORMAT}")
    for algorithm, keys in KEYS.items():
        folder = Path(__file__).parent / f"format{FORMAT}-{algorithm}"
        shutil.rmtree(folder, ignore_errors=True)
        project = rig.Project(folder, algorithm, **keys)
        # Stopping soon after the first draws keeps the folder small.
        for calls in itertools.count(1000, 1000):
            result = niic.run(project.ini, resume=True, max_calls=calls, progress=False).discard(0)
            if len(result.samples) >= 200 or result.status == "finished":
                break
        (folder / "results/checkpoint.previous").unlink()
        expected = {
            "status": result.status,
            "draws": len(result.samples),
            "means": list(result.samples.mean(0)),
        }
        (folder / "expected.json").write_text(json.dumps(expected) + "\n")
