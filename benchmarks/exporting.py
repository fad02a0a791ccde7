"""How long the TensorBoard and HTML exports take beside the CSV's, on one rank and on eight.

A real job's readings are repeated to make a long session, and copied to each rank.
"""

import resource
import subprocess
import sys
from pathlib import Path

from benchmarks.harness import main, report
from dltui.session.log import LogReader, frame
from tests.helpers.support import DLTUI

MEASUREMENTS = ("calls", "loop", "work", "queues", "usage")
JOB = """
import random, time
from torch.utils.data import DataLoader

class Rows:
    def __len__(self):
        return 10**5

    def __getitem__(self, index):
        time.sleep(random.expovariate(500))
        return index

end = time.time() + 30
for batch in DataLoader(Rows(), batch_size=4, shuffle=True, num_workers=2):
    time.sleep(random.expovariate(20))
    if time.time() > end:
        break
"""


def recorded_lines():
    Path("job.py").write_text(JOB)
    command = [*DLTUI, "run", "--headless", "--session", "real", "--", sys.executable, "job.py"]
    subprocess.run(command, check=True, capture_output=True)
    return list(LogReader(Path("real/events-000.log")).read())


def on_every_rank(lines, ranks):
    for line in lines:
        if line["type"] == "trial":
            yield from (line | {"id": rank + 1, "rank": rank} for rank in range(ranks))
        elif "trial" in line:
            yield from (line | {"trial": rank + 1} for rank in range(ranks))
        else:
            yield line


def later(line, seconds):
    return line | {name: round(line[name] + seconds, 4) for name in ("t", "since") if line.get(name) is not None}


def lasting(seconds, lines):
    """The job's measured time, over and over."""
    calls = [line for line in lines if line["type"] == "calls" and not line["warmup"]]
    start, end = calls[0]["t"], calls[-2]["t"]
    body = [line for line in lines if line["type"] in MEASUREMENTS and start < line["t"] <= end]
    repeats = int(seconds / (end - start))
    yield from (line for line in lines if line["t"] <= end)
    for repeat in range(1, repeats + 1):
        yield from (later(line, repeat * (end - start)) for line in body)
    yield from (later(line, repeats * (end - start)) for line in lines if line["t"] > end)


def write_session(folder, lines):
    """It has no single calls, which only the CSV export would have to write."""
    folder.mkdir()
    with (folder / "events-000.log").open("wb") as file:
        for number, line in enumerate(lines, 1):
            if line["type"] == "calls":
                line = line | {"kept": 0}
            file.write(frame(line | {"n": number}))


def export_cpu_s(session, form):
    before = resource.getrusage(resource.RUSAGE_CHILDREN)
    command = [*DLTUI, "export", session, "--out", f"{session}-{form}", "--format", form, "--force"]
    subprocess.run(command, check=True, capture_output=True)
    after = resource.getrusage(resource.RUSAGE_CHILDREN)
    return after.ru_utime + after.ru_stime - before.ru_utime - before.ru_stime


def measure(name, ranks, minutes):
    session = Path("session").absolute()
    write_session(session, on_every_rank(lasting(60 * minutes, recorded_lines()), ranks))
    export_cpu_s(session, "json")  # The first reading saves the checkpoints that an engine would have left.
    seconds = {form: export_cpu_s(session, form) for form in ("csv", "tensorboard", "html")}
    for form, target in (("tensorboard", ("<=", 3)), ("html", None)):
        note = f"{seconds[form]:.1f} and {seconds['csv']:.1f} s of CPU"
        report(f"{minutes} minutes of {name}: {form} / csv", seconds[form] / seconds["csv"], target, note)


def one_rank():
    measure("one rank", ranks=1, minutes=60)


def eight_ranks():
    measure("eight ranks", ranks=8, minutes=20)


if __name__ == "__main__":
    main(__doc__, one_rank, eight_ranks)
