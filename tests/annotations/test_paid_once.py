"""Whole builds with a served captioner: what each change asks, decodes and stores."""

import io
import json
import shutil
import threading

import numpy as np
import pytest
from chat_server import completion, describe, error
from helpers import rejected, samples, write_csv, write_video

import clipkiln
from clipkiln.errors import ClipkilnError

FIRSTS = (0, 8, 16, 100, 108, 116)
SEEN = [[first + 2, first + 6] for first in FIRSTS]
HEADER = ("source", "start", "end", "drop", "caption")


def captions(dataset):
    return sorted(sample["txt"].decode() for sample in samples(dataset).values())


def test_no_later_change_asks_again(build, served, server, footage, clips, tmp_path, monkeypatch):
    monkeypatch.setenv("CLIPKILN_CAPTIONER_KEY", "sk-very-secret")
    ds, served = served["output"], served | {"scores": ["brightness"], "workers": 1}
    assert clipkiln.plan(recipe="t2v", **served, **{"text.tokenizer": None})["requests"] == 6
    assert not server.asked and not ds.exists()

    together = threading.Barrier(6, timeout=60)  # the requests of both sources overlap
    server.reply = lambda ids: (together.wait(), describe(ids))[1]
    build(**served)
    server.reply = describe
    assert sorted(server.asked) == SEEN
    assert server.last["key"] == "Bearer sk-very-secret" and server.last["model"] == "seer"
    assert not any(b"very-secret" in f.read_bytes() for f in ds.rglob("*") if f.is_file())
    assert captions(ds) == sorted(f"Frames {a} {b}." for a, b in SEEN)
    assert clips(ds)["b.mp4", 8]["caption"] == "Frames 110 114."
    assert len([*ds.glob("annotations/*/*")]) == 4  # captions and scores of each source

    rows = [("a.mp4", 1, 2, "yes", ""), ("b.mp4", "0:02", "", "", "mine"), ("c.mp4", "", "", 1, "")]
    edits = write_csv(tmp_path / "edits.csv", rows, HEADER)
    lowest, second, *_ = sorted(clip["scores"]["brightness"] for clip in clips(ds).values())
    changes = {"edits": edits, "text.template": "ohwx, {caption}"}
    changes["filter.scores.brightness.min"] = (lowest + second) / 2
    darkest = next(at for at, clip in clips(ds).items() if clip["scores"]["brightness"] == lowest)
    left = clips(ds).keys() - {darkest, ("a.mp4", 8)}
    assert build(None, output=ds, **changes)["decoded_frames"] == 0
    assert clips(ds).keys() == left and clips(ds)["b.mp4", 16]["caption"] == "ohwx, mine"
    for sample in samples(ds).values():
        tokens = np.load(io.BytesIO(sample["input_ids.npy"])).ravel()
        assert sample["txt"].decode() == json.loads(sample["json"])["caption"]
        assert list(np.diff(tokens[:4])) == list(np.diff(list(b"ohwx")))

    # A moved server, a touched file and a new video come with a new size and format.
    changes |= {"transform.size": 48, "frames": "jpg", "captioner.url": f"{server.url}/"}
    (footage / "a.mp4").touch()
    write_video(footage / "c.mp4", frames=8, first_id=200, size=(96, 160))
    write_video(footage / "d.mp4", frames=8, first_id=300, size=(96, 160))
    changes["filter.scores.brightness.min"] = 0
    assert clipkiln.plan(output=ds, **changes)["requests"] == 1
    build(None, output=ds, **changes)
    assert server.asked[6:] == [[302, 306]]

    build(**served | changes | {"output": tmp_path / "fresh"})
    assert samples(tmp_path / "fresh") == samples(ds) and len(samples(ds)) == 6


def test_a_refusal_fails_one_clip_and_a_stop_loses_nothing(build, cli, served, server, footage):
    ds = served["output"]
    shutil.copy(footage / "a.mp4", footage / "copy.mp4")
    served["captioner"]["concurrency"] = 1
    server.reply = lambda ids: error(401, "bad key") if len(server.asked) > 2 else describe(ids)
    with pytest.raises(ClipkilnError, match=r"(?s)401.*Set CLIPKILN_CAPTIONER_KEY"):
        build(**served)
    answered = server.asked[:2]
    assert len(server.asked) == 3

    del server.asked[:]
    refused = next(ids for ids in SEEN[3:] if ids not in answered)
    server.reply = lambda ids: completion("") if ids == refused else describe(ids)
    with pytest.raises(ClipkilnError, match="1 of 9 clips failed, over max_failed"):
        build(**served)
    assert sorted(server.asked + answered) == SEEN  # the copy shares its answers

    assert build(**served, max_failed=0.2)["samples"] == 8
    (row,) = rejected(cli, ds)
    assert (row["source"], row["status"], row["reason"]) == ("b.mp4", "failed", "empty_caption")
    assert len(server.asked) == 4

    server.reply = describe
    assert build(**served, retry_failed=True)["samples"] == 9
    assert server.asked[4:] == [refused]


def test_only_clips_that_stay_and_lack_a_caption_are_sent(build, cli, served, server, tmp_path):
    rows = [("footage/a.mp4", "given", "Ada"), ("footage/b.mp4", "", "")]
    served["input"] = write_csv(tmp_path / "clips.csv", rows, ("path", "caption", "who"))
    rows = [("footage/b.mp4", 0, 1, 1, ""), ("footage/b.mp4", 50, 60, 1, "")]
    served["edits"] = write_csv(tmp_path / "edits.csv", rows, HEADER)
    build(**served, text__template="{who}, {caption}", filter__caption_length__min=3)
    assert sorted(server.asked) == SEEN[4:]
    assert captions(served["output"]) == [*["Ada, given"] * 3, "Frames 110 114.", "Frames 118 122."]

    status, out, _ = cli("build", f"output={served['output']}", "captioner.when=always")
    assert (
        status == 0 and "edits.csv:3: the edit matches no clip" in out and "csv:2: the" not in out
    )
    assert sorted(server.asked[2:]) == SEEN[:3]
    assert captions(served["output"])[0] == "Ada, Frames 10 14."


def test_a_file_that_changes_is_not_asked_about(build, served, server, footage, tmp_path):
    """Or the answer would be kept under the content that the file had before."""
    served["input"] = write_csv(tmp_path / "clips.csv", [("footage/a.mp4", "")])
    sampling = {"_target_": "annotators.Overwriting", "path": str(footage / "a.mp4")}
    with pytest.raises(ClipkilnError, match="changed while it was read"):
        build(**served | {"sampling": sampling})
    assert not server.asked
