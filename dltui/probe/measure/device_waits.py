"""Whether a step that seems to compute may only be waiting for work that it has queued on a device."""

from __future__ import annotations

from types import CodeType, FrameType

from dltui.probe.safety import frames
from dltui.probe.safety.callees import compiled_callee, is_between_operations, method_called
from dltui.probe.safety.inspecting import attributes, has_started_cuda, if_imported

COPYING_METHODS = ("to", "cuda")
_TAKE_ANY_VALUE = ("", "builtins")  # `float(loss)` waits for the device too.
_COPY_TO_THE_HOST = ("numpy.asarray", "numpy.array")


def _dispatchers() -> list[str]:
    """The packages that queue work in this process. JAX and TensorFlow do so even on the CPU."""
    found = []
    if has_started_cuda():
        found.append("torch")
    if if_imported("jax._src.xla_bridge", "_backends"):
        found += ["jax", "jaxlib"]
    if attributes(if_imported("tensorflow.python.eager.context", "_context")).get("_initialized"):
        found.append("tensorflow")
    return found


def may_wait_for_a_device(code: CodeType, offset: int, innermost: FrameType) -> bool:
    """Whether code that handles a device's arrays is in an operation which may take one."""
    packages = _dispatchers()
    if not packages or is_between_operations(code, offset):
        return False
    names = innermost.f_globals
    if frames.module_of(innermost).partition(".")[0] in set(packages) - {"torch"}:
        return True
    if not (frames.is_users(code.co_filename) or any(each in names for each in packages)):
        return False
    callee = compiled_callee(code, offset, names)
    is_copy = callee in _COPY_TO_THE_HOST and packages != ["torch"]
    return is_copy or callee.partition(".")[0] in (*_TAKE_ANY_VALUE, *packages)


def may_copy_to_a_gpu(code: CodeType, offset: int) -> bool:
    """For the innermost frame. A method that has no frame of its own is compiled, as a tensor's are."""
    return has_started_cuda() and method_called(code, offset) in COPYING_METHODS
