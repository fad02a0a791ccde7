"""Looking at every thread's stack, and following a wait to the thread that does the work."""

import gc
import os
import queue
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from multiprocessing.pool import ThreadPool

import pytest

from dltui.probe.measure.helper_threads import continued, waits_for_threads
from dltui.probe.measure.stack_reading import live_stack
from dltui.probe.safety.snapshot import take_snapshot
from dltui.probe.transport.pacing import Pacer
from dltui.probe.transport.switching import switch_interval


def decode(done):
    while not done:
        time.sleep(0.001)


def log(done):
    while not done:
        time.sleep(0.001)


def with_futures(done):
    with ThreadPoolExecutor(3) as pool:
        list(pool.map(decode, [done]))


def with_a_pool(done):
    with ThreadPool(2) as pool:
        pool.map(decode, [done])


def with_a_queue(done, load=decode):
    items = queue.Queue()
    threading.Thread(target=lambda: items.put(load(done))).start()
    items.get()


def with_both(done):
    with_a_queue(done, with_futures)


def with_nobody(done):
    items = queue.Queue()
    while not done:
        with pytest.raises(queue.Empty):
            items.get(timeout=0.05)


def functions_at_work(load):
    done, before = [], set(take_snapshot())
    threads = [threading.Thread(target=each, args=[done]) for each in (load, log)]
    for thread in threads:
        thread.start()
    try:
        deadline = time.monotonic() + 60
        while time.monotonic() < deadline:
            time.sleep(0.005)
            stacks = {thread: live_stack(stack) for thread, stack in take_snapshot().items() if thread not in before}
            waiting = stacks.pop(threads[0].ident)
            names = {stack[0].code.co_name for stack in stacks.values()}
            if waits_for_threads(waiting) and (load is with_nobody or "decode" in names):
                found = [continued(waiting, list(stacks.values()), turn) for turn in range(4)]
                if load is with_nobody or all(each and each[0].code.co_name == "decode" for each in found):
                    return [each and each[0].code.co_name for each in found]
    finally:
        done.append(True)
        for thread in threads:
            thread.join()


@pytest.mark.parametrize("load", [with_futures, with_a_pool, with_a_queue, with_both])
def test_a_wait_is_followed_to_the_thread_that_works_for_it(load):
    assert functions_at_work(load) == ["decode"] * 4


def test_an_unrelated_thread_is_not_blamed():
    assert functions_at_work(with_nobody) == [None] * 4


@pytest.mark.alone
def test_python_code_is_seen_between_calls_that_release_the_gil():
    def compute():
        for number in range(3000):
            number * number

    def look():
        pacer = Pacer()
        while len(seen) < 40:
            if stacks := pacer.look(0.01, is_wanted=True).stacks:
                seen.append(stacks[main][0][0].f_code.co_name)
        switch_interval.restore()  # After a lockout it stays short until the thread ends.

    seen, main, interval = [], threading.get_ident(), sys.getswitchinterval()
    looking = threading.Thread(target=look)
    looking.start()
    while looking.is_alive():
        compute()
        os.stat(".")
    assert seen.count("compute") > 20
    assert sys.getswitchinterval() == interval and gc.isenabled()
