"""Folders in the shape that Nii-C writes."""

import made_up
import numpy as np
import pytest

from niic.errors import InputError
from niic.results.result import Result

BETAS = [0.01, 1.0, 0.1]


def ladder(seed=0, n=4000, first=1001, swaps=True):
    """Return three tempered chains. A swap shows as one chain's point, a step later, in another."""
    draws = np.random.default_rng(seed).normal(size=(3, n, 2)) / np.sqrt(BETAS)[:, None, None]
    if swaps:
        draws[2, 21::40], draws[0, 1::40] = draws[1, 20::40], draws[2, 0::40]
    return [made_up.rows(thetas, first) for thetas in draws]


@pytest.mark.parametrize("name", ["chain{}.dat", "run10_{}", "{}.2020.txt"])
def test_the_cold_chain_is_found_and_its_random_first_row_dropped(tmp_path, name):
    chains = ladder()
    result = Result.from_folder(made_up.append_as_nii_c(tmp_path, chains, BETAS, 500, 2, name))
    assert np.allclose(result.samples, chains[1][:, :2])
    assert result.names == ["para0", "para1"] and result.status == "finished" and result.converged
    summary = result.summary()
    assert summary["acceptance"] == pytest.approx([1, 1, 1]) and summary["log_evidence"] is None


def test_draws_made_before_the_widths_last_changed_are_left_out(tmp_path):
    chains = ladder()
    result = Result.from_folder(made_up.append_as_nii_c(tmp_path, chains, BETAS, 500, tuned_stacks=7))
    assert np.allclose(result.samples, chains[1][chains[1][:, -2] > 3500, :2])


@pytest.mark.parametrize("torn", [0, 30])
def test_of_two_appended_runs_only_the_last_is_used(tmp_path, torn):
    made_up.append_as_nii_c(tmp_path, ladder(seed=1, n=9000), BETAS, 500, tuned_stacks=19)
    for path in tmp_path.glob("chain*"):
        path.write_text(path.read_text()[: -torn or None])
    chains = ladder()
    result = Result.from_folder(made_up.append_as_nii_c(tmp_path, chains, BETAS, 500))
    assert np.allclose(result.samples, chains[1][:, :2])
    assert "2 runs" in str(result) and result.converged


def test_the_start_of_a_folder_is_summarised_though_its_files_are_out_of_step(tmp_path):
    chains = ladder(n=19_000)
    made_up.append_as_nii_c(tmp_path, chains, BETAS, 500, tuned_stacks=2)
    for path in tmp_path.glob("chain*"):
        path.write_text("".join(path.read_text().splitlines(keepends=True)[:100]))
    result = Result.from_folder(tmp_path)
    assert np.allclose(result.samples, chains[1][:99, :2])
    assert result.status is None and not result.converged


def test_a_ladder_that_no_point_crosses_is_broken(tmp_path):
    result = Result.from_folder(made_up.append_as_nii_c(tmp_path, ladder(swaps=False), BETAS, 500))
    assert len(result.reasons) == 1 and "between β = 0.1 and β = 1" in result.reasons[0]


def test_a_folder_with_no_cold_chain_or_a_lost_file_is_refused(tmp_path):
    with pytest.raises(InputError, match="β = 1"):
        Result.from_folder(made_up.append_as_nii_c(tmp_path, ladder(), [0.01, 0.5, 0.1], 500))
    (tmp_path / "chain1.dat").unlink()
    with pytest.raises(InputError, match="lacks Nii-C's chain files"):
        Result.from_folder(tmp_path)
