"""From stack samples to the line at fault, and to the cure that fits it."""

import pytest
from measurements import S, sampled

from dltui.analysis.activities import activity_of
from dltui.analysis.attribution import loading_parts
from dltui.analysis.findings import findings_of
from dltui.analysis.measures import Measures
from dltui.analysis.stages import stages_of
from dltui.model.stack_samples import StackSample


@pytest.mark.parametrize(
    ("calls", "name"),
    [
        ("PIL.Image.Image.convert PIL.JpegImageFile.load", "JPEG decode"),
        ("PIL.Image.Image.resize", "resizing"),
        ("lerobot.datasets.LeRobotDataset.__getitem__ torchcodec.decoders.VideoDecoder.get_frames_at", "video decode"),
        ("transformers.tokenization_utils_base.PreTrainedTokenizerBase.__call__", "tokenising"),
        ("pandas.core.ops.common._unpack_zerodim_and_defer.<locals>.new_method", "searching a table"),
        ("cv2.imread", "image decode"),
        ("monai.transforms.spatial.dictionary.Spacingd.__call__", None),
        ("chem.tokenizers.Smiles.split", None),
        ("tokenize.generate_tokens", None),
    ],
)
def test_work_is_known_by_the_library_function_on_its_stack(calls, name):
    activity = activity_of(tuple(calls.split()))
    assert (activity and activity.name) == name


@pytest.mark.parametrize("function", ["resample_points", "random_walk", "tokenize", "blur"])
def test_the_users_names_and_source_text_suggest_no_cure(function):
    entry = sampled([], workers=8)
    entry.trial.code["data.py:1"] = f"return {function}(pickle.load(file).iloc[0].resize(size))"
    entry.trial.current.stacks[StackSample("loading", f"data.py:1 in {function}", (), "fetch").key] = 100
    [finding] = findings_of(entry)
    assert (finding.where, finding.line) == (function, "data.py:1") and "no particular cure" in finding.advice


def test_fetch_is_split_by_samples_and_the_finding_shows_the_line():
    entry = sampled(
        [
            (70, "row = self.table.iloc[i]", "pandas.core.indexing.__getitem__", "fetch"),
            (30, "x = f(row)", "", "fetch"),
        ],
        workers=8,
    )
    assert [(part.name, round(part.share, 2)) for part in loading_parts(Measures(entry))] == [
        ("pandas indexing", 0.7),
        ("data.py:2", 0.3),
    ]
    finding = findings_of(entry)[0]
    assert (finding.line, finding.code, "numpy arrays" in finding.advice) == (
        "data.py:1",
        "row = self.table.iloc[i]",
        True,
    )
    assert (finding.predicted_gain, finding.gain_basis) == (None, "ceiling")
    assert 1 / 0.3 <= 1 + finding.gain < 1 / 0.2


def test_blocked_time_goes_to_the_calls_that_wait():
    entry = sampled(
        [(60, "body = get(url)", "requests.api.get socket.readinto", "fetch"), (40, "x = f(body)", "", "fetch")],
        computing=0.4,
    )
    network, own = loading_parts(Measures(entry))
    assert (network.of_blocked, own.of_computing) == pytest.approx((1, 1)) and findings_of(entry)[0].line == "data.py:1"


def test_decoding_is_not_charged_to_the_transform_that_first_needs_the_pixels():
    seen = [
        (60, "self.tf(image)", "PIL.JpegImageFile.load", "transform"),
        (40, "self.tf(image)", "PIL.Image.resize", "transform"),
    ]
    parts = loading_parts(Measures(sampled(seen, {"Resize": 0.9, "ToTensor": 0.1})))
    assert {part.name: round(part.share, 2) for part in parts} == {"JPEG decode": 0.6, "Resize": 0.3, "ToTensor": 0.1}


def test_decoding_is_taken_out_of_the_transform_in_which_it_was_seen():
    seen = [
        (30, "self.tf(image)", "torchvision.transforms.transforms.Resize.forward PIL.JpegImageFile.load", "transform"),
        (10, "self.tf(image)", "torchvision.transforms.transforms.Resize.forward", "transform"),
        (60, "self.tf(image)", "torchvision.transforms.transforms.ColorJitter.forward", "transform"),
        (1, "Image.open(path)", "PIL.Image.open", "ColorJitter"),  # The loading had moved on when its stage was read.
    ]
    entry = sampled(seen, {"Resize": 0.4, "ColorJitter": 0.6}, workers=8)
    shares = {part.name: round(part.share, 2) for part in loading_parts(Measures(entry))}
    assert shares == {"JPEG decode": 0.3, "Resize": 0.1, "ColorJitter": 0.6} and "GPU" in findings_of(entry)[0].advice


def test_a_collate_function_that_loads_is_not_told_how_to_collate():
    entry = sampled([(100, "load(row)", "librosa.core.audio.load", "collate")], {"fetch": 0.05, "collate": 0.95})
    workers, collating = findings_of(entry)
    assert (workers.cause, collating.cause, collating.where) == ("too_few_workers", "slow_collate", "librosa load")
    assert "no particular cure" in collating.advice


@pytest.mark.parametrize("stage", ["RandomResizedCrop", "ColorJitter", "my_noise"])
def test_work_that_may_be_random_is_never_advised_ahead_of_time(stage):
    [finding] = findings_of(sampled([], {stage: 1}, workers=8))
    assert not any(word in finding.advice for word in ("once", "ahead", "Store", "cache"))


@pytest.mark.parametrize(
    ("calls", "area", "on_cpu", "cause"),
    [
        ("tokenizers.Tokenizer.encode", "step", 1, "consumer_work"),
        ("", "step", 0.6, "consumer_work"),
        ("", "step", 1, "healthy"),
        ("torch.nn.modules.conv.Conv2d.forward", "forward", 0.6, "healthy"),
    ],
)
def test_work_on_the_data_in_the_step_is_told_from_a_model_on_the_cpu(calls, area, on_cpu, cause):
    entry = sampled([(100, "x = work(x)", calls, "")], area=area, wait=0.01, step_wall=S, step_own_cpu=on_cpu * S)
    assert findings_of(entry)[0].cause == cause, findings_of(entry)


def test_stages_stand_in_the_order_in_which_a_batch_meets_them():
    entry = sampled([], {"receive": 0.1, "ToTensor": 0.3, "collate": 0.1, "read": 0.4, "fetch": 0.1})
    entry.trial.traits = {"stage_order": ["fetch", "read", "ToTensor", "collate"]}
    assert [each.name for each in stages_of(entry.trial, entry.trial.current)] == [
        "fetch",
        "read",
        "ToTensor",
        "collate",
        "receive",
    ]
