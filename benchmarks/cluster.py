"""The dashboard of a simulated job of 64 nodes and 512 ranks, one of whose nodes has slow storage.

The lines are those of a real job's rank, from tests/data/recordings/slowed, and go through the real recorder. Two nodes
are recorded, a usual one and the slow one. The others are copies with their own host and ranks.
"""

import json
import os
import time
import zlib
from dataclasses import asdict
from pathlib import Path

from benchmarks.harness import main, report, tree_of
from dltui.engine.recording.recorder import Recorder
from dltui.model import units
from dltui.model.histogram import Histogram
from dltui.model.secrets import Redactor
from dltui.session.log import LogReader
from dltui.session.state import Machine
from dltui.session.store import address_file, claim_log, event_logs
from tests.helpers.support import TESTS, screen

RANKS_A_NODE = 8
SLOW_NODE = 41
GROWING_S = 36
SETTLING_S = 6  # Meanwhile the viewer reads the charts of the node that it shows.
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
    def __init__(self, folder, nodes, started, age_s, wait_s):
        """Records `age_s` seconds, and keeps the bytes of each of the next `GROWING_S` apart."""
        folder.mkdir()
        self.log, *_ = (claim_log(folder) for _ in range(nodes))  # The recorder counts the machines by their logs.
        self._recorder, self._wait_s = Recorder(self.log, Redactor()), wait_s
        self._t = 0
        self._recorder.now = lambda: float(self._t)
        opening, self._regular = usual_lines()
        machine = asdict(Machine("node???", "cpu", 64, 64, 64, None, 512 << 30))
        header = {"type": "session", "format": 1, "started": started, "mode": "run", "machine": machine}
        self._recorder.record(header | {"command": "python train.py"})
        for number in range(1, RANKS_A_NODE + 1):
            self._recorder.begin_trial(opening[0] | {"t": 0.0, "rank": PLACEHOLDER + number - 1})
            for line in opening[1:]:
                self._recorder.record_of_trial(number, at_second(line, 0, wait_s))
        self._run(age_s)
        self._sizes = {}
        self._so_far = self._new_bytes()
        self._states = {file.relative_to(folder): zlib.decompress(file.read_bytes()) for file in folder.rglob("*.z")}
        self._later = []
        for _ in range(GROWING_S):
            self._run(1)
            self._later.append(self._new_bytes())

    def _new_bytes(self):
        """What each log has gained since the last call. On a small disk, the recent parts grow in its place."""
        gained = {}
        for file in (self.log, *self.log.parent.glob("recent-*.log")):
            gained[file.name] = file.read_bytes()[self._sizes.get(file, 0) :]
            self._sizes[file] = file.stat().st_size
        return gained

    def _run(self, seconds):
        for _ in range(seconds):
            self._t += 1
            self._recorder.record({"type": "system", "since": self._t - 1.0, "available": 400 << 30, "gpus": []})
            lines = [at_second(line, self._t, self._wait_s) for line in self._regular]
            for number in range(1, RANKS_A_NODE + 1):
                for line in lines:
                    self._recorder.record_of_trial(number, line)
            self._recorder.flush()
            self._recorder.wait_until_written()

    def copy_to(self, folder, number):
        """Returns what each file is yet to gain in each second. Its lines keep their lengths, so saved states fit."""

        def own(name):
            return folder / str(name).replace("-000", f"-{number:03}")

        for name, data in self._so_far.items():
            own(name).write_bytes(with_own_head(data, number) if name == self.log.name else data)
        for name, state in self._states.items():
            own(name).parent.mkdir(parents=True, exist_ok=True)
            own(name).write_bytes(zlib.compress(renamed(state, number), 1))
        address_file(own(self.log.name)).write_text(json.dumps({"host": f"node{number:03}"}))
        return [{own(name): data for name, data in second.items()} for second in self._later]


def with_own_head(log, node):
    """Gives the log that node's host and ranks, which stand in the lines before the first reading."""
    head_size = log.rindex(b"\n", 0, log.index(b'{"type":"system"')) + 1
    texts = (renamed(line.partition(b" ")[2], node) for line in log[:head_size].splitlines(keepends=True))
    return b"".join(b"%08x %b" % (zlib.crc32(text), text) for text in texts) + log[head_size:]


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
    """Returns, for each node, what its files are yet to gain in each second."""
    started = time.time() - age_s
    usual = RecordedNode(Path("usual"), nodes, started, age_s, wait_s=0.002)
    slow = RecordedNode(Path("slow"), nodes, started, age_s, wait_s=0.12)
    folder.mkdir()
    later = [(slow if number == SLOW_NODE % nodes else usual).copy_to(folder, number) for number in range(nodes)]
    for log in event_logs(folder):
        os.utime(log)
    return later


def add_second(later, second):
    for node in later:
        for path, data in node[second].items():
            with path.open("ab") as file:
                file.write(data)
            os.utime(path)


def grow(terminal, later, seconds):
    for second in seconds:
        began = time.monotonic()
        add_second(later, second)
        terminal.read()
        time.sleep(max(0, began + 1 - time.monotonic()))


def dashboard(arguments):
    nodes = arguments.nodes
    later = simulate(Path("job"), nodes, arguments.age)
    name = f"{nodes} nodes, {nodes * RANKS_A_NODE} ranks"
    megabytes = sum(log.stat().st_size for log in Path("job").glob("*.log")) / 1e6
    began = time.perf_counter()
    with screen("open", "job") as terminal:
        terminal.expect(f"on node{SLOW_NODE % nodes:03}", units.clock(arguments.age))
        pid = terminal.process.pid
        note = f"{cpu_s(pid):.1f} s of CPU; {arguments.age} s of the job, in {megabytes:.0f} MB of logs"
        report(f"{name}: first screen, current and with the slow node, s", time.perf_counter() - began, ("<=", 5), note)
        grow(terminal, later, range(SETTLING_S))
        began, before_s = time.perf_counter(), cpu_s(pid)
        grow(terminal, later, range(SETTLING_S, GROWING_S))
        report(f"{name}: cores while it grows", (cpu_s(pid) - before_s) / (time.perf_counter() - began), ("<=", 0.5))
        report(f"{name}: peak memory, GB", peak_memory(pid) / 1e9, ("<=", 1))
        terminal.expect(units.clock(arguments.age + GROWING_S))  # It has kept up.


def configure(parser):
    parser.add_argument("--nodes", type=int, default=64)
    parser.add_argument("--age", type=int, default=604, help="the seconds for which the job has run at the start")


if __name__ == "__main__":
    main(__doc__, dashboard, configure=configure)
