"""Slow storage on loopback, and a job that reads it. Run as a script, this is the server."""

import contextlib
import json
import os
import random
import socket
import socketserver
import subprocess
import sys
import threading
import time
from pathlib import Path
from wsgiref.simple_server import WSGIRequestHandler, WSGIServer, make_server

OBJECTS, MEAN_BYTES = 200, 100_000
CHUNK = 8192
SECRET = "made-up-signature"
ENVIRONMENT = {
    "AWS_ACCESS_KEY_ID": "made-up-key",
    "AWS_SECRET_ACCESS_KEY": "made-up-secret",
    "AWS_DEFAULT_REGION": "us-east-1",
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_PROXY": "*",
    "no_proxy": "*",
}

JOB = f"""
import random, sys, time, urllib.request
from torch.utils.data import DataLoader, Dataset

client, address, sizes, workers, seconds, batches = sys.argv[1:]

class Objects(Dataset):
    s3 = None
    def __len__(self):
        return 1_000_000
    def __getitem__(self, index):
        name = f"{{sizes}}/{{random.randrange({OBJECTS})}}"
        if client == "http":
            with urllib.request.urlopen(f"{{address}}/data/{{name}}?X-Amz-Signature={SECRET}", timeout=60) as answer:
                return len(answer.read())
        if client == "s3":
            self.s3 = self.s3 or boto3.client("s3", endpoint_url=address)
            return len(self.s3.get_object(Bucket="data", Key=name)["Body"].read())
        with open(f"{{address}}/{{name}}", "rb") as file:
            return len(file.read())

if client == "s3":
    import boto3
times = []
for batch in DataLoader(Objects(), batch_size=4, num_workers=int(workers), collate_fn=list):
    time.sleep(0.01)
    times.append(time.time())
    if times[-1] - times[0] >= float(seconds) and len(times) >= int(batches):
        break
with open("span", "w") as file:
    print(times[len(times) // 4], times[-1], file=file)
"""


def objects():
    chance = random.Random(0)
    for number in range(OBJECTS):
        yield f"equal/{number}", bytes(MEAN_BYTES)
        yield f"varied/{number}", bytes(round(MEAN_BYTES * chance.uniform(0.4, 1.6)))


def shaped(app, folder):
    """A request waits `ms`. Its bytes then pass at `mb_per_s`: whole or in chunks on one link, or on their own."""
    one_link = threading.Lock()

    def serve(environ, start_response):
        began, shape = time.time(), json.loads((folder / "shape").read_text())
        time.sleep(shape.get("ms", 0) / 1000)
        body, sharing = b"".join(app(environ, start_response)), shape.get("sharing", "whole")
        step = max(len(body), 1) if sharing == "whole" else CHUNK
        parts = [body[at : at + step] for at in range(0, max(len(body), 1), step)]
        for number, part in enumerate(parts, 1):
            if "mb_per_s" in shape:
                with contextlib.nullcontext() if sharing == "none" else one_link:
                    time.sleep(len(part) / shape["mb_per_s"] / 1e6)
            if number == len(parts):
                with open(folder / "requests", "a") as log:
                    print(began, time.time(), len(body), file=log)
            yield part

    return serve


class _Server(socketserver.ThreadingMixIn, WSGIServer):
    request_queue_size = 128


def _plain_server(folder):
    bodies = dict(objects())

    def app(environ, start_response):
        body = bodies[environ["PATH_INFO"].removeprefix("/data/")]
        start_response("200 OK", [("Content-Length", str(len(body)))])
        return [body]

    return make_server("127.0.0.1", 0, shaped(app, folder), _Server, WSGIRequestHandler)


def _s3_server(folder):
    from moto.moto_server.werkzeug_app import create_backend_app
    from werkzeug import serving

    app = create_backend_app("s3")
    app.test_client().put("/data")
    for name, body in objects():
        app.test_client().put(f"/data/{name}", data=body, headers={"x-amz-acl": "public-read"})
    return serving.make_server("127.0.0.1", 0, shaped(app, folder), threaded=True)


@contextlib.contextmanager
def _running(*command, **options):
    environment = {name: value for name, value in os.environ.items() if not name.startswith(("AWS_", "RCLONE_"))}
    with subprocess.Popen(command, env=environment | ENVIRONMENT, stderr=subprocess.DEVNULL, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def shape(**wanted):
    Path("shape.new").write_text(json.dumps(wanted))
    os.replace("shape.new", "shape")


@contextlib.contextmanager
def served(kind):
    """Gives the address of an `http` or an `s3` server, which keeps its shape and its log in the working folder."""
    shape()
    with _running(sys.executable, __file__, kind, stdout=subprocess.PIPE, text=True) as server:
        yield f"http://127.0.0.1:{int(server.stdout.readline())}"


@contextlib.contextmanager
def mounted(address):
    """Gives a folder at which rclone has mounted that S3 server's bucket."""
    folder = Path("mount").absolute()
    folder.mkdir(exist_ok=True)
    remote = ["--s3-provider", "Other", "--s3-endpoint", address, "--config", os.devnull]
    keys = ["--s3-access-key-id", "made-up-key", "--s3-secret-access-key", "made-up-secret"]
    options = ["--read-only", "--no-modtime", "--cache-dir", "rclone-cache"]
    with _running("rclone", "mount", ":s3:data", folder, *remote, *keys, *options) as rclone:
        deadline = time.monotonic() + 60
        while not os.path.ismount(folder):
            assert rclone.poll() is None and time.monotonic() < deadline, "rclone has mounted nothing"
            time.sleep(0.05)
        yield str(folder)


def logged():
    """What the server logged while the last job ran, after its start."""
    since, until = map(float, Path("span").read_text().split())
    rows = [tuple(map(float, line.split())) for line in Path("requests").read_text().splitlines()]
    rows = [row for row in rows if since <= row[1] <= until]
    return {
        "bytes_per_s": sum(size for *_, size in rows) / (until - since),
        "reads_per_s": len(rows) / (until - since),
        "read_ms": 1000 * sum(end - began for began, end, _ in rows) / len(rows),
    }


if __name__ == "__main__":
    socket.getfqdn = str  # Python's HTTP server looks its own name up, which may ask DNS.
    server = {"http": _plain_server, "s3": _s3_server}[sys.argv[1]](Path.cwd())
    print(server.server_port, flush=True)
    server.serve_forever()
