"""Many ranks and large datasets, each at a usual size and at ten times it."""

import json
import os
import subprocess
import sys
import time
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq

from benchmarks.harness import main, report
from dltui.session.reading import Session
from dltui.ui.snapshot_builder import Choices, SnapshotBuilder
from samples.generate import write_robot
from tests.helpers.simulation import Simulation
from tests.helpers.support import newest_session, screen, until


def ranks():
    for count in (256, 2560):
        folder = Path(f"ranks-{count}")
        nodes = [Simulation(folder, range(first, first + 8), slow_rank=77).run(10) for first in range(0, count, 8)]
        session, builder = Session.load(folder), SnapshotBuilder()
        for node in nodes:
            node.run(0.5)
        began = time.perf_counter()
        session.read()
        builder.build(session, Choices())
        beat = time.perf_counter() - began
        for node in nodes:
            node.close()
        with screen("open", folder) as terminal:
            terminal.expect("slowest")
            began = time.perf_counter()
            terminal.press("3")
            terminal.expect("No process")
            key = time.perf_counter() - began
        report(
            f"{count} ranks: key press to screen, s",
            key,
            None,
            f"each refresh reads for {beat:.2f} s, off the screen's thread",
        )


def images():
    for count in (100_000, 1_000_000):
        folder = Path(f"images-{count}")
        for shard in range(count // 50_000):  # hard links, of which a file may only have so many
            (folder / str(shard)).mkdir(parents=True)
            (first := folder / f"{shard}/0.jpg").touch()
            for number in range(1, 50_000):
                os.link(first, f"{folder}/{shard}/{number}.jpg")
        os.sync()
        began = time.perf_counter()
        with screen(folder) as terminal:
            terminal.expect("Importing libraries")
            painted = time.perf_counter() - began
            terminal.expect("Listing files")
            counted, began = time.perf_counter() - began, time.perf_counter()
            terminal.press("q")
            terminal.finish()
            until(lambda: newest_session().closed)
        note = f"files counted from {counted:.1f} s; cancelled in {time.perf_counter() - began:.1f} s"
        report(f"{count:,} images: first progress on screen, s", painted, None, note)


def episodes():
    opening = "import sys, time, pandas; from dltui.datasets import LeRobotReader; began = time.time(); "
    opening += "LeRobotReader(sys.argv[1])[-1]; print(time.time() - began)"
    for count in (5000, 50_000):
        packed, single = write_robot(Path(f"v3-{count}"), [20] * count, cameras=()), Path(f"v2-{count}")
        (single / "meta").mkdir(parents=True)
        info = json.loads((packed / "meta/info.json").read_text()) | {
            "codebase_version": "v2.1",
            "data_path": None,
            "video_path": None,
        }
        (single / "meta/info.json").write_text(json.dumps(info))
        (single / "meta/tasks.jsonl").write_text('{"task_index": 0, "task": "swing"}\n')
        (single / "meta/episodes.jsonl").write_text(
            "".join(f'{{"episode_index": {n}, "length": 20}}\n' for n in range(count))
        )
        sink = pa.BufferOutputStream()
        pq.write_table(pq.read_table(packed / "data/chunk-000/file-000.parquet")[:20], sink)
        rows = sink.getvalue().to_pybytes()
        for number in range(count):
            (single / f"data/chunk-{number // 1000:03}").mkdir(parents=True, exist_ok=True)
            (single / f"data/chunk-{number // 1000:03}/episode_{number:06}.parquet").write_bytes(rows)
        v3, v2 = (float(subprocess.check_output([sys.executable, "-c", opening, root])) for root in (packed, single))
        report(f"{count:,} episodes: opening v3.0, s", v3, None, f"v2.1: {v2:.1f} s")


if __name__ == "__main__":
    main(__doc__, ranks, images, episodes)
