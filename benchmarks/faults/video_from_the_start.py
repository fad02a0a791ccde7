"""To reach a clip, the video is decoded from its first frame.

Cure: seek to the keyframe before the clip.
Report: meta-pytorch/torchcodec 703; apache/paimon 9757.
"""

import av
import numpy as np
import torch
from _job import Job
from torch.utils.data import DataLoader, Dataset

CAUSES = ["read_amplification", "slow_call", "cpu_saturated"]
CURE = r"seek|key.?frame|extract.*frames"

job = Job()

FRAMES = 1200
RATE = 25
CLIP = 4
path = str(job.folder / "video.mp4")
with av.open(path, "w") as output:
    track = output.add_stream("mpeg4", RATE, width=192, height=144, gop_size=10, bit_rate=800_000)
    scene = np.asarray(job.photo(192 + FRAMES, 144))
    for left in range(FRAMES):
        output.mux(track.encode(av.VideoFrame.from_ndarray(scene[:, left : left + 192].copy(), format="rgb24")))
    output.mux(track.encode())


class Clips(Dataset):
    def __len__(self):
        return FRAMES - CLIP

    def __getitem__(self, index):
        frames = []
        with av.open(path) as container:
            stream = container.streams.video[0]
            stream.thread_count = 1
            if job.cured:
                container.seek(int(index / RATE / stream.time_base), stream=stream)
            for frame in container.decode(stream):  # at fault
                if round(frame.time * RATE) >= index:
                    frames.append(frame.to_ndarray())
                if len(frames) == CLIP:
                    break
        return torch.from_numpy(np.stack(frames))


train_loader = DataLoader(Clips(), batch_size=8, shuffle=True, num_workers=2, persistent_workers=True)
for _epoch in job.epochs():
    for clips in train_loader:
        job.step(len(clips), 0.1)
        if job.over:
            break
job.report()
