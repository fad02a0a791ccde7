"""Finding the job's tokenizer, and reading text back from it without touching its state.

A fast tokenizer is never asked to encode or decode. The job's other threads could then meet "Already borrowed", and its
forks lose their parallelism. Looking a token up keeps the GIL throughout, and its decoder is an object apart.
"""

from __future__ import annotations

import gc
import sys
import weakref
from collections.abc import Callable, Iterable, Iterator
from functools import partial
from itertools import islice
from types import CellType, FunctionType, GeneratorType, MethodType, ModuleType
from typing import Any, NamedTuple

from dltui.probe.safety.frames import is_users, outward
from dltui.probe.safety.inspecting import (
    attributes,
    family_of,
    fields_of,
    if_imported,
    is_a,
    is_exactly,
    is_scalar,
    slots,
)

_MOST_OBJECTS = 500
_WIDTH, _LIST_WIDTH = 100, 8
_MOST_BLOCKS_SEARCHED = 10_000_000  # Searching a larger heap would hold the job up for over half a second.
_MOST_KINDS_SEARCHED = 16  # Each reference in the heap is compared with each of them.
_TRANSFORMERS = "transformers.tokenization_utils_base", "PreTrainedTokenizerBase"
_FAST = "tokenizers", "Tokenizer"
_COMPILED = "tokenizers", "CompiledTokenizer"
_SENTENCEPIECE = "sentencepiece", "SentencePieceProcessor"
_TIKTOKEN = "tiktoken.core", "Encoding"
_TRACKED = _TRANSFORMERS, _SENTENCEPIECE, _TIKTOKEN  # The garbage collector does not know of the others.
_KINDS = *_TRACKED, _FAST, _COMPILED


class Vocabulary(NamedTuple):
    name: str
    size: int
    library_decode: Callable[[list[int]], str]
    padding_token: str | None = None

    def decode(self, ids: list[int]) -> str:
        """A panic in a library's Rust is no `Exception`, and would end the job."""
        try:
            return self.library_decode(ids)
        except BaseException as error:
            if type(error).__name__ == "PanicException":
                raise ValueError("the tokenizer cannot decode these ids") from None
            raise


def _is_tokenizer(value: Any) -> bool:
    if is_a(value, *_FAST):  # From tokenizers 1.0 on, it only holds the settings of a compiled one.
        return if_imported(*_COMPILED) is None
    return any(is_a(value, *kind) for kind in _KINDS)


def _held_by(value: Any) -> list[Any]:
    if type(value) is FunctionType:
        used = [value.__globals__.get(name) for name in value.__code__.co_names[:_WIDTH]]
        return [*(value.__closure__ or ()), *(value.__defaults__ or ()), *used]
    if is_exactly(value, CellType, GeneratorType, MethodType, partial):
        return gc.get_referents(value)
    if issubclass(type(value), (type, ModuleType)):
        return []
    width = _LIST_WIDTH if family_of(value) in ("list", "tuple") else _WIDTH
    held = [*islice(attributes(value).items(), _WIDTH), *slots(value).items()]
    # What the probe has hung on the job's objects leads to its other loaders.
    own = [each for name, each in held if name == "_dltui_iterable" or not name.startswith("_dltui")]
    return own + [each for _, each in fields_of(value, width) or ()]


def _reachable_from(roots: Iterable[Any]) -> list[Any]:
    queue, seen = list(roots), set[int]()
    found = []
    for value in queue:
        if len(seen) >= _MOST_OBJECTS:
            break
        if id(value) in seen:
            continue
        seen.add(id(value))
        if _is_tokenizer(value):
            found.append(value)
        else:
            queue += [each for each in _held_by(value) if not is_scalar(each)]
    return found


def _in_the_scripts_globals() -> list[Any]:
    scopes: dict[int, dict[str, Any]] = {}
    for frame in outward(sys._getframe(1)):
        if is_users(frame.f_code.co_filename):
            scopes[id(frame.f_globals)] = frame.f_globals
    return [
        value for scope in scopes.values() for value in tuple(scope.values())[:_MOST_OBJECTS] if _is_tokenizer(value)
    ]


