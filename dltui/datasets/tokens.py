"""From text to tokens, and from rows of tokens to a batch."""

from __future__ import annotations

import os
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import torch

from dltui.datasets.libraries import library
from dltui.model.errors import UsageError, one_line

Tokenizer = Callable[[list[str]], list[Any]]
TOKEN_COLUMNS = ("input_ids", "tokens", "token_ids", "ids")
TEXT_COLUMNS = ("text", "content", "txt", "sentence", "caption", "document")


def _by_bytes(texts: list[str]) -> list[Any]:
    return [np.frombuffer(text.encode(errors="replace"), np.uint8) for text in texts]


def _encoder(tokenizers: Any, path: str, max_length: int | None) -> Any:
    """The tokenizer in this file. Whatever the file says, it does not pad, and it cuts at `max_length` only."""
    tokenizer = tokenizers.Tokenizer.from_file(path)
    if hasattr(tokenizer, "compile"):  # From tokenizers 1.0 on, one object has the settings and another encodes.
        if os.environ.get("TOKENIZERS_PARALLELISM") == "false":
            tokenizers.set_max_threads(1)
        tokenizer.padding = None
        tokenizer.truncation = tokenizers.Truncation(max_length) if max_length else None
        return tokenizer.compile()
    tokenizer.no_padding()
    tokenizer.no_truncation()
    if max_length:
        tokenizer.enable_truncation(max_length)
    return tokenizer


class _Pretrained:
    def __init__(self, name: str, max_length: int | None) -> None:
        tokenizers = library("tokenizers", f"tokenizer={name}", "text")
        path = os.path.expanduser(name)
        if os.path.isdir(path):
            path = os.path.join(path, "tokenizer.json")
        try:
            if not os.path.isfile(path):
                if path.endswith(".json"):
                    raise FileNotFoundError(f"no such file: {path}")
                path = library("huggingface_hub", "a tokenizer's name").hf_hub_download(name, "tokenizer.json")
            self._tokenizer = _encoder(tokenizers, path, max_length)
        except Exception as error:  # the library raises plain exceptions
            raise UsageError(
                f"tokenizer={name} is no tokenizer.json, folder or name on the Hub: {one_line(error)}"
            ) from None
        self._arguments = path, max_length

    def __reduce__(self) -> tuple[Any, ...]:
        """A spawned worker loads the file again, as the limit on threads belongs to a process."""
        return _Pretrained, self._arguments

    def __call__(self, texts: list[str]) -> list[Any]:
        encode = getattr(self._tokenizer, "encode_batch_fast", self._tokenizer.encode_batch)
        return [each.ids for each in encode(texts)]


def tokenizer_named(name: str, max_length: int | None) -> Tokenizer | None:
    os.environ.setdefault("TOKENIZERS_PARALLELISM", "false")  # the workers are the parallelism
    if name in ("none", ""):
        return None
    if name == "bytes":
        return _by_bytes
    return _Pretrained(name, max_length)


def token_batch(rows: Sequence[Any], padding: str, max_length: int) -> dict[str, Any]:
    """Packed, the rows are joined and cut into full lengths, and only the last is padded."""
    if padding == "packed":
        joined = np.concatenate([np.asarray(row, np.int64) for row in rows])
        rows = [joined[at : at + max_length] for at in range(0, max(len(joined), 1), max_length)]
    lengths = np.minimum([len(row) for row in rows], max_length)
    width = max_length if padding == "max_length" else max(lengths.max(), 1)
    ids = np.zeros((len(rows), width), np.int64)
    for at, row in enumerate(rows):
        ids[at, : lengths[at]] = row[:max_length]
    return {
        "input_ids": torch.from_numpy(ids),
        "attention_mask": torch.from_numpy(np.arange(ids.shape[1]) < lengths[:, None]),
    }
