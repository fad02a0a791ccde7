"""A dataset on the Hugging Face Hub: read by ranges, or downloaded into the Hub's own cache.

A stream asks for each file's address once in each worker, and again only when that address expires. Where the storage
wants an address for each range, it must ask at each read. An answer that holds another range than was asked for is an
error, so that no wrong bytes are used.
"""

from __future__ import annotations

import contextlib
import os
import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any
from urllib.parse import urljoin, urlsplit

import huggingface_hub as hub
from huggingface_hub import constants
from huggingface_hub.utils import build_hf_headers, get_session, hf_raise_for_status

from dltui.datasets.errors import DatasetError
from dltui.datasets.hub_commits import Commit, Listing, revisions_of
from dltui.datasets.hub_requests import Refused, Unreachable, once, patiently
from dltui.datasets.lerobot_names import INFO, HubName
from dltui.datasets.notices import warn
from dltui.datasets.stores import LocalStore, Store
from dltui.model import units

_DOWNLOADS_AT_ONCE = 8
_MOST_ADDRESSES = 20_000
_MOST_REDIRECTS = 5


def _is_the_hubs(url: str) -> bool:
    return urlsplit(url)[:2] == urlsplit(constants.ENDPOINT)[:2]


def _address_of(url: str) -> str:
    """The address that the Hub redirects to. Some releases of `get_hf_file_metadata` would sleep on a rate limit."""
    for _ in range(_MOST_REDIRECTS):
        response = get_session().head(
            url, headers=build_hf_headers(), timeout=constants.HF_HUB_ETAG_TIMEOUT, follow_redirects=False
        )
        if not response.has_redirect_location:
            hf_raise_for_status(response)
            break
        url = urljoin(url, response.headers["Location"])
        if "X-Linked-Etag" in response.headers or not _is_the_hubs(url):
            break
    return url


def _get(url: str, start: int, end: int) -> Any:
    headers = {"Range": f"bytes={start}-{end - 1}", "Accept-Encoding": "identity"}
    if _is_the_hubs(url):  # Only the Hub itself is sent the token.
        headers |= build_hf_headers()
    response = get_session().get(url, headers=headers, timeout=constants.HF_HUB_DOWNLOAD_TIMEOUT)
    hf_raise_for_status(response)
    return response


def _cached(repo_id: str, path: str, revision: str, cache: str | None = None) -> str | None:
    copy = hub.try_to_load_from_cache(repo_id, path, cache, revision=revision, repo_type="dataset")
    if not isinstance(copy, str):
        return None
    return copy


class Snapshot(LocalStore):
    """The files of one commit that are in a cache, which may be only some of them."""

    def __init__(self, repo_id: str, info_file: str) -> None:
        folder = Path(info_file).parent.parent
        super().__init__(str(folder))
        self.repo_id = repo_id
        self.sha = folder.name


def cached_copy(name: HubName, cache: str | None = None) -> Snapshot | None:
    for revision in revisions_of(name):
        if info_file := _cached(name.repo_id, INFO, revision, cache):
            return Snapshot(name.repo_id, info_file)
    return None


def remember_revision(commit: Commit) -> None:
    """Has the client note in its cache what the revision means, so that the copy is found without the Hub."""
    repo_id, revision = commit.name.repo_id, commit.revision
    if _cached(repo_id, INFO, revision) == _cached(repo_id, INFO, commit.sha):
        return

    def fetch_by_name() -> None:
        # This fails at once on a rate limit, where a download would sleep.
        _address_of(hub.hf_hub_url(repo_id, INFO, repo_type="dataset", revision=revision))
        hub.hf_hub_download(repo_id, INFO, repo_type="dataset", revision=revision)

    with contextlib.suppress(DatasetError):  # The next opening tries again.
        once(str(commit.name), fetch_by_name)


