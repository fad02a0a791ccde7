"""Samples, bytes and tokens are what the user would count."""

import sys

import numpy as np
import pytest
import torch
from jobs import watched
from PIL import Image
from support import bench, cli, write
from warm import warm_processes  # noqa: F401

from dltui.probe.measure.sizes import size_of
from dltui.probe.measure.tokens import are_beside_images, tokens_in
from dltui.probe.measure.weighing import WIDTH

LANGUAGE = """
    import time, torch
    from torch.utils.data import DataLoader

    def padded(rows):
        time.sleep(0.004)
        ids = torch.nn.utils.rnn.pad_sequence(rows, batch_first=True)
        return {"input_ids": ids, "attention_mask": (ids > 0).long()}

    def flattened(rows):
        time.sleep(0.004)
        positions = torch.cat([torch.arange(len(each)) for each in rows])
        return {"input_ids": torch.cat(rows)[None], "position_ids": positions[None]}

    def loader(flat=False, times=1, rows=8):
        data = [torch.arange(1, 1 + times * length) for length in (10, 30) * 400]
        return DataLoader(data, rows, collate_fn=flattened if flat else padded)

    if __name__ == "__main__":
        train_loader = loader(flat=True)
        for batch in train_loader:
            pass
"""


@pytest.mark.parametrize(
    ("batch", "size"),
    [
        ((torch.zeros(4, 3, 8, 8), torch.zeros(4, dtype=torch.int64)), 4 * 3 * 64 * 4 + 32),
        ({"a": {"b": np.zeros((2, 5), np.uint8)}, "text": ["abc", "de"]}, 15),
        ([Image.new("RGB", (4, 5))] * 1000, 60_000),
        (torch.zeros(0, 3), 0),
    ],
)
def test_the_bytes_of_a_batch(batch, size):
    assert size_of(batch, WIDTH).bytes == size


def test_only_batches_of_tokens_have_tokens():
    ids = torch.tensor([[5, 6, 0, 0], [7, 8, 9, 3]])
    batch = {"input_ids": ids, "attention_mask": ids > 0}
    assert tokens_in(batch)[:2] == (6, 8)
    pairs = {f"{side}_{name}": each for side in ("chosen", "rejected") for name, each in batch.items()}
    assert tokens_in(pairs)[:2] == (12, 16)
    left = torch.arange(1, 257).view(4, 64) * (torch.arange(64) >= torch.tensor([[0], [32], [32], [32]]))
    assert tokens_in({"input_ids": left}) == tokens_in({"input_ids": left.flip(1)}) == (160, 256, 256)
    assert tokens_in({"input_ids": left[1:]}) == (96, 192, 96)
    assert tokens_in({"query": batch, "document": batch})[:2] == (12, 16)
    assert tokens_in({"input_ids": left, "attention_mask": (left == 0) * -1e9})[:2] == (160, 256)
    assert tokens_in({"input_ids": ids, "attention_mask": (ids > 0).float()})[:2] == (6, 8)
    captioned = {"input_ids": left, "pixel_values": torch.zeros(8, 3, 32, 32)}
    assert are_beside_images(captioned, tokens_in(captioned)) and not are_beside_images(batch, tokens_in(batch))
    assert tokens_in((torch.zeros(4, 3, 8, 8), torch.arange(4))) is None
    assert tokens_in((torch.zeros(4, 3, 64, 64), torch.zeros(4, 64, 64, dtype=torch.int64))) is None


@pytest.mark.slow
def test_padded_and_flattened_batches_have_the_same_samples_and_tokens():
    source = f"{write('language.py', LANGUAGE)}:loader"
    trials = bench(source, "--set", "flat=false,true", "--workers", 0, 1, "--calls", 30)
    trials += watched(sys.executable, "language.py")[1]
    for trial in trials:
        assert trial["samples"] == 8 * trial["calls"]
        assert trial["tokens_per_s"] == pytest.approx(20 * trial["samples_per_s"])
        assert trial["bytes_per_s"] == pytest.approx(16 * trial["tokens_per_s"] / (1 - trial["padding_share"]))
        assert trial["padding_share"] == pytest.approx(0 if trial["knobs"].get("flat", True) else 1 / 3, abs=1e-4)


@pytest.mark.slow
def test_the_flattening_collator_of_transformers():
    pytest.importorskip("transformers")
    code = """
        import torch, transformers
        rows = [{"input_ids": [7] * length} for length in (10, 30) * 400]
        loader = torch.utils.data.DataLoader(rows, 16, collate_fn=transformers.DataCollatorWithFlattening())
    """
    [trial] = bench(f"{write('flat.py', code)}:loader", "--calls", 20)
    assert trial["samples"] == 320 and trial["tokens_per_s"] == pytest.approx(20 * trial["samples_per_s"])


@pytest.mark.slow
def test_a_comparison_goes_by_tokens():
    source = f"{write('language.py', LANGUAGE)}:loader"
    cli("bench", source, "--calls", 40, "--set", "rows=16", "--json", "short.json")
    cli("bench", source, "--calls", 40, "--set", "rows=2", "--set", "times=400", "--json", "long.json")
    assert "tokens/s" in cli("compare", "short.json", "long.json", "--fail-under", 1).stdout
