"""What `dltui verify` sees of a loader. Baselines store it, so a later release may add fields but change none."""

from __future__ import annotations

from typing import TypedDict

MODE = "verify"
"""The mode of a session that is a baseline."""

MOST_BATCHES = 2000
"""In one reading."""

Print = tuple[str, list[int], int]
"""One field of one batch: its type, its shape and a digest."""


class Summary(TypedDict):
    """Of a field's numbers in all batches of a reading together, so that it shows no single sample."""

    count: int
    not_finite: int
    mean: float
    deviation: float
    """These two have three digits."""
    sketch: list[float]
    """Sums with random signs. The distance between two sketches estimates that between their values."""


class Column(TypedDict):
    """One field, through the batches of a reading."""

    name: str
    prints: list[Print | None]
    """None for a batch that lacks it."""
    summary: Summary | None
    is_readable: bool


class Reading(TypedDict):
    """Batches that were loaded one after another."""

    sizes: list[int]
    """The samples in each."""
    columns: list[Column]
    contents: list[int]
    """For each, the sum of its samples' digests, which ignores their order."""
    repeats: int
    """How many samples equal an earlier one."""
    is_whole: bool
    """Whether they are a whole epoch."""
    unsplit: list[str]
    """The columns that belong to a batch and to none of its samples, and so are missing from `contents`."""


class Order(TypedDict):
    """The indices of one epoch, as the sampler gives them."""

    batches: int
    indices: int
    batch_size: int
    """That of the first batch."""
    is_whole: bool
    head: int
    """A digest of the first batch's indices."""
    sequence: int
    """A digest of all batches in turn."""
    members: int
    """A digest of all indices that ignores their order."""
    rising: float
    """The share of the indices that are greater than the one before. A shuffle gives a half."""


class Visits(TypedDict):
    """Batches of fixed indices, loaded in the command's own process with a seed for each."""

    indices: list[list[int]]
    first: Reading
    reseeded: Reading
    """Some of them again, with other seeds. What differs from `first` is random, or depends on earlier visits."""
    repeated: Reading
    """A few again, with the first seeds. What differs from `first` depends on earlier visits."""


class FailedVisits(TypedDict):
    """Fixed indices that could not be loaded in the command's own process."""

    indices: list[list[int]]
    error: str
    """Its class and the user's line. Its message may quote a sample."""
    is_certain: bool
    """Whether the loader itself raises for them too. Otherwise the dataset may only need a worker."""
    in_workers: Reading | None
    """The same indices, as the loader's workers deliver them."""


class Lap(TypedDict):
    """One epoch, read as fast as it comes. A long one is ended early, and the rest is extrapolated."""

    start_s: float
    """What an epoch costs beyond its batches, divided among them."""
    batch_s: float
    is_whole: bool


class Timing(TypedDict):
    laps: list[Lap]
    yardstick_s: float
    """How long a fixed piece of work took between the laps, which shows how busy the machine was."""
    crowding: float
    """How many times as long work took as it would have with a free core."""


class Loop(TypedDict):
    """The script's own loop around its loader, which does not run."""

    digest: int | None
    """Of its code. None if the loop is a library's."""
    changes_loader_at: list[str]
    """The lines that may change the loader or its dataset, and that dltui does not repeat."""


class Seed(TypedDict):
    library: str
    digest: int
    line: str


class Examination(TypedDict):
    """Of one rank's training loader."""

    rank: int
    workers: int
    keeps_workers: bool
    batches_in_epoch: int | None
    samples_in_dataset: int | None
    seeds: list[Seed]
    """Those of the global generators, as the script left them."""
    orders: list[Order]
    """Of the first two epochs. It is empty for a loader without indices."""
    epochs: list[Reading]
    """The start of each, as the loader's own workers deliver it."""
    equal_in_workers: list[str]
    """The fields that two workers gave alike for the same indices. It is tried only for a dataset with a generator."""
    visits: Visits | None
    failed_visits: FailedVisits | None
    samples: int
    """How many different samples all of those hold."""
    timing: Timing
    loop: Loop
    other_loaders: list[str]
    """The names of those that the script has made besides."""
    unseeded: list[str]
    """What the loading was seen to call that no seed fixes, each in words and with its line."""
    unseeded_before: list[str]
    """The same for the script, before it came to its loader."""


class Plan(TypedDict):
    """What an earlier run read on one rank, so that a later one reads the same."""

    order_batches: list[int]
    epoch_batches: list[int]
    indices: list[list[int]]


class Request(TypedDict):
    """What the examiner is asked."""

    salt: str
    batches: int | None
    """For each reading. By default, as many as there is time for."""
    plans: dict[str, Plan]
    """By rank."""


class Flaw(TypedDict):
    """A way in which a baseline differed from itself."""

    field: str
    is_of_the_loader: bool
    how: str


class Baseline(TypedDict):
    format: int
    started: float
    command: str
    folder: str
    loader: str
    """What was given for --loader."""
    hash_seed: str
    salt: str
    """It enters every digest, so that no table of known values fits them."""
    ranks: list[Examination]
    second_timings: list[Timing]
    """Each rank's, in the run that checked the first."""
    flaws: list[Flaw]
    sources: list[str]
    """Where the flaws may come from, in words."""
