"""What the probe makes of a batch for the Batch tab, and that the batch and the job do not notice."""

import base64
import collections
import dataclasses
import gc
import json
import random
import sys
import weakref
from types import SimpleNamespace

import numpy as np
import pytest
import torch
from PIL import Image
from torch.overrides import TorchFunctionMode
from torch.utils._python_dispatch import TorchDispatchMode

from dltui.probe.measure.batches import count_samples
from dltui.probe.measure.loader_meter import LoaderMeter
from dltui.probe.preview import previewer
from dltui.probe.preview.fields import fields_in
from dltui.probe.preview.vocabularies import TokenizerFinder
from dltui.probe.transport.reporter import Reporter
from dltui.protocol.previews import NOT_FINITE, WHITE
from dltui.protocol.wire import encode


def looked_at(batch, samples=None, roots=(), **wish):
    """The fields by name, as they reach the engine."""
    wish = {"field": None, "first_row": 0, "pixels": 32, **wish}
    fields, _ = fields_in(batch, samples or count_samples(batch), wish, TokenizerFinder(lambda: list(roots)))
    return {field["name"]: field for field in json.loads(encode({"fields": fields}))["fields"]}


def pixels_of(picture):
    pixels = np.frombuffer(base64.b64decode(picture["pixels"]), np.uint8)
    return pixels.reshape(picture["height"], picture["width"], -1)


def ends(field):
    return field["range"]["low"], field["range"]["high"]


def red_above_blue():
    image = torch.zeros(2, 3, 16, 24)
    image[:, 0, :8], image[:, 2, 8:] = 1, 1
    return image


@pytest.mark.parametrize(
    "change",
    [
        lambda image: image,
        lambda image: image.permute(0, 2, 3, 1),
        lambda image: image.contiguous(memory_format=torch.channels_last).bfloat16(),
        lambda image: ((image - 0.45) / 0.22).requires_grad_(),
        lambda image: (image * 255).byte().permute(0, 2, 3, 1).numpy(),
        lambda image: image[:, None].expand(2, 6, 3, 16, 24),
        lambda image: image[:, :, None].expand(2, 3, 6, 16, 24),
        lambda image: [image[0], image[1, :, 2:-2], image[1, :, :, :9], image[0]],
        lambda image: [Image.fromarray((each * 255).byte().permute(1, 2, 0).numpy()) for each in image],
    ],
    ids=["chw", "hwc", "bfloat16", "normalised", "uint8", "frames", "colours first", "sizes", "pillow"],
)
def test_a_picture_comes_out_upright_and_in_its_colours(change):
    [field] = looked_at({"image": change(red_above_blue())}).values()
    for picture in field["rows"][1]["pictures"]:
        pixels = pixels_of(picture)
        assert pixels[0, 0].tolist() == [WHITE, 0, 0] and pixels[-1, -1].tolist() == [0, 0, WHITE]


def test_masks_volumes_dark_pictures_and_sound():
    volume = torch.arange(40.0).reshape(1, 1, 40, 1, 1).expand(2, 1, 40, 16, 16)
    sound = torch.cat([torch.sin(torch.arange(8000.0)), torch.zeros(8000)]).expand(2, 1, -1)
    mask = torch.arange(16).expand(2, 16, 16) // 8 * 5
    fields = looked_at({"volume": volume, "mask": mask, "dark": red_above_blue() / 10, "sound": sound})
    assert [each["place"] for each in fields["volume"]["rows"][0]["pictures"]] == [
        f"slice {at}" for at in (5, 15, 25, 35)
    ]
    assert fields["mask"]["has_classes"] and set(pixels_of(fields["mask"]["rows"][0]["pictures"][0]).flat) == {0, 5}
    assert pixels_of(fields["dark"]["rows"][0]["pictures"][0]).max() == 25
    highs = fields["sound"]["rows"][0]["wave"]["highs"]
    assert min(highs[:80]) > 0.9 and max(highs[80:]) == 0


def test_nan_is_counted_placed_and_drawn_even_where_numpy_would_raise():
    image = red_above_blue()
    image[1, :, :4], image[1, 0, 9, 9] = torch.nan, torch.inf
    with np.errstate(all="raise"):
        field = looked_at(image)["batch"]
    found = field["range"]
    assert (found["nans"], found["infinities"], found["first_bad_row"], ends(field)) == (288, 1, 1, (0, 1))
    assert pixels_of(field["rows"][1]["pictures"][0])[0, 0, 0] == NOT_FINITE


