"""Datasets that the reading tests share, and never change."""

import json

import framecode
import pytest
from helpers import corpus, write_video
from PIL import Image


@pytest.fixture(scope="session")
def drawn(build, tmp_path_factory):
    """23 clips in 5 shards, whose windows and crops are drawn on reading."""
    folder = tmp_path_factory.mktemp("drawn")
    build(
        input=corpus(folder, 23, frames=12),
        output=folder / "ds",
        sampling={"num_frames": 3},
        sample_on_read=True,
        transform={"name": "random_crop", "size": 32},
        transform_on_read=True,
        shard__max_samples=5,
    )
    return folder / "ds"


@pytest.fixture(scope="session")
def mixed_manifest(tmp_path_factory):
    """7 wide clips, 5 tall ones and 3 stills, with columns that are null, absent or mixed."""
    folder = tmp_path_factory.mktemp("mixed")
    names = [*(f"wide{n}.mp4" for n in range(7)), *(f"tall{n}.mp4" for n in range(5))]
    for number, name in enumerate(names):
        write_video(folder / name, 6, 10 * number, (48, 80) if "wide" in name else (80, 48))
    for number in range(3):
        names.append(f"still{number}.png")
        Image.fromarray(framecode.draw(500 + number, 80, 48)).save(folder / names[-1])
    rows = [{"path": name, "caption": f"about {name}", "note": None} for name in names]
    rows[3] |= {"note": "late", "score": 1}
    rows[8] |= {"score": "high", "tags": ["a", {"b": 0.5}], "split": "hold-out/1"}
    (folder / "clips.jsonl").write_text("".join(f"{json.dumps(row)}\n" for row in rows))
    return folder / "clips.jsonl"


@pytest.fixture(scope="session")
def mixed(build, mixed_manifest):
    output = mixed_manifest.with_name("ds")
    build(
        input=mixed_manifest,
        output=output,
        sampling={"num_frames": 4},
        transform={"name": "none"},
        shard__max_samples=6,
        fields=[{"_target_": "reading.array_fields.Bfloat16"}],
    )
    return output
