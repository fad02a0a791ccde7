"""Jobs that have no known loader, and processes that only look like jobs."""

import contextlib
import json
import subprocess
import sys
import venv
from pathlib import Path

import pytest
from running_jobs import may_trace, started
from support import DLTUI, PATIENCE_S, cli, newest_session, screen, until, write

from dltui.engine.system.idleness import Channels, Conduct, is_idle
from dltui.engine.system.training_jobs import find_jobs, job_of

# Mapping a file of that name is all that the list knows of a library, and takes no time.
PRELUDE = """
import mmap, os, pathlib, selectors, socket, sys, threading, time
with open("jaxlib/core.so", "rb") as file:
    library = mmap.mmap(file.fileno(), 0, prot=mmap.PROT_READ)
"""
LISTENS = (
    "server = socket.create_server(('127.0.0.1', 0)); events = selectors.EpollSelector(); events.register(server, 1)"
)
BUSY_UNTIL_ITS_INPUT_ENDS = """
import select
print(os.getpid(), flush=True)
while not any(select.select([sys.stdin], [], [], 0.001)):
    pass
"""
STARTS_A_HELPER_AND_A_JOB = """
from subprocess import PIPE, Popen
requests, answers = os.pipe(), os.pipe()
helper = Popen([sys.executable, "child.py"], stdout=PIPE, pass_fds=(requests[0], answers[1]))
other = Popen([sys.executable, "child.py"], stdin=PIPE, stdout=PIPE)
print(int(helper.stdout.readline()), int(other.stdout.readline()), flush=True)
threading.Event().wait()
"""
AS_FUNCTIONS = """
    import copy, inspect, pickle, traceback
    import dltui

    def make(step, size=2):
        return [1 / step] * size

    @dltui.watch
    def decorated():
        return [1]

    class Source:
        @dltui.watch
        def read(self, step):
            return [step]

    timed = dltui.watch(make)
    print(timed(1), decorated(), Source().read(2), timed.__name__, inspect.signature(timed))
    print(pickle.loads(pickle.dumps(timed))(2), copy.deepcopy(timed)(4), pickle.dumps(decorated))
    try:
        timed(0)
    except ZeroDivisionError:
        print(traceback.format_exc())
"""
LOOP = """
import types
sys.modules["jax"] = types.SimpleNamespace(jit=lambda function: function)
import jax

def make(step):
    time.sleep(0.03)
    return [step]

@jax.jit
def learn(batch):
    return sum(batch)

for step in range(int(sys.argv[1])):
    batch = make(step)
    total = learn(batch)
    if os.path.exists("finish"):
        break
"""


def script(name, text):
    write("jaxlib/core.so", "library")
    Path(name).write_text(PRELUDE + text)
    return name


def conduct(place, wakes=0, main_s=0.0, cores=0.0):
    return Conduct([place] * 6, wakes, main_s, cores)


@pytest.mark.parametrize(
    ("channels", "seen", "idle"),
    [
        (Channels(listens=True), conduct(b"ep_poll"), True),
        (Channels(listens=True), conduct(b"ep_poll", 3, 0.01, 4), True),  # A server at work.
        (Channels(listens=True), conduct(b"ep_poll", cores=1), False),  # A kernel that trains on a thread.
        (Channels(listens=True), conduct(b"do_sys_poll", 1, 1e-4, 1), True),
        (Channels(listens=True), conduct(b"hrtimer_nanosleep", 3, 1e-4), True),
        (Channels(listens=True), conduct(b"hrtimer_nanosleep", 3, 0.005), False),
        (Channels(listens=True), conduct(b"futex_wait"), False),
        (Channels(listens=True), conduct(b"0"), False),
        (Channels(listens=True, calls_out=True), conduct(b"do_sys_poll"), False),
        (Channels(listens=True, calls_out=True), conduct(b"ep_poll", 30, 0.05), False),  # It loads with asyncio.
        (Channels(listens=True, calls_out=True), conduct(b"ep_poll", 3, 1e-4), True),
        (Channels(listens_locally=True), conduct(b"do_sys_poll"), False),
        (Channels(is_fed=True), conduct(b"pipe_read"), True),
        (Channels(), conduct(b"pipe_read"), False),
        (Channels(has_terminal=True, edits_a_line=True), conduct(b"do_select"), True),
        (Channels(has_terminal=True), conduct(b"do_select"), False),
        (Channels(has_terminal=True, calls_out=True), conduct(b"wait_woken"), False),
    ],
)
def test_only_what_waits_to_be_asked_is_idle(channels, seen, idle):
    assert is_idle(channels, seen) == idle