def _with_subclasses(kind: type) -> Iterator[type]:
    yield kind
    subclasses: list[type] = type.__subclasses__(kind)
    for each in subclasses:
        yield from _with_subclasses(each)


def _alive() -> list[Any]:
    """An instance refers to its class, so one pass of the collector's over the heap finds them all."""
    bases = [if_imported(*kind) for kind in _TRACKED]
    kinds = [kind for base in bases if base for kind in _with_subclasses(base)]
    # Under `PYTHONMALLOC=malloc`, no blocks are counted, and the heap may have any size.
    if not (0 < len(kinds) <= _MOST_KINDS_SEARCHED and 0 < sys.getallocatedblocks() <= _MOST_BLOCKS_SEARCHED):
        return []
    return list(filter(_is_tokenizer, gc.get_referrers(*kinds)))


def _of_fast(tokenizer: Any, name: str, padding_token: str | None) -> Vocabulary:
    decoder = tokenizer.decoder
    if decoder is not None:
        decoder.__getstate__()  # This raises if the job has put in a decoder of its own, in Python.

    def decode(ids: list[int]) -> str:
        tokens = [tokenizer.id_to_token(each) or f"<{each}>" for each in ids]
        return " ".join(tokens) if decoder is None else str(decoder.decode(tokens))

    return Vocabulary(name, tokenizer.get_vocab_size(False), decode, padding_token)


def _of_compiled(tokenizer: Any) -> Vocabulary:
    """It cannot be changed, and is made to be shared by threads."""
    decode = partial(tokenizer.decode, skip_special_tokens=False)
    return Vocabulary("Tokenizer", tokenizer.get_vocab_size(False), decode)


def _of_transformers(tokenizer: Any) -> Vocabulary | None:
    held, name = attributes(tokenizer), type(tokenizer).__name__
    padding = held.get("_special_tokens_map", {}).get("pad_token", held.get("_pad_token"))
    padding_token = None if padding is None else str(padding)
    if type(backend := held.get("_tokenizer")) is if_imported(*_FAST):
        return _of_fast(backend, name, padding_token)
    if not type(tokenizer).__module__.startswith("transformers."):
        return None

    def decode(ids: list[int]) -> str:
        return str(tokenizer.convert_tokens_to_string(tokenizer.convert_ids_to_tokens(ids)))

    return Vocabulary(name, tokenizer.vocab_size, decode, padding_token)


def _by_tiktoken(encoding: Any, ids: list[int]) -> str:
    """Its own `decode` panics at an unknown id in some releases, which prints to the job's output."""
    return b"".join(map(encoding.decode_single_token_bytes, ids)).decode(errors="replace")


def vocabulary_of(tokenizer: Any) -> Vocabulary | None:
    """None if only the job's own code could decode. It must not outlive the call."""
    kind = type(tokenizer)
    if is_a(tokenizer, *_TRANSFORMERS):
        return _of_transformers(tokenizer)
    if kind is if_imported(*_FAST):
        return _of_fast(tokenizer, "Tokenizer", (tokenizer.padding or {}).get("pad_token"))
    if kind is if_imported(*_COMPILED):
        return _of_compiled(tokenizer)
    if kind is if_imported(*_SENTENCEPIECE):
        return Vocabulary(kind.__name__, tokenizer.get_piece_size(), tokenizer.decode)
    if kind is if_imported(*_TIKTOKEN):
        return Vocabulary(f"tiktoken {tokenizer.name}", tokenizer.n_vocab, partial(_by_tiktoken, tokenizer))
    return None


class TokenizerFinder:
    """For one loader. Its own tokenizers count first, and otherwise all that the job has."""

    def __init__(self, roots: Callable[[], list[Any]]) -> None:
        self._roots = roots
        self._alive: list[weakref.ref[Any]] | None = None

    def find(self) -> list[Any]:
        if not any(if_imported(*kind) for kind in _KINDS):
            return []
        if found := _reachable_from(self._roots()):
            return found
        if self._alive is None:
            self._alive = [weakref.ref(each) for each in _alive()]
        alive = [tokenizer for each in self._alive if (tokenizer := each()) is not None]
        return _in_the_scripts_globals() + alive
