"""A training job on a clock that does not wait. What its probe would send goes through the real engine and fold."""

import functools
import math
import random
from collections import Counter, deque
from dataclasses import asdict, dataclass, field

from dltui.engine.recording.ingest import TrialIngest
from dltui.engine.recording.pauses import PauseFinder, ProcessLoop
from dltui.model.histogram import Histogram
from dltui.model.secrets import Redactor
from dltui.model.stack_samples import StackSample, StepLook
from dltui.probe.transport.call_ledger import CallLedger
from dltui.protocol.events import FORMAT
from dltui.session import fold
from dltui.session.reading import Entry
from dltui.session.state import Machine, Node

S = 10**9
READING = StackSample("loading", "data.py:7 in read", (), "fetch").key
STEPPING = StackSample("step", "train.py:20 in main", (), "").key
IN_THE_STEP = StepLook(line="train.py:20", functions=("<module>", "main"))
FOR_RANKS = StepLook(is_for_ranks=True, line="train.py:22", functions=("<module>", "main"))


key_of = functools.cache(StepLook.key.fget)


def in_function(name, line="train.py:9"):
    return StepLook(line=line, functions=("<module>", "main", name))


class Folding:
    """A recorder without a log."""

    def __init__(self):
        self.node, self.redact = Node(), Redactor()

    def seconds(self, ns):
        return round(ns / S, 4)

    def record(self, event, t):
        fold.apply(self.node, {"t": t, **event})

    def record_of_trial(self, trial, event, t):
        self.record({"trial": trial, **event}, self.node.t if t is None else t)

    def keep_calls(self, trial, record):
        return 0


class Box:
    """One machine's engine."""

    def __init__(self, recorder=None):
        self.recorder = recorder or Folding()
        machine = asdict(Machine("box", "cpu", 64, 64, 64, None, 64 << 30))
        self.recorder.record(
            {"type": "session", "format": FORMAT, "started": 1.8e9, "mode": "run", "machine": machine}, 0
        )

    def entries(self):
        return [Entry(trial.id, trial, self.recorder.node) for trial in self.recorder.node.trials]

    def close(self):
        node = self.recorder.node
        for trial in node.trials:
            self.recorder.record_of_trial(trial.id, {"type": "end", "status": "done"}, node.t)
        self.recorder.record({"type": "closed", "exit_status": 0}, node.t)
        return self.entries()


