"""However a run is stopped, it goes on to the bytes of an unbroken one, or is refused."""

import os
import random
import shutil
import time

import pytest
import rig

import niic
from niic.runs import job
from niic.storage import files

EVERY_KIND = pytest.mark.parametrize(
    ("algorithm", "chain_format"), [(a, f) for a in ("classic", "auto") for f in ("text", "npy")]
)


class Killed(BaseException):
    """Leaves a run with no chance to tidy up."""


def unbroken(project, **keys):
    niic.run(project.ini, results_dir="unbroken", **keys)
    return project.output("unbroken")


def flip_a_byte(path, place=0.5):
    content = bytearray(path.read_bytes())
    content[int(place * (len(content) - 1))] ^= 1
    path.write_bytes(content)


@EVERY_KIND
def test_stops_at_any_point_and_half_written_rows_change_nothing(project, algorithm, chain_format):
    project.configure(algorithm, Chain_Format=chain_format)
    expected = unbroken(project)
    total = expected["report"]["likelihood_calls"]
    for i, share in enumerate([0, 0.02, 0.1, 0.11, 0.35, 0.6, 0.85, 0.97]):
        result = niic.run(project.ini, resume=True, max_calls=max(int(share * total), 1), threads=1 + i % 3)
        assert (result.status, result.converged, project.record()["stopped_by"]) == (
            "stopped",
            False,
            "Max_calls",
        )
        for path in (project.folder / "results").glob("*.*"):
            if path.name in project.record()["files"]:
                path.write_bytes(path.read_bytes() + b"1.2345")
    assert niic.run(project.ini, resume=True).status == "finished"
    assert project.output() == expected


@pytest.mark.parametrize("algorithm", ["classic", "auto"])
def test_max_calls_stops_at_the_same_step_however_the_legs_are_cut(project, algorithm, monkeypatch):
    project.configure(algorithm, Max_calls=12_345)
    expected = unbroken(project)
    assert 12_345 - 200 < expected["report"]["likelihood_calls"] <= 12_345
    monkeypatch.setattr("niic.runs.loop.LEG_SECONDS", 1e-9)
    niic.run(project.ini)
    assert project.output() == expected


@pytest.mark.parametrize(
    ("algorithm", "key", "values"),
    [("classic", "n_iter", (500, 1000, 1234, 3000)), ("auto", "target_ess", (400, 20_000))],
)
def test_a_finished_run_is_extended_after_the_project_has_moved(project, tmp_path, algorithm, key, values):
    project.configure(algorithm)
    # `auto` plans its draws for its goal, so its bytes depend on the goals that came before.
    for value in values if algorithm == "auto" else values[-1:]:
        expected = unbroken(project, resume=True, **{key: value})
    for value in values[:-1]:
        assert niic.run(project.ini, resume=True, **{key: value}).status == "finished"
    assert project.output() != expected
    project.folder = project.folder.rename(tmp_path / "moved")
    (project.folder / "results").rename(project.folder / "renamed")
    for _ in range(2):
        niic.run(project.folder / "input.ini", resume=True, results_dir="renamed", **{key: values[-1]})
        assert project.output("renamed") == expected


def test_a_run_keeps_its_defaults_when_a_newer_version_changes_them(project, monkeypatch):
    expected = unbroken(project)
    niic.run(project.ini, max_calls=5000)

    def newer(*args, real=job.ini.read):
        file = real(*args)
        object.__setattr__(file.settings, "ar_best", 0.4)
        return file

    monkeypatch.setattr(job.ini, "read", newer)
    niic.run(project.ini, resume=True)
    assert project.output() == expected


def test_a_fresh_seed_is_kept_on_resuming(project):
    niic.run(project.ini, seed=0, max_calls=5000)
    niic.run(project.ini, seed=0, resume=True)
    assert project.output() == unbroken(project, seed=project.record()["seed"])


@pytest.mark.parametrize("algorithm", ["classic", "auto"])
def test_a_changed_input_is_refused_by_name_and_nothing_is_touched(project, algorithm):
    project.configure(algorithm)
    niic.run(project.ini, max_calls=9000)
    before = project.everything()

    def refused(message, **keys):
        with pytest.raises(niic.InputError, match=message):
            niic.run(project.ini, resume=True, **keys)
        assert project.everything() == before

    refused("the prior of b has changed", b_max=11)
    refused("init_rand_seed was 7 and is now 8", seed=8)
    refused("Chain_Format was text and is now npy", chain_format="npy")
    refused("Algorithm was", algorithm={"auto": "classic", "classic": "auto"}[algorithm])
    if algorithm == "classic":
        refused("N_swap was 7 and is now 2; Thin was 1 and is now 2", n_swap=2, thin=2)
        refused("N_iter was 3000 and is now 2000, but may only rise", n_iter=2000)
    else:
        refused("Target_ESS was 400 and is now 300, but may only rise", target_ess=300)
    data = (project.folder / "data.dat").read_text()
    (project.folder / "data.dat").write_text(data.replace("0.0000", "0.0001", 1))
    refused("the data has changed")
    (project.folder / "data.dat").write_text(data)
    project.model.write_text(rig.LINE_FIT.replace("-0.5", "-0.6"))
    refused("the model has changed")


