"""Each kind of problem that a check reports, with its severity and its fix.

An error stops lerobot-train, or makes it train on wrong values. No fix may lose anything: it fetches what is absent,
leaves episodes out of a run, or works on a copy.
"""

from __future__ import annotations

from typing import NamedTuple

from dltui.datasets.lerobot.problems import IN_DOUBT

ERROR = "error"
WARNING = "warning"


class Kind(NamedTuple):
    severity: str
    fix: str
    is_confined: bool = False
    """Whether lerobot trains rightly once the episodes that have it are left out."""


FETCH = (
    "Fetch the rest: copy it from where the dataset was recorded, or run "
    "`hf download OWNER/NAME --repo-type dataset --local-dir NEW_FOLDER`."
)
_REWRITE = "In a copy, write the episodes table anew from the files."
_MERGE_AGAIN = (
    "lerobot trusts the episodes table, and would read the wrong frames; dltui's LeRobotReader follows the files. "
    "If a merge wrote that table, merge again with today's lerobot: `lerobot-edit-dataset --operation.type merge "
    '--operation.repo_ids "[local/a,local/b]" --operation.roots "[FIRST,SECOND]" --new_repo_id local/merged '
    "--new_root NEW_FOLDER`."
)
_FETCH_AGAIN = (
    "Keep this file, and see if the original is whole: copy it from where the dataset was recorded, or run "
    "`hf download OWNER/NAME --repo-type dataset --local-dir NEW_FOLDER`. "
    "If no copy is whole, record its episodes again."
)
_STATISTICS = (
    "`lerobot-edit-dataset --repo_id local/NAME --root DATASET --new_root NEW_FOLDER --operation.type recompute_stats` "
    "computes the statistics anew, in a copy."
)
KINDS = {
    "lfs_pointer": Kind(ERROR, "Run `git lfs pull` in the dataset."),
    "missing": Kind(ERROR, FETCH),
    "unreadable": Kind(ERROR, _FETCH_AGAIN, is_confined=True),
    "metadata": Kind(ERROR, "Keep a copy of the file, and correct that."),
    "camera": Kind(ERROR, f"{FETCH} If its videos are in a folder of another name, link to that by the camera's name."),
    "fps": Kind(ERROR, "In a copy, correct fps in meta/info.json. Other faults of frames may follow from this one."),
    IN_DOUBT: Kind(ERROR, "If fps, offsets and the rows are right, fetch the video again.", is_confined=True),
    "repeated": Kind(ERROR, "In a copy, keep one entry for each episode. lerobot goes by position."),
    "episode_order": Kind(
        ERROR,
        "In a copy, sort the episodes table, and number the episodes from 0 without a gap. lerobot goes by position.",
    ),
    "stray_rows": Kind(ERROR, "Move it to a folder outside the dataset, and keep it. lerobot reads every such file."),
    "late_video": Kind(ERROR, "`ffmpeg -i IN.mp4 -c copy NEW.mp4` writes one that starts at 0. Use it in a copy."),
    "bounds": Kind(ERROR, f"{_REWRITE} lerobot samples rows and cuts windows by these bounds."),
    "video_pointers": Kind(ERROR, _MERGE_AGAIN, is_confined=True),
    "offsets": Kind(ERROR, _MERGE_AGAIN, is_confined=True),
    "index": Kind(ERROR, "In a copy, sort the rows or correct that column. lerobot builds windows by it."),
    "templates": Kind(ERROR, "In a copy, correct data_path and video_path in meta/info.json."),
    "feature": Kind(ERROR, "In a copy, make meta/info.json and the files agree on this feature."),
    "tasks": Kind(ERROR, "In a copy, give each task one task_index, and use it in the tasks table and in the rows."),
    "task_order": Kind(ERROR, "In a copy, sort the tasks table by task_index, which must count from 0 without a gap."),
    "timestamps": Kind(
        ERROR, "In a copy, set timestamp to frame_index / fps. lerobot finds frames by it.", is_confined=True
    ),
    "frame_times": Kind(ERROR, "In a copy, encode the video at an even rate."),
    "bad_values": Kind(ERROR, "In a copy, mend these rows and compute the statistics again.", is_confined=True),
    "no_statistics": Kind(ERROR, f"If this is a copy, fetch its statistics. Otherwise, {_STATISTICS}"),
    "bad_statistics": Kind(ERROR, _STATISTICS),
    "version": Kind(ERROR, "Convert a copy to v3.0."),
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
