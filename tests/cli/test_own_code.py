"""The user's own loader, with no wrapper file."""

import json
import sys
from pathlib import Path

import pytest
from formats import numbered_pictures, shard
from jobs import watched
from support import bench, cli, is_gone, named, refusal, screen, until, write
from warm import cold, warm_processes  # noqa: F401

pytestmark = pytest.mark.slow

TRAIN = """
    import argparse, os, pathlib, time, torch
    from torch.utils.data import DataLoader

    class Rows(torch.utils.data.Dataset):
        def __init__(self, width):
            self.width = width
        def __len__(self):
            return 4000
        def __getitem__(self, index):
            time.sleep(0.002)
            return torch.zeros(self.width)

    parser = argparse.ArgumentParser()
    parser.add_argument("--width", type=int, required=True)
    width = parser.parse_args().width
    with open("pids", "a") as file:
        print(os.getpid(), file=file)
    val_loader = DataLoader(Rows(1), 2)
    train_loader = DataLoader(Rows(width), 4, shuffle=True)
    next(iter(val_loader))
    try:
        for batch in train_loader:
            pathlib.Path("trained").touch()
    finally:
        pathlib.Path("checkpoint").touch()
"""
BY_HAND = """
    import time, torch

    def get_batch(split="train"):
        time.sleep(0.005)
        tokens = torch.randint(1, 50_000, (12, 65))
        return tokens[:, :-1], tokens[:, 1:]

    if __name__ == "__main__":
        time.sleep(0.5)
        model = torch.nn.Linear(1, 1)
        for step in range(60):
            get_batch("val" if step % 6 == 5 else "train")
            torch.optim.SGD(model.parameters()).step()
        open("trained", "w")
"""


def command(*launcher):
    return ["--", sys.executable, *launcher, write("train.py", TRAIN).name, "--width", 5]


def trials_of(*arguments):
    return json.loads(cli("bench", "--json", "-", *arguments).stdout)["trials"]


def is_left_as_it_was():
    pids = [int(pid) for pid in Path("pids").read_text().split()]
    until(lambda: all(map(is_gone, pids)))
    return not (Path("trained").exists() or Path("checkpoint").exists())


@pytest.mark.parametrize("launcher", ["", "-m torch.distributed.run --standalone --nproc-per-node 2"])
def test_a_commands_loader_is_swept_and_nothing_is_trained(launcher):
    trials = trials_of("--workers", 0, 2, "--batch-sizes", 4, 8, "--calls", 10, *command(*launcher.split()))
    assert sorted((each["knobs"]["workers"], each["samples"]) for each in trials) == [
        (0, 40),
        (0, 80),
        (2, 40),
        (2, 80),
    ]
    assert all(each["bytes_per_s"] == pytest.approx(20 * each["samples_per_s"]) for each in trials)
    assert is_left_as_it_was() and len(Path("pids").read_text().split()) <= 1 + bool(launcher)


def test_another_of_its_loaders_can_be_named():
    assert trials_of("--loader", "val", "--calls", 10, *command())[0]["samples"] == 20


def test_a_command_is_tuned():
    result = json.loads(cli("tune", "--budget", 40, "--json", "-", *command()).stdout)
    assert {"batch_size": 4, "shuffle": True}.items() <= result["best"].items()
    assert any(each["knobs"]["workers"] for each in result["trials"]) and is_left_as_it_was()


def test_a_command_on_the_dashboard():
    with screen(*command()) as terminal:
        terminal.expect("● trial 1", "samples/s")
        cli("set", "workers=2")
        terminal.expect("● trial 2")
        terminal.press("q")
        assert terminal.finish() == 0
    assert is_left_as_it_was()


def test_a_command_without_a_loader_is_stopped_before_it_trains():
    done = cli("bench", "--", sys.executable, write("by_hand.py", BY_HAND), status=None)
    assert done.returncode and "FILE.py:FUNCTION" in done.stdout + done.stderr and not Path("trained").exists()


UNGUARDED = """
    import torch

    class Lite:
        def next_batch(self):
            return torch.ones(4, 8)

    def get_batch():
        return torch.ones(4, 8)

    weight, train_loader, val_loader = torch.ones(8, requires_grad=True), Lite(), Lite()
    __import__("time").sleep(0.5)
    for step in range(30):
        (train_loader.next_batch() @ weight).sum().backward()
        weight.data -= weight.grad
        step % 3 or val_loader.next_batch()
    open("checkpoint", "w")
"""


def test_a_script_without_a_guard_or_an_optimizer_does_not_train():
    done = cli("bench", f"{write('nano.py', UNGUARDED)}:get_batch", "--calls", 10)
    assert "would train from nano.py:" in done.stderr
    assert cli("bench", "--", sys.executable, "nano.py", status=None).returncode
    assert not Path("checkpoint").exists()


def test_each_instance_of_a_watched_method_is_a_loader():
    write("nano.py", UNGUARDED)
    cli("run", "--json", "run.json", "--watch", "nano.py:Lite.next_batch", "--", sys.executable, "nano.py")
    trials = json.loads(Path("run.json").read_text())["trials"]
    assert {each["loader"].split()[0]: each["calls"] for each in trials} == {"train": 27, "val": 7}


