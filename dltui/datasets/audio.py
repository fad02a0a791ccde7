"""Sound as one channel at one rate."""

from __future__ import annotations

import io
import random
from dataclasses import dataclass
from typing import Any

import numpy as np

from dltui.datasets.libraries import library
from dltui.probe.measure.spans import span


def is_audio(data: bytes) -> bool:
    is_mp3 = data[:3] == b"ID3" or (len(data) > 1 and data[0] == 0xFF and data[1] & 0xE6 == 0xE2)
    is_marked = data[:4] in (b"fLaC", b"OggS", b"NIST", b".snd", b"caff")
    return is_mp3 or is_marked or data[8:12] in (b"WAVE", b"AIFF", b"AIFC")


@dataclass(frozen=True)
class AudioDecoder:
    sample_rate: int
    max_seconds: float

    def decode(self, source: str | bytes) -> Any:
        """Of a longer recording only a random stretch is decoded."""
        soundfile = library("soundfile", "audio")
        with span("decode"), soundfile.SoundFile(io.BytesIO(source) if isinstance(source, bytes) else source) as file:
            rate, most = file.samplerate, max(1, int(self.max_seconds * file.samplerate))
            if file.frames > most and file.seekable():
                file.seek(random.randrange(file.frames - most + 1))
            channels = file.read(most, dtype="float32", always_2d=True)
            if not len(channels):
                raise ValueError("it holds no sound")
            # A product is many times faster than a mean along so short an axis.
            mono = (
                channels[:, 0]
                if file.channels == 1
                else channels @ np.full(file.channels, 1 / file.channels, "float32")
            )
        return self.resampled(mono, rate)

    def resampled(self, mono: Any, rate: int) -> Any:
        mono = mono[: max(1, int(self.max_seconds * rate))]
        if rate == self.sample_rate:
            return mono
        with span("resample"):
            return library("soxr", "audio").resample(mono, rate, self.sample_rate)
