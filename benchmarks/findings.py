"""How often the right cause leads, within 10 seconds of measuring. The cases assume two cores, and are held to two."""

import os

from benchmarks.harness import HERE, main, report
from tests.helpers.support import bench

# The cause, then a function of planted.py or that cause's own sample, then settings.
CASES = """
too_few_workers      indexed work=python ms=3 workers=1
too_few_workers      indexed work=hash ms=2 workers=0 step_ms=20
too_few_workers      indexed work=matmul ms=3 workers=1 step_ms=5
too_few_workers      piped work=hash ms=8
cpu_saturated        indexed work=python ms=3
cpu_saturated        indexed work=hash ms=1 workers=6 step_ms=2
cpu_saturated        indexed work=python ms=3 sleep_ms=1 workers=4 collate=python collate_ms=8
cpu_saturated        piped work=hash ms=8 threads=3
io_wait              indexed ms=8
io_wait              indexed ms=3 workers=0 step_ms=30
io_wait              indexed work=python ms=1 sleep_ms=12 workers=4
io_wait              indexed ms=10 collate=python collate_ms=25
io_wait              indexed ms=20 pool=4 batch_size=4
io_wait              plain ms=10
io_wait              piped ms=20 threads=2
slow_collate         indexed collate=python collate_ms=40 workers=1
slow_collate         indexed collate=sleep collate_ms=80 step_ms=10
slow_collate         indexed work=python ms=1 collate=python collate_ms=50
handoff              indexed work=none collate=list batch_size=200
handoff              indexed work=none collate=numpy floats=400000 workers=1 step_ms=10
slow_samples         indexed slow_every=101 slow_ms=400 step_ms=8
slow_samples         indexed work=python slow_every=150 slow_ms=250 shuffle=true
slow_samples         indexed ms=1 slow_every=400 slow_ms=1500 workers=4 step_ms=15
epoch_restart        sample step_ms=20
epoch_restart        indexed work=none length=64 workers=4 step_ms=5
oversubscribed       sample
oversubscribed       indexed work=matmul ms=2 start=threads batch_size=4
cpu_limited          sample
cpu_limited          sample workers=4 step_ms=5
gil_bound            sample
gil_bound            plain work=python ms=8 pool=4
gil_bound            indexed work=python ms=8 pool=4 workers=1 batch_size=4
memory_growth        sample
memory_growth        indexed work=python ms=3 keep_kb=60
memory_growth        indexed python_rows=3000000 step_ms=60
memory_growth        plain keep_kb=50 step_ms=8
shm_pressure         sample
fd_growth            sample
duplicate_samples    sample
duplicate_samples    streamed sharded=false form=id augmented=true buffer=300 step_ms=20
duplicate_samples    streamed sharded=false form=constant
repeated_randomness  sample
repeated_randomness  indexed noise=module ms=4
repeated_randomness  indexed noise=global start=seed step_ms=30
poor_shuffle         sample
poor_shuffle         streamed buffer=50 form=sorted workers=0 step_ms=20
failing_samples      sample
stalled              sample
stalled              sample workers=0 step_ms=0
healthy              indexed step_ms=40 shuffle=true noise=global
healthy              indexed step_ms=40 constant=true
healthy              indexed step_ms=40 shuffle=false length=1600 persistent=true
healthy              indexed step_ms=40 keep_kb=100 keep_most=1000
healthy              indexed step_ms=100 work=python ms=4 collate=python collate_ms=30
healthy              indexed step_ms=60 ms=10 workers=4
healthy              indexed step_ms=60 slow_every=300 slow_ms=60
healthy              indexed step_ms=150 floats=200000
healthy              streamed form=constant step_ms=40
healthy              streamed form=sorted step_ms=40
healthy              streamed buffer=20000 augmented=true step_ms=40
healthy              piped ms=5 step_ms=30
"""


def planted(arguments):
    os.sched_setaffinity(0, sorted(os.sched_getaffinity(0))[:2])
    right, false_alarms = [], 0
    for line in CASES.strip().splitlines():
        cause, factory, *settings = line.split()
        if arguments.only and cause not in arguments.only:
            continue
        options = [word for setting in settings for word in ("--set", setting)]
        source = f"sample:{cause}" if factory == "sample" else f"{HERE}/planted.py:{factory}"
        [trial] = bench(source, *options, "--seconds", arguments.seconds, "--timeout", 7, status=None)
        found = [finding["cause"] for finding in trial["findings"]]
        right.append(found[:1] == [cause])
        false_alarms += cause == "healthy" and bool(set(found) - {"healthy"})
        print(f"{'ok   ' if right[-1] else 'WRONG'} {line:<95} {' '.join(found)}", flush=True)
        if not right[-1]:
            print("     ", trial["error"] or "", *(finding["evidence"] for finding in trial["findings"]))
    report("the right cause leads, %", 100 * sum(right) / len(right), (">=", 90), f"{sum(right)} of {len(right)}")
    report("false alarms on healthy cases", false_alarms, ("<=", 0))


def configure(parser):
    parser.add_argument("--only", nargs="+", metavar="CAUSE")
    parser.add_argument("--seconds", type=float, default=10)


if __name__ == "__main__":
    main(__doc__, planted, configure=configure)
