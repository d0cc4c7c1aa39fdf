import io
import json
import subprocess
import sys

import numpy as np
import pytest
import torch
import webdataset
from helpers import by_source, corpus, rejected, shards, write_csv
from safetensors.torch import load_file, save_file
from transformers import AutoModel, AutoTokenizer, T5Config, T5EncoderModel

import clipkiln
from clipkiln.errors import ClipkilnError, UsageError
from clipkiln.fields.text import TextSettings
from clipkiln.models.text import TextEncoder
from clipkiln.records import Record

CAPTIONS = ["a dog", "a cat runs far away", "", "dog " * 50]
OWN = {"text__tokenizer": "auto", "text__max_length": 12}


def captioned(folder, captions=CAPTIONS):
    return write_csv(folder / "clips.csv", [(f"v{n}.mp4", c) for n, c in enumerate(captions)])


@torch.no_grad()
def directly(name, caption, model=AutoModel, **options):
    tokens = AutoTokenizer.from_pretrained(name)(
        caption, truncation=True, max_length=12, return_tensors="pt"
    )
    return tokens.input_ids[0], model.from_pretrained(name, **options)(**tokens)[0][0]


def embed(device, captions, **settings):
    field = TextSettings(max_length=12, **settings).fields(trust_remote_code=False)[-1]
    records = [Record(source="", path="", caption=caption) for caption in captions]
    return [
        np.load(io.BytesIO(m["text_embedding.npy"])) for m in field.encode_batch(records, device)
    ]


def test_t5_from_the_hub_equals_the_model_run_directly(build, hub_model, tmp_path):
    name = hub_model("google-t5/t5-small")
    settings = {"input": captioned(tmp_path), "output": tmp_path / "ds", "frames": None}
    build(text__encoder=name, **settings, **OWN)

    data, stored = clipkiln.Dataset(tmp_path / "ds"), by_source(tmp_path / "ds")
    for item in data:
        ids, expected = directly(name, item["caption"], T5EncoderModel)
        member = np.load(io.BytesIO(stored[item["meta"]["source"]]["text_embedding.npy"]))
        np.testing.assert_allclose(member, expected, atol=1e-5)
        np.testing.assert_array_equal(item["text_embedding"][: len(ids)], member)
        assert not item["text_embedding"][len(ids) :].any()
        assert torch.equal(item["input_ids"][: len(ids)], ids)
        assert torch.equal(item["text_embedding_mask"], item["attention_mask"])
    assert data.collate(list(data))["text_embedding"].shape == (4, 12, 512)


def test_a_refresh_does_the_least_and_equals_a_fresh_build(build, save_bert, tmp_path, monkeypatch):
    encoder = save_bert(0)
    corpus(tmp_path, 4)
    settings = {
        "input": captioned(tmp_path),
        "transform__size": 16,
        "text__encoder": encoder,
        **OWN,
    }
    build(output=tmp_path / "ds", **settings)
    before = shards(tmp_path / "ds")

    save_bert(1, encoder)
    counts = build(output=tmp_path / "ds", **settings)
    assert (counts["records"]["built"], counts["decoded_frames"]) == (4, 0)
    assert shards(tmp_path / "ds") != before

    seen, forward = [], TextEncoder.forward
    monkeypatch.setattr(
        TextEncoder, "forward", lambda self, *b: seen.append(b[0].tolist()) or forward(self, *b)
    )
    captioned(tmp_path, ["a cat", *CAPTIONS[1:]])
    assert build(output=tmp_path / "ds", **settings)["decoded_frames"] == 0
    assert seen == [[[2, 5, 7, 3]]]  # [CLS] a cat [SEP]

    build(output=tmp_path / "fresh", **settings | {"workers": 2})
    assert shards(tmp_path / "fresh") == shards(tmp_path / "ds")

    script = (
        "import sys, clipkiln.models.checkpoints as c; c.content_digest = None; import clipkiln\n"
        "built = clipkiln.build(output=sys.argv[1])['records']['built']\n"
        "print(built, {'torch', 'transformers'} & set(sys.modules))"
    )
    printed = subprocess.check_output([sys.executable, "-P", "-c", script, tmp_path / "ds"])
    assert printed.strip() == b"0 set()"


def test_bfloat16_and_left_padding_survive(build, save_bert, tmp_path):
    encoder = save_bert(padding_side="left")
    settings = {"input": captioned(tmp_path), "output": tmp_path / "ds", "frames": None}
    build(text__encoder=encoder, text__dtype="bfloat16", **settings, **OWN)

    urls = [str(tmp_path / "ds" / url) for url in shards(tmp_path / "ds")]
    plain = {s["__key__"]: s for s in webdataset.WebDataset(urls, shardshuffle=False).decode()}
    for item in clipkiln.Dataset(tmp_path / "ds"):
        ids, expected = directly(encoder, item["caption"], dtype=torch.bfloat16)
        found = item["text_embedding"][-len(ids) :]
        torch.testing.assert_close(found, expected, atol=0.05, rtol=0)
        assert torch.equal(item["text_embedding_mask"], item["attention_mask"])
        bits = plain[item["key"]]["text_embedding.npy"]["bfloat16"]
        np.testing.assert_array_equal((bits.astype("u4") << 16).view("f4"), found.float())


