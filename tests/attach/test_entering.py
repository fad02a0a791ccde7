"""Going inside at an awkward moment, and through a hook that an earlier release installed."""

import json
import re
import shutil
import sys
from pathlib import Path

import pytest
from running_jobs import assert_unharmed, attached, bare_python, forked, goes_on, started, state, training
from support import DLTUI, newest_session, until, write
from warm import warm_processes  # noqa: F401

from dltui.engine.attach.entering import Claims
from dltui.engine.attach.hook import Hook
from dltui.model.resources import HOOK_SOURCE

pytestmark = pytest.mark.slow

FIRST_HOOK = Path(__file__).parents[1] / "data" / "first_hook.txt"
OF_DLTUI = r"/dltui/(probe|model|protocol)/|_dltui_hook|hook of dltui|<string>:(_[a-zA-Z]|enter|module_of)"
COMPILED = """
    import json, os, sys, time, torch
    from torch._dynamo.convert_frame import input_codes
    from torch._dynamo.utils import counters

    script = open(sys.argv[1]).read() if sys.argv[1:] else None

    @torch.compile(backend="eager")
    def step(batches):
        x = next(batches).float().sin()
        if script:
            exec(script, {})  # This is what sys.remote_exec does, at a moment that no test could choose.
        time.sleep(0.02)
        return x.cos()

    def compiled():
        codes = [code for code in (each() for each in input_codes.seen) if code and code.co_name != "<module>"]
        names = [f"{code.co_filename}:{code.co_name}" for code in codes]
        return {"graphs": counters["stats"]["unique_graphs"], "frames": counters["frames"]["total"], "names": names}

    batches = iter(torch.utils.data.DataLoader(range(10**6), 2))
    for _ in range(5):
        step(batches)
    before = compiled()
    open("ready", "w").close()
    while not os.path.exists("finish"):
        step(batches)
    print(json.dumps([before, compiled(), hasattr(torch._C._dynamo.eval_frame, "set_code_exec_strategy")]))
"""


@pytest.mark.parametrize("way", ["the usual way", "a script within the step"])
def test_torch_compile_traces_nothing_of_dltuis(way):
    script = write("job.py", COMPILED)
    with forked(script) if way == "the usual way" else started(sys.executable, script, HOOK_SOURCE) as job:
        until(lambda: Path("ready").exists() or job.poll() is not None)
        trials, _ = attached(job.pid, "inside")
        Path("finish").touch()
        output, errors = job.communicate()
    assert job.returncode == 0, errors
    assert trials[-1]["level"] == "inside"
    before, after, skips_callees = json.loads(output)
    assert before["graphs"] == after["graphs"] > 0
    assert [name for name in after["names"] if re.search(OF_DLTUI, name)] == []
    if skips_callees:  # An older torch still looks at the standard library's functions that the probe calls.
        # Dynamo notes the script of sys.remote_exec, and meets its own callback when that script is freed.
        new = set(after["names"]) - set(before["names"])
        assert all("/torch/_dynamo/" in name for name in new)
        assert after["frames"] - before["frames"] <= len(new)


def test_one_session_at_a_time_goes_in_through_the_first_releases_hook():
    hook = Hook(python := bare_python())
    hook.install()
    shutil.copy(FIRST_HOOK, hook.folder / HOOK_SOURCE.name)
    with training(python, workers=1) as job:
        before = state()["hooks"]
        on_its_way_in = Claims()
        assert on_its_way_in.take([job.pid])
        assert "another dltui session is inside it, or on its way in" in attached(job.pid, "inside", 1)[1]
        on_its_way_in.release([job.pid])
        with started(*DLTUI, "attach", job.pid, "--headless", "--level", "inside"):
            until(lambda: any(each.trial.is_probed and each.trial.rate for each in newest_session().entries()))
            assert not Claims().take([job.pid])
        until(lambda: state()["hooks"] == before)
        goes_on()
        assert_unharmed(job, workers=1)
