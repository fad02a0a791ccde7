"""Opening a video with any supported release of PyAV."""

from __future__ import annotations

from typing import Any

import av

# Before release 19, a title that is not UTF-8 makes opening fail unless this is passed. Later ones refuse it.
_LENIENT = {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}


def open_video(file: Any, **options: Any) -> Any:
    return av.open(file, **options, **_LENIENT)
