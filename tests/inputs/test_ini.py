import cProfile
import os
import pstats
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from niic.errors import InputError
from niic.inputs import ini as inis
from niic.limits import MAX_INI_BYTES
from niic.priors.prior_set import Priors

CLEAN = """\
N_iter: 1000000
N_beta: 3
Beta_Values: 0.01, 0.1, 1
a_min: -2.5
a_max: 20
results_dir: out
"""


def load(folder, text, *overrides):
    path = folder / "input.ini"
    path.write_bytes(text if isinstance(text, bytes) else text.encode())
    return inis.read(path, list(overrides))


def meaning(ini):
    return ini.settings, ini.ranges(), ini.unused()


SAME = {
    "CRLF": CLEAN.replace("\n", "\r\n"),
    "CR": CLEAN.replace("\n", "\r"),
    "byte-order mark": "\ufeff" + CLEAN,
    "tabs": CLEAN.replace(" ", "\t"),
    "indented lines": CLEAN.replace("\nN_beta", "\n    N_beta").replace("\na_", "\n\ta_"),
    "very long lines": "# " + "x" * 10**6 + "\n" + CLEAN.replace("N_beta: ", "N_beta:" + " " * 10**5),
    "no final newline": CLEAN.rstrip(),
    "equals": CLEAN.replace(":", " ="),
    "letter case": CLEAN.replace("N_iter", "n_ITER").replace("a_max", "A_MAX"),
    "sections": "[DEFAULT]\n" + CLEAN.replace("a_min", "[my priors]\na_min"),
    "1e6": CLEAN.replace("1000000", "1e6"),
    "underscores": CLEAN.replace("1000000", "1_000_000"),
    "a float": CLEAN.replace("1000000", "1000000.0"),
    "leading zeros": CLEAN.replace("1000000", "001000000"),
    "Fortran": CLEAN.replace("1000000", "1.0D+06").replace("-2.5", "−25d-1"),
    **{
        f"comment {c}": CLEAN.replace("\n", f"{c}\n") for c in (" # a: 5", " /* a: 5 */", " ; why", " // why")
    },
    "comment with no space": CLEAN.replace("1000000", "1000000# steps"),
    "comment over lines": "/* N_iter: 5\n N_beta: 9 */\n" + CLEAN,
    "opening inside a comment": "# see data/* and /* too\n" + CLEAN,
    "commented key": "#N_iter: 5\n;N_iter: 6\n" + CLEAN,
    "Latin-1 in a comment": "# température\n".encode("latin-1") + CLEAN.encode(),
    "list goes on": CLEAN.replace("0.1, 1", "0.1,\n\n   1"),
    "trailing comma": CLEAN.replace("0.1, 1", "0.1, 1,"),
    "list in brackets": CLEAN.replace("0.01, 0.1, 1", "[0.01 0.1 1]"),
    "value on the next line": CLEAN.replace("N_beta: 3", "N_beta:\n  3"),
    "quotes": CLEAN.replace("out", '"out"'),
    "repeated with one value": CLEAN + "n_iter = 1e6\na_max: 20.0\n",
    "maximum first": CLEAN.replace("a_min: -2.5\na_max: 20", "a_max: 20\na_min: -2.5"),
}


@pytest.mark.parametrize("name", SAME)
def test_same_as_the_clean_file(tmp_path, name):
    assert meaning(load(tmp_path, SAME[name])) == meaning(load(tmp_path, CLEAN))


def test_the_clean_file(tmp_path):
    ini = load(tmp_path, CLEAN)
    s = ini.settings
    assert (s.algorithm, s.n_iter, s.beta_values) == ("classic", 10**6, (0.01, 0.1, 1.0))
    assert (ini.ranges(), ini.notes, s.results_dir) == ({"a": (-2.5, 20)}, [], tmp_path / "out")


def test_an_old_value_on_the_next_line_is_ignored_with_a_notice(tmp_path):
    ini = load(tmp_path, CLEAN.replace("1000000", "1000000\n        5000"))
    (note,) = ini.notes
    assert ini.settings.n_iter == 10**6 and "line 2: ignored '5000'" in note


