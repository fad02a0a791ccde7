"""The output of a job that is watched from the dashboard."""

import contextlib
import os
import signal
import sys
from pathlib import Path

import psutil
import pytest
from small_disks import with_small
from support import Terminal, is_gone, newest_session, screen, until, write
from warm import cold, warm_processes  # noqa: F401

pytestmark = pytest.mark.slow


def run(code, *words, **environment):
    """The output file, the session's log of it, and what the terminal was sent."""
    with screen("run", "--", sys.executable, write("job.py", code), *words, **environment) as terminal:
        status = terminal.finish()
    until(lambda: newest_session().closed)
    session = newest_session()
    output = (session.folder / "output-000.txt").read_bytes()
    return status, output, [line.text for line in session.nodes[0].log], terminal.raw


def test_a_burst_is_kept_whole_and_the_log_counts_what_it_leaves_out():
    status, output, log, _ = run("for number in range(200_000): print(number, 'x' * 90)")
    assert (status, output) == (0, b"".join(b"%d %b\n" % (number, b"x" * 90) for number in range(200_000)))
    left_out = sum(int(line[1:].split()[0].replace(",", "")) for line in log if line.startswith("("))
    assert left_out + sum(line.endswith("x") for line in log) == 200_000 and log[-1].startswith("199999")


def test_secrets_are_hidden_and_every_other_byte_is_kept():
    code = """
        import os, sys, time
        os.write(1, b"-" * 200_000 + b"\\n\\xff\\x1b[1m\\r\\n")
        os.write(1, b"\\r 10% made-up")
        time.sleep(0.5)
        os.write(1, b"-secret\\r" + b"." * 65_530 + b"made-up-")
        time.sleep(0.5)
        os.write(1, b"secret \\n" + sys.argv[-1].encode() + b"\\n")
        print("loss_per_token=2.31", os.environ["VENDOR_KEY"])
    """
    _, output, log, shown = run(code, "--api-key", "made-up-too", VENDOR_KEY="made-up-secret")
    assert (
        output
        == b"-" * 200_000 + b"\n\xff\x1b[1m\r\n\r 10% ***\r" + b"." * 65_530 + b"*** \n***\nloss_per_token=2.31 ***\n"
    )
    assert log[-1] == "loss_per_token=2.31 ***" and b"=2.31 ***" in shown and b"made-up" not in shown


@cold
def test_it_is_written_as_to_the_terminal(monkeypatch):
    monkeypatch.delenv("PYTHONUNBUFFERED", raising=False)
    code = """
        import os, threading, tqdm
        tqdm.tqdm.set_lock(threading.RLock())  # from Python 3.14 on, its own lock is reported as leaked by the kill
        print(*os.get_terminal_size())
        for _ in tqdm.tqdm(range(3)): pass
        print("last words")
        os.kill(os.getpid(), 9)
    """
    status, output, log, _ = run(code)
    assert status == 137 and output.startswith(b"80 24\n") and output.endswith(b"last words\n")
    assert "3/3" in log[-2] and len(log[-2]) in (79, 80)


def test_a_secret_that_the_job_sets_itself_is_hidden_once_it_has_a_loader():
    code = """
        import glob, os, time, dltui
        os.environ["STORE_KEY"] = "opensesame".upper()
        for _ in dltui.watch(range(600)):
            print("fetching", os.environ["STORE_KEY"])
            time.sleep(0.1)
            if any("***" in open(file).read() for file in glob.glob("home/sessions/*/output-000.txt")):
                break
    """
    assert run(code)[1].endswith(b"fetching ***\n")


def test_looking_after_the_relay_hides_no_module_of_the_project():
    _, output, _, _ = run("import sys; print({'fcntl', 'termios'} & set(sys.modules))")
    assert output == b"set()\n"


@cold
def test_opening_the_streams_by_name_loses_nothing():
    script = "seq 3000; echo warning > /dev/stderr; echo twice | tee /dev/stdout; exec >/dev/stdout; printf last"
    with screen("run", "--", "sh", "-c", script) as terminal:
        assert terminal.finish() == 0 and b"twice\r\nlast" in terminal.raw
    expected = [*map(str, range(1, 3001)), "warning", "twice", "twice", "last"]
    assert (newest_session().folder / "output-000.txt").read_text() == "\n".join(expected)


