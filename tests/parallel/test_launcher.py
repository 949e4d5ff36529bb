"""Knowing a launcher, and launchers that misbehave."""

import os
import select
import signal
import sys

import pytest
import rig

import niic
from niic.parallel import launcher

SRUN = {"SLURM_STEP_NUM_TASKS": "4", "SLURM_PROCID": "3"}
OPEN_MPI = {"OMPI_COMM_WORLD_SIZE": "8", "OMPI_COMM_WORLD_RANK": "5"}
hydra = pytest.mark.skipif("NIIC_TEST_MPIRUN" in os.environ, reason="needs the options of MPICH's launcher")


@pytest.mark.parametrize(
    ("variables", "found"),
    [
        ({"SLURM_NTASKS": "4"}, None),  # a job script's own process
        (SRUN, (4, 3, None)),
        (SRUN | {"PMIX_RANK": "3"}, (4, 3, "40")),
        (SRUN | OPEN_MPI, (8, 5, "40")),
        (SRUN | {"PMI_SIZE": "1"}, None),
        (SRUN | {"NIIC_MPI": "0"}, None),
        ({"PALS_RANKID": "2", "PMI_RANK": "2"}, (None, 2, "12")),
    ],
)
def test_the_launcher_is_recognised(monkeypatch, variables, found):
    for name, value in variables.items():
        monkeypatch.setenv(name, value)
    launched = launcher.detect()
    assert (launched and (launched.size, niic.rank(), launched.library)) == found


@hydra
@pytest.mark.mpi
@pytest.mark.parametrize("forced", [False, True])
def test_ranks_that_are_not_told_their_number_run_together(project, forced):
    code = "from niic.parallel import launcher; launcher.KNOWN.clear()\n" * forced
    code += "import niic; niic.run(progress=True, n_iter=200); open(f'{niic.rank()}.txt', 'w')"
    command = [*rig.mpirun(2), "-pmi-port", sys.executable, "-c", code]
    done = rig.finish(rig.start(command, project.folder, {"NIIC_MPI": 1 if forced else None}))
    assert done.returncode == 0 and done.stderr.count("2 ranks") == 1 and (project.folder / "1.txt").exists()


@pytest.mark.mpi
def test_a_rank_that_waits_for_ranks_that_never_come_says_how_to_run_alone(project):
    code = "import niic, time; time.sleep(60) if niic.rank() else niic.run()"
    process = rig.start([*rig.mpirun(2), sys.executable, "-c", code], project.folder)
    select.select([process.stderr], [], [], 15)
    assert "NIIC_MPI=0" in rig.kill(process)


@pytest.mark.mpi
def test_a_killed_rank_ends_the_job_though_the_launcher_does_not(project):
    project.model.write_text(rig.FAULTY)
    careless = ["sh", "-c", 'trap "" TERM; "$@"; sleep 60', "sh"]
    env = {"FAULT": signal.SIGKILL.name, "FAULTY_RANK": 1}
    done = rig.finish(rig.start([*rig.mpirun(2), *careless, *rig.NIIC, "run"], project.folder, env), 30)
    assert done.returncode != 0 and "has died" in done.stderr
