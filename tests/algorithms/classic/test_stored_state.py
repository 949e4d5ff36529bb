"""A checkpoint of `classic` means the same to every later version, or is refused."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import niic
from niic.storage import checkpoint

STORED = Path(__file__).parents[2] / "stored"


@pytest.mark.parametrize(
    ("name", "digest"),
    [("format1-classic", "a41283edb884862e"), ("format1-tuning-classic", "e95d62ccb11a84af")],
)
def test_format_1_resumes_to_the_bytes_that_release_0_1_wrote(tmp_path, name, digest):
    # The second folder was stopped in the middle of a trial of widths, with another chain still to be tuned.
    folder = shutil.copytree(STORED / name, tmp_path / name)
    niic.run(folder / "input.ini", resume=True, n_iter=30_000)
    record = json.loads((folder / "results/run.json").read_text())
    content = b"".join((folder / "results" / file).read_bytes() for file in sorted(record["files"]))
    assert hashlib.sha256(content).hexdigest()[:16] == digest
    assert record["report"]["likelihood_calls"] == 135_003


@pytest.mark.parametrize(
    ("name", "value", "words"),
    [
        ("main.tally.accepted", None, "no array main.tally.accepted"),
        ("span_end", None, "no array span_end"),
        ("main.widths", np.ones((8, 4)), r"main.widths has the shape \(8, 4\), where the run needs \(8, 3\)"),
        ("main.widths", np.ones(3), "main.widths has the shape"),
        ("version", np.array(99), "a newer niic"),
    ],
)
def test_a_state_that_does_not_fit_is_refused(project, name, value, words):
    niic.run(project.ini, max_calls=3000)
    path = project.folder / "results/checkpoint"
    found = checkpoint.read(path)
    state = {key: array for key, array in (found.state | {name: value}).items() if array is not None}
    path.write_bytes(checkpoint.encode(found._replace(state=state)))
    before = project.everything()
    with pytest.raises(niic.InputError, match=words):
        niic.run(project.ini, resume=True)
    assert project.everything() == before
