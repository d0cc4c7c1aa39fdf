import json

import pytest
from places import REFERENCE

from clipkiln.text.cleaning import CLEANERS

pytestmark = pytest.mark.filterwarnings("error")


@pytest.mark.parametrize("case", json.loads((REFERENCE / "captions.json").read_bytes())["cases"])
def test_t5_clean_matches_the_published_cleaner(case):
    assert CLEANERS["t5_clean"](case["raw"]) == case["clean"]


@pytest.mark.parametrize(
    ("raw", "clean"),
    [
        ("see-http://a.com/b now", "see- now"),
        ("<?xml version='1.0'?><a>cat</a>", "cat"),
        ("cats&dogs.txt", "cats dogs. txt"),
        ("lone \ud800 & half", "lone \ufffd half"),
    ],
)
def test_t5_clean_on_odd_captions(raw, clean):
    assert CLEANERS["t5_clean"](raw) == clean


def test_t5_clean_survives_markup_that_the_parser_rejects():
    assert CLEANERS["t5_clean"]("a cat <![x y").startswith("a cat")


def test_t5_clean_on_long_runs():
    assert CLEANERS["t5_clean"]("a-" * 20_000) == " ".join("a" * 20_000)
    assert CLEANERS["t5_clean"]("a" + " " * 50_000 + "b") == "a b"
    assert CLEANERS["t5_clean"]("<a " * 10_000) == " ".join(["<a"] * 10_000)


def test_basic_keeps_case_and_wording():
    raw = "\ufeff A Cafe\x00\u0301\tin\r\n東京\u00a0 <b>x.com</b> 👩\u200d🚀\x7f\ud800 "
    assert CLEANERS["basic"](raw) == "A Café in 東京 <b>x.com</b> 👩\u200d🚀"
    assert CLEANERS["none"](raw) == raw
