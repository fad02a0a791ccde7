"""What a loader framework declares. Every process of a job imports this as it starts, so it imports nothing itself."""

from __future__ import annotations

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Mapping
    from typing import Protocol

    class Process(Protocol):
        """A process, as /proc shows it to any user."""

        @property
        def name(self) -> str: ...

        @property
        def caught(self) -> int:
            """The signals that it has handlers for, with bit 0 for signal 1."""


class Framework:
    """Subclass it, and set what applies. A *place* is `MODULE`, `MODULE:FUNCTION` or `:FUNCTION`."""

    name: str
    loader: str
    """What its users call one of its loaders."""

    modules: tuple[str, ...]
    """The hooks go in as the job imports each of these."""
    hooks: str
    """Its subclass of `Hooks`, as `MODULE:CLASS`. Only a job that uses the framework imports it."""
    can_join_late = True
    """Whether the hooks work on loaders that were made before they went in."""
    entered_at = ""
    """`MODULE:CLASS.FIELD`, by which `dltui hook install` lets dltui into a job that already runs.

    The field is a private one in each loader's own `__dict__`. Each method that gives a batch must read it at every
    call, and the probe may go in at any read. torch needs none, as the hook knows the DataLoader.
    """
    trial_hooks = ""
    """Its subclass of `TrialHooks`, as `MODULE:CLASS`. Without one, a profile times its loaders as any iterable."""
    iterated_at: tuple[str, ...] = ()
    """`MODULE:CLASS.METHOD` of each Python method by which a script begins to read a loader.

    `dltui -- COMMAND`, `verify` and `check` stop the command there, and iterate the object whose method it is. MODULE
    is one of `modules`, or a submodule that comes with one.
    """
    catching = ""
    """Its subclass of `Catching`, as `MODULE:CLASS`, if it can tell more of such a loader than its batches."""

    mapped_files: tuple[str, ...] = ()
    """A Python process is listed as a job if it has mapped a file with one of these in its path."""
    process_names: tuple[str, ...] = ()
    """How the names begin that it gives to a process. They tell another user's job, whose mapped files are hidden."""
    rank_threads: tuple[str, ...] = ()
    """How the names begin of the threads that only a rank of a distributed job has."""
    helper_threads: tuple[str, ...] = ()
    """How the names begin of its threads that never send a worker its indices."""
    pin_thread: str | None = None
    """The name of the thread that takes the workers' batches and pins them."""
    stop_message_bytes: int | None = None
    """The size of the message that ends a worker. It is not counted as a batch."""
    resume_message_bytes: int | None = None
    """The size of the message that tells a persistent worker of a new epoch. It is not counted as a batch."""

    trains_in: tuple[str, ...] = ()
    """The places at which a stack shows that its thread trains a model."""
    waits_in: tuple[str, ...] = ()
    """The places at which a stack shows the training waiting for a batch."""
    counts_batches_in = ""
    """The field in which an iterator with methods in `waits_in` counts the batches that it has given."""
    loads_in: tuple[str, ...] = ()
    """The places that call the user's loading code."""
    samples_in: tuple[str, ...] = ()
    """The places that call the user's sampler."""
    worker_starts_in: tuple[str, ...] = ()
    """A forked worker's stack begins with its parent's frames, which end at one of these places."""
    collates_with = ""
    """The name by which the code in `loads_in` calls the function that joins samples into a batch."""

    arguments: Mapping[str, str] = {}
    """How its user spells dltui's settings. Of those, `workers`, `prefetch` and `persistent` may change in a job."""
    how_to_add_workers = ""
    """Advice for a loader that is seen only from outside, so that none of its stages or settings is known."""
    how_to_load_ahead = ""
    """The same, where stacks show the training's own thread loading. `{n}` and backticks are as in a stage's advice."""
    without_threads = ""
    """How to load in the training's own thread, where handing samples between threads costs more than loading them."""
    in_larger_pieces = ""
    """How to have its threads hand over many samples at a time. Without this sentence, neither is advised."""

    def is_worker(self, process: Process) -> bool:
        return False


def is_at(places: tuple[str, ...], module: str, function: str) -> bool:
    """A place's module stands for its submodules too."""
    for place in places:
        wanted_module, _, wanted_function = place.partition(":")
        is_in_module = not wanted_module or f"{module}.".startswith(f"{wanted_module}.")
        if is_in_module and wanted_function in ("", function):
            return True
    return False
