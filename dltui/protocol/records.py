"""What a measured process sends to the engine. Times are `perf_counter_ns`, which a machine's processes share.

Some events are sent just as they are logged. The engine turns the other records into events, or only acts on them.
"""

from __future__ import annotations

from typing import TYPE_CHECKING, Literal, TypedDict

from dltui.protocol import events
from dltui.protocol.counters import Counts
from dltui.protocol.previews import Preview
from dltui.protocol.promises import Promise
from dltui.protocol.surroundings import Sightings
from dltui.protocol.traces import DecodedImage

if TYPE_CHECKING:
    from typing import NotRequired


class GpuChoice(TypedDict):
    """What a process's environment says about its GPUs."""

    visible: str | None
    in_bus_order: bool
    local_rank: int | None


class Loader(TypedDict):
    """A loader of a job is used for the first time, or with other settings."""

    type: Literal["loader"]
    name: str
    source: str
    kind: str
    pid: int
    rank: int
    knobs: dict[str, int]
    cores: int | None
    gpus: GpuChoice
    promise: Promise | None
    """The weakest promise of the changes that have been made to it."""
    own: dict[str, int]
    """A DataLoader's workers, prefetch and persistent, as the job has set them."""


Line = tuple[str, int]
"""A file, as a code object names it, and a line's number."""
Body = tuple[str, int, int]
"""A function's file, and its first and last line."""


class SourceView(TypedDict):
    """How a process sees its source files."""

    pid: int
    mounts: str
    """The name of its mount namespace."""
    folder: str
    """Its working directory."""
    loaded_by: float
    """By the wall clock. A file that was edited later no longer holds the lines that run."""


class SourceQuery(TypedDict):
    """What the engine is to look up in a process's source files. A probe opens none, as their storage may hang."""

    view: SourceView
    lines: list[Line]
    iterated: Line | None
    """The loop round this line is the site `epochs`."""
    loads: Body | None
    """The site `returns` is within it."""
    cells: dict[str, list[str]]
    """The text of those files that exist only in the process, as a notebook's cells do."""


class Setup(events.Setup, total=False):
    source: SourceQuery


class Calls(TypedDict):
    type: Literal["calls"]
    warmup: bool
    since: int
    until: int
    ns: int
    wait_ns: int
    latency: events.PackedHistogram
    parts: list[list[int]]
    steps: events.PackedHistogram
    kept: list[tuple[int, list[int], list[int], list[int]]]
    """Runs of single calls: the first one's number, then their starts, lengths and samples."""


class LongStep(TypedDict):
    since: int
    until: int
    is_between_epochs: bool
    is_last: bool
    """Whether the process ended with it."""
    looks: dict[str, int]
    """The time that they stand for, by `model.stack_samples.StepLook.key`."""


class Loop(TypedDict):
    """The engine finds the pauses among its long steps, and makes an `events.Loop` of it."""

    type: Literal["loop"]
    thread: int
    warmup: bool
    since: int
    until: int
    ns: int
    wait_ns: int
    calls: int
    samples: int
    openings: list[int]
    spans: dict[str, int]
    """Only those without calls in them."""
    looks: dict[str, int]
    """At the short steps."""
    long: list[LongStep]
    unfinished: LongStep | None


class Work(TypedDict):
    type: Literal["work"]
    since: int
    stages: list[events.PackedStage]
    counts: Counts
    stacks: dict[str, int]


class Samples(TypedDict):
    """How long single samples took to fetch, and whole batches."""

    type: Literal["samples"]
    since: int
    times: events.PackedHistogram
    batch_times: events.PackedHistogram
    slowest: list[tuple[int, int | str, str | None]]


TimedRead = tuple[int, int, int]
"""A sample's start, its time off the CPU, and the bytes that it read."""


class Reads(TypedDict):
    """The engine compares the reads of all workers, and logs none."""

    type: Literal["reads"]
    reads: list[TimedRead]
    places: list[events.ReadPlace]


class Failure(TypedDict):
    """When there are many at once, only the first have their error, index and path."""

    at: int
    stage: str
    error: str | None
    index: int | str | None
    path: str | None


class Failures(TypedDict):
    type: Literal["failures"]
    failures: list[Failure]


class Queues(TypedDict):
    type: Literal["queues"]
    queues: list[events.QueueReading]


class Timeline(TypedDict):
    type: Literal["timeline"]
    slices: list[tuple[str, str, int, int]]


class Lane(TypedDict):
    type: Literal["lane"]
    name: str
    readings: list[tuple[int, int | None, int]]
    """Moments, each with the time so far in fetches or calls, and on a core. The first repeats the last record's."""
    delay_ns: int | None
    """How long a worker has waited for a core since its last record."""
    slow: list[tuple[int, int]]
    pid: NotRequired[int]


class Worker(TypedDict):
    type: Literal["worker"]
    id: int
    pid: int
    batches: int | None
    busy: bool | None
    """These two are None where /proc does not show them."""
    allocated: int | None
    """By a forked worker since it started. The rest of its private memory was copied from its parent."""
    is_added: NotRequired[bool]
    """Whether a change has started it. The job's own workers are idle meanwhile."""


class Unprobed(TypedDict):
    """The workers of a loader that was under way when the probe came. They report nothing themselves."""

    type: Literal["unprobed"]
    workers: list[int]


class Fingerprints(TypedDict):
    """For each field of a worker's first samples: whether it could be an identifier, and its checksums."""

    type: Literal["fingerprints"]
    worker: int
    generation: int
    """Counts the starts of a loader's workers. Those of different epochs may be dealt the same shards."""
    fields: dict[str, tuple[bool, list[int]]]


