import base64
import json
import threading
from types import SimpleNamespace

import numpy as np
import pyarrow.parquet as pq
import pytest
from helpers import by_source, corpus, meta, rejected, write_csv, write_video

from clipkiln import files
from clipkiln.files import faults
from clipkiln.util import heartbeat


@pytest.fixture
def waits(monkeypatch):
    slept = []
    monkeypatch.setattr(faults, "time", SimpleNamespace(sleep=slept.append))
    return slept


def fetch(url, scratch):
    with open(path := files.local_copy(url, str(scratch)), "rb") as file:
        return files.name(path), file.read()


@pytest.mark.parametrize(
    ("url", "public"),
    [
        ("https://h/watch?v=abc", None),
        ("https://h/get?id=3&st=5&key=clips/a.mp4", None),
        ("https://h:8080/me@home.mp4", None),
        ("s3://bucket/what?.mp4", None),
        ("abfss://clips@acme.dfs.core.windows.net/a.mp4", None),
        ("hf://gpt2@v1/a.mp4", None),
        ("abfss://me:pw@acme/a.mp4", "abfss://acme/a.mp4"),
        ("see az://c@acme/a?sv=1&sig=f or https://key@h/a", "see az://c@acme/a or https://h/a"),
        ("https://me:p/w@h/a.mp4", "https://h/a.mp4"),
        ("https://h/a?X-Amz-Date=1&id=3&X-Amz-Signature=f", "https://h/a?id=3"),
        ("https://h/a b.mp4?AWSAccessKeyId=k&Expires=1&Signature=f%3D", "https://h/a b.mp4"),
        ("https://h/a?sv=2024&se=2030&sp=r&sig=f", "https://h/a"),
        ("https://h/a?name=it's here&access_token=f", "https://h/a?name=it's here"),
        ("https://h/a?v=1&key=AIzaSyA1234567890abcdefghij", "https://h/a?v=1"),
        (
            "'http://h/a?token=f' or http://h/b?v=1&sig=f: no.",
            "'http://h/a' or http://h/b?v=1: no.",
        ),
    ],
)
def test_only_secrets_are_cut(url, public):
    assert files.redact(url) == (public or url)


def test_passing_faults_are_retried_with_longer_waits(web, waits, tmp_path, monkeypatch):
    (web.folder / "a b.mp4").write_bytes(data := bytes(range(256)) * 999)
    web.faults["GET", "a b.mp4"] = [429, 503, "cut", 500]
    beats = []
    monkeypatch.setattr(heartbeat, "_listener", lambda: beats.append(1))
    assert fetch(f"{web.url}/a b.mp4?v=1", tmp_path) == ("a b.mp4", data)
    assert waits[0] == 2 and waits[1] < waits[2] < waits[3]  # the first is the server's wish
    assert beats


@pytest.mark.parametrize(
    ("fault", "cause"), [(503, "503"), ("cut", "cut short"), ("drop", "disconnected")]
)
def test_lasting_faults_are_io_errors(web, waits, tmp_path, fault, cause):
    (web.folder / "a.mp4").write_bytes(bytes(1000))
    web.faults["GET", "a.mp4"] = [fault] * 99
    with pytest.raises(OSError, match=cause) as raised:
        fetch(f"{web.url}/a.mp4?token=hunter2", tmp_path)
    assert type(raised.value) is OSError and "hunter2" not in str(raised.value)
    assert len(waits) == 4


def test_absent_and_forbidden_files_are_not_retried(web, waits, tmp_path):
    for attempt in (files.Stamper().stamp, lambda url: fetch(url, tmp_path)):
        with pytest.raises(FileNotFoundError):
            attempt(f"{web.url}/gone.mp4")
    web.admits = lambda request: False
    with pytest.raises(PermissionError, match="403"):
        files.Stamper().stamp(f"{web.url}/a.mp4")
    assert not waits


def test_a_server_that_is_down_does_not_cost_every_file_its_retries(web, waits):
    stamper = files.Stamper()
    for number in range(20):
        web.faults |= {(method, f"{number}.mp4"): [503] * 9 for method in ("HEAD", "GET")}
        with pytest.raises(OSError, match="503"):
            stamper.stamp(f"{web.url}/{number}.mp4")
    assert len(waits) == 12
    assert len(web.connections) == 1


