"""Naming a loader by where it was made and what it is used for."""

from __future__ import annotations

import itertools
import re
import sys
from collections.abc import Iterable
from dataclasses import dataclass, field
from time import perf_counter_ns
from types import FrameType

from dltui.model.loader_names import TEST, TRAINING, UNKNOWN_ROLE, VALIDATION, LoaderName
from dltui.probe.safety import frames
from dltui.probe.safety.bytecode import lookups_on, names_for_result, words_of_call, words_on
from dltui.probe.safety.compiling import HOOK_FILE
from dltui.probe.safety.source import SourceLine

_ROLES = {"train": TRAINING, "training": TRAINING, "test": TEST, "testing": TEST, "predict": "predict"}
_ROLES |= dict.fromkeys(("val", "valid", "validate", "validation", "eval", "evaluate", "evaluation", "dev"), VALIDATION)
_FRAMES = 4


def _module(frame: FrameType) -> str:
    if frame.f_code.co_filename == HOOK_FILE:  # A hook may run with the globals of the function that it stands for.
        return __name__
    return str(frame.f_globals.get("__name__"))


def role_in(texts: Iterable[str]) -> str | None:
    words = (word.lower() for text in texts for word in re.findall(r"[A-Z]?[a-z]+", text))
    return next((_ROLES[word] for word in words if word in _ROLES), None)


def _words_about_the_call(frame: FrameType) -> list[str]:
    """Returns the words on the frame's line. If it makes two loaders, this call's own arguments come first."""
    on_line, of_call = words_on(frame.f_code, frame.f_lineno), words_of_call(frame)
    is_one_of_several = any(on_line.count(word) > of_call.count(word) for word in of_call if "loader" in word.lower())
    return [*of_call, *on_line] if is_one_of_several else on_line


@dataclass(frozen=True)
class Origin:
    chain: tuple[str, ...]
    """The user's lines that led here, innermost first."""
    role: str | None
    setting: str | None
    """The role that the enclosing functions' names suggest. It is a weak hint: `train()` may make any loader."""
    by_library: bool
    line: SourceLine | None
    at: int = field(default_factory=perf_counter_ns)

    @classmethod
    def here(cls, framework: str = "") -> Origin:
        """The user's lines on this stack. If it has none, the innermost line outside that package stands in."""
        outside = [each for each in frames.outward(sys._getframe()) if not _module(each).startswith("dltui.")]
        own = [each for each in outside if frames.is_users(each.f_code.co_filename)][:_FRAMES]
        own = own or [each for each in outside if not _module(each).startswith(f"{framework}.")][:1]
        assigned = [name for each in own for name in names_for_result(each)]
        on_line = _words_about_the_call(own[0]) if own else []
        names = [each.f_code.co_name for each in outside]
        loops = [_module(each).rpartition(".")[2] for each in outside if _module(each).endswith("evaluation_loop")]
        role = role_in([*assigned, *(name for name in names if "loader" in name.lower()), *on_line])
        return cls(
            tuple(map(frames.place, own)),
            role,
            role_in([*loops, *names]),
            own[:1] != outside[:1],
            SourceLine.of(own[0]) if own else None,
        )

    @property
    def site(self) -> str:
        return self.chain[0] if self.chain else "?"

    def name_for(self, label: str) -> str:
        """Names a loader that its framework calls `label`, as in `train (Grain loader, train.py:12)`."""
        return str(LoaderName(self.role or self.setting or UNKNOWN_ROLE, f"{label}, {self.site}"))


def _calls_cycle(frame: FrameType) -> bool:
    """By what the name stands for: a generator of the user's own is often called `cycle` too."""
    code = frame.f_code
    line = frame.f_lineno
    known = frame.f_globals
    if any(known.get(word) is itertools.cycle for word in words_on(code, line)):
        return True
    owners = [owner for owner, attribute in lookups_on(code, line) if attribute == "cycle"]
    return any(owner == "itertools" or known.get(owner) is itertools for owner in owners)


def where_opened() -> tuple[SourceLine | None, bool]:
    """The user's line that is calling `iter()` on a loader, and whether it does so through `itertools.cycle`."""
    is_direct = True
    for frame in frames.outward(sys._getframe()):
        if frames.is_users(frame.f_code.co_filename):
            return SourceLine.of(frame), is_direct and _calls_cycle(frame)
        is_direct = is_direct and _module(frame).startswith("dltui.")
    return None, False
