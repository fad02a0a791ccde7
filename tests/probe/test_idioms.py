"""A job runs the same when it is watched: its results, random streams, output and exit status."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from idioms import IDIOMS
from jobs import watched
from support import DLTUI, TESTS, write

ENDINGS = {"an_error_ends_the_job": 1, "a_dataset_calls_exit": 7, "the_job_is_terminated": -15}
GROUPS = 3


def test_there_are_enough_idioms():
    assert len(IDIOMS) >= 40


@pytest.mark.parametrize("group", range(GROUPS))
@pytest.mark.slow
def test_each_idiom_goes_the_same_way_bare_and_watched(group):
    names, jobs = list(IDIOMS)[group::GROUPS], []
    for side, prefix in {"bare": [], "watched": [*DLTUI, "run", "--json", "run.json", "--"]}.items():
        Path(side).mkdir()
        command = [*prefix, sys.executable, TESTS / "helpers/idioms.py", side, *names]
        jobs.append(
            subprocess.Popen(command, stderr=subprocess.PIPE, text=True, env={**os.environ, "OMP_NUM_THREADS": "1"})
        )
    said = [job.communicate()[1] for job in jobs]
    assert [job.returncode for job in jobs] == [0, 0], said
    bare, seen = ({file.name: file.read_text() for file in Path(side).iterdir()} for side in ("bare", "watched"))
    assert json.loads(bare["statuses.json"]) == {name: ENDINGS.get(name, 0) for name in names}, bare
    assert json.loads(seen["statuses.json"]) == json.loads(bare["statuses.json"])
    assert seen == bare
    assert "probe met" not in said[1]
    assert sum(trial["calls"] > 0 for trial in json.loads(Path("run.json").read_text())["trials"]) >= len(names) // 3


@pytest.mark.parametrize("first", ["import resource", "pass"])
@pytest.mark.slow
def test_a_projects_files_and_the_probes_imports_stay_apart(first):
    for name in ("resource", "difflib", "json"):
        write(f"project/{name}.py", f"print('the project has run its {name}.py')\nOWN = True")
    code = f"""
        {first}
        print("started")
        import dltui
        print(sum(dltui.watch(range(9))))
        import resource, difflib, json
        print(resource.OWN, difflib.OWN, json.OWN)
    """
    command = [sys.executable, write("project/train.py", code)]
    done, [trial] = watched(*command)
    assert done.stdout == subprocess.check_output(command, text=True) and done.stdout.endswith("True True True\n")
    assert done.stdout.count("has run") == 3 and trial["calls"] == 6


@pytest.mark.slow
def test_a_process_without_loaders_imports_only_dltuis_own_start():
    command = [sys.executable, "-c", "import sys; print(*sys.modules)"]
    added = set(watched(*command)[0].stdout.split()) - set(subprocess.check_output(command, text=True).split())
    assert {name for name in added if not name.startswith("dltui")} <= {"sitecustomize", "__future__"}


@pytest.mark.slow
def test_a_handlers_exception_gets_out_of_every_line_of_the_probe():
    code = """
        import gc, itertools, signal, sys, torch, dltui
        from torch.utils.data import DataLoader

        def expire(*_):
            raise TimeoutError

        def epoch():
            for _ in DataLoader([{"index": 1, "x": torch.zeros(2)}] * 4, 2): pass
            for _ in dltui.watch([[1, 2], [3, 4]]): pass

        def trace(frame, event, argument):
            place = frame.f_code.co_name, frame.f_code.co_firstlineno, frame.f_lineno
            # Python itself drops what is raised in a finalizer, or in a generator that is being thrown away.
            is_ours = frame.f_globals["__name__"].startswith(("dltui.probe", "dltui.frameworks"))
            if not is_ours or frame.f_code.co_flags & 0x20:
                return None
            if event == "line" and place not in tried and frame.f_code.co_name != "__del__":
                tried.add(place), sent.append(place)
                signal.raise_signal(signal.SIGALRM)
            return trace

        signal.signal(signal.SIGALRM, expire)
        dltui.watch
        tried, sent = set(), [None]
        while sent:
            sent = []
            try:
                sys.settrace(trace)
                epoch()
                print(*sent, end="")
            except TimeoutError:
                pass
            sys.settrace(None)
            gc.collect(0)
        print(len(tried) > 200)
    """
    assert watched(sys.executable, write("interrupted.py", code))[0].stdout == "True\n"


@pytest.mark.slow
def test_figures_go_on_after_the_job_has_closed_the_probes_descriptor():
    code = """
        import os, dltui
        for step in dltui.watch(range(100)):
            if step == 50:
                os.closerange(3, 4096)
    """
    assert watched(sys.executable, write("closing.py", code))[1][0]["calls"] == 97


@pytest.mark.slow
def test_no_stacks_are_taken_without_the_gil():
    code = """
        import sys, time, dltui
        def refuse():
            print("stacks were taken")
        sys._is_gil_enabled, sys._current_frames = lambda: False, refuse
        for _ in dltui.watch(time.sleep(0.1) for _ in range(9)): pass
    """
    done, [trial] = watched(sys.executable, write("free.py", code))
    assert (done.stdout, trial["calls"], trial["hot_lines"]) == ("", 6, []) and "without the GIL" in done.stderr
