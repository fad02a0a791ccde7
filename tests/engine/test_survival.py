"""Lost terminals, kills and hostile machines, with real processes."""

import json
import os
import random
import resource
import shlex
import shutil
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from jobs import endless, finishing, goes_on, heartbeat
from small_disks import with_small
from support import (
    DLTUI,
    Terminal,
    bench,
    cli,
    engine_of,
    is_gone,
    measured_trial,
    newest_session,
    screen,
    ticker,
    until,
    write,
)
from warm import cold, warm_processes  # noqa: F401

HOSTILE = """
    import os, sys, threading, time

    def loader(fault=""):
        kept = []
        for step in range(10**9):
            if step > 10 and fault == "hang":
                threading.Event().wait()
            if fault == "flood":
                sys.stdout.write("noise " * 20 + "\\n")
            if fault == "eat":
                kept.append(b"x" * (2 << 20))
                time.sleep(0.005)
            if fault == "nice":
                raise RuntimeError(f"nice {os.nice(0)}")
            yield step
"""
SSHD = shutil.which("sshd", path="/usr/sbin:/usr/local/sbin")


def hostile():
    return f"{write('hostile.py', HOSTILE)}:loader"


def family(session):
    engine = engine_of(session)
    return [engine, *engine.children(recursive=True)]


def assert_nothing_left(processes, temporary):
    until(lambda: all(map(is_gone, processes)) and not list(temporary.glob("dltui-*")))
    until(lambda: not [file for each in processes for file in Path("/dev/shm").glob(f"torch_{each.pid}_*")])


@pytest.mark.parametrize("loss", ["close", "close without a signal", "sighup"])
@pytest.mark.slow
@cold
def test_a_profile_ends_with_its_terminal_and_is_saved(loss, temporary):
    with screen(ticker(), controlling=loss != "close without a signal") as terminal:
        terminal.expect("samples/s")
        processes = family(newest_session())
        terminal.hang_up() if loss != "sighup" else terminal.process.send_signal(signal.SIGHUP)
        assert_nothing_left([psutil.Process(terminal.process.pid), *processes], temporary)
    session = newest_session()
    assert session.closed and session.entries()[0].trial.status == "stopped"


@pytest.mark.slow
def test_a_sweep_finishes_without_its_terminal_and_can_be_rejoined_twice():
    with screen(ticker(), "--set", "size=1,2,3") as terminal:
        terminal.expect("sweep 1 of 3")
    with screen("open") as first, screen("open") as second:
        for each in (first, second):
            each.expect("samples/s", "sweep")
    until(lambda: newest_session().closed)
    assert [each.trial.status for each in newest_session().entries()][:3] == ["done"] * 3


@pytest.mark.slow
def test_a_frozen_terminal_does_not_disturb_measuring():
    with screen(ticker()) as terminal:
        terminal.expect("samples/s")
        terminal.process.send_signal(signal.SIGSTOP)
        before = measured_trial(1).totals().seconds
        until(lambda: measured_trial(1).totals().seconds > before + 2)
        terminal.process.send_signal(signal.SIGCONT)

        def has_quit():
            """A key can be lost while the dashboard takes the terminal back."""
            terminal.read(0.5)
            return terminal.process.poll() is not None or terminal.press("q")

        until(has_quit)
        assert terminal.finish() == 0


