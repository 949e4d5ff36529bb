import json
import pickle

import made_up
import numpy as np
import pytest
from scipy.signal import lfilter

from niic.errors import InputError
from niic.results import extras, selection
from niic.results.result import Result
from niic.stats.digits import rounded


def reasons(result):
    assert not result.converged
    assert "NOT CONVERGED" in str(result) and "NOT CONVERGED" in repr(result)
    return " ".join(result.reasons)


def test_the_figures_are_those_of_the_rows_in_the_files(tmp_path):
    chains = made_up.gaussian(chains=2, n=5000)
    result = Result.from_folder(made_up.write(tmp_path, chains))
    draws = np.vstack([np.loadtxt(tmp_path / f"chain{k}.dat") for k in range(2)])
    entry = result.summary()["parameters"]["x1"]
    assert np.array_equal(result.samples, draws[:, :2]) and np.array_equal(result["x1"], draws[:, 1])
    assert [entry["mean"], entry["sd"]] == pytest.approx([draws[:, 1].mean(), draws[:, 1].std(ddof=1)])
    assert [entry["q16"], entry["q50"], entry["q84"]] == pytest.approx(
        np.quantile(draws[:, 1], [0.16, 0.5, 0.84])
    )
    assert result.converged and result.summary()["draws"] == 10_000


def test_long_chains_are_thinned_evenly_and_it_says_so(tmp_path, monkeypatch):
    monkeypatch.setattr(selection, "STUDY", 100_000)
    (chain,) = made_up.gaussian(n=40_000)
    result = Result.from_folder(made_up.write(tmp_path, [chain]))
    assert "8,000 evenly spaced draws" in repr(result)
    assert "20,000 evenly spaced draws" in str(result)
    assert result.summary()["parameters"]["x0"]["mean"] == pytest.approx(chain[::2, 0].mean())
    assert result.samples.shape == (40_000, 2)


def test_the_short_verdict_is_the_full_one():
    rng, said = np.random.default_rng(0), []
    for ess in np.geomspace(100, 3000, 30):
        c = (50_000 - ess) / (50_000 + ess)
        result = made_up.in_memory(
            [made_up.rows(lfilter([1], [1, -c], rng.normal(size=51_000))[1000:, None])]
        )
        said.append("NOT CONVERGED" not in repr(result))
        assert said[-1] == result.converged == result.summary()["converged"]
        assert said[-1] == (ess > 400) or 250 < ess < 1200
    assert set(said) == {False, True}


def test_tuning_and_the_starting_point_are_left_out():
    chains = made_up.gaussian(n=3001, first=0)
    assert np.array_equal(made_up.in_memory(chains).samples, chains[0][1:, :2])
    result = made_up.in_memory(chains, report={"tuning_end": 1000})
    assert np.array_equal(result.samples, chains[0][1001:, :2])
    assert "1,000 draws were made during tuning" in str(result) and result.converged


def test_draws_made_during_tuning_are_shown_if_there_are_no_others_but_never_converged():
    result = made_up.in_memory(made_up.gaussian(), report={"tuning_end": 2000})
    assert len(result.samples) == 2000
    assert "still being tuned" in reasons(result)


@pytest.mark.parametrize("n", [3000, 200_000])
def test_an_evident_burn_in_is_left_out_however_short(n):
    thetas = np.random.default_rng(0).normal(size=(n, 1)) + 300 * np.exp(-np.arange(n) / 4)[:, None]
    result = made_up.in_memory([made_up.rows(thetas, log_posterior=-0.5 * thetas[:, 0] ** 2)])
    assert 0.95 * n < len(result.samples) < n and result.samples.max() < 6
    assert "burn-in" in str(result) and result.converged
    assert len(result.discard(0).samples) == n
    assert np.array_equal(result.discard(500).samples, thetas[500:])


@pytest.mark.parametrize("burn", [-1, 0.5, 2000])
def test_an_impossible_burn_in_is_refused(burn):
    with pytest.raises(InputError, match="burn"):
        made_up.in_memory(made_up.gaussian()).discard(burn).summary()


def test_a_stuck_parameter_is_named_and_a_fixed_one_is_not_judged():
    chains = made_up.gaussian()
    chains[0][:, 1] = 5.0
    assert "x1 never moved" in reasons(made_up.in_memory(chains))
    result = made_up.in_memory(chains, priors={"x1": {"fixed": True}})
    entry = result.summary()["parameters"]["x1"]
    assert result.converged and (entry["mean"], entry["sd"], entry["ess"]) == (5.0, 0.0, None)


