import json
import os
import pickle
import shutil
import subprocess
import sys

import pytest
from helpers import by_source, corpus, index, samples, shards, write_csv
from places import DATA

import clipkiln


@pytest.fixture
def dataset(build, tmp_path):
    """Version 1 has videos 0 to 5. Version 2 edits 0, drops 1 and adds 6."""
    corpus(tmp_path, 7)
    settings = {"output": tmp_path / "ds", "transform__size": 32, "shard__max_samples": 2}
    rows = [(f"v{number}.mp4", "old") for number in range(6)]
    build(input=write_csv(tmp_path / "clips.csv", rows), **settings)
    rows = [("v0.mp4", "new"), *rows[2:], ("v6.mp4", "old")]
    build(input=write_csv(tmp_path / "clips.csv", rows), **settings)
    return tmp_path / "ds"


def captions(data):
    return {item["meta"]["source"]: item["caption"] for item in data}


def test_a_reader_keeps_its_version(build, dataset):
    reader = clipkiln.Dataset(dataset)
    build(None, output=dataset, transform__size=16)
    assert reader.version == 2 and {item["video"].shape[-1] for item in reader} == {32}
    assert captions(clipkiln.Dataset(dataset, version=1)) == {f"v{n}.mp4": "old" for n in range(6)}
    with pytest.raises(clipkiln.ClipkilnError, match=r"no version 9. It keeps: 1, 2, 3"):
        clipkiln.Dataset(dataset, version=9)


def test_diff_rollback_and_going_on(cli, build, dataset):
    assert json.loads(cli("diff", dataset, "--json")[1]) == {
        "old": 1,
        "new": 2,
        "added": ["v6.mp4"],
        "removed": ["v1.mp4"],
        "changed": ["v0.mp4"],
        "settings": [],
    }
    assert "- v6.mp4" in cli("diff", dataset, 2, 1)[1]
    newest = samples(dataset)

    assert cli("rollback", dataset)[0] == 0
    assert by_source(dataset)["v0.mp4"]["txt"] == b"old"
    facts = json.loads(cli("info", dataset, "--json")[1])
    assert (facts["version"], facts["versions"], facts["samples"]) == (1, [1, 2], 6)
    assert cli("rollback", dataset)[0] == 1

    assert build(None, output=dataset)["version"] == 3
    assert samples(dataset) == newest


def test_gc_spares_kept_versions(cli, dataset):
    def files():
        return {str(path.relative_to(dataset)) for path in dataset.rglob("*") if path.is_file()}

    before = files()
    assert cli("gc", dataset)[0] == 0 and files() == before
    listed = set(cli("gc", dataset, "--keep", 1, "--dry-run")[1].splitlines()[:-1])
    assert files() == before
    assert cli("gc", dataset, "--keep", 1)[0] == 0

    assert before - files() == listed and len(list((dataset / "versions").iterdir())) == 1
    assert {path for path in files() if path.endswith(".tar")} == set(shards(dataset))
    assert cli("verify", dataset, "--decode")[0] == 0


def test_gc_spares_a_version_for_as_long_as_it_is_read(cli, tmp_path):
    dataset = shutil.copytree(DATA / "format1", tmp_path / "ds")
    reader = pickle.loads(pickle.dumps(clipkiln.Dataset(dataset, version=1)))
    assert "Version 1 is spared" in cli("gc", dataset, "--keep", 1)[1]
    assert captions(reader) == captions(clipkiln.Dataset(dataset, 1)) == {"vp9.webm": "first"}
    del reader
    assert "versions: 1." in cli("gc", dataset, "--keep", 1)[1]


def test_a_killed_reader_holds_nothing_back(cli, tmp_path):
    dataset = shutil.copytree(DATA / "format1", tmp_path / "ds")
    code = (
        "import sys; from clipkiln.store import holds, index, opening\n"
        "storage = opening.open_storage(sys.argv[1])\n"
        "hold = holds.Hold(storage, index.open_version(storage, 1).folder)\n"
        "print(flush=True); input()"
    )
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", code, dataset], **pipes) as reader:
        reader.stdout.readline()
        assert "versions: none." in cli("gc", dataset, "--keep", 1)[1]
        reader.kill()
    assert "versions: 1." in cli("gc", dataset, "--keep", 1)[1]


