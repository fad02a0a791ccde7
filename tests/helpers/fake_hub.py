"""A Hub on loopback, with delay and faults."""

import hashlib
import json
import re
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, unquote, urlparse

PAGE = 5
TOKEN = "hf_" + "t" * 30


def digest(text):
    return hashlib.sha1(str(text).encode()).hexdigest()


class Hub(ThreadingHTTPServer):
    daemon_threads = True
    request_queue_size = 128

    def __init__(self, revisions):
        """Serves `lab/arm`, and `lab/gated` to the token's holder, from a folder for each revision."""
        super().__init__(("127.0.0.1", 0), Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.roots = {name: root for tag, root in revisions.items() for name in (tag, digest(root))}
        self.faults, self.sent, self.delay_s = [], [], 0.003
        self.resolved, self.signature, self.storage = 0, "first", self.url
        self.routes, self.listings, self.refused, self.connections = [], 0, 0, 0
        self.binding = None
        """When a signed address serves only the Range that it was asked for with: "always", or "if asked with one"."""
        self.ranges = "right"
        """Or else "ignored", "shifted", "of another file" or "unnamed"."""
        threading.Thread(target=self.serve_forever, args=(0.02,), daemon=True).start()

    def process_request(self, *arguments):
        self.connections += 1
        super().process_request(*arguments)

    def handle_error(self, *_):
        """Clients hang up."""


class Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"  # It keeps connections alive, as the Hub does.
    disable_nagle_algorithm = True

    def log_message(self, *_):
        pass

    def answer(self, status, body=b"", **headers):
        body = body if isinstance(body, bytes) else json.dumps(body).encode()
        self.send_response(status)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name.replace("_", "-"), str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, url = self.server, urlparse(self.path)
        time.sleep(hub.delay_s)
        if hub.faults and (status := hub.faults.pop(0)):
            if status == "drop":
                self.close_connection = True
                return None
            if isinstance(status, tuple):
                status, code, explanation = status
                return self.answer(status, {"error": explanation}, X_Error_Code=code, X_Error_Message=explanation)
            if status == "limit":
                return self.answer(429, RateLimit='"resolvers";r=0;t=240')
            return self.answer(status, Retry_After=0)
        repo, route, revision, path = re.match(r"(?:/api)?/datasets/(\w+/\w+)/(\w+)/?([^/]*)/?(.*)", url.path).groups()
        revision = unquote(revision)
        hub.routes.append(route)
        hub.resolved += route == "resolve"
        if repo == "lab/renamed":
            return self.answer(307, Location=self.path.replace(repo, "lab/arm"))
        if repo not in ("lab/arm", "lab/gated"):
            return self.answer(404, X_Error_Code="RepoNotFound")
        if route == "storage":
            return self.send_stored(hub.roots[revision], unquote(path), url.query)
        if repo == "lab/gated" and self.headers.get("Authorization") != f"Bearer {TOKEN}":
            return self.answer(401, X_Error_Code="GatedRepo")
        if revision not in hub.roots:
            return self.answer(404, X_Error_Code="RevisionNotFound")
        root = hub.roots[revision]
        if route == "revision":
            about = {"id": repo, "sha": digest(root)}
            if "expand" not in url.query:
                files = (path for path in root.rglob("*") if path.is_file())
                about["siblings"] = [{"rfilename": str(path.relative_to(root))} for path in files]
            return self.answer(200, about)
        if route == "tree":
            return self.list(root, url)
        if path.endswith((".mp4", ".parquet")) and (root / unquote(path)).is_file():
            return self.redirect(root, unquote(path), url)
        return self.send_file(root, unquote(path))

    do_HEAD = do_GET

    def redirect(self, root, path, url):
        hub, file = self.server, root / path
        about = {"X_Linked_Etag": f'"{digest(file)}"', "X_Linked_Size": file.stat().st_size}
        signed = f"{hub.storage}{url.path.replace('/resolve/', '/storage/')}"
        query = f"{hub.signature}&{self.headers.get('Range', '')}"
        self.answer(302, Location=f"{signed}?{query}", X_Repo_Commit=digest(root), **about)

    def send_stored(self, root, path, query):
        hub = self.server
        signature, _, signed_range = query.partition("&")
        is_bound = hub.binding == "always" or (hub.binding and signed_range)
        is_leaked = hub.storage != hub.url and "Authorization" in self.headers
        if is_leaked or signature != hub.signature or (is_bound and signed_range != self.headers.get("Range", "")):
            hub.refused += 1
            return self.answer(403)
        return self.send_file(root, path)

    def list(self, root, url):
        self.server.listings += "cursor" not in url.query
        files, first = (
            sorted(path for path in root.rglob("*") if path.is_file()),
            int(parse_qs(url.query).get("cursor", [0])[0]),
        )
        page = [
            {"type": "file", "path": str(path.relative_to(root)), "size": path.stat().st_size, "oid": digest(path)}
            for path in files
        ]
        more = (
            {"Link": f'<{self.server.url}{url.path}?cursor={first + PAGE}>; rel="next"'}
            if first + PAGE < len(files)
            else {}
        )
        self.answer(200, page[first : first + PAGE], **more)

    def send_file(self, root, path):
        if not (root / path).is_file():
            return self.answer(404, X_Error_Code="EntryNotFound")
        data, wanted = (root / path).read_bytes(), re.match(r"bytes=(\d+)-(\d+)", self.headers.get("Range", ""))
        status, headers, ranges = 200, {}, self.server.ranges
        if wanted and ranges != "ignored":
            first, last, size = int(wanted[1]), int(wanted[2]), len(data)
            if ranges == "shifted":
                first, last = first + 1, last + 1
            if ranges == "of another file":
                size += 1
            if ranges != "unnamed":
                headers["Content_Range"] = f"bytes {first}-{last}/{size}"
            status, data = 206, data[first : last + 1]
        self.server.sent += [(path, len(data), bool(wanted))] * (self.command == "GET")
        return self.answer(status, data, ETag=f'"{digest(root / path)}"', X_Repo_Commit=digest(root), **headers)
