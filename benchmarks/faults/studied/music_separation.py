"""Every excerpt is decoded from AAC streams in an MP4 file, which costs far more than the step.

Cure: convert the stems to WAV once and read the excerpts from those.
Report: sigsep/open-unmix-pytorch 3.
"""

import argparse
import itertools
import json
import random
import tempfile
import time
from pathlib import Path

import av
import numpy as np
import soundfile as sf
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.05
RATE = 44_100
TRACK_S, EXCERPT_S = 8, 5
STEMS = ("vocals", "drums", "bass", "other")


def make_data(root, cured):
    clock = np.arange(TRACK_S * RATE) / RATE
    wave = np.stack([0.3 * np.sin(2 * np.pi * pitch * clock) for pitch in (220, 330)]).astype(np.float32)
    wave += 0.05 * np.random.default_rng(0).standard_normal(wave.shape, dtype=np.float32)
    if cured:
        sf.write(root / "master", wave.T, RATE, format="WAV", subtype="FLOAT")
    else:
        with av.open(str(root / "master"), "w", format="mp4") as output:
            stream = output.add_stream("aac", rate=RATE, layout="stereo", options={"aac_coder": "fast"})
            stream.bit_rate = 256_000
            frame = av.AudioFrame.from_ndarray(wave, format="fltp", layout="stereo")
            frame.sample_rate, frame.pts = RATE, 0
            output.mux(stream.encode(frame))
            output.mux(stream.encode(None))
    content = (root / "master").read_bytes()
    for track, stem in itertools.product(range(4), STEMS):
        (root / f"{track}_{stem}.{'wav' if cured else 'mp4'}").write_bytes(content)


class Songs(Dataset):
    def __init__(self, root, cured):
        self.root, self.cured = root, cured

    def __len__(self):
        return 20_000

    def excerpt(self, stem):
        path = self.root / f"{random.randrange(4)}_{stem}"
        offset, length = random.uniform(0, TRACK_S - EXCERPT_S - 1), EXCERPT_S * RATE
        if self.cured:
            return sf.read(f"{path}.wav", frames=length, start=int(offset * RATE), dtype="float32")[0]
        with av.open(f"{path}.mp4") as source:  # at fault
            source.seek(int(offset * av.time_base))  # at fault
            frames = itertools.islice(source.decode(audio=0), length // 1024 + 2)  # at fault
            pieces = [frame.to_ndarray() for frame in frames]  # at fault
        return np.concatenate(pieces, axis=1)[:, :length].T

    def __getitem__(self, index):
        stems = [self.excerpt(stem) for stem in STEMS]
        return sum(stems), stems[0]


def make_loader(root, cured):
    return DataLoader(Songs(root, cured), batch_size=2, num_workers=1)


def train(loader, seconds):
    seen, start = 0, time.perf_counter()
    while True:
        for batch in loader:
            time.sleep(STEP_S)
            seen += len(batch[0])
            elapsed = time.perf_counter() - start
            if elapsed >= seconds:
                return seen / elapsed


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--cured", action="store_true")
    parser.add_argument("--seconds", type=float, default=8)
    args = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        root = Path(folder)
        make_data(root, args.cured)
        rate = train(make_loader(root, args.cured), args.seconds)
    print(json.dumps({"samples_per_s": round(rate, 1)}))


if __name__ == "__main__":
    main()
