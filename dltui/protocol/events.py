"""Format 1: the lines of a session's logs. This file is its reference, and docs/sessions.md describes the files.

Each line of an event log is one of the `Event` types. After its `type` it has `t`, the seconds since its engine
started. A `TrialEvent` then has `trial`, which counts from 1 in each log. Other times are in seconds on the same clock,
unless their names end in `ns`. Memory is in bytes. Measurements cover the time since the last event of their type.

Every line of a log ends with `n`, which counts from 1 in each file, so that a missing line shows. Older logs lack it.
In a long session, one event may stand for many of its type. Its amounts are then their sums.

A later release may add types and fields, and never changes these. A reader passes over what it does not know.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, Literal, TypedDict

from dltui.protocol.counters import Counts
from dltui.protocol.errors import ErrorCode
from dltui.protocol.loop_lines import LoopLines
from dltui.protocol.promises import Promise
from dltui.protocol.surroundings import Surroundings
from dltui.protocol.traces import TracedUnit

if TYPE_CHECKING:
    from typing import NotRequired

FORMAT = 1

Mode = Literal["live", "bench", "tune", "run"]
Level = Literal["outside", "stacks", "inside"]
"""How a loader is seen: through /proc alone, also through py-spy's stacks, or by a probe in its process."""
Ending = Literal["done", "stopped", "failed"]
Value = bool | int | float | str
PackedHistogram = tuple[int, int, int, list[int], list[int]]
"""Of nanoseconds: total, least, most, buckets and their counts. Bucket n stands for 1.01 to the power of n."""
PackedStage = tuple[str, int, int, int | None, PackedHistogram]
"""Name, calls, wall time, CPU time if it can be measured, and the times of single calls."""

DISPATCHED = "batches from rank 0"
"""The detail of a loader that only waits for the first rank's."""
CONSUMER = "consumer"
"""Among processes, stacks and tracks, the name of the one that calls `next()`."""


class PackedKnob(TypedDict):
    name: str
    default: Value
    help: NotRequired[str]
    choices: NotRequired[list[str]]
    low: NotRequired[float]
    high: NotRequired[float]
    steps: NotRequired[list[float]]


class MachineFacts(TypedDict):
    host: str
    cpu_model: str
    cores: float
    """What affinity, the quota and Slurm's allocation leave."""
    host_cores: int
    affinity: int
    quota: float | None
    memory: float
    in_container: NotRequired[bool]
    """Whether the job that was attached to is in another container than dltui."""
    container_id: NotRequired[str | None]
    withheld: NotRequired[list[str]]
    """The files of /proc that say nothing here, such as `schedstat`, and `cgroup` for the control group's."""
    allocated: NotRequired[int | None]
    """The cores that Slurm has given the workload on this machine."""


class GpuReading(TypedDict):
    index: int
    utilisation: NotRequired[float]
    memory_used: NotRequired[int]
    memory_total: NotRequired[int]


class ProcessRow(TypedDict, total=False):
    """What the platform does not tell is left out."""

    name: str
    pid: int
    state: str
    threads: int
    files: int
    files_limit: int
    cpus: int
    affinity: str
    """Such as `0-3,8`."""
    read: int
    cpu: float
    """In cores."""
    private: int
    batches: int
    copied: int
    """What a forked worker has copied of its parent's memory."""


class Levels(TypedDict, total=False):
    """Fresh readings of what may grow without end."""

    memory: int
    consumer_private: int
    allocated: int
    """Summed over the processes, so what forks share counts many times. It is cheap to read, and shows growth."""
    consumer_allocated: int
    files: int
    shm: float


class QueueReading(TypedDict):
    name: str
    capacity: int
    seconds: float
    fill: float
    """The mean number of items."""
    occupied: float
    """The share of the time in which it was not empty."""
    feeds_consumer: NotRequired[bool]
    puts: NotRequired[int]
    put_ns: NotRequired[int]
    gets: NotRequired[int]
    get_ns: NotRequired[int]


class NamedFailure(TypedDict):
    stage: str
    error: str
    index: int | str | None
    path: str | None


