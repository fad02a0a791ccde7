"""Each kind of problem that a check reports, with its severity and its fix.

An error stops lerobot-train, or makes it train on wrong values. No fix may lose anything: it fetches what is absent,
leaves episodes out of a run, or works on a copy.
"""

from __future__ import annotations

from typing import NamedTuple

from dltui.datasets.lerobot.problems import IN_DOUBT

ERROR, WARNING = "error", "warning"


class Kind(NamedTuple):
    severity: str
    fix: str


LEAVE_OUT = "lerobot-train leaves episodes out if `--dataset.episodes` lists the others."
FETCH = (
    "Fetch the rest: copy it from where the dataset was recorded, or run "
    "`hf download OWNER/NAME --repo-type dataset --local-dir NEW_FOLDER`."
)
_REWRITE = "In a copy, write the episodes table anew from the files."
_STATISTICS = (
    "`lerobot-edit-dataset --repo_id local/NAME --root DATASET --new_root COPY --operation.type recompute_stats` "
    "computes the statistics anew, in a copy."
)
KINDS = {
    "lfs_pointer": Kind(ERROR, "Run `git lfs pull` in the dataset."),
    "missing": Kind(ERROR, FETCH),
    "unreadable": Kind(ERROR, "Keep this file, and fetch it again into another folder to see if that one is whole."),
    "metadata": Kind(ERROR, "Keep a copy of the file, and correct that."),
    "camera": Kind(ERROR, f"{FETCH} If its videos are in a folder of another name, link to that by the camera's name."),
    "fps": Kind(ERROR, "In a copy, correct fps in meta/info.json. Other faults of frames may follow from this one."),
    IN_DOUBT: Kind(ERROR, f"If fps, offsets and the order of rows are right, fetch the video again. {LEAVE_OUT}"),
    "repeated": Kind(ERROR, "In a copy, keep one entry for each episode. lerobot goes by position."),
    "episode_order": Kind(
        ERROR,
        "In a copy, sort the episodes table, and number the episodes from 0 without a gap. lerobot goes by position.",
    ),
    "stray_rows": Kind(ERROR, "Move it to a folder outside the dataset, and keep it. lerobot reads every such file."),
    "late_video": Kind(ERROR, "`ffmpeg -i IN.mp4 -c copy NEW.mp4` writes one that starts at 0. Use it in a copy."),
    "bounds": Kind(ERROR, f"{_REWRITE} lerobot samples rows and cuts windows by these bounds."),
    "video_pointers": Kind(ERROR, f"{_REWRITE} lerobot trusts it, and would read the wrong frames."),
    "offsets": Kind(ERROR, f"{_REWRITE} lerobot trusts it, and would read the wrong frames."),
    "index": Kind(ERROR, "In a copy, sort the rows or correct that column. lerobot builds windows by it."),
    "templates": Kind(ERROR, "In a copy, correct data_path and video_path in meta/info.json."),
    "feature": Kind(ERROR, "In a copy, make meta/info.json and the files agree on this feature."),
    "tasks": Kind(ERROR, "In a copy, give each task one task_index, and use it in the tasks table and in the rows."),
    "task_order": Kind(ERROR, "In a copy, sort the tasks table by task_index, which must count from 0 without a gap."),
    "timestamps": Kind(ERROR, "In a copy, set timestamp to frame_index / fps. lerobot finds frames by it."),
    "frame_times": Kind(ERROR, LEAVE_OUT),
    "bad_values": Kind(ERROR, f"In a copy, mend these rows and compute the statistics again. {LEAVE_OUT}"),
    "no_statistics": Kind(ERROR, f"If this is a copy, fetch its statistics. Otherwise, {_STATISTICS}"),
    "bad_statistics": Kind(ERROR, _STATISTICS),
    "pointers": Kind(WARNING, f"{_REWRITE} lerobot goes by it when it downloads, streams or edits episodes."),
    "undeclared": Kind(WARNING, "To train on them, add them to the list of episodes in a copy."),
    "unreferenced": Kind(WARNING, "Nothing needs doing for training. They may hold episodes that the list has lost."),
    "frame_index": Kind(WARNING, "In a copy, make that column count from 0 in each episode."),
    "totals": Kind(WARNING, "In a copy, correct the totals in meta/info.json."),
    "task_names": Kind(WARNING, "In a copy, give both tables the same words. Training uses those of the tasks table."),
    "other_values": Kind(WARNING, "Policies do not read this feature. Mend it in a copy if your own code does."),
    "stale_statistics": Kind(WARNING, _STATISTICS),
    "relative_statistics": Kind(WARNING, f"Train with `--policy.use_relative_actions=true`. Otherwise, {_STATISTICS}"),
    "camera_statistics": Kind(WARNING, "Keep `--dataset.use_imagenet_stats` on, as it is by default."),
    "constant": Kind(WARNING, "If it can change on the robot, set its std to 1 in a copy, or any change becomes huge."),
    "slow_to_seek": Kind(
        WARNING,
        "Make a copy with a keyframe every 2 frames, as lerobot records. "
        "`dltui bench DATASET --set encoding=original,av1-g2,h264-g2` shows the gain, and prints the command.",
    ),
}
