import json

import pytest
from places import REFERENCE

from clipkiln.text import tokenizer

CAPTIONS = [case["raw"] for case in json.loads((REFERENCE / "captions.json").read_text())["cases"]]


def from_hub(name):
    from transformers import AutoTokenizer

    if not tokenizer.is_available(name):
        pytest.skip(f"the model hub cannot give {name}")
    return AutoTokenizer.from_pretrained(name)


@pytest.mark.parametrize("name", ["google-t5/t5-small", "google/flan-t5-small"])
def test_ids_are_autotokenizers(name):
    expected = from_hub(name)(CAPTIONS, max_length=24, padding="max_length", truncation=True)
    ids, mask = tokenizer.tokenize(name, CAPTIONS, 24)
    assert (ids.tolist(), mask.tolist()) == (expected["input_ids"], expected["attention_mask"])


def test_a_folder_is_known_by_its_content(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    original, folder = from_hub("google-t5/t5-small"), str(tmp_path / "own")
    original.save_pretrained(folder)
    before = tokenizer.identity(folder)
    original.add_tokens(["retriever"])
    original.save_pretrained(folder)

    assert tokenizer.identity(folder) != before
    assert (
        original.convert_tokens_to_ids("retriever")
        in tokenizer.tokenize(folder, CAPTIONS[:1], 24)[0]
    )


def test_bytes_are_byt5s():
    from transformers import ByT5Tokenizer

    expected = ByT5Tokenizer()(CAPTIONS, max_length=40, padding="max_length", truncation=True)
    ids, mask = tokenizer.tokenize("bytes", CAPTIONS, 40)
    assert (ids.tolist(), mask.tolist()) == (expected["input_ids"], expected["attention_mask"])


def test_a_folder_without_a_tokenizer_is_a_clear_error(tmp_path):
    with pytest.raises(tokenizer.TokenizerUnavailable, match=r"text\.tokenizer=bytes"):
        tokenizer.identity(str(tmp_path))