class HubStore(Store):
    """One commit, so that a push in mid-epoch changes nothing."""

    remote = True

    def __init__(self, commit: Commit, listing: Listing, prefers_cache: bool) -> None:
        super().__init__(str(commit.name), set(listing))
        self.repo_id = commit.name.repo_id
        self.revision = commit.revision
        self._commit = commit
        self._sizes = listing
        self._prefers_cache = prefers_cache
        self._addresses: dict[str, str] = {}
        """Each file's signed address, or the Hub's own if every range needs a new one."""

    def _size(self, path: str) -> int:
        return self._sizes[path]

    def _cached(self, path: str) -> str | None:
        return _cached(self.repo_id, path, self._commit.sha)

    def _get_range(self, path: str, start: int, end: int) -> Any:
        """The Hub counts each call of /resolve/, so the signed address that it leads to is used until it is refused."""
        what = self.locate(path)
        resolver = hub.hf_hub_url(self.repo_id, path, repo_type="dataset", revision=self._commit.sha)
        address = self._addresses.get(path)
        if address == resolver or (address is None and end - start == self.size(path)):
            return _get(resolver, start, end)
        if address is not None:
            with contextlib.suppress(Refused):  # It has expired.
                return once(what, lambda: _get(address, start, end))
        if len(self._addresses) >= _MOST_ADDRESSES:
            self._addresses = {}
        # An address that is asked for with a Range may serve no other.
        fresh = self._addresses[path] = _address_of(resolver)
        with contextlib.suppress(Refused):
            return once(what, lambda: _get(fresh, start, end))
        # This storage wants an address for each Range.
        response = _get(resolver, start, end)
        self._addresses[path] = resolver
        return response

    def _fetch(self, path: str, start: int, end: int) -> bytes:
        """Takes only an answer that is to this request, as other bytes might well decode to a wrong frame."""
        response = self._get_range(path, start, end)
        size = self.size(path)
        if response.status_code == 200 and len(response.content) == size:  # The server knows no ranges.
            return bytes(response.content[start:end])
        wanted = f"bytes {start}-{end - 1}"
        sent = response.headers.get("Content-Range")
        if response.status_code != 206 or sent not in (f"{wanted}/{size}", f"{wanted}/*"):
            sent = sent or f"{len(response.content):,} bytes without a Content-Range"
            raise DatasetError(f"{self.locate(path)}: the Hub sent {sent} in place of {wanted}/{size}")
        return bytes(response.content)

    def _read_cached(self, path: str, start: int, end: int) -> bytes | None:
        if not (copy := self._cached(path)):
            return None
        try:
            with open(copy, "rb") as file:
                return os.pread(file.fileno(), end - start, start)
        except OSError as error:
            raise DatasetError(f"cannot read {copy}: {error.strerror}") from None

    def _read(self, path: str, start: int, length: int) -> bytes:
        what = self.locate(path)
        end = min(start + length, self.size(path))
        if end <= start:
            return b""

        def fetch_or_read() -> bytes:
            try:
                return once(what, lambda: self._fetch(path, start, end))
            except Unreachable as error:
                if (cached := self._read_cached(path, start, end)) is None:
                    raise
                if not self._prefers_cache:
                    self._prefers_cache = True
                    warn(f"Reading from the Hub's cache from now on: {error}")
                return cached

        data = None
        if self._prefers_cache:
            data = self._read_cached(path, start, end)
        if data is None:
            data = patiently(what, fetch_or_read, is_open=True)
        if len(data) != end - start:
            raise DatasetError(f"{what} gave {len(data):,} bytes in place of {end - start:,}")
        return data

    def bytes_to_download(self, paths: list[str]) -> int:
        return sum(self.size(path) for path in paths if not self._cached(path))

    def download(self, paths: list[str], progress: Callable[[str], None]) -> Snapshot:
        """Goes file by file, as `snapshot_download` would list the tree again, and match each path against all."""
        ended = threading.Event()

        def fetch(path: str) -> str:
            if ended.is_set():  # Otherwise a thread that waits out an outage would hold back the program's exit.
                raise DatasetError("the download has ended")
            return hub.hf_hub_download(self.repo_id, path, repo_type="dataset", revision=self._commit.sha)

        def stored(path: str) -> str:
            return self._cached(path) or patiently(self.locate(path), lambda: fetch(path), is_open=True)

        info_file = stored(INFO)
        wanted = [path for path in paths if not self._cached(path)]
        total, done = sum(map(self.size, wanted)), 0
        pool = ThreadPoolExecutor(_DOWNLOADS_AT_ONCE)
        try:
            for path, download in [(path, pool.submit(stored, path)) for path in wanted]:
                progress(f"Downloading {self.name}: {units.size(done)} of {units.size(total)}")
                download.result()
                done += self.size(path)
        except DatasetError:
            # No thread may go on writing after the error. An interruption does not wait for that.
            ended.set()
            pool.shutdown(cancel_futures=True)
            raise
        finally:
            ended.set()
            pool.shutdown(wait=False, cancel_futures=True)
        # This comes last, so that a download which is cut short hides no older copy.
        remember_revision(self._commit)
        return Snapshot(self.repo_id, info_file)