def test_the_training_loader_is_found_after_one_for_statistics_and_hears_of_each_epoch():
    code = """
        import torch
        from torch.utils.data import BatchSampler, DataLoader, DistributedSampler

        def get_mean_and_std(rows):
            return sum(DataLoader(rows, 1, shuffle=True))

        rows = torch.arange(64.0)
        get_mean_and_std(rows)
        sampler = DistributedSampler(rows, 1, 0)
        for epoch in range(9):
            sampler.set_epoch(epoch)
            list(DataLoader(rows, batch_sampler=BatchSampler(sampler, 4, False)))
    """
    trials = trials_of("--batch-sizes", 4, 8, "--calls", 80, "--", sys.executable, write("train.py", code))
    assert [each["samples"] for each in trials] == [320, 640]
    assert "repeated_order" not in [finding["cause"] for each in trials for finding in each["findings"]]


def test_a_function_that_returns_a_batch_is_called_again_and_again():
    [trial] = bench(f"{write('by_hand.py', BY_HAND)}:get_batch", "--calls", 20)
    assert trial["samples"] == 240 and trial["latency_ms"]["p50"] >= 5
    assert trial["tokens_per_s"] == pytest.approx(64 * trial["samples_per_s"])


def test_such_a_function_is_timed_in_an_unedited_job():
    # Making an optimizer would import torch's compiler, which takes seconds.
    without_optimizer = BY_HAND.replace("torch.optim.SGD(model.parameters()).step()", "model(torch.ones(1))")
    done, trials = watched(sys.executable, write("by_hand.py", without_optimizer))
    assert trials == [] and "--watch" in done.stderr
    cli(
        "run", "--headless", "--json", "run.json", "--watch", "by_hand.py:get_batch", "--", sys.executable, "by_hand.py"
    )
    trials = {each["loader"].split()[0]: each for each in json.loads(Path("run.json").read_text())["trials"]}
    assert (trials["train"]["calls"], trials["val"]["calls"], trials["train"]["samples"]) == (47, 7, 47 * 12)
    assert "get_batch" in refusal("run", "--watch", "by_hand.py:get_bacth", "--", "true")


def test_required_parameters_are_filled_and_sources_are_swept():
    code = """
        import itertools, pathlib
        def make(root: pathlib.Path, size, name: str):
            assert root.is_dir() and name == "007"
            return itertools.repeat([0] * size)
        other = itertools.repeat([0] * 9)
        third = itertools.repeat([0] * 2)
    """
    file = write("factory.py", code)
    trials = bench(f"{file}:make", "--set", "root=.", "--set", "size=3,5", "--set", "name=007", "--calls", 10)
    assert [each["samples"] for each in trials] == [30, 50]
    assert "--set root=" in "".join(cli("bench", f"{file}:make", status=2).stderr)
    assert [each["samples"] for each in bench(f"{file}:other", f"{file}:third", "--calls", 10)] == [90, 20]


@cold
def test_a_missing_module_points_to_another_python():
    done = cli("bench", f"{write('needs.py', 'import not_installed')}:loader", status=None)
    assert "--python" in done.stdout + done.stderr


@pytest.mark.parametrize("name", ["batched", "loader", "rebatched"])
def test_webdatasets_own_batches_are_not_batched_again(name):
    pytest.importorskip("webdataset")
    shard("a.tar", numbered_pictures(range(48)))
    code = """
        import webdataset as wds
        batched = wds.WebDataset("a.tar", shardshuffle=False).decode("torchrgb").to_tuple("jpg", "cls").batched(4)
        loader = wds.WebLoader(batched, batch_size=None, num_workers=1)
        rebatched = wds.WebLoader(batched, batch_size=None, num_workers=1).unbatched().shuffle(8).batched(4)
    """
    [trial] = bench(f"{write('web.py', code)}:{name}", "--epochs", 1, "--warmup", 0)
    assert (trial["calls"], trial["samples"], trial["knobs"]["workers"]) == (12, 48, int(name != "batched"))


def test_a_stateful_loader_has_stages_queues_and_findings_and_still_resumes():
    pytest.importorskip("torchdata")
    code = """
        import time, torch
        from torchdata.stateful_dataloader import StatefulDataLoader

        class Slow(torch.utils.data.Dataset):
            def __len__(self):
                return 600
            def __getitem__(self, index):
                time.sleep(0.006)
                return index

        train_loader, seen = StatefulDataLoader(Slow(), 4, num_workers=1, collate_fn=list), []
        for step, batch in enumerate(train_loader):
            time.sleep(0.002)
            state = train_loader.state_dict() if step == 146 else None if step < 146 else state
        train_loader.load_state_dict(state)
        print(next(iter(train_loader)))
    """
    done, [trial] = watched(sys.executable, write("stateful.py", code))
    assert done.stdout == "[588, 589, 590, 591]\n"
    assert "fetch" in named(trial["stages"]) and trial["queues"] and trial["findings"]


def test_every_rank_has_calls_under_the_dispatcher_of_accelerate():
    pytest.importorskip("accelerate")
    code = """
        import accelerate, torch
        options = accelerate.DataLoaderConfiguration(dispatch_batches=True)
        accelerator = accelerate.Accelerator(cpu=True, dataloader_config=options)
        train_loader = accelerator.prepare(torch.utils.data.DataLoader(torch.ones(160, 3), 4))
        assert sum(len(batch) for batch in train_loader) == 80
    """
    launcher = ["-m", "torch.distributed.run", "--standalone", "--nproc-per-node", 2]
    trials = watched(sys.executable, *launcher, write("dispatch.py", code))[1]
    assert sorted((each["rank"], each["calls"] > 10, each["samples"] / each["calls"]) for each in trials) == [
        (0, True, 4),
        (1, True, 4),
    ]
