"""A real S3 server and an unreliable web server, both on loopback."""

import contextlib
import hashlib
import json
import os
import shutil
import socket
import subprocess
import sys
import threading
import time
import uuid
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from urllib.parse import unquote, urlsplit

import pytest

KEY, SECRET = "dummy-key", "dummy-secret"


def free_ports(count):
    with contextlib.ExitStack() as stack:
        sockets = [
            stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)
        ]
        return [one.getsockname()[1] for one in sockets]


@pytest.fixture(scope="session")
def s3(tmp_path_factory):
    """A file system for the tests' own use. The environment leads clipkiln to the same server."""
    s3fs = pytest.importorskip("s3fs", reason="the s3 extra is not installed")
    weed = shutil.which("weed") or shutil.which("weed", path=Path(sys.prefix, "seaweedfs/bin"))
    if weed is None:
        pytest.skip("SeaweedFS (weed) is not installed")
    home = tmp_path_factory.mktemp("seaweedfs")
    identity = {"name": "tests", "credentials": [{"accessKey": KEY, "secretKey": SECRET}]}
    (home / "s3.json").write_text(json.dumps({"identities": [identity | {"actions": ["Admin"]}]}))
    services = ("master", "volume", "filer", "s3")
    names = [f"{service}.port{end}" for service in services for end in ("", ".grpc")]
    ports = dict(zip(names, free_ports(len(names)), strict=True))
    command = [
        weed, "server", f"-dir={home}", "-ip=127.0.0.1", "-ip.bind=127.0.0.1",
        "-master.telemetry=false", "-master.volumeSizeLimitMB=64", "-volume.max=100", "-s3",
        "-master.raftHashicorp", "-master.electionTimeout=1s", "-s3.port.iceberg=0",
        f"-s3.config={home}/s3.json", "-filer.localSocket=filer.sock", "-s3.localSocket=s3.sock",
        *(f"-{name}={port}" for name, port in ports.items()),
    ]  # fmt: skip
    with pytest.MonkeyPatch.context() as patch, open(home / "log", "w") as log:
        for name in [name for name in os.environ if name.startswith(("AWS_", "FSSPEC_"))]:
            patch.delenv(name)
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setenv("AWS_CONFIG_FILE", os.devnull)
        patch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
        patch.setenv("no_proxy", "127.0.0.1")
        server = subprocess.Popen(command, cwd=home, stdout=log, stderr=log)
        patch.setenv("AWS_ACCESS_KEY_ID", KEY)
        patch.setenv("AWS_SECRET_ACCESS_KEY", SECRET)
        patch.setenv("AWS_ENDPOINT_URL", f"http://127.0.0.1:{ports['s3.port']}")
        try:
            while True:
                assert server.poll() is None, (home / "log").read_text()
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", ports["s3.port"])) == 0:
                        break
                time.sleep(0.1)
            system = s3fs.S3FileSystem(use_listings_cache=False, skip_instance_cache=True)
            system.mkdir("tests")
            yield system
        finally:
            server.kill()
            server.wait()


@pytest.fixture
def bucket(s3):
    """The URL of an empty folder in a bucket."""
    return f"s3://tests/{uuid.uuid4().hex[:8]}"


@pytest.fixture
def s3_calls(s3, monkeypatch):
    """The names of the S3 requests that this process makes from here on."""
    calls, original = [], type(s3)._get_s3_method_kwargs

    def noting(self, method, *arguments, **options):
        calls.append(method.__name__)
        return original(self, method, *arguments, **options)

    monkeypatch.setattr(type(s3), "_get_s3_method_kwargs", noting)
    return calls


class Web(ThreadingHTTPServer):
    """Serves `folder`. A path's requests first meet its `faults`: a status, "drop" or "cut"."""

    def __init__(self, folder):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.folder, self.url = folder, f"http://127.0.0.1:{self.server_port}"
        self.faults, self.requests, self.connections = {}, [], set()
        self.validators = True
        self.admits = lambda request: True


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_GET(self):
        web, parts = self.server, urlsplit(self.path)
        web.requests.append((self.command, self.path))
        web.connections.add(self.client_address)
        name = unquote(parts.path[1:])
        if name == "watch":
            name = parts.query.partition("&")[0].removeprefix("v=") + ".mp4"
        faults = web.faults.get((self.command, name))
        fault = faults.pop(0) if faults else None
        file = web.folder / name
        self.close_connection = fault in ("drop", "cut")
        if fault == "drop":
            return
        status = 403 if not web.admits(self) else 200 if file.is_file() else 404
        status = fault if isinstance(fault, int) else status
        data = file.read_bytes() if status == 200 else b""
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        if status == 429:
            self.send_header("Retry-After", "2")
        if web.validators:
            self.send_header("ETag", f'"{hashlib.sha256(data).hexdigest()}"')
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(data[: len(data) // 2] if fault == "cut" else data)

    do_HEAD = do_GET

    def log_message(self, *_):
        pass


@pytest.fixture
def web(tmp_path, monkeypatch):
    pytest.importorskip("aiohttp", reason="the s3 extra is not installed")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    (tmp_path / "site").mkdir()
    with Web(tmp_path / "site") as server:
        threading.Thread(target=server.serve_forever, args=[0.02], daemon=True).start()
        yield server
        server.shutdown()
