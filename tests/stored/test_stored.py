"""Results that an earlier version wrote, perhaps on another processor, still open and still resume."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import rig

import niic
from niic.storage import checkpoint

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


@pytest.mark.parametrize(
    "stored", sorted(Path(__file__).parent.glob("counting*")), ids=lambda path: path.name
)
def test_a_run_with_a_count_opens_and_resumes_from_the_command_line(stored, tmp_path):
    expected, result = json.loads((stored / "expected.json").read_text()), niic.load(stored / "results")
    assert result.summary()["counts"] == expected["counts"]
    assert result.given(1)["x"].mean() == pytest.approx(expected["mean"], rel=1e-12)

    folder = shutil.copytree(stored, tmp_path / "copy")
    outcome = rig.finish(rig.start([*rig.NIIC, "run", "--resume", "--set", "Target_ESS=2000"], folder))
    assert outcome.returncode == 0 and "Converged" in outcome.stdout and "probability" in outcome.stdout
    # Correct code is off by four errors about 1 time in 10,000.
    one, odds = niic.load(folder / "results").summary()["counts"][1], np.e * np.sqrt(2 * np.pi) / 10
    assert abs(one["probability"] - odds / (1 + odds)) < 4 * one["error"] < 0.05


def auto_copy(tmp_path, name="format1-auto", status=None):
    folder = shutil.copytree(Path(__file__).parent / name, tmp_path / "copy")
    found = checkpoint.read(folder / "results/checkpoint")
    if status:
        found.record.update(status=status, stopped_by=None)
        (folder / "results/checkpoint").write_bytes(checkpoint.encode(found))
        (folder / "results/run.json").write_text(json.dumps(found.record))
    return folder, found.record["report"]


@pytest.mark.parametrize("name", [path.name for path in FOLDERS if path.name.startswith("format1-auto")])
def test_auto_of_format_1_keeps_its_draws_calls_and_best_point_until_it_has_new_ones(tmp_path, name):
    folder, old = auto_copy(tmp_path, name)
    before = niic.load(folder / "results")
    for more in (0, 5):
        result = niic.run(folder / "input.ini", resume=True, max_calls=old["likelihood_calls"] + more)
        assert result.run.report["likelihood_calls"] == old["likelihood_calls"] + more
        assert result.run.report["best"]["log_likelihood"] >= old["best"]["log_likelihood"]
        np.testing.assert_array_equal(result.samples, before.samples)
        assert not result.converged
    if len(before.samples):
        assert result.log_evidence == before.log_evidence and "earlier version" in result.reasons[-1]
    result = niic.run(folder / "input.ini", resume=True)
    assert result.converged and result.log_likelihood.shape == (len(result.samples),)
    assert niic.run(folder / "input.ini", overwrite=True, max_calls=10).status == "stopped"


def test_the_points_of_auto_of_format_1_start_the_new_run(tmp_path):
    folder, old = auto_copy(tmp_path)
    niic.run(folder / "input.ini", resume=True, max_calls=old["likelihood_calls"])
    start = checkpoint.read(folder / "results/checkpoint").state["main.start"]
    # Away from the bounds a coordinate is the share of its range. These were the old run's draws.
    slopes, draws = -5 + 10 * start[:, 0], niic.load(folder / "results")["a"]
    assert len(start) > 50 and abs(np.median(slopes) - draws.mean()) < draws.std()


def test_a_finished_auto_of_format_1_is_left_alone_and_gives_way_only_to_converged_draws(tmp_path):
    folder, old = auto_copy(tmp_path, status="finished")

    def contents():
        return {path: path.read_bytes() for path in (folder / "results").glob("[!.]*") if path.is_file()}

    files, before = contents(), niic.load(folder / "results")
    assert niic.run(folder / "input.ini", resume=True).status == "finished"
    assert contents() == files
    budget = old["likelihood_calls"] + 30_000
    short = niic.run(folder / "input.ini", resume=True, target_ess=50_000, max_calls=budget)
    assert (
        short.status == "stopped"
        and "main.latest.edition" in checkpoint.read(folder / "results/checkpoint").state
    )
    np.testing.assert_array_equal(short.samples, before.samples)
    whole = niic.run(folder / "input.ini", resume=True, target_ess=50_000)
    assert whole.converged and len(whole.samples) >= 50_000