@pytest.mark.parametrize("name", ["it's $HOME; *", "a\nb\x1b'\\7", os.fsdecode(b"caf\xe9 1")])
def test_printed_commands_can_be_pasted(cli, tmp_path, name):
    def pasted(*words):
        line = cli(*words)[2].rpartition("with: clipkiln ")[2]
        printed = subprocess.check_output(["bash", "-c", f"printf '%s\\0' {line}"])
        return os.fsdecode(printed).split("\0")[:-1]

    dataset = shutil.copytree(DATA / "format1", tmp_path / name)
    assert cli("verify", dataset, "--decode")[0] == cli("info", dataset)[0] == 0
    assert cli("diff", dataset)[0] == 0 and len(clipkiln.Dataset(dataset).table()) == 2
    shutil.rmtree(dataset / "shards")
    assert pasted("gc", dataset) == ["recover", str(dataset)]
    assert pasted("verify", dataset) == pasted("recover", dataset) == ["build", f"output={dataset}"]


@pytest.mark.parametrize("harm", ["flip", "cut", "delete"])
def test_verify_names_the_shard_and_build_mends_it(cli, build, dataset, harm):
    before, url = samples(dataset), shards(dataset)[1]
    data = bytearray((dataset / url).read_bytes())
    data[2000] ^= 1
    (dataset / url).write_bytes(data[:2048] if harm == "cut" else data)
    if harm == "delete":
        (dataset / url).unlink()

    status, out, _ = cli("verify", dataset)
    assert status == 1 and [one for one in shards(dataset) if one in out] == [url]
    with pytest.raises(clipkiln.ClipkilnError, match=url):
        list(clipkiln.Dataset(dataset))
    out = cli("build", f"output={dataset}")[1]
    assert "Mended version 2" in out and "decoded  32 frames" in out and url in out
    assert cli("verify", dataset)[0] == 0 and samples(dataset) == before


def test_damage_is_never_copied_into_a_new_shard(cli, build, dataset):
    path = dataset / shards(dataset)[0]
    path.write_bytes(path.read_bytes().replace(b"ftyp", b"FTYP", 1))
    with pytest.raises(clipkiln.ClipkilnError, match=r"fails its checksum.*Build again"):
        build(None, output=dataset, text__max_length=8)
    assert build(None, output=dataset, text__max_length=8)["decoded_frames"] == 2 * 16
    assert cli("verify", dataset, "--decode")[0] == 0


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"clipkiln_format": 2, "shardlist": "anything"}, "in format 2, newer than"),
        ({"folder": "versions/../../elsewhere"}, "outside the dataset"),
        ({"read": {"transform": [{"_target_": "os.getcwd"}]}}, "Unknown transform"),
    ],
)
def test_an_index_that_cannot_be_trusted_is_refused(tmp_path, change, message):
    dataset = shutil.copytree(DATA / "format1", tmp_path / "ds")
    (dataset / "index.json").write_text(json.dumps(index(dataset) | change))
    with pytest.raises(clipkiln.ClipkilnError, match=message):
        clipkiln.Dataset(dataset)


def test_format_1_always_opens_and_refreshes(cli, build, tmp_path):
    """Never rebuild tests/data/format1: it stands for the datasets that users already have."""
    import framecode

    dataset = shutil.copytree(DATA / "format1", tmp_path / "ds")
    assert cli("verify", dataset, "--decode")[0] == 0
    assert captions(clipkiln.Dataset(dataset, version=1)) == {"vp9.webm": "first"}
    data = clipkiln.Dataset(dataset, normalize=False)
    assert captions(data) == {"vp9.webm": "first", "hevc.mp4": "second"}
    assert data.classes == {"b": 0, "a": 1}
    for item in data:
        shown = [framecode.read_index(frame.permute(1, 2, 0).numpy()) for frame in item["video"]]
        assert shown == item["meta"]["frame_indices"] == [34, 36]

    result = build(None, input=DATA / "format1.csv", root=DATA / "awkward", output=dataset)
    assert (result["records"]["reused"], result["decoded_frames"]) == (2, 0)
    assert result["shards"] == {"written": 0, "reused": 1}
