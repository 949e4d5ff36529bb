"""What a run writes, and what it leaves alone."""

import json
import os
import re
import shutil
from pathlib import Path

import numpy as np
import pytest

import niic
from niic.inputs import ini
from niic.storage import figures, space

E12, F = r"-?\d\.\d{12}e[+-]\d\d", r"-?\d+\.\d{6}"


def lines(project, name):
    return (project.folder / "results" / name).read_text().splitlines(keepends=True)


def test_every_file_has_the_layout_of_nii_c(project):
    niic.run(project.ini, i_save_begin=1000, n_beta=3, init_gp_ratio=0.1)
    layouts = {
        **{f"chain{k}.dat": (rf"({E12}  ){{3}}{F}  \d+  \d+  \n", 2001) for k in range(3)},
        **{f"gaussian_prop.chain{k}": (rf"({E12}   ){{3}}\n", 16) for k in range(3)},
        "Beta_Values_in_stack.dat": (rf"({F} ){{3}}\n", 15),
        "init.parm": (rf"init para set [012]: ({F} ){{3}}\n", 3),
        "init.randseed": (r"seed for rank [012] is 7\n", 3),
    }
    for name, (pattern, count) in layouts.items():
        assert [bool(re.fullmatch(pattern, line)) for line in lines(project, name)] == [True] * count, name
    assert lines(project, "gaussian_prop.chain1")[0].split() == [f"{w:.12e}" for w in (1, 2, 0.49)]
    ours = {"run.json", "checkpoint", "checkpoint.previous", ".lock", "swap_rates.dat", "inputs"}
    ours |= {"log_likelihood2.npy", "extras.npz"}
    assert {path.name for path in (project.folder / "results").iterdir()} == {*layouts, *ours}
    for name in ("input.ini", "data.dat", "user_logll.py"):
        assert lines(project, f"inputs/{name}") == lines(project, f"../{name}")


def test_the_columns_are_the_point_its_tempered_value_and_the_counters(project):
    niic.run(project.ini, tune_ladder=0, beta_values=[0.25, 1], n_beta=2, n_swap=0, chain_format="npy")
    x, y = np.loadtxt(project.folder / "data.dat").T
    rows = np.load(project.folder / "results/chain0.npy")
    a, b, noise = rows[:, :3].T
    log_l = -0.5 * ((y - np.outer(a, x) - b[:, None]) ** 2).sum(1) / noise**2 - x.size * np.log(noise)
    assert rows[:, 3] == pytest.approx(0.25 * log_l - np.log(10 * 20 * 4.9), rel=1e-10)
    assert rows[:, 4].tolist() == list(range(3001))
    assert rows[:, 5].tolist() == [0, *np.cumsum(np.diff(a) != 0)]
    assert lines(project, "init.parm")[0].split()[4:] == [f"{value:f}" for value in rows[0, :3]]


def test_npy_thinning_and_cold_chains_hold_the_same_draws_as_the_text(project):
    niic.run(project.ini)
    keys = {"chain_format": "npy", "thin": 7, "save_chains": "cold", "foutpre": "c_", "i_save_begin": 100}
    niic.run(project.ini, results_dir="out/run 1", **keys)
    assert [path.name for path in (project.folder / "out/run 1").glob("c_*")] == ["c_7.npy"]
    rows, text = (
        np.load(project.folder / "out/run 1/c_7.npy"),
        np.loadtxt(project.folder / "results/chain7.dat"),
    )
    np.testing.assert_allclose(rows, text[100::7], rtol=1e-12, atol=5e-7)
    assert project.record("out/run 1")["chains"] == [{"file": "c_7.npy", "beta": 1.0}]


def test_a_fresh_seed_is_recorded_and_repeats_the_run(project):
    niic.run(project.ini, seed=0)
    niic.run(project.ini, seed=0, results_dir="other")
    seed = project.record()["seed"]
    assert seed != project.record("other")["seed"]
    niic.run(project.ini, seed=seed, results_dir="again")
    assert project.output("again") == project.output()


def test_old_results_are_refused_untouched(project):
    niic.run(project.ini)
    before = project.everything()
    with pytest.raises(niic.InputError, match=r"already holds results.*resume=True.*overwrite=True"):
        niic.run(project.ini)
    assert project.everything() == before


@pytest.mark.parametrize("resume", [False, True])
@pytest.mark.parametrize("name", ["chain3.dat", "init.parm", "inputs/data.dat"])
def test_files_of_nii_c_or_of_the_user_are_never_replaced_unasked(project, name, resume):
    (project.folder / "results/inputs").mkdir(parents=True)
    (project.folder / "results" / name).write_text("precious")
    before = project.everything()
    with pytest.raises(niic.InputError, match="another results_dir"):
        niic.run(project.ini, resume=resume)
    assert project.everything() == before


def test_overwrite_removes_only_what_niic_wrote(project):
    niic.run(project.ini)
    results = project.folder / "results"
    (results / "plots").mkdir()
    mine = [results / name for name in ("notes.txt", "chain99.dat", "inputs/mine", "plots/paper.png", "../x")]
    mine += [results / "plots/corner.pdf", results / "plots/trace.png"]
    for name in ("corner.png", "trace.png"):
        (results / "plots" / name).write_text("drawn")
        figures.note_as_own(results / "plots" / name)
    for path in mine:
        path.write_text("kept")
    record = project.record()
    (results / "run.json").write_text(json.dumps(record | {"files": [*record["files"], "../x"]}))
    niic.run(project.ini, overwrite=True, n_beta=2, foutpre="c")
    assert [path.read_text() for path in mine] == ["kept"] * len(mine)
    assert sorted(path.name for path in results.glob("*.dat") if path.name[0] == "c") == [
        *("c0.dat", "c1.dat", "chain99.dat")
    ]
    assert not (results / "gaussian_prop.chain2").exists() and not (results / "plots/corner.png").exists()


