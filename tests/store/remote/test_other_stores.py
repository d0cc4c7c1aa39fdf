"""Azure and Google Cloud against their emulators, and the Hugging Face hub against a stand-in.

The slow tests need adlfs with npm's azurite, and gcsfs with gcp-storage-emulator.
"""

import base64
import hashlib
import json
import shutil
import socket
import subprocess
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote, urlsplit

import fsspec
import pytest
from helpers import by_source, corpus, rejected, write_video

import clipkiln
from clipkiln import files
from clipkiln.files import faults, filesystems


@pytest.fixture(autouse=True)
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(faults, "time", SimpleNamespace(sleep=slept.append))
    monkeypatch.setattr(filesystems, "_made", {})
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return slept


@pytest.fixture
def port():
    with socket.create_server(("127.0.0.1", 0)) as server:
        return server.getsockname()[1]


@pytest.fixture
def serve():
    """Starts a server that answers each request with `answer(path)`: a status and a body."""
    servers = []

    def start(answer):
        class Handler(BaseHTTPRequestHandler):
            def do_GET(self):
                status, body = answer(self.path)
                body = body if isinstance(body, bytes) else json.dumps(body).encode()
                self.send_response(status)
                self.send_header("Content-Length", str(len(body)))
                self.end_headers()
                self.wfile.write(body)

            def log_message(self, *_):
                pass

        servers.append(ThreadingHTTPServer(("127.0.0.1", 0), Handler))
        threading.Thread(target=servers[-1].serve_forever, args=[0.02], daemon=True).start()
        return f"http://127.0.0.1:{servers[-1].server_port}"

    yield start
    for server in servers:
        server.shutdown()
        server.server_close()


@pytest.fixture
def azure(tmp_path, monkeypatch, port):
    adlfs = pytest.importorskip("adlfs", reason="adlfs is not installed")
    if not shutil.which("azurite-blob"):
        pytest.skip("azurite is not installed")
    key = base64.b64encode(b"dummy").decode()
    monkeypatch.setenv("AZURITE_ACCOUNTS", f"acme:{key}")
    monkeypatch.setenv(
        "AZURE_STORAGE_CONNECTION_STRING",
        f"AccountName=acme;AccountKey={key};BlobEndpoint=http://127.0.0.1:{port}/acme",
    )
    options = "--inMemoryPersistence --disableTelemetry --skipApiVersionCheck --silent"
    command = f"azurite-blob --blobHost 127.0.0.1 --blobPort {port} {options}".split()
    with subprocess.Popen(command, cwd=tmp_path, stdout=subprocess.DEVNULL) as server:
        try:
            while True:
                assert server.poll() is None
                with socket.socket() as client:
                    if client.connect_ex(("127.0.0.1", port)) == 0:
                        break
                time.sleep(0.1)
            system = adlfs.AzureBlobFileSystem(skip_instance_cache=True)
            system.mkdir("clips")
            yield system, "abfss://clips@acme.dfs.core.windows.net"
        finally:
            server.kill()


@pytest.fixture
def gcsfs(monkeypatch):
    """Without these settings, gcsfs would look for Google's own servers."""
    monkeypatch.setenv("GCSFS_EXPERIMENTAL_ZB_HNS_SUPPORT", "false")
    monkeypatch.setenv("FSSPEC_GS", '{"token": "anon"}')
    monkeypatch.setitem(fsspec.config.conf, "gs", {"token": "anon"})
    module = pytest.importorskip("gcsfs", reason="gcsfs is not installed")
    module.GCSFileSystem.clear_instance_cache()
    return module


@pytest.fixture
def google(gcsfs, monkeypatch, port):
    emulator = pytest.importorskip("gcp_storage_emulator.server", reason="it is not installed")
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", f"http://127.0.0.1:{port}")
    server = emulator.create_server("127.0.0.1", port, in_memory=True, default_bucket="clips")
    server.start()
    yield gcsfs.GCSFileSystem(token="anon", skip_instance_cache=True), "gs://clips"
    server.stop()


