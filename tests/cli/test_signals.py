"""Signals and exit statuses under `dltui run`."""

import contextlib
import os
import shlex
import signal
import socket
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pytest
from jobs import endless, finishing, goes_on, heartbeat, in_background
from support import DLTUI, Terminal, engine_of, is_gone, measured_trial, newest_session, screen, until, write
from warm import cold, warm_processes  # noqa: F401

from dltui.cli.signal_witness import SignalWitness

pytestmark = pytest.mark.slow

COUNTING = """
    import os, pathlib, signal, sys, time, dltui
    if "apart" in sys.argv:
        os.setpgrp()
    for name in ("SIGINT", "SIGTERM", "SIGUSR1", "SIGALRM", "SIGXCPU", "SIGRTMIN"):
        signal.signal(getattr(signal, name), lambda number, _: os.write(seen, b"%d " % number))
    seen = os.open("seen", os.O_WRONLY | os.O_CREAT)
    for step in dltui.watch(iter(lambda: os.path.exists("finish"), True)):
        time.sleep(0.01)
    sys.exit(5)
"""
RUN = f"{shlex.join(DLTUI)} run --headless --"


def seen():
    return list(map(int, Path("seen").read_text().split()))


def others_of(run):
    """Its job, engine and witnesses, once they have all started."""
    measured_trial(1)
    return until(lambda: len(children := psutil.Process(run.pid).children()) == 4 and children)


def senders(run):
    everyone = [psutil.Process(run.pid), *others_of(run)]
    by_name = [each for each in everyone if "counting.py" in " ".join(each.cmdline())]
    return {
        "to dltui": run.send_signal,
        "to the group": lambda number: os.killpg(run.pid, number),
        "to every process": lambda number: [each.send_signal(number) for each in everyone],
        "by the script's name": lambda number: [each.send_signal(number) for each in by_name],
    }


@pytest.mark.parametrize("group", ["together", "apart"])
@pytest.mark.parametrize("way", ["to dltui", "to the group", "to every process", "by the script's name"])
@cold
def test_each_signal_arrives_once_and_the_recording_lasts(way, group):
    numbers = [signal.SIGINT, signal.SIGTERM, signal.SIGUSR1, signal.SIGALRM, signal.SIGXCPU]
    command = [sys.executable, write("counting.py", COUNTING), group]
    with in_background("--", *command, start_new_session=True, stderr=subprocess.DEVNULL) as run, finishing():
        send = senders(run)[way]
        for count, number in enumerate(numbers, 1):
            send(number)
            until(lambda count=count: len(seen()) >= count)
        run.send_signal(signal.SIGRTMIN)  # a second copy of any other would be passed on before this one
        until(lambda: signal.SIGRTMIN in seen())
        calls = measured_trial(1).totals().calls
        until(lambda: measured_trial(1).totals().calls > calls + 250)
    assert (run.returncode, seen()) == (5, [*numbers, signal.SIGRTMIN])
    assert newest_session().nodes[0].exit_status == 5


def test_a_witness_keeps_a_signal_that_came_while_another_was_dealt_with():
    witness = SignalWitness([signal.SIGUSR1, signal.SIGALRM], [], in_own_group=True)
    with contextlib.closing(witness):
        witness.ask()
        witness.socket.recv(1, socket.MSG_PEEK)  # its handlers are in place
        began = time.monotonic()
        for number in (signal.SIGUSR1, signal.SIGALRM):
            witness._process.send_signal(number)
        for number in (signal.SIGUSR1, signal.SIGALRM):
            witness.ask()
            assert witness.seen_around(began, [number]) == [number]


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP])
def test_a_signal_still_arrives_when_the_witnesses_are_harmed(harm):
    with (
        in_background("--", sys.executable, write("counting.py", COUNTING), stderr=subprocess.DEVNULL) as run,
        finishing(),
    ):
        for witness in (each for each in others_of(run) if "-S" in each.cmdline()):
            witness.send_signal(harm)
        run.send_signal(signal.SIGUSR1)
        until(seen)
    assert (run.returncode, seen()) == (5, [signal.SIGUSR1])


@pytest.mark.parametrize("wrapper", ["", "timeout 600"])
def test_the_terminal_ctrl_z_and_ctrl_c_work_as_they_do_bare(wrapper):
    code = """
        import signal, sys, time
        print("read", input("name? "))
        signal.signal(signal.SIGINT, lambda *_: (signal.signal(signal.SIGINT, signal.SIG_IGN), sys.exit(9)))
        print("sleeping")
        time.sleep(600)
    """
    with Terminal(["bash", "--norc", "-i"], columns=300, PS1="prompt$ ", HISTFILE="") as shell:
        shell.press(f"{RUN} {wrapper} {sys.executable} {write('asking.py', code)}\n")
        shell.expect("name?")
        shell.press("Ada\n")
        shell.expect("read Ada", "sleeping")
        shell.press("\x1a")
        shell.expect("Stopped")
        job = psutil.Process(shell.process.pid).children()[0]
        shell.press("fg; echo status $?\n")
        until(lambda: all(each.status() != psutil.STATUS_STOPPED for each in (job, *job.children(recursive=True))))
        shell.press("\x03")
        shell.expect("status 9")


