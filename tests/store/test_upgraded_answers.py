"""Which of the captioner's answers from the first release still stand."""

from clipkiln.annotations.captions import Captioner, CaptionerSettings, refusal
from clipkiln.store import answers, upgrade
from clipkiln.store.answers import Answer, Question
from clipkiln.store.opening import open_storage


def test_only_answers_without_a_caption_in_them_are_asked_for_again(tmp_path):
    stored = {
        "whole": Answer("The video shows a dog."),
        "cut": Answer("<think> Hm. </think> A dog. It runs to"),
        "declined": Answer.of(refusal("I cannot help with that.")),
        "no sentence": Answer("A dog runs to"),
        "thought": Answer("<think> I see a dog. It"),
        "set-up": Answer.of(refusal("Error code: 400 - At most 1 image(s) may be provided.")),
        "nothing": Answer(None, "empty_caption", "the captioner said nothing. Raise it."),
    }
    storage, captioner = open_storage(tmp_path), Captioner(CaptionerSettings(), "")
    with storage.writer():
        answers.save(storage, "d", "a", [(Question(key), old) for key, old in stored.items()])
    kept = {asked.key: answer for asked, answer in answers.load(storage, "d", ["a"])}
    assert kept.keys() == {"whole", "cut", "declined"}
    for key in ("whole", "cut"):
        values = upgrade.answer_values(kept[key].value, captioner.columns)
        assert captioner.interpret(values) == {"caption": "A dog."}
