"""A dataset on the Hugging Face Hub: read by ranges, or downloaded into the Hub's own cache."""

from __future__ import annotations

import itertools
import re
import time
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any, TypeVar
from urllib.parse import quote

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status

from dltui.datasets.errors import DatasetError
from dltui.datasets.folders import suffix_of
from dltui.datasets.lerobot_names import INFO, HubName
from dltui.datasets.stores import DATASET_SUFFIXES, LocalStore, Store
from dltui.model import units
from dltui.model.errors import one_line

T = TypeVar("T")
_VERSION_TAGS = ("v3.0", "v2.1", "v2.0")
_BACK_OFF_S = (0.25, 0.5, 1, 2, 4, 8)
_OFFLINE_ATTEMPTS = 3
_LONGEST_WAIT_S = 60
_DOWNLOADS_AT_ONCE = 8


class Unreachable(DatasetError):
    pass


def _response_of(error: BaseException | None) -> Any:
    while error is not None and getattr(error, "response", None) is None:
        error = error.__cause__
    return getattr(error, "response", None)


def _patiently(what: str, request: Callable[[], T]) -> T:
    """Retries what may pass, and turns the rest into one line."""
    if constants.HF_HUB_OFFLINE:
        raise Unreachable(f"{what} is not in the cache, and HF_HUB_OFFLINE is set")
    for attempt in itertools.count():
        try:
            return request()
        except DatasetError:
            raise
        except Exception as error:  # the client raises requests' errors or httpx's, by its version
            response = _response_of(error)
            if response is None and isinstance(error, OSError) and error.filename:
                raise DatasetError(f"cannot store {what}: {error.strerror}: {error.filename}") from None
            if response is None and attempt + 1 >= _OFFLINE_ATTEMPTS:
                raise Unreachable(f"cannot reach {constants.ENDPOINT} for {what}: {one_line(error)}") from None
            passing = response is None or response.status_code == 429 or response.status_code >= 500
            if not passing or attempt >= len(_BACK_OFF_S):
                raise DatasetError(f"{what}: {_reason(response)}") from None
            asked = "" if response is None else response.headers.get("Retry-After", "")
            time.sleep(min(int(asked), _LONGEST_WAIT_S) if asked.isdigit() else _BACK_OFF_S[attempt])
    raise AssertionError("unreachable")


def _reason(response: Any) -> str:
    code = response.headers.get("X-Error-Code", "")
    if code == "GatedRepo":
        return "the dataset is gated; accept its terms on the Hub and set HF_TOKEN"
    if code in ("RevisionNotFound", "EntryNotFound"):
        return "no such revision" if code == "RevisionNotFound" else "no such file"
    if response.status_code in (401, 403, 404):
        return "no such dataset was found, or it is private and HF_TOKEN gives no access"
    return f"the Hub keeps answering with status {response.status_code}"


def _get(what: str, url: str, **headers: str) -> Any:
    def request() -> Any:
        timeout = constants.HF_HUB_DOWNLOAD_TIMEOUT
        response = get_session().get(url, headers=build_hf_headers() | headers, timeout=timeout)
        hf_raise_for_status(response)
        return response

    return _patiently(what, request)


class HubStore(Store):
    """One commit, so that a push in mid-epoch changes nothing."""

    remote = True

    def __init__(self, name: HubName) -> None:
        self.repo_id = name.repo_id
        self._api = f"{constants.ENDPOINT}/api/datasets/{name.repo_id}"
        self.name = str(name)
        try:
            self.revision = name.revision or self._default_revision()
            self.commit = _get(self.name, f"{self._api}/revision/{quote(self.revision, safe='')}").json()["sha"]
            self._sizes = dict(self._listing())
        except DatasetError:
            raise
        except (ValueError, LookupError, TypeError):
            raise DatasetError(f"{constants.ENDPOINT} does not answer as the Hub does") from None
        super().__init__(self.name, set(self._sizes))

    def _default_revision(self) -> str:
        """As lerobot does, the format's tag."""
        refs = _get(self.name, f"{self._api}/refs").json()
        names = {ref["name"] for group in ("tags", "branches") for ref in refs.get(group, ())}
        return next((tag for tag in _VERSION_TAGS if tag in names), "main")

    def _listing(self) -> Iterator[tuple[str, int]]:
        url: str | None = f"{self._api}/tree/{self.commit}?recursive=true"
        while url:
            page = _get(self.name, url)
            for entry in page.json():
                inside = not re.search(r"^/|(^|/)\.\.(/|$)", entry["path"])
                if entry["type"] == "file" and inside and suffix_of(entry["path"]) in DATASET_SUFFIXES:
                    yield entry["path"], int(entry["size"])
            following = page.links.get("next", {}).get("url")
            url = following and f"{self._api}/tree/{following.partition('/tree/')[2]}"  # a mirror may name the origin

    def _size(self, path: str) -> int:
        return self._sizes[path]

    def _read(self, path: str, start: int, length: int) -> bytes:
        end = min(start + length, self.size(path))
        if end <= start:
            return b""
        url = hub.hf_hub_url(self.repo_id, path, repo_type="dataset", revision=self.commit)
        response = _get(self.locate(path), url, Range=f"bytes={start}-{end - 1}", **{"Accept-Encoding": "identity"})
        data: bytes = response.content if response.status_code == 206 else response.content[start:end]
        if len(data) != end - start:
            raise DatasetError(f"{self.locate(path)}: the Hub sent {len(data):,} bytes in place of {end - start:,}")
        return data

    def _cached(self, path: str) -> bool:
        return isinstance(
            hub.try_to_load_from_cache(self.repo_id, path, revision=self.commit, repo_type="dataset"), str
        )

    def bytes_to_download(self, paths: list[str]) -> int:
        return sum(self.size(path) for path in paths if not self._cached(path))

    def download(self, paths: list[str], progress: Callable[[str], None]) -> LocalStore:
        def fetch(path: str, revision: str = self.commit) -> str:
            return _patiently(
                self.locate(path),
                lambda: hub.hf_hub_download(self.repo_id, path, repo_type="dataset", revision=revision),
            )

        fetch(INFO, self.revision)  # by its name, which is how offline mode finds the commit later
        wanted = [path for path in paths if not self._cached(path)]
        total, done = sum(map(self.size, wanted)), 0
        pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
        try:
            for path, download in [(path, pool.submit(fetch, path)) for path in wanted]:
                progress(f"Downloading {self.name}: {units.size(done)} of {units.size(total)}")
                download.result()
                done += self.size(path)
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return LocalStore(str(Path(fetch(INFO)).parent.parent))


def cached_copy(name: HubName) -> LocalStore | None:
    for revision in [name.revision] if name.revision else [*_VERSION_TAGS, "main"]:
        info = hub.try_to_load_from_cache(name.repo_id, INFO, revision=revision, repo_type="dataset")
        if isinstance(info, str):
            return LocalStore(str(Path(info).parent.parent))
    return None
