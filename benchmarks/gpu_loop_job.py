"""A training on CUDA with no loader. Its loop reads each batch itself, and then waits for the GPU."""

import time

import numpy as np
import torch

_WIDTH = 8192


def get_batch(rows):
    time.sleep(0.03)
    return torch.from_numpy(np.stack([rows[at] for at in np.random.randint(len(rows), size=_WIDTH)])).cuda()


def main():
    rows = np.ones((64, 16), np.float32)
    layers = [torch.nn.Linear(_WIDTH, _WIDTH) for _ in range(2)]
    model = torch.nn.Sequential(torch.nn.Linear(16, _WIDTH), *layers).cuda()
    optimizer = torch.optim.SGD(model.parameters(), 1e-6)
    while True:
        batch = get_batch(rows)  # line: batch
        loss = model(batch).square().mean()
        optimizer.zero_grad()
        loss.backward()
        optimizer.step()
        print("STEP", loss.item(), flush=True)


if __name__ == "__main__":
    main()