class Loader:
    def __init__(self, rank, name, workers):
        self.rank, self.workers = rank, workers
        self.stepping = STEPPING
        """The stack that its steps show."""
        recorder = rank.box.recorder
        trial = {"type": "trial", "source": "Data", "kind": "dataloader", "rank": rank.number, "loader": name}
        recorder.record({**trial, "knobs": {"workers": workers}}, rank.now / S)
        self.ingest = TrialIngest(recorder, recorder.node.trials[-1], lambda record: None)
        self.ingest.pauses = PauseFinder(rank.loop, name, recorder.seconds)
        self.ingest.take({"type": "measuring"}, rank.now)
        self.ledger, self.reported_at = CallLedger(), rank.now
        self.ledger.resume(rank.now)
        self._forget()

    def _forget(self):
        self.held_ns = self.step_ns = 0
        self.fetches, self.openings = [], []
        self.long, self.looks = [], Counter()

    def call(self, wait_s, fetch_s=0.001, samples=8, opens_an_epoch=False):
        start, ns = self.rank.now, round(wait_s * S) + 1000
        self.rank.now += ns
        self.held_ns += ns
        self.ledger.buffer.extend((start, start + ns, samples))
        self.fetches.append(round(fetch_s * S))
        if opens_an_epoch:
            self.openings.append(ns)
        if self.rank.now - self.reported_at >= S:
            self.report()

    def step(self, *parts, is_between_epochs=False):
        """Each part is its seconds and what a look at it shows."""
        since, looks = self.rank.now, {key_of(look): round(seconds * S) for seconds, look in parts}
        ns = sum(looks.values())
        self.rank.now += ns
        self.held_ns += ns
        self.step_ns += ns
        if ns < 0.2 * S:
            self.looks.update(looks)
        else:
            ends = {"is_between_epochs": is_between_epochs, "is_last": False}
            self.long.append({"since": since, "until": since + ns, "looks": looks, **ends})

    def report(self):
        now, calls = self.rank.now, self.ledger.take(warmup=False)
        known = calls or {"since": now - self.held_ns, "wait_ns": 0, "parts": []}
        loop = {"type": "loop", "thread": 1, "warmup": False, "since": known["since"], "until": now, "spans": {}}
        loop |= {"ns": self.held_ns, "wait_ns": known["wait_ns"], "calls": len(self.fetches), "unfinished": None}
        loop |= {"samples": sum(part[0] for part in known["parts"]), "openings": self.openings}
        self.ingest.take({**loop, "looks": self.looks, "long": self.long}, now)
        if calls:
            self.ingest.take(calls, now)
            self._report_work(now)
        self.reported_at = now
        self._forget()

    def _report_work(self, now):
        wall, times = sum(self.fetches), Histogram.of(self.fetches, 4).pack()
        counts = {"fetch.batches": len(self.fetches), "fetch.wall": wall, "fetch.cpu": 1e4, "fetch.own_cpu": 1e4}
        stages = [("fetch", len(self.fetches), wall, 10**4, times)]
        stacks = {READING: 1 + 5 * wall // S, self.stepping: 1 + 5 * self.step_ns // S}
        self.ingest.take({"type": "work", "since": now, "stages": stages, "counts": counts, "stacks": stacks}, now)
        self.ingest.take({"type": "samples", "since": now, "times": times, "batch_times": times, "slowest": []}, now)
        self.ingest.flush()
        usage = dict.fromkeys(("cpu_s", "consumer_cpu_s", "machine_cpu_s"), 0.001)
        usage |= {"type": "usage", "since": self.reported_at / S, "throttled_s": 0, "counted": True, "levels": {}}
        self.ingest.record(usage, now / S)


class Rank:
    def __init__(self, box, number=0, start_up_s=5):
        self.box, self.number = box, number
        self.now = round(start_up_s * S)
        self.loop = ProcessLoop()

    @property
    def t(self):
        return self.now / S


@dataclass
class Slowdown:
    since: float
    until: float
    factor: float
    of: str = "reads"
    """What is slowed: reads, steps or checkpoints."""


@dataclass
class Training:
    """One rank with workers. Whatever is rare is off at 0."""

    step_s: float = 0.1
    fetch_s: float = 0.1
    workers: int = 2
    noise: float = 0.05
    """The spread of single steps and fetches."""
    drift: float = 0
    """The spread of the machine's speed, which wanders within about half a minute."""
    hiccups: float = 0
    """The share of the fetches that take up to two seconds more."""
    checkpoint_every: int = 0
    checkpoint_s: float = 3
    epoch_steps: int = 0
    epoch_start_s: float = 2
    validation_steps: int = 0
    slowdowns: list = field(default_factory=list)
    seed: int = 0

    def _slowed(self, of, t, seconds):
        """A slowdown acts only on the part of the work that lies within it."""
        for each in self.slowdowns:
            if each.of == of and each.since <= t < each.until:
                return min(seconds * each.factor, each.until - t + seconds)
        return seconds

    def _draw(self, of, t, seconds):
        return self._slowed(of, t, seconds * self._speed * self._chance.lognormvariate(0, self.noise))

    def _ask_for_a_batch(self, t):
        begins = max(t, self._free_at.popleft())
        fetch_s = self._draw("reads", begins, self.fetch_s)
        if self._chance.random() < self.hiccups:
            fetch_s += 2 * self._chance.random()
        self._free_at.append(begins + fetch_s)
        self._coming.append((begins + fetch_s, fetch_s))

    def _begin_epoch(self, t):
        self._free_at, self._coming = deque([t + self.epoch_start_s] * self.workers), deque()
        for _ in range(2 * self.workers):
            self._ask_for_a_batch(t)

    def _end_epoch(self, rank, train):
        train.report()
        if self.validation_steps:
            self._validation = self._validation or Loader(rank, "val (Data)", self.workers)
            self._validation.ledger.resume(rank.now)
            for _ in range(self.validation_steps):
                self._validation.call(0)
                self._validation.step((self.step_s * self._speed / 2, in_function("evaluate", "train.py:4")))
            self._validation.report()
        train.ledger.resume(rank.now)

    def run(self, seconds, box=None):
        """Returns the session's entries. `ends` then has the time after each step."""
        self._chance, wander = random.Random(self.seed), random.Random(-self.seed)
        self._speed = 1
        self._validation = None
        self.ends = []
        box = box or Box()
        rank = Rank(box)
        level = second = 0
        train = Loader(rank, "train (Data)", self.workers)
        while rank.t < seconds:
            number = len(self.ends)
            opens = not number or (self.epoch_steps and number % self.epoch_steps == 0)
            if opens:
                if number:
                    self._end_epoch(rank, train)
                self._begin_epoch(rank.t)
            for _ in range(second, int(rank.t)):
                level = 0.967 * level + wander.gauss(0, self.drift * 0.255)
            second, self._speed = int(rank.t), math.exp(level)
            ready_at, fetch_s = self._coming.popleft()
            train.call(max(0, ready_at - rank.t), fetch_s, opens_an_epoch=opens)
            self._ask_for_a_batch(rank.t)
            parts = [(self._draw("steps", rank.t, self.step_s), IN_THE_STEP)]
            if self.checkpoint_every and (number + 1) % self.checkpoint_every == 0:
                saving_s = self.checkpoint_s * self._chance.uniform(0.85, 1.15)
                parts.append((self._slowed("checkpoints", rank.t, saving_s), in_function("save")))
            train.step(*parts)
            self.ends.append(rank.t)
        train.report()
        return box.close()
