"""Questions for the captioner."""

import json

import pytest
from chat_server import completion, describe

import clipkiln
from clipkiln.annotations.answering import Questionnaire
from clipkiln.annotations.base import Clip
from clipkiln.annotations.captions import CaptionerSettings
from clipkiln.annotations.served import ServedCaptioner

QUESTIONS = {"dog": "Is there a dog?", "place": "Where is it?"}


def questionnaire(questions, url=""):
    return Questionnaire(ServedCaptioner(CaptionerSettings("seer"), url), questions)


@pytest.mark.parametrize(
    ("replies", "requests"),
    [
        (['<think>Hm.</think>```json\n{"dog": true, "Place": "a park"}\n```'], 1),
        (["1. **dog**: Yes, a big one.\n2. **place**: Where is it? a park."], 1),
        (['{"dog": "yes"}', "a park"], 2),
        (["A dog in a park.", "Yes.", "a park"], 3),
    ],
)
def test_one_request_answers_all_and_only_what_it_skips_is_asked_again(server, replies, requests):
    server.reply = lambda ids: completion(replies[len(server.asked) - 1])
    asking = questionnaire(QUESTIONS, server.url)
    stored = asking.annotate(Clip({}, None, b"", None))
    assert asking.interpret(stored) == {"dog": True, "place": "a park"}
    assert len(server.asked) == requests


@pytest.mark.parametrize(
    ("question", "answer", "value"),
    [
        ("Is there a dog?", "**No**, only a cat.", False),
        ("Look closely. Are people visible?", "No people are visible.", False),
        ("Is there a dog?", "It is hard to say.", None),
        ("Is there text or a logo?", "Yes.", True),
        ("Is there text or a logo?", "Unclear", None),
        ("Is it indoors or outdoors?", "outdoors.", "outdoors"),
        ("What does the sign say?", "No", "No"),
        ("Gibt es einen Hund?", "no", False),
        ("How many people are there?", "There are two people.", 2),
        ("How many people are there?", "Many", None),
    ],
)
def test_a_column_has_the_type_that_its_question_asks_for(question, answer, value):
    found = questionnaire({"column": question}).interpret({"column": answer})["column"]
    assert (found, type(found)) == (value, type(value))


def test_answers_filter_and_fill_variants_without_captioning_again(build, served, server, footage):
    def reply(ids):
        if "Is it late?" not in server.last["messages"][0]["content"][-1]["text"]:
            return describe(ids)
        return completion(json.dumps({"late": "yes" if ids[0] > 8 else "no", "place": "a lab"}))

    (footage / "b.mp4").unlink()
    server.reply, ds = reply, served["output"]
    served["captioner"]["concurrency"] = 1
    build(**served)
    build(None, output=ds, captioner__questions={"late": "Is it late?", "place": "Where is it?"})
    assert clipkiln.clips(ds)["late"].to_pylist() == [False, True, True]
    assert (
        build(None, output=ds, filter__where="late", text__variants=["In {place}."])["samples"] == 2
    )
    assert len(server.asked) == 6

    dataset, drawn = clipkiln.Dataset(ds), set()
    for epoch in range(12):
        dataset.set_epoch(epoch)
        for sample in (dataset[0], dataset[1]):
            drawn.add(sample["caption"])
            assert sample["input_ids"].ravel()[0] == ord(sample["caption"][0]) + 3
    assert drawn == {"Frames 10 14.", "Frames 18 22.", "In a lab."}
