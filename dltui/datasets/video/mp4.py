"""Reading an MP4's sample tables.

PyAV 15 does not expose them, and demuxing a file to learn them would fetch all of it. Files that this does not
understand are demuxed after all.
"""

from __future__ import annotations

import math
import struct
from collections.abc import Iterator
from typing import Any

import av
import numpy as np

from dltui.datasets.errors import DatasetError
from dltui.datasets.stores import Store
from dltui.datasets.video.containers import open_video
from dltui.datasets.video.index import Packets, VideoIndex

_CODECS = {b"avc1": "h264", b"avc3": "h264", b"hvc1": "hevc", b"hev1": "hevc", b"av01": "av1", b"vp09": "vp9"}
_CONFIGURATIONS = (b"avcC", b"hvcC", b"av1C")
_FIRST_READ = 64 << 10
_MOST_TABLE_BYTES = 512 << 20
_VISUAL_ENTRY_BYTES = 78


class _Unfamiliar(Exception):
    pass


def index_video(store: Store, path: str) -> VideoIndex:
    try:
        packets = _from_tables(_movie_box(store, path))
    except DatasetError:
        raise
    except (_Unfamiliar, LookupError, ValueError, struct.error, StopIteration):
        store.refuse_pointer(path)
        packets = _demuxed(store, path)
    return VideoIndex(store, path, packets)


def _header(data: Any, at: int, room: int) -> tuple[bytes, int, int]:
    """A box's type, the length of its header, and its whole length."""
    length, kind = struct.unpack_from(">I4s", data, at)
    header = 8
    if length == 1:  # The true length follows, in 64 bits.
        header = 16
        length = struct.unpack_from(">Q", data, at + 8)[0]
    elif length == 0:  # The box reaches to the end.
        length = room
    if length < header:
        raise _Unfamiliar
    return kind, header, length


def _boxes(data: memoryview) -> Iterator[tuple[bytes, memoryview]]:
    at = 0
    while at + 8 <= len(data):
        kind, header, length = _header(data, at, len(data) - at)
        yield kind, data[at + header : at + length]
        at += length


def _movie_box(store: Store, path: str) -> memoryview:
    size = store.size(path)
    at = 0
    ahead = b""
    while at + 8 <= size:
        if len(ahead) < 16:
            ahead = store.read(path, at, _FIRST_READ)
        kind, header, length = _header(ahead, 0, size - at)
        if not at and kind != b"ftyp":
            raise _Unfamiliar
        if kind == b"moov" and at + length <= size and length < _MOST_TABLE_BYTES:
            rest = b""
            if length > len(ahead):
                rest = store.read(path, at + len(ahead), length - len(ahead))
            return memoryview(ahead + rest)[header:length]
        at, ahead = at + length, ahead[length:]
    raise DatasetError(f"{store.locate(path)} is cut off: its index of frames is missing")


def _table(box: memoryview, columns: int = 1, dtype: str = ">u4") -> Any:
    rows = struct.unpack_from(">I", box, 4)[0]
    return np.frombuffer(box, dtype, rows * columns, 8).astype(np.int64).reshape(rows, columns)


def _expanded(table: Any, count: int) -> Any:
    """A table of (how many, value)."""
    if table[:, 0].sum() != count:
        raise _Unfamiliar
    return np.repeat(table[:, 1], table[:, 0])


def _chunk_offsets(tables: dict[bytes, memoryview]) -> Any:
    if b"stco" in tables:
        return _table(tables[b"stco"])[:, 0]
    return _table(tables[b"co64"], 1, ">u8")[:, 0]


def _timescale(header: memoryview) -> int:
    return struct.unpack_from(">I", header, 20 if header[0] else 12)[0]


def _from_tables(movie: memoryview) -> Packets:
    if any(kind == b"mvex" for kind, _ in _boxes(movie)):  # fragmented
        raise _Unfamiliar
    tracks = (dict(_boxes(box)) for kind, box in _boxes(movie) if kind == b"trak")
    track = next(track for track in tracks if bytes(dict(_boxes(track[b"mdia"]))[b"hdlr"][8:12]) == b"vide")
    media = dict(_boxes(track[b"mdia"]))
    tables = dict(_boxes(dict(_boxes(media[b"minf"]))[b"stbl"]))

    common_size, count = struct.unpack_from(">II", tables[b"stsz"], 4)
    if not 0 < count < _MOST_TABLE_BYTES // 4:
        raise _Unfamiliar
    sizes: Any
    if common_size:
        sizes = np.full(count, common_size)
    else:
        sizes = np.frombuffer(tables[b"stsz"], ">u4", count, 12).astype(np.int64)
    chunks = _chunk_offsets(tables)
    layout = _table(tables[b"stsc"], 3)
    per_chunk = _expanded(np.stack([np.diff([*layout[:, 0], len(chunks) + 1]), layout[:, 1]], 1), len(chunks))
    before = np.cumsum(sizes) - sizes
    offsets = before + _expanded(np.stack([per_chunk, chunks - before[np.cumsum(per_chunk) - per_chunk]], 1), count)

    durations = _expanded(_table(tables[b"stts"], 2), count)
    times = np.cumsum(durations) - durations
    if b"ctts" in tables:
        times += _expanded(_table(tables[b"ctts"], 2, ">i4"), count)
    keys = np.full(count, b"stss" not in tables)
    if b"stss" in tables:
        keys[_table(tables[b"stss"])[:, 0] - 1] = True
    start, length, delay = _edit(track, times)
    seconds = (times - start) / _timescale(media[b"mdhd"])
    movie_scale = _timescale(dict(_boxes(movie))[b"mvhd"]) if length or delay else 1
    edited = length / movie_scale if length else math.inf, delay / movie_scale
    [(kind, entry)] = _boxes(tables[b"stsd"][8:])
    return Packets(
        *_codec(kind, entry), offsets, sizes, seconds, keys, _colours(entry), _turns(track[b"tkhd"]), *edited
    )


