"""The job script of docs/clusters.md, and some mishaps, on a real Slurm of one node.

Slurm runs in private network and process namespaces, so it reaches nothing, and all of it ends with this
script. It needs Linux, root, iproute2, the `mpich` wheel, Open MPI, and Debian's slurmctld, slurmd,
slurm-client and slurm-wlm-basic-plugins, which may be unpacked with `dpkg -x` and not installed.
"""

import argparse
import os
import pty
import re
import select
import signal
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import rig

CONFIGURATION = """\
ClusterName=niic
SlurmctldHost=localhost(127.0.0.1)
SlurmUser=root
AuthType=auth/none
CredType=cred/none
ProctrackType=proctrack/linuxproc
TaskPlugin=task/none
MpiDefault=pmi2
MailProg=/bin/true
SlurmdParameters=config_overrides
PluginDir={plugins}
StateSaveLocation={home}
SlurmdSpoolDir={home}/spool
SlurmctldPidFile={home}/slurmctld.pid
SlurmdPidFile={home}/slurmd.pid
NodeName=localhost NodeAddr=127.0.0.1 CPUs=8
PartitionName=all Nodes=localhost Default=YES
"""
PRIVATE = ["unshare", "--net", "--uts", "--pid", "--mount-proc", "--kill-child"]
ENDLESS = {"N_iter": 10**9, "Max_calls": 10**12, "Thin": 1000, "Checkpoint_seconds": 0.2}
RUN = [*rig.NIIC, "run", "input.ini"]


def said(*command: str) -> str:
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()


def within(seconds: float, condition: Callable[[], object]) -> bool:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            return False
        time.sleep(0.1)
    return True


def start_slurm(root: Path, home: Path) -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    # Slurm's address look-ups fail on a host that has no address but 127.0.0.1.
    subprocess.run(["ip", "address", "add", "127.0.0.2/8", "dev", "lo"], check=True)
    subprocess.run(["hostname", "localhost"], check=True)
    plugins = next(root.glob("usr/lib/*/slurm-wlm"))
    (home / "slurm.conf").write_text(CONFIGURATION.format(plugins=plugins, home=home))
    (home / "module").symlink_to("/bin/true")  # the job script loads a cluster's MPI
    os.environ["SLURM_CONF"], os.environ["LD_LIBRARY_PATH"] = str(home / "slurm.conf"), str(plugins)
    os.environ["PATH"] = os.pathsep.join([str(root / "usr/bin"), str(home), os.environ["PATH"]])
    daemons = root / "usr/sbin"
    for name, *options in (["slurmctld-wlm"], ["slurmd-wlm", "-d", daemons / "slurmstepd-wlm"]):
        subprocess.run([daemons / name, "-L", home / f"{name}.log", *options], check=True)
    if not within(30, lambda: said("sinfo", "-h", "-o", "%t") == "idle"):
        raise SystemExit("Slurm did not start:\n" + "".join(map(Path.read_text, home.glob("*.log"))))


def the_job_script_resubmits_until_it_has_the_same_bytes(project: rig.Project) -> bool:
    page = Path(__file__).parents[1].joinpath("docs/clusters.md").read_text(encoding="utf-8")
    script = re.search(r"(?s)```sh\n(#!/bin/bash.*?)```", page)[1]
    (project.folder / "job.sh").write_text(re.sub(r"Max_seconds=\d+", "Max_seconds=3", script))
    (project.folder / ".venv").symlink_to(sys.prefix)
    project.configure(N_iter=150_000, Thin=10).write_data(20_000)
    project.run(results_dir="unbroken")
    rig.finish(rig.start(["sbatch", "job.sh"], project.folder))
    ended = within(600, lambda: not said("squeue", "-h"))
    jobs = len(list(project.folder.glob("slurm-*.out")))
    return ended and jobs > 1 and project.output() == project.output("unbroken")


def scancel_with_usr1_stops_at_a_checkpoint(project: rig.Project) -> bool:
    project.configure(**ENDLESS)
    process = rig.start(["srun", "-n3", *RUN], project.folder)
    rig.wait_until(lambda: project.calls() > 1000, process)
    said("scancel", "--signal=USR1", said("squeue", "-h", "-o", "%i"))
    rig.finish(process, 30)
    return project.record()["stopped_by"] == "SIGUSR1"


def a_killed_rank_ends_the_job(project: rig.Project) -> bool:
    project.configure(**ENDLESS)
    for victim in (0, 2):
        noting = ["sh", "-c", 'echo $$ > "$SLURM_PROCID.pid"; exec "$@"', "sh"]
        calls = project.calls()
        process = rig.start(["srun", "--mpi=pmi2", "-n4", *noting, *RUN, "--resume"], project.folder)
        rig.wait_until(lambda calls=calls: project.calls() > calls + 1000, process)
        os.kill(int((project.folder / f"{victim}.pid").read_text()), signal.SIGKILL)
        if not rig.finish(process, 20).returncode:
            return False
    return True


def a_shell_among_four_tasks_is_told_of_niic_mpi(project: rig.Project) -> bool:
    ours, theirs = pty.openpty()
    terminal = {"stdin": theirs, "stdout": theirs, "stderr": theirs}
    subprocess.Popen(["srun", "-n4", "--pty", "sh"], cwd=project.folder, **terminal)
    os.write(ours, f"{sys.executable} -c 'import niic; niic.run()'\n".encode())
    screen = bytearray()

    def told() -> bool:
        if select.select([ours], [], [], 0)[0]:
            screen.extend(os.read(ours, 4096))
        return b"NIIC_MPI=0" in screen

    return within(15, told)


def pmix_gets_open_mpi_though_the_mpich_wheel_is_there(project: rig.Project) -> bool:
    project.run(results_dir="alone")
    done = rig.finish(rig.start(["srun", "--mpi=pmix", "-n3", *RUN], project.folder), 60)
    return "3 ranks" in done.stderr and not done.returncode and project.output() == project.output("alone")


CHECKS = [
    the_job_script_resubmits_until_it_has_the_same_bytes,
    scancel_with_usr1_stops_at_a_checkpoint,
    a_killed_rank_ends_the_job,
    a_shell_among_four_tasks_is_told_of_niic_mpi,
    pmix_gets_open_mpi_though_the_mpich_wheel_is_there,
]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--root", type=Path, default=Path("/"), help="where Slurm's packages are unpacked")
    parser.add_argument("--only", default="", help="run the checks whose names contain this")
    options = parser.parse_args()
    if os.getpid() != 1:
        os.execvp(PRIVATE[0], [*PRIVATE, sys.executable, *sys.argv])

    failures = 0
    with tempfile.TemporaryDirectory(ignore_cleanup_errors=True) as scratch:
        start_slurm(options.root.resolve(), Path(scratch))
        print(said("sinfo", "--version"))
        for number, check in enumerate(check for check in CHECKS if options.only in check.__name__):
            try:
                passed = check(rig.Project(Path(scratch, str(number))))
            except subprocess.TimeoutExpired:
                passed = False
            print(f"{'ok' if passed else 'FAILED':7}{check.__name__.replace('_', ' ')}", flush=True)
            failures += not passed
            said("scancel", "--signal=KILL", "--partition=all")
            within(60, lambda: not said("squeue", "-h"))
    raise SystemExit(failures)


if __name__ == "__main__":
    main()
