"""`dltui check` finds an error exactly where the real lerobot stops or trains on wrong values."""

import json
import os
import re
import shlex
import subprocess
from pathlib import Path

import numpy as np
import pytest
from alterations import ALWAYS_ERRORS, FAULTY, SOUND, Draft, alter, cameras_for
from robots import DATA
from support import TESTS

from dltui.datasets.lerobot.checking import problems_of
from dltui.datasets.lerobot.fixes import ERROR, KINDS
from dltui.datasets.stores import LocalStore

LEROBOT = os.environ.get("DLTUI_LEROBOT_PYTHON")
SEED = int(os.environ.get("DLTUI_CHECK_SEED", 0))
pytestmark = [
    pytest.mark.slow,
    pytest.mark.skipif(not LEROBOT, reason="set DLTUI_LEROBOT_PYTHON"),
    pytest.mark.timeout(600),
]


def run_commands(fix, folder):
    """Runs the command with which a fix makes a copy, and returns that copy."""
    command = re.search(r"`(mkdir .*?)`", fix)[1].replace("python -m", f"{shlex.quote(LEROBOT)} -m")
    done = subprocess.run(command.replace("NEW_FOLDER", folder), shell=True, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    return Path(folder, "copy").absolute()


def way_round(problems, root, original):
    """What to train on by the fixes, if those of all errors leave episodes out."""
    fixes = [each.fix or "" for each in problems if KINDS[each.kind].severity == ERROR]
    if not (fixes and all("--dataset.episodes=" in fix for fix in fixes)):
        return None
    if "`mkdir" in fixes[0]:
        root = run_commands(fixes[0], f"fixed-{root.name}")
    return root, original, *json.loads(re.search(r'--dataset.episodes="(.*?)"', fixes[0])[1])


def test_the_conversion_gives_a_sound_copy_and_leaves_the_original():
    before = {path: path.stat().st_mtime_ns for path in (DATA / "v21_small").rglob("*")}
    [problem] = problems_of(LocalStore(str(DATA / "v21_small")), lambda text: None)
    copy = run_commands(problem.fix, "converted")
    assert problems_of(LocalStore(str(copy)), lambda text: None) == []
    assert before == {path: path.stat().st_mtime_ns for path in (DATA / "v21_small").rglob("*")}


def test_no_miss_and_no_false_alarm():
    random = np.random.default_rng(SEED)
    drafts = {camera: Draft(random, camera) for camera in ("video", "image", None)}
    originals = {camera: draft.write(Path.cwd() / f"original-{camera}") for camera, draft in drafts.items()}
    cases = {f"nothing, with the camera {camera}": (root, root) for camera, root in originals.items()}
    for number, name in enumerate(SOUND | FAULTY | ALWAYS_ERRORS):
        camera = random.choice(cameras_for(name))
        alter(draft := drafts[camera].copy(random), name)
        cases[name] = draft.write(Path.cwd() / str(number)), originals[camera]
    # The check comes first, as lerobot makes folders in a dataset that it takes for incomplete.
    found = [problems_of(LocalStore(str(root)), lambda text: None) for root, _ in cases.values()]

    ways = {
        name: way for name, problems in zip(cases, found, strict=True) if (way := way_round(problems, *cases[name]))
    }
    assert "a data file is cut off" in ways

    Path("pairs.json").write_text(json.dumps([*cases.values(), *ways.values()], default=str))
    command = [LEROBOT, TESTS / "helpers/lerobot_verdicts.py", "pairs.json", "harms.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    harms = json.loads(Path("harms.json").read_text())

    harms, harms_left = harms[: len(cases)], harms[len(cases) :]
    disagreements = [f"{name}, after its fix: {harm}" for name, harm in zip(ways, harms_left, strict=True) if harm]
    for name, problems, harm in zip(cases, found, harms, strict=True):
        has_error = any(KINDS[each.kind].severity == ERROR for each in problems)
        if name in ALWAYS_ERRORS:
            agrees = has_error
        elif name in FAULTY:
            agrees = has_error == bool(harm)
        else:
            agrees = not problems and not harm
        if not agrees:
            disagreements.append(f"{name}\n  lerobot: {harm}\n  check: {[each.message for each in problems]}")
    assert not disagreements, "\n".join(disagreements)
