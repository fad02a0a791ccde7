"""The dashboard of a simulated job of 64 nodes and 512 ranks, one of whose nodes has slow storage.

The lines are those of a real job's rank, from tests/data/recordings/slowed, and go through the real recorder. Two nodes
are recorded, a usual one and the slow one. The others are copies with their own host and ranks.
"""

import json
import os
import time
import zlib
from dataclasses import asdict
from itertools import pairwise
from pathlib import Path

from benchmarks.harness import main, report, tree_of
from dltui.engine.recording.recorder import Recorder
from dltui.model import units
from dltui.model.histogram import Histogram
from dltui.model.secrets import Redactor
from dltui.session.log import LogReader, frame, unframe
from dltui.session.state import Machine
from dltui.session.store import address_file, beside, claim_log
from tests.helpers.support import TESTS, screen

RANKS_A_NODE = 8
SLOW_NODE = 41
GROWING_S = 24
SETTLING_S = 4
CALLS_A_SECOND = 5
PLACEHOLDER = 7770
"""The first rank of a recorded node. A copy has its own numbers in place of these."""
RECORDING = TESTS / "data/recordings/slowed/events-000.log"


def usual_lines():
    """The lines that begin a trial, and one of each type that comes every second, from before the job was slowed."""
    lines = [line for line in LogReader(RECORDING).read() if line["t"] < 18]
    opening = [line for line in lines if line["type"] in ("trial", "described", "setup", "measuring")]
    regular = {line["type"]: line for line in lines}
    return opening, [regular[kind] for kind in ("loop", "calls", "work", "queues", "order", "lanes", "usage")]


def at_second(line, t, wait_s):
    """That line for the second which ends at `t`."""
    line = {name: value for name, value in line.items() if name not in ("t", "n", "trial", "pauses", "openings")}
    latency = Histogram.of(round(wait_s * 1e9 * (0.9 + 0.04 * ((t + call) % 6))) for call in range(CALLS_A_SECOND))
    changes = {"since": t - 1.0, "ns": 10**9, "wait_ns": latency.total, "latency": latency.pack(), "kept": 0}
    changes |= {"calls": CALLS_A_SECOND, "samples": 160, "parts": [[160, 10**9]], "warmup": False}
    if line["type"] == "lanes":
        changes["lanes"] = {name: [10 * (t - 1), "80" * 10, []] for name in line["lanes"]}
    return line | {name: value for name, value in changes.items() if name in line}


class RecordedNode:
    def __init__(self, folder, nodes, age_s, wait_s):
        """Records `age_s` seconds, and keeps the bytes of each of the next `GROWING_S` apart."""
        folder.mkdir()
        self.log, *_ = (claim_log(folder) for _ in range(nodes))  # The recorder counts the machines by their logs.
        self._recorder, self._wait_s = Recorder(self.log, Redactor()), wait_s
        self._t = 0
        self._recorder.now = lambda: float(self._t)
        opening, self._regular = usual_lines()
        machine = asdict(Machine("node???", "cpu", 64, 64, 64, None, 512 << 30))
        header = {"type": "session", "format": 1, "started": time.time() - age_s, "mode": "run", "machine": machine}
        self._recorder.record(header | {"command": "python train.py"})
        for number in range(1, RANKS_A_NODE + 1):
            self._recorder.begin_trial(opening[0] | {"t": 0.0, "rank": PLACEHOLDER + number - 1})
            for line in opening[1:]:
                self._recorder.record_of_trial(number, at_second(line, 0, wait_s))
        self._run(age_s)
        self.so_far = self.log.read_bytes()
        self.checkpoints = {file.name: file.read_bytes() for file in beside(self.log, "checkpoints", "").glob("*")}
        ends = [len(self.so_far), *(self._run(1) for _ in range(GROWING_S))]
        whole = self.log.read_bytes()
        self.later = [whole[start:end] for start, end in pairwise(ends)]

    def _run(self, seconds):
        """Returns the log's size."""
        for _ in range(seconds):
            self._t += 1
            self._recorder.record({"type": "system", "since": self._t - 1.0, "available": 400 << 30, "gpus": []})
            lines = [at_second(line, self._t, self._wait_s) for line in self._regular]
            for number in range(1, RANKS_A_NODE + 1):
                for line in lines:
                    self._recorder.record_of_trial(number, line)
            self._recorder.flush()
            self._recorder.wait_until_written()
        return self.log.stat().st_size

    def copy_to(self, folder, number):
        """The copy's lines are as long as the recorded ones, so that its checkpoints fit."""
        log = claim_log(folder)
        address_file(log).write_text(json.dumps({"host": f"node{number:03}"}))
        head_size = self.so_far.index(b'{"type":"system"') - 9
        head = (frame(unframe(line)) for line in self.so_far[:head_size].splitlines(keepends=True))
        texts = (renamed(line[9:], number) for line in head)
        log.write_bytes(b"".join(b"%08x %b" % (zlib.crc32(text), text) for text in texts) + self.so_far[head_size:])
        beside(log, "checkpoints", "").mkdir()
        for name in sorted(self.checkpoints, key=lambda name: int(name.split("-")[1]))[-1:]:
            state = renamed(zlib.decompress(self.checkpoints[name]), number)
            (beside(log, "checkpoints", "") / name).write_bytes(zlib.compress(state, 1))
        return log


