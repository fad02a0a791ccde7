"""A session as far as its logs have been read. Its size does not grow with the session's length."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from dltui.model.knobs import Knob
from dltui.model.loader_names import TRAINING
from dltui.model.reading import Reading
from dltui.protocol.loop_lines import SeenLoop
from dltui.protocol.promises import Promise
from dltui.protocol.surroundings import Around
from dltui.session.course import Course
from dltui.session.gaps import Gap
from dltui.session.lanes import Lane
from dltui.session.loop import LoopTotals
from dltui.session.series import Series, Trend
from dltui.session.totals import Amount, Totals, add_into, added
from dltui.session.traced import TracedUnit

if TYPE_CHECKING:
    from dltui.protocol.events import HazardFacts, LoaderTraits, PackedKnob, ProcessRow, TuningResult
else:
    # A saved state must keep these as the log had them. Given the declarations, msgspec would drop the keys of other
    # releases, and refuse the None that stands for NaN.
    HazardFacts = LoaderTraits = PackedKnob = ProcessRow = TuningResult = dict

ENDED = ("done", "stopped", "failed")
_PERIOD_NS = 120 * 10**9
_YOUNG_S = 15
_MOST_UNKNOWN = 0.1


def is_training(loader_name: str) -> bool:
    """A job's loader has its role at the start of its name."""
    return loader_name.startswith(TRAINING)


@dataclass
class Machine:
    """What a workload may use, which can be less than the host has."""

    host: str = ""
    cpu_model: str = ""
    cores: Amount = 1
    host_cores: int = 1
    affinity: int = 1
    quota: Amount | None = None
    memory: Amount = 0
    allocated: int | None = None
    """The cores that Slurm has given it, whether or not anything holds it to them."""
    in_container: bool = False
    container_id: str | None = None
    withheld: list[str] = field(default_factory=list)

    @property
    def shows_load(self) -> bool:
        """Whether the CPU time of other programs is known."""
        return "stat" not in self.withheld


@dataclass
class Failure:
    stage: str
    error: str
    index: int | str | None = None
    path: str | None = None

    def __str__(self) -> str:
        if self.path:
            return f"{self.path}: {self.error}"
        if self.index is not None:
            return f"index {self.index}: {self.error}"
        return self.error


@dataclass
class SlowSample:
    ns: float
    index: int | str
    path: str | None = None
    visits: int = 1
    """How often it was about this slow."""


@dataclass
class EpochOpening:
    """Checksums of how an epoch began. `events.Opening` describes them."""

    epoch: int
    order: int | None = None
    shuffled: bool | None = None
    contents: int | None = None
    paths: int | None = None


@dataclass
class EpochPosition:
    """The consumer's place in its epoch. `events.Position` describes the fields."""

    epoch: int
    calls: int
    ended: bool
    length: int | None = None


@dataclass
class QueueLevel:
    """A queue as last seen."""

    capacity: float
    level: float
    feeds_consumer: bool = False


