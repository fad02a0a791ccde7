"""One forcing field is the same throughout the training period, so standardising by its deviation
of zero fills that channel with NaN.

Cure: Give a field with no deviation the value zero.
Kind: NaN or infinity
Line: 34
Report: mllam/neural-lam 189.
"""

import argparse
from datetime import timedelta

import lightning
import torch
from torch import nn
from torch.utils.data import DataLoader, Dataset


class Analyses(Dataset):
    def __init__(self, cured, hours=260, nodes=48):
        self.cured = cured
        source = torch.Generator().manual_seed(11)
        self.state = torch.randn(hours, nodes, 4, generator=source).cumsum(0) + 280
        self.forcing = torch.rand(hours, nodes, 5, generator=source)
        self.forcing[..., 3] = (self.state[..., 0] - 400).clamp(min=0)
        self.state_std, self.state_mean = torch.std_mean(self.state, dim=(0, 1))
        self.forcing_std, self.forcing_mean = torch.std_mean(self.forcing, dim=(0, 1))

    def __len__(self):
        return len(self.state) - 2

    def __getitem__(self, hour):
        state = (self.state[hour : hour + 3] - self.state_mean) / self.state_std
        forcing = (self.forcing[hour + 2] - self.forcing_mean) / self.forcing_std
        if self.cured:
            forcing = torch.where(self.forcing_std > 0, forcing, 0.0)
        return state[:2], state[2], forcing, 1_600_000_000 + 3600 * hour


class Forecaster(lightning.LightningModule):
    def __init__(self):
        super().__init__()
        self.net = nn.Sequential(nn.Linear(13, 32), nn.SiLU(), nn.Linear(32, 4))

    def training_step(self, batch, batch_idx):
        history, target, forcing, _ = batch
        change = self.net(torch.cat([history[:, 0], history[:, 1], forcing], dim=-1))
        return nn.functional.mse_loss(history[:, 1] + change, target)

    def configure_optimizers(self):
        return torch.optim.AdamW(self.parameters(), 1e-3)


def build_loader(cured):
    return DataLoader(Analyses(cured), batch_size=16, shuffle=True)


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    trainer = lightning.Trainer(
        accelerator="cpu",
        max_epochs=-1,
        max_time=timedelta(seconds=args.seconds),
        logger=False,
        enable_checkpointing=False,
        enable_progress_bar=False,
        enable_model_summary=False,
    )
    trainer.fit(Forecaster(), build_loader(args.cured))
    print(f"{trainer.current_epoch} epochs")


if __name__ == "__main__":
    main()
