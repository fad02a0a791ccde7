"""From a thread's frames to the line that is at work, and the libraries that it has called."""

from __future__ import annotations

from collections.abc import Iterable
from itertools import takewhile
from types import CodeType, FrameType
from typing import NamedTuple

from dltui.model.stack_samples import (
    BACKWARD,
    COLLATE,
    COPY_TO_GPU,
    FETCH,
    FORWARD,
    LOADING,
    STEP,
    STEP_AREAS,
    STEP_OR_GPU,
    TRANSFORM,
    StackSample,
)
from dltui.probe.measure import stack_marks
from dltui.probe.measure.device_waits import may_copy_to_a_gpu, may_wait_for_a_device
from dltui.probe.safety import frames
from dltui.probe.safety.bytecode import words_on
from dltui.probe.safety.callees import compiled_callee, is_being_entered
from dltui.probe.safety.code_cache import identity_of
from dltui.probe.safety.compiling import HOOK_FILE, PROBE_PACKAGES
from dltui.probe.safety.frames import module_of
from dltui.probe.safety.source import SourceLine

_MOST_CALLS, _MOST_CALLERS = 3, 4
_MOST_KNOWN_FRAMES = 2048
_TYPED_IN = ("<ipython-input", "<python-input", "<stdin>")
_IMPORTING = "importlib.import_module"
_BUILDING_BLOCKS = ("torch", "torchvision", "dltui")  # a user changes how these are called, and not their lines
_HOOKS_THAT_BEGIN_LOADING = ("fetch", "_run", "next_index", "timed", "plain_call")
_TRIAL_LOOP = "dltui.trial.timing_loop"
MODULE_CALL = "torch.nn.modules.module"
_ONLY_PASSES_ON = (MODULE_CALL, "torch.utils._contextlib", "torch._jit_internal", "functools", "contextlib")
_APPLIES = ("__call__", "forward")
_TRANSFORM_LIBRARIES = ("torchvision.transforms", "torchaudio.transforms", "kornia.augmentation")
_LEARNING = ("torch.autograd.graph", "torch.optim.")

Reading = tuple[StackSample, list[SourceLine]]


class Frame(NamedTuple):
    """One frame of a stack, as the probe or py-spy saw it."""

    line: SourceLine
    module: str
    qualified_name: str
    is_users: bool
    is_compose: bool = False
    image_class: str = ""
    """Where PIL loads an image, its class tells the format."""
    is_fetcher: bool = False
    """Whether it is the framework's code that calls the user's loading."""
    is_collating: bool = False
    """Whether it is a fetcher, at the line that calls the collate function."""
    compiled_call: str = ""
    """The compiled function that the innermost frame is in, such as `cv2.imread`."""

    @property
    def function(self) -> str:
        return self.qualified_name.rpartition(".")[2]

    @property
    def is_generated(self) -> bool:
        """Whether it has no source to change, like a dataclass's `__init__` or a compiled model."""
        file = self.line.file
        return (file.startswith("<") and not file.startswith(_TYPED_IN)) or "torchinductor_" in file

    @property
    def is_importing(self) -> bool:
        return self.line.file.startswith("<frozen importlib")

    @property
    def is_container(self) -> bool:
        """Whether it only hands its input to other transforms."""
        owner = self.qualified_name.rpartition(".")[0]
        return self.is_compose or (self.function in _APPLIES and owner.endswith(("Compose", "Sequential")))

    @property
    def place(self) -> str:
        return f"{self.line.name} in {self.function}"


class LiveFrame(NamedTuple):
    """Code and instruction as they were. The frame itself moves on as soon as its thread has the GIL again."""

    code: CodeType
    offset: int
    frame: FrameType


def live_stack(stack: Iterable[tuple[FrameType, int]]) -> list[LiveFrame]:
    return [LiveFrame(frame.f_code, offset, frame) for frame, offset in stack]


_known_frames: dict[tuple[object, int], Frame] = {}
"""By the code and the offset."""


def _newly_described(seen: LiveFrame) -> Frame:
    code, offset, live = seen
    module, names = module_of(live), code.co_names
    number = next((line for start, end, line in code.co_lines() if start <= offset < end), None)
    return Frame(
        SourceLine(frames.file_of(live), number or code.co_firstlineno),
        module,
        getattr(code, "co_qualname", code.co_name),
        frames.is_users(frames.file_of(live)),
        code.co_name in _APPLIES and "transforms" in names and len(names) < 8,
        is_fetcher=module in stack_marks.fetchers,
        is_collating=module in stack_marks.fetchers and stack_marks.fetchers[module] in words_on(code, number),
    )


