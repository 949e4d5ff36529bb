import json
from pathlib import Path

import numpy as np
import pytest

from niic.errors import InputError
from niic.inputs.settings import KEYS, Settings, near_miss
from niic.storage.resume import with_old_defaults


def classic(**keys):
    return Settings.from_keywords(algorithm="classic", **keys)


def test_python_defaults():
    settings = Settings.from_keywords(seed=2**62 + 1, max_seconds=None, results_dir=None)
    assert (settings.algorithm, settings.init_rand_seed, settings.results_dir) == ("auto", 2**62 + 1, None)
    assert (settings.target_ess, settings.max_calls, settings.max_seconds) == (2000, 10**9, None)
    assert (settings.checkpoint_seconds, settings.thin, settings.tune_ladder) == (60, 1, False)


def test_numpy_values_and_paths_become_plain_json():
    settings = classic(
        n_iter=np.float64(1e4), beta_values=np.array([0.1, 1]), results_dir=Path("out"), seed=np.int8(3)
    )
    stored = json.loads(json.dumps(settings.to_json(), allow_nan=False))
    assert stored == settings.to_json() and set(stored) == set(KEYS)
    assert (stored["n_iter"], stored["n_beta"], stored["results_dir"]) == (10_000, 2, "out")


@pytest.mark.parametrize("n_iter", [1, 2, 10, 500, 3000, 20_000, 40_000, 10**9])
@pytest.mark.parametrize(
    "keys", [{}, {"tune_ladder": 1}, {"n_iter_a_stack": 5000}, {"n_begintune": 400}, {"n_stoptune": 0}]
)
def test_defaults_save_only_after_all_tuning(n_iter, keys):
    s = classic(n_iter=n_iter, **keys)
    assert s.n_stoptune <= s.i_save_begin or s.n_begintune >= s.n_stoptune
    assert s.n_stoptuneladder <= s.i_save_begin < n_iter
    if n_iter >= 500 and not keys:
        assert s.n_stoptune >= 5 * s.n_iter_a_stack and s.i_save_begin <= n_iter // 2


def test_defaults_follow_the_windows_that_are_given():
    assert classic(n_stoptune=70_000).i_save_begin == 70_000
    assert classic(tune_ladder=1, n_stoptuneladder=90_000).i_save_begin == 90_000
    assert classic(i_save_begin=8000).n_stoptune == 8000
    assert classic(i_save_begin=0).n_stoptune > 0


def test_raising_n_iter_changes_nothing_else():
    def rest(settings):
        return settings.to_json() | {"n_iter": None}

    assert rest(classic(n_iter=40_000)) == rest(classic(n_iter=10**9))
    short = classic(n_iter=3000)
    record = {"settings": short.to_json(), "given": short.given}
    assert rest(with_old_defaults(classic(n_iter=10**6), record)) == rest(short)
    assert with_old_defaults(classic(n_iter=10**6, i_save_begin=7), record).i_save_begin == 7


def test_default_ladders():
    assert classic(n_beta=1).beta_values == (1.0,)
    assert classic(n_beta=4).beta_values == (0.001, 0.01, 0.1, 1.0)
    assert len(set(classic(n_beta=1024, tune_ladder=1).beta_values)) == 1024


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"target_es": 5}, "Did you mean target_ess"),
        ({"seed": 1, "init_rand_seed": 2}, "same setting"),
        ({"n_iter": 0}, "at least 1"),
        ({"n_iter": float("inf")}, "at most"),
        ({"n_beta": 1025}, "at most 1,024"),
        ({"beta_values": [1] * 1025}, "at most 1,024"),
        ({"n_parm": 1001}, "at most 1,000"),
        ({"swapmode": 2}, "at most 1"),
        ({"chain_format": "hdf5"}, "text or npy"),
        ({"foutpre": "../chain"}, "no folder"),
        ({"init_gp_ratio": 0}, "above 0"),
        ({"n_iter_a_batch_base": 5, "n_iter_a_batch_rand": 5}, "Lower it to 4"),
        ({"tune_ladder": 1, "beta_values": [0, 0.5, 1]}, "above 0 and rise"),
        ({"tune_ladder": 1, "beta_values": [1, 0.5, 0.1]}, "rise strictly"),
        ({"tune_ladder": 1, "beta_values": [0.5, 0.5, 1]}, "rise strictly"),
        ({"ar_ok_lower": 0.6}, "above ar_ok_upper"),
        ({"sigma_scale_max": 1e-12}, "below sigma_scale_min"),
        ({"loci_init": 1}, "needs the list init_loci"),
        ({"step_init": 1, "init_step": [0.1], "scale_step_beta": [1, 1]}, "N_beta = 8"),
    ],
)
def test_refusals(keys, words):
    with pytest.raises(InputError, match=words):
        classic(**keys)


@pytest.mark.parametrize(
    ("keys", "words"),
    [
        ({"n_parm": 3}, r"n_parm = 3 but the prior has 2 parameters \(a, b\)"),
        ({"loci_init": 1, "init_loci": [0.5]}, "has 1 values"),
        ({"loci_init": 1, "init_loci": [0.5, 9]}, "puts b outside"),
        ({"n_beta": 1, "step_init": 1, "init_step": [0, 1], "scale_step_beta": 1}, "never let a move"),
    ],
)
def test_settings_must_fit_the_prior(keys, words):
    with pytest.raises(InputError, match=words):
        classic(**keys).check_parameters(["a", "b"], [(0, 1), (0, 1)])


def test_lists_are_ignored_while_their_switch_is_off():
    settings = classic(loci_init=0, init_loci=[1, 2, 3, 4, 5], init_step="none yet")
    settings.check_parameters(["a"], [(0, 1)])
    assert settings.init_loci == settings.init_step == ()


def test_auto_accepts_the_classic_keys_and_says_so():
    (note,) = Settings.from_keywords(n_iter=10, i_save_begin=99, n_beta=3, beta_values=[0.5]).notes
    assert "no effect" in note and "i_save_begin" in note


def test_near_misses():
    slips = {"N_iters": "N_iter", "niter": "N_iter", "N_itre": "N_iter", "Algoritm": "Algorithm"}
    slips |= {"result_dir": "results_dir", "Data file": "Data_file", "seed": "init_rand_seed"}
    assert {key: near_miss(key) for key in slips} == slips
    assert not any(map(near_miss, ["gamma_mean", "gamma_sd", "n_planets", "star_mass", "T0", "comment"]))


def test_the_reference_page_lists_every_key():
    page = (Path(__file__).parents[2] / "docs/settings.md").read_text(encoding="utf-8")
    assert [key["spelling"] for key in KEYS.values() if f"`{key['spelling']}`" not in page] == []