class HazardFacts(TypedDict):
    workers: list[int]
    share: NotRequired[float]
    generator: NotRequired[str]
    name: NotRequired[str]
    """The attribute that holds a shared file, or the field that holds a bad value."""
    line: NotRequired[str]
    value: NotRequired[str]
    index: NotRequired[int | str]
    counts: NotRequired[dict[str, int]]
    """Of the samples that were looked at. For labels, `records.Targets` describes them."""
    are_sequences: NotRequired[bool]
    grows: NotRequired[bool]
    is_by_the_loop: NotRequired[bool]
    """These two tell how a stored sample drifts."""


SiteName = Literal[
    "made", "iterated", "epochs", "loads", "returns", "collates", "pads", "samples", "discards", "starts", "ignores"
]
"""The lines at which a loader is made, at which `iter()` is called on it, and of the loop round that; at which its
dataset's loading begins and returns; at which its collate function begins; that pads; at which its sampler begins;
that throws batches away; at which its `worker_init_fn` begins; that first names the label which a loss ignores."""


class Spelling(TypedDict):
    """How the user types one of a loader's settings."""

    before: str
    """What stands before the value, such as `-j ` or `workers=`."""
    takes_value: bool
    """False for a flag that switches the setting on."""
    place: str
    """Where it is typed, as the start of a sentence."""


class ObstacleToWorkers(TypedDict):
    """Why another number of workers would change the data, and what the code needs first."""

    reason: str
    remedy: str
    is_users_loader: bool
    """Otherwise dltui has put a loader of its own round the user's dataset."""


class StaleEdits(TypedDict):
    """What has changed in the job's dataset or collate function since its workers took their copies."""

    lines: dict[str, str]
    """By name, such as `dataset.size`: the line that changes it, or "" if that cannot be told."""
    persist: bool
    """Whether the workers outlast an epoch."""
    have_restarted: bool
    """Whether new workers have since been given the edits."""


RunsIn = Literal["python", "native", "processes"]
"""Python's threads, which share the GIL; threads that need no GIL; or other processes."""


class StageFacts(TypedDict, total=False):
    """What a framework says of one stage of its loader. Empty text is what it does not say."""

    runs_in: RunsIn
    setting: str
    """The argument that gives it more threads."""
    advice: str
    """How to give it more, where raising an argument is not enough. `Stages.add` gives its form."""
    limits: dict[str, int]
    """The arguments that each bound its threads, with their values. By default that is `setting`, at its threads."""
    queue_setting: str
    """The argument that sizes the queue behind it."""
    line: str
    """Where the user's function for it begins."""


class ReadPlace(TypedDict):
    name: str
    """A mount point, or a host."""
    file_system: str | None
    """None for a host."""
    is_disk: bool
    """Whether the kernel counts what a process reads of its device."""


class LoaderTraits(TypedDict, total=False):
    iterable: bool
    sequential: bool
    """Its sampler goes through the dataset in order."""
    has_set_epoch: bool
    default_collate: bool
    cycled: bool
    """It was given to `itertools.cycle`."""
    has_failed_call: bool
    has_untimed_reads: bool
    """Its process also reads data where no call can be timed, such as inside a compiled graph."""
    stage_order: list[str]
    """Its stages, in the order in which a batch first met them."""
    stored_bytes_per_frame: float
    psnr_db: float | None
    """Both are of videos that were encoded anew."""
    changeable: list[str]
    """The settings that could be changed while the job runs."""
    were_workers_refused: bool
    """Whether the job refused other workers, the last time that it was asked."""
    remedy: str
    """What its code then needed before it could be given them."""
    spellings: dict[str, Spelling]
    """For those settings whose origin could be told."""
    arguments: dict[str, str]
    """Its framework's names for dltui's settings, if it is no DataLoader."""
    loader: str
    """What its framework calls it, if it is no DataLoader."""
    can_be_held: bool
    """Whether a command can be stopped at such a loader, as `dltui verify` needs."""
    loads_in_background: bool
    """Its calls wait for threads, processes or native code."""
    stages: dict[str, StageFacts]
    settings: dict[str, Value]
    """In its framework's own words."""
    unexposed: str
    """A sentence on what its framework does not tell."""
    instead_of_threads: str
    """A sentence on how its framework loads in processes."""
    how_to_add_workers: str
    how_to_load_ahead: str
    without_threads: str
    in_larger_pieces: str
    """Both are its framework's advice for a loader that only stacks show."""
    obstacle_to_workers: ObstacleToWorkers
    world_size: int
    """How many ranks its job has, on all machines."""
    edited: list[str]
    """What the loading reads, and has changed in the job's process. It is empty once an epoch has changed nothing."""
    changed_by_loading: list[str]
    """What the loading itself changes in a worker's copy of the dataset."""
    stale: StaleEdits
    places_read: list[ReadPlace]
    has_sorted_labels: bool
    """Whether the labels of its first epoch came class by class."""
    winds_forward: bool
    """Whether the code that throws batches away goes on to hand others to something, unlike one that only times."""
    stream_filters: list[tuple[str, list[str]]]
    """Each condition by which its dataset's `__iter__` can pass a sample over, with the loop's lines before it."""


