"""Whether a loop can let a batch go unused. It needs no library, so it runs on every Python."""

import itertools
import textwrap

import pytest

from dltui.probe.measure.loop_code import present_taker
from dltui.probe.measure.stream_filters import filters_in


class Batches:
    taker = None

    def __iter__(self):
        return self

    def __next__(self):
        if self.taker:
            raise StopIteration
        self.taker = present_taker()
        return 1


@pytest.mark.parametrize("is_in_a_function", [False, True])
@pytest.mark.parametrize(
    ("loop", "line"),
    [
        ("for batch in batches:\n if step < 5:\n  continue\n use(batch)", 2),
        ("for at, batch in enumerate(batches):\n use(at)\n batch = use(batch)\n if at:\n  continue\n use(batch)", 4),
        ("for batch in batches:\n if use(batch):\n  continue\n use(batch)", 2),
        ("for _ in zip(range(3), batches):\n pass\nfor batch in batches:\n use(batch)", 1),
        ("for _ in range(1):\n next(batches)", 2),
        ("for batch in (each for each in batches):\n if step:\n  continue\n use(batch)", 2),
        ("for batch in batches:\n step += use(batch)", None),
        ("for batch in batches:\n [].append(use(batch))\n if step:\n  use(0)", None),
        ("[[].append(next(batches))]", None),
        ("def resumed():\n for _ in range(1):\n  next(batches)\n yield 1\nuse(*resumed())", 3),
        ("def kept():\n for each in batches:\n  if step:\n   yield each\nstep = list(kept())", 3),
        ("def take():\n return next(batches)\ntake()", 3),
        ("def take():\n batch = next(batches)\n return batch\nuse(take())", None),
        ("sum(1 for _ in batches)", 1),
        ("step = len(list(batches))", 1),
        ("step = use(len(tuple(iter(batches))))", 1),
        ("step = len(list(range(3))) + sum(list(batches))", None),
        ("global len; len = sum; step = len(list(batches))", None),
        ("step = list(batches)", None),
        ("for batch in batches:\n if step:\n  use(batch)\n else:\n  use(-batch)", None),
        ("for _ in range(1):\n try:\n  batch = next(batches)\n except OSError:\n  pass\n use(batch)", None),
        ("def ahead():\n for each in batches:\n  last = use(each)\n yield last\nstep = list(ahead())", None),
    ],
)
def test_a_loop_that_can_skip_a_batch_is_told_from_one_that_uses_it(loop, line, is_in_a_function):
    scope = {"batches": Batches(), "use": abs, "step": 0}
    if is_in_a_function:
        loop = f"def train(batches, step):\n{textwrap.indent(loop, ' ')}\ntrain(batches, 0)"
    exec(compile(loop, "train.py", "exec"), scope)
    taker = scope["batches"].taker
    assert (taker.line.number - is_in_a_function if taker.may_drop else None) == line


@pytest.mark.parametrize(("body", "holds"), [("use(batch)", True), ("batch = use(batch)", False)])
def test_only_the_loops_own_body_decides_whether_it_holds_its_batch(body, holds):
    takers = []
    scope = {"batches": itertools.islice(iter(present_taker, None), 1), "use": takers.append}
    exec(compile(f"for batch in batches:\n {body}\nbatch = 0", "train.py", "exec"), scope)
    assert takers[0].holds == holds


@pytest.mark.parametrize(
    ("body", "winds_forward"),
    [
        ("if step:\n  continue\n loss = use(batch)\n use(loss)", True),
        ("if step:\n  continue\n step += use(batch)", False),
        ("if step:\n  use(batch)", False),
        ("if step:\n  break", False),
    ],
)
def test_a_loop_that_resumes_is_told_from_one_that_times_its_loader(body, winds_forward):
    scope = {"batches": Batches(), "use": abs, "step": 0}
    exec(compile(f"for batch in batches:\n {body}", "train.py", "exec"), scope)
    assert scope["batches"].taker.winds_forward == winds_forward


@pytest.mark.parametrize(
    ("rest", "winds_forward"),
    [("for batch in batches:\n use(batch)", True), ("for batch in batches:\n step += use(batch)", False), ("", False)],
)
def test_winding_forward_to_train_is_told_from_warming_up_to_time(rest, winds_forward):
    scope = {"batches": Batches(), "use": abs, "step": 0}
    exec(compile(f"for _ in range(1):\n next(batches)\n{rest}", "train.py", "exec"), scope)
    assert scope["batches"].taker.winds_forward == winds_forward


@pytest.mark.parametrize(
    ("body", "found"),
    [
        ("for at in rows:\n x = load(at)\n if at % 2:\n  yield x", [(4, [2, 3, 4])]),
        ("for at, x in enumerate(read()):\n if at % 2:\n  continue\n yield x", [(3, [2, 3])]),
        ("yield from islice(read(), 0, None, 2)", [(2, [2])]),
        ("return islice(read(), 0, None, 2)", [(2, [])]),
        ("for x in read():\n yield x", []),
        ("for x in read():\n if not x:\n  continue\n held.extend(x)\n if full:\n  yield held", []),
        ("for x in read():\n block = pack(x)\n if block:\n  yield block", []),
    ],
)
def test_a_stream_that_skips_samples_is_told_from_one_that_packs_them(body, found):
    scope = {}
    exec(compile(f"def samples():\n{textwrap.indent(body, ' ')}", "data.py", "exec"), scope)
    filters = filters_in(scope["samples"].__code__)
    assert [(line.number, [each.number for each in before]) for line, before in filters] == found