@pytest.mark.filterwarnings("ignore")
def test_values_that_cannot_be_drawn_keep_their_shape_and_type():
    class Computed:
        def __getattr__(self, name):
            pytest.fail("the job's code ran")

    freed = torch.ones(1 << 20)[1 << 19 :]
    freed.untyped_storage().resize_(0)
    batch = {
        "freed": freed,
        "device": torch.empty(4, 8, device="meta"),
        "sparse": (torch.eye(4) * 3).to_sparse(),
        "nested": torch.nested.nested_tensor([torch.ones(2), torch.full((3,), 2.0)]),
        "complex": torch.ones(4, dtype=torch.complex64),
        "long": np.ones(4, np.longdouble),
        "empty": torch.ones(4, 0),
        "computed": Computed(),
        "none": None,
    }
    fields = looked_at(batch, 4)
    assert [fields["device"][key] for key in ("shape", "dtype", "bytes", "remark")] == [
        [4, 8],
        "float32",
        128,
        "on meta",
    ]
    assert (ends(fields["sparse"]), ends(fields["nested"])) == ((3, 3), (1, 2))
    assert [fields[name]["remark"] for name in ("sparse", "nested", "complex")] == ["sparse", "nested", "not read"]
    assert fields["freed"]["range"] is None
    assert list(fields) == list(batch) and fields["computed"]["dtype"] == "Computed"


def test_containers_are_taken_apart_by_field_and_by_sample():
    @dataclasses.dataclass
    class Inputs:
        points: torch.Tensor

    class Graph:
        def __init__(self):
            self._store = {"edges": torch.zeros(2, 7)}

    pair = collections.namedtuple("Pair", "left right")(torch.zeros(2), torch.ones(2))
    targets = [{"boxes": torch.ones(count, 4), "file": f"{count}.jpg"} for count in (1, 3)]
    words = [["a", "b"], ["c"]]
    fields = looked_at([Inputs(torch.zeros(2, 3)), Graph(), pair, targets, words, np.array(["x", "y"])], 2)
    assert {name: field["shape"] for name, field in fields.items()} == {
        "batch[0].points": [2, 3],
        "batch[1].edges": [2, 7],
        "batch[2].left": [2],
        "batch[2].right": [2],
        "batch[3][:].boxes": [2, None, 4],
        "batch[3][:].file": [2],
        "batch[4]": [2],
        "batch[5]": [2],
    }
    texts = [fields[name]["rows"][1]["runs"][0]["text"] for name in ("batch[3][:].file", "batch[4]", "batch[5]")]
    assert texts == ["3.jpg", "['c']", "y"]


def test_a_later_page_of_rows_can_be_asked_for():
    fields = looked_at({"number": torch.arange(100), "name": [str(each) for each in range(100)]}, first_row=96)
    assert [row["numbers"] for row in fields["number"]["rows"]] == [[96], [97], [98], [99]]
    assert [row["runs"][0]["text"] for row in fields["name"]["rows"]] == ["96", "97", "98", "99"]


def test_a_huge_batch_gives_a_small_preview_that_says_what_it_left_out():
    huge = torch.arange(4096.0).expand(64, 16, 3, 4096, 4096)
    batch = {"huge": huge, "text": ["word " * 10**5] * 64, **{f"f{at}": huge for at in range(10_000)}}
    wish = {"field": "huge", "first_row": 0, "pixels": 64}
    fields, has_more = fields_in(batch, 64, wish, TokenizerFinder(list))
    assert has_more and fields[0]["range"]["is_sampled"] and fields[0]["bytes"] == 192 << 30
    assert fields[1]["rows"][0]["runs"][-1] == {"kind": "left_out", "text": "", "count": 497_000}
    assert len(encode({"fields": fields})) < 1 << 20


@pytest.mark.filterwarnings("ignore")
def test_the_batch_is_not_changed_kept_or_seen_being_read():
    seen = []

    class Functions(TorchFunctionMode):
        def __torch_function__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    class Operators(TorchDispatchMode):
        def __torch_dispatch__(self, function, types, args=(), kwargs=None):
            seen.append(function)
            return function(*args, **kwargs or {})

    class Own(torch.Tensor):
        def stride(self):
            seen.append("stride")

    batch = {"plain": red_above_blue(), "own": red_above_blue().as_subclass(Own), "array": np.ones((2, 9, 9))}
    batch["sparse"] = torch.eye(2).to_sparse()
    before = random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()
    gc.disable()
    try:
        with Functions(), Operators():
            fields = looked_at(batch)
        assert not seen and "pictures" in fields["own"]["rows"][0]
        assert before == (random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist())
        assert torch.equal(batch["plain"], red_above_blue()) and batch["plain"]._version == 2
        batch["plain"].resize_(10_000)
        references = list(map(weakref.ref, batch.values()))
        batch.clear()
        assert [each() for each in references] == [None] * 4
    finally:
        gc.enable()


WORDS = ["what", "is", "the", "capital", "of", "france", "?", "paris", ".", "[PAD]"]