class TuningResult(TypedDict):
    best: dict[str, Any] | None
    """The winning knobs; None while the search runs."""
    report: NotRequired[list[str]]


# Events of the whole machine.


class Session(TypedDict):
    """The first line of every log."""

    type: Literal["session"]
    format: int
    version: str
    started: float
    """Seconds since 1970."""
    mode: Mode
    command: str
    allows_changes: bool
    machine: MachineFacts
    attached: NotRequired[int]
    """The pid of a job that was already running. Such a session's mode is `run` too."""
    slurm_job: NotRequired[int]


class Trial(TypedDict):
    """A trial begins: one loader under one set of settings. A job's has `rank`, `loader` and `cores`."""

    type: Literal["trial"]
    source: str
    portable: NotRequired[str]
    """The source, as it can be opened from any folder."""
    kind: str
    rank: NotRequired[int]
    pid: NotRequired[int]
    """That of a job's process which calls the loader, where a probe is in it."""
    loader: NotRequired[str]
    given: NotRequired[dict[str, Any]]
    """The settings that the user chose."""
    declared: list[PackedKnob]
    knobs: dict[str, Any]
    cores: NotRequired[float | None]
    promise: NotRequired[Promise | None]
    """The weakest of the changes that have been made to a job's loader."""
    level: NotRequired[Level]
    """By default `inside`. At the other levels, one trial stands for all loaders of a rank."""
    id: NotRequired[int]
    """The `trial` of its events."""


class Output(TypedDict):
    type: Literal["output"]
    lines: list[str]
    left_out: NotRequired[list[tuple[int, int]]]
    """For each line that only says that output was left out: its index, and for how many lines it stands."""


class Notice(TypedDict):
    type: Literal["notice"]
    text: str
    error: bool
    is_dashboard_hint: NotRequired[bool]
    """It points to a part of the dashboard, so a printed summary leaves it out."""


class System(TypedDict):
    type: Literal["system"]
    since: float
    available: int
    shm_used: NotRequired[int]
    shm_size: NotRequired[int]
    gpus: list[GpuReading]


class Activity(TypedDict):
    """How a sweep or a tune is getting on."""

    type: Literal["activity"]
    activity: NotRequired[str]
    tuning: NotRequired[TuningResult]


class Reach(TypedDict):
    """How far an attached session sees."""

    type: Literal["reach"]
    level: Level
    more: str
    """How to see more, or why that cannot be done."""
    more_by_option: NotRequired[str]
    """The option that shows more, for a summary that has no keys to press. It is empty if none would."""
    can_enter: NotRequired[bool]
    """False once dltui knows that it cannot go inside."""


GapCause = Literal["disk_full", "storage", "dropped", "budget"]
"""The disk was full, or it failed; a probe dropped what the engine did not take; the session's share was used up."""


class Gap(TypedDict):
    """Something could not be recorded, from `since` until now."""

    type: Literal["gap"]
    what: Literal["measurements", "output"]
    cause: GapCause
    since: float
    records: int | None


class Closed(TypedDict):
    """The last line of a log that was not cut off."""

    type: Literal["closed"]
    refusal: NotRequired[str]
    """Why the source or its settings were refused."""
    exit_status: NotRequired[int | None]
    """A job's, negative for a signal. None if it is unknown."""
    job_ended: NotRequired[bool]
    """Whether an attached session ended because its job did."""
    what_stays: NotRequired[str]
    """Of the changes to an attached job, in words."""


# Events of one trial.


