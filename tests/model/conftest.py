import textwrap

import numpy as np
import pytest

from niic.inputs import data, ini
from niic.model.load import from_files


class Files:
    """A project of two parameters, a and b, and 20 lines of (x, y)."""

    def __init__(self, folder):
        self.folder = folder
        self.table = np.column_stack([np.arange(20.0) / 4, np.arange(20.0) % 3])
        np.savetxt(folder / "xy.dat", self.table)
        self.ini = folder / "input.ini"
        self.ini.write_text(
            "Data_file: xy.dat\ninit_rand_seed: 1\nN_iter: 2000\nN_beta: 2\n"
            "a_min: -2\na_max: 2\nb_min: 1\nb_max: 3\n"
        )

    def write(self, name, text):
        (self.folder / name).parent.mkdir(exist_ok=True)
        (self.folder / name).write_text(textwrap.dedent(text).lstrip("\n"))

    def load(self, text=None, *overrides):
        if text is not None:
            self.write("user_logll.py", text)
        read = ini.read(self.ini, overrides)
        return from_files(read, data.read(read.settings))

    def exact(self, theta):
        return -np.sum((self.table[:, 1] - theta[0] * self.table[:, 0] - theta[1]) ** 2)


@pytest.fixture
def files(tmp_path):
    return Files(tmp_path)
