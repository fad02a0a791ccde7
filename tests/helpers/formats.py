"""Small files of each format, and reading them in this process as a trial would."""

import io
import sys
import tarfile
from pathlib import Path
from unittest import mock

import numpy as np
import soundfile
from PIL import Image

from dltui.model.reading import Reading
from dltui.probe.measure import spans
from dltui.sources.resolving import resolve
from dltui.workloads import Context


def picture(form="JPEG", size=(40, 30), mode="RGB"):
    Image.effect_noise(size, 50).convert(mode).save(data := io.BytesIO(), form)
    return data.getvalue()


def tone(rate=8000, seconds=0.5, channels=1, form="WAV", hertz=440):
    wave = 0.5 * np.sin(2 * np.pi * hertz * np.arange(int(rate * seconds)) / rate)
    soundfile.write(data := io.BytesIO(), np.stack([wave] * channels, axis=1), rate, format=form)
    return data.getvalue()


def put(name, data):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_bytes(data.encode() if isinstance(data, str) else data)
    return name


def shard(name, files, mode="w"):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with tarfile.open(name, mode, format=tarfile.USTAR_FORMAT) as archive:
        for member, data in files.items():
            info = tarfile.TarInfo(member)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return name


def numbered_pictures(numbers):
    return {f"{n:04}.{ending}": data for n in numbers for ending, data in (("jpg", picture()), ("cls", b"%d" % n))}


class Epoch:
    """One pass over a source, in order and without workers unless the settings say otherwise."""

    def __init__(self, text, **settings):
        source, self.said, self.failures = resolve(str(text)), [], []
        known = {knob.name for knob in source.knobs}
        usual = {"workers": 0, "shuffle": False, "buffer_size": 1, "image_size": 8}
        given = {name: value for name, value in usual.items() if name in known} | settings
        Path(".scratch").mkdir(exist_ok=True)
        context = Context(source.location, Path(".scratch").absolute(), None, lambda _: None, self.said.append, given)
        context.declare(*source.knobs)
        reporter = mock.Mock(add_failure=lambda stage, error, index, path: self.failures.append(f"{path}: {error}"))
        with mock.patch.dict(spans.note_failure.__globals__, active_reporter=self._only_for_failures(reporter)):
            self.kind, body = source.kind.name, __import__(source.kind.body, fromlist=["build"])
            self.workload = body.build(context)
            self.reading = Reading.of(self.workload.detail, context.described)
            self.batches = list(self.workload.iterable)
        self.failures = list(dict.fromkeys(self.failures))

    @staticmethod
    def _only_for_failures(reporter):
        return lambda: reporter if sys._getframe(1).f_code is spans.note_failure.__code__ else None

    def __getitem__(self, name):
        fields = (batch[name] for batch in self.batches if name in batch)
        return [row for each in fields for row in (each if isinstance(each, list) else each.tolist())]

    @property
    def samples(self):
        return sum(map(self.workload.count, self.batches))