@dataclass
class Trial:
    """One loader under one set of settings."""

    id: int
    began: float
    source: str = ""
    portable: str = ""
    """The source, as it can be opened from any folder."""
    kind: str = ""
    rank: int = 0
    pid: int | None = None
    """That of a job's process which calls the loader, if its probe has told it."""
    loader: str = "train"
    level: str = "inside"
    detail: str = ""
    data: dict[str, list[str]] = field(default_factory=dict)
    cores: Amount | None = None
    """The cores that its processes may use, where that is not the machine's figure."""
    epoch_calls: int | None = None
    declared: list[PackedKnob] = field(default_factory=list)
    knobs: dict[str, Any] = field(default_factory=dict)
    given: dict[str, Any] = field(default_factory=dict)
    promise: Promise | None = None
    """The weakest of the changes that have been made to a job's loader."""
    status: str = "starting"
    """starting, warming, measuring, then one of ENDED."""
    progress: str = ""
    error: str | None = None
    refused: bool = False
    download: str | None = None
    """A statement of what it would have to download, if it failed only for lack of consent to that."""
    measuring_since: float | None = None
    ended: float | None = None
    last_call: float | None = None
    first_failure: float | None = None
    waiting_since: float | None = None
    last_seen_stuck: float = 0
    stepping_since: float | None = None
    """When a step began that has lasted long, and has not ended."""
    setups_s: list[float] = field(default_factory=list)
    first_samples_s: list[float] = field(default_factory=list)
    warmup_calls: int = 0
    warmup_samples: int = 0
    warmup_wait_ns: Amount = 0
    calls_kept: int = 0
    past: Totals = field(default_factory=Totals)
    previous: Totals = field(default_factory=Totals)
    before_splits: list[Totals] = field(default_factory=list)
    """While a new phase may have begun: what was `current` before that, and then the moments of the change."""
    current: Totals = field(default_factory=Totals)
    past_of_phase: Totals = field(default_factory=Totals)
    """The part of `past` that is the present phase's."""
    period_starts: list[float] = field(default_factory=list)
    """When each of `recent_periods` began. It is empty until there has been more than one."""
    loop: LoopTotals | None = None
    course: Course = field(default_factory=Course)
    blocks: list[tuple[float, float]] = field(default_factory=list)
    """Samples and nanoseconds of successive stretches, for the interval."""
    block_ns: float = 0
    uncharted: tuple[float, ...] = ()
    """Start, samples and nanoseconds of a stretch that is still too short to chart."""
    failures: list[Failure] = field(default_factory=list)
    slowest: list[SlowSample] = field(default_factory=list)
    order_points: list[tuple[float, float]] = field(default_factory=list)
    levels: dict[str, QueueLevel] = field(default_factory=dict)
    flow: dict[str, int] = field(default_factory=dict)
    """A pipeline's stages in order, with the threads of each."""
    memory_peak: float | None = None
    trends: dict[str, Trend] = field(default_factory=dict)
    processes: list[ProcessRow] = field(default_factory=list)
    last_with_workers: list[ProcessRow] = field(default_factory=list)
    """The same, from when its workers last lived."""
    traits: LoaderTraits = field(default_factory=lambda: LoaderTraits())
    sites: dict[str, str] = field(default_factory=dict)
    code: dict[str, str] = field(default_factory=dict)
    paths: dict[str, str] = field(default_factory=dict)
    openings: list[EpochOpening] = field(default_factory=list)
    position: EpochPosition | None = None
    stacks: dict[str, list[str]] = field(default_factory=dict)
    sample_faults: dict[str, HazardFacts] = field(default_factory=dict)
    """What the probe saw of the samples themselves, such as duplicates."""
    traced: dict[str, TracedUnit] = field(default_factory=dict)
    report_s: float = 0
    """The time that its last report of calls covered."""
    lost_lines_until: float | None = None
    """The end of a gap in the log, until a report of calls has shown whether calls were lost in it."""
    missing_until: float = 0
    """The end of the last gap that was counted in its totals."""
    lost_its_start: bool = False
    """Then its source, rank and settings are unknown."""
    lost_its_end: bool = False

    @property
    def reading(self) -> Reading:
        return Reading.of(self.detail, self.data)

    @property
    def loader_key(self) -> str:
        """The same for all trials of one loader on one rank."""
        return f"{self.rank}/{self.loader}"

    @property
    def is_probed(self) -> bool:
        """Otherwise it is seen from outside its process, and has no calls, samples or latencies."""
        return self.level == "inside"

    @property
    def is_over(self) -> bool:
        return self.status in ENDED

    @property
    def rate(self) -> float | None:
        """Samples a second."""
        periods = (self.past, *self.recent_periods)
        ns = sum(period.ns for period in periods)
        if not (ns and any(period.calls for period in periods)):
            return None
        return sum(period.samples for period in periods) / ns * 1e9

    @property
    def bytes_per_s(self) -> float | None:
        return self._per_second(self.totals().bytes_per_sample)

    @property
    def tokens_per_s(self) -> float | None:
        return self._per_second(self.totals().tokens_per_sample)

    def _per_second(self, per_sample: float | None) -> float | None:
        if not per_sample:
            return per_sample
        if self.rate is None:
            return None
        return per_sample * self.rate

    @property
    def unsettled_s(self) -> float:
        """The time before the end of a gap of which no calls are known."""
        if self.lost_lines_until is None or not self.is_probed:
            return 0
        known_until = max(self.last_call or self.began, self.measuring_since or 0)
        return max(0.0, self.lost_lines_until - known_until)

    @property
    def missing_s(self) -> float:
        """The time whose calls may be missing. It is no part of any rate."""
        return self.totals().missing_ns / 1e9 + self.unsettled_s

    @property
    def is_in_doubt(self) -> bool:
        """Whether so much of its last minutes is missing that what is left cannot stand for them."""
        recent = self.recent()
        unknown_ns = max(recent.missing_ns + self.unsettled_s * 1e9, recent.doubtful_ns)
        return self.lost_its_start or unknown_ns > _MOST_UNKNOWN * recent.span_ns

    def declared_knobs(self) -> tuple[Knob, ...]:
        return tuple(map(Knob.unpack, self.declared))

    @property
    def recent_periods(self) -> list[Totals]:
        periods = [self.previous] if self.previous.span_ns else []
        return [*periods, *self.before_splits, self.current]

    @property
    def recent_since(self) -> float:
        return self.period_starts[0] if self.period_starts else self.measuring_since or self.began

    @property
    def stacks_since_split(self) -> dict[str, Amount]:
        stacks: dict[str, Amount] = {}
        for period in (*self.before_splits[1:], self.current):
            add_into(stacks, period.stacks)
        return stacks

    def totals(self) -> Totals:
        """Everything since the warm-up. Not to be changed."""
        if not self.past.span_ns:
            return self.recent()
        return self._sum("all", self.past, *self.recent_periods)

    def recent(self) -> Totals:
        """The last two to four minutes of the present phase, so that trouble late in a long job is not diluted."""
        return self._sum("recent", *self.recent_periods)

    def of_phase(self) -> Totals:
        """All of the present phase."""
        if not self.past_of_phase.span_ns:
            return self.recent()
        return self._sum("phase", self.past_of_phase, *self.recent_periods)

    def __post_init__(self) -> None:
        self._sums: dict[str, Totals] = {}

    def _sum(self, name: str, *periods: Totals) -> Totals:
        if len(periods) == 1:
            return periods[0]
        if name not in self._sums:
            self._sums[name] = added(*periods)
        return self._sums[name]

    def note_change(self) -> None:
        """Adding the periods up is slow, so their sums are kept until this is called."""
        self._sums.clear()

    def roll_period(self, now: float) -> None:
        if self.current.span_ns >= _PERIOD_NS and not self.before_splits:
            add_into(self.past, self.previous)
            add_into(self.past_of_phase, self.previous)
            self.period_starts = [*(self.period_starts[-1:] or [self.recent_since]), now]
            self.previous, self.current = self.current, Totals()

    def split_period(self, now: float) -> None:
        self.roll_period(now)
        self.period_starts = [*(self.period_starts or [self.recent_since]), now]
        self.before_splits.append(self.current)
        self.current = Totals()

    def rejoin_period(self) -> None:
        while self.before_splits:
            self.current = add_into(self.before_splits.pop(), self.current)
            del self.period_starts[-1]

    def end_phase(self) -> Totals:
        """It ended at the first split, and the next began at the last. Returns its figures."""
        if not self.is_probed:  # Its stacks are so few that the next phase may get no others.
            self.current.stacks = self.stacks_since_split
            for period in self.before_splits[1:]:
                period.stacks = {}
        totals = added(self.past_of_phase, self.previous, *self.before_splits[:1])
        self.past = added(self.past, self.previous, *self.before_splits)
        self.past_of_phase, self.previous = Totals(), Totals()
        self.before_splits = []
        del self.period_starts[:-1]
        return totals