def renamed(text, node):
    text = text.replace(b"node???", b"node%03d" % node)
    for local in range(RANKS_A_NODE):
        old, new = PLACEHOLDER + local, node * RANKS_A_NODE + local
        text = text.replace(b'"rank":%d' % old, b'"rank":%4d' % new).replace(b'"%d/' % old, b'"%d/' % new)
    return text


def cpu_s(pid):
    return sum(sum(each.cpu_times()[:2]) for each in tree_of(pid))


def peak_memory(pid):
    """In bytes. Pages that the processes share count for each."""
    statuses = (Path(f"/proc/{each.pid}/status").read_text() for each in tree_of(pid))
    return sum(1024 * int(status.split("VmHWM:")[1].split()[0]) for status in statuses)


def simulate(folder, nodes, age_s):
    """Returns each node's log, with the bytes that it is yet to get in each second."""
    usual = RecordedNode(Path("usual"), nodes, age_s, wait_s=0.002)
    slow = RecordedNode(Path("slow"), nodes, age_s, wait_s=0.12)
    folder.mkdir()
    recorded = [slow if number == SLOW_NODE % nodes else usual for number in range(nodes)]
    logs = {node.copy_to(folder, number): node.later for number, node in enumerate(recorded)}
    for log in logs:
        os.utime(log)
    return logs


def grow(logs, seconds):
    for second in seconds:
        began = time.monotonic()
        for log, later in logs.items():
            with log.open("ab") as file:
                file.write(later[second])
        time.sleep(max(0, began + 1 - time.monotonic()))


def dashboard(arguments):
    nodes = arguments.nodes
    logs = simulate(Path("job"), nodes, arguments.age)
    name = f"{nodes} nodes, {nodes * RANKS_A_NODE} ranks"
    megabytes = sum(log.stat().st_size for log in logs) / 1e6
    began = time.perf_counter()
    with screen("open", "job") as terminal:
        terminal.expect(f"on node{SLOW_NODE % nodes:03}")
        pid = terminal.process.pid
        note = f"{cpu_s(pid):.1f} s of CPU; {arguments.age} s of the job, in {megabytes:.0f} MB of logs"
        report(f"{name}: first screen that names the slow node, s", time.perf_counter() - began, ("<=", 5), note)
        grow(logs, range(SETTLING_S))
        began, before_s = time.perf_counter(), cpu_s(pid)
        grow(logs, range(SETTLING_S, GROWING_S))
        report(f"{name}: cores while it grows", (cpu_s(pid) - before_s) / (time.perf_counter() - began), ("<=", 0.5))
        report(f"{name}: peak memory, GB", peak_memory(pid) / 1e9, ("<=", 1))
        terminal.expect(units.clock(arguments.age + GROWING_S - 1))


def configure(parser):
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--age", type=int, default=900, help="the seconds for which the job has run at the start")


if __name__ == "__main__":
    main(__doc__, dashboard, configure=configure)
