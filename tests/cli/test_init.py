import runpy

import pytest

import niic
from niic.cli.init import new_project, write_prior
from niic.errors import InputError
from niic.inputs import ini as inis
from niic.priors.distributions import Uniform


def read(folder, text):
    (folder / "input.ini").write_text(text)
    return inis.read(folder / "input.ini")


def test_the_generated_prior_is_uniform_on_each_range_whatever_its_name(tmp_path):
    ini = read(tmp_path, 'b_min: 0\nb_max: 1\nω"{x}\\_min: 2\nω"{x}\\_max: 3\n')
    path = write_prior(ini)
    assert path == tmp_path / "models" / "user_prior.py"
    priors = runpy.run_path(str(path))["priors"](ini)
    assert list(priors.items()) == [("b", Uniform(0, 1)), ('ω"{x}\\', Uniform(2, 3))]


def test_the_prior_goes_beside_the_likelihood(tmp_path):
    (tmp_path / "user_logll.c").touch()
    assert write_prior(read(tmp_path, "a_min: 0\na_max: 1")) == tmp_path / "user_prior.py"


def test_only_an_unedited_prior_is_replaced_unasked(tmp_path):
    write_prior(read(tmp_path, "a_min: 0\na_max: 1"))
    ini = read(tmp_path, "b_min: 0\nb_max: 1")
    path = write_prior(ini)
    assert '"b"' in path.read_text()
    for edited in (path.read_text().replace("Uniform(*", "LogUniform(*"), "mine", ""):
        path.write_text(edited)
        with pytest.raises(InputError, match="--overwrite"):
            write_prior(ini)
        assert path.read_text() == edited
    assert '"b"' in write_prior(ini, overwrite=True).read_text()


@pytest.mark.parametrize(
    "text", ["N_iter: 5", "a_min: 0", "a_min: 2\na_max: 1", "N_parm: 2\na_min: 0\na_max: 1"]
)
def test_bad_ranges_write_nothing(tmp_path, text):
    with pytest.raises(InputError, match=r"input\.ini"):
        write_prior(read(tmp_path, text))
    assert not (tmp_path / "models").exists()


def test_a_new_line_fit_runs_as_it_stands(tmp_path):
    result = niic.run(new_project(tmp_path / "my" / "demo"))
    assert result.converged and result.names == ["slope", "intercept", "noise"]
    # The truth behind the fixed data lies well inside the posterior.
    assert all(abs(result.samples.mean(axis=0) - [2, 1, 1.5]) < 4 * result.samples.std(axis=0))


def test_a_new_template_runs_as_it_stands(tmp_path):
    result = niic.run(new_project(tmp_path, 2))
    # ln Z = -2 ln 20. Five stated errors: a false alarm in under one run of 10,000.
    assert result.converged and abs(result.log_evidence + 5.9915) < 5 * result.log_evidence_error


@pytest.mark.parametrize("name", ["input.ini", "data.dat", "user_logll.py", "models/user_logll.c"])
def test_a_new_project_never_overwrites_or_hides_a_file(tmp_path, name):
    (tmp_path / name).parent.mkdir(exist_ok=True)
    (tmp_path / name).write_text("mine")
    with pytest.raises(InputError, match="there already"):
        new_project(tmp_path)
    assert [path.read_text() for path in tmp_path.rglob("*") if path.is_file()] == ["mine"]


@pytest.mark.parametrize("n", [0, 1001])
def test_the_size_of_a_template_is_checked(tmp_path, n):
    with pytest.raises(InputError, match="from 1 to 1,000"):
        new_project(tmp_path, n)


@pytest.mark.parametrize("place", ["user_prior.c", "models/user_prior.c"])
def test_named_ranges_beside_a_c_prior_do_not_run_until_their_order_is_confirmed(tmp_path, place):
    path = new_project(tmp_path)
    (tmp_path / place).touch()
    prior = write_prior(inis.read(path), overwrite=True)
    with pytest.raises(InputError, match=r"Confirm the order.*user_prior\.py"):
        niic.run(path)
    prior.write_text("".join(line for line in prior.read_text().splitlines(True) if "raise" not in line))
    assert niic.run(path, algorithm="classic", n_iter=100).names == ["slope", "intercept", "noise"]
