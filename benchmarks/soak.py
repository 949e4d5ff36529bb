"""Kill runs at random moments, resume them on other workers, and compare with unbroken runs."""

import argparse
import collections
import itertools
import random
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

import rig

WORKERS = [(1, "threads"), (2, "threads"), (3, "threads"), (2, "processes"), (3, "processes"), (2, "ranks")]
LONGER = {
    "classic": {"N_iter": 30_000, "N_stoptune": 12_000, "N_stopTuneLadder": 6000, "i_save_begin": 9000},
    "auto": {"Target_ESS": 40_000},
}


def phase(project: rig.Project) -> str:
    """Return how far the run had got, by its last checkpoint."""
    if project.calls() < 0:
        return "before the first checkpoint"
    record = project.record()
    if record["status"] == "finished":
        return "after the last checkpoint"
    return "with draws" if record["lengths"].get(record["chains"][0]["file"], 0) > 128 else "before any draws"


def soak(project: rig.Project, rng: random.Random, kills: int, tally: collections.Counter) -> bool:
    """Take one run to its end through up to `kills` kills. Return whether its bytes are right."""
    began, ended = (
        (project.folder / "unbroken" / name).stat().st_mtime for name in ("init.randseed", "run.json")
    )
    work = ended - began
    for left in itertools.count(kills, -1):
        count, kind = rng.choice(WORKERS)
        ranks, options = (count, []) if kind == "ranks" else (0, [f"--{kind}", str(count)])
        record = project.folder / "results/run.json"
        stamp = record.exists() and record.stat().st_mtime_ns
        process = project.start("--resume", "--quiet", *options, ranks=ranks)
        try:
            # Mostly wait until it has begun to write: a kill during start-up proves little.
            patient = rng.random() < 0.9
            while (
                patient
                and process.poll() is None
                and stamp == (record.exists() and record.stat().st_mtime_ns)
            ):
                time.sleep(0.001)
            done = process.communicate(
                timeout=rng.uniform(0, 0.6 * work if patient else 0.6) if left > 0 else rig.TIMEOUT
            )
        except subprocess.TimeoutExpired:
            if kind == "processes" and rng.random() < 0.5:
                process.kill()  # the leader alone, whose workers must then end by themselves
                process.communicate(timeout=rig.TIMEOUT)
            else:
                rig.kill(process)
            if left <= 0:
                raise
            tally.update(["kills", f"on {count} {kind}", phase(project)])
            continue
        except BaseException:
            rig.kill(process)
            raise
        if process.returncode:
            print(done[1])
        return process.returncode == 0 and project.output() == project.output("unbroken")
    raise AssertionError


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--kills", type=int, default=200)
    parser.add_argument("--seed", type=int, default=random.randrange(10**6))
    parser.add_argument("--quick", action="store_const", const=20, dest="kills", help="20 kills")
    options = parser.parse_args()
    rng, tally = random.Random(options.seed), collections.Counter()
    kinds = itertools.cycle(itertools.product(("text", "npy"), ("classic", "auto")))

    with tempfile.TemporaryDirectory() as scratch:
        while (kills := tally["kills"]) < options.kills:
            form, algorithm = next(kinds)
            keys = {"Chain_Format": form, "init_rand_seed": rng.randrange(1, 10**6), **LONGER[algorithm]}
            project = rig.Project(Path(scratch, "run"), algorithm, 10_000, Checkpoint_seconds=0.01, **keys)
            if tally["runs"] < 2:
                project.run(results_dir="compiling")
            unbroken = project.run(results_dir="unbroken", Checkpoint_seconds=60)
            if unbroken.returncode:
                raise SystemExit(unbroken.stderr)
            same = soak(project, rng, min(options.kills - kills, 8, options.kills // 4 + 1), tally)
            tally.update(
                {f"{algorithm}, {form}": tally["kills"] - kills, "runs": 1, "runs that differ": not same}
            )
            shutil.rmtree(project.folder)
    print(f"seed {options.seed}")
    for label, count in sorted(tally.items()):
        print(f"{label:30} {count:5d}")
    raise SystemExit(tally["runs that differ"] > 0)


if __name__ == "__main__":
    main()