def _edit(track: dict[bytes, memoryview], times: Any) -> tuple[int, int, int]:
    """The first time that is shown. Then, in the movie's units, for how long (0 is to the end) and after what delay."""
    edits = None
    if b"edts" in track:
        edits = dict(_boxes(track[b"edts"])).get(b"elst")
    if edits is None:
        return int(times.min()), 0, 0
    entries = list(struct.iter_unpack(">Qqi" if edits[0] else ">Iii", edits[8:]))
    shown = [(start, length) for length, start, _ in entries if start >= 0]
    if len(shown) != 1:
        raise _Unfamiliar
    first_length, first_start, _ = entries[0]
    if first_start < 0:  # An empty edit delays the track.
        return *shown[0], first_length
    return *shown[0], 0


def _turns(header: memoryview) -> int:
    """From the first row of the track's matrix."""
    cosine, sine = struct.unpack_from(">ii", header, 52 if header[0] else 40)
    return round(-math.atan2(sine, cosine) / (math.pi / 2)) % 4


def _colours(entry: memoryview) -> tuple[int, int] | None:
    for name, box in _boxes(entry[_VISUAL_ENTRY_BYTES:]):
        if name == b"colr" and bytes(box[:4]) in (b"nclx", b"nclc"):
            colour_range = 0
            if bytes(box[:4]) == b"nclx":
                colour_range = 1 + (box[10] >> 7)
            return struct.unpack_from(">H", box, 8)[0], colour_range
    return None


def _codec(kind: bytes, entry: memoryview) -> tuple[str, bytes, int, int]:
    width, height = struct.unpack_from(">HH", entry, 24)
    boxes = dict(_boxes(entry[_VISUAL_ENTRY_BYTES:]))
    if kind == b"mp4v":
        return "mpeg4", _mpeg4_configuration(boxes[b"esds"]), width, height
    return _CODECS[kind], b"".join(boxes.get(name, b"") for name in _CONFIGURATIONS), width, height


def _mpeg4_configuration(box: memoryview) -> bytes:
    """It is the third of three nested descriptors."""
    at = 4
    for tag, own_fields in ((3, 3), (4, 13), (5, 0)):
        if box[at] != tag:
            raise _Unfamiliar
        length, more = 0, True
        while more:
            at += 1
            length = length << 7 | box[at] & 0x7F
            more = bool(box[at] & 0x80)
        if tag == 4 and box[at + 1] != 0x20:  # another codec in the same wrapping
            raise _Unfamiliar
        at += 1 + own_fields
    return bytes(box[at : at + length])


def _demuxed(store: Store, path: str) -> Packets:
    try:
        with open_video(store.open(path), buffer_size=1 << 20) as container:
            stream = container.streams.video[0]
            found: list[Any] = []
            end_s = math.inf
            starts_late = False
            for packet in container.demux(stream):
                if packet.size and not found:
                    starts_late = packet.dts is not None and packet.dts > 0
                if packet.size and not found and store.read(path, packet.pos or 0, packet.size) != bytes(packet):
                    raise DatasetError(f"{store.locate(path)} is not an MP4 file, which LeRobot's videos are")
                if packet.size:
                    found.append((packet.pos, packet.size, float(packet.pts * stream.time_base), packet.is_keyframe))
                    if packet.is_discard and packet.pts > 0:
                        end_s = min(end_s, found[-1][2])
            context = stream.codec_context
            codec = context.name, context.extradata or b"", context.width, context.height
            colours = int(context.colorspace), int(context.color_range)
            container.seek(0)
            turns = round(next(container.decode(stream)).rotation / 90) % 4
        offsets, sizes, seconds, keys = map(np.array, zip(*found, strict=True))
    except DatasetError:
        raise
    except (av.FFmpegError, LookupError, TypeError, ValueError, AttributeError, StopIteration):
        raise DatasetError(f"{store.locate(path)} is not a video that can be read") from None
    delay_s = float(seconds.min()) if starts_late else 0
    return Packets(*codec, offsets, sizes, seconds - delay_s, keys, colours, turns, end_s - delay_s, delay_s)
