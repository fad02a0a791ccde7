"""What a probe drops while its engine does not read becomes a gap in the session."""

import json
import sys
from pathlib import Path

import pytest
from support import cli, write
from warm import warm_processes  # noqa: F401

JOB = """
import json, os, signal, sys, time, dltui

batches = iter(dltui.watch(range(10**6)))
for _ in range(10):
    next(batches)
transport = next(module for name, module in sys.modules.items() if name.endswith("probe.transport.connection"))
connection = next(iter(transport._CONNECTIONS))
transport.MAX_BACKLOG_BYTES = 100_000
engine = json.load(open("run/engine-000.json"))["pid"]
os.kill(engine, signal.SIGSTOP)
try:
    for _ in range(1000):
        connection.send({"type": "notice", "text": "word " * 200})
finally:
    os.kill(engine, signal.SIGCONT)
while connection._dropped or connection._backlog:
    next(batches)
    time.sleep(0.01)
"""


@pytest.mark.slow
def test_records_that_a_frozen_engine_missed_are_a_gap():
    write("job.py", JOB)
    cli("run", "--headless", "--session", "run", "--json", "run.json", "--", sys.executable, "job.py")
    [gap] = json.loads(Path("run.json").read_text())["gaps"]
    assert (gap["what"], gap["cause"]) == ("measurements", "dropped") and gap["records"] > 100
