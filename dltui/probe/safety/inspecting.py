"""Looking at the job's objects without running any of their code.

`isinstance`, `getattr`, `len`, `str` and indexing can all run it, and a batch that is computed on access would then
draw random numbers that were the job's. So only an object's type and its stored attributes are read here.
"""

from __future__ import annotations

import os
import sys
from collections.abc import Callable, Iterable, Mapping
from itertools import islice
from types import GetSetDescriptorType, MemberDescriptorType
from typing import Any

from dltui.model.errors import one_line
from dltui.probe.safety import insides
from dltui.probe.safety.code_cache import cached_by_class
from dltui.probe.safety.frames import is_users

SCALARS = (int, float, bool, str, bytes, type(None))
# In these libraries' own classes, reading `shape` changes nothing.
_ARRAY_LIBRARIES = ("cupy", "jax", "jaxlib", "pandas", "polars", "pyarrow", "scipy", "tensordict", "tensorflow")
_SERIAL_VALUES = 16_384
_SCALAR_IDS = frozenset(map(id, SCALARS))


def is_among(kind: object, kinds: Iterable[type | None]) -> bool:
    """`in` would run a metaclass's `__eq__`."""
    return id(kind) in map(id, kinds)


def is_exactly(value: object, *kinds: type) -> bool:
    return id(type(value)) in map(id, kinds)


def is_scalar(value: object) -> bool:
    return id(type(value)) in _SCALAR_IDS


def are_all_scalars(values: Iterable[object]) -> bool:
    return _SCALAR_IDS.issuperset(map(id, map(type, values)))


def are_all_ints(values: Iterable[object]) -> bool:
    """False if there are none. A set of their classes would run a metaclass's `__hash__`."""
    return set(map(id, map(type, values))) == {id(int)}


def class_attribute(kind: type, name: str, default: Any = None) -> Any:
    return next((vars(base)[name] for base in kind.__mro__ if name in vars(base)), default)


def if_imported(module: str, name: str) -> Any:
    """A library's class or function, or None. Asking a lazy module for it would import that."""
    return attributes(sys.modules.get(module)).get(name)


def is_a(value: object, module: str, name: str) -> bool:
    """Whether it is of a library's class. The library need not have been imported."""
    return is_among(if_imported(module, name), type(value).__mro__)


@cached_by_class
def _storage(kind: type) -> tuple[Any, dict[str, Any]]:
    """The built-in descriptors of a class's instance dictionary and of its slots."""
    own = class_attribute(kind, "__dict__")
    slots = {
        name: member
        for base in kind.__mro__
        if "__slots__" in vars(base)
        for name, member in vars(base).items()
        if type(member) is MemberDescriptorType
    }
    return own if is_exactly(own, GetSetDescriptorType, MemberDescriptorType) else None, slots


def attributes(value: object) -> dict[str, Any]:
    """The instance's own dictionary, or an empty one."""
    own = _storage(type(value))[0]
    held = None if own is None else own.__get__(value)
    return held if type(held) is dict else {}


def slots(value: object) -> dict[str, Any]:
    found = {}
    for name, member in _storage(type(value))[1].items():
        try:
            found[name] = member.__get__(value)
        except AttributeError as error:
            if (
                error.__traceback__ and error.__traceback__.tb_next
            ):  # a signal handler raised this error, not an empty slot
                raise
    return found


@cached_by_class
def _family(kind: type) -> str:
    bases, library = kind.__mro__, str(kind.__module__).partition(".")[0]
    tensor = if_imported("torch", "Tensor")
    if is_among(tensor, bases):
        # A subclass that dispatches for itself may work its size out in Python.
        dispatches = class_attribute(kind, "__torch_dispatch__") is not class_attribute(tensor, "__torch_dispatch__")
        if dispatches and library != "torch":
            return "other"
        return "tensor"
    if is_among(if_imported("numpy", "ndarray"), bases):
        return "ndarray"
    if library in _ARRAY_LIBRARIES and class_attribute(kind, "shape") is not None:
        return "array"
    if built_in := next((each for each in (dict, list, tuple) if is_among(each, bases)), None):
        return built_in.__name__
    if is_among(Mapping, bases) or class_attribute(kind, "__dataclass_fields__"):
        return "record"
    return "other"


def family_of(value: object) -> str:
    """tensor, ndarray, array (another library's), dict, list, tuple, record (a mapping or a dataclass) or other."""
    return _family(type(value))


def _tensor_field(tensor: Any, name: str) -> Any:
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        return vars(torch.Tensor.__base__)[name].__get__(tensor)


def is_on_a_gpu(value: Any) -> bool:
    return family_of(value) == "tensor" and _tensor_field(value, "is_cuda")


def has_started_cuda() -> bool:
    is_initialized = if_imported("torch.cuda", "is_initialized")
    return bool(is_initialized and is_initialized())


