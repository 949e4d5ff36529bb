"""The draws of `auto` are there at any time, and are replaced whole or not at all."""

import itertools
import os
import shutil

import numpy as np
import pytest

import niic
from niic.results import saved_run
from niic.runs import loop
from niic.storage.folder import Folder


class Killed(BaseException):
    """Leaves a run with no chance to tidy up."""


def contents(result):
    return result.samples.tobytes(), result.log_likelihood.tobytes(), result.log_evidence


@pytest.mark.parametrize("chain_format", ["text", "npy"])
def test_a_kill_at_any_renaming_leaves_the_old_draws_or_the_new(project, monkeypatch, chain_format):
    project.configure("auto", Chain_Format=chain_format, Search="quick")
    results, earlier = project.folder / "results", project.folder / "earlier"
    old = contents(niic.run(project.ini, results_dir="earlier"))
    shutil.copytree(earlier, results)
    new = contents(niic.run(project.ini, resume=True, target_ess=4000))
    expected, killed = project.output(), []

    # A copy of the folder just before a renaming is what a kill there would leave.
    def replace(source, destination, real=os.replace):
        if results in destination.parents:
            killed.append(shutil.copytree(results, project.folder / f"killed{len(killed)}"))
        real(source, destination)

    shutil.rmtree(results)
    shutil.copytree(earlier, results)
    with monkeypatch.context() as patch:
        patch.setattr(os, "replace", replace)
        niic.run(project.ini, resume=True, target_ess=4000)
    found = [contents(niic.load(folder)) for folder in killed]
    assert [each for each, _ in itertools.groupby(found)] == [old, new]
    for folder in killed[::4]:
        niic.run(project.ini, resume=True, target_ess=4000, results_dir=folder.name)
        assert project.output(folder.name) == expected
        assert [path.name for path in folder.glob(".*")] == [".lock"]
    niic.run(project.ini, overwrite=True, results_dir=killed[5].name, max_calls=10)
    assert [path.name for path in killed[5].glob(".*")] == [".lock"]


def test_a_reader_that_a_live_run_overtakes_gets_the_new_draws(project, monkeypatch):
    niic.run(project.configure("auto", Search="quick").ini)
    later = []

    def overtaken(path, *args, real=saved_run._chain, **keys):
        if path.name == "chain2.dat" and not later:
            later.append(None)
            later.append(contents(niic.run(project.ini, resume=True, target_ess=4000)))
        return real(path, *args, **keys)

    monkeypatch.setattr(saved_run, "_chain", overtaken)
    assert contents(niic.load(project.folder / "results")) == later[1]


def test_a_running_fit_shows_its_draws_long_before_a_checkpoint_is_due(project, monkeypatch, tmp_path):
    monkeypatch.setattr(loop, "FIRST_DRAWS_SECONDS", 0.0)
    seen = []

    def checkpoint(self, *args, real=Folder.checkpoint):
        real(self, *args)
        seen.append(niic.load(self.path))

    monkeypatch.setattr(Folder, "checkpoint", checkpoint)
    assert niic.run(project.configure("auto", Checkpoint_seconds=1000).ini).converged
    early = seen[1]
    assert (early.status, early.provisional, early.converged) == ("running", True, False)
    assert "provisional" in str(early) and np.isfinite(early.log_evidence)
    assert abs(early["a"].mean() - seen[-1]["a"].mean()) < seen[-1]["a"].std()
    early.export(tmp_path / "draws.csv")
    assert len((tmp_path / "draws.csv").read_text().splitlines()) == 1 + len(early.samples)
    assert {"corner", "trace", "tuning"} <= early.figures().keys()
    assert early.plot_corner().axes and early.plot_tuning().axes


def funnel(theta):
    return -0.5 * np.sum(theta[1:] ** 2) * np.exp(-theta[0]) - 0.5 * (theta.size - 1) * theta[0]


@pytest.mark.parametrize("seed", [1, 2, 3])
def test_converged_draws_are_kept_until_there_are_better_ones(tmp_path, seed):
    priors = {"v": niic.Normal(0, 1.5), **dict.fromkeys("abc", (-60, 60))}
    keys = {"seed": seed, "results_dir": tmp_path, "resume": True, "chain_format": "npy"}

    def least_ess(result):
        return min(each["ess"] for each in result.summary()["parameters"].values())

    first = niic.sample(funnel, priors, **keys)
    assert first.converged
    calls = first.run.report["likelihood_calls"]
    for more in (1000, calls // 4, calls):
        result = niic.sample(funnel, priors, target_ess=10**6, max_calls=calls + more, **keys)
        assert least_ess(result) >= 2000