@pytest.mark.slow
@pytest.mark.parametrize("name", ["azure", "google"])
def test_building_from_and_reading_in_a_store(request, name, build, cli, tmp_path, waits):
    system, url = request.getfixturevalue(name)
    local, output = tmp_path / "in", tmp_path / "ds"
    with open(corpus(local, 3), "a") as manifest:
        manifest.write("gone.mp4,nothing\n")
    write_video(local / "deep/er/w.mp4")

    def upload(folder, to):
        for path in filter(lambda path: path.is_file(), folder.rglob("*")):
            system.pipe_file(f"clips/{to}/{path.relative_to(folder)}", path.read_bytes())

    upload(local, "in")
    assert [
        (folder, sorted(inner), sorted(names)) for folder, inner, names in files.walk(f"{url}/in")
    ] == [
        (f"{url}/in", ["deep"], ["clips.csv", "v0.mp4", "v1.mp4", "v2.mp4"]),
        (f"{url}/in/deep", ["er"], []),
        (f"{url}/in/deep/er", [], ["w.mp4"]),
    ]
    assert files.glob(f"{url}/in/*1.mp4") == [f"{url}/in/v1.mp4"]
    with pytest.raises(FileNotFoundError):
        files.local_copy(f"{url}/in/gone.mp4", str(tmp_path))

    build(input=f"{url}/in/clips.csv", output=output, transform__size=32, max_failed=0.5)
    assert set(by_source(output)) == {"v0.mp4", "v1.mp4", "v2.mp4"}
    assert [row["reason"] for row in rejected(cli, output)] == ["missing"]
    stamps = [files.Stamper().stamp(f"{url}/in/v0.mp4") for _ in range(2)]
    assert stamps[0] == stamps[1]
    system.pipe_file("clips/in/v1.mp4", (local / "deep/er/w.mp4").read_bytes())
    records = build(None, output=output)["records"]
    assert (records["built"], records["reused"]) == (1, 2)

    upload(output, "ds")
    for cache_gb in (0, 1):
        data = clipkiln.Dataset(f"{url}/ds", cache_dir=tmp_path / "cache", cache_gb=cache_gb)
        assert len(list(data)) == 3
    assert cli("verify", f"{url}/ds")[0] == 0
    assert not waits


@pytest.mark.slow
@pytest.mark.parametrize(
    ("status", "kind", "tries"),
    [(401, PermissionError, 1), (403, PermissionError, 1), (409, OSError, 5)],
)
def test_googles_errors_are_io_errors(gcsfs, serve, monkeypatch, waits, status, kind, tries):
    reply = {"error": {"code": status, "message": "no"}}
    monkeypatch.setenv("STORAGE_EMULATOR_HOST", serve(lambda path: (status, reply)))
    with pytest.raises(OSError, match=f"answers {status}") as raised:
        files.open_binary("gs://clips/a.mp4")
    assert type(raised.value) is kind and len(waits) == tries - 1


def test_the_hubs_files_are_stamped_by_their_hashes(serve, monkeypatch, tmp_path, waits):
    held, refusal = {"a.mp4": b"one"}, []

    def answer(path):
        name = path.partition("/resolve/main/")[2]
        if name:
            return refusal[0] if refusal else 200, held[name]
        listing = [
            {"type": "file", "path": name, "size": len(data), "oid": hashlib.sha1(data).hexdigest()}
            for name, data in held.items()
        ]
        return 200, listing if "/tree/" in path else {"id": "acme/clips"}

    monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": serve(answer), "token": False})
    url = "hf://datasets/acme/clips/a.mp4"
    first = files.Stamper().stamp(url)
    assert files.Stamper().stamp(url) == first
    held["a.mp4"] = b"two"
    assert files.Stamper().stamp(url) != first
    with files.open_binary(url) as file:
        assert file.read() == b"two"
    with pytest.raises(FileNotFoundError):
        files.Stamper().stamp("hf://datasets/acme/clips/gone.mp4")
    refusal.append(403)
    with pytest.raises(PermissionError, match="403"):
        files.local_copy(url, str(tmp_path))
    assert not waits


@pytest.mark.parametrize("repository", ["acme/clips", "acme/clips@refs/pr/1"])
@pytest.mark.parametrize("listing_fails", [False, True])
def test_one_listing_stamps_the_hubs_files(serve, monkeypatch, repository, listing_fails):
    names = [f"videos/{number:02}/a b.mp4" for number in range(20)] + ["top.mp4"]
    listings = []

    def answer(path):
        address = urlsplit(path)
        if "/tree/" not in path:
            return 200, {"id": "acme/clips"}
        listings.append(path)
        folder = unquote(address.path.partition("/tree/")[2].partition("/")[2])
        deep = "recursive=true" in address.query.lower()
        if deep and listing_fails:
            return 403, {}
        inside = [name for name in names if name.startswith(folder)]
        return 200, [
            {"type": "file", "path": name, "size": 7, "oid": f"of {name}", "xetHash": "x"}
            for name in inside
            if deep or name.rpartition("/")[0] == folder
        ]

    monkeypatch.setitem(fsspec.config.conf, "hf", {"endpoint": serve(answer), "token": False})
    urls = [f"hf://datasets/{repository}/{name}" for name in names]
    with monkeypatch.context() as patch:
        patch.setattr("clipkiln.files.stamps.is_hub", lambda url: False)
        singly = [files.Stamper().stamp(url) for url in urls]
    assert len(listings) == len(urls)

    listings.clear()
    stamper = files.Stamper()
    assert [stamper.stamp(url) for url in urls] == singly
    assert listing_fails or len(listings) <= 6
    with pytest.raises(FileNotFoundError):
        stamper.stamp(f"hf://datasets/{repository}/videos/00/gone.mp4")