@pytest.mark.slow
def test_processes_are_listed_by_what_they_do_and_not_by_their_names():
    texts = {
        "train.py": f"{LISTENS}; print(flush=True); events.select()",
        "tensorboard.py": "print(flush=True); threading.Event().wait()",
        "ipykernel.py": f"{LISTENS}; print(flush=True); threading.Event().wait()",
    }
    with contextlib.ExitStack() as stack:
        jobs = [stack.enter_context(started(sys.executable, script(*each))) for each in texts.items()]
        for job in jobs:
            job.stdout.readline()
        server, *stuck = pids = [job.pid for job in jobs]
        if not Path("/proc/self/wchan").exists():
            pytest.skip("this kernel does not say where a process sleeps")
        until(lambda: [job.process.pid for job in find_jobs(pids)] == stuck)
        assert job_of(server).process.pid == server


@pytest.mark.slow
def test_a_job_is_listed_while_a_helper_that_it_feeds_is_at_work():
    script("compiler.py", BUSY_UNTIL_ITS_INPUT_ENDS)
    trains = "import subprocess; helper = subprocess.Popen([sys.executable, 'compiler.py'], stdin=subprocess.PIPE)"
    with started(sys.executable, script("train.py", f"{trains}; threading.Event().wait()")) as job:
        helper = int(job.stdout.readline())
        assert job.pid in [each.process.pid for each in find_jobs([job.pid, helper])]


@pytest.mark.slow
def test_a_helper_that_answers_a_job_is_part_of_it_but_a_job_that_another_starts_is_not():
    script("child.py", "print(os.getpid(), flush=True); threading.Event().wait()")
    with started(sys.executable, script("train.py", STARTS_A_HELPER_AND_A_JOB)) as job:
        helper, other = map(int, job.stdout.readline().split())
        jobs = {each.process.pid: each.pids for each in find_jobs([job.pid, helper, other])}
        assert jobs == {job.pid: {job.pid, helper}, other: {other}}


@pytest.mark.slow
def test_the_line_that_loads_is_named_and_what_is_offered_for_it_works():
    lines = Path(script("loop.py", LOOP)).read_text().splitlines()
    number = lines.index("    batch = make(step)") + 1
    with started(*DLTUI, "run", "--headless", "--json", "loop.json", "--", sys.executable, "loop.py", 10**6) as run:
        if not may_trace(run.pid):
            pytest.skip("this user may not trace")
        until(lambda: list(Path("home").glob("sessions/*/*")) and any(n.seen_loop for n in newest_session().nodes))
        Path("finish").touch()
        said = "".join(run.communicate(timeout=PATIENCE_S))
    if (loop := json.loads(Path("loop.json").read_text())["loop"])["unread"]:
        pytest.skip("only a parent may trace here")
    assert loop["loading_line"] == f"loop.py:{number}" and loop["watch"] in said
    Path("finish").unlink()
    with started(sys.executable, "loop.py", 10**6) as job:
        until(lambda: find_jobs([job.pid]))
        with screen("attach", job.pid) as terminal:
            terminal.expect("Where the loop's time goes", f"loop.py:{number} loads", loop["watch"])
    lines[number - 1] = f"    {loop['watch']}"
    Path("loop.py").write_text("\n".join(lines))
    venv.create("without_dltui", symlinks=True)
    cli("run", "--headless", "--json", "watched.json", "--", "without_dltui/bin/python", "loop.py", 40)
    watched = json.loads(Path("watched.json").read_text())
    [trial] = watched["trials"]
    assert "loop" not in watched and trial["loader"].startswith("train") and trial["calls"] > 0


@pytest.mark.slow
def test_a_watched_function_behaves_as_the_function_does():
    command = [sys.executable, write("job.py", AS_FUNCTIONS)]
    bare = subprocess.run(command, capture_output=True, text=True, check=True, timeout=PATIENCE_S)
    assert cli("run", "--headless", "--", *command).stdout.startswith(bare.stdout)