def test_another_tokenizer_never_feeds_an_encoder_that_has_its_own(save_bert, device):
    encoder = str(save_bert())
    found = embed(device, CAPTIONS, encoder=encoder, tokenizer="bytes", batch_size=3)
    for caption, rows in zip(CAPTIONS, found, strict=True):
        np.testing.assert_allclose(rows, directly(encoder, caption.strip())[1], atol=1e-5)


def test_an_encoder_without_a_tokenizer_needs_a_fitting_one(device, tmp_path):
    model = T5EncoderModel(T5Config(vocab_size=110, d_model=8, d_ff=8, num_layers=1)).eval()
    model.save_pretrained(tmp_path)
    with pytest.raises(UsageError, match="has no tokenizer"):
        embed(device, ["a"], encoder=str(tmp_path))
    with pytest.raises(UsageError, match="knows 110 tokens"):
        embed(device, ["z"], encoder=str(tmp_path), tokenizer="bytes")
    (rows,) = embed(device, ["a"], encoder=str(tmp_path), tokenizer="bytes")
    np.testing.assert_allclose(rows, model(torch.tensor([[100, 1]]))[0][0].detach(), atol=1e-5)


def test_a_pipelines_folder_gives_its_encoder_and_tokenizer(save_bert, device, tmp_path):
    whole = save_bert()
    AutoModel.from_pretrained(whole).save_pretrained(tmp_path / "text_encoder")
    AutoTokenizer.from_pretrained(whole).save_pretrained(tmp_path / "tokenizer")
    for name in (tmp_path, tmp_path / "text_encoder"):
        (rows,) = embed(device, ["a dog"], encoder=str(name))
        np.testing.assert_allclose(rows, directly(whole, "a dog")[1], atol=1e-5)


def test_non_finite_output_fails_only_its_record(build, cli, save_bert, tmp_path):
    encoder = save_bert()
    weights = load_file(encoder / "model.safetensors")
    weights["embeddings.word_embeddings.weight"][7] = torch.nan  # "cat"
    save_file(weights, encoder / "model.safetensors")
    settings = {"input": captioned(tmp_path), "output": tmp_path / "ds", "frames": None}
    assert build(text__encoder=encoder, max_failed=1, **settings, **OWN)["samples"] == 3
    (row,) = rejected(cli, tmp_path / "ds")
    assert (row["source"], row["reason"]) == ("v1.mp4", "non_finite_output")


def test_models_that_cannot_work_stop_the_build_before_it_starts(build, save_bert, tmp_path):
    def refused(message, encoder, **settings):
        with pytest.raises(ClipkilnError, match=message):
            places = {"input": captioned(tmp_path), "output": tmp_path / "ds"}
            build(text__encoder=encoder, **places, **OWN | settings)
        assert not (tmp_path / "ds").exists()

    refused("is not a folder", tmp_path / "absent")
    refused(r"has no config\.json", tmp_path)
    encoder = save_bert()
    refused(r"Set text\.max_length=40", encoder, text__max_length=300)
    weights = encoder / "model.safetensors"
    save_file({k: v for k, v in load_file(weights).items() if "query" not in k}, weights)
    refused("lacks 2 of its weights", encoder)
    weights.write_bytes(weights.read_bytes()[:500])
    refused("cannot be loaded", encoder)


def test_a_models_own_code_runs_only_when_trusted(build, save_bert, tmp_path, monkeypatch):
    monkeypatch.setattr("transformers.dynamic_module_utils.HF_MODULES_CACHE", str(tmp_path / "m"))
    monkeypatch.setattr(sys, "path", list(sys.path))
    encoder, ran = save_bert(), tmp_path / "ran"
    (encoder / "own.py").write_text(
        f"open({str(ran)!r}, 'w').close()\n"
        "from transformers import BertConfig, BertModel\n"
        "class OwnConfig(BertConfig): model_type = 'own'\n"
        "class OwnModel(BertModel): config_class = OwnConfig\n"
    )
    config = json.loads((encoder / "config.json").read_text()) | {"model_type": "own"}
    config["auto_map"] = {"AutoConfig": "own.OwnConfig", "AutoModel": "own.OwnModel"}
    (encoder / "config.json").write_text(json.dumps(config))
    settings = {"input": captioned(tmp_path), "output": tmp_path / "ds", "frames": None, **OWN}

    with pytest.raises(ClipkilnError, match="set trust_remote_code=true"):
        build(text__encoder=encoder, **settings)
    assert not ran.exists()
    assert build(text__encoder=encoder, trust_remote_code=True, **settings)["samples"] == 4
    assert ran.exists()
