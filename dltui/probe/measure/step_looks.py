"""One look at a job's thread between two calls."""

from __future__ import annotations

from itertools import takewhile

from dltui.model.stack_samples import BACKWARD, FORWARD, STEP, STEP_OR_GPU, StepLook
from dltui.probe.measure.spans import open_span
from dltui.probe.measure.stack_reading import MODULE_CALL, live_stack, read_stack
from dltui.probe.safety.frames import is_users, module_of
from dltui.probe.safety.source import SourceLine
from dltui.probe.transport.reporter import Reporter

_COLLECTIVES = "torch.distributed.distributed_c10d"
_MOST_FUNCTIONS = 8


def look_at_step(reporter: Reporter, thread: int, step_since: int, in_full: bool) -> tuple[str, list[SourceLine]]:
    """The look's key, and the line that it names. Only a look in full has one."""
    stack = reporter.connection.stacks.get(thread, [])
    look = StepLook(is_for_ranks=bool(stack) and module_of(stack[0][0]) == _COLLECTIVES)
    if span := open_span(thread):
        name, start = span
        look = look._replace(span=name, has_calls_in_span=start < step_since)
    if not (in_full and (found := read_stack(live_stack(stack), STEP, None))):
        return look.key, []
    sample, lines = found
    inward = takewhile(lambda frame: module_of(frame) != MODULE_CALL, (frame for frame, _ in reversed(stack)))
    functions = [frame.f_code.co_name for frame in inward if is_users(frame.f_code.co_filename)]
    may_wait_for_a_gpu = sample.area == STEP_OR_GPU and is_users(stack[0][0].f_code.co_filename)
    look = look._replace(
        line=sample.line,
        functions=tuple(functions[-_MOST_FUNCTIONS:]),
        calls=sample.calls,
        is_in_model=sample.area == FORWARD,
        is_training=sample.area == BACKWARD or may_wait_for_a_gpu,
    )
    return look.key, lines