def _described(seen: LiveFrame) -> Frame:
    key = identity_of(seen.code), seen.offset
    if not (frame := _known_frames.get(key)):
        if len(_known_frames) >= _MOST_KNOWN_FRAMES:
            _known_frames.clear()
        frame = _known_frames[key] = _newly_described(seen)
    if frame.module == "PIL.ImageFile" and frame.function == "load":
        return frame._replace(image_class=type(seen.frame.f_locals.get("self")).__name__)
    return frame


def _is_inside_loading(frame: LiveFrame) -> bool:
    """What called the loader is not part of it."""
    begins = frame.code.co_filename == HOOK_FILE and frame.code.co_name in _HOOKS_THAT_BEGIN_LOADING
    return not begins and module_of(frame.frame) != _TRIAL_LOOP


def _inside_loading(stack: list[LiveFrame], area: str) -> list[LiveFrame]:
    """A dataset may take its samples from a second loader. A wait for that one's workers is part of its own fetch."""
    inside = list(takewhile(_is_inside_loading, stack))
    outermost = next((module_of(each.frame) for each in reversed(inside) if each.code.co_filename != HOOK_FILE), "")
    if area != LOADING or not outermost.startswith(tuple(stack_marks.background_loaders)):
        return inside
    codes = (each.code for each in stack)
    fetches = (at for at, code in enumerate(codes) if code.co_filename == HOOK_FILE and code.co_name == "fetch")
    return stack[: next(fetches, len(inside))]


def _with_compiled_call(frame: Frame, seen: LiveFrame) -> Frame:
    """Functions such as `len` are left out, as they are a part of plain Python."""
    callee = compiled_callee(seen.code, seen.offset, seen.frame.f_globals)
    if callee.startswith("builtins."):
        return frame
    return frame._replace(compiled_call="io.open" if callee == "_io.open" else callee)


def _with_own_class(frame: Frame, seen: LiveFrame) -> Frame:
    """A library's transforms may all run one method of their base class."""
    kind = type(seen.frame.f_locals.get("self"))
    module = vars(kind).get("__module__")
    if type(module) is not str or module.partition(".")[0] != frame.module.partition(".")[0]:
        return frame
    return frame._replace(module=module, qualified_name=f"{kind.__name__}.{frame.function}")


def _transform_at(inward: list[Frame]) -> int | None:
    """The frame of the transform that the outermost containers have called."""
    first = next((at for at, frame in enumerate(inward) if frame.is_container), None)
    if first is None:
        return None
    inside = [at for at in range(first, len(inward)) if inward[at].module not in _ONLY_PASSES_ON]
    applied = [at for at in inside if inward[at].function in _APPLIES and not inward[at].is_container]
    if applied:
        return applied[0]
    return next((at for at in inside if not inward[at].is_container), None)


def _calls(inward: list[Frame]) -> tuple[str, ...]:
    names, package = list[str](), None
    for frame in inward[_transform_at(inward) :]:
        if frame.image_class:
            return (*names[1 - _MOST_CALLS :], f"PIL.{frame.image_class}.load")
        only_passes_on = frame.is_fetcher or frame.module in _ONLY_PASSES_ON
        if not only_passes_on and frame.module.partition(".")[0] != package:
            package = frame.module.partition(".")[0]
            names.append(f"{frame.module}.{frame.qualified_name}")
    return tuple(names if len(names) <= _MOST_CALLS else [*names[: _MOST_CALLS - 1], names[-1]])


def _calls_from(inward: list[Frame], first: int, area: str) -> tuple[str, ...]:
    called = inward[first:]
    calls = list(_calls(called))
    if area == LOADING and calls and not any(frame.image_class for frame in called):
        innermost = called[-1]
        name = f"{innermost.module}.{innermost.qualified_name}"
        if name != calls[-1] and innermost.module.partition(".")[0] == calls[-1].partition(".")[0]:
            calls.append(name)
    if inward and inward[-1].compiled_call:
        calls.append(inward[-1].compiled_call)
    return tuple(calls)


def _line_at_work(inward: list[Frame]) -> int | None:
    """The user's innermost frame. If the dataset is an installed one, its package's innermost."""
    written = {at: frame for at, frame in enumerate(inward) if not frame.is_generated}
    own = [at for at, frame in written.items() if frame.is_users]
    loaders = tuple(stack_marks.background_loaders)
    packages = {
        at: each.module.partition(".")[0] for at, each in written.items() if not each.module.startswith(loaders)
    }
    outermost = next((package for package in packages.values() if package != "torch"), "torch")
    installed = [at for at, package in packages.items() if package == outermost and package not in _BUILDING_BLOCKS]
    if own or installed:
        return (own or installed)[-1]
    return None


