import csv
import json
import resource

import made_up
import numpy as np
import pytest

from niic.errors import InputError, MachineError
from niic.results import extras

NAMES = ["a/R", '=b, "c"', "chain"]


@pytest.fixture
def result():
    report = {"log_evidence": {"value": -3.0, "error": 0.01}}
    result = made_up.in_memory(
        made_up.gaussian(chains=4, n_parm=3), names=NAMES, algorithm="auto", report=report
    )
    result.extras = extras.compute(lambda thetas: 2 * thetas[:, :1], ["twice"], None, None, result)
    return result


def test_arviz_opens_the_netcdf_file_and_agrees(result, tmp_path):
    arviz = pytest.importorskip("arviz")
    result.export(tmp_path / "draws.nc")
    posterior = arviz.from_netcdf(tmp_path / "draws.nc").posterior
    assert list(posterior.data_vars) == ["a∕R", '=b, "c"', "chain_", "twice"]
    assert np.array_equal(posterior["chain_"].values, result["chain"].reshape(4, -1))
    assert posterior.attrs["log_evidence"] == -3.0
    assert float(arviz.rhat(posterior)["chain_"]) == pytest.approx(
        result.summary()["parameters"]["chain"]["rhat"]
    )


def test_csv_keeps_every_bit_and_names_stay_text(result, tmp_path):
    result.export(tmp_path / "new" / "draws.CSV")
    with (tmp_path / "new" / "draws.CSV").open(newline="") as file:
        header, *rows = csv.reader(file)
    assert header == ["a/R", '\'=b, "c"', "chain_", "twice", "log_posterior", "chain", "iteration"]
    values = np.array(rows, dtype=float)
    assert np.array_equal(
        values[:, :5], np.column_stack([result.samples, result["twice"], result.log_posterior])
    )
    assert values[-1, 5:].tolist() == [3, 2000]


def test_npz_loads_without_pickles(result, tmp_path):
    result.export(tmp_path / "draws.npz")
    with np.load(tmp_path / "draws.npz", allow_pickle=False) as saved:
        assert saved["names"].tolist() == NAMES and np.array_equal(saved["samples"], result.samples)
        assert np.array_equal(saved["derived"][:, 0], result["twice"])
        assert json.loads(saved["summary"].item()) == result.summary()


def test_nothing_is_replaced_unasked_and_an_unknown_format_is_refused(result, tmp_path):
    path = tmp_path / "data.csv"
    path.write_text("precious")
    with pytest.raises(InputError, match="overwrite=True"):
        result.export(path)
    assert path.read_text() == "precious"
    result.export(path, overwrite=True)
    with pytest.raises(InputError, match=r"\.nc"):
        result.export(tmp_path / "draws.xlsx")
    assert list(tmp_path.iterdir()) == [path] and path.read_text().startswith("a/R")


def test_a_row_of_exchangeable_blocks_matches_its_derived_quantities(tmp_path):
    result = made_up.in_memory(made_up.gaussian(), exchangeable=[["x0"], ["x1"]])
    result.extras = extras.compute(lambda thetas: 2 * thetas[:, :1], ["twice"], None, None, result)
    result.export(tmp_path / "draws.csv")
    rows = np.genfromtxt(tmp_path / "draws.csv", delimiter=",", names=True)
    assert np.array_equal(rows["twice"], 2 * rows["x0"]) and (rows["x0"] < rows["x1"]).all()
    assert np.array_equal(result["x0"], rows["x0"])


def test_a_netcdf_file_that_does_not_fit_gives_the_cause(result, tmp_path):
    pytest.importorskip("arviz")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (50_000, limits[1]))  # a write then fails as on a full disk
    try:
        with pytest.raises(MachineError, match=r"draws\.nc: File too large"):
            result.export(tmp_path / "draws.nc")
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert not list(tmp_path.iterdir())
