import numpy as np
import pytest
import torch
from helpers import rejected, write_csv

import clipkiln
from clipkiln.errors import UsageError
from clipkiln.fields.imported import ImportedEmbeddings
from clipkiln.models.floats import narrowed, widened
from clipkiln.records import Record


def save(path, array):
    path.parent.mkdir(parents=True, exist_ok=True)
    np.save(path, array)


def numbered(frames):
    """(1,C,T,H,W) latents in which each value is its frame's number."""
    return np.broadcast_to(np.arange(frames, dtype="f2")[:, None, None], (1, 3, frames, 2, 2))


def test_open_sora_plans_features_are_read_by_its_rules(build, tmp_path):
    texts = np.random.default_rng(0).normal(size=(2, 1, 5, 4)).astype("f4")
    masks = np.array([[[1, 1, 0, 0, 0]], [[1, 0, 1, 1, 0]]])
    for source, text, mask in zip(("llava", "cap"), texts, masks, strict=True):
        save(tmp_path / f"a_{source}_fea.npy", text)
        save(tmp_path / f"a_{source}_mask.npy", mask)
    save(tmp_path / "ae" / "a.npy", numbered(8))
    settings = {
        "input": write_csv(tmp_path / "clips.csv", [("a.mp4", "one")]),
        "output": tmp_path / "ds",
        "latents__files": tmp_path / "ae",
        "text__embeddings": [tmp_path / f"{{name}}_{s}_fea.npy" for s in ("llava", "cap")],
        "text__embedding_masks": [tmp_path / f"{{name}}_{s}_mask.npy" for s in ("llava", "cap")],
        "sampling": {"num_frames": 3, "stride": 2},
        "use_image_num": 2,
    }
    with pytest.raises(UsageError, match="Set frames=null"):
        build("open_sora_plan", **settings)
    build("open_sora_plan", frames=None, **settings)

    data = clipkiln.Dataset(tmp_path / "ds")
    windows, stills, sources = set(), set(), set()
    for epoch in range(80):
        data.set_epoch(epoch)
        batch = data.collate([data[0]])
        assert batch["latents"].shape == (1, 3, 3 + 2, 2, 2) and batch["latent_mask"].all()
        frames = batch["latents"][0, 0, :, 0, 0].tolist()
        windows.add(tuple(frames[:3])), stills.add(tuple(frames[3:]))
        source = int(batch["text_embedding_mask"][0, 0, 2])
        sources.add(source)
        assert batch["text_embedding_mask"].tolist() == [masks[source].tolist() * 3]
        expected = (texts[source] * masks[source][..., None]).repeat(3, axis=0)
        np.testing.assert_array_equal(batch["text_embedding"][0], expected)
    assert windows == {(start, start + 2, start + 5) for start in range(3)}
    assert {frame for pair in stills for frame in pair} == set(range(8))
    assert any(first == second for first, second in stills) and sources == {0, 1}


def test_bad_files_are_named_rejections(build, cli, tmp_path):
    arrays = {
        "good": numbered(4),
        "short": numbered(2),
        "flat": np.ones((3, 4), "f4"),
        "nan": numbered(4) * np.nan,
        "objects": np.array([{}]),
    }
    for name, array in arrays.items():
        save(tmp_path / "ae" / f"{name}.npy", array)
    (tmp_path / "ae" / "cut.npy").write_bytes((tmp_path / "ae" / "good.npy").read_bytes()[:-9])
    rows = [(f"{name}.mp4", "") for name in (*arrays, "cut", "absent")]
    settings = {"input": write_csv(tmp_path / "clips.csv", rows), "output": tmp_path / "ds"}
    options = {"frames": None, "sampling__num_frames": 3, "max_failed": 1}
    build("open_sora_plan", latents__files=tmp_path / "ae", **settings, **options)
    assert {row["source"][:-4]: row["reason"] for row in rejected(cli, tmp_path / "ds")} == {
        "short": "short_latents",
        "flat": "array_shape",
        "nan": "non_finite_array",
        "objects": "unreadable_array",
        "cut": "unreadable_array",
        "absent": "missing",
    }


def test_namesakes_in_subfolders_keep_their_own_bfloat16_files(build, tmp_path):
    texts = {"x": torch.randn(2, 4).bfloat16(), "y": torch.randn(3, 4).bfloat16()}
    for folder, text in texts.items():
        save(tmp_path / "t5" / folder / "a.npy", text.view(torch.int16).numpy().view("V2"))
    manifest = write_csv(tmp_path / "clips.csv", [(f"{name}/a.mp4", name) for name in texts])
    build(input=manifest, output=tmp_path / "ds", frames=None, text__embeddings=tmp_path / "t5")
    data = clipkiln.Dataset(tmp_path / "ds")
    batch = data.collate(sorted(data, key=lambda item: item["caption"]))
    assert batch["text_embedding_mask"].tolist() == [[1, 1, 0], [1, 1, 1]]
    expected = torch.nn.utils.rnn.pad_sequence(list(texts.values()), batch_first=True)
    torch.testing.assert_close(batch["text_embedding"], expected, atol=0, rtol=0)


def test_bfloat16_rounds_as_torch_does_and_overflow_is_a_failure():
    ties = torch.tensor([1 + 2**-8, 1 + 3 * 2**-8, -0.0, 1e-40, 3e38])
    values = torch.cat([torch.randn(10000) * 100, ties])
    stored = narrowed(values.numpy(), "bfloat16", "it", "dtype")
    np.testing.assert_array_equal(widened(stored), values.bfloat16().float())
    with pytest.raises(clipkiln.BadInput, match="Set dtype=bfloat16 or float32"):
        narrowed(np.array([7e4]), "float16", "it", "dtype")


def test_namesakes_never_share_a_file(tmp_path):
    save(tmp_path / "001.npy", np.ones((2, 4), "f4"))
    (field,) = ImportedEmbeddings.of(str(tmp_path), [])
    cat, dog = (
        Record(source=f"{name}/001.mp4", path=f"/{name}/001.mp4") for name in ("cat", "dog")
    )
    assert field.files(cat) == field.files(cat) == {"embedding 0": f"{tmp_path}/001.npy"}
    with pytest.raises(UsageError, match=r"cat/001\.mp4 and dog/001\.mp4 would both get"):
        field.files(dog)
