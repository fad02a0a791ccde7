"""What one of dltui's processes asks of another, and the replies."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypedDict

from dltui.protocol.errors import ErrorCode
from dltui.protocol.events import Level, PackedKnob
from dltui.protocol.previews import Preview, Wish
from dltui.protocol.promises import Promise
from dltui.protocol.records import JobIdentity

if TYPE_CHECKING:
    from typing import NotRequired

# Starting an engine.


class SourceSpec(TypedDict):
    text: str
    location: str
    kind: str


class LimitsSpec(TypedDict, total=False):
    seconds: float | None
    calls: int | None
    epochs: int | None
    warmup: int | None
    warmup_epochs: int | None
    init_runs: int | None


class TrialOptions(TypedDict, total=False):
    """How trials' processes are run."""

    python: str | None
    nice: int
    max_memory: float | None
    timeout: float | None
    allow_writes: list[str]
    """Files and folders in which the user's code may change what was there before."""
    caller_fd: int
    """A socket to the caller of `dltui.profile`, which runs the trials in its own process."""


class LiveTask(TypedDict):
    mode: Literal["live"]
    source: SourceSpec
    options: TrialOptions
    lists: dict[str, list[Any]]


class BenchTask(TypedDict):
    mode: Literal["bench"]
    source: SourceSpec
    options: TrialOptions
    other_sources: NotRequired[list[SourceSpec]]
    cases: list[dict[str, Any]]
    limits: LimitsSpec


class TuneTask(TypedDict):
    mode: Literal["tune"]
    source: SourceSpec
    options: TrialOptions
    given: dict[str, Any]
    budget: float
    also: list[str]


class RunTask(TypedDict):
    mode: Literal["run"]
    allow_changes: bool
    allow_reorder: bool
    report_to: NotRequired[str | None]


class AttachTask(TypedDict):
    mode: Literal["attach"]
    job: JobIdentity
    level: Level
    """The deepest that is to be tried. `inside` is the user's consent to it."""
    allow_changes: bool
    allow_reorder: bool
    seconds: float | None


ProfileTask = LiveTask | BenchTask | TuneTask
Task = ProfileTask | RunTask | AttachTask


class EngineStart(TypedDict):
    """What an engine reads from its standard input."""

    task: Task
    command: list[str]
    log: str
    runtime: str
    control_fd: int
    probe_fd: int
    warnings: list[str]


# On the engine's control socket. Each connection carries one command.


class Attach(TypedDict):
    """Somebody is watching, for as long as this connection stays open. The engine sends it each change of `Health`."""

    type: Literal["attach"]


class Health(TypedDict):
    problem: str | None


class Expiring(TypedDict, total=False):
    expires: float
    """Seconds since 1970. The sender has given up by then, so an engine that reads it later must not carry it out."""


class Set(Expiring):
    type: Literal["set"]
    settings: dict[str, list[Any]]
    """Several values make a sweep."""
    source: NotRequired[str | None]
    loader: NotRequired[str | None]
    exactly: NotRequired[bool]
    """Knobs that are not named go back to their defaults."""
    consent: NotRequired[bool]
    promise: NotRequired[Promise | None]
    """The one that the question named. Without it, consent reaches as far as `same_order`."""


class Tune(Expiring):
    """Begins a search, or stops the one that runs. The other fields are for a job."""

    type: Literal["tune"]
    only: NotRequired[Literal["start", "stop"]]
    loader: NotRequired[str | None]
    budget: NotRequired[float]
    consent: NotRequired[bool]
    promise: NotRequired[Promise | None]


class Enter(Expiring):
    """An attached session is to put the probe into its job."""

    type: Literal["enter"]
    consent: NotRequired[bool]
    install_hook: NotRequired[bool]
    """The user has said yes to the offer of a `no_hook` error. It prepares the next run, and leaves this job alone."""


class Stop(Expiring):
    type: Literal["stop"]


class Look(Expiring):
    """Asks for one batch of a loader. The reply has a `preview`, which is None if no batch has come for now."""

    type: Literal["look"]
    loader_key: str
    wish: Wish
    after: int
    """When the preview that the viewer already has was taken."""


class WantFigures(Expiring):
    """From a process of the job that has a tracker's run. The reply has `figures`, unless it is to log none now."""

    type: Literal["figures"]
    pid: int
    problem: str | None
    """What the tracker raised at the last ones."""


class TrackerFigures(TypedDict):
    step: int
    values: dict[str, float]


Command = Set | Tune | Enter | Stop | Look | WantFigures


class Reply(TypedDict, total=False):
    """It has `text`, `preview`, `figures` or `error`. Until it comes, the engine sends an empty line every second."""

    text: str
    preview: Preview | None
    figures: TrackerFigures | None
    error: str
    code: ErrorCode | None
    promise: Promise | None
    """That of the change which needs consent, once the loader has been tried."""


# From the engine to a job's probe, and to the engines of a job's other machines.


class LoaderChange(TypedDict):
    reporter: str
    request: int
    """Its answers carry this number."""
    settings: dict[str, int]
    """Some of `workers`, `prefetch` and `persistent`. The others stay as they are."""
    allowed: list[Promise]
    """The change is made if its promise is one of these. So an empty list only asks."""


class ChangeFile(TypedDict):
    """`change-*.json` in the session's folder."""

    loader: str
    settings: dict[str, int]
    """With none, it says that the change on trial is kept."""
    allowed: list[Promise]
    is_on_trial: NotRequired[bool]
    """A tuner has yet to judge it. A machine that leaves the job before the next change comes undoes it."""


# Between the command line and the tasks of its step in a Slurm job.


class AttachOrder(TypedDict):
    """Each node is to attach to the job's training there, and to record it in this folder."""

    type: Literal["attach"]
    folder: str
    level: Level
    allow_changes: bool
    allow_reorder: bool
    seconds: float | None


class SendOrder(TypedDict):
    type: Literal["send"]
    addresses: dict[str, str]
    """The control socket of an engine, by the name of its node."""
    command: Command


NodeOrder = AttachOrder | SendOrder
NodeState = Literal[
    "unshared",  # the node does not see the session's folder
    "idle",  # the job has no training process there yet
    "attached",
    "done",
    "failed",
]


class NodeReport(TypedDict):
    node: str
    state: NodeState
    text: str
    """What the user is to be told, if anything."""
    reply: Reply | None


# Between the engine and the process that trials are forked from.


class TrialSpec(TypedDict):
    reporter: str
    address: str
    body: str
    location: str
    settings: dict[str, Any]
    knobs: list[PackedKnob]
    limits: LimitsSpec
    scratch: str
    cache: str
    plug_ins: str
    """The frameworks that are not built in, as a job is told of them."""
    begins_tuning: NotRequired[bool]
    """The trial is also to find out whether its loader may have other workers, and how its user spells that."""


class TrialStarted(TypedDict):
    pid: int


class TrialExited(TypedDict):
    status: int


class Released(TypedDict):
    """To the caller of `dltui.profile`: the engine has read the workers' memory, and they may end."""

    released: Literal[True]


# From the command line to a job's supervisor.


class JobSpec(TypedDict):
    command: list[str]
    environment: dict[str, str]
    address: str
    log: str
    blocked: list[int]
    ignored: list[int]