def is_dense_on_the_host(value: Any) -> bool:
    """Whether it is a tensor that lies in one piece of the host's memory, and runs no Python to say so."""
    if family_of(value) != "tensor":
        return False
    torch = sys.modules["torch"]
    if class_attribute(type(value), "__torch_dispatch__") is not class_attribute(torch.Tensor, "__torch_dispatch__"):
        return False
    is_dense = _tensor_field(value, "layout") == torch.strided and not _tensor_field(value, "is_nested")
    return bool(is_dense and _tensor_field(value, "is_cpu"))


def is_pinned(tensor: Any) -> bool:
    """For a dense tensor on the host. It asks CUDA about the address, so the job must have started CUDA."""
    torch = sys.modules["torch"]
    with torch._C.DisableTorchFunction():
        return bool(torch.Tensor.__base__.is_pinned(tensor))


def is_learnt(value: Any) -> bool:
    return family_of(value) == "tensor" and _tensor_field(value, "requires_grad")


def storage_of(value: Any) -> Any:
    """Of a plain, dense tensor, if it may be referred to weakly. It is None for anything else."""
    torch = sys.modules.get("torch")
    if not torch or type(value) is not getattr(torch, "Tensor", None):
        return None
    with torch._C.DisableTorchFunction():
        is_dense = value.layout == torch.strided and not value.is_nested
        if not (is_dense and torch._C._has_storage(value)):
            return None
        # torch 2.1 makes a new object each time, and leaves weak references to it dangling, which crashes Python.
        storage = value.untyped_storage()
        return storage if storage is value.untyped_storage() else None


def shape_of(value: Any) -> tuple[int, ...] | None:
    family = family_of(value)
    if family == "tensor":
        if _tensor_field(value, "is_nested"):
            return None
        return _tensor_field(value, "shape")
    if family == "ndarray":
        return vars(sys.modules["numpy"].ndarray)["shape"].__get__(value)
    if family == "array":
        return tuple(value.shape)
    shape = attributes(value).get("shape") if family in ("record", "other") else None
    if type(shape) is tuple and all(type(each) is int for each in shape):
        return shape
    return None


def dtype_of(value: Any) -> Any:
    family = family_of(value)
    if family == "ndarray":
        return vars(sys.modules["numpy"].ndarray)["dtype"].__get__(value)
    if family != "tensor":
        return None
    return _tensor_field(value, "dtype")


def is_sequence(value: object) -> bool:
    return family_of(value) in ("list", "tuple")


def length_of(value: Any) -> int | None:
    """Of a list, a tuple, a range, a dictionary or an array."""
    base: Any = {"list": list, "tuple": tuple, "dict": dict}.get(family_of(value))
    if base or type(value) is range:
        return (base or range).__len__(value)
    return (shape_of(value) or (None,))[0]


def entries_of(sequence: Any, part: slice | int) -> Any:
    """`sequence[part]`, as a plain list or tuple would give it."""
    base: Any = list if family_of(sequence) == "list" else tuple
    return base.__getitem__(sequence, part)


def mapping_of(value: Any) -> dict[Any, Any] | None:
    """The named fields of a dictionary, a mapping or a dataclass. Use the result through `dict`'s own methods."""
    family = family_of(value)
    if family != "record":
        return value if family == "dict" else None
    held = attributes(value) or slots(value)
    # UserDict and its like keep their fields in a dictionary of their own.
    return next((held[name] for name in ("data", "_data") if family_of(held.get(name)) == "dict"), held)


def fields_of(value: Any, most: int) -> list[tuple[Any, Any]] | None:
    """The first names or positions of a container, each with its value."""
    if is_sequence(value):
        return list(enumerate(entries_of(value, slice(most))))
    mapping = mapping_of(value)
    if mapping is None:
        return None
    return list(islice(dict.items(mapping), most))


def _is_plain_ndarray(array: Any) -> bool:
    numpy = sys.modules.get("numpy")
    return bool(numpy and type(array) is numpy.ndarray and not array.dtype.hasobject)


def may_be_dispatched(torch: Any) -> bool:
    """Whether a mode of the job's could see what is done to a tensor."""
    with insides.needed_for(insides.CONTENTS):
        return bool(torch._C._len_torch_dispatch_stack())
    return True


def outruns_its_storage(tensor: Any) -> bool:
    """Whether a dense tensor's memory was freed, so that a read would crash. Call it with torch functions off."""
    if not _tensor_field(tensor, "numel")():
        return False
    steps = zip(_tensor_field(tensor, "shape"), _tensor_field(tensor, "stride")(), strict=True)
    last = _tensor_field(tensor, "storage_offset")() + sum((length - 1) * stride for length, stride in steps)
    return (last + 1) * _tensor_field(tensor, "element_size")() > _tensor_field(tensor, "untyped_storage")().nbytes()


def _of_tensor(array: Any, take: Callable[[Any], Any]) -> Any:
    """Take something of a plain tensor in main memory. Reading one on a GPU would synchronise it."""
    torch = sys.modules.get("torch")
    if not torch or type(array) is not torch.Tensor or may_be_dispatched(torch):
        return None
    with torch._C.DisableTorchFunction():
        if not array.is_cpu or array.is_nested or array.is_quantized or array.layout != torch.strided:
            return None
        if torch._C._has_storage(array) and outruns_its_storage(array):
            return None
        return take(array)


