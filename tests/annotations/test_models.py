"""Annotators that run in this process: tiny random models, and real ones in the slow tests."""

import contextlib
import json
import shutil
import threading
from types import SimpleNamespace
from unittest import mock

import framecode
import numpy as np
import pytest
import torch
from annotators import ShownId
from footage import real_frames
from helpers import by_source, meta, rejected, write_csv, write_frames
from PIL import Image
from places import REAL, needs_real
from pretend_gpus import pretend_gpus

import clipkiln
from clipkiln.conf.composition import compose
from clipkiln.engine.assembly import make_pipeline
from clipkiln.engine.compare import semantic
from clipkiln.errors import UsageError
from clipkiln.models.checkpoints import find
from clipkiln.models.device import Device
from clipkiln.models.image_text import Describer
from clipkiln.store import answers
from clipkiln.store.answers import Answer, Question
from clipkiln.store.opening import open_storage
from clipkiln.store.outcomes import ClipOutcome, Outcome

WORDS = [
    "<pad>",
    "<unk>",
    "<image>",
    *["a", "dog", "cat", "runs", "sits", "far", "away", "ball", "red"],
]
TINY = {
    "hidden_size": 16,
    "intermediate_size": 16,
    "num_hidden_layers": 1,
    "num_attention_heads": 2,
}
VISION = TINY | {"image_size": 16, "patch_size": 8}
TEXT = TINY | {"vocab_size": len(WORDS), "pad_token_id": 0, "bos_token_id": 0, "eos_token_id": 1}
CHAT = "{% for part in messages[0].content %}{{ part.text or '<image>' }} {% endfor %}"


@pytest.fixture(scope="module")
def tiny(tmp_path_factory):
    """The folders of a captioner and of an image-text model."""
    import tokenizers
    import transformers as hf

    words = tokenizers.models.WordLevel({word: n for n, word in enumerate(WORDS)}, "<unk>")
    backend = tokenizers.Tokenizer(words)
    backend.pre_tokenizer = tokenizers.pre_tokenizers.WhitespaceSplit()
    backend.add_special_tokens(["<image>"])
    tokenizer = hf.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>")
    pictures = hf.SiglipImageProcessor(size={"height": 16, "width": 16})
    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("tiny")
    config = hf.SiglipConfig(text_config=TEXT, vision_config=VISION)
    hf.SiglipModel(config).save_pretrained(folder / "dual")
    hf.SiglipProcessor(pictures, tokenizer).save_pretrained(folder / "dual")
    strategy = {"vision_feature_select_strategy": "full"}
    config = hf.LlavaConfig(
        vision_config=hf.SiglipVisionConfig(**VISION), text_config=hf.LlamaConfig(**TEXT),
        image_token_index=2, vision_feature_layer=-1, **strategy,
    )  # fmt: skip
    model = hf.LlavaForConditionalGeneration(config)
    model.generation_config.suppress_tokens = [0, 1, 2]
    model.generation_config.eos_token_id = model.generation_config.forced_eos_token_id = 3
    model.save_pretrained(folder / "captioner")
    processor = hf.LlavaProcessor(pictures, tokenizer, 8, chat_template=CHAT, **strategy)
    processor.save_pretrained(folder / "captioner")
    return folder / "captioner", folder / "dual"


def test_local_models_are_asked_once_and_cheapest_first(build, settings, clips, tiny, tmp_path):
    import transformers as hf

    ds, log = settings["output"], tmp_path / "log"
    settings |= {
        "captioner": {"model": tiny[0], "max_tokens": 3, "frames": 2},
        "embedding.model": tiny[1],
        "scores": ["caption_match", "frozen", {"_target_": "annotators.ShownId", "log": str(log)}],
        "filter.scores.shown.max": 104,
        "device": "cpu",
    }
    build(**settings)
    built = clips(ds)
    assert sorted(clip["scores"]["shown"] for clip in built.values()) == [4, 12, 20, 104]
    assert all(len(clip["caption"].split()) == 3 for clip in built.values())
    assert all(clip["scores"]["frozen"] == 0 for clip in built.values())

    model, processor = (
        hf.AutoModel.from_pretrained(tiny[1]),
        hf.AutoProcessor.from_pretrained(tiny[1]),
    )
    shown = [framecode.draw(number, 160, 96) for number in (9, 12, 14)]
    text = {"text": built["a.mp4", 8]["caption"], "padding": "max_length", "max_length": 64}
    with torch.no_grad():
        out = model(**processor(images=shown, **text, return_tensors="pt"))
    cosine = torch.cosine_similarity(out.image_embeds.mean(0), out.text_embeds[0], dim=0)
    assert built["a.mp4", 8]["scores"]["caption_match"] == pytest.approx(float(cosine), abs=0.01)

    stored = {path: path.read_bytes() for path in ds.glob("annotations/*/*")}
    edits = write_csv(tmp_path / "e.csv", [("b.mp4", "mine")], ("source", "caption"))
    build(None, output=ds, edits=edits, transform__size=48, filter__scores__shown__min=10)
    assert {path: path.read_bytes() for path in ds.glob("annotations/*/*")} == stored
    assert log.read_text().count("load cpu") == 1 and len(log.read_text().splitlines()) == 7
    assert clips(ds)["a.mp4", 8]["scores"] == built["a.mp4", 8]["scores"]
    assert clips(ds)["b.mp4", 0]["scores"] == {"frozen": 0, "shown": 104} and len(clips(ds)) == 3