@pytest.mark.parametrize(
    ("old", "new", "line", "words"),
    [
        ("N_iter:", "N_iters:", 1, "Did you mean N_iter?"),
        ("out", "out\nn_iter: 5", 7, "contradicts N_iter = 1000000 .*line 1"),
        ("out", "out\nA_max: 5", 7, "contradicts a_max"),
        ("1000000", "1.5", 1, "whole number"),
        ("1000000", "1,000,000", 1, "thousands"),
        ("1000000", "100.000", 1, "could mean 100 or 100000"),
        ("1000000", "", 1, "must be a number"),
        ("N_iter:", "N_iter", 1, "Write 'key: value'"),
        ("N_beta: 3", "N_beta 3", 2, "Write 'key: value'"),
        ("N_beta: 3", ": 3", 2, "Write 'key: value'"),
        ("N_beta: 3", "/* N_beta: 3", 2, "never ends"),
        ("a_m", "%dust_m", 4, "could be a comment or a range"),
        ("20", "0,5", 5, "point for decimals"),
        ("20", "nan", 5, "must be a number"),
        ("0.01, ", "", 3, "2 values, but N_beta = 3"),
        ("0.01, ", "0.001, 0.01, ", 3, "4 values"),
        ("0.01", "1.5", 3, "at most 1"),
        ("0.01", "-0.1", 3, "at least 0"),
        ("0.01,", "0.01,,", 3, "a gap"),
        ("0.01, 0.1", "0,01, 0,1", 3, "decimal commas"),
        ("0.1, 1", "0.1, 0.9", 3, "has no 1"),
        ("-2.5", "25", 4, "above a_max"),
        ("a_max: 20\n", "", 4, "Add a_max"),
        ("a_min: -2.5\n", "", 4, "Add a_min"),
        ("out", "out\nN_parm: 2", 7, "the prior has 1 parameter"),
        ("out", "out\ni_save_begin: 1000001", 7, "past N_iter"),
        ("out", "out\nsigma_scal_min: 1e-9", 7, "Did you mean sigma_scale_min?"),
        ("out", "out\npara1_min: 0\npara1_max: 1", 7, "no para0_min"),
    ],
)
def test_refusals_name_the_file_and_line(tmp_path, old, new, line, words):
    with pytest.raises(InputError, match=f"input.ini, line {line}: .*{words}"):
        ini = load(tmp_path, CLEAN.replace(old, new))
        priors = Priors(ini.ranges())
        ini.settings.check_parameters(priors.names, priors.bounds)


def test_names_as_astronomers_write_them(tmp_path):
    text = CLEAN.replace("a_m", "µ_m") + "% a remark: none\n[Fe/H]_min: -1\n[Fe/H]_max = 1\n"
    assert load(tmp_path, text).ranges() == {"µ": (-2.5, 20), "[Fe/H]": (-1, 1)}
    with pytest.raises(InputError, match=r"line 4 reads .*UTF-8"):
        load(tmp_path, text.encode("latin-1"))


def test_the_work_grows_only_in_step_with_the_lines(tmp_path):
    def calls(n_ranges):
        with cProfile.Profile() as profile:
            meaning(load(tmp_path, "".join(f"x{i}_min: 0\nx{i}_max: 1\n" for i in range(n_ranges))))
        return pstats.Stats(profile).total_calls

    assert calls(1000) < 11 * calls(100)


def test_unreadable_files(tmp_path):
    with pytest.raises(InputError, match="No such file"):
        inis.read(tmp_path / "none.ini")
    with pytest.raises(InputError, match="is a folder"):
        inis.read(tmp_path)
    with pytest.raises(InputError, match="UTF-16"):
        load(tmp_path, CLEAN.encode("utf-16"))
    os.truncate(tmp_path / "input.ini", MAX_INI_BYTES + 1)
    with pytest.raises(InputError, match="the limit"):
        inis.read(tmp_path / "input.ini")


def test_paths_are_relative_to_the_file_also_when_set(tmp_path):
    s = load(tmp_path, CLEAN, "results_dir=out/run 1", "Data_file=/data/a:b#c%d.dat").settings
    assert (s.results_dir, s.data_file) == (tmp_path / "out/run 1", Path("/data/a:b#c%d.dat"))
    assert s.model_dir == tmp_path and s.to_json()["results_dir"] == "out/run 1"
    (tmp_path / "models").mkdir()
    s = load(tmp_path, 'results_dir: "run #2"  # why').settings
    assert (s.model_dir, s.results_dir) == (tmp_path / "models", tmp_path / "run #2")


def test_overrides(tmp_path):
    ini = load(tmp_path, CLEAN.replace("1000000", "wrong"), "n_iter=5", "N_ITER = 7e3", "A_MIN=1")
    assert (ini.settings.n_iter, ini.ranges()) == (7000, {"a": (1, 20)})
    with pytest.raises(InputError, match="--set: N_iter = x must be a number"):
        load(tmp_path, CLEAN, "N_iter=x")
    with pytest.raises(InputError, match="KEY=VALUE"):
        load(tmp_path, CLEAN, "N_iter")