class Generators(TypedDict):
    """Checksums of the random generators that a worker draws from."""

    type: Literal["generators"]
    pid: int
    worker: int
    states: dict[str, list[int]]
    global_ones: list[str]


class Targets(TypedDict):
    """The fields of a batch that hold a value which losses ignore."""

    name: str
    ignored: int
    are_sequences: bool
    index: int | None
    """Of a sample that has nothing else in them."""
    counts: dict[str, int]
    """Of the rows that were read: `empty` and `labelled`; `empty_and_full` and `labelled_and_full`, whose tokens have
    no padding; and `like_the_tokens`, whose labels repeat their tokens."""


class LabelLook(TypedDict):
    type: Literal["labels"]
    targets: Targets | None


Writer = Literal["loading", "loop", "unknown"]


class Rewrite(TypedDict):
    """Something that a dataset stores for a sample has changed. The engine compares these, and logs none."""

    type: Literal["rewrite"]
    index: int
    name: str
    before: int
    after: int
    """Both are checksums."""
    growth: int
    """By how many values it has become longer."""
    direction: list[float]
    """Of the change, if its size is the same."""
    writer: Writer
    """The sample's own fetch, the loop that was handed the stored object, or something else between two visits."""
    line: str | None
    is_arithmetic: bool
    """Whether that line has an operation such as `*=`."""


class TracedStep(TypedDict):
    """All visits to one step in a trace. `traces.LoadingStep` describes the fields that it shares."""

    key: int
    parent: int | None
    name: str
    is_line: bool
    start: float
    """As a share of the trace."""
    share: float
    visits: int
    is_examined: bool
    """Otherwise its results, draws and reads are unknown."""
    results: list[int] | None
    """Checksums of inputs and result together. None if they would tell nothing."""
    is_object: bool
    takes_bulk: bool
    drew: bool
    follows_draw: bool
    result_bytes: int
    decoded: int
    read: int
    opens: int
    files: list[int]
    """Checksums of their paths."""
    connections: int
    listings: int
    processes: int
    chunk_bytes: int
    numbers_in_lists: int
    table: tuple[str, int] | None
    classes: list[str]
    decodes_image: bool
    busiest: tuple[str, int] | None


class Trace(TypedDict):
    """One call that loads or collates samples, step by step. The engine compares these, and logs no checksum."""

    type: Literal["trace"]
    unit: Literal["sample", "collate"]
    index: int | None
    samples: int
    length: int
    """The dataset has about so many samples. It is 0 if that is unknown."""
    delivered: int
    image: DecodedImage | None
    steps: list[TracedStep]


class Waiting(TypedDict):
    type: Literal["waiting"]
    since: int | None
    step_since: int | None
    stacks: dict[str, list[str]]


When = Literal["now", "next epoch", "not yet", "refused"]
"""`not yet` is for a change that can be made, but whose promise was not among those allowed."""


class Answer(TypedDict):
    """To a `commands.LoaderChange`, once the loader has been tried. A refusal follows if the job later goes back."""

    type: Literal["answer"]
    request: int
    when: When
    promise: Promise | None
    reason: str
    """What was observed: why it is refused, why it waits for the next epoch, or why the promise is no stronger."""
    remedy: str
    """What the user's code needs before it can be given these settings itself. It is empty if nothing was found."""
    batch_bytes: int
    batch_descriptors: int
    """What one batch takes on its way from a worker. Both are 0 if none was loaded."""


def answer_to(request: int, when: When, promise: Promise | None = None, reason: str = "", remedy: str = "") -> Answer:
    """An answer for which no batch was loaded."""
    return {
        "type": "answer",
        "request": request,
        "when": when,
        "promise": promise,
        "reason": reason,
        "remedy": remedy,
        "batch_bytes": 0,
        "batch_descriptors": 0,
    }


class Notice(TypedDict):
    type: Literal["notice"]
    text: str


class Dropped(TypedDict):
    """The engine did not take this process's records in time."""

    type: Literal["dropped"]
    records: int
    since: int


class JobIdentity(TypedDict):
    host: str
    pid: int
    start: str | None


class Secrets(TypedDict):
    """Variables that may hold secrets. The engine learns to hide those, and records none of this."""

    type: Literal["secrets"]
    variables: dict[str, str]


class JobStarted(TypedDict):
    """From the parent of a watched command."""

    type: Literal["job"]
    process: JobIdentity


class TimeIsUp(TypedDict):
    """`--seconds` is about to end the job. How long that takes it is no part of any figure."""

    type: Literal["time_is_up"]


class JobEnded(TypedDict):
    type: Literal["exit"]
    status: int


Record = (
    events.Progress
    | events.Described
    | events.Flow
    | events.FirstSample
    | events.Measuring
    | events.Order
    | events.Epochs
    | Setup
    | events.Opening
    | events.Position
    | events.Hazard
    | events.End
    | Loader
    | Calls
    | Loop
    | Work
    | Samples
    | Reads
    | Failures
    | Queues
    | Timeline
    | Lane
    | Worker
    | Unprobed
    | Fingerprints
    | Generators
    | LabelLook
    | Rewrite
    | Trace
    | Waiting
    | Answer
    | Notice
    | Dropped
    | Secrets
    | Preview
    | Sightings
    | JobStarted
    | TimeIsUp
    | JobEnded
)


class Envelope(TypedDict):
    """One line on a probe's socket."""

    reporter: str
    """Which loader it is about, or empty."""
    at: int
    record: Record
