"""Recordings made through the real recorder, on a clock that runs as fast as it can."""

import random
from dataclasses import asdict

from dltui.engine.recording.recorder import Recorder
from dltui.model.histogram import Histogram
from dltui.model.secrets import Redactor
from dltui.protocol.events import FORMAT
from dltui.session.state import Machine
from dltui.session.store import claim_log


class Simulation:
    def __init__(self, folder, ranks=(0,), slow_rank=None, started=1.8e9, calls_per_s=100, mode="run", host="box"):
        folder.mkdir(exist_ok=True)
        self.recorder = Recorder(claim_log(folder), Redactor())
        self.t = 0.0
        self.calls = calls_per_s // 2
        self.recorder.now = lambda: self.t
        machine = asdict(Machine(host, "cpu", 8, 8, 8, None, 64 << 30))
        self.recorder.record(
            {
                "type": "session",
                "format": FORMAT,
                "started": started,
                "mode": mode,
                "command": "train",
                "machine": machine,
            }
        )
        chance, self.waits = random.Random(0), {}
        for rank in ranks:
            trial = self.recorder.begin_trial(
                {
                    "type": "trial",
                    "source": "Data",
                    "kind": "dataloader",
                    "rank": rank,
                    "loader": "train",
                    "knobs": {"workers": 2},
                }
            )
            self.record("measuring", trial.id)
            usual = 5e6 if rank == slow_rank else 2e5
            draws = ([int(usual * chance.lognormvariate(0, 0.3)) for _ in range(self.calls)] for _ in range(7))
            self.waits[trial.id] = [Histogram.of(each) for each in draws]

    def record(self, kind, trial, **fields):
        self.recorder.record_of_trial(trial, {"type": kind, **fields})

    def run(self, seconds):
        record = self.record
        stages = [["fetch", 1600, 4e8, 3e8, Histogram.of([250_000] * 9).pack()]]
        queues = [{"name": "ready", "capacity": 4, "seconds": 0.5, "fill": 3.5, "occupied": 1}]
        usage = {
            "cpu_s": 0.9,
            "consumer_cpu_s": 0.4,
            "machine_cpu_s": 1,
            "throttled_s": 0,
            "memory": 2e9,
            "counted": True,
        }
        for _ in range(int(seconds * 2)):
            since, self.t = self.t, self.t + 0.5
            for trial, waits in self.waits.items():
                latency, parts = waits[int(self.t * 2) % 7], [[32 * self.calls, 5e8]]
                record(
                    "calls",
                    trial,
                    warmup=False,
                    since=since,
                    ns=5e8,
                    wait_ns=latency.total,
                    latency=latency.pack(),
                    parts=parts,
                    kept=0,
                )
                record("work", trial, stages=stages)
                record("queues", trial, warmup=False, queues=queues)
                record("usage", trial, since=since, levels={"memory": 2e9}, **usage)
            self.recorder.flush()
            self.recorder.wait_until_written()
        return self

    def close(self):
        for trial in self.waits:
            self.record("end", trial, status="done")
        self.recorder.record({"type": "closed", "exit_status": 0})
        self.recorder.close(patience_s=60)
