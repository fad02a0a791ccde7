"""Whether `dltui compare` names a difference that was hidden between two real runs, and nothing for two equal runs.

Run it on a machine that is otherwise idle, as other load is one of the things that it names.
"""

import contextlib
import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import HERE, main, report

_USUAL = {
    "steps": 160,
    "step_s": 0.02,
    "sums": 0,
    "read_s": 0,
    "checkpoint_s": 0.4,
    "workers": 1,
    "data": "../data/one",
}
_DLTUI = (sys.executable, "-m", "dltui")


def _commit(*options):
    git = ["git", "-C", "project", "-c", "user.name=bench", "-c", "user.email=bench@example.invalid"]
    subprocess.run([*git, "add", "."], check=True)
    subprocess.run([*git, "commit", "-qm", "Change it", "--no-gpg-sign", *options], check=True)


def _install(version):
    shutil.rmtree("site-packages", ignore_errors=True)
    record = Path(f"site-packages/augment_kit-{version}.dist-info")
    record.mkdir(parents=True)
    (record / "METADATA").write_text(f"Metadata-Version: 2.1\nName: augment-kit\nVersion: {version}\n")
    (record / "RECORD").write_text("augment_kit.py,,\n")
    Path("site-packages/augment_kit.py").write_text("def augment(sample):\n    return sample\n")


def _write_model(factor):
    Path("project/model.py").write_text(f"def loss_of(batch):\n    return batch.sum() * {factor}\n")


def _make_project():
    for folder in (Path("data/one"), Path("data/other")):
        folder.mkdir(parents=True)
        for number in range(50):
            (folder / f"{number}.bin").write_bytes(bytes(1000))
    _install("1.0")
    subprocess.run(["git", "init", "-q", "project"], check=True, capture_output=True)
    shutil.copy(HERE / "compared_job.py", "project/train.py")
    Path("project/.gitignore").write_text("__pycache__\n")
    _write_model(1)
    _commit()


def _record(name, before=(), flags=(), variables=None, **hidden):
    """Runs the job under dltui, which the words in `before` start. Returns the session's folder."""
    Path("hidden.json").write_text(json.dumps(_USUAL | hidden))
    session = os.path.abspath(f"sessions/{name}")
    search_path = os.pathsep.join([os.path.abspath("site-packages"), str(HERE.parent)])
    environment = os.environ | {"PYTHONPATH": search_path} | (variables or {})
    command = [*before, *_DLTUI, "run", "--headless", "--session", session, "--", sys.executable, "train.py", *flags]
    subprocess.run(command, cwd="project", env=environment, check=True, capture_output=True, timeout=120)
    return session


def _changes(a, b):
    done = subprocess.run(
        [*_DLTUI, "compare", a, b, "--json", "-"], cwd=HERE.parent, check=True, capture_output=True, timeout=60
    )
    return json.loads(done.stdout)["changes"]


def _names(a, b, hidden, what):
    named = [change["what"] for change in _changes(a, b) if "part" not in change]
    report(f"names {hidden}", what in named, (">=", 1), f"it names: {'; '.join(named)}")


@contextlib.contextmanager
def _busy_cores():
    spinning = [subprocess.Popen([sys.executable, "-c", "while True: pass"]) for _ in os.sched_getaffinity(0)]
    try:
        yield
    finally:
        for process in spinning:
            process.kill()
            process.wait()


def around():
    """The last three differences stay in the project, so each of those runs is the baseline of the next."""
    _make_project()
    usual = _record("usual")
    variable = _record("variable", variables={"OMP_NUM_THREADS": "7"})
    _names(usual, variable, "an environment variable", "variable OMP_NUM_THREADS")
    _names(usual, _record("flag", flags=["--amp"]), "a command-line flag", "command")
    _names(usual, _record("data", data="../data/other"), "another data folder", "places read")
    one_core = ["taskset", "-c", str(min(os.sched_getaffinity(0)))]
    _names(usual, _record("limit", before=one_core), "a CPU limit", "cores allowed (affinity)")
    with _busy_cores():
        loaded = _record("load")
    _names(usual, loaded, "other load", "other load on the machine")
    _install("1.1")
    upgraded = _record("package")
    _names(usual, upgraded, "a package's version", "package augment-kit")
    _commit("--allow-empty")
    committed = _record("commit")
    _names(upgraded, committed, "a commit", "git commit")
    _write_model(2)
    _names(committed, _record("edit"), "an edited file", "file model.py")


def timing():
    _make_project()
    usual = _record("usual")
    _names(usual, _record("setting", workers=2), "a loader's setting", "workers")
    _names(usual, _record("step", step_s=0.025), "a step that is a quarter slower", "steps")
    _names(usual, _record("checkpoint", checkpoint_s=0.8), "longer checkpoints", "save_checkpoint()")
    _names(usual, _record("reads", read_s=0.004), "slower reads", "waiting for data")


def equal():
    _make_project()
    for kind, hidden, of_b in (
        ("with checkpoints", {}, {}),
        ("of different lengths", {"steps": 149}, {"steps": 205}),
        ("that compute", {"sums": 1_500_000, "step_s": 0}, {}),
        ("that wait for data", {"read_s": 0.004}, {}),
    ):
        changes = _changes(_record(f"{kind} a", **hidden), _record(f"{kind} b", **hidden | of_b))
        named = "; ".join(change["what"] for change in changes)
        report(f"changes named for two equal runs {kind}", len(changes), ("<=", 0), named)


if __name__ == "__main__":
    main(__doc__, around, timing, equal)
