"""Any value of a batch as an array: its shape and type, and a view of its numbers where they can be read unnoticed."""

from __future__ import annotations

import math
import sys
from types import SimpleNamespace
from typing import Any, NamedTuple

from dltui.probe.measure.sizes import size_of
from dltui.probe.safety.faults import ignoring, raise_if_the_jobs
from dltui.probe.safety.inspecting import (
    attributes,
    class_attribute,
    entries_of,
    family_of,
    is_a,
    is_exactly,
    is_sequence,
    length_of,
    may_be_dispatched,
    outruns_its_storage,
    shape_of,
)
from dltui.probe.safety.mapped import MemoryMap

_LONGEST_LIST = 4096
_NUMBER_TYPES = frozenset(map(id, (bool, int, float)))
_TORCH_TYPES = ("bool", "int", "uint", "float16", "float32", "float64", "bfloat16")
_PLAIN_IMAGE_MODES = ("1", "L", "P", "I", "I;16", "F", "RGB", "RGBA")
_IMAGE_SIDE = 128
_IN_A_FILE = "in a file, not read"


class Array(NamedTuple):
    shape: tuple[int | None, ...] | None
    dtype: str
    bytes: int | None = None
    view: Any = None
    """A numpy array that may share the job's memory, and must not outlive the call. Read it through `numbers`."""
    remark: str = ""
    is_partial: bool = False
    """Whether the view has only some of the values."""
    has_rows: bool = True
    """Whether the view is laid out as `shape` says."""

    def numbers(self, part: Any) -> Any:
        """A part of the view, in a type that numpy can compute with. It has no bfloat16."""
        if self.dtype == "bfloat16":
            return (numpy().asarray(part, "uint32") << 16).view("float32")
        return part


def numpy() -> Any:
    """The job's own, or None if it has not imported it."""
    return sys.modules.get("numpy")


def as_array(value: Any, memory: MemoryMap) -> Array:
    try:
        array = _as_array(value)
        # The job may never read this field. Its file may have been cut short, or be on a disk that hangs.
        if array.view is not None and memory.may_lie_in_a_file(array.view):
            return array._replace(view=None, remark=_IN_A_FILE)
        return array
    except Exception as error:
        raise_if_the_jobs(error)
        return Array(None, type(value).__name__, remark="cannot be read")


def _as_array(value: Any) -> Array:
    family = family_of(value)
    if family == "tensor":
        with sys.modules["torch"]._C.DisableTorchFunction():
            return _of_tensor(value)
    if family == "ndarray":
        return _of_ndarray(numpy().ndarray.view(value, numpy().ndarray))
    if family == "array":
        return _of_another_library(value)
    if is_a(value, "PIL.Image", "Image") and type(value).__module__.startswith("PIL."):
        return _of_image(value)
    if is_exactly(value, bool, int, float):
        return _of_numbers(value, (), type(value).__name__)
    if type(value).__module__ == "numpy" and is_a(value, "numpy", "generic"):
        return _of_ndarray(numpy().asarray(value))
    if is_sequence(value):
        entries = entries_of(value, slice(_LONGEST_LIST))
        if entries and _NUMBER_TYPES.issuperset(map(id, map(type, entries))):
            array = _of_numbers(entries, (length_of(value),), type(entries[0]).__name__)
            return array._replace(bytes=round(size_of(value).bytes), is_partial=len(entries) != length_of(value))
        return Array((length_of(value),), family)
    return Array(shape_of(value), "None" if value is None else type(value).__name__)


def _of_numbers(numbers: Any, shape: tuple[int | None, ...], dtype: str) -> Array:
    if not numpy():
        return Array(shape, dtype, remark="the job has no numpy")
    return _of_ndarray(numpy().array(numbers))._replace(shape=shape, dtype=dtype)


def _of_ndarray(array: Any) -> Array:
    described = Array(array.shape, array.dtype.name, array.nbytes)
    if array.dtype.name == "bfloat16":
        return described._replace(view=array.view("uint16"))
    if array.dtype.kind in "biuf" and array.dtype.itemsize <= 8:
        return described._replace(view=array)
    return described._replace(remark="not read")