@pytest.mark.parametrize("name", ["run.json", "checkpoint", "extras.npz", "chain0.dat", "inputs/data.dat"])
def test_overwrite_refuses_where_another_program_wrote_a_file_of_the_same_name(project, name):
    (project.folder / "inputs").mkdir()
    (project.folder / "notes.txt").write_text("precious")
    (project.folder / name).write_text(json.dumps({"files": ["notes.txt"]}))
    before = project.everything(".")
    with pytest.raises(niic.InputError, match=f"{name}, which is not a result of niic's"):
        niic.run(project.ini, results_dir=".", overwrite=True)
    assert project.everything(".").items() >= before.items()


def test_overwrite_replaces_results_of_nii_c_and_those_whose_record_is_damaged(project):
    niic.run(project.ini)
    expected, results = project.output(), project.folder / "results"
    (results / "run.json").write_text("{")
    niic.run(project.ini, overwrite=True)
    shutil.rmtree(results / "inputs")
    for name in ("run.json", "checkpoint", "checkpoint.previous", "extras.npz"):
        (results / name).unlink()
    niic.run(project.ini, overwrite=True)
    assert project.output() == expected


def test_an_export_leaves_a_file_named_like_its_draft(project):
    (project.folder / "out.csv.tmp").write_text("precious")
    niic.run(project.ini).export(project.folder / "out.csv")
    assert (project.folder / "out.csv.tmp").read_text() == "precious"


@pytest.mark.parametrize("chain_format", ["text", "npy"])
def test_a_chain_that_was_cut_short_is_not_converged(project, chain_format):
    assert niic.run(
        project.ini, n_iter=400_000, thin=40, save_chains="cold", chain_format=chain_format
    ).converged
    (path,) = (project.folder / "results").glob("chain7.*")
    os.truncate(path, path.stat().st_size * 9 // 10)
    (reason,) = niic.load(project.folder / "results").reasons
    assert re.match(r"chain7\.\w+ has only [\d,]+ of the [\d,]+ bytes", reason)


def test_a_chain_of_format_1_that_was_cut_short(tmp_path):
    folder = shutil.copytree(Path(__file__).parents[1] / "stored/format1-classic/results", tmp_path / "copy")
    os.truncate(folder / "chain2.dat", 5000)
    assert "chain2.dat has only 5,000 of" in niic.load(folder).reasons[0]


@pytest.mark.parametrize("chain_format", ["text", "npy"])
@pytest.mark.parametrize("large", [False, True])
def test_a_result_keeps_its_draws_when_its_folder_is_overwritten_or_deleted(
    project, monkeypatch, chain_format, large
):
    if large:
        monkeypatch.setattr("niic.storage.reading._KEPT_BYTES", 0)
    keys = {"chain_format": chain_format, "overwrite": True}
    expected = [niic.run(project.ini, seed=seed, **keys).summary() for seed in (1, 2)]
    results = [niic.run(project.ini, seed=seed, **keys) for seed in (1, 2)]
    shutil.rmtree(project.folder / "results")
    assert [result.summary() for result in results] == expected


def test_a_verdict_never_reads_the_hot_chains_of_another_run(project, monkeypatch):
    monkeypatch.setattr("niic.results.saved_run.KEPT_HOT_BYTES", 0)
    first, second = (
        niic.run(project.ini, n_iter=400_000, thin=40, seed=seed, overwrite=True) for seed in (1, 2)
    )
    assert second.converged and "hot chains" in first.reasons[0] and len(first.samples)


def test_overwrite_waits_until_the_new_inputs_have_passed(project):
    niic.run(project.ini)
    before = project.everything()
    with pytest.raises(niic.InputError):
        niic.run(project.ini, overwrite=True, n_parm=4)
    with pytest.raises(niic.InputError, match="would take"):
        niic.run(project.ini, overwrite=True, n_iter=10**13, max_calls=10**15)
    project.model.write_text("def log_likelihood(theta, data):\n    return float('nan')\n")
    with pytest.raises(niic.ModelError, match="never finite"):
        niic.run(project.ini, overwrite=True)
    assert project.everything() == before


def test_a_run_never_replaces_its_own_inputs(project):
    shutil.copy(project.folder / "data.dat", project.folder / "chain0.dat")
    with pytest.raises(niic.InputError, match=r"chain0\.dat, which is not a result"):
        niic.run(project.ini, results_dir=".", data_file="chain0.dat", overwrite=True)
    assert (project.folder / "chain0.dat").read_text() == (project.folder / "data.dat").read_text()


def test_a_results_dir_that_is_a_file_is_refused(project):
    with pytest.raises(niic.InputError, match=r"data\.dat is a file"):
        niic.run(project.ini, results_dir="data.dat/results")


def test_output_that_cannot_fit_is_refused_with_its_size_and_the_keys_that_shrink_it(project, capsys):
    with pytest.raises(
        niic.InputError, match=r"would take [\d,]+ TB.*N_iter.*Thin.*Save_Chains.*Chain_Format"
    ):
        niic.run(project.ini, n_iter=10**13)
    assert "The default Max_calls" in capsys.readouterr().err
    assert not (project.folder / "results").exists()


@pytest.mark.parametrize("chain_format", ["text", "npy"])
def test_the_expected_size_is_close(project, chain_format):
    niic.run(project.ini, chain_format=chain_format)
    written = sum(path.stat().st_size for path in (project.folder / "results").glob("chain*"))
    settings = ini.read(project.ini, [f"Chain_Format={chain_format}"]).settings
    assert space.needed(settings, 3) == pytest.approx(written, rel=0.1)