@pytest.mark.parametrize(
    ("wrong", "message"),
    [
        ({"scores": ["sharpnes"]}, "Did you mean sharpness"),
        ({"filter": {"scores": {"aesthetic": {"min": 5}}}}, "use filter.columns.aesthetic"),
        ({"scores": ["caption_match"]}, "caption_match needs an image-text model"),
        ({"filter": {"duplicates": "semantic"}}, "semantic needs"),
        ({"scores": [{"_target_": "annotators.ShownId", "log": ""}] * 2}, "'shown' is taken"),
        ({"captioner": {"url": "http://127.0.0.1:9/v1"}}, "needs captioner.model"),
        ({"captioner": {"url": "", "model": "m"}}, "captioner.url"),
        ({"scores": ["frozen"], "frames": None}, "read no video"),
        ({"captioner": {"questions": {"dog": "A dog?"}}}, "questions needs captioner.model"),
        ({"captioner": {"model": "m", "extra": {"top_k": 1}}}, "sent to a server"),
        ({"like": {"caption": "a dog"}}, "name is taken"),
        ({"edits": "/no/edits.csv"}, "is not a file"),
    ],
)
def test_wrong_settings_are_named(wrong, message):
    with pytest.raises(UsageError, match=message):
        make_pipeline(compose({"text": {"tokenizer": None}} | wrong).settings)


def test_likeness_and_clusters_come_from_the_stored_embeddings(build, tiny, tmp_path):
    colours = {"red": (250, 0, 0), "rose": (240, 10, 10), "blue": (0, 0, 250)}
    for name, colour in colours.items():
        write_frames(tmp_path / "in" / f"{name}.mp4", np.full((16, 32, 32, 3), colour, np.uint8))
    Image.new("RGB", (50, 40), colours["blue"]).save(tmp_path / "example.png")
    like = {"blue": tmp_path / "example.png", "any": tmp_path / "in", "dog": "a dog"}
    ds, small = tmp_path / "ds", {"embedding.model": tiny[1], "transform.size": 32}
    build(input=tmp_path / "in", output=ds, like=like, clusters=2, **small)
    table = clipkiln.clips(ds).to_pydict()
    assert table["source"] == ["blue.mp4", "red.mp4", "rose.mp4"] and table["cluster"] == [1, 0, 0]
    assert min(table["blue"][0], *table["any"]) > 0.99 > max(*table["blue"][1:], *table["dog"])
    assert len(clipkiln.Dataset(ds, where="cluster = 0")) == 2

    assert build(None, output=ds, clusters=1)["decoded_frames"] == 0
    assert clipkiln.Dataset(ds, balance="cluster").table()["cluster"].to_pylist() == [0] * 3
    changes = {"like.dog": None, "filter.scores.blue.min": 0.99}
    assert build(None, output=ds, **changes)["samples"] == 1
    assert "dog" not in clipkiln.clips(ds).column_names
    with pytest.raises(UsageError, match=r"like\.cat: cat\.jpg does not exist"):
        build(None, output=ds, like__cat="cat.jpg")


def test_a_local_captioners_temperature_draws_the_same_for_the_same_frames(tiny):
    frames = framecode.draw(1)[None]
    with contextlib.closing(Device("cpu")) as device:
        cold, warm = (Describer(find("", str(tiny[0])), False, heat) for heat in (0, 5))
        texts = [model.describe(device, frames, "a", 8)[0] for model in (cold, warm, warm)]
    assert texts[0] != texts[1] == texts[2]


def test_a_damaged_file_costs_only_its_answers_and_a_success_outlasts_a_failure(tmp_path):
    storage = open_storage(tmp_path)
    with storage.writer():
        answers.save(storage, "d", "a", [(Question("lost"), Answer(1))])
        next(tmp_path.glob("annotations/d/*")).write_bytes(b"\x85cut")
        for answer in [Answer(None, "refused"), Answer("A dog."), Answer(None, "refused")]:
            answers.save(storage, "d", "a", [(Question("q"), answer)])
        answers.save(storage, "d", "other", [(Question("r"), Answer(2))])
        answers.merge(storage, "d", "a")
    assert list(answers.load(storage, "d", ["a"])) == [(Question("q"), Answer("A dog."))]
    assert len([*tmp_path.glob("annotations/d/*")]) == 2


