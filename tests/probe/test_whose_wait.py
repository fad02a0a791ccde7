"""Real jobs whose loaders come and go, or are not called by the training."""

import sys

import pytest
from jobs import watched
from support import write

pytestmark = pytest.mark.slow

MANY = """
    import dltui

    kept = dltui.watch(range(5), name="kept")
    for fold in range(100):
        for _ in dltui.watch(range(3), name=f"fold {fold}"):
            pass
    for _ in range(40):
        list(kept)
    list(dltui.watch(range(300), name="last"))
"""

PREFETCHED = """
    import queue, threading, time
    import dltui

    def slowly():
        while True:
            yield time.sleep(0.01)

    def fill():
        for batch in dltui.watch(slowly()):
            ready.put(batch)

    ready = queue.Queue(2)
    threading.Thread(target=fill, daemon=True).start()
    for _ in range(70):
        ready.get()
        time.sleep(0.04)
"""


def test_loaders_that_are_gone_free_their_places():
    done, trials = watched(sys.executable, write("many.py", MANY))
    calls = {trial["loader"]: trial["calls"] for trial in trials}
    assert len(calls) == 102 and calls["last"] > 200 and calls["kept"] > 100
    assert "missing" not in done.stderr


def test_a_prefetching_thread_is_not_taken_for_the_training():
    done, _ = watched(sys.executable, write("prefetched.py", PREFETCHED))
    assert "the training, which a background thread feeds" in " ".join(done.stderr.lower().split())
