"""Results that an earlier version wrote, perhaps on another processor, still open and still resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import niic

FOLDERS = sorted(Path(__file__).parent.glob("format*"))
every_folder = pytest.mark.parametrize("stored", FOLDERS, ids=lambda path: path.name)


def test_both_algorithms_are_stored():
    assert {"format1-auto", "format1-classic"} <= {path.name for path in FOLDERS}


@every_folder
def test_it_opens(stored):
    expected = json.loads((stored / "expected.json").read_text())
    result = niic.load(stored / "results", burn=0)
    assert (result.status, result.names) == (expected["status"], ["a", "b", "noise"])
    assert len(result.samples) == expected["draws"]
    if expected["draws"]:
        assert result.samples.mean(0) == pytest.approx(expected["means"], rel=1e-12)
    assert ("noise" if expected["draws"] else "no draws") in str(result)


@every_folder
def test_it_resumes_to_the_right_posterior(stored, tmp_path, capsys):
    folder = shutil.copytree(stored, tmp_path / "copy")
    before = {path.name: path.read_bytes() for path in (folder / "results").glob("*.dat")}
    longer = {"n_iter": 2_000_000} if stored.name.endswith("classic") else {"target_ess": 3000}
    result = niic.run(folder / "input.ini", resume=True, progress=True, **longer)
    said = capsys.readouterr().err
    assert result.status == "finished" and "Resuming" in said and "checkpoint before" not in said
    assert (result.log_evidence is None) == stored.name.endswith("classic")
    assert all((folder / "results" / name).read_bytes().startswith(old) for name, old in before.items())

    # Under wide flat priors the posterior mean is the least-squares fit. False alarms: about 1 in 10^6.
    x, y = np.loadtxt(folder / "data.dat").T
    for name, exact in zip("ab", np.polyfit(x, y, 1)):
        found = result.summary()["parameters"][name]
        assert found["ess"] > 200 and abs(found["mean"] - exact) < 5 * found["sd"] / found["ess"] ** 0.5
