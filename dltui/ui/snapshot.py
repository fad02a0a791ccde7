"""What the screen draws: a frozen copy of what it needs, which the reading thread never touches again."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from dltui.analysis.findings import Finding
from dltui.analysis.forecast import Prediction
from dltui.analysis.intervals import Estimate
from dltui.analysis.run import Incident
from dltui.model import units
from dltui.model.knobs import Knob
from dltui.model.reading import Reading
from dltui.protocol.loop_lines import SeenLoop
from dltui.report.answer import Answer
from dltui.report.figures import Figures
from dltui.session.lanes import Lane
from dltui.session.series import Point
from dltui.session.state import Failure, LogLine, Machine, QueueLevel, SlowSample
from dltui.ui.moments import Moments
from dltui.ui.whole_run import WholeRun


@dataclass(frozen=True)
class TrialRow:
    number: int
    loader_key: str
    rank: int
    loader: str
    source: str
    portable: str
    kind: str
    status: str
    error: str | None
    download: str | None
    knobs: Mapping[str, Any]
    given: Mapping[str, Any]
    estimate: Estimate | None
    gain: Estimate | None
    """Over `baseline`, the last trial of the same loader that measured anything."""
    baseline: int | None
    figures: Figures
    cells: Mapping[str, str]
    """The figures as text, by the header of their column."""
    judged_rate: Estimate | None = None
    """What the gain is judged by: tokens a second if it has tokens, and otherwise samples a second."""
    is_probed: bool = True
    state: str | None = None
    """Whether it is starved, as seen from outside. None if a probe times the wait."""
    promise: str | None = None
    is_held_up: bool = False
    """Whether, as seen from outside, it is another rank that starves the job."""
    host: str = ""
    is_lost: bool = False
    """Whether its machine's records have stopped, while those of the job's others went on."""


@dataclass(frozen=True)
class Total:
    """A loader's rates, added up over the ranks that have measured one."""

    ranks: int
    world_size: int
    samples_per_s: float
    tokens_per_s: float
    bytes_per_s: float
    is_charted: bool
    """Otherwise the ranks are so many that the chart shows only the one in focus."""


@dataclass(frozen=True)
class Focus:
    """The trial that the charts and tabs are about."""

    row: TrialRow
    summary: Mapping[str, Any]
    detail: str
    reading: Reading
    progress: str
    cores: float
    declared: tuple[Knob, ...]
    flow: Mapping[str, int]
    failures: tuple[Failure, ...]
    slowest: tuple[SlowSample, ...]
    stacks: Mapping[str, list[str]]
    findings: tuple[Finding, ...]
    undecided: str
    work_shares: tuple[tuple[str, float, str | None], ...] = ()
    """Name, share and line, in pipeline order."""
    code: Mapping[str, str] = field(default_factory=dict)
    own_settings: Mapping[str, object] = field(default_factory=dict)
    """In the words of the loader's framework."""
    unexposed: str = ""
    """What that framework does not tell."""
    can_be_tuned: bool = True
    outlooks: Mapping[str, Mapping[Any, Prediction]] = field(default_factory=dict)
    """By setting, what other values would give. The first is the one most worth showing."""
    answer: Answer | None = None
    """For a job."""
    judged_since: float | None = None
    """The start of the span that the answer and the findings cover. None if that is the whole run."""
    wait_share: float | None = None
    """This rank's share of waiting. Like the answer, it is of that span's whole time, pauses included."""
    buckets: tuple[tuple[int, int], ...] = ()
    levels: Mapping[str, QueueLevel] = field(default_factory=dict)
    processes: tuple[Mapping[str, Any], ...] = ()
    order_points: tuple[tuple[float, float], ...] = ()
    lanes: Mapping[str, Lane] = field(default_factory=dict)
    tab_data: Mapping[object, object] = field(default_factory=dict)
    """What the shown tab has asked for. It reads that with `TabData.of`."""

    @property
    def applicable(self) -> Finding | None:
        """The first finding whose advice is a setting that can be changed now."""
        return next((finding for finding in self.findings if finding.settings), None)

    @property
    def is_stalled(self) -> bool:
        """The trial's figures are then those of the calls before the one that hangs."""
        return self.row.status == "measuring" and any(finding.cause == "stalled" for finding in self.findings)


@dataclass(frozen=True)
class Snapshot:
    name: str = ""
    mode: str = ""
    command: str = ""
    running: bool = True
    t: float = 0
    replay_end: float | None = None
    """The session's latest moment, in a replay and while the user looks back."""
    machine: Machine | None = None
    system: Mapping[str, Any] = field(default_factory=dict)
    activity: str = ""
    tuning: Mapping[str, Any] | None = None
    alert: str | None = None
    """Something wrong with the session itself."""
    gaps: tuple[str, ...] = ()
    """What the session lacks, each as a sentence."""
    share_read: float | None = None
    """While a replay is being opened."""
    notice: LogLine | None = None
    refusal: str | None = None
    exit_status: int | None = None
    command_ended: bool = False
    """Its status may be unknown even so."""
    command_runs_here: bool = False
    starts: int = 1
    """How often the job has started. The screen shows the last start."""
    attached: int | None = None
    """The pid of a job that was already running."""
    level: str = ""
    how_to_see_more: str = ""
    seen_loop: SeenLoop | None = None
    """For a job in which no loader is known."""
    job_ended: bool = False
    log: tuple[LogLine, ...] = ()
    trials: tuple[TrialRow, ...] = ()
    loaders: tuple[TrialRow, ...] = ()
    """The latest trial of each rank and loader."""
    slowest_loaders: frozenset[str] = frozenset()
    focus: Focus | None = None
    series: Mapping[str, tuple[Point, ...]] = field(default_factory=dict)
    window_s: float = 30
    is_zoomed_out: bool = False
    marks: tuple[tuple[float, int], ...] = ()
    total: Total | None = None
    """For a job of several ranks."""
    dataset_since: float = 0
    moments: Moments = field(default_factory=Moments)
    comparison: tuple[str, ...] = ()
    run: WholeRun = field(default_factory=WholeRun)
    """All that has been recorded, even while the screen shows an earlier moment."""

    @property
    def shown_loop(self) -> SeenLoop | None:
        """The loop, once it has lines to show."""
        return self.seen_loop if self.seen_loop and self.seen_loop["lines"] else None

    @property
    def incidents(self) -> tuple[Incident, ...]:
        return self.run.incidents

    @property
    def incident_now(self) -> Incident | None:
        """The one that is under way in a job that runs."""
        return next((each for each in self.incidents if self.running and not each.is_over), None)

    @property
    def name_of_the_run(self) -> str:
        """Of a job that was already running, the start is unknown."""
        if self.attached:
            return "time watched"
        return "whole run" if self.starts == 1 else f"start {self.starts}"

    @property
    def judged_span(self) -> str:
        """What the verdict covers, in a few words."""
        if self.focus is None or self.focus.judged_since is None:
            return self.name_of_the_run
        return f"last {units.seconds(max(1, round(self.t - self.focus.judged_since))).replace('.0 ', ' ')}"

    @property
    def ranks(self) -> int:
        return len({row.rank for row in self.loaders})

    @property
    def has_several_hosts(self) -> bool:
        return len({row.host for row in self.loaders}) > 1

    @property
    def can_change(self) -> bool:
        return self.running and self.replay_end is None and self.mode in ("live", "run")