def test_secrets_are_used_but_never_kept(web, build, cli, tmp_path):
    corpus(web.folder, 2)
    (web.folder / "bad.mp4").write_bytes(b"not a video")
    output = tmp_path / "ds"

    def run(secret):
        login = base64.b64encode(f"me:{secret}".encode()).decode()
        web.admits = lambda request: (
            (request.command == "GET" and f"Signature={secret}%2B" in request.path)
            or login in request.headers.get("Authorization", "")
        )
        signed = f"Expires={len(secret)}&Signature={secret}%2B"
        names = ["watch?v=v0&", "watch?v=v1&", "gone.mp4?", "bad.mp4?"]
        rows = [(f"{web.url}/{name}{signed}", "", f"{web.url}/t.jpg?{signed}") for name in names]
        write_csv(web.folder / "clips.csv", [*rows, ("v0.mp4", "", "")], ("path", "caption", "x"))
        manifest = web.url.replace("//", f"//me:{secret}@") + "/clips.csv"
        small = ["text.tokenizer=bytes", "transform.size=32", "workers=1", "max_failed=0.5"]
        status, out, err = cli(
            "build", "recipe=t2v", f"input={manifest}", f"output={output}", *small, "--json"
        )
        assert status == 0, err
        assert "hunter" not in err + str(cli("scan", f"input={manifest}"))
        return json.loads(out)

    run("hunter2")
    built = by_source(output)
    assert set(built) == {"v0.mp4", f"{web.url}/watch?v=v0", f"{web.url}/watch?v=v1"}
    assert built[f"{web.url}/watch?v=v0"]["mp4"] != built[f"{web.url}/watch?v=v1"]["mp4"]
    assert meta(built[f"{web.url}/watch?v=v0"])["extra"] == {"x": f"{web.url}/t.jpg"}
    assert len(rejected(cli, output)) == 2

    again = run("hunter333")
    assert (again["version"], again["decoded_frames"], again["records"]["built"]) == (1, 0, 0)
    for path in filter(lambda path: path.is_file(), output.rglob("*")):
        held = pq.read_table(path).to_pylist() if path.suffix == ".parquet" else path.read_bytes()
        assert "hunter" not in str(held), path


def test_without_validators_the_content_decides(web, build, tmp_path):
    web.validators = False
    corpus(web.folder, 2)
    settings = {"input": f"{web.url}/clips.csv", "output": tmp_path / "ds", "transform.size": 32}
    build(**settings)
    write_video(web.folder / "v1.mp4", first_id=400)
    summary = build(**settings)
    assert (summary["records"]["built"], summary["records"]["reused"]) == (1, 1)
    assert summary["decoded_frames"] <= 24
    first, second = (files.Stamper().stamp(f"{web.url}/v0.mp4") for _ in range(2))
    assert first != second


def test_a_refresh_asks_about_several_sources_at_once(web, cli, tmp_path):
    names = [f"{web.url}/{number}.mp4" for number in range(5)]
    (tmp_path / "not.txt").write_text(names[4])
    together = threading.Barrier(4, timeout=20)
    web.admits = lambda request: request.command == "GET" or together.wait() >= 0
    manifest = write_csv(tmp_path / "clips.csv", [(name, "") for name in names])
    words = [f"input={manifest}", f"output={tmp_path}/ds", f"filter.exclude={tmp_path}/not.txt"]
    status, _, err = cli("build", "recipe=t2v", "text.tokenizer=null", *words)
    assert status == 1 and "4 failed: missing" in err and not together.broken
    assert {path for _, path in web.requests} == {f"/{number}.mp4" for number in range(4)}


def test_a_signed_manifest_or_root_is_enough(web, cli, tmp_path):
    corpus(web.folder, 1)
    web.admits = lambda request: request.command == "GET" and "sig=hunter2" in request.path
    status, out, err = cli("scan", f"input={web.url}/clips.csv?se=2030&sig=hunter2")
    assert status == 0 and json.loads(out)["source"] == "v0.mp4", err
    assert "hunter2" not in err
    path = files.join(f"{web.url}/?se=2030&sig=hunter2", "v0.mp4")
    assert fetch(path, tmp_path) == ("v0.mp4", (web.folder / "v0.mp4").read_bytes())


def test_a_bad_download_is_named_without_its_temporary_folder(web, build, cli, tmp_path):
    np.save(web.folder / "good.npy", np.ones((5, 4)))
    (web.folder / "bad.npy").write_bytes(b"junk")
    manifest = write_csv(tmp_path / "clips.csv", [("good.mp4", ""), ("bad.mp4", "")])
    settings = {"features.streams": [web.url + "/{name}.npy"], "max_failed": 0.5}
    build("activitynet", input=manifest, output=tmp_path / "ds", **settings)
    [bad] = rejected(cli, tmp_path / "ds")
    assert "bad.mp4: bad.npy cannot be read" in bad["message"]
