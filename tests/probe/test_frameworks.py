"""Unedited scripts on the libraries that people train with."""

import importlib.util
import sys

import pytest
from jobs import watched
from support import write

pytestmark = pytest.mark.slow

LIGHTNING = """
    import lightning, torch
    from torch.utils.data import DataLoader, TensorDataset

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(3, 1)
        def training_step(self, batch):
            return self.layer(batch[0]).mean()
        def validation_step(self, batch):
            pass
        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)
        def train_dataloader(self):
            return DataLoader(TensorDataset(torch.ones(40, 3)), 4, shuffle=True, num_workers=1)
        def val_dataloader(self):
            return DataLoader(TensorDataset(torch.ones(12, 3)), 4)

    options = dict(logger=False, enable_checkpointing=False, enable_progress_bar=False)
    lightning.Trainer(max_epochs=2, accelerator="cpu", reload_dataloaders_every_n_epochs=1, **options).fit(Model())
"""
TRAINER = """
    import torch, transformers

    class Model(torch.nn.Linear):
        def forward(self, x, labels):
            return {"loss": (super().forward(x)[:, 0] - labels).square().mean()}

    def rows(count):
        return [{"x": torch.ones(3), "labels": 1.0} for _ in range(count)]

    arguments = transformers.TrainingArguments(
        "out", num_train_epochs=2, per_device_train_batch_size=4, per_device_eval_batch_size=4, eval_strategy="epoch",
        save_strategy="no", dataloader_num_workers=1, use_cpu=True, report_to=[], disable_tqdm=True,
    )
    transformers.Trainer(Model(3, 1), arguments, train_dataset=rows(40), eval_dataset=rows(12)).train()
"""
STREAMING = """
    import json, datasets
    from torch.utils.data import DataLoader

    for shard in "ab":
        open(f"{shard}.jsonl", "w").write("".join(json.dumps({"text": "word"}) + "\\n" for _ in range(20)))
    rows = datasets.load_dataset("json", data_files=["a.jsonl", "b.jsonl"], split="train", streaming=True)
    train_loader = DataLoader(rows, 4, num_workers=2)
    for epoch in range(2):
        assert sum(len(batch["text"]) for batch in train_loader) == 40
"""
WEBDATASET = """
    import webdataset

    for shard in "ab":
        with webdataset.TarWriter(f"{shard}.tar") as tar:
            for number in range(20):
                tar.write({"__key__": f"{shard}{number}", "cls": number})
    shards = webdataset.WebDataset(["a.tar", "b.tar"], shardshuffle=False).decode().to_tuple("cls").batched(4)
    train_loader = webdataset.WebLoader(shards, batch_size=None, num_workers=2)
    for epoch in range(2):
        assert sum(len(labels) for labels, in train_loader) == 40
"""
PREPARED = """
    import accelerate, torch
    from torch.utils.data import DataLoader, Subset, TensorDataset

    data = TensorDataset(torch.rand(120, 2))
    train_loader = DataLoader(Subset(data, range(80)), 4, shuffle=True)
    val_loader = DataLoader(Subset(data, range(80, 104)), 4)
    predict_loader = DataLoader(data, 4, sampler=range(20))
    test_loader = DataLoader(data, 4, sampler=range(104, 120))
    for each in accelerate.Accelerator(cpu=True).prepare(train_loader, val_loader, predict_loader, test_loader):
        list(each)
"""
ACCELERATE = ["-m", "accelerate.commands.launch", "--cpu", "--num_processes", "1"]


# Each loader's warm-up is left out: three batches, or the four that two workers load ahead.
# Lightning's sanity check is the validation's warm-up. It comes first, and yet the training is trial 1.
@pytest.mark.parametrize(
    ("library", "launcher", "script", "expected"),
    [
        ("lightning", [], LIGHTNING, {"train": 80 - 12, "val": 24}),
        ("transformers", ACCELERATE, TRAINER, {"train": 80 - 12, "val": 24 - 12}),
        ("accelerate", [], PREPARED, {"train": 80 - 12, "val": 24 - 12, "predict": 20 - 12, "test": 16 - 12}),
        ("datasets", [], STREAMING, {"train": 80 - 16}),
        ("webdataset", [], WEBDATASET, {"train": 80 - 16}),
    ],
    ids=lambda value: value if isinstance(value, str) and value.isalpha() else "",
)
def test_each_loader_is_found_named_and_counted(library, launcher, script, expected):
    if not all(map(importlib.util.find_spec, [library, *["accelerate"] * bool(launcher)])):
        pytest.skip(f"{library} is not installed")
    done, trials = watched(sys.executable, *launcher, write("fit.py", script))
    assert [(trial["loader"].split()[0], trial["samples"]) for trial in trials] == list(expected.items())
    assert all("fit.py" in trial["loader"] for trial in trials) and "probe met" not in done.stderr
