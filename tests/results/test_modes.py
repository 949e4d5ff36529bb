import json

import made_up
import numpy as np
import pytest

from niic.errors import InputError
from niic.results import extras
from niic.results.result import Result


@pytest.mark.parametrize("origin", ["auto", "classic", "Nii-C"])
def test_each_mode_has_its_weight_and_table_and_the_comb_is_named(origin, tmp_path):
    if origin == "Nii-C":
        result = Result.from_folder(made_up.append_as_nii_c(tmp_path, made_up.comb(), [1.0] * 4, 500))
    else:
        result = made_up.in_memory(made_up.comb(), algorithm=origin)
    summary, (period, other) = json.loads(json.dumps(result.summary(), allow_nan=False)), result.names
    # 4.5 standard errors of a weight or a median: about one seed in 20,000 fails.
    assert [mode["weight"] for mode in summary["modes"]] == pytest.approx([0.6, 0.3, 0.1], abs=0.025)
    assert all(0.001 < mode["error"] < 0.015 for mode in summary["modes"])
    medians = [mode["parameters"][period]["q50"] for mode in summary["modes"]]
    assert medians == pytest.approx(made_up.COMB_PERIODS[[1, 0, 2]], abs=1.6e-4)
    assert [peak["weight"] for peak in summary["parameters"][period]["peaks"]] == pytest.approx(
        made_up.COMB_WEIGHTS, abs=0.025
    )
    assert "peaks" not in summary["parameters"][other] and "Mode 2, of weight" in str(result)
    for text in (str(result), repr(result)):
        assert f"{period} *" in text and f"{period} has 3 peaks" in text and "3 separate modes" in text


def test_a_mode_is_a_result_of_its_own_draws(tmp_path):
    whole = made_up.in_memory(
        made_up.comb(), algorithm="auto", report={"log_evidence": {"value": -7.0, "error": 0.01}}
    )
    whole.extras = extras.compute(lambda thetas: 1 / thetas[:, :1], ["frequency"], None, None, whole)
    mode, inside = whole.mode(2), whole["x0"] > 4.78
    assert np.array_equal(mode.samples, whole.samples[inside])
    assert np.array_equal(mode["frequency"], 1 / mode["x0"])
    assert mode.log_evidence == pytest.approx(-7.0 + np.log(inside.mean()))
    assert mode.converged and len(mode.summary()["modes"]) == 1 and "mode 2" in str(mode)
    listed = whole.summary()["modes"][2]["derived"]["frequency"]
    assert listed["mean"] == pytest.approx(mode["frequency"].mean())
    assert len(whole.summary()["derived"]["frequency"]["peaks"]) == 3
    mode.export(tmp_path / "mode.csv")
    assert len((tmp_path / "mode.csv").read_text().splitlines()) == 1 + inside.sum()
    with pytest.raises(InputError, match="has 3, counted from 0"):
        whole.mode(3)


def test_a_mode_of_a_run_that_has_not_converged_has_not_either():
    assert "failed" in made_up.in_memory(made_up.comb(), status="failed").mode(0).reasons[0]
