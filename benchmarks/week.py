"""What a week of eight ranks leaves on the disk, and how long it takes to open.

A real job runs, and its last minute is given to the recorder again and again on a clock that does not wait. For the
first hour its events come one by one. After that they come merged two minutes at a time, which is finer than a week
has room for. About every six hours, its steps take three times as long for two minutes.
"""

import shutil
import subprocess
import sys
import time
from collections import Counter
from itertools import accumulate, groupby
from pathlib import Path

import psutil

from benchmarks.harness import main, report, tree_of
from dltui.analysis.run import Run
from dltui.engine.recording.merging import HeldEvents
from dltui.engine.recording.recorder import Recorder
from dltui.model.histogram import Histogram
from dltui.model.secrets import Redactor
from dltui.session.budget import MIB, free_bytes
from dltui.session.log import LogReader, frame
from dltui.session.reading import Session
from dltui.session.store import claim_log
from tests.helpers.support import DLTUI, screen

MINUTE_S = 60
HOUR_S = 3600
WEEK_S = 7 * 86400
RANKS = 8
JOB = f"""
import os, time
from pathlib import Path
import torch
from torch.utils.data import DataLoader

class Noise:
    def __len__(self):
        return 10**5

    def __getitem__(self, index):
        time.sleep(0.002)
        return torch.rand(3, 32, 32), index % 10

Path(f"ready-{{os.environ['RANK']}}").touch()
while len(list(Path().glob("ready-*"))) < {RANKS}:
    time.sleep(0.1)
end = time.time() + 90
train_loader = DataLoader(Noise(), batch_size=8, shuffle=True, num_workers=2)
for batch in train_loader:
    time.sleep(0.1)
    if time.time() > end:
        break
"""


def record_a_job():
    Path("job.py").write_text(JOB)
    launcher = f'for rank in $(seq 0 {RANKS - 1}); do RANK=$rank WORLD_SIZE={RANKS} "$0" job.py & done; wait'
    command = [*DLTUI, "run", "--headless", "--session", "real", "--", "sh", "-c", launcher, sys.executable]
    subprocess.run(command, check=True, capture_output=True)
    return Path("real")


def merged(lines):
    held = HeldEvents()
    for line in lines:
        held.add(line)
    return held.lines()


def later(lines, seconds):
    return [
        line | {name: round(line[name] + seconds, 4) for name in ("t", "since") if line.get(name) is not None}
        for line in lines
    ]


