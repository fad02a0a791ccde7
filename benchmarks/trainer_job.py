"""The Hugging Face Trainer with its defaults, on slow storage. It prints each step, and a digest of its weights."""

import hashlib
import time

import torch
from transformers import (
    BertConfig,
    BertForSequenceClassification,
    Trainer,
    TrainerCallback,
    TrainingArguments,
    set_seed,
)

_READ_S = 0.01
_DEVICE_S = 0.015


class Remote(torch.utils.data.Dataset):
    def __len__(self):
        return 1600

    def __getitem__(self, index):
        time.sleep(_READ_S)
        return {"input_ids": [(index * at) % 97 for at in range(1, 17)], "labels": index % 2}


class Device(TrainerCallback):
    """A sleep stands for the GPU."""

    def on_step_end(self, *_, **__):
        time.sleep(_DEVICE_S)
        print("STEP")


def main():
    set_seed(0)
    torch.set_num_threads(1)  # as a job on a GPU hardly uses more
    config = BertConfig(vocab_size=97, hidden_size=16, num_hidden_layers=1, num_attention_heads=1, intermediate_size=32)
    model = BertForSequenceClassification(config)
    Trainer(model, TrainingArguments("out", report_to="none"), train_dataset=Remote(), callbacks=[Device()]).train()
    weights = b"".join(each.detach().cpu().numpy().tobytes() for each in model.parameters())
    print("WEIGHTS", hashlib.sha256(weights).hexdigest())


if __name__ == "__main__":
    main()
