"""`dltui check` finds an error exactly where the real lerobot stops or trains on wrong values."""

import json
import os
import subprocess
from pathlib import Path

import numpy as np
import pytest
from alterations import ALWAYS_ERRORS, FAULTY, SOUND, Draft, alter, cameras_for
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

    Path("pairs.json").write_text(json.dumps(list(cases.values()), default=str))
    command = [LEROBOT, TESTS / "helpers/lerobot_verdicts.py", "pairs.json", "harms.json"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr[-3000:]
    harms = json.loads(Path("harms.json").read_text())

    disagreements = []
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
