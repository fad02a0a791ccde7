"""The session of a made-up job, call by call, as its probe would report it."""

from pathlib import Path
from typing import NamedTuple

from simulation import Simulation

from dltui.model.histogram import Histogram

STARTED = 1.8e9
BATCH = 8
TOKENS = 100
REPORT_S = 0.5
READ = "loading|fetch|read_remote|train.py:8|user"


class Call(NamedTuple):
    """The step comes first. `pause_s` of it go to saving a checkpoint."""

    step_s: float = 0.099
    wait_s: float = 0.001
    pause_s: float = 0


def steady(seconds, step_s=0.099, wait_s=0.001):
    return [Call(step_s, wait_s)] * round(seconds / (step_s + wait_s))


def checkpoint(seconds):
    return [Call(0.099 + seconds, pause_s=seconds)]


def stall(seconds):
    return [Call(wait_s=seconds)]


def reports(calls, t):
    """A report holds the calls that have ended since the last one. Each comes with its start and its end."""
    since, held = t, []
    for call in calls:
        end = t + call.step_s + call.wait_s
        if held and end // REPORT_S > t // REPORT_S:
            yield since, t, held
            since, held = t, []
        held.append((call, end))
        t = end
    yield since, t, held


def ns(seconds):
    return round(seconds * 1e9)


class ScriptedJob(Simulation):
    def __init__(self, folder, ranks=(0,), started=STARTED, loader="train"):
        super().__init__(Path(folder), ranks=(), started=started)
        self.counts = {}
        for rank in ranks:
            trial = {"type": "trial", "source": "Data", "kind": "dataloader", "rank": rank, "loader": loader}
            number = self.recorder.begin_trial(trial | {"knobs": {"workers": 2}}).id
            self.waits[number], self.counts[number] = [], 0
            code = {"train.py:8": "return fetch(index)", "train.py:30": "torch.save(state, path)"}
            self.record("setup", number, traits={}, sites={}, code=code)
            self.record("measuring", number)

    def play(self, *scripts):
        """Each rank has a script, or all have the same one."""
        if len(scripts) == 1:
            scripts *= len(self.counts)
        told = [(*report, trial) for trial, calls in enumerate(scripts, 1) for report in reports(calls, self.t)]
        for since, until, held, trial in sorted(told, key=lambda each: each[1]):
            self.t = round(until, 4)
            self._report(trial, round(since, 4), held)
            if trial == 1:
                self.recorder.flush()
                self.recorder.wait_until_written()
        return self

    def _report(self, trial, since, held):
        calls, waits = len(held), [ns(call.wait_s) for call, _ in held]
        times = {"warmup": False, "since": since, "ns": ns(self.t - since), "wait_ns": sum(waits)}
        pause = {"name": "save_checkpoint()", "lines": ["train.py:30"], "since": since, "until": self.t}
        pauses = [pause | {"ns": ns(call.pause_s)} for call, _ in held if call.pause_s]
        self.record("loop", trial, calls=calls, samples=BATCH * calls, pauses=pauses, **times)
        starts = [self.recorder._origin_ns + ns(end - call.wait_s) for call, end in held]
        single = {"warmup": False, "kept": [(self.counts[trial], starts, waits, [BATCH] * calls)]}
        self.counts[trial] += calls
        figures = {
            "latency": Histogram.of(waits).pack(),
            "steps": Histogram.of(ns(call.step_s) for call, _ in held).pack(),
            "parts": [[BATCH * calls, times["ns"]]],
            "kept": self.recorder.keep_calls(trial, single),
        }
        self.record("calls", trial, **times, **figures)
        fetches = [2 * wait + ns(0.02) for wait in waits]
        counts = {"weighed.samples": BATCH, "weighed.token_samples": BATCH, "weighed.tokens": BATCH * TOKENS}
        counts |= {"fetch.batches": calls, "fetch.wall": sum(fetches), "fetch.own_cpu": calls, "fetch.cpu": calls}
        stages = [["fetch", calls, sum(fetches), calls, Histogram.of(fetches).pack()]]
        self.record("work", trial, stages=stages, counts=counts, stacks={READ: 1 + sum(fetches) // ns(0.02)})
