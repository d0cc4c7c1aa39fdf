"""A sample with several captions gives one for each epoch, with that caption's own tokens."""

import json

import numpy as np

from clipkiln.fields.members import npy_bytes
from clipkiln.reading.layouts.clip import ClipLayout
from clipkiln.reading.spec import ReadSpec

CAPTIONS = ["A ", "B ", "C "]
MEMBERS = {
    "json": json.dumps({"caption": "A ", "captions": CAPTIONS}).encode(),
    "txt": b"A",
    "input_ids.npy": npy_bytes(np.array([0])),
    "variant1.txt": b"B",
    "variant1.input_ids.npy": npy_bytes(np.array([1])),
    "variant2.txt": b"C",
    "variant2.input_ids.npy": npy_bytes(np.array([2])),
    # Imported embeddings, a row for each caption.
    "text_embedding.npy": npy_bytes(np.array([[0.0], [1.0], [2.0]])),
    "text_embedding_mask.npy": npy_bytes(np.ones((3, 1), np.uint8)),
}


def draws(layout):
    found = []
    for seed in range(20):
        sample = layout.sample(0, "key", MEMBERS, np.random.default_rng(seed))
        assert not any(name.startswith("variant") for name in sample)
        numbers = sample["input_ids"].item(), sample["text_embedding"].item()
        found.append((sample["caption"], sample["meta"]["caption"], *numbers))
    return found


def test_training_draws_a_caption_with_its_members_and_evaluation_takes_the_first():
    layout = ClipLayout(ReadSpec(), True, None)
    assert draws(layout) == draws(layout)
    assert set(draws(layout)) == {("A", "A ", 0, 0), ("B", "B ", 1, 1), ("C", "C ", 2, 2)}
    layout.evaluates = True
    assert set(draws(layout)) == {("A", "A ", 0, 0)}
