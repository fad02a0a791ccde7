"""What trying a loader has shown, and what can therefore be promised."""

from __future__ import annotations

from dataclasses import dataclass

from dltui.frameworks.torch.live.parts import Attribute
from dltui.frameworks.torch.live.settings import Settings
from dltui.protocol.promises import Promise


@dataclass(frozen=True)
class Verdict:
    drawn: frozenset[str]
    """The generators that the loading draws from."""
    copied: frozenset[str]
    """Those of them that each of torch's workers would get in the same state."""
    is_random: bool
    threads: int
    """How many torch gets in each worker."""
    remembers: bool
    """Whether the loading changes anything at all, a native cache included."""
    is_rounded: bool
    """Whether a worker's values may differ from the training process's in their last bits."""
    kept_state: str | None
    """Something that the loading goes on changing in a worker."""
    changed_in_workers: frozenset[str]
    """Everything that it changed there, also if only once."""
    unread: frozenset[Attribute]
    """The training changes what lies behind these, and the loading does not read them."""
    common_files: tuple[str, ...]
    """Some of the files that were opened for both batches, such as a list of labels."""
    load_s: float
    batch_bytes: int
    batch_descriptors: int

    @property
    def remedy(self) -> str:
        if not self.copied:
            return ""
        return (
            f"Seed {min(self.copied, key=len)} from get_worker_info().seed % 2**32 in a worker_init_fn, "
            "or every worker will draw the same random numbers."
        )

    def can_repeat_the_jobs_workers(self, own: Settings, wanted: Settings) -> bool:
        """Whether workers that are kept between epochs can draw just what the job's new ones would."""
        has_no_memory = not (self.is_random and self.remembers)
        return has_no_memory and not own.persistent and wanted == own._replace(persistent=True)

    def promise(self, own: Settings, wanted: Settings) -> tuple[Promise, str]:
        """It comes with the reason why it is no stronger."""
        if self.can_repeat_the_jobs_workers(own, wanted):
            return "identical", ""
        if self.drawn and not own.workers:
            return "same_data", f"the loading draws from {min(self.drawn)}, which the training may use too"
        if self.is_random:
            return "same_order", "the loading draws random numbers"
        if self.kept_state:
            return "same_order", f"each worker keeps its own {self.kept_state}"
        if self.is_rounded:
            return "same_order", "a worker computes on one thread, which can change the last bits of some values"
        return "identical", ""