@pytest.mark.parametrize(("n", "words"), [(0, "No draws"), (1, "Too few draws"), (100, "Too few effective")])
def test_too_few_draws_give_valid_json_and_a_reason(n, words):
    result = made_up.in_memory(made_up.gaussian(n=n))
    assert words in reasons(result) and result.samples.shape == (n, 2)
    json.dumps(result.summary(), allow_nan=False)


def trapped(count, shuffled, n=4000):
    """Return chains of which one is in a mode of its own, perhaps trading places with the others."""
    rng = np.random.default_rng(0)
    draws = rng.normal(size=(count, n)) + 20 * (np.arange(count) == 0)[:, None]
    return [made_up.rows(series[:, None]) for series in (rng.permuted(draws, axis=0) if shuffled else draws)]


def test_chains_trapped_in_different_modes_are_not_converged():
    assert "chains disagree on x0" in reasons(made_up.in_memory(trapped(2, shuffled=False)))


@pytest.mark.parametrize("count", [2, 15])
def test_swaps_between_trapped_chains_do_not_hide_them(count):
    result = made_up.in_memory(trapped(count, shuffled=True))
    assert result.summary()["parameters"]["x0"]["rhat"] < 1.01
    assert "only trade places" in reasons(result)


def ladder(folder, renewals, n=4000):
    """Write eight rungs whose states are shuffled at each step, and redraw their modes so many times."""
    rng = np.random.default_rng(0)
    modes = rng.integers(2, size=(8, renewals)).repeat(n // renewals, axis=1)
    draws = rng.permuted(rng.normal(size=(8, n // 2)).repeat(2, axis=1) + 20 * modes, axis=0)
    chains = [made_up.rows(series[:, None]) for series in draws]
    entries = [{"file": f"chain{k}.dat", "beta": (k + 1) / 8} for k in range(8)]
    made_up.write(folder, chains)
    (folder / "run.json").write_text(json.dumps(made_up.record(chains) | {"chains": entries}))
    made_up.append_as_nii_c(folder / "nii-c", chains, [entry["beta"] for entry in entries], stack=1000)
    return Result.from_folder(folder), Result.from_folder(folder / "nii-c")


def test_a_ladder_of_trapped_states_does_not_pass_for_a_mixing_chain(tmp_path):
    for result in ladder(tmp_path, renewals=1):
        assert result.summary()["parameters"][result.names[0]]["ess"] > 2000
        assert "only trade places" in reasons(result)


def test_a_ladder_whose_states_change_mode_passes_even_without_its_hot_files(tmp_path):
    assert all(result.converged for result in ladder(tmp_path, renewals=1000))
    (tmp_path / "chain0.dat").unlink()
    assert Result.from_folder(tmp_path).converged


@pytest.mark.parametrize(("sd", "enough"), [(1e-4, True), (3e-6, False), (1e-9, False)])
def test_a_spread_that_the_text_format_rounds_away_is_not_converged(tmp_path, sd, enough):
    chains = [made_up.rows(np.random.default_rng(0).normal(2459000.5, sd, (2000, 1)))]
    result = Result.from_folder(made_up.write(tmp_path, chains))
    assert result.converged if enough else "Chain_Format npy" in reasons(result)
    assert made_up.in_memory(chains).converged


def test_a_chain_that_accepts_nothing_is_not_blamed_on_the_format(tmp_path):
    said = reasons(Result.from_folder(made_up.write(tmp_path, [made_up.rows(np.full((2000, 1), 5.0))])))
    assert "stuck" in said and "Chain_Format" not in said


def test_a_result_can_be_pickled(tmp_path):
    for result in (made_up.in_memory(made_up.gaussian()), *ladder(tmp_path, renewals=1000)):
        assert pickle.loads(pickle.dumps(result)).summary() == result.summary()


def test_swaps_between_slow_chains_do_not_inflate_the_ess():
    # Eight chains with tau = 1999 hold 80 effective draws, however they are shuffled.
    rng = np.random.default_rng(0)
    draws = rng.permuted(lfilter([1], [1, -0.999], rng.normal(size=(8, 25_000)))[:, 5000:], axis=0)
    result = made_up.in_memory([made_up.rows(series[:, None]) for series in draws])
    assert "Too few effective draws" in reasons(result)


@pytest.mark.parametrize(
    ("rates", "trips", "n_swap", "words"),
    [
        ([0.4, 0.0], 0, 1, "between β = 0.1 and β = 1"),
        ([0.4, 0.002], 10, 1, "ladder is broken"),
        ([None, None], 0, 0, "N_swap = 0"),
        ([0.4, 0.4], 2, 1, "round trips"),
        ([0.4, 0.4], 30, 1, None),
    ],
)
def test_a_broken_ladder_is_never_converged(rates, trips, n_swap, words):
    report = {"ladder": [0.01, 0.1, 1.0], "swap_rates": rates, "round_trips": trips}
    result = made_up.in_memory(made_up.gaussian(), report=report, settings={"n_swap": n_swap})
    assert words in reasons(result) if words else result.converged


@pytest.mark.parametrize(
    ("change", "words"),
    [
        ({}, None),
        ({"status": "stopped"}, None),
        ({"status": "running"}, "in progress"),
        ({"status": "failed"}, "failed"),
        ({"report": {"reasons": ["A mode may be missing."]}}, "A mode may be missing."),
        ({"settings": {"target_ess": 9000}}, "9,000 are needed"),
    ],
)
def test_auto_needs_its_own_checks_and_the_summarys(change, words):
    result = made_up.in_memory(made_up.gaussian(chains=4), algorithm="auto", **change)
    assert words in reasons(result) if words else result.converged


def test_auto_shows_its_evidence_and_nans():
    report = {
        "log_evidence": {"value": -12.3456, "error": 0.012},
        "nan_calls": 1234,
        "nan_point": [1.5, 2.5],
        "notes": ["Mind the gap."],
    }
    result = made_up.in_memory(made_up.gaussian(chains=4), algorithm="auto", report=report)
    assert (result.log_evidence, result.log_evidence_error) == (-12.3456, 0.012)
    for words in (
        "ln Z = -12.346 ± 0.012",
        "NaN in 1,234 calls",
        "x0 = 1.5",
        "Mind the gap.",
    ):
        assert words in repr(result) and words in str(result)


def test_a_killed_run_is_read_as_far_as_every_chain_is_whole(tmp_path):
    made_up.write(tmp_path, made_up.gaussian(chains=2), status="running")
    lines = (tmp_path / "chain1.dat").read_text().splitlines(keepends=True)
    (tmp_path / "chain1.dat").write_text("".join(lines[:1500]) + lines[1500][:-4])
    result = Result.from_folder(tmp_path)
    assert result.summary()["draws"] == len(result.samples) == 3000
    assert "killed" in reasons(result)


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("scale", [1e-200, 1e200])
def test_extreme_scales_are_summarised_like_any_other(scale):
    chains = made_up.gaussian(chains=2)
    expected = made_up.in_memory(chains).summary()["parameters"]["x0"]
    result = made_up.in_memory([chain * [scale, scale, 1, 1, 1] for chain in chains])
    entry = result.summary()["parameters"]["x0"]
    assert [entry["sd"] / scale, entry["tau"]] == pytest.approx([expected["sd"], expected["tau"]])
    assert result.converged and max(map(len, str(result).splitlines())) < 130


def test_derived_quantities_follow_the_burn_in_and_report_nans():
    result = made_up.in_memory(made_up.gaussian())

    def derive(thetas):
        return np.column_stack([thetas.sum(axis=1), np.where(thetas[:, 0] > 0, thetas[:, 1], np.nan)])

    result.extras = extras.compute(derive, ["sum", "root"], None, None, result)
    later = result.discard(700)
    assert np.array_equal(later["sum"], later.samples.sum(axis=1))
    assert later.summary()["derived"]["sum"]["mean"] == pytest.approx(later["sum"].mean())
    root, undefined = later.summary()["derived"]["root"], np.isnan(later["root"]).sum()
    assert root["mean"] == pytest.approx(np.nanmean(later["root"])) and root["undefined"] == undefined
    assert f"NaN or infinity for root at {undefined} draws" in str(later)


def test_a_constant_derived_quantity_is_not_stuck():
    result = made_up.in_memory(made_up.gaussian())
    result.extras = extras.compute(lambda thetas: np.full((len(thetas), 1), 2.5), ["c"], None, None, result)
    assert "stuck" not in str(result) and result.summary()["derived"]["c"]["q50"] == 2.5


def test_draws_by_name_agree_with_the_summary_of_exchangeable_blocks():
    chains = made_up.gaussian()
    result = made_up.in_memory(chains, exchangeable=[["x0"], ["x1"]])
    assert result["x0"].mean() == pytest.approx(result.summary()["parameters"]["x0"]["mean"])
    assert np.array_equal(result.samples, np.sort(chains[0][:, :2]))
    assert np.array_equal(result.unsorted_samples, chains[0][:, :2])


def test_a_best_date_and_a_small_quantile_keep_their_digits():
    rng = np.random.default_rng(0)
    thetas = np.column_stack([rng.normal(2457000, 3000, 4000), 10 ** rng.uniform(-5.2, 2, 4000)])
    report = {"best": {"log_likelihood": 0.0, "point": [2457582.93, 1.0]}}
    result = made_up.in_memory([made_up.rows(thetas)], report=report)
    assert "x0 = 2457582.93" in str(result)
    row = next(line for line in str(result).splitlines() if line.startswith("x1")).split()
    assert float(row[3]) == pytest.approx(np.quantile(thetas[:, 1], 0.025), rel=0.05)


@pytest.mark.parametrize(
    ("value", "spread", "written"),
    [
        (3.52271, 0.02239, "3.523"),
        (0.0996, 0.0996, "0.10"),
        (-0.0001, 0.5, "0.00"),
        (2459123.456789, 0.00031, "2459123.45679"),
        (123456.0, 4321.0, "123500"),
        (1.2345e-20, 3e-23, "1.2345e-20"),
        (6.02e23, 1e22, "6.02e+23"),
        (None, 1.0, "-"),
    ],
)
def test_numbers_are_rounded_to_their_precision(value, spread, written):
    assert rounded(value, spread) == written


@pytest.mark.parametrize(
    ("content", "words"),
    [(None, "holds no results"), ("{", "damaged"), ("[]", "damaged"), ('{"format": 9}', "Upgrade niic")],
)
def test_a_folder_that_is_not_a_result_is_refused(tmp_path, content, words):
    if content:
        (tmp_path / "run.json").write_text(content)
    with pytest.raises(InputError, match=words):
        Result.from_folder(tmp_path)


def test_a_pickle_in_the_folder_is_never_loaded(tmp_path):
    np.savez(made_up.write(tmp_path, made_up.gaussian()) / "extras.npz", derived=np.array([print]))
    with pytest.raises(InputError, match=r"extras\.npz"):
        Result.from_folder(tmp_path)


def test_heavy_tails_do_not_cost_the_quantiles_their_figures():
    thetas = np.random.default_rng(0).normal(12.34, 0.001, (2000, 1))
    thetas[7] = 1e9
    assert " 12.340" in str(made_up.in_memory([made_up.rows(thetas)]))


def test_the_best_point_of_a_run_in_progress_is_not_that_of_an_old_checkpoint():
    report = {"best": {"log_likelihood": -900.0, "point": [30.0, 30.0]}}
    best = made_up.in_memory(made_up.gaussian(), status="running", report=report).summary()["best"]
    assert abs(best["point"]["x0"]) < 0.2 and best["log_posterior"] > -0.02


def test_provisional_draws_are_never_converged_and_say_so():
    report = {"provisional": True, "ladder": None, "swap_rates": None, "round_trips": None}
    result = made_up.in_memory(made_up.gaussian(chains=4), algorithm="auto", status="stopped", report=report)
    assert "provisional" in reasons(result) and "8,000 provisional draws" in repr(result)
    assert result.provisional and result.summary()["provisional"] is True


def test_the_depth_of_the_search_is_stated_beside_the_verdict():
    search = {"level": "normal", "smallest_basin": 1e-4, "unseen_mass": 0.01}
    report = {"search": search | {"sentence": "The search went deep."}}
    result = made_up.in_memory(made_up.gaussian(chains=4), algorithm="auto", report=report)
    assert result.summary()["search"] == search
    assert str(result).endswith("The search went deep.") and repr(result).endswith("The search went deep.")
    classic = made_up.in_memory(made_up.gaussian()).summary()
    assert classic["search"] is None and classic["provisional"] is False