def test_an_edit_to_a_file_that_the_model_reads_is_refused(project):
    scale = project.folder / "scale.txt"
    project.model.write_text(
        rig.LINE_FIT.replace("-0.5", "SCALE") + f"SCALE = np.loadtxt({str(scale)!r}).item()\n"
    )
    scale.write_text("-0.5")
    niic.run(project.ini, max_calls=9000)
    scale.write_text("-0.6")
    with pytest.raises(niic.InputError, match="the model has changed"):
        niic.run(project.ini, resume=True)


@EVERY_KIND
@pytest.mark.parametrize(
    "damage", [flip_a_byte, os.unlink, lambda path: os.truncate(path, 700)], ids=["flipped", "lost", "cut"]
)
def test_a_damaged_checkpoint_falls_back_and_two_are_refused(
    project, capsys, algorithm, chain_format, damage
):
    project.configure(algorithm, Chain_Format=chain_format)
    expected, results = unbroken(project), project.folder / "results"
    for share in (0.8, 0.9):
        niic.run(project.ini, resume=True, max_calls=int(share * expected["report"]["likelihood_calls"]))
    damage(results / "checkpoint")
    niic.run(project.ini, resume=True)
    assert "Going on from the checkpoint before it" in capsys.readouterr().err
    assert project.output() == expected

    damage(results / "checkpoint")
    damage(results / "checkpoint.previous")
    before = project.everything()
    with pytest.raises(niic.InputError, match=r"checkpoint is .*, and checkpoint\.previous is .*overwrite="):
        niic.run(project.ini, resume=True)
    assert project.everything() == before


@pytest.mark.parametrize(
    "damage", [lambda path: flip_a_byte(path, 0.999), lambda path: os.truncate(path, 99)]
)
def test_a_chain_file_that_lost_rows_is_rewritten_or_refused(project, damage):
    expected = unbroken(project)
    niic.run(project.ini, max_calls=20_000)
    damage(project.folder / "results/chain3.dat")
    niic.run(project.ini, resume=True)  # the first checkpoint counts on no row
    assert project.output() == expected
    (project.folder / "results/chain3.dat").unlink()
    niic.run(project.ini, resume=True, results_dir="unbroken")
    (project.folder / "unbroken/chain3.dat").unlink()
    with pytest.raises(niic.InputError, match=r"chain3\.dat is missing or shorter"):
        niic.run(project.ini, resume=True, results_dir="unbroken")


def die_at_rename(monkeypatch, count):
    """Kill the run just before its `count`-th renaming of a file. Every change of state is one."""
    renames = iter(range(count))

    def replace(source, destination, real=os.replace):
        if "results" in str(destination) and next(renames, None) is None:
            raise Killed
        real(source, destination)

    monkeypatch.setattr(files.os, "replace", replace)


@pytest.mark.parametrize("count", range(8))
def test_a_kill_while_overwriting_or_before_the_first_checkpoint(project, monkeypatch, count):
    expected = unbroken(project)
    niic.run(project.ini, max_calls=5000)
    with monkeypatch.context() as patch, pytest.raises(Killed):
        die_at_rename(patch, count)
        niic.run(project.ini, overwrite=True, checkpoint_seconds=1e-3)
    niic.run(project.ini, resume=True)
    assert project.output() == expected


def test_rows_reach_the_disk_before_the_checkpoint_that_counts_on_them(project, monkeypatch):
    events = []
    monkeypatch.setattr(os, "fsync", lambda descriptor: events.append(os.fstat(descriptor).st_ino))
    monkeypatch.setattr(os, "replace", lambda a, b, real=os.replace: (real(a, b), events.append(b.name)))
    niic.run(project.ini)
    results = project.folder / "results"
    first, last = (i for i, event in enumerate(events) if event == "checkpoint")
    needed = [results / "checkpoint", *results.glob("*chain*"), results / "swap_rates.dat"]
    assert {path.stat().st_ino for path in needed} <= set(events[first:last])
    assert results.stat().st_ino in events[events.index("run.json", last) :]


@EVERY_KIND
def test_real_kills_at_random_moments(project, algorithm, chain_format):
    endless = {"N_iter": 10**7} if algorithm == "classic" else {"Target_ESS": 10**8}
    project.configure(
        algorithm, Chain_Format=chain_format, Checkpoint_seconds=0.003, Max_seconds=99, **endless
    )
    project.write_data(5000)
    rng = random.Random(algorithm + chain_format)
    for _ in range(3):
        calls = project.calls()
        process = project.start("--resume", "--threads", str(rng.randint(1, 2)))
        rig.wait_until(lambda calls=calls: project.calls() > calls, process)
        time.sleep(rng.uniform(0, 0.05))
        rig.kill(process)
    budget = 2 * project.calls() + 100_000
    niic.run(project.ini, resume=True, max_calls=budget)
    assert project.output() == unbroken(project, max_calls=budget, checkpoint_seconds=60)
    shutil.rmtree(project.folder)
