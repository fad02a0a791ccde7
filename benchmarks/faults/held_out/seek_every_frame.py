"""OpenCV is told the position of every frame of a clip, and each time decodes again from a key frame.

Cure: seek once for a clip, and read on from there.
Report: justadudewhohacks/opencv4nodejs 726.
"""

import cv2
import numpy as np
import torch
from _job import Job
from torch.utils.data import DataLoader, Dataset

CAUSES = ["read_amplification", "slow_call", "cpu_saturated"]
CURE = r"seek.*once|sequential|consecutive|in order|grab\(|extract.*frames|key.?frame"

job = Job()

cv2.setNumThreads(0)
FRAMES, CLIP = 600, 16
path = str(job.folder / "walk.mp4")
scene = np.asarray(job.photo(320 + FRAMES, 240))
writer = cv2.VideoWriter(path, cv2.VideoWriter_fourcc(*"mp4v"), 30, (320, 240))
for left in range(FRAMES):
    writer.write(np.ascontiguousarray(scene[:, left : left + 320]))
writer.release()


class Clips(Dataset):
    video = None

    def __len__(self):
        return FRAMES - CLIP

    def __getitem__(self, index):
        if self.video is None:
            self.video = cv2.VideoCapture(path, cv2.CAP_FFMPEG, [cv2.CAP_PROP_N_THREADS, 1])
        frames = []
        for position in range(index, index + CLIP):
            if position == index or not job.cured:
                self.video.set(cv2.CAP_PROP_POS_FRAMES, position)  # at fault
            frames.append(self.video.read()[1][:64, :64])
        return torch.from_numpy(np.stack(frames))


train_loader = DataLoader(Clips(), batch_size=8, shuffle=True, num_workers=2, persistent_workers=True)
for _epoch in job.epochs():
    for clips in train_loader:
        job.step(len(clips), 0.1)
        if job.over:
            break
job.report()