class Progress(TypedDict):
    type: Literal["progress"]
    text: str


class Described(TypedDict):
    """With `detail`, the source has been built and the warm-up begins."""

    type: Literal["described"]
    declared: NotRequired[list[PackedKnob]]
    knobs: NotRequired[dict[str, Any]]
    detail: NotRequired[str]
    data: NotRequired[dict[str, list[str]]]
    """Phrases under `read`, `decoded` and `passed_over`, as far as the source tells them."""
    setup_s: NotRequired[float]
    epoch_calls: NotRequired[int | None]


class Flow(TypedDict):
    """A pipeline's stages in order, with the threads of each."""

    type: Literal["flow"]
    flow: dict[str, int]


class FirstSample(TypedDict):
    """The time from `iter()` to the first item."""

    type: Literal["first_sample"]
    seconds: float


class Measuring(TypedDict):
    """The warm-up is over."""

    type: Literal["measuring"]


class Calls(TypedDict):
    """The consumer's calls of `next()`."""

    type: Literal["calls"]
    warmup: bool
    since: float
    ns: int
    """In calls and between them."""
    wait_ns: int
    """In calls, in `iter()` and in waiting for an epoch's end."""
    latency: PackedHistogram
    parts: list[list[int]]
    """The samples and nanoseconds of successive stretches."""
    kept: int
    """How many of these calls the calls log has."""
    steps: NotRequired[PackedHistogram]
    """The times between some of these calls."""


class Pause(TypedDict):
    """A step that took far longer than usual, in code that the usual steps do not run."""

    name: str
    """The user's span or function that it was in, or else the library's."""
    lines: list[str]
    """Where it was seen, the most often first."""
    since: float
    until: float
    ns: int
    """Its time, less that of a usual step."""
    count: NotRequired[int]
    """If it stands for several."""
    span: NotRequired[str]
    """The one of `spans` that has its time too."""
    is_for_ranks: NotRequired[bool]
    """The job waited for its other ranks."""
    is_at_an_end: NotRequired[bool]
    """It came after an epoch, or after the last call of the job."""


class Loop(TypedDict):
    """A job's time with this loader: from a call of it until the same thread calls another.

    It comes just before the `calls` event that covers the same calls. Sessions of earlier releases have none.
    """

    type: Literal["loop"]
    warmup: bool
    since: float
    ns: int
    """It is 0 for a loader that is called inside another's call. All other times are parts of it, or of `wait_ns`."""
    wait_ns: int
    calls: int
    samples: int
    openings: NotRequired[list[int]]
    """The longer waits for an epoch to begin or to end."""
    ranks_ns: NotRequired[int]
    """In calls that wait for other ranks, outside pauses."""
    spans: NotRequired[dict[str, int]]
    """The user's, without the calls in them."""
    pauses: NotRequired[list[Pause]]
    unfinished: NotRequired[Pause]
    """One that goes on. It is no part of `ns` yet."""


class Batches(TypedDict):
    """Counted from outside, between two moments at which one was asked for. It stands in place of `calls`."""

    type: Literal["batches"]
    since: float
    count: int
    """0 only says that a job which had stood still goes on."""


class Work(TypedDict):
    """What the loading did, over all of its processes."""

    type: Literal["work"]
    stages: list[PackedStage]
    counts: NotRequired[Counts]
    lines: NotRequired[dict[str, int]]
    """Stack samples, by line of the user's code."""
    stacks: NotRequired[dict[str, int]]
    """Stack samples, by `model.stack_samples.StackSample.key`."""
    batch_times: NotRequired[PackedHistogram]
    sample_times: NotRequired[PackedHistogram]
    slowest: NotRequired[list[tuple[int, int | str, str | None]]]
    """Nanoseconds, index and path."""


class Failures(TypedDict):
    type: Literal["failures"]
    counted: dict[str, int]
    """By stage."""
    named: list[NamedFailure]


class Order(TypedDict):
    """The order in which samples arrive."""

    type: Literal["order"]
    sums: tuple[int, ...]
    """n, and the sums of x, y, xx, yy and xy, where x is the position in the epoch and y the index."""
    points: list[tuple[int, int]]
    labels: bool
    """Labels stand in for indices."""
    counts: Counts