def test_a_record_goes_if_most_of_its_clips_are_in_one_better_source():
    pytest.importorskip("usearch")
    shots = {"film": [0, 1, 2, 3], "excerpt": [1, 2], "half new": [3, 4], "mix": [0, 5, 6]}
    place = {"manifest": "", "line": 0, "split": "", "fingerprint": ""}
    outcomes = {
        name: Outcome(key=name, source=name, clips=[ClipOutcome("", (1, 1, 1))] * len(own), **place)
        for name, own in sorted(shots.items())
    }
    ledger = SimpleNamespace(outcomes=outcomes.values, outcome=outcomes.get)
    noise = np.random.default_rng(0)

    def embeddings(outcome):
        return [np.eye(8)[shot] + noise.normal(0, 0.03, 8) for shot in shots[outcome.source]]

    gone = {one.source: why for one, why in semantic.match(ledger, embeddings, 0.9) if why}
    assert list(gone) == ["excerpt"] and "the same as film," in gone["excerpt"]


def test_the_next_copy_is_built_when_the_kept_one_leaves(build, cli, settings, footage, tiny):
    pytest.importorskip("usearch")
    shutil.copy(footage / "a.mp4", footage / "copy.mp4")
    (footage / "b.mp4").unlink()
    build(**settings, embedding__model=tiny[1], filter__duplicates="semantic")
    (row,) = rejected(cli, settings["output"])
    assert (row["source"], row["reason"]) == ("copy.mp4", "duplicate")
    (footage / "a.mp4").unlink()
    build(None, output=settings["output"])
    assert list(by_source(settings["output"])) == ["copy.mp4"]


@pytest.mark.slow
@needs_real
def test_real_models(build, cli, tmp_path):
    dog, coffee = real_frames("01_dog.mp4")[:16], real_frames("04_coffee.mp4")[:16]
    write_frames(tmp_path / "copy.mp4", np.ascontiguousarray(dog[:, ::2, ::-2]))
    write_frames(tmp_path / "coffee.mp4", coffee)
    write_frames(tmp_path / "dog.mp4", dog)
    shutil.copy(REAL / "videos" / "02_cups.mp4", tmp_path)
    rows = [("dog.mp4", ""), ("copy.mp4", "x"), ("coffee.mp4", "coffee"), ("02_cups.mp4", "a dog")]
    build(
        input=write_csv(tmp_path / "clips.csv", rows), output=tmp_path / "ds", transform__size=32,
        captioner__model="HuggingFaceTB/SmolVLM2-256M-Video-Instruct", captioner__frames=1,
        captioner__max_tokens=30,
        embedding__model="google/siglip-base-patch16-224", scores=["caption_match"],
        filter__duplicates="semantic",
    )  # fmt: skip
    found = {source: meta(sample) for source, sample in by_source(tmp_path / "ds").items()}
    match = {source: one["scores"]["caption_match"] for source, one in found.items()}
    assert [row["source"] for row in rejected(cli, tmp_path / "ds")] == ["copy.mp4"]
    assert "dog" in found["dog.mp4"]["caption"], json.dumps(found)
    assert min(match["dog.mp4"], match["coffee.mp4"]) > match["02_cups.mp4"]


def test_every_gpu_gets_its_own_copy_of_each_model(build, settings, clips, tiny, tmp_path):
    log, score, both = tmp_path / "log", ShownId.score, threading.Barrier(2, timeout=60)
    met = threading.Event()

    def with_another(self, frames):
        if not met.is_set():
            both.wait(), met.set()
        return score(self, frames)

    settings |= {
        "captioner": {"model": tiny[0], "max_tokens": 3, "frames": 2},
        "embedding.model": tiny[1],
        "scores": ["caption_match", {"_target_": "annotators.ShownId", "log": str(log)}],
    }
    with pretend_gpus(2) as gpus, mock.patch.object(ShownId, "score", with_another):
        build(**settings, device="cuda")
    loads = [line for line in log.read_text().splitlines() if "load" in line]
    assert loads == ["load cuda:0", "load cuda:1"]
    assert {one.device.index for one in gpus.uploads if one.stream} == {0, 1}
    build(**settings | {"output": tmp_path / "cpu"}, device="cpu")
    assert clips(settings["output"]) == clips(tmp_path / "cpu")
