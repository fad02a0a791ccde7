"""What is kept of one look at a thread's stack. Its key is part of the session format."""

from __future__ import annotations

import json
from typing import NamedTuple

LOADING, SAMPLER = "loading", "sampler"
STEP_AREAS = STEP, STEP_OR_GPU, FORWARD, BACKWARD = "step", "step or GPU", "forward", "backward"
"""The areas: making a batch, drawing its indices, and the step, of which the model's passes are told apart.

`STEP_OR_GPU` has the operations that may be waiting for a GPU, since CUDA waits by spinning, which looks like work.
"""

COPY_TO_GPU = "torch.Tensor.to"
"""The last of the calls of a step that stands at a tensor's `to` or `cuda`."""

FETCH = "fetch"
COLLATE = "collate"
TRANSFORM = "transform"


class StackSample(NamedTuple):
    area: str
    place: str
    """Like `data.py:58 in __getitem__`: the innermost line of the user's code, or else of the dataset's package."""
    calls: tuple[str, ...]
    """From there inward, the function by which each package was entered, and last any compiled one that is running.

    Within a container of transforms, they begin with the transform. The loading's have the innermost function too.
    """
    stage: str
    """The open stage, or TRANSFORM anywhere in a Compose."""
    is_users: bool = True
    callers: tuple[str, ...] = ()
    """The places in the user's code that led there, outermost first."""
    entering: str = ""
    """The user's function that the place had only just called. Tiny functions are often seen so."""

    @property
    def key(self) -> str:
        users = "\t".join((f"u{self.entering}", *self.callers)).replace("|", " ") if self.is_users else ""
        return "|".join((self.area, users, self.place.replace("|", " "), " ".join(self.calls), self.stage))

    @classmethod
    def of_key(cls, key: str) -> StackSample | None:
        """None for the key under which samples are counted once there are too many different ones."""
        if len(parts := key.split("|", 4)) < 5:
            return None
        area, users, place, calls, stage = parts
        mark, *callers = users.split("\t")
        return cls(area, place, tuple(calls.split()), stage, bool(users), tuple(callers), mark[1:])

    @property
    def line(self) -> str:
        return self.place.rpartition(" in ")[0]

    @property
    def function(self) -> str:
        return self.place.rpartition(" in ")[2]


class StepLook(NamedTuple):
    """A look at the job's loop between two calls. It goes from the probe to the engine, and is not stored."""

    is_for_ranks: bool = False
    """Whether the job is in a call that waits for its other ranks."""
    span: str = ""
    has_calls_in_span: bool = False
    line: str = ""
    """This and the rest are known only for some looks."""
    functions: tuple[str, ...] = ()
    """The user's, outermost first, as far as the model."""
    calls: tuple[str, ...] = ()
    is_in_model: bool = False
    is_training: bool = False
    """Whether it is in a backward pass or an optimiser, or at an operation of the user's that may wait for the GPU."""

    @property
    def key(self) -> str:
        return json.dumps(self)

    @classmethod
    def of_key(cls, key: str) -> StepLook:
        look = cls(*json.loads(key))
        return look._replace(functions=tuple(look.functions), calls=tuple(look.calls))
