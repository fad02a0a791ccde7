"""The turn lengths assume a tokenizer that adds a start token, and this one adds none. The
lengths then fail to add up, and the fallback masks the whole conversation.

Cure: Count the turns in the way that suits the model's tokenizer.
Kind: labels all ignored
Line: 38, 48
Report: haotian-liu/LLaVA 1706 (and 1166; here without the images).
"""

import argparse
import os
import random
import tempfile
import time

os.environ["HF_HUB_OFFLINE"] = "1"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"

import torch
from tokenizers import Tokenizer, models, pre_tokenizers
from torch.nn.utils.rnn import pad_sequence
from transformers import LlamaConfig, LlamaForCausalLM, Trainer, TrainerCallback, TrainingArguments

IGNORE = -100
WORDS = ["<pad>", "<unk>", "USER", "ASSISTANT", "END"] + [f"w{n}" for n in range(120)]


def make_chats(count=160):
    rng = random.Random(2)

    def say(low, high):
        return " ".join(rng.choices(WORDS[5:], k=rng.randint(low, high)))

    return [[(say(14, 18), say(1, 3)) for _ in range(2)] for _ in range(count)]


def encode_chat(turns, tokenizer, cured):
    lead = 0 if cured else 1
    rounds = [f"USER {question} ASSISTANT {answer} END" for question, answer in turns]
    ids = tokenizer.encode(" ".join(rounds)).ids
    labels = list(ids)
    cursor = lead
    for text, (question, _) in zip(rounds, turns, strict=True):
        prompt = len(tokenizer.encode(f"USER {question} ASSISTANT").ids) - lead
        labels[cursor : cursor + prompt] = [IGNORE] * prompt
        cursor += len(tokenizer.encode(text).ids) - lead
    if cursor != len(ids):
        labels = [IGNORE] * len(ids)
    return {"input_ids": torch.tensor(ids), "labels": torch.tensor(labels)}


class Chats(torch.utils.data.Dataset):
    def __init__(self, cured):
        self.chats, self.cured = make_chats(), cured
        self.tokenizer = Tokenizer(models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>"))
        self.tokenizer.pre_tokenizer = pre_tokenizers.WhitespaceSplit()

    def __len__(self):
        return len(self.chats)

    def __getitem__(self, index):
        return encode_chat(self.chats[index], self.tokenizer, self.cured)


def collate(chats):
    ids = pad_sequence([chat["input_ids"] for chat in chats], batch_first=True)
    labels = pad_sequence([chat["labels"] for chat in chats], True, IGNORE)
    return {"input_ids": ids, "labels": labels, "attention_mask": ids.ne(0)}


class Deadline(TrainerCallback):
    def __init__(self, seconds):
        self.seconds = seconds

    def on_train_begin(self, args, state, control, **kwargs):
        self.end = time.monotonic() + self.seconds

    def on_step_end(self, args, state, control, **kwargs):
        control.should_training_stop = time.monotonic() > self.end


def main():
    parser = argparse.ArgumentParser()
    parser.add_argument("--seconds", type=float, default=8)
    parser.add_argument("--cured", action="store_true")
    args = parser.parse_args()
    torch.set_num_threads(1)
    config = LlamaConfig(
        vocab_size=len(WORDS),
        hidden_size=16,
        intermediate_size=32,
        num_hidden_layers=1,
        num_attention_heads=2,
        pad_token_id=0,
    )
    with tempfile.TemporaryDirectory() as folder:
        settings = TrainingArguments(
            folder,
            per_device_train_batch_size=16,
            num_train_epochs=100_000,
            use_cpu=True,
            report_to="none",
            save_strategy="no",
            logging_steps=200,
            disable_tqdm=True,
        )
        Trainer(
            LlamaForCausalLM(config),
            settings,
            data_collator=collate,
            train_dataset=Chats(args.cured),
            callbacks=[Deadline(args.seconds)],
        ).train()


if __name__ == "__main__":
    main()
