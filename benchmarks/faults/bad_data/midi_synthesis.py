"""Every segment's note events are padded to the model's longest input, so about nine tokens in
ten are padding.

Cure: Pad to the longest segment of the batch.
Kind: excessive padding
Line: 33
Report: yoyolicoris/music-spectrogram-diffusion-pytorch 35.
"""

import argparse
import time

import torch
from torch import nn
from torch.utils.data import DataLoader

CONTEXT = 256


def make_segments(count=160):
    source = torch.Generator().manual_seed(21)
    lengths = torch.randint(20, 33, (count,), generator=source).tolist()
    return [
        (torch.randint(1, 130, (length,), generator=source), torch.randn(6, 16, generator=source)) for length in lengths
    ]


class Collator:
    def __init__(self, cured):
        self.cured = cured

    def __call__(self, segments):
        width = max(len(events) for events, _ in segments) if self.cured else CONTEXT
        tokens = [nn.functional.pad(events, (0, width - len(events))) for events, _ in segments]
        return torch.stack(tokens), torch.stack([mel for _, mel in segments])


class Synthesiser(nn.Module):
    def __init__(self):
        super().__init__()
        self.events = nn.Embedding(130, 16, padding_idx=0)
        self.attention = nn.MultiheadAttention(16, 2, batch_first=True)

    def forward(self, midi, noisy):
        memory = self.events(midi)
        return noisy + self.attention(noisy, memory, memory, key_padding_mask=midi == 0)[0]


def build_loader(cured):
    return DataLoader(make_segments(), 8, shuffle=True, collate_fn=Collator(cured))


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    loader, model = build_loader(args.cured), Synthesiser()
    optimizer = torch.optim.Adam(model.parameters(), 1e-3)
    end, epoch = time.monotonic() + args.seconds, 0
    while time.monotonic() < end:
        for midi, mel in loader:
            loss = nn.functional.l1_loss(model(midi, mel + torch.randn_like(mel)), mel)
            optimizer.zero_grad()
            loss.backward()
            optimizer.step()
        epoch += 1
    print(f"{epoch} epochs, loss {loss.item():.3f}")


if __name__ == "__main__":
    main()
