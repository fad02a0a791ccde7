"""Sound as one channel at one rate."""

from __future__ import annotations

import contextlib
import io
import os
import random
import re
from dataclasses import dataclass
from typing import Any

import numpy as np

from dltui.datasets.libraries import library
from dltui.datasets.lining_up import Roles, samples_of
from dltui.probe.measure.spans import span

_MIXTURE = re.compile(r"(?i)(?<![a-z])(mix(ture|ed)?s?|noisy|reverb(erant)?|accompaniment)(?![a-z])")
_SAMPLES_LOOKED_AT = 4


def is_audio(data: bytes) -> bool:
    is_mp3 = data[:3] == b"ID3" or (len(data) > 1 and data[0] == 0xFF and data[1] & 0xE6 == 0xE2)
    is_marked = data[:4] in (b"fLaC", b"OggS", b"NIST", b".snd", b"caff")
    return is_mp3 or is_marked or data[8:12] in (b"WAVE", b"AIFF", b"AIFC")


def are_stems(root: str, roles: Roles) -> bool:
    """Whether the files of a sample are equally long, and either one is a mixture or each sample has its own folder."""
    samples = samples_of(roles)[:_SAMPLES_LOOKED_AT]
    lengths = []
    for names in samples:
        with contextlib.suppress(RuntimeError, OSError):  # A broken file is named when it is loaded.
            lengths.append({library("soundfile", "audio").info(os.path.join(root, name)).frames for name in names})
    if not lengths or any(len(each) > 1 for each in lengths):
        return False
    if any(map(_MIXTURE.search, roles)):
        return True
    # Where all recordings are cut to one length, it proves nothing.
    return len(set(map(os.path.dirname, samples[0]))) == 1 and len(set[int]().union(*lengths)) > 1


@dataclass(frozen=True)
class AudioDecoder:
    sample_rate: int
    max_seconds: float

    def decode(self, source: str | bytes, position: float | None = None) -> Any:
        """Of a longer recording only a stretch is decoded: at this `position` from 0 to 1, or at a random one."""
        soundfile = library("soundfile", "audio")
        with span("decode"), soundfile.SoundFile(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
            rate = file.samplerate
            most = max(1, int(self.max_seconds * file.samplerate))
            if file.frames > most and file.seekable():
                if position is None:
                    position = random.random()
                file.seek(int(position * (file.frames - most + 1)))
            channels = file.read(most, dtype="float32", always_2d=True)
            if not len(channels):
                raise ValueError("it holds no sound")
            if file.channels == 1:
                mono = channels[:, 0]
            else:
                # A product is many times faster than a mean along so short an axis.
                mono = channels @ np.full(file.channels, 1 / file.channels, "float32")
        return self.resampled(mono, rate)

    def resampled(self, mono: Any, rate: int) -> Any:
        mono = mono[: max(1, int(self.max_seconds * rate))]
        if rate == self.sample_rate:
            return mono
        with span("resample"):
            return library("soxr", "audio").resample(mono, rate, self.sample_rate)