def test_on_a_full_disk_the_job_finishes_and_its_last_words_are_shown_and_kept(home):
    code = """
        import glob, os, sys, time
        [output] = glob.glob("home/sessions/*")
        output += "/output-000.txt"
        print("first words " * 200)
        while not (os.path.exists(output) and os.path.getsize(output)):
            time.sleep(0.05)
        os.system("cat /dev/zero > home/other 2>/dev/null")
        for step in range(30_000):
            print("step", step, "x" * 90)
        sys.exit("the traceback")
    """
    home.mkdir()
    command = with_small(home, "2m", "run", "--", sys.executable, write("job.py", code))
    command[4] = command[4].replace(
        'exec "$@"', '"$@"; status=$?; cp home/sessions/*/output-000.txt kept; exit $status'
    )
    with Terminal(command) as terminal:
        assert terminal.finish() == 1 and b"the traceback" in terminal.raw
    assert "(dltui left out" in Path("kept").read_text() and Path("kept").read_text().endswith("x\nthe traceback\n")


def own_processes(home, job):
    """Every process that this test has led to, but the job's."""
    found, jobs = [], {job, *job.children(recursive=True)}
    for process in psutil.process_iter():
        with contextlib.suppress(psutil.Error):
            if process.environ().get("DLTUI_HOME") == str(home) and process not in {*jobs, psutil.Process()}:
                found.append(process)
    return found


PRINTING = """
    import os, time
    while not os.path.exists("go"):
        time.sleep(0.05)
    for number in range(30_000):
        print(number, "x" * 90, os.environ["VENDOR_KEY"])
"""
IN_A_SHELL = 'until [ -e go ]; do sleep 0.1; done; seq -f "%g ' + "x" * 90 + ' $VENDOR_KEY" 0 29999'


@cold
def test_last_words_are_stored_when_the_job_ends_just_after_all_of_dltui(home):
    code = """
        import os, time
        time.sleep(1.5)
        print(os.getpid())
        while not os.path.exists("go"):
            time.sleep(0.05)
        raise SystemExit("last words")
    """
    with screen("run", "--", sys.executable, write("job.py", code)) as terminal:
        output = newest_session().folder / "output-000.txt"
        until(lambda: terminal.read() and output.exists() and output.read_text())
        victims = own_processes(home, psutil.Process(int(output.read_text())))
        for harm in (signal.SIGSTOP, signal.SIGKILL):
            for victim in victims:
                with contextlib.suppress(psutil.Error):
                    victim.send_signal(harm)
        Path("go").touch()
        until(lambda: output.read_text().endswith("\nlast words\n"))


@pytest.mark.parametrize("harm", [signal.SIGKILL, signal.SIGSTOP])
@pytest.mark.parametrize("job", ["python behind a pipe", "shell"])
@cold
def test_the_job_prints_on_when_all_of_dltui_is_gone(job, harm, home):
    """A job without Python has no keeper inside, so there the shell that does not name dltui is spared."""
    work = IN_A_SHELL if job == "shell" else f"{sys.executable} {write('job.py', PRINTING)} 2>&1 | cat"
    script = f"echo $$ > pid; echo begun; {work}; echo $? > status"
    with screen("run", "--", "sh", "-c", script, VENDOR_KEY="made-up-secret") as terminal:
        output = newest_session().folder / "output-000.txt"
        until(lambda: terminal.read() and output.exists() and output.read_text())
        process = psutil.Process(int(Path("pid").read_text()))
        victims = own_processes(home, process)
        try:
            for victim in victims:
                with contextlib.suppress(psutil.Error):
                    if job != "shell" or "dltui" in " ".join(victim.cmdline()):
                        victim.send_signal(harm)
            Path("go").touch()
            until(lambda: is_gone(process))
            expected = "begun\n" + "".join(f"{number} {'x' * 90} ***\n" for number in range(30_000))
            until(lambda: os.path.getsize(output) >= len(expected))
            assert Path("status").read_text() == "0\n" and output.read_text() == expected
        finally:
            for victim in (*victims, process):
                with contextlib.suppress(psutil.Error):
                    victim.kill()