@pytest.mark.parametrize("streams", ["2>&-", "<&- >&- 2>&-", "2>/dev/full", "2>&1 | true; exit ${PIPESTATUS[0]}"])
def test_the_status_is_the_commands_whatever_the_streams(streams):
    done = subprocess.run(["bash", "-c", f"{RUN} sh -c 'sleep 0.2; exit 5' {streams}"], capture_output=True)
    assert (done.returncode, done.stdout) == (5, b"")


def test_the_command_starts_as_it_would_from_the_shell():
    script = write("plain", "grep -E 'SigIgn|SigBlk' /proc/self/status; ls /proc/self/fd; echo ${LC_CTYPE-none}")
    script.chmod(0o755)
    bare, seen = (
        subprocess.check_output(
            ["bash", "-c", f"trap '' PIPE HUP; {prefix} ./plain 7</dev/null 2>/dev/null; true"], env=environment
        )
        for prefix in ("", RUN)
        for environment in [{name: value for name, value in os.environ.items() if not name.startswith(("LC_", "LANG"))}]
    )
    assert seen == bare and b"none" in bare


def supervisor_of_the_job():
    return psutil.Process(until(heartbeat)[0]).parent()


@pytest.mark.parametrize("harm", [signal.SIGSTOP, signal.SIGUSR1, signal.SIGTERM])
def test_the_dashboard_has_the_status_without_the_supervisors_help(harm):
    with finishing(), screen("run", "--", *endless(5)) as terminal:
        supervisor = supervisor_of_the_job()
        supervisor.send_signal(harm)
        goes_on()
        Path("finish").touch()
        assert terminal.finish() == 5
    if harm == signal.SIGSTOP:
        supervisor.resume()
    until(lambda: newest_session().closed)
    assert newest_session().nodes[0].exit_status == 5


def test_a_status_that_is_unknown_is_not_zero():
    # The shell adopts the job and collects it at once, as init does.
    adopting = (
        "import ctypes, os, subprocess, sys; ctypes.CDLL(None).prctl(36, 1); run = subprocess.Popen(sys.argv[1:])"
    )
    adopting += "\nwhile (ended := os.wait())[0] != run.pid: pass\nsys.exit(os.waitstatus_to_exitcode(ended[1]))"
    with finishing(), Terminal([sys.executable, "-c", adopting, *DLTUI, "run", "--", *endless()]) as terminal:
        supervisor_of_the_job().kill()
        goes_on()
        Path("finish").touch()
        assert terminal.finish() == 125 and b"exit status is unknown" in terminal.raw


@pytest.mark.parametrize(("harm", "said"), [("kill", "engine has died"), ("suspend", "has recorded nothing for")])
def test_the_dashboard_notices_a_lost_engine_and_still_stops_the_job(harm, said):
    with finishing(), screen("run", "--", *endless()) as terminal:
        terminal.expect("samples/s")
        engine, job = engine_of(newest_session()), psutil.Process(until(heartbeat)[0])
        getattr(engine, harm)()
        terminal.expect(said)
        terminal.press("X")
        terminal.expect("Stop the training job?")
        terminal.press("n")
        terminal.expect_gone("Stop the training job?")
        goes_on()
        if harm == "suspend":
            engine.kill()
        terminal.press("X")
        terminal.expect("Stop the training job?")
        terminal.press("y")
        assert terminal.finish() == 130 and b"KeyboardInterrupt" in terminal.raw and is_gone(job)


def test_a_job_that_ignores_ctrl_c_is_stopped_more_firmly_from_another_terminal():
    with (
        in_background("--", sys.executable, write("counting.py", COUNTING), stderr=subprocess.DEVNULL) as run,
        finishing(),
    ):
        measured_trial(1)
        with screen("open") as terminal:
            terminal.expect("samples/s")
            for name in ("SIGINT", "SIGTERM", "SIGKILL"):
                terminal.press("X")
                terminal.expect("Please confirm", name)
                terminal.press("y")
                terminal.expect(f"was sent {name}")
            terminal.expect("ended with status -9")
    assert (run.returncode, seen()) == (-9, [signal.SIGINT, signal.SIGTERM])


def test_stopping_reaches_a_job_behind_timeout():
    with finishing(), screen("run", "--", "bash", "-c", 'timeout 200 "$@"; exit $?', "-", *endless()) as terminal:
        terminal.expect("samples/s")
        job = psutil.Process(until(heartbeat)[0])
        terminal.press("X")
        terminal.expect("Stop the training job?")
        terminal.press("y")
        terminal.finish()
        until(lambda: is_gone(job))


def test_processes_that_outlive_the_command_are_named():
    script = '"$@" & until [ -s heartbeat ]; do sleep 0.1; done'
    with finishing(), screen("run", "--", "bash", "-c", script, "-", *endless()) as terminal:
        assert terminal.finish() == 0
        assert f"still run: {until(heartbeat)[0]}".encode() in terminal.raw
