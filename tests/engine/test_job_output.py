"""The output of a job that is watched from the dashboard."""

import sys

import pytest
from support import newest_session, screen, until, write

pytestmark = pytest.mark.slow


def run(code, **environment):
    """The output file, the session's log of it, and what the terminal was sent."""
    with screen("run", "--", sys.executable, write("job.py", code), **environment) as terminal:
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


def test_the_file_is_raw_and_everything_else_hides_secrets():
    code = """
        import os
        os.write(1, b"-" * 200_000 + b"\\n\\xff\\x1b[1m\\r\\n")
        print("loss_per_token=2.31", os.environ["VENDOR_KEY"])
    """
    _, output, log, shown = run(code, VENDOR_KEY="made-up-secret")
    assert output == b"-" * 200_000 + b"\n\xff\x1b[1m\r\nloss_per_token=2.31 made-up-secret\n"
    assert log[-1] == "loss_per_token=2.31 ***" and b"=2.31 ***" in shown and b"made-up" not in shown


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


def test_a_job_that_empties_its_own_output_is_reported():
    code = """
        import glob, os, time
        print("first words")
        while not any("first words" in open(log).read() for log in glob.glob("home/sessions/*/events-*")):
            time.sleep(0.05)
        open("/dev/stdout", "w").write("second thoughts\\n")
    """
    _, _, log, _ = run(code)
    assert "emptied its own output" in log[1] and log[::2] == ["first words", "second thoughts"]