def _of_tensor(tensor: Any) -> Array:
    torch = sys.modules["torch"]

    def own(name: str) -> Any:
        """A subclass may have put its own code under this name."""
        return vars(torch.Tensor.__base__)[name].__get__(tensor)

    dtype, device = own("dtype"), own("device")
    shape = shape_of(tensor)
    described = Array(None if shape is None else tuple(shape), str(dtype).removeprefix("torch."))
    is_dense = shape is not None and own("layout") == torch.strided
    if shape is not None and is_dense:
        described = described._replace(bytes=math.prod(shape) * dtype.itemsize)
    if device.type != "cpu":  # Reading it would wait for the device.
        return described._replace(remark=f"on {device}")
    if not is_dense:
        stored = _of_stored_values(tensor)
        remark = "nested" if shape is None else "sparse"
        return described._replace(bytes=stored.bytes, view=stored.view, remark=remark, has_rows=False)
    if not numpy():
        return described._replace(remark="the job has no numpy")
    dispatch = class_attribute(type(tensor), "__torch_dispatch__")
    is_plain = dispatch is class_attribute(torch.Tensor, "__torch_dispatch__") and not own("is_neg")()
    if not (is_plain and described.dtype.startswith(_TORCH_TYPES) and own("data_ptr")()):
        return described._replace(remark="not read" if described.bytes else "")
    if outruns_its_storage(tensor):
        return described._replace(remark="its memory was freed")
    # `Tensor.numpy` would forbid the job ever to resize this tensor.
    kind = numpy().dtype(described.dtype.replace("bfloat16", "uint16"))
    interface = {
        "version": 3,
        "data": (own("data_ptr")(), True),
        "shape": described.shape,
        "strides": tuple(stride * kind.itemsize for stride in own("stride")()),
        "typestr": kind.str,
    }
    # The view keeps the storage, since another thread may give the tensor a new one while numpy reads.
    lender = SimpleNamespace(__array_interface__=interface, storage=own("untyped_storage")())
    return described._replace(view=numpy().asarray(lender))


def _of_stored_values(tensor: Any) -> Array:
    with ignoring(Exception):
        return _as_array(_stored_values(tensor))
    return Array(None, "")


def _stored_values(tensor: Any) -> Any:
    """The dense tensor in which a sparse or a nested one keeps its values. It shares their memory."""
    torch = sys.modules["torch"]
    if type(tensor) is not torch.Tensor or may_be_dispatched(torch):
        return attributes(tensor).get("_values")
    if tensor.layout == torch.sparse_coo:
        return tensor.detach()._values()
    return tensor.detach().values()


def _of_another_library(value: Any) -> Array:
    """JAX and TensorFlow may still be computing it, even in main memory, so its values are left alone."""
    kind = type(value)
    shape = tuple(each if type(each) is int else None for each in shape_of(value) or ())
    remark = f"{kind.__module__.partition('.')[0].removesuffix('lib')}, not read"
    if class_attribute(kind, "dtype") is None:
        return Array(shape, kind.__name__, remark=remark)
    dtype = value.dtype
    each_bytes = getattr(dtype, "itemsize", None) or getattr(dtype, "size", None)
    size = None
    if type(each_bytes) is int and None not in shape:
        size = each_bytes * math.prod(each or 0 for each in shape)
    return Array(shape, str(getattr(dtype, "name", dtype)), size, remark=remark)


def _of_image(image: Any) -> Array:
    held = attributes(image)
    width, height = image.size
    bands = len(image.getbands())
    shape = (height, width) if bands == 1 else (height, width, bands)
    described = Array(shape, f"PIL {image.mode}", round(size_of(image).bytes))
    if held.get("tile") or held.get("_im", held.get("im")) is None:  # Pillow reads the file at the first use.
        return described._replace(remark="not decoded yet")
    if held.get("map") is not None:  # Pillow maps a file that is not compressed.
        return described._replace(remark=_IN_A_FILE)
    if not numpy():
        return described._replace(remark="the job has no numpy")
    shrink = max(1, max(width, height) / _IMAGE_SIDE)
    small = image.resize((math.ceil(width / shrink), math.ceil(height / shrink)), resample=0)
    if small.mode not in _PLAIN_IMAGE_MODES:
        small = small.convert("RGB")
    return described._replace(view=numpy().asarray(small), is_partial=shrink > 1)