@pytest.mark.parametrize("victim", ["viewer", "engine", "host", "trial", "worker"])
@pytest.mark.slow
def test_a_kill_leaves_nothing_behind_and_a_session_that_exports(victim, temporary):
    with screen("sample:images", "--set", "image_size=64", "--set", "start_method=fork") as terminal:
        terminal.expect("samples/s")
        time.sleep(random.Random(victim).random())
        rows = until(lambda: [row for row in measured_trial(1).processes if row["name"].startswith("worker")])
        worker = psutil.Process(rows[0]["pid"])
        processes = dict(zip(["worker", "trial", "host", "engine"], [worker, *worker.parents()], strict=False))
        assert processes["engine"] == engine_of(newest_session())
        processes |= {each.pid: each for each in family(newest_session())}
        processes["viewer"] = psutil.Process(terminal.process.pid)
        before = measured_trial(1).totals().calls
        Path(f"/dev/shm/torch_{processes['worker'].pid}_0_0").touch()  # as when a kill comes in mid-batch
        processes[victim].kill()
        if victim != "viewer":
            terminal.expect("engine has died" if victim == "engine" else "Trial 1 failed")
            terminal.press("q")
        terminal.finish()
    assert_nothing_left(processes.values(), temporary)
    cli("export", "--out", "out", "--format", "json")
    assert json.loads(Path("out/summary.json").read_text())["trials"][0]["calls"] >= before


@pytest.mark.parametrize("victims", [["viewer"], ["engine"], ["engine", "viewer"]])
@pytest.mark.slow
@cold
def test_a_watched_job_survives_kills(victims, temporary):
    with finishing(), screen("run", "--", *endless()) as terminal:
        terminal.expect("samples/s")
        processes = {"engine": engine_of(newest_session()), "viewer": psutil.Process(terminal.process.pid)}
        job, step = until(heartbeat)
        for victim in victims:
            processes[victim].kill()
        goes_on()
        terminal.hang_up()
        goes_on()
        recorded = measured_trial(1).totals().calls
        assert recorded > step - 200 if "engine" in victims else recorded > step
        processes["job"] = psutil.Process(job)
    assert_nothing_left(processes.values(), temporary)


@pytest.mark.skipif(not SSHD or not shutil.which("ssh"), reason="needs openssh-server")
@pytest.mark.slow
def test_a_dropped_ssh_connection(tmp_path, home):
    for key in ("host", "user"):
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-f", key], check=True)
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    settings = {
        "ListenAddress": f"127.0.0.1:{port}",
        "HostKey": tmp_path / "host",
        "AuthorizedKeysFile": tmp_path / "user.pub",
    }
    settings |= {"StrictModes": "no", "PidFile": "none", "PasswordAuthentication": "no", "UsePAM": "no"}
    options = f"-tt -F /dev/null -i user -p {port} "
    options += "-o StrictHostKeyChecking=no -o UserKnownHostsFile=/dev/null -o BatchMode=yes"

    def over_ssh(*arguments):
        command = shlex.join(["env", f"DLTUI_HOME={home}", "LC_ALL=C.UTF-8", *DLTUI, *map(str, arguments)])
        return Terminal(["ssh", *options.split(), "127.0.0.1", f"cd {shlex.quote(str(tmp_path))} && {command}"])

    def listens():
        with socket.socket() as attempt:
            return attempt.connect_ex(("127.0.0.1", port)) == 0

    if os.geteuid() == 0 and not os.path.isdir("/run/sshd"):
        pytest.skip("as root, sshd needs /run/sshd")
    server = subprocess.Popen(
        [SSHD, "-D", "-e", "-f", "/dev/null", *(f"-o{name}={value}" for name, value in settings.items())]
    )
    try:
        until(listens)
        with finishing():
            with over_ssh("run", "--", *endless()) as terminal:
                terminal.expect("samples/s")
                viewer = engine_of(newest_session()).parent()
                terminal.process.kill()
                until(lambda: is_gone(viewer))
            goes_on()
            with over_ssh("open") as terminal:
                terminal.expect("● trial 1", "steps", "samples/s")
        until(lambda: newest_session().closed)
    finally:
        server.terminate()
        server.wait()


@pytest.mark.slow
def test_a_hang_is_named_and_the_dashboard_moves_on():
    with screen(hostile(), "--set", "fault=hang") as terminal:
        terminal.expect("No batch has come", "wait")
        terminal.press("\r\x15\r")
        terminal.expect("trial 2", "samples/s")
    [trial] = bench(hostile(), "--set", "fault=hang", "--timeout", 6, status=1)
    assert "stalled" in trial["error"] and "hostile.py:8" in trial["error"]


