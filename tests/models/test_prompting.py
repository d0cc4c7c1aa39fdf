"""Each recipe's text embedding, against what its diffusers pipeline gives the denoiser."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
import torch
import transformers as hf
import yaml
from tokenizers import Tokenizer, models, pre_tokenizers, processors

import clipkiln.conf
from clipkiln.errors import UsageError
from clipkiln.fields.text import TextSettings
from clipkiln.reading.precomputed import padded_embedding
from clipkiln.records import Record

diffusers = pytest.importorskip("diffusers")

CAPTIONS = ["a dog", "the cat\u2019s {toy} &amp; ball", "", "far away " * 80]
CLASSES = {
    "wan": "WanPipeline",
    "cogvideox": "CogVideoXPipeline",
    "ltx_video": "LTXConditionPipeline",  # which embeds as the model's own repository does
    "ltx_diffusers": "LTXPipeline",
    "ltx_condition": "LTXConditionPipeline",
    "hunyuan_video": "HunyuanVideoPipeline",
}


def letters():
    """A tokenizer with a token for each byte, so that no change in a prompt goes unseen."""
    words = ["<pad>", *sorted(pre_tokenizers.ByteLevel.alphabet()), "</s>"]
    backend = Tokenizer(models.BPE({word: number for number, word in enumerate(words)}, []))
    backend.pre_tokenizer = pre_tokenizers.ByteLevel()
    backend.post_processor = processors.TemplateProcessing("$A </s>", None, [("</s>", 257)])
    return hf.PreTrainedTokenizerFast(tokenizer_object=backend, pad_token="<pad>", eos_token="</s>")


def tiny_pipeline(recipe, folder, name=None):
    torch.manual_seed(0)
    t5 = {"vocab_size": 258, "d_model": 8, "d_kv": 4, "d_ff": 8, "num_layers": 1, "num_heads": 2}
    other = {"vocab_size": 258, "hidden_size": 8, "intermediate_size": 8, "eos_token_id": 257}
    other |= {"num_hidden_layers": 3, "num_attention_heads": 2, "bos_token_id": 1}
    parts = {"tokenizer": letters(), "text_encoder": hf.T5EncoderModel(hf.T5Config(**t5)).eval()}
    if recipe == "wan":
        parts["text_encoder"] = hf.UMT5EncoderModel(hf.UMT5Config(**t5)).eval()
    if recipe == "hunyuan_video":
        parts["text_encoder"] = hf.LlamaModel(hf.LlamaConfig(**other)).eval()
        parts["text_encoder_2"] = hf.CLIPTextModel(hf.CLIPTextConfig(**other)).eval()
        parts["tokenizer_2"] = letters()
    for subfolder, part in parts.items():
        part.save_pretrained(folder / subfolder)
    (folder / "model_index.json").write_text(json.dumps({"_class_name": name or CLASSES[recipe]}))
    return getattr(diffusers, CLASSES[recipe])(**parts, vae=None, transformer=None, scheduler=None)


def fields_of(recipe, encoder, **changes):
    if length := {"ltx_condition": 256, "ltx_diffusers": 128}.get(recipe):
        recipe, changes = "ltx_video", changes | {"pipeline": recipe, "max_length": length}
    path = Path(clipkiln.conf.__file__).with_name("recipe") / f"{recipe}.yaml"
    settings = yaml.safe_load(path.read_text()).get("text", {}) | changes
    return TextSettings(**settings, store=False, encoder=str(encoder)).fields(False)


@pytest.mark.parametrize("recipe", CLASSES)
@torch.no_grad()
def test_a_recipe_embeds_as_its_pipeline_does(recipe, device, tmp_path):
    pipeline = tiny_pipeline(recipe, tmp_path, "LTXPipeline" if recipe == "ltx_video" else None)
    records = [Record(source="", path="", caption=caption) for caption in CAPTIONS]
    made = [one.encode_batch(records, device) for one in fields_of(recipe, tmp_path, batch_size=3)]
    for caption, *members in zip(CAPTIONS, *made, strict=True):
        ours = {
            name.removesuffix(".npy"): torch.from_numpy(np.load(io.BytesIO(data)))
            for own in members
            for name, data in own.items()
        }
        rows, mask = padded_embedding(ours["text_embedding"], ours["text_embedding_mask"], 0)
        options = {"do_classifier_free_guidance": False}
        if recipe == "hunyuan_video":
            expected, pooled, expected_mask = pipeline.encode_prompt(caption)
            torch.testing.assert_close(ours["pooled_text_embedding"], pooled[0])
        elif recipe.startswith("ltx"):
            expected, expected_mask, *_ = pipeline.encode_prompt(caption, **options)
        else:
            options |= {"max_sequence_length": 512} if recipe == "wan" else {}  # as its __call__
            expected, _ = pipeline.encode_prompt(caption, **options)
            expected_mask = expected.any(dim=2)
        torch.testing.assert_close(rows, expected[0])
        assert mask.tolist() == expected_mask[0].long().tolist()


def test_what_would_give_other_embeddings_is_refused(save_bert, tmp_path):
    tiny_pipeline("cogvideox", tmp_path / "cog")
    tiny_pipeline("hunyuan_video", tmp_path / "hunyuan")
    tiny_pipeline("ltx_video", tmp_path / "ltx2", name="LTX2Pipeline")
    for recipe, encoder, message in [
        ("t2v", tmp_path / "cog", "Set text.pipeline=cogvideox text.max_length=226"),
        ("ltx_video", tmp_path / "cog", "part of a CogVideoXPipeline"),
        ("ltx_video", tmp_path / "ltx2", "not supported"),
        ("ltx2", save_bert(), "cannot embed captions as this recipe's model does"),
        ("cogvideox", save_bert(), "needs a t5 encoder, but .* is bert"),
        ("hunyuan_video", tmp_path / "hunyuan/text_encoder", "also needs CLIP"),
    ]:
        with pytest.raises(UsageError, match=message):
            fields_of(recipe, encoder)
    assert len(fields_of("ltx_video", tmp_path / "ltx2", pipeline="plain")) == 1