def _stage_of_loading(inward: list[Frame]) -> str:
    """Most fetches of a fast loader go untimed, so no span says where they are."""
    if inward[1:] and inward[0].is_collating:
        return COLLATE
    if not any(frame.is_compose for frame in inward[:-1]):
        return FETCH
    return TRANSFORM


def _area_of_step(inward: list[Frame], line_at: int) -> str:
    modules = [frame.module for frame in inward]
    if any(module.startswith(_LEARNING) for module in modules[line_at:]):
        return BACKWARD
    is_transform = any(module.startswith(_TRANSFORM_LIBRARIES) for module in modules)
    if MODULE_CALL in modules and not is_transform:
        return FORWARD
    return STEP


def sample_of(inward: list[Frame], area: str, stage: str) -> tuple[StackSample, list[SourceLine]]:
    """The frames begin where that area does. `stage` is the one that is known to be open, if any.

    The lines are those that the sample names, with the one at work first.
    """
    at = _line_at_work(inward)
    if area == STEP:
        area = _area_of_step(inward, at or 0)
    if area == LOADING:
        by_frames = _stage_of_loading(inward)
        if by_frames == TRANSFORM or stage in ("", FETCH):
            stage = by_frames
    # A whole job may run within an import, so in the step only one below the line counts.
    if any(frame.is_importing for frame in inward[at if area in STEP_AREAS else 0 :]):
        return StackSample(area, "", (_IMPORTING,), stage, False), []
    if at is None:
        readers = [each for each in inward if each.module.startswith("dltui.")]
        calls = _calls_from(inward, inward.index(readers[-1]) if readers else 0, area)
        return StackSample(area, "", calls, stage, False), []
    # A model's many paths would crowd the loading's out of the samples that are kept.
    frame, callers = inward[at], []
    if area not in STEP_AREAS:
        callers = [each for each in inward[:at] if each.is_users and not each.is_generated]
    if len(callers) > _MOST_CALLERS:
        callers = [*callers[:1], *callers[1 - _MOST_CALLERS :]]
    calls, places = _calls_from(inward, at + 1, area), tuple(each.place for each in callers)
    return StackSample(area, frame.place, calls, stage, frame.is_users, places), [
        each.line for each in (frame, *callers)
    ]


def read_unmarked_stack(stack: list[LiveFrame], stage: str) -> Reading | None:
    """For a library's thread, whose loading begins at no hook. None unless it is in the user's code."""
    own = [at for at, each in enumerate(stack) if frames.is_users(frames.file_of(each.frame))]
    return _read(stack[: own[-1] + 1], LOADING, stage) if own else None


def read_stage(stack: list[LiveFrame], stage: str) -> Reading | None:
    """For frames that are all within that stage."""
    return _read(stack, LOADING, stage)


def read_stack(stack: list[LiveFrame], area: str, open_stage: str | None) -> Reading | None:
    """None if the thread is at work for the probe, or has just left the loading."""
    outward = stack if area == STEP else _inside_loading(stack, area)
    has_left = area != STEP and len(outward) == len(stack)
    return None if has_left else _read(outward, area, open_stage)


def _read(outward: list[LiveFrame], area: str, open_stage: str | None) -> Reading | None:
    live = [each for each in reversed(outward) if each.code.co_filename != HOOK_FILE]
    inward = [_described(each) for each in live]
    if not inward or any(each.module.startswith(PROBE_PACKAGES) for each in inward[-6:]):
        return None
    entering = ""
    if inward[1:] and inward[-1].is_users and inward[-2].is_users and is_being_entered(live[-1].code, live[-1].offset):
        entering = inward.pop().function  # The time since Python last looked for a switch was the caller's.
    else:
        inward[-1] = _with_compiled_call(inward[-1], live[-1])
    at = _transform_at(inward) if area == LOADING else None
    if at is not None and inward[at].function in _APPLIES and not inward[at].is_users:
        inward[at] = _with_own_class(inward[at], live[at])
    sample, lines = sample_of(inward, area, open_stage or "")
    if sample.area == STEP and may_copy_to_a_gpu(outward[0].code, outward[0].offset):
        sample = sample._replace(area=STEP_OR_GPU, calls=(*sample.calls, COPY_TO_GPU))
    elif sample.area == STEP and may_wait_for_a_device(*outward[0]):
        sample = sample._replace(area=STEP_OR_GPU)
    if entering and sample.area not in STEP_AREAS:
        sample = sample._replace(entering=entering)
    return sample, lines
