"""Every frame is fetched by seeking in a compressed video, which decodes many frames to deliver one.

Cure: extract the frames to JPEG files once and read those.
Report: shijieS/DMMN 4.
"""

import argparse
import json
import tempfile
import time
from pathlib import Path

import av
import cv2
import numpy as np
from torch.utils.data import DataLoader, Dataset

STEP_S = 0.05
FRAMES, WIDTH, HEIGHT, CLIP = 200, 480, 272, 4


def make_data(root, cured):
    rng = np.random.default_rng(0)
    street = cv2.resize(rng.integers(0, 255, (17, 30, 3), dtype=np.uint8), (WIDTH, HEIGHT))
    frames = (np.roll(street, 2 * number, axis=1) for number in range(FRAMES))
    if cured:
        for number, frame in enumerate(frames):
            cv2.imwrite(str(root / f"{number}.jpg"), frame)
        return
    with av.open(str(root / "camera.avi"), "w") as output:
        stream = output.add_stream("mpeg4", rate=25, options={"g": "250", "b": "2M"})
        stream.width, stream.height = WIDTH, HEIGHT
        for frame in frames:
            output.mux(stream.encode(av.VideoFrame.from_ndarray(frame, format="bgr24")))
        output.mux(stream.encode(None))


class Junction(Dataset):
    def __init__(self, root, cured):
        self.root, self.cured, self.camera = root, cured, None

    def __len__(self):
        return 20_000

    def frame(self, number):
        if self.cured:
            return cv2.imread(str(self.root / f"{number}.jpg"))
        if self.camera is None:
            self.camera = cv2.VideoCapture(str(self.root / "camera.avi"))
        self.camera.set(cv2.CAP_PROP_POS_FRAMES, number)  # at fault
        return self.camera.read()[1]  # at fault

    def __getitem__(self, index):
        first = index % (FRAMES - 2 * CLIP)
        return np.stack([cv2.resize(self.frame(first + 2 * i), (128, 128)) for i in range(CLIP)]), first


def make_loader(root, cured):
    cv2.setNumThreads(0)
    return DataLoader(Junction(root, cured), batch_size=4, shuffle=True, num_workers=2)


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
