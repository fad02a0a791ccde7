"""Which line of a loop loads, from made-up stacks."""

import os
import textwrap
from collections import Counter

import pytest

from dltui.analysis.loops.lines import LoopTally
from dltui.analysis.loops.source import Script
from dltui.engine.attach.spied_stacks import StackReader, frames_of
from dltui.engine.attach.spy import SpiedFrame, Stack
from dltui.engine.system import procfs
from dltui.model.stack_samples import StackSample
from dltui.report.loop_lines import loading_words, loop_fields

SCRIPT = """
import time, jax, torch, numpy as np
from elsewhere import jitted
data = np.load("data.npy")  # start
def fit(rng):
    time.sleep(1)  # sleep
    x = np.stack([data[i] for i in rng.integers(9, size=4)])  # mixed
    x = np.stack([data[i] for i in range(4)])  # stack
    return x.to("cuda")  # copy
@jax.jit
def get_batch(w, x):
    return w, x
def step(x):
    y = fit(1)  # inner load
    return model(y)  # inner model
def main():
    while True:
        x = fit(1)  # load
        w, loss = get_batch(w, x)  # jit
        out = model(x)  # model
        history = np.stack([loss, loss])  # history
        print(loss.item())  # item
        v = jitted(v, data[w])  # foreign
        np.save("w", data)  # save
        time.sleep(1)  # pause
        step(x)  # step
main()  # main
""".splitlines()
MODEL = ("torch/nn/modules/module.py", "_call_impl")


def number(mark):
    return next(at for at, line in enumerate(SCRIPT, 1) if line.endswith(f"# {mark}"))


def frame(mark):
    if isinstance(mark, tuple):
        return SpiedFrame(mark[1], f"/env/lib/python3.12/site-packages/{mark[0]}", 1)
    return SpiedFrame("f", "/job/train.py", number(mark))


def seen(*stacks, source=SCRIPT):
    """Each is a count, and then the marks of its lines or a library's frames."""
    tally = LoopTally()
    made = [(frames_of(Stack("1", True, tuple(map(frame, marks)))), count) for count, *marks in stacks]
    tally.add(made, lambda _: source)
    return tally.seen()


def place(mark):
    return f"train.py:{number(mark)}"


def test_the_line_that_loads_is_told_by_what_it_does_and_not_by_its_name():
    loop = loop_fields(seen((30, "main", "load", "stack"), (70, "main", "jit"), (500, "start")))
    assert (loop["loading_line"], loop["loading_share"]) == (place("load"), 0.3)
    assert [(each["line"], each["doing"], each["busiest"]) for each in loop["lines"]] == [
        (place("jit"), "training", None),
        (place("load"), "indexing", place("stack")),
    ]
    assert loop["watch"] == "import dltui; x = dltui.watch(lambda: fit(1))()"


@pytest.mark.parametrize(
    "stack",
    [
        ("history",),
        ("history", ("numpy/_core/shape_base.py", "stack")),
        ("item",),
        ("foreign",),
        ("save", ("numpy/lib/_npyio_impl.py", "save")),
        ("pause",),
        ("load", "copy"),
        ("load", "stack", ("numpy/_core/shape_base.py", "stack"), ("jax/_src/array.py", "__array__")),
    ],
)
def test_what_waits_for_the_device_or_does_something_else_is_not_loading(stack):
    loop = seen((90, "main", *stack), (10, "main", "model", MODEL))
    assert loop_fields(loop)["loading_line"] is None and "cannot be told" in loading_words(loop)
    assert loop["lines"][0]["line"] == place(stack[0])


def test_a_copy_to_the_device_is_no_part_of_the_loading():
    loop = loop_fields(seen((10, "main", "load", "stack"), (80, "main", "load", "copy"), (10, "main", "jit")))
    assert (loop["loading_share"], loop["lines"][0]["busiest"]) == (0.1, place("stack"))


def test_a_wait_loads_if_the_step_takes_its_result():
    assert loop_fields(seen((99, "main", "load", "sleep")))["loading_line"] == place("load")


def test_a_function_that_both_loads_and_trains_is_opened():
    loop = seen((5, "main", "step", "inner load", "stack"), (5, "main", "step", "inner model", MODEL, "mixed"))
    assert [each["line"] for each in loop["lines"]] == [place("inner load"), place("inner model")]
    assert loop_fields(loop)["loading_line"] == place("inner load")


def test_without_the_source_only_frames_tell():
    image = ("PIL/ImageFile.py", "load")
    loop = seen((6, "main", "load", "stack", image), (4, "main", "model", MODEL), source=[])
    assert (loop_fields(loop)["loading_line"], loop["watch"]) == (place("load"), "")


@pytest.mark.parametrize(
    ("line", "watched"),
    [
        ("for a, b in make():\n    pass", "for a, b in __import__('dltui').watch(make()):"),
        ("a, b = c = make()  # both", "import dltui; a, b = c = dltui.watch(lambda: make())()"),
        ("if a: b = make()", ""),
        ("b = make(\n1)", ""),
        ("b = make(c := 1)", ""),
        ("b = make(", ""),
    ],
)
def test_the_line_to_paste_is_given_only_where_it_can_stand(line, watched):
    assert Script(textwrap.dedent(line).splitlines()).watched(1) == watched


def test_a_frameworks_threads_give_the_line_and_their_own_waits_are_no_loading():
    calling, mapping = ("torchdata/nodes/base_node.py", "__next__"), ("torchdata/nodes/_apply_udf.py", "_apply_udf")
    waiting = ("threading.py", "wait")
    threads = {
        ("main", calling, waiting): 8,
        ("main", MODEL): 2,
        (mapping, "sleep"): 10,
        (mapping, calling, ("queue.py", "get"), waiting): 30,
    }
    stacks = Counter(
        {Stack(str(marks[0]), marks[0] == "main", tuple(map(frame, marks))): n for marks, n in threads.items()}
    )
    reading = StackReader(procfs.stat(os.getpid())).of_consumer(stacks, has_workers=False)
    assert reading.counts == {"spied.stacks": 10, "spied.waiting": 8}
    assert {StackSample.of_key(key).line: n for key, n in reading.stacks.items()} == {place("sleep"): 10}
    assert reading.setup["traits"]["arguments"]["workers"] == "num_workers"


def test_a_function_that_was_pickled_for_a_worker_is_found_in_its_script(monkeypatch):
    reader = StackReader(procfs.stat(os.getpid()))
    monkeypatch.setattr(reader, "source_of", lambda _: SCRIPT)
    waiting = (frame("main"), frame(("torchdata/nodes/base_node.py", "__next__")))
    reader.of_consumer(Counter([Stack("1", True, waiting)]), has_workers=False)
    mapping = frame(("torchdata/nodes/_apply_udf.py", "_apply_udf"))
    pickled = [SpiedFrame(name, "<dynamic-code>", number("sleep")) for name in ("fit", "of_another_file")]
    reading = reader.of_helper(Counter(Stack("1", True, (mapping, each)) for each in pickled))
    assert {StackSample.of_key(key).line for key in reading.stacks} == {place("sleep"), ""}
