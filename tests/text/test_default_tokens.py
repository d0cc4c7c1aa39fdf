"""What the text fields do for captions that the cleaner or the tokenizer would lose."""

import pytest

from clipkiln.fields.text import Caption, TextSettings, Tokens, cut_captions
from clipkiln.records import Record
from clipkiln.text import tokenizer

T5 = "google-t5/t5-small"


def record(caption):
    return Record(source="a.mp4", path="/a.mp4", caption=caption)


@pytest.mark.parametrize(
    "caption", ["一只狗，在4K草地上奔跑。", "犬が公園を走っている", "Free download", "@ada"]
)
def test_a_caption_that_t5_clean_would_destroy_is_kept(caption):
    field = Caption("t5_clean")
    assert field.text(record(caption)) == caption
    assert field.inputs(record(caption)) != caption  # so a refresh makes it again


def test_other_captions_keep_their_cleaning_and_their_fingerprint():
    field, sound = Caption("t5_clean"), record("A Neon sign of 東京 at night")
    assert (field.text(sound), field.inputs(sound)) == ("a neon sign of at night", sound.caption)


def test_the_default_tokenizer_spells_what_it_lacks():
    if not tokenizer.is_available(T5):
        pytest.skip(f"the model hub cannot give {T5}")
    default, named = (TextSettings(tokenizer=name).fields(False)[1] for name in ("auto", T5))
    lacking = list(
        map(record, ["一只狗", "一只猫", "Un niño", "Un niío", "a 🐶", "a 🐱", "狗" * 400])
    )
    ids, mask = default.tokenize(lacking)
    assert len({row.tobytes() for row in ids}) == len(lacking)
    assert 2 not in ids and ids.max() < 32100 and ((ids > 0) == mask).all() and ids[-1, -1] == 1
    # ñ is 241, or 41 + 4 * 50, and <extra_id_n> has the id 32099 - n.
    assert ids[2][ids[2] >= 32000].tolist() == [32099 - 91, 32099 - 4]
    assert (named.tokenize(lacking)[0] == 2).any(axis=1).all()

    known = record("A café's dog runs.")
    assert default.encode_batch([known], None) == named.encode_batch([known], None)
    assert (default.identity(), default.inputs(known)) == (named.identity(), known.caption)
    assert default.inputs(lacking[0]) != named.inputs(lacking[0])


def test_captions_that_max_length_cuts_are_counted():
    fields = [Caption("basic"), Tokens("basic", "bytes", 8)]
    assert cut_captions(fields, ["", "1234567", " 1234567 ", "12345678", "é" * 4]) == 2
