"""`counted_steps.py FILE SECONDS JOB ...` runs a job whose step is a sleep of that length, and counts steps in FILE.

It writes what `harness.Counter` reads, as the job's environment may lack the harness's imports.
"""

import mmap
import runpy
import struct
import sys
import time


def count_steps(path, step_s):
    with open(path, "r+b") as file:
        memory = mmap.mmap(file.fileno(), 16)
    sleep, steps = time.sleep, 0

    def counted_sleep(seconds):
        nonlocal steps
        sleep(seconds)
        if seconds == step_s:
            steps += 1
            memory[:] = struct.pack("qd", steps, time.perf_counter())

    time.sleep = counted_sleep


if __name__ == "__main__":
    count_steps(sys.argv[1], float(sys.argv[2]))
    del sys.argv[:3], sys.path[0]
    runpy.run_path(sys.argv[0], run_name="__main__")
