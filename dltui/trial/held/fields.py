"""A batch of any library as named fields, and as the samples that it is made of. It may run the batch's own code."""

from __future__ import annotations

import dataclasses
import enum
import mmap
import os
import re
import sys
from collections import Counter
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy

_MOST_DEPTH = 8
_MOST_FIELDS = 12
"""A batch that is a list of up to so many entries has one for each field. A longer one has one for each sample."""
_MOST_VIEWS = 2
"""A field that is a list of up to so many entries holds views of all samples. A longer one holds the samples."""
_NUMBERS = (bool, int, float, complex, numpy.number, numpy.bool_)
_TEXTS = (str, bytes, os.PathLike)
WHOLE = "batch"
"""The name of the one field of a batch that is no container."""


class Field(NamedTuple):
    """It has an array, or texts, or neither if it cannot be read."""

    name: str
    """Its keys and positions, such as `targets[0].boxes` or `batch[1]`."""
    dtype: str
    """As its library calls it, such as `bfloat16`. Otherwise `str`, `bytes`, or the name of its class."""
    array: numpy.ndarray | None = None
    """It may share the batch's memory. A type that numpy lacks is widened to float32."""
    texts: tuple[str | bytes, ...] | None = None
    kind: str = ""
    """The class in which the loop gets it, such as `Tensor`, `ndarray` or `list`."""

    @property
    def is_readable(self) -> bool:
        return self.array is not None or self.texts is not None


def fields_of(batch: Any) -> list[Field]:
    """The fields of a batch, or of one sample. A value of None is no field."""
    return list(_flatten(_tree(batch), ""))


def size_of(batch: Any) -> int | None:
    """How many samples it seems to hold: the length that most of its fields have."""
    if _is_a_batch_of_graphs(batch):
        return int(batch.num_graphs)
    return _size(_tree(batch))


def samples_of(batch: Any, count: int | None = None) -> list[list[Field]] | None:
    """Each sample's fields, less those that belong to the whole batch. None if it cannot be split.

    Give `count` where it is known, as from the batch's indices.
    """
    if _is_a_batch_of_graphs(batch):
        return [fields_of(graph) for graph in batch.to_data_list()]
    tree = _tree(batch)
    count = count or _size(tree)
    parts = _split(tree, count, is_top=True) if count else None
    if parts is None:
        return None
    return [list(_flatten(part, "")) for part in parts]


_Tree = Field | dict[str, Any] | list[Any]


def _is_a(value: Any, module: str, name: str) -> bool:
    return isinstance(value, getattr(sys.modules.get(module), name, ()))


def _is_a_batch_of_graphs(value: Any) -> bool:
    return hasattr(type(value), "to_data_list") and hasattr(type(value), "num_graphs")


def _texts(values: Any) -> Field:
    texts = tuple(os.fspath(each) for each in values)
    return Field("", "bytes" if isinstance(texts[0], bytes) else "str", texts=texts)


def _of_tensor(tensor: Any) -> _Tree:
    torch = sys.modules["torch"]
    if tensor.is_nested:
        return [_of_tensor(each) for each in tensor.unbind()]
    dtype, tensor = str(tensor.dtype).removeprefix("torch."), tensor.detach().cpu()
    if tensor.layout != torch.strided:  # As a dense array it might not fit in memory.
        entries = tensor.to_sparse().coalesce()
        return {"indices": _of_tensor(entries.indices()), "values": _of_tensor(entries.values())}
    if tensor.is_quantized:
        tensor = tensor.dequantize()
    elif tensor.is_floating_point() and not hasattr(numpy, dtype):
        tensor = tensor.float()
    return Field("", dtype, tensor.as_subclass(torch.Tensor).numpy(force=True))


def _of_array(array: numpy.ndarray, depth: int) -> _Tree:
    if array.dtype.names:
        return {name: _of_array(array[name], depth) for name in array.dtype.names}
    if array.dtype.kind in "OSU":
        return _tree(array.tolist(), depth + 1)
    if array.dtype.kind in "mM":
        return Field("", str(array.dtype), array.astype("int64"))
    if array.dtype.kind not in "biufc" or array.dtype.type.__module__ != "numpy":  # JAX's bfloat16 and its like
        return Field("", str(array.dtype), array.astype("float32"))
    return Field("", array.dtype.name, array)


def _of_sequence(values: list[Any], depth: int) -> _Tree:
    if values and all(isinstance(each, _TEXTS) for each in values):
        return _texts(values)
    if values and all(isinstance(each, _NUMBERS) for each in values):
        array = numpy.asarray(values)
        if array.dtype.kind == "O":  # Whole numbers of more than 64 bits
            return _texts(map(str, values))
        return _of_array(array, depth)
    return [_tree(each, depth + 1) for each in values]


def _named_parts(value: Any) -> Mapping[Any, Any] | None:
    kind = type(value)
    if isinstance(value, Mapping):
        return value
    if isinstance(value, tuple) and hasattr(kind, "_asdict"):
        return kind._asdict(value)
    if dataclasses.is_dataclass(kind):
        return {each.name: getattr(value, each.name, None) for each in dataclasses.fields(value)}
    if _is_a(value, "pandas", "DataFrame"):
        return {name: column.to_numpy() for name, column in value.items()}
    if hasattr(kind, "ndata") and hasattr(kind, "edata"):  # DGL
        return {"edges": value.edges(), "ndata": dict(value.ndata), "edata": dict(value.edata)}
    if hasattr(kind, "to_dict") and not hasattr(kind, "__array__"):  # PyTorch Geometric and TensorDict
        return value.to_dict()
    return None