@pytest.mark.slow
def test_a_flood_of_output_is_thinned_and_the_dashboard_answers():
    with screen(hostile(), "--set", "fault=flood") as terminal:
        terminal.expect("samples/s")
        terminal.press("6")
        terminal.expect("noise", "lines of output left out")
        terminal.press("q")
        assert terminal.finish() == 0
    session = newest_session()
    assert len(session.nodes[0].log) < 600 + 30 * session.nodes[0].t


@pytest.mark.slow
@cold
def test_a_loader_that_eats_memory_is_stopped():
    [trial] = bench(hostile(), "--set", "fault=eat", "--max-memory", 150, "--seconds", 8, status=1)
    assert "over the limit of 150 MiB" in trial["error"]


def test_the_memory_limit_acts_before_the_machine_runs_out():
    from dltui.engine.profile.limits import MemoryLimit
    from dltui.engine.system.machine import MachineReader

    machine = MachineReader()
    machine.machine.memory, machine.available = 16 << 30, iter(gib << 30 for gib in (12, 11, 10, 4)).__next__
    limit = MemoryLimit(machine, None, None)
    assert [limit.check(), limit.check(), limit.check()] == [
        None,
        None,
        "stopped before memory ran out: 4.0 GiB of 16 GiB was left",
    ]


@pytest.mark.slow
def test_a_lower_priority_on_request():
    assert (
        f"nice {min(19, os.nice(0) + 7)}" in bench(hostile(), "--set", "fault=nice", "--nice", 7, status=1)[0]["error"]
    )


def limited(kind, amount):
    return {"preexec_fn": lambda: resource.setrlimit(kind, (amount, amount))}


@pytest.mark.slow
@cold
def test_a_low_descriptor_limit_is_named():
    done = cli("bench", "sample:images", "--workers", 16, "--calls", 5, status=1, **limited(resource.RLIMIT_NOFILE, 48))
    assert "ulimit -n" in done.stdout


@pytest.mark.slow
@cold
def test_a_log_that_cannot_grow_stops_the_profile_with_the_cause():
    done = cli("bench", ticker(), "--seconds", 600, status=1, **limited(resource.RLIMIT_FSIZE, 20_000))
    assert "Cannot record to" in done.stdout + done.stderr
    assert "trials.csv" in cli("export", "--out", "out").stdout


@pytest.mark.slow
def test_a_home_that_cannot_be_written(monkeypatch, temporary):
    monkeypatch.setenv("DLTUI_HOME", "/proc/no-home")
    assert "Cannot write to /proc/no-home" in cli("bench", ticker(), "--calls", 3).stderr
    assert cli("export", "--out", "out").stdout


@pytest.mark.slow
def test_a_full_disk_is_said_on_a_dashboard_that_still_answers(home):
    home.mkdir()
    with Terminal(with_small(home, "48k", ticker(), "--set", "delay_ms=0.1")) as terminal:
        terminal.expect("Cannot record to", "No space")
        terminal.press("?")
        terminal.expect("Export CSV")


@pytest.mark.slow
def test_a_full_disk_never_stops_a_watched_job(home):
    home.mkdir()
    code = "import dltui, time\nfor _ in dltui.watch(range(9000)): time.sleep(0.0002)\nprint('trained')"
    done = subprocess.run(
        with_small(home, "32k", "run", "--", sys.executable, "-c", code), capture_output=True, text=True
    )
    assert (done.returncode, done.stdout) == (0, "trained\n") and "No space" in done.stderr


@pytest.mark.slow
def test_a_64_mb_shm_is_named():
    command = with_small("/dev/shm", "64m", "bench", "sample:images", "--batch-sizes", 128, "--calls", 4)
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "/dev/shm is too small" in done.stdout
