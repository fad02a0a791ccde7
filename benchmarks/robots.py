"""The LeRobot reader and stream beside the real lerobot and pypaimon."""

import contextlib
import itertools
import json
import os
import subprocess
import sys
from pathlib import Path
from statistics import fmean, geometric_mean, median

from benchmarks.harness import HERE, main, report
from tests.helpers.fake_hub import Hub
from tests.helpers.support import DLTUI, cli


@contextlib.contextmanager
def runner(reader, arguments, *launcher):
    python = getattr(arguments, reader, sys.executable)
    command = [*launcher, python, HERE / "robot_runner.py", reader, arguments.dataset, os.path.abspath("warehouse")]
    with subprocess.Popen(
        command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True
    ) as process:

        def ask(*case):
            print(json.dumps(case), file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        yield ask


def indexed(arguments):
    gains = []
    with contextlib.ExitStack() as stack:
        readers = {
            name: stack.enter_context(runner(name, arguments)) for name in ("dltui", "lerobot", "paimon", "decode")
        }
        for frames, uint8, shuffled in itertools.product((1, 8), (False, True), (True, False)):
            rounds = [[ask("rate", frames, uint8, shuffled, 1.5) for ask in readers.values()] for _ in range(3)]
            own, lerobot, paimon, decode = map(median, zip(*rounds, strict=True))
            gains.append(own / max(lerobot, paimon))
            name = f"{frames} x {'uint8' if uint8 else 'float32'}, {'random' if shuffled else 'in order'} / faster peer"
            rates = f"{own:.0f}, lerobot {lerobot:.0f}, Paimon {paimon:.0f}, decoding alone {decode:.0f} samples/s"
            report(name, gains[-1], (">=", 1.2), rates)
            report("  of decoding alone", own / decode, (">=", 0.85 if uint8 else 0.7))
    report("geometric mean", geometric_mean(gains), (">=", 3.5))


def training(arguments):
    """One script, bare and under `dltui run --fast-lerobot`, with a worker for each core."""
    launcher, cores = [*DLTUI, "run", "--headless", "--fast-lerobot", "--"], len(os.sched_getaffinity(0))
    with runner("lerobot", arguments) as bare, runner("lerobot", arguments, *launcher) as served:
        for augments in (False, True):
            rounds = [[ask("training", augments, cores, 4) for ask in (served, bare)] for _ in range(3)]
            own, peer = map(median, zip(*rounds, strict=True))
            name = f"as lerobot-train loads{', augmented' * augments} / lerobot"
            report(name, own / peer, None if augments else (">=", 2), f"{own:.0f}, lerobot {peer:.0f} samples/s")


def streaming(arguments):
    def means(reader):
        runs = []
        for seed in range(3):
            with runner(reader, arguments) as ask:
                runs.append(ask("stream", seed))
        return {name: fmean(run[name] for run in runs) for name in runs[0]}

    own, peer = means("dltui"), means("lerobot")
    for name, key, target, lower_is_better in (
        ("first sample, times sooner (s)", "first", 30, True),
        ("peak memory, times less (MiB)", "memory", 10, True),
        ("steady rate, times faster (samples/s)", "rate", 1.5, False),
        ("whole epoch, times faster (samples/s)", "epoch_rate", 1.5, False),
        ("order correlation, times smaller (|r|)", "correlation", 1, True),
        ("episodes in 16 samples, times more", "episodes", 1, False),
    ):
        ratio = peer[key] / own[key] if lower_is_better else own[key] / peer[key]
        report(name, ratio, (">=", target), f"{own[key]:.4g}, lerobot {peer[key]:.5g}")


def quota(arguments):
    """A stream at full rate from a Hub on loopback. Workers start anew in each epoch, and so ask again."""
    hub = Hub({"v3.0": Path(arguments.dataset)})
    environment = os.environ | {"HF_ENDPOINT": hub.url, "HF_HUB_OFFLINE": "0", "HF_HOME": "hf", "NO_PROXY": "127.0.0.1"}
    settings = ["--set", "mode=streaming", "--set", "workers=2", "--set", "persistent=false", "--set", "uint8=true"]
    [trial] = json.loads(
        cli("bench", "hf://lab/arm", *settings, "--seconds", 60, "--json", "-", env=environment).stdout
    )["trials"]
    note = f"{trial['samples_per_s']:.0f} samples/s, {len(hub.sent):,} reads"
    report("calls of /resolve/ in 5 minutes", hub.resolved * 300 / trial["seconds"], ("<=", 3000), note)


def configure(parser):
    parser.add_argument(
        "--dataset", type=os.path.abspath, required=True, help="a v3.0 folder with front and wrist cameras"
    )
    parser.add_argument("--lerobot", type=os.path.abspath, required=True, help="a Python that has lerobot")
    parser.add_argument("--paimon", type=os.path.abspath, required=True, help="a Python that has pypaimon")


if __name__ == "__main__":
    main(__doc__, indexed, training, streaming, quota, configure=configure)
