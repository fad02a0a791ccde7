"""The parent of a command that is watched from the dashboard. It outlives the terminal, the viewer and the engine.

It only takes the command's output and reports its end, and nothing that it does can hold the command up.
"""

from __future__ import annotations

import contextlib
import json
import os
import pty
import queue
import select
import shutil
import signal
import subprocess
import sys
import threading
import time
import tty
from pathlib import Path

from dltui.model.resources import watched_environment
from dltui.model.text import Redactor
from dltui.probe.link import Link
from dltui.session.log import open_private

_SEND_EVERY_S = 0.2
_SENT_AT_ONCE = 1 << 15
_LONGEST_LINE = 1 << 16
_UNWRITTEN_CHUNKS = 1000


def _write_file(path: Path, chunks: queue.Queue[bytes | None], redact: Redactor) -> None:
    """Whole lines, so that no secret is cut in two."""
    held = b""
    with contextlib.suppress(OSError), open(path, "ab", buffering=0, opener=open_private) as file:
        while True:
            chunk = chunks.get()
            held += chunk or b""
            whole = len(held) if chunk is None or len(held) > _LONGEST_LINE else max(map(held.rfind, b"\r\n")) + 1
            with contextlib.suppress(OSError):
                file.write(redact(held[:whole].decode(errors="surrogateescape")).encode(errors="surrogateescape"))
            held = held[whole:]
            if chunk is None:
                return


def _relay_output(job: subprocess.Popen[bytes], terminal: int, link: Link, chunks: queue.Queue[bytes | None]) -> None:
    unsent, sent_at, reported = b"", 0.0, False
    while True:
        data, closed = b"", False
        try:
            if select.select([terminal], [], [], _SEND_EVERY_S)[0]:
                closed = not (data := os.read(terminal, 1 << 16))
        except OSError:
            closed = True
        if data:
            unsent = (unsent + data)[-_SENT_AT_ONCE:]
            with contextlib.suppress(queue.Full):
                chunks.put_nowait(data)
        if unsent and (not data or time.monotonic() - sent_at > _SEND_EVERY_S):
            link.send({"type": "output", "text": unsent.decode(errors="replace")})
            unsent, sent_at = b"", time.monotonic()
        if not reported and not data and (closed or job.poll() is not None):
            link.send({"type": "exit", "status": job.wait()})
            link.drain()
            reported = True
        if closed:  # only now: the command may have left processes that still print
            return


def main() -> None:
    order = json.load(sys.stdin)
    for number in (signal.SIGHUP, signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)
    terminal, theirs = pty.openpty()
    tty.setraw(theirs)
    link, chunks = Link(order["address"]), queue.Queue[bytes | None](_UNWRITTEN_CHUNKS)
    writer = threading.Thread(
        target=_write_file, args=(Path(order["output"]), chunks, Redactor(order["command"])), daemon=True
    )
    writer.start()
    try:
        job = subprocess.Popen(
            order["command"],
            stdin=subprocess.DEVNULL,
            stdout=theirs,
            stderr=theirs,
            env=watched_environment(order["address"]),
            start_new_session=True,
        )
    except OSError as error:
        link.send({"type": "output", "text": f"cannot run {order['command'][0]}: {error.strerror}\n"})
        link.send({"type": "exit", "status": 126})
        link.drain()
        return
    os.close(theirs)
    link.send({"type": "job", "pid": job.pid})
    _relay_output(job, terminal, link, chunks)
    with contextlib.suppress(queue.Full):
        chunks.put(None, timeout=5)
    writer.join(5)
    if link.lost:
        shutil.rmtree(Path(order["address"]).parent, ignore_errors=True)
