"""Running the real program, in a pipe or in a pseudo-terminal."""

import contextlib
import fcntl
import json
import os
import pty
import select
import signal
import struct
import subprocess
import sys
import termios
import textwrap
import time
from functools import partial
from pathlib import Path

import psutil
import pyte

from dltui.session.reading import Session
from dltui.session.store import list_sessions

DLTUI = [sys.executable, "-m", "dltui"]
TESTS = Path(__file__).parents[1]
PATIENCE_S = int(os.environ.get("DLTUI_TEST_PATIENCE_S", 90))

TICKER = """
    import time

    def ticks(delay_ms=2.0, size=4):
        while True:
            time.sleep(delay_ms / 1000)
            yield [0] * size
"""


def write(name, code):
    """A file that has this text already is left alone: a job that is just starting could otherwise find it empty."""
    path, text = Path(name).absolute(), textwrap.dedent(code)
    path.parent.mkdir(parents=True, exist_ok=True)
    if not (path.is_file() and path.read_bytes() == os.fsencode(text)):
        path.write_text(text)
    return path


def ticker():
    """A source that starts at once, for tests of everything round a workload."""
    return f"{write('ticker.py', TICKER)}:ticks"


def cli(*arguments, status=0, **options):
    done = subprocess.run([*DLTUI, *map(str, arguments)], capture_output=True, text=True, **options)
    assert status is None or done.returncode == status, done.stdout + done.stderr
    return done


def bench(*arguments, status=0):
    return json.loads(cli("bench", *arguments, "--json", "-", status=status).stdout)["trials"]


def refusal(*arguments):
    """The one line that bad usage gets."""
    done = cli(*arguments, status=2)
    assert len(done.stderr.splitlines()) == 1, done.stderr
    return done.stderr


def named(items):
    return {item["name"]: item for item in items}


def until(condition, patience_s=PATIENCE_S):
    """A costly condition is asked less often, which leaves the cores to what it waits for."""
    deadline = time.monotonic() + patience_s
    while True:
        began_s = time.thread_time()
        if result := condition():
            return result
        assert time.monotonic() < deadline, "it never happened"
        cost_s = time.thread_time() - began_s
        time.sleep(min(0.03 + 10 * cost_s, 0.25))


def newest_session():
    session = Session(until(list_sessions)[-1])
    session.read()
    return session


def measured_trial(number):
    """Waits until that trial of the newest session has counted a call."""
    return until(lambda: [each.trial for each in newest_session().entries()[number - 1 : number] if each.trial.rate])[0]


def engine_of(session):
    return psutil.Process(json.loads((session.folder / "engine-000.json").read_text())["pid"])


def is_gone(process):
    """It takes a pid too."""
    try:
        process = psutil.Process(process) if isinstance(process, int) else process
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


class Terminal:
    """A command on a real pseudo-terminal, and the screen that a user would see."""

    def __init__(self, command, columns=80, rows=24, controlling=True, **environment):
        self.master, slave = pty.openpty()
        fcntl.ioctl(slave, termios.TIOCSWINSZ, struct.pack("HHHH", rows, columns, 0, 0))
        inherited = {name: value for name, value in os.environ.items() if name not in ("COLUMNS", "LINES")}
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdin=slave,
            stdout=slave,
            stderr=slave,
            env={**inherited, "TERM": "xterm-256color", "LC_ALL": "C.UTF-8", **environment},
            start_new_session=True,
            preexec_fn=partial(self._take_over, controlling),
        )
        os.close(slave)
        self.screen = pyte.Screen(columns, rows)
        self.raw = b""
        self._stream = pyte.ByteStream(self.screen)
        self._text = ""

    @staticmethod
    def _take_over(controlling):
        for number in (signal.SIGHUP, signal.SIGINT):  # the tests may run under nohup, or in the background
            signal.signal(number, signal.SIG_DFL)
        if controlling:
            fcntl.ioctl(0, termios.TIOCSCTTY, 0)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.hang_up()
        try:
            self.process.wait(PATIENCE_S)
        finally:
            self.process.kill()

    def read(self, patience_s=0.0):
        with contextlib.suppress(OSError):
            while select.select([self.master], [], [], patience_s)[0] and (data := os.read(self.master, 1 << 16)):
                self.raw += data
                self._stream.feed(data)
                patience_s = 0
        if self.screen.dirty:
            self.screen.dirty.clear()
            self._text = "\n".join(self.screen.display)
        return self._text

    def expect(self, *texts):
        deadline = time.monotonic() + PATIENCE_S
        while not all(text in self.read(0.02) for text in texts):
            assert time.monotonic() < deadline, f"{texts} never showed:\n{self.read()}"
        return self.read()

    def expect_gone(self, text):
        until(lambda: text not in self.read())

    def press(self, keys):
        os.write(self.master, keys.encode())

    def finish(self):
        until(lambda: self.read(0.05) and self.process.poll() is not None)
        self.read()
        return self.process.returncode

    def hang_up(self):
        if self.master is not None:
            os.close(self.master)
            self.master = None


def screen(*arguments, **options):
    return Terminal([*DLTUI, *arguments], **options)