def slowed(lines):
    """The same time with a third of the calls, as far as the search for incidents reads them."""
    return [
        line | {"calls": line["calls"] // 3, "samples": line["samples"] // 3} if line["type"] == "loop" else line
        for line in lines
    ]


class Replay:
    def __init__(self, real, folder):
        lines = list(LogReader(real / "events-000.log").read())
        lines = [line | {"kept": 0} if line["type"] == "calls" else line for line in lines]
        last_calls = {line["trial"]: line["t"] for line in lines if line["type"] == "calls"}
        assert len(last_calls) == RANKS
        self.end = min(last_calls.values()) - 3
        self.start = self.end - MINUTE_S
        self.minute = [line for line in lines if self.start < line["t"] <= self.end]
        self.single_calls, self.slices = self._single(real)
        self.calls = Counter()
        """How many the recorder has been told of, by trial."""
        self.minutes = self.now = self.slowdowns = 0
        self.keeps_calls = True
        folder.mkdir()
        self.recorder = Recorder(claim_log(folder), Redactor(), clock=lambda: int(self.now * 1e9))
        self._give([line for line in lines if line["t"] <= self.start])

    def _single(self, real):
        calls, slices = {}, {}
        for line in LogReader(real / "calls-000.log").read():
            if line["type"] == "timeline":
                own = [each for each in line["slices"] if self.start < each[2] / 1e9 <= self.end]
                slices.setdefault(line["trial"], []).extend(own)
            elif self.start < line["gaps"][0] / 1e9 <= self.end:
                calls.setdefault(line["trial"], []).append(line)
        return calls, slices

    def _give(self, lines):
        for line in lines:
            if line["type"] == "calls" and not line["warmup"]:
                self.calls[line["trial"]] += Histogram.unpack(line["latency"]).count
            self.recorder.record(line, line["t"])
        self.now = self.recorder.node.t
        self.recorder.flush()
        self.recorder.wait_until_written()

    def _keep_single(self, shift):
        shift_ns, kept = int(shift * 1e9), 0
        for trial, lines in self.single_calls.items():
            runs = [
                (line["first"], [start + shift_ns for start in accumulate(line["gaps"])], line["ns"], line["samples"])
                for line in lines
            ]
            kept += self.recorder.keep_calls(trial, {"kept": runs, "warmup": False})
        for trial, slices in self.slices.items():
            self.recorder.keep_slices(trial, [(track, name, start + shift_ns, ns) for track, name, start, ns in slices])
        return kept

    def run_until(self, seconds):
        by_second = [list(lines) for _, lines in groupby(self.minute, lambda line: int(line["t"]))]
        two_minutes = merged([*self.minute, *later(self.minute, MINUTE_S)])
        while (shift := self.minutes * MINUTE_S) < seconds:
            if self.keeps_calls:
                self.keeps_calls = self._keep_single(shift) > 0
            if shift < HOUR_S:
                for lines in by_second:
                    self._give(later(lines, shift))
            elif self.minutes % 2 == 0:
                # The times are uneven, as slowdowns that come like clockwork are no incidents.
                is_slowed = self.minutes % 360 == 2 * (self.minutes // 360) ** 2 % 300
                self.slowdowns += is_slowed
                self._give(later(slowed(two_minutes) if is_slowed else two_minutes, shift))
            self.minutes += 1


def size_of(folder, pattern="*"):
    return sum(file.stat().st_size for file in folder.rglob(pattern) if file.is_file()) / MIB


def open_on_a_screen(folder):
    """The seconds until it shows a rate, and the viewer's memory then."""
    began = time.perf_counter()
    with screen("open", folder) as terminal:
        terminal.expect("samples/s")
        return time.perf_counter() - began, sum(each.memory_info().rss for each in tree_of(terminal.process.pid))


def reading_cpu_s(folder):
    began = time.process_time()
    session = Session.load(folder)
    return time.process_time() - began, session


def week():
    folder, memory = Path("week"), []
    replay = Replay(record_a_job(), folder)
    unbounded = sum(len(frame(line)) for line in replay.minute) * WEEK_S / MINUTE_S / MIB
    print(f"{free_bytes('.') >> 30} GiB are free. One by one, a week of these events would be {unbounded:,.0f} MiB.")
    for seconds in (WEEK_S // 10, WEEK_S):
        replay.run_until(seconds)
        days = f"{seconds / 86400:.1f} days of {RANKS} ranks"
        opened, viewers = open_on_a_screen(folder)
        report(f"{days}: opening, s", opened, ("<=", 3))
        found = len(Run(Session.load(folder).entries()).incidents)
        report(f"{days}: incidents", found, note=f"of {replay.slowdowns} planted")
        memory.append((psutil.Process().memory_info().rss, viewers))
    parts = ", ".join(f"{name} {size_of(folder, f'{name}-*'):.0f}" for name in ("events", "calls", "recent"))
    report(f"a week of {RANKS} ranks: MiB on disk", size_of(folder), ("<=", 1024), parts)
    for name, first, last in zip(("recorder", "viewer"), *memory, strict=True):
        report(f"{name}'s memory after a week / a tenth of it", last / first, ("<=", 1.1), f"{last / MIB:.0f} MiB")

    replay.recorder.close()
    shutil.rmtree(folder / "checkpoints-000")
    (first_s, session), (again_s, _) = reading_cpu_s(folder), reading_cpu_s(folder)
    wrong = sum(abs(entry.trial.totals().calls - replay.calls[entry.trial.id]) for entry in session.entries())
    report("calls that the stored totals are off by", wrong, ("<=", 0), f"of {replay.calls.total():,}")
    note = f"{first_s:.1f} and {again_s:.2f} s of CPU"
    report("without checkpoints: second reading / first", again_s / first_s, ("<=", 0.1), note)


if __name__ == "__main__":
    main(__doc__, week)
