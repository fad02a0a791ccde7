"""What the probe sees in real jobs."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from jobs import watched
from support import TESTS, measured_trial, until, write


@pytest.mark.slow
@pytest.mark.alone
def test_each_fault_is_found_at_its_line_and_no_sound_job_has_one(monkeypatch):
    monkeypatch.syspath_prepend(TESTS.parent)
    from benchmarks.findings import misjudged, run_jobs

    trials = run_jobs()
    assert misjudged(trials) == {}
    for trial in trials.values():
        assert sum(each["share"] for each in trial["time_shares"]) == pytest.approx(1)
    assert trials["restarted"]["samples_per_s"] < 32 / 0.09  # the steps count, although each has an epoch of its own
    # The sentences have 30 to 59 tokens, and are padded to 512 or to the longest.
    assert trials["padded"]["padding_share"] == pytest.approx(1 - 44.5 / 512, abs=0.01)
    assert trials["to_the_longest"]["padding_share"] == pytest.approx(1 - 44.5 / 59, abs=0.05)


@pytest.mark.slow
@pytest.mark.alone
def test_python_code_is_not_charged_to_the_next_call_that_releases_the_gil():
    code = """
        import os, time, dltui
        def batches():
            while not os.path.exists("enough"):
                end = time.perf_counter() + 0.3
                while time.perf_counter() < end:
                    for number in range(20_000): number * number
                    os.stat(".")
                yield 0
        list(dltui.watch(batches()))
    """
    with ThreadPoolExecutor() as pool:
        running = pool.submit(watched, sys.executable, write("mixed.py", code))
        try:  # A crowded machine gives fewer stacks in a second.
            until(lambda: sum(measured_trial(1).totals().stacks.values()) >= 40)
        finally:
            Path("enough").touch()
    _, [trial] = running.result()
    assert max(trial["loading"], key=lambda part: part["share"])["code"].startswith("for number")


@pytest.mark.slow
def test_the_jobs_switch_interval_is_put_back_between_looks():
    """This loading never lets go of the GIL, so it cannot lock the probe out, which would keep the interval short."""
    code = """
        import sys, time, dltui
        def batches():
            for _ in range(5):
                end = time.perf_counter() + 0.2
                while time.perf_counter() < end: pass
                yield 0
        interval = sys.getswitchinterval()
        list(dltui.watch(batches()))
        readings = [time.sleep(0.01) or sys.getswitchinterval() for _ in range(50)]
        print(readings.count(interval) > 25)
    """
    assert watched(sys.executable, write("computing.py", code))[0].stdout == "True\n"


@pytest.mark.slow
def test_a_file_that_was_edited_after_the_start_shows_no_text():
    code = """
        import time, dltui
        dltui.watch
        time.sleep(0.1)
        open(__file__, "a").write("# edited")
        for _ in dltui.watch(time.sleep(0.1) for _ in range(14)): pass
    """
    parts = watched(sys.executable, write("edited.py", code))[1][0]["loading"]
    assert {(part["line"], part["code"]) for part in parts} == {("edited.py:6", None)}


@pytest.mark.slow
def test_spoilt_data_is_found_in_workers_that_start_anew_and_share_their_memory():
    code = """
        import time, torch
        class Chats(torch.utils.data.Dataset):
            def __init__(self):
                self.tokens = torch.randint(9, 999, (48, 32)).share_memory_()
            def __len__(self):
                return 48
            def __getitem__(self, index):
                time.sleep(0.004)
                self.tokens[index] += 1
                return self.tokens[index], torch.full((32,), -100)
        loader = torch.utils.data.DataLoader(Chats(), batch_size=8, num_workers=1, multiprocessing_context="fork")
        for _ in range(12):
            list(loader)
    """
    _, [trial] = watched(sys.executable, write("spoilt.py", code))
    found = {each["cause"]: each for each in trial["findings"]}
    assert "-100" in found["empty_labels"]["code"] and "dataset.tokens[" in found["drifting_samples"]["evidence"]