def _is_plain_data(value: Any) -> bool:
    return isinstance(value, (*_NUMBERS, *_TEXTS, enum.Enum, Mapping, list, tuple)) or hasattr(type(value), "__array__")


def _of_object(value: Any, depth: int) -> _Tree | None:
    """Another object under a private name may be the whole dataset, so it is left unread, and is listed as such."""
    parts: dict[str, _Tree] = {}
    for name, part in vars(value).items():
        if part is None:
            continue
        if name.startswith("_") and not _is_plain_data(part):
            parts[name] = Field("", type(part).__name__, kind=type(part).__name__)
        else:
            parts[name] = _tree(part, depth + 1)
    return parts or None


def _read(value: Any, depth: int) -> _Tree | None:
    if isinstance(value, enum.Enum):
        return _tree(value.value, depth + 1)
    if isinstance(value, _TEXTS):
        return _texts([value])
    if isinstance(value, _NUMBERS):
        return _of_array(numpy.asarray(value), depth)
    if _is_a(value, "torch", "Tensor"):
        return _of_tensor(value)
    if (parts := _named_parts(value)) is not None:
        return {str(name): _tree(part, depth + 1) for name, part in parts.items() if part is not None}
    if isinstance(value, (list, tuple, range)):
        return _of_sequence(list(value), depth)
    if _is_a(value, "tensorflow", "RaggedTensor"):
        return _tree(value.to_list(), depth + 1)
    if hasattr(type(value), "__array__") or _is_a(value, "PIL.Image", "Image"):
        return _of_array(numpy.asarray(value), depth)
    if callable(value):
        return None
    return _of_object(value, depth)


def _kind_of(value: Any) -> str:
    """A subclass that only keeps an array in mapped memory, as a worker's hand-off does, gives the loop the same."""
    if isinstance(value, numpy.ndarray):
        owner = value
        while type(owner.base) is type(value):
            owner = owner.base
        if isinstance(owner.base, mmap.mmap):
            return "ndarray"
    return type(value).__name__


def _tree(value: Any, depth: int = 0) -> _Tree:
    if value is None:
        return {}
    try:
        tree = _read(value, depth) if depth < _MOST_DEPTH else None
    except Exception:  # It is of a class that will not give its values.
        tree = None
    if tree is None:
        tree = Field("", type(value).__name__)
    if isinstance(tree, Field):
        return tree._replace(kind=_kind_of(value))
    return tree


def position_in_batch(name: str) -> int | None:
    """1 for the field `batch[1]`. None for a field that is no entry of a tuple."""
    found = re.fullmatch(rf"{WHOLE}\[(\d+)]", name)
    return int(found[1]) if found else None


def _name_of_part(name: str, key: str) -> str:
    if key.isdecimal():
        return f"{name or WHOLE}[{key}]"
    return f"{name}.{key}" if name else key


def _flatten(tree: _Tree, name: str) -> Iterator[Field]:
    if isinstance(tree, Field):
        yield tree._replace(name=name or WHOLE)
        return
    for key, part in tree.items() if isinstance(tree, dict) else enumerate(tree):
        yield from _flatten(part, _name_of_part(name, str(key)))


def _length(field: Field) -> int | None:
    if field.texts is not None:
        return len(field.texts)
    if field.array is not None and field.array.ndim:
        return len(field.array)
    return None


def _is_a_list_of_samples(parts: list[_Tree]) -> bool:
    """Whether its entries have the same fields, of lengths that differ as those of a batch's fields would not."""
    fields = [list(_flatten(part, "")) for part in parts]
    outlines = {tuple((field.name, field.dtype) for field in each) for each in fields}
    lengths = {_length(field) for each in fields for field in each}
    return len(outlines) == 1 and (len(lengths) > 1 or lengths == {None})


def _sizes(tree: _Tree, is_top: bool = False) -> Iterator[tuple[int, bool]]:
    """The size that each part speaks for, and whether that is certain."""
    if isinstance(tree, Field):
        if length := _length(tree):
            yield length, False
    elif isinstance(tree, list) and _is_a_list_of_samples(tree):
        yield len(tree), True
    elif isinstance(tree, list) and len(tree) > (_MOST_FIELDS if is_top else _MOST_VIEWS):
        yield len(tree), False
    else:
        for part in tree.values() if isinstance(tree, dict) else tree:
            yield from _sizes(part)


def _size(tree: _Tree) -> int | None:
    sizes = list(_sizes(tree, is_top=True))
    certain = [size for size, is_certain in sizes if is_certain]
    commonest = Counter(certain or [size for size, _ in sizes]).most_common(1)
    return commonest[0][0] if commonest else None


def _split_field(field: Field, count: int) -> list[_Tree] | None:
    if field.texts is not None and len(field.texts) == count:
        return [field._replace(texts=(text,)) for text in field.texts]
    if field.array is not None and field.array.shape[:1] == (count,):
        return [field._replace(array=field.array[row, ...]) for row in range(count)]
    return None


def _split(tree: _Tree, count: int, is_top: bool = False) -> list[_Tree] | None:
    if isinstance(tree, Field):
        return _split_field(tree, count)
    entries = tree.items() if isinstance(tree, dict) else enumerate(tree)
    split = {str(key): parts for key, part in entries if (parts := _split(part, count)) is not None}
    if isinstance(tree, list) and len(tree) == count and not (is_top and len(split) == count):
        return tree
    if not split:
        return None
    return [{key: parts[row] for key, parts in split.items()} for row in range(count)]