@pytest.mark.parametrize(
    ("text", "mark"), [(";", ";"), (",", ","), ("; # why", ";"), ("tab", "\t"), ("' '", "blank")]
)
def test_delimiters(tmp_path, text, mark):
    assert load(tmp_path, f"Delimiter: {text}\n{CLEAN}").settings.delimiter == mark


def test_order_of_the_ranges(tmp_path):
    def ranges(*names):
        return list(load(tmp_path, "".join(f"{n}_max: 1\n{n}_min: 0\n" for n in names)).ranges())

    assert ranges("z", "logC", "a", "sigma") == ["z", "logC", "a", "sigma"]
    assert ranges(*[f"para{n}" for n in range(11, -1, -1)]) == [f"para{n}" for n in range(12)]
    assert load(tmp_path, "sigma_scale_min: 1e-9\nsigma_scale_max: 0.1").ranges() == {}


def test_two_whole_ranges_may_differ_only_in_case(tmp_path):
    ini = load(tmp_path, "Omega_min: 0\nOmega_max: 180\nomega_min: 0\nomega_max: 360", "omega_max=90")
    assert ini.ranges() == {"Omega": (0, 180), "omega": (0, 90)}


def test_own_keys(tmp_path):
    ini = load(tmp_path, CLEAN + "gamma_sd: 0.5\nplanets: 2\nstar: HD 1\nmeans: 1, 2.5\nspare: 1\nodd: 0,5")
    assert [ini[key] for key in ("GAMMA_SD", "planets", "star", "means")] == [0.5, 2, "HD 1", (1, 2.5)]
    assert isinstance(ini["planets"], int) and ini["N_beta"] == 3 and ini.get("absent", 4) == 4
    with pytest.raises(InputError, match="ambiguous"):
        ini["odd"]
    with pytest.raises(InputError, match="has no key gamma_mean"):
        ini["gamma_mean"]
    ini.range("a")
    (warning,) = ini.unused()
    assert "line 11" in warning and "spare" in warning


def test_a_near_miss_is_fine_if_the_prior_reads_it(tmp_path):
    (tmp_path / "user_prior.py").write_text('def priors(ini): return {"a": (0, ini["beta"])}')
    ini = load(tmp_path, "beta: 2")
    with pytest.raises(InputError, match="Did you mean N_beta"):
        ini.unused()
    assert ini["beta"] == 2 and ini.unused() == []


SEEDED = settings(derandomize=True, database=None, deadline=None, max_examples=100)
GAP = st.text(" \t", max_size=3)


@SEEDED
@given(
    st.data(),
    st.integers(1, 10**18),
    st.lists(st.floats(allow_nan=False), min_size=2, max_size=2).map(sorted),
)
def test_any_spelling_gives_back_the_values(tmp_path_factory, data, n_iter, ends):
    lines = []
    for key, value in data.draw(
        st.permutations([("N_iter", n_iter), ("x_min", ends[0]), ("x_max", ends[1])])
    ):
        key = data.draw(st.sampled_from([key, key.upper(), key.lower()]))
        parts = [key, data.draw(st.sampled_from(":=")), repr(value)]
        lines.append("".join(data.draw(GAP) + part for part in parts))
        lines[-1] += data.draw(st.sampled_from(["", " # x_min: 1", "\t/* a */"]))
        lines.append(data.draw(st.sampled_from(["", "# N_iter: 5", "[more]", "/* a\nb: 1 */"])))
    ini = load(tmp_path_factory.getbasetemp(), data.draw(st.sampled_from(["\n", "\r\n"])).join(lines))
    assert (ini.settings.n_iter, ini.range("x"), ini.unused()) == (n_iter, tuple(ends), [])


@settings(SEEDED, max_examples=300)
@given(
    st.lists(
        st.tuples(st.integers(0, len(CLEAN)), st.text("[]:=#;/*,\"'\\%_-.e19 \t\n\x0c\u2028²٣", max_size=3)),
        max_size=4,
    )
)
def test_a_damaged_file_loads_or_is_refused_by_name(tmp_path_factory, edits):
    text = CLEAN
    for at, new in edits:
        text = text[:at] + new + text[at + 1 :]
    try:
        ini = load(tmp_path_factory.getbasetemp(), text)
        ranges = meaning(ini)[1]
    except InputError as error:
        assert "input.ini" in str(error)
    else:
        assert 1.0 in ini.settings.beta_values and all(lower <= upper for lower, upper in ranges.values())