class Epochs(TypedDict):
    """How many whole epochs there were and how many starts, each with their nanoseconds."""

    type: Literal["epochs"]
    whole: tuple[int, int]
    starts: tuple[int, int]


class Queues(TypedDict):
    type: Literal["queues"]
    queues: list[QueueReading]
    warmup: bool


LaneCells = tuple[int, str, list[tuple[float, float]]]
"""The number of the first cell, the cells as `model.lanes` describes them, and when fetches were unusually slow."""


class Lanes(TypedDict):
    """What the consumer and each worker did, by tenths of a second."""

    type: Literal["lanes"]
    lanes: dict[str, LaneCells]


class Usage(TypedDict):
    """What the consumer and its descendants used."""

    type: Literal["usage"]
    since: float
    cpu_s: float
    consumer_cpu_s: float
    machine_cpu_s: float
    """Spent by any process on the cores that the workload may use."""
    stolen_s: NotRequired[float]
    throttled_s: float
    gpu_busy: NotRequired[float]
    """The utilisation of the consumer's own GPUs, where it is known which those are."""
    memory: int | None
    processes: NotRequired[list[ProcessRow]]
    counted: bool
    """False in the warm-up."""
    levels: Levels


class Waiting(TypedDict):
    """Threads that have been stuck for a while, with their stacks, innermost frame first."""

    type: Literal["waiting"]
    since: float | None
    """When the consumer's call began, if that is one of them."""
    stacks: dict[str, list[str]]
    step_since: NotRequired[float]
    """When the consumer's step began, if that is where it is."""


class Setup(TypedDict):
    """What has been learnt about a loader and its code. Each adds to the earlier ones."""

    type: Literal["setup"]
    traits: LoaderTraits
    sites: dict[SiteName, str]
    code: dict[str, str]
    """The text of lines, which are named like `train.py:58`."""
    paths: NotRequired[dict[str, str]]
    """The absolute path of each such line's file."""


class Opening(TypedDict):
    """Checksums of how an epoch begins. None is what could not be read, or varies too little to tell anything."""

    type: Literal["opening"]
    epoch: int
    order: int | None
    shuffled: bool | None
    contents: int | None
    paths: int | None


class Position(TypedDict):
    """The consumer's place in its epoch. It is sent when one begins or ends, and when calls stop coming."""

    type: Literal["position"]
    epoch: int
    calls: int
    ended: bool
    length: int | None
    """The calls of the last epoch that ended."""


class Hazard(TypedDict):
    type: Literal["hazard"]
    cause: Literal[
        "duplicate_samples", "repeated_randomness", "shared_handle", "bad_values", "empty_labels", "drifting_samples"
    ]
    facts: HazardFacts


class Traced(TypedDict):
    """What the samples that were followed step by step have shown so far. Each replaces the last."""

    type: Literal["traced"]
    units: dict[str, TracedUnit]
    """For `sample` and for `collate`."""


class End(TypedDict):
    type: Literal["end"]
    status: Ending
    error: NotRequired[str | None]
    refused: NotRequired[bool]
    """The source or a setting was bad usage."""
    traceback: NotRequired[str]
    code: NotRequired[ErrorCode]
    download: NotRequired[str]
    """With the code `needs_download`: a statement of what is needed."""


MachineEvent = Session | Trial | Output | Notice | System | Activity | Surroundings | Reach | LoopLines | Gap | Closed
TrialEvent = (
    Progress
    | Described
    | Flow
    | FirstSample
    | Measuring
    | Calls
    | Loop
    | Batches
    | Work
    | Failures
    | Order
    | Epochs
    | Queues
    | Lanes
    | Usage
    | Waiting
    | Setup
    | Opening
    | Position
    | Hazard
    | Traced
    | End
)
Event = MachineEvent | TrialEvent


# The lines of a calls log. They have no `t`.


class SingleCalls(TypedDict):
    type: Literal["calls"]
    trial: int
    warmup: bool
    first: int
    """The number of the first of these calls in its trial."""
    gaps: list[int]
    """Nanoseconds from each call's start to the next one's. The first counts from the engine's start."""
    ns: list[int]
    samples: list[int]


class Timeline(TypedDict):
    type: Literal["timeline"]
    trial: int
    slices: list[tuple[str, str, int, int]]
    """Track, name, start and length, in nanoseconds."""
