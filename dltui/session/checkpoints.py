"""Saved states, so that a long session opens and seeks without being read from its start.

They are only a cache: one that is missing, damaged or from another release costs time and nothing else.
"""

from __future__ import annotations

import contextlib
import functools
import json
import zlib
from pathlib import Path

from dltui.session import fold, lanes, series, state, totals
from dltui.session.log import open_private
from dltui.session.packing import unpack
from dltui.session.state import Node
from dltui.session.store import beside

EVERY_BYTES = 4 << 20
_MOST_BYTES = 1 << 30


@functools.cache
def _edition() -> str:
    """Changes with the code that builds the state."""
    sources = (Path(module.__file__ or "").read_bytes() for module in (fold, lanes, series, state, totals))
    return f"{zlib.crc32(b''.join(sources)):08x}"


def _fields_of(state: object) -> dict[str, object]:
    return {name: value for name, value in vars(state).items() if not name.startswith("_")}


def save(log: Path, offset: int, node: Node) -> int:
    """Returns the size of the state, unpacked."""
    text = json.dumps(node, default=_fields_of, separators=(",", ":")).encode()
    folder = beside(log, "checkpoints", "")
    with contextlib.suppress(OSError):
        folder.mkdir(mode=0o700, exist_ok=True)
        with open(folder / f"{_edition()}-{offset}-{int(node.t) + 1}.z", "wb", opener=open_private) as file:
            file.write(zlib.compress(text, 1))
    return len(text)


def load(log: Path, until: float, after_offset: int = 0) -> tuple[int, Node] | None:
    """The last state before the time `until`, and the offset in the log that it reaches."""
    found, size = [], log.stat().st_size
    for file in beside(log, "checkpoints", "").glob(f"{_edition()}-*-*.z"):
        with contextlib.suppress(ValueError):
            offset, t = map(int, file.stem.split("-")[1:])
            if t <= until and after_offset < offset <= size:
                found.append((offset, file))
    for offset, file in sorted(found, reverse=True):
        with contextlib.suppress(OSError, zlib.error, RecursionError, *fold.MALFORMED):
            return offset, unpack(Node, json.loads(zlib.decompressobj().decompress(file.read_bytes(), _MOST_BYTES)))
    return None