def tokenizer_of(words, filler="unused"):
    tokenizers = pytest.importorskip("tokenizers")
    vocabulary = {f"{filler}{at}": at for at in range(200)} | {word: 300 - 7 * at for at, word in enumerate(words)}
    vocabulary |= {f"{filler}{at}": at for at in range(301) if at not in vocabulary.values()}
    tokenizer = tokenizers.Tokenizer(tokenizers.models.WordLevel(vocabulary, f"{filler}0"))
    tokenizer.decoder = tokenizers.decoders.WordPiece(cleanup=False)
    return tokenizer.compile() if hasattr(tokenizer, "compile") else tokenizer


def dialogue():
    ids = torch.tensor([[300 - 7 * at for at in (*range(9), 9, 9, 9)]] * 2)
    labels = ids.clone()
    labels[:, :7] = labels[:, 9:] = -100
    positions = torch.arange(100, 112).expand(2, -1)
    return {"input_ids": ids, "attention_mask": (ids != ids[0, -1]).long(), "labels": labels, "positions": positions}


def runs_of(field):
    return [(run["kind"], run["text"] or run["count"]) for run in field["rows"][0]["runs"]]


def test_tokens_are_decoded_with_the_tokenizer_that_the_collator_uses():
    tokenizer = tokenizer_of(WORDS)
    fields = looked_at(dialogue(), roots=[{"collate": lambda rows: tokenizer.encode_batch(rows)}])
    assert runs_of(fields["input_ids"]) == [
        ("masked", "what is the capital of france ?"),
        ("plain", " paris ."),
        ("padding", 3),
    ]
    assert fields["input_ids"]["rows"][0]["tokens"] == {"total": 12, "masked": 7, "padding": 3}
    assert runs_of(fields["labels"]) == [("masked", 7), ("plain", "paris ."), ("masked", 3)]
    assert not any("runs" in fields[name]["rows"][0] for name in ("attention_mask", "positions"))


def test_no_text_is_made_up_where_the_tokenizer_is_in_doubt_or_the_jobs_own_code():
    class Own:
        def decode_chain(self, tokens):
            pytest.fail("the job's code ran")

    custom = tokenizer_of(WORDS)
    cases = [([tokenizer_of(WORDS), tokenizer_of(WORDS, "other")], "the job has 2 tokenizers")]
    if make_custom := getattr(sys.modules["tokenizers"].decoders.Decoder, "custom", None):  # It is gone in 1.0.
        custom.decoder = make_custom(Own())
        cases.append(([custom], "cannot be read"))
    for roots, why in cases:
        field = looked_at(dialogue(), roots=roots)["input_ids"]
        assert why in field["drawn_as"] and runs_of(field)[1:] == [("plain", "251 244 "), ("padding", 3)]


def test_masked_words_are_marked_and_the_source_of_a_translation_is_not():
    def masked_with(labels):
        batch = {**dialogue(), "labels": torch.tensor([labels] * 2)}
        return looked_at(batch, roots=[tokenizer_of(WORDS)])["input_ids"]["rows"][0]["tokens"]["masked"]

    assert masked_with([-100, 251, -100, 244] + [-100] * 8) == 7
    assert masked_with([251, 244] + [-100] * 10) is None


def test_the_answer_after_a_long_prompt_still_shows():
    ids = torch.tensor([[300, 293] * 5000 + [251, 244]])
    labels = torch.where(torch.arange(10_002) < 10_000, -100, ids)
    field = looked_at((ids, labels), 1, roots=[tokenizer_of(WORDS)])["batch[0]"]
    assert [kind for kind, _ in runs_of(field)] == ["masked", "left_out", "masked", "plain"]
    assert runs_of(field)[-1] == ("plain", " paris .")


def test_a_request_is_good_for_one_batch_and_lapses(monkeypatch):
    sent, clock = [], [1]
    monkeypatch.setattr(previewer, "perf_counter_ns", lambda: clock[0])
    connection = SimpleNamespace(reporters=[], is_young=True, hurry=list, send=lambda record, *_: sent.append(record))
    meter = LoaderMeter(Reporter(connection, "key"), 0.01, pytest.fail)
    previewer.Previewer(meter, list)

    def previews_after(asked_of, seconds):
        wish = {"field": None, "first_row": 0, "pixels": 32}
        meter.reporter.ask_for_preview({"type": "preview", "reporter": asked_of, "wish": wish})
        clock[0] += seconds * 10**9
        for _ in range(3):
            meter.timed(torch.ones, 2)
        return sum(record["type"] == "preview" for record in sent)

    assert [previews_after("another", 1), previews_after("key", 60), previews_after("key", 1)] == [0, 0, 1]
    assert meter.on_next_batch is None
