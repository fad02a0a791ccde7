"""Measuring a loader never trains, and what is stopped is stopped whole."""

import json
import sys
from pathlib import Path

import psutil
import pytest
from support import bench, cli, is_gone, measured_trial, refusal, screen, until, write
from warm import cold, warm_processes  # noqa: F401

pytestmark = pytest.mark.slow


def error_of(*arguments):
    return " ".join(cli("bench", "--calls", 5, *arguments, status=None).stdout.split())


@cold
def test_a_loop_in_another_module_is_left_without_its_handlers_writing_also_in_spawned_workers():
    write("engine.py", "def train(loader):\n    for batch in loader:\n        open('trained', 'w')\n")
    code = """
        import os, torch, engine

        class Rows(torch.utils.data.Dataset):
            width = 1
            def __len__(self):
                return 64
            def __getitem__(self, index):
                return torch.zeros(self.width)

        loader = torch.utils.data.DataLoader(Rows(), 2)
        total = sum(batch.sum() for batch in loader)
        loader = torch.utils.data.DataLoader(Rows(), 8)
        try:
            engine.train(loader)
        finally:
            os.system("touch uploaded")
            open("checkpoint", "w")
    """
    write("train.py", code)
    [trial] = bench("train:loader", "--calls", 4, "--workers", 1, "--set", "start_method=spawn")
    assert trial["samples"] == 32
    assert not any(Path(name).exists() for name in ("trained", "uploaded", "checkpoint"))


def test_a_function_that_trains_and_a_name_that_comes_after_the_training_are_refused():
    code = """
        import torch

        def main():
            weight = torch.ones(1, requires_grad=True)
            for step in range(9):
                weight.data -= torch.autograd.grad(weight.sum(), weight)[0]
            open("trained", "w")
    """
    write("library.py", code)
    write("train.py", "import library\nlibrary.main()\nloader = [1, 2]")
    assert "began to train at library.py:7" in refusal("bench", "library.py:main")
    assert "library.py:7 before it had set 'loader'" in refusal("bench", "train.py:loader")
    assert not Path("trained").exists()


def test_a_jax_script_does_not_train():
    pytest.importorskip("jax")
    code = """
        import itertools, jax
        loader, weight = itertools.repeat([1.0]), 1.0
        step = jax.jit(lambda weight: weight - jax.grad(lambda weight: weight**2)(weight))
        for batch in itertools.islice(loader, 9):
            weight = step(weight)
        open("trained", "w")
    """
    assert bench(f"{write('train.py', code)}:loader", "--calls", 5)[0]["calls"] == 5
    assert "began to train at train.py:4" in error_of("--", sys.executable, "train.py")
    assert not Path("trained").exists()


@pytest.mark.parametrize("start", ["PYTHONPATH=. {python}", "{python} -I"])
def test_a_command_that_dltui_cannot_get_inside_is_ended_with_its_next_line(start):
    write("train.py", "import torch, time\ntime.sleep(600)")
    write("train.sh", f"{start.format(python=sys.executable)} train.py\ntouch published")
    error = error_of("--", "sh", "train.sh")
    assert "cannot get inside" in error and "train.py" in error and not Path("published").exists()


def test_a_wrapper_is_stopped_with_its_daemons_and_its_traps():
    write("run/model.pt", "a week of training")
    write("train.sh", "trap 'touch trapped' EXIT\n(setsid sleep 600 & echo $! > daemon)\nrm -rf run\ntouch published")
    error = error_of("--", "bash", "train.sh")
    assert "`rm -rf run`, run by `bash train.sh`, was about to delete run/model.pt" in error
    assert not psutil.pid_exists(int(Path("daemon").read_text()))
    assert Path("run/model.pt").exists() and not (Path("published").exists() or Path("trapped").exists())


def test_work_is_not_handed_to_a_server():
    write("bin/docker", "#!/bin/sh\ntouch trained").chmod(0o755)
    assert "hand its work to docker" in error_of("--", "sh", "-c", "PATH=$PWD/bin:$PATH docker run image")
    assert not Path("trained").exists()


def test_a_wrapper_does_not_go_on_when_the_measured_process_dies():
    code = """
        import os, pathlib, torch
        pathlib.Path("pid").write_text(str(os.getpid()))
        for batch in torch.utils.data.DataLoader(range(10**6), 4):
            pass
    """
    write("train.sh", f"{sys.executable} {write('train.py', code)}\ntouch published")
    with screen("--", "sh", "train.sh", columns=160) as terminal:
        terminal.expect("samples/s")
        measured_trial(1)
        held = psutil.Process(int(Path("pid").read_text()))
        wrapper = held.parent()
        held.kill()
        terminal.expect("died while its loader was measured")
        until(lambda: is_gone(wrapper))
    assert not Path("published").exists()


def test_a_loader_is_known_by_being_trained_on_whatever_its_name():
    code = """
        import torch
        weight = torch.ones(1, requires_grad=True)
        optimizer = torch.optim.SGD([weight], 0.1)
        val_loader, test_loader = (torch.utils.data.DataLoader(range(99), size) for size in (2, 3))
        unread = iter(val_loader)
        list(val_loader)
        for batch in test_loader:
            (weight * batch).sum().backward()
            optimizer.step()
            open("trained", "w")
    """
    done = cli("bench", "--calls", 5, "--json", "-", "--", sys.executable, write("train.py", code))
    assert json.loads(done.stdout)["trials"][0]["samples"] == 15 and not Path("trained").exists()


def test_a_script_may_prepare_its_data_in_a_pool():
    code = """
        import multiprocessing

        def double(number):
            return 2 * number

        with multiprocessing.get_context("fork").Pool(2) as pool:
            rows = pool.map(double, range(64))
    """
    assert bench(f"{write('prepare.py', code)}:rows", "--calls", 5, "--timeout", 30)[0]["calls"] == 5


STAND_IN_TAPE = """
    class GradientTape:
        def gradient(self):
            open("trained", "w")
"""
STAND_IN_DATASET = """
    class DatasetV2:
        def __iter__(self):
            return iter([[1.0]] * 99)
"""
STAND_IN_PACKAGE = """
    import jax
    from tensorflow.python.data.ops.dataset_ops import DatasetV2
    from tensorflow.python.eager.backprop import GradientTape

    executing_eagerly = lambda: True
"""


def write_tensorflow_that_imports_jax():
    write("jax.py", "grad = value_and_grad = vjp = print")
    write("tensorflow/python/eager/backprop.py", STAND_IN_TAPE)
    write("tensorflow/python/data/ops/dataset_ops.py", STAND_IN_DATASET)
    write("tensorflow/__init__.py", STAND_IN_PACKAGE)


def test_training_is_noticed_though_the_watch_began_while_tensorflow_was_being_imported():
    write_tensorflow_that_imports_jax()
    write("train.py", "import tensorflow\ntensorflow.GradientTape().gradient()")
    assert "began to train at train.py:2" in error_of("--", sys.executable, "train.py")
    assert not Path("trained").exists()


def test_the_watch_for_training_leaves_a_command_to_be_stopped_at_its_tf_data_loader():
    write_tensorflow_that_imports_jax()
    write("train.py", "import tensorflow\nfor batch in tensorflow.DatasetV2():\n    open('trained', 'w')")
    done = cli("bench", "--calls", 5, "--json", "-", "--", sys.executable, "train.py")
    assert json.loads(done.stdout)["trials"][0]["calls"] == 5 and not Path("trained").exists()