@dataclass
class LogLine:
    t: float
    level: str
    """output, note or error."""
    text: str
    is_trials_error: bool = False
    is_dashboard_hint: bool = False


@dataclass
class Node:
    """What one machine's engine recorded. Times are seconds since that engine started, so clocks need not agree."""

    started: float = 0
    mode: str = ""
    command: str = ""
    allows_changes: bool = False
    machine: Machine = field(default_factory=Machine)
    slurm_job: int | None = None
    surroundings: Around = field(default_factory=lambda: Around())
    since: float = 0
    """Where its figures begin, if only a part of the session has been read."""
    t: float = 0
    trials: list[Trial] = field(default_factory=list)
    charts: dict[str, dict[str, Series]] = field(default_factory=dict)
    """Each rank and loader's charts, which run on across its trials."""
    has_charts: bool = True
    """A viewer of many machines keeps only those of the few that it shows. That goes for the workers' lanes and the
    points of the order too."""
    lanes: dict[str, dict[str, Lane]] = field(default_factory=dict)
    """Likewise its consumer's and its workers' timelines."""
    system: dict[str, Any] = field(default_factory=dict)
    """The latest reading of the machine."""
    gpu_series: dict[str, Series] = field(default_factory=dict)
    log: list[LogLine] = field(default_factory=list)
    notice: LogLine | None = None
    activity: str = ""
    """A sweep's or a tune's progress."""
    tuning: TuningResult | None = None
    closed: bool = False
    refusal: str | None = None
    exit_status: int | None = None
    attached: int | None = None
    """The pid of a job that was already running."""
    level: str = ""
    how_to_see_more: str = ""
    option_to_see_more: str = ""
    can_enter: bool = True
    """False once dltui knows that it cannot go inside an attached job."""
    seen_loop: SeenLoop | None = None
    """What stacks have shown of a loop that has no known loader."""
    job_ended: bool = False
    what_stays: str = ""
    """Of the changes to an attached job, once dltui has left it."""
    gaps: list[Gap] = field(default_factory=list)
    lost_its_header: bool = False
    """Then its machine and its command are unknown."""

    @property
    def last_moment(self) -> float:
        """That of its last line, in seconds since 1970 on its own clock."""
        return self.started + self.t

    @property
    def ranks(self) -> set[int]:
        return {trial.rank for trial in self.trials if not trial.lost_its_start}

    @property
    def is_calm(self) -> bool:
        """Whether its newest trial has been going for so long that its figures change only slowly."""
        if not self.trials or self.activity:
            return False
        newest = self.trials[-1]
        return self.t - (newest.measuring_since or newest.began) > _YOUNG_S