def _read_tensor(array: Any, part: Callable[[Any], Any]) -> list[Any] | None:
    return _of_tensor(array, lambda tensor: part(tensor).tolist())


def row_of(table: Any, position: int) -> Any:
    """Take a view of one row of a plain array, and read none of its values. An array of objects gives the object."""
    if type(table) is if_imported("numpy", "ndarray"):
        if table.dtype.kind == "O" and table.ndim == 1:
            return table[position]
        return table[position : position + 1]
    return _of_tensor(table, lambda tensor: tensor.detach()[position : position + 1])


def address_of(array: Any) -> int | None:
    """Returns the address in main memory of a plain array's first value."""
    if _is_plain_ndarray(array):
        return array.__array_interface__["data"][0]
    return _of_tensor(array, lambda tensor: sys.modules["torch"]._C._has_storage(tensor) and tensor.data_ptr())


def _spread(count: int, most: int, shift: int = 0) -> slice:
    stride = -(-count // most) or 1
    return slice(shift % stride, None, stride)


def numbers_in(array: Any, most: int, shift: int = 0, row: int | None = None) -> list[Any] | None:
    """Evenly spread values of a plain array, or of one row. Another `shift` gives others. Nothing large is copied."""
    if _is_plain_ndarray(array):
        if row is not None:
            array = array[row : row + 1]
        return array.flat[_spread(array.size, most, shift)].tolist()

    def spread(tensor: Any) -> Any:
        if row is not None:
            tensor = tensor.detach()[row : row + 1]
        if tensor.dim() != 1:
            tensor = tensor.detach()
            if not tensor.is_contiguous():
                tensor = tensor.permute(sorted(range(tensor.dim()), key=lambda axis: -tensor.stride(axis)))
            while not tensor.is_contiguous() and tensor.dim() > 1:
                tensor = tensor.select(-1, shift % tensor.shape[-1])
            tensor = tensor.reshape(-1)
        if tensor.numel() <= most:
            return tensor
        return tensor[_spread(tensor.numel(), most, shift)]

    return _read_tensor(array, spread)


def rows_of(table: Any, most_rows: int, most_columns: int) -> list[list[Any]] | None:
    """Evenly spread rows and columns of a plain array with two axes."""

    def spread(array: Any) -> Any:
        return array[_spread(array.shape[0], most_rows), _spread(array.shape[1], most_columns)]

    if _is_plain_ndarray(table):
        return spread(table).tolist()
    return _read_tensor(table, spread)


def nonzero_in(array: Any) -> int | None:
    """A tensor is counted in parts that are too small for torch to start threads for."""
    if _is_plain_ndarray(array):
        return int(sys.modules["numpy"].count_nonzero(array))

    def count(tensor: Any) -> Any:
        parts = tensor.detach().reshape(-1).split(_SERIAL_VALUES)
        return sys.modules["torch"].stack([part.count_nonzero() for part in parts])

    counts = _read_tensor(array, count)
    return None if counts is None else sum(counts)


def whole_number(value: Any) -> int | None:
    if type(value) is int:
        return value
    if type(value).__module__ == "numpy" and is_a(value, "numpy", "integer"):
        return int(value)
    return None


def _is_plain(value: Any, depth: int = 0) -> bool:
    kind = type(value)
    if is_among(kind, (list, tuple)):
        return depth < 2 and all(_is_plain(each, depth + 1) for each in value)
    return is_among(kind, (*SCALARS, slice)) or kind.__module__ == "pathlib" or whole_number(value) is not None


def text_of(value: Any) -> str:
    """`str(value)` of plain data, and otherwise its class's name."""
    if _is_plain(value):
        return str(value)
    return f"<{type(value).__name__}>"


def describe_error(error: BaseException) -> str:
    method, arguments = class_attribute(type(error), "__str__"), vars(BaseException)["args"].__get__(error)
    file = getattr(getattr(method, "__code__", None), "co_filename", None)
    if _is_plain(arguments) and not (file and is_users(file)):
        return one_line(error)
    return ": ".join([type(error).__name__, *(text_of(each).partition("\n")[0] for each in arguments[:1])])


def as_path(value: Any, must_look_like_one: bool = True) -> str | None:
    if type(value).__module__.startswith("pathlib") and is_a(value, "pathlib", "PurePath"):
        return str(value)
    text = str.__str__(value) if issubclass(type(value), str) else None
    if text and (not must_look_like_one or _looks_like_path(text)):
        return text
    return None


def _looks_like_path(text: str) -> bool:
    """Keeps the text of a language dataset out of recordings."""
    suffix = os.path.splitext(text)[1]
    return len(text) < 1024 and "\n" not in text and 2 < len(suffix) <= 8 and suffix[1:].isalnum()
