"""Training jobs that are started without dltui, for it to attach to."""

import atexit
import contextlib
import functools
import json
import shutil
import subprocess
import sys
import tempfile
import venv
from pathlib import Path

import psutil
from job_forker import ForkedJob, Forker
from support import DLTUI, cli, newest_session, until, write

from dltui.engine.attach.hook import Hook
from dltui.report.summary import summary
from dltui.session.store import list_sessions

JOB = """
    import argparse, gc, hashlib, json, os, pathlib, random, signal, sys, threading, time
    import torch
    from torch.utils.data import DataLoader, Dataset, dataloader

    parser = argparse.ArgumentParser()
    defaults = dict(workers=2, load_ms=0.0, step_ms=40.0, length=10**5, method="fork", persistent=0, steps=0, noisy=1)
    for name, default in defaults.items():
        parser.add_argument(f"--{name}", type=type(default), default=default)
    options = parser.parse_args()

    def is_in_a_hurry():
        return options.steps or os.path.exists("hurry")

    class Remote(Dataset):
        def __len__(self):
            return options.length
        def __getitem__(self, index):
            if os.path.exists("hang"):
                threading.Event().wait(600 if os.path.exists("hang") else 0)
            if not is_in_a_hurry():
                time.sleep(options.load_ms / 1000)
            return index, torch.rand(()) if options.noisy else torch.zeros(())

    def traces():
        classes = (DataLoader, dataloader._BaseDataLoaderIter, dataloader._MultiProcessingDataLoaderIter)
        hooks = [each for kind in classes for each in vars(kind).values() if hasattr(each, "_torchdynamo_disable")]
        threads = len(sys._current_frames().keys() - {each.ident for each in threading.enumerate()})
        return {"hooks": len(hooks), "threads": threads, "callbacks": len(gc.callbacks)}

    def main():
        random.seed(0), torch.manual_seed(0)
        extra = dict(multiprocessing_context=options.method, persistent_workers=bool(options.persistent))
        extra = extra if options.workers else {}
        train_loader = DataLoader(Remote(), 2, shuffle=True, num_workers=options.workers, **extra)
        digest, step = hashlib.sha256(), 0
        while True:
            for indices, draws in train_loader:
                step += 1
                digest.update(repr((indices.tolist(), draws.tolist(), torch.rand(()).item(), random.random())).encode())
                if step == options.steps or (not options.steps and os.path.exists("finish")):
                    print(step, digest.hexdigest())
                    sys.exit(7)
                if not options.steps:
                    pathlib.Path(f"draft{os.getpid()}").write_text(json.dumps({"step": step, **traces()}))
                    os.replace(f"draft{os.getpid()}", f"state{os.environ.get('RANK', '')}")
                if not is_in_a_hurry():
                    time.sleep(options.step_ms / 1000)

    if __name__ == "__main__":
        main()
"""


def bare_python(folder="env"):
    """An environment of this test's own, which has torch."""
    venv.create(folder, symlinks=True)
    [packages] = Path(folder).glob("lib/python*/site-packages")
    (packages / "packages.pth").write_text("\n".join(each for each in sys.path if each.endswith("-packages")))
    return str(Path(folder, "bin/python").absolute())


def enterable_python(folder="env"):
    """Where `sys.remote_exec` may be used, there is no hook."""
    python, scope = bare_python(folder), Path("/proc/sys/kernel/yama/ptrace_scope")
    if sys.version_info < (3, 14) or (scope.exists() and int(scope.read_text())):
        Hook(python).install()
    return python


def state(rank=""):
    """What the job says of itself at each step."""
    return json.loads(until(lambda: Path(f"state{rank}").exists() and Path(f"state{rank}").read_text()))


def goes_on(steps=5):
    step = state()["step"]
    until(lambda: state()["step"] > step + steps)


@contextlib.contextmanager
def _ending(job):
    try:
        yield job
    finally:
        with contextlib.suppress(psutil.Error):
            for process in [*psutil.Process(job.pid).children(recursive=True), job] if job.poll() is None else ():
                with contextlib.suppress(psutil.Error):
                    process.kill()
        job.kill()
        job.communicate()


def started(*command):
    return _ending(subprocess.Popen(list(map(str, command)), stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True))


@functools.cache
def _forker():
    folder = tempfile.mkdtemp(prefix="jobs-python-")
    atexit.register(shutil.rmtree, folder, ignore_errors=True)
    return Forker(enterable_python(folder))


def forked(script, *arguments):
    """As `started(enterable_python(), script, ...)`, with torch imported already."""
    return _ending(ForkedJob(_forker(), script, *arguments))


def job_script(**options):
    return [write("train.py", JOB), *(f"--{name}={value}" for name, value in options.items())]


@contextlib.contextmanager
def training(python=None, **options):
    """Without a Python of its own, it is forked from one that can be entered."""
    script = job_script(**options)
    with started(python, *script) if python else forked(*script) as job:
        state()
        yield job


def assert_unharmed(job, **options):
    """It ends as a run of as many steps does that nobody attaches to."""
    Path("finish").touch()
    output, errors = job.communicate()
    options["method"] = "fork"  # Workers draw the same however they start, and these need not import torch.
    with forked(*job_script(steps=output.split()[0], **options)) as bare:
        assert (job.returncode, output, errors) == (7, *bare.communicate())


def _results(output, said):
    result = json.loads(output)
    assert not (Path(result["session"]) / "engine-000.txt").read_text() and "figures are missing" not in said
    return result["trials"], said


def attached(pid, level, seconds=2):
    """The trials, and what was printed."""
    done = cli("attach", pid, "--headless", "--level", level, "--seconds", seconds, "--json", "-")
    return _results(done.stdout, done.stderr)


def attached_until(pid, level, is_enough):
    """As `attached`, but it leaves once the summaries of the trials are enough."""
    earlier = len(list_sessions())
    with started(*DLTUI, "attach", pid, "--headless", "--level", level, "--json", "-") as command:
        until(lambda: list_sessions()[earlier:] and newest_session().entries())
        until(lambda: is_enough(summary(newest_session())["trials"]))
        command.terminate()
        output, said = command.communicate()
    assert command.returncode == 0, said
    return _results(output, said)


def has_calls_inside(trials, ranks=1):
    return sum(trial["level"] == "inside" and trial["calls"] > 10 for trial in trials) >= ranks


def may_trace(pid):
    try:
        return bool(Path(f"/proc/{pid}/syscall").read_text())
    except OSError:
        return False
